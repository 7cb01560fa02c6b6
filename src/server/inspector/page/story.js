// One event from its request to its last job.

import { eventPath, get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { eventRow } from "./event-row.js";
import { adviceFor, isKept } from "./explain.js";
import { flowCard } from "./flow.js";
import { counted } from "./format.js";
import { jobCard } from "./job.js";
import { jsonTree } from "./json-tree.js";
import { eventLink, pageLink } from "./route.js";
import { live, refresh } from "./timing.js";
import { verdictList } from "./verdicts.js";
import { badge, button, copyButton, facts, fold, notice, section, time, toast, toneOf, withCode } from "./widgets.js";

/** @param {string} id @param {AbortSignal} signal @param {(event: Story) => void} onChange */
export function story(id, signal, onChange) {
  const [head, input] = [h("div"), h("div")];
  /** @param {Story} event */
  const draw = (event) => {
    // These never change, and redrawing them would fold the payload up again.
    if (!head.hasChildNodes()) {
      fill(head, heading(event));
      fill(input, arrival(event));
    }
    onChange(event);
    return fate(event);
  };
  const back = h("a", { class: "back", href: eventLink(null) }, "← All events");
  const progress = live(h("div"), signal, 2500, () => get(eventPath(id), {}, signal), draw);
  return h("article", "story", back, head, progress, input);
}

/** @param {Story} event */
function heading(event) {
  const path = eventPath(event.id);
  const test = h("div");
  const replay = async () => {
    if (!confirm("Send this event through the current rules again? Their actions will really run.")) return;
    const { eventId } = await post(`${path}/replay`);
    location.hash = eventLink(eventId);
    toast("Replayed. This is the new event.");
    refresh();
  };
  const toggleTest = async () => {
    if (test.hasChildNodes()) return fill(test);
    const { test: text } = await get(`${path}/test`);
    const copy = copyButton("Copy test", () => text);
    fill(test, section("As a rule test", h("pre", { class: "code", tabindex: 0 }, text), copy));
  };
  const controls = h(
    "div",
    "controls",
    h("a", { class: "button primary", href: pageLink("playground", { event: event.id }) }, "Open in playground"),
    button("Replay", replay),
    button("As test", toggleTest),
  );
  const meta = [time(event.time), event.status && `answered ${event.status}`, h("code", "", event.id)];
  const title = h(
    "div",
    "",
    h("h2", "", event.title),
    h("p", "meta", ...meta.map((item) => item && h("span", "", item))),
  );
  return [h("header", "story-head", title, isKept(event) && controls), test];
}

/** @param {Story} event */
function fate(event) {
  const { verdicts, holds, jobs, flows, children } = event;
  const advice = adviceFor(event);
  // What the rules made of those is in this story already.
  const emitted = children.filter(({ name, isReplay }) => name.startsWith("custom:") && !isReplay);
  const later = children.filter((child) => !emitted.includes(child));
  const list = (/** @type {Summary[]} */ events) => h("ol", "events card", events.map(eventRow));
  const holdItems = holds.map(({ rule, state, reason, due }) =>
    h(
      "li",
      "verdict",
      h("div", "line", badge(state), h("strong", "", rule)),
      h("p", "", reason, state === "held" && due && [" · due ", time(due)]),
    ),
  );
  const flowItems = flows.map((flow) => flowCard(flow, { linksToEvent: flow.event !== event.id }));
  const jobItems = jobs.map((job) => jobCard(job, { linksToEvent: false }));
  return [
    notice(`answer ${toneOf(event.ending)}`, h("strong", "", withCode(event.sentence)), advice && h("p", "", advice)),
    event.isCut && notice("warn", "It led to more than is shown here. Finished work is left out first."),
    verdicts.length > 0 && section("Rules", verdictList(verdicts)),
    holds.length > 0 && section("Holds", h("ul", "stack", holdItems)),
    flows.length > 0 && section("Flows", h("ul", "stack", flowItems)),
    jobs.length > 0 && section("Jobs", h("ul", "stack", jobItems)),
    later.length > 0 && section("Led to", list(later)),
    emitted.length > 0 && h("div", "section", fold("emitted", counted(emitted.length, "emitted event"), list(emitted))),
  ];
}

/** @param {Story} event */
function arrival(event) {
  const { name, request, verification, trust, origins, cause, payload } = event;
  const about = facts({
    event: name,
    method: request?.method,
    verification,
    delivery: request?.deliveryId,
    trust,
    origins: request ? null : origins?.join(", "),
    [event.isReplay ? "replay of" : "caused by"]: cause && h("a", { href: eventLink(cause) }, cause),
  });
  /** @type {(noun: string, fields?: Fields | null) => Child} */
  const folded = (noun, fields) => {
    const count = Object.keys(fields ?? {}).length;
    return fields && count > 0 && fold(noun, counted(count, noun), facts(fields));
  };
  const copy = copyButton("Copy payload", () => JSON.stringify(payload, null, 2));
  return [
    section(
      request ? "Request" : "Origin",
      h("div", "card padded", about, folded("header", request?.headers), folded("query parameter", request?.query)),
    ),
    isKept(event) && section("Payload", jsonTree(payload), copy),
  ];
}
