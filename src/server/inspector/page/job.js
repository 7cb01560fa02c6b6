// One job: what it is to do, how that went, and the buttons to mend it.

import { post } from "./api.js";
import { h } from "./dom.js";
import { asText, counted, usage } from "./format.js";
import { eventLink } from "./route.js";
import { refresh } from "./timing.js";
import { badge, button, facts, fold, markChanged, notice, time, toast, toneOf } from "./widgets.js";

export const PENDING = ["queued", "running", "waiting", "paused"];
export const DEAD = ["failed", "expired", "unknown"];
const RETRYABLE = [...DEAD, "cancelled", "queued", "paused"];

/** @param {Record<string, number>} counts @param {string[]} states */
export const countOf = (counts, states) => states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);

/** @param {Job} job */
function controls({ id, state, error }) {
  /** @type {(label: string, verb: string, done: string) => Child} */
  const control = (label, verb, done) => {
    const act = async () => {
      const doubt = "This job was cut off, and may already have done its work. Run it again?";
      if (verb === "retry" && (state === "unknown" || error?.includes("may have gone through")) && !confirm(doubt))
        return;
      await post(`jobs/${encodeURIComponent(id)}/${verb}`).finally(refresh);
      toast(done);
      markChanged(`[data-job="${id}"]`);
    };
    return button(label, act, `${verb} ${id}`);
  };
  return h(
    "span",
    "controls",
    RETRYABLE.includes(state) && control(PENDING.includes(state) ? "Run now" : "Retry", "retry", "The job is queued."),
    PENDING.includes(state) && control("Cancel", "cancel", "The job is cancelled."),
    DEAD.includes(state) && control("Dismiss", "cancel", "The job is dismissed."),
  );
}

/** @param {Job} job @param {{linksToEvent: boolean}} options */
export function jobCard(job, { linksToEvent }) {
  const { output, model, tokens, cost, ...rest } = job.result ?? {};
  const gist = job.fields?.text ?? job.fields?.message ?? job.fields?.url ?? job.fields?.file ?? job.fields?.command;
  const setbacks = job.setbacks ?? [];
  const meta = [
    job.finished ? ["finished ", time(job.finished)] : ["created ", time(job.created)],
    job.attempts > 0 && counted(job.attempts, "attempt"),
    job.state === "queued" && job.nextAttempt && ["next attempt ", time(job.nextAttempt)],
    model,
    tokens && usage(tokens, cost),
    linksToEvent && job.event && h("a", { href: eventLink(job.event), "data-key": `event ${job.id}` }, "its event"),
  ];
  const hasOutput = Boolean(output) && output !== gist;
  return h(
    "li",
    { class: "job card", "data-job": job.id },
    h("div", "line", badge(job.state), h("strong", "", job.rule), h("code", "chip", job.action), controls(job)),
    Boolean(gist) && h("p", "gist", Array.isArray(gist) ? gist.join(" ") : asText(gist)),
    job.error && notice(toneOf(job.state) === "busy" ? "warn" : toneOf(job.state), job.error),
    job.isCut && notice("warn", `It is too large to show whole. Run: openclaw jobs show ${job.id}`),
    hasOutput && h("figure", "output", h("figcaption", "", model ? "Reply" : "Output"), h("pre", "", asText(output))),
    h("p", "meta", ...meta.map((item) => (item ? h("span", "", item) : null))),
    fold(`action ${job.id}`, "Rendered action", facts(job.fields ?? {}), facts({ job: job.id, ...rest })),
    setbacks.length > 0 &&
      fold(
        `setbacks ${job.id}`,
        counted(setbacks.length, "setback"),
        h("dl", "facts", ...setbacks.map((setback) => [h("dt", "", time(setback.time)), h("dd", "", setback.why)])),
      ),
  );
}
