// The queue page: jobs by state, and the events that rules are holding back.

import { get } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { countOf, DEAD, jobCard, PENDING } from "./job.js";
import { bulkControls, pager } from "./lists.js";
import { pageLink } from "./route.js";
import { live } from "./timing.js";
import { empty, pageHead, section, table, tabs, time } from "./widgets.js";

const LIMIT = 100;
const GROUPS = [
  { id: "", label: "Open", states: [...PENDING, ...DEAD], none: "Nothing is waiting, and nothing has failed." },
  { id: "pending", label: "Pending", states: PENDING, none: "Nothing is waiting to run." },
  { id: "dead", label: "Dead", states: DEAD, none: "No job has been given up." },
  { id: "done", label: "Done", states: ["done"], none: "No job has finished yet." },
  { id: "cancelled", label: "Cancelled", states: ["cancelled"], none: "No job has been cancelled." },
];

/** The gateway does not count finished jobs. @param {string[]} states */
const isCounted = (states) => states.every((state) => PENDING.includes(state) || DEAD.includes(state));

/** @param {Held[]} held */
function heldTable(held) {
  const rows = held.map(({ rule, key, events, due, reason }) => [
    h("a", { href: pageLink("events", { rule, outcome: "held" }), "data-key": `${rule} ${key}` }, rule),
    key && h("code", "", key),
    reason,
    number(events),
    due && time(due),
  ]);
  return section("Held back", table(["Rule", "Key", "Why", "Events", "Due"], rows, ["Events", "Due"]));
}

/** @param {Route} route @param {AbortSignal} signal @returns {View} */
export function queuePage(route, signal) {
  const { query } = route;
  const group = GROUPS.find(({ id }) => id === query.get("state")) ?? GROUPS[0];
  const rule = query.get("rule");
  /** @returns {Promise<[Job[], Held[], Status]>} */
  const load = () =>
    Promise.all([
      get("jobs", { state: group.states.join(","), rule, beforeJob: query.get("before"), limit: LIMIT + 1 }, signal),
      get("held", {}, signal),
      get("status", {}, signal),
    ]);
  /** @param {[Job[], Held[], Status]} data */
  const draw = ([found, allHeld, status]) => {
    const jobs = found.slice(0, LIMIT);
    const doubt = status.jobs.unknown ? "Those that are unknown may already have done their work." : "";
    const held = allHeld.filter((hold) => !rule || hold.rule === rule);
    const choices = tabs(
      "Job states",
      GROUPS.map(({ id, label, states }) => [
        [label, !rule && isCounted(states) && [" ", h("span", "tally", number(countOf(status.jobs, states)))]],
        pageLink("queue", { state: id, rule }),
        id === group.id,
      ]),
    );
    const none = query.has("before") ? "There are no older ones." : group.none;
    const cards = jobs.map((job) => jobCard(job, { linksToEvent: true }));
    return [
      pageHead("Queue", "A retry runs the action as it was rendered, not the rule as it is now.", choices),
      rule && h("p", "", "Only ", h("code", "", rule), ". ", h("a", { href: pageLink("queue") }, "Show every rule")),
      held.length > 0 && group.states.includes("queued") && heldTable(held),
      section(
        "Jobs",
        jobs.some(({ state }) => DEAD.includes(state)) && bulkControls("job", rule, doubt),
        jobs.length ? h("ul", { class: "stack", "data-still": true }, cards) : empty("No jobs", none),
      ),
      pager(route, found.length > LIMIT ? jobs.at(-1)?.id : undefined),
    ];
  };
  return { element: live(h("div", "page"), signal, 2000, load, draw) };
}
