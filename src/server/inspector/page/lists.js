// What the long lists of jobs and flows share: pages, and buttons for all that are dead.

import { post, queryString } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { pageLink } from "./route.js";
import { refresh } from "./timing.js";
import { button, toast } from "./widgets.js";

/**
 * @param {Route} route
 * @param {string | number | undefined} oldest The last one shown, if older ones follow.
 */
export function pager({ page, query }, oldest) {
  /** @type {(label: string, before?: string | number) => Child} */
  const link = (label, before) =>
    h(
      "a",
      { class: "button", href: pageLink(page, { ...Object.fromEntries(query), before }), "data-key": label },
      label,
    );
  return h("p", "controls pager", query.has("before") && link("Newest"), oldest !== undefined && link("Older", oldest));
}

/** @param {"job" | "flow"} noun @param {string | null} rule @param {string} [doubt] */
export function bulkControls(noun, rule, doubt = "") {
  /** @type {(label: string, verb: string, done: string) => Child} */
  const control = (label, verb, done) =>
    button(`${label} all dead ${noun}s`, async () => {
      const which = `every dead ${noun}${rule ? ` of ${rule}` : ""}, also those on other pages`;
      if (!confirm(`${label} ${which}? ${verb === "retry" ? `The oldest goes first. ${doubt}` : ""}`.trim())) return;
      const { changed, refused } = await post(`${noun}s/dead/${verb}${queryString({ rule })}`).finally(refresh);
      toast(`${counted(changed, noun)} ${done}.${refused ? ` ${refused} could not be.` : ""}`);
    });
  return h("p", "controls bulk", control("Retry", "retry", "retried"), control("Dismiss", "cancel", "dismissed"));
}
