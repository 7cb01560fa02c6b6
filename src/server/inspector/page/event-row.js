// An event as one line of a list.

import { h } from "./dom.js";
import { titleOf } from "./format.js";
import { eventLink } from "./route.js";
import { badge, time } from "./widgets.js";

/** @param {Summary} event */
export function eventRow(event) {
  const note = event.sentence?.replaceAll("`", "") ?? event.rules.join(", ");
  const link = h(
    "a",
    { class: "event", href: eventLink(event.id), "data-key": event.id },
    badge(event.ending ?? event.outcome),
    h("strong", "", event.title ?? (event.isReplay ? "A replay" : titleOf(event))),
    time(event.time),
    h("span", { class: "note", title: note }, note),
    h("span", "status", event.status),
  );
  return h("li", "", link);
}
