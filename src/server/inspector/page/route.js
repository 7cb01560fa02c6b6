// Addresses have the form #/PAGE/ID?QUERY.

import { queryString } from "./api.js";

/** @returns {Route} */
export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, id] = path.split("/");
  return { page, id: id || null, query: new URLSearchParams(query.join("?")) };
}

/** @param {string} page @param {Record<string, unknown>} query */
export const pageLink = (page, query = {}) => `#/${page}${queryString(query)}`;

/** Keeps the list's filters when it is followed from the list. @param {string | null} id */
export function eventLink(id) {
  const { page, query } = currentRoute();
  return pageLink(id ? `events/${id}` : "events", page === "events" ? Object.fromEntries(query) : {});
}
