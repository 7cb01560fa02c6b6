// The filters above the list of events. Their values live in the address.

import { h } from "./dom.js";
import { currentRoute, pageLink } from "./route.js";
import { debounced } from "./timing.js";

const OUTCOMES = "fired waiting held silent dropped duplicate ignored unmatched refused error failed".split(" ");
const PERIODS = { "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days" };

/** @param {string} name @param {string} label @param {string} any @param {string[][]} options */
function choice(name, label, any, options) {
  const all = [["", any], ...options].map(([value, text]) => h("option", { value }, text));
  return h("select", { name, "aria-label": label }, all);
}

/** @param {string} name @param {string} label */
const search = (name, label) =>
  h("input", { name, type: "search", placeholder: label, "aria-label": label, autocapitalize: "off" });

/** @param {AbortSignal} signal */
export function eventFilters(signal) {
  const outcomes = [...OUTCOMES.map((outcome) => [outcome, outcome]), ["error,refused,failed", "gone wrong"]];
  const fields = [
    search("text", "Search events"),
    choice("outcome", "Outcome", "Any outcome", outcomes),
    search("path", "Path"),
    search("rule", "Rule"),
    choice("since", "Period", "Any time", Object.entries(PERIODS)),
  ];
  const values = () =>
    Object.fromEntries(fields.map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value));
  const apply = () => {
    const { id } = currentRoute();
    location.replace(pageLink(id ? `events/${id}` : "events", values()));
  };
  const oninput = debounced(signal, 250, apply);
  return {
    element: h("div", { class: "filters", role: "search", oninput }, fields),
    /** @param {URLSearchParams} query @returns {Record<string, string>} */
    show(query) {
      for (const field of fields) {
        const value = query.get(field.name) ?? "";
        if (field.value.trim() !== value) field.value = value;
      }
      return values();
    },
  };
}
