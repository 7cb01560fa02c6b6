// The flows page: flows by state.

import { get } from "./api.js";
import { h } from "./dom.js";
import { flowCard, LIVE } from "./flow.js";
import { pageLink } from "./route.js";
import { live } from "./timing.js";
import { empty, pageHead, section, tabs } from "./widgets.js";

const LIMIT = 50;
const GROUPS = [
  { id: "", label: "Open", states: [...LIVE, "dead"], none: "No flow is under way, and none has failed." },
  { id: "dead", label: "Dead", states: ["dead"], none: "No flow has failed." },
  { id: "done", label: "Done", states: ["done"], none: "No flow has finished yet." },
  { id: "cancelled", label: "Cancelled", states: ["cancelled"], none: "No flow has been cancelled." },
];

/** @param {Route} route @param {AbortSignal} signal @returns {View} */
export function flowsPage({ query }, signal) {
  const group = GROUPS.find(({ id }) => id === query.get("state")) ?? GROUPS[0];
  const load = () => get("flows", { state: group.states.join(","), limit: LIMIT }, signal);
  /** @param {Flow[]} flows */
  const draw = (flows) => {
    const choices = tabs(
      "Flow states",
      GROUPS.map(({ id, label }) => [label, pageLink("flows", { state: id }), id === group.id]),
    );
    const cards = flows.map((flow) => flowCard(flow, { linksToEvent: true }));
    return [
      pageHead("Flows", "A retry goes on from the step that failed, under the rule as it is now.", choices),
      section(group.label, flows.length ? h("ul", "stack", cards) : empty("No flows", group.none)),
      flows.length === LIMIT && h("p", "muted", `These are the newest ${LIMIT}; "openclaw flows list" has the rest.`),
    ];
  };
  return { element: live(h("div", "page"), signal, 2000, load, draw) };
}
