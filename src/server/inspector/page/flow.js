// One flow: its steps in order, what it waits for, and the buttons to answer and mend it.

import { post } from "./api.js";
import { h } from "./dom.js";
import { asText, usage } from "./format.js";
import { eventLink } from "./route.js";
import { refresh } from "./timing.js";
import { badge, button, facts, fold, markChanged, notice, time, toast } from "./widgets.js";

export const LIVE = ["running", "waiting"];
/** @type {Record<string, string>} */
const AWAITED = {
  time: "Waits",
  repeat: "Waits for its next round",
  event: "Waits for an event",
  answer: "Waits for you",
};
/** @type {Record<string, string>} */
const ROLES = { resumed: "this event resumed it", ended: "this event ended it" };

/** @param {Flow} flow @param {string} label @param {string} request @param {string} done */
function control({ id }, label, request, done) {
  const act = async () => {
    await post(`flows/${encodeURIComponent(id)}/${request}`).finally(refresh);
    toast(done);
    markChanged(`[data-flow="${id}"]`);
  };
  return button(label, act, `${request} ${id}`);
}

/** @param {Flow} flow @param {NonNullable<Step["waitsFor"]>} awaited */
function waiting(flow, { for: what, until, question, choices = [] }) {
  const answers = choices.map((choice, position) =>
    control(flow, choice, `answer?question=${question}&position=${position}`, "Answered."),
  );
  return h("div", "line", h("span", "", `${AWAITED[what]} until `, time(until)), h("span", "controls", answers));
}

/** @param {Flow} flow @param {Step} step @param {number} position */
function stepItem(flow, step, position) {
  const { fields, tokens, began, ended } = step;
  const gist = fields?.text ?? fields?.message ?? fields?.url ?? fields?.file ?? fields?.command ?? fields?.key;
  const meta = [
    ["began ", time(began)],
    ended && ended !== began && `took ${((Date.parse(ended) - Date.parse(began)) / 1000).toFixed(1)} s`,
    step.round > 1 && `round ${step.round}`,
    tokens && usage(tokens, step.cost),
    step.event && h("a", { href: eventLink(step.event) }, "the event that came"),
  ];
  return h(
    "li",
    "step",
    h("div", "line", badge(step.state), h("strong", "", step.id ?? position + 1), h("code", "chip", step.action)),
    Boolean(gist) && h("p", "gist", Array.isArray(gist) ? gist.join(" ") : asText(gist)),
    step.waitsFor && waiting(flow, step.waitsFor),
    step.error && notice("bad", step.error.message),
    step.lastError && notice("warn", step.lastError),
    step.isCut && notice("warn", `It is too large to show whole. Run: openclaw flows show ${flow.id}`),
    step.result !== null && h("figure", "output", h("figcaption", "", "Result"), h("pre", "", asText(step.result))),
    h("p", "meta", ...meta.map((item) => (item ? h("span", "", item) : null))),
    fields && fold(`step ${flow.id} ${position}`, "Rendered action", facts(fields)),
  );
}

/** @param {Flow} flow @param {{linksToEvent: boolean}} options */
export function flowCard(flow, { linksToEvent }) {
  const isDead = flow.state === "dead";
  const controls = [
    isDead && control(flow, "Retry", "retry", "The flow goes on."),
    isDead && control(flow, "Dismiss", "cancel", "The flow is dismissed."),
    LIVE.includes(flow.state) && control(flow, "Cancel", "cancel", "The flow is cancelled."),
  ];
  const meta = [
    h("code", "", flow.id),
    flow.finished ? ["finished ", time(flow.finished)] : ["began ", time(flow.created)],
    flow.role && ROLES[flow.role],
    linksToEvent && h("a", { href: eventLink(flow.event), "data-key": `event ${flow.id}` }, "its event"),
  ];
  return h(
    "li",
    { class: "job card", "data-flow": flow.id },
    h("div", "line", badge(flow.state), h("strong", "", flow.rule), h("span", "controls", controls)),
    flow.error && notice(isDead ? "bad" : "calm", flow.error),
    h("ol", "stack", ...flow.steps.map((step, position) => stepItem(flow, step, position))),
    h("p", "meta", ...meta.map((item) => (item ? h("span", "", item) : null))),
  );
}
