// An event as one line of a list.

import { h } from "./dom.js";
import { titleOf } from "./format.js";
import { eventLink } from "./route.js";
import { badge, time } from "./widgets.js";

/** @param {Summary} event */
export function eventRow(event) {
  const reason = event.reason?.replace(/^`([^`]+)`:/, "$1:");
  const note = [event.rules.join(", "), reason].filter(Boolean).join(": ");
  const link = h(
    "a",
    { class: "event", href: eventLink(event.id), "data-key": event.id },
    badge(event.outcome),
    h("strong", "", titleOf(event)),
    time(event.time),
    h("span", { class: "note", title: note }, note || (event.outcome === "unmatched" ? "no rule matched" : "")),
    h("span", "status", event.status),
  );
  return h("li", "", link);
}
