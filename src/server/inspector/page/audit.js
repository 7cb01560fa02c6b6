// The audit page: each way in, what it reaches, and what it can cost.

import { get } from "./api.js";
import { h } from "./dom.js";
import { live } from "./timing.js";
import { empty, facts, notice, pageHead, table, withCode } from "./widgets.js";

/** @param {Most} most */
const shown = (most) => (most === "unbounded" ? most : `at most ${most.toLocaleString("en-US")}`);

/** @param {AuditEntry} entry */
function card({ kind, name, access, reaches, callsPerHour, tokensPerHour, costs, warnings }) {
  const rows = reaches.map((reach) => [
    reach.kind,
    [h("code", "", reach.name), reach.isChosen && h("span", "muted", " as the event says")],
    [...reach.via, ...(reach.isByHeartbeat ? ["a heartbeat"] : [])].join(" → "),
  ]);
  return h(
    "section",
    "section stack way-in",
    h("h2", "", name),
    warnings.map((warning) => notice("warn", withCode(warning))),
    facts({
      Kind: kind,
      "Who can get in": h("span", "", withCode(access)),
      "Model calls in an hour": callsPerHour === 0 ? "none" : shown(callsPerHour),
      "Tokens in an hour": tokensPerHour === 0 ? "none" : shown(tokensPerHour),
      Why: costs.length ? h("div", "", ...costs.map((cost) => h("p", "", withCode(cost)))) : null,
    }),
    rows.length ? table(["Reaches", "Which", "Through"], rows) : h("p", "muted", "It reaches nothing."),
  );
}

/** @param {Route} _route @param {AbortSignal} signal @returns {View} */
export function auditPage(_route, signal) {
  /** @param {{ entries: AuditEntry[] }} audit */
  const draw = ({ entries }) => [
    pageHead("Audit", "What a stranger can cause, from the rules alone."),
    entries.length
      ? entries.toSorted((one, other) => other.warnings.length - one.warnings.length).map(card)
      : empty("No way in", "There is no endpoint, source or schedule."),
  ];
  return { element: live(h("div", "page"), signal, 10_000, () => get("audit", {}, signal), draw) };
}
