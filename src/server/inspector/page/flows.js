// The flows page: flows by state.

import { get } from "./api.js";
import { h } from "./dom.js";
import { flowCard, LIVE } from "./flow.js";
import { bulkControls, pager } from "./lists.js";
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
export function flowsPage(route, signal) {
  const { query } = route;
  const group = GROUPS.find(({ id }) => id === query.get("state")) ?? GROUPS[0];
  const load = () =>
    get("flows", { state: group.states.join(","), before: query.get("before"), limit: LIMIT + 1 }, signal);
  /** @param {Flow[]} found */
  const draw = (found) => {
    const flows = found.slice(0, LIMIT);
    const none = query.has("before") ? "There are no older ones." : group.none;
    const choices = tabs(
      "Flow states",
      GROUPS.map(({ id, label }) => [label, pageLink("flows", { state: id }), id === group.id]),
    );
    const cards = flows.map((flow) => flowCard(flow, { linksToEvent: true }));
    return [
      pageHead("Flows", "A retry goes on from the step that failed, under the rule as it is now.", choices),
      section(
        group.label,
        flows.some(({ state }) => state === "dead") && bulkControls("flow", null),
        flows.length ? h("ul", { class: "stack", "data-still": true }, cards) : empty("No flows", none),
      ),
      pager(route, found.length > LIMIT ? flows.at(-1)?.seq : undefined),
    ];
  };
  return { element: live(h("div", "page"), signal, 2000, load, draw) };
}
