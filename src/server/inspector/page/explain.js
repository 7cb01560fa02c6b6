// What to do about an event's ending.

/** @type {Record<string, string>} */
const ADVICE = {
  dropped: "Replay it if it should run after all.",
  duplicate: "Replay it if it should run after all.",
  error: "Mend the rule, then replay the event.",
  refused: "Mend the rule or the sender, then replay the event.",
  failed: "Mend the cause, then retry it below.",
};

/** A request that was refused before any rule has left only its reason. @param {Story} story */
export const isKept = ({ outcome, trust }) => outcome !== "refused" || trust !== null;

/** @param {Story} story */
export const adviceFor = (story) =>
  isKept(story) ? ADVICE[story.ending] : "The body of a refused request is not kept.";
