// The live list of events, newest first.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { eventRow } from "./event-row.js";
import { currentRoute } from "./route.js";
import { isAimedAt, poll } from "./timing.js";
import { button, empty, failure } from "./widgets.js";

const PAGE = 50;

/** @param {Record<string, string>} filters @param {() => boolean} isPaused @param {AbortSignal} signal */
export function eventList(filters, isPaused, signal) {
  /** @type {Summary[]} */
  let events = [];
  let [capacity, hasOlder, isLoaded] = [10 * PAGE, false, false];
  const list = h("ol", { class: "events", "aria-label": "Events", "data-still": true, onkeydown: moveFocus });
  const foot = h("div", "list-foot");

  /** @type {(range: Fields) => Promise<Summary[]>} */
  const load = (range) => get("events", { ...filters, ...range, limit: PAGE }, signal);

  const older = button("Show older events", async () => {
    const page = await load({ before: events.at(-1)?.seq });
    [events, capacity, hasOlder] = [[...events, ...page], capacity + PAGE, page.length === PAGE];
    list.append(...page.map(eventRow));
    settle();
  });

  async function fetchNewer() {
    if (isLoaded && isPaused()) return;
    if (filters.outcome) return fetchAnew();
    await revisitOpen();
    let page = await load({ after: events[0]?.seq });
    if (isLoaded && (!page.length || isAimedAt(list))) return;
    if (page.length === PAGE) {
      // More may have come than a page holds. Starting over leaves no gap.
      if (events.length) page = await load({});
      [events, hasOlder] = [[], true];
      list.replaceChildren();
    }
    const rows = page.map(eventRow);
    if (events.length) rows.forEach((row) => row.classList.add("fresh"));
    list.prepend(...rows);
    hasOlder ||= events.length + page.length > capacity;
    events = [...page, ...events].slice(0, capacity);
    while (list.children.length > capacity) list.lastChild?.remove();
    isLoaded = true;
    settle();
  }

  /** An event can come to fit an outcome, or cease to, long after newer ones were listed. */
  async function fetchAnew() {
    const limit = Math.max(events.length, PAGE);
    /** @type {Summary[]} */
    const found = await get("events", { ...filters, limit }, signal);

    if (isLoaded && (JSON.stringify(found) === JSON.stringify(events) || isAimedAt(list))) return;
    [events, hasOlder, isLoaded] = [found, found.length >= PAGE, true];
    fill(list, events.map(eventRow));
    settle();
  }

  async function revisitOpen() {
    const held = events.filter(({ ending }) => ending === "held" || ending === "waiting").map(({ seq }) => seq);
    if (!held.length) return;
    const range = { after: Math.min(...held) - 1, before: Math.max(...held) + 1, limit: 10 * PAGE };
    (await get("events", { path: filters.path, rule: filters.rule, ...range }, signal)).forEach(update);
  }

  function settle() {
    const nothing = Object.keys(filters).length
      ? empty("No event fits these filters", "If you expected one, clear them: it may have come on another path.")
      : empty("No events yet", "Requests appear here as they arrive, refused ones too.");
    if (!hasOlder || !foot.contains(older)) fill(foot, hasOlder && older, !events.length && nothing);
    markCurrent();
  }

  /** @returns {HTMLElement | undefined} The row of the event that is open. */
  function markCurrent() {
    const { id } = currentRoute();
    const links = [...list.querySelectorAll("a")];
    links.forEach((link) => (link.ariaCurrent = link.dataset.key === id ? "true" : null));
    return links.find((link) => link.ariaCurrent);
  }

  /** An outcome can change after it was listed, as when a held event fires. @param {Summary} event */
  function update(event) {
    const at = events.findIndex(({ id }) => id === event.id);
    if (at < 0 || (events[at].ending === event.ending && events[at].sentence === event.sentence)) return;
    events[at] = event;
    fill(list.children[at], ...eventRow(event).children);
    markCurrent();
  }

  poll(signal, 1500, fetchNewer, (error) => isLoaded || fill(foot, failure(error)));
  return { element: h("div", "", list, foot), markCurrent, update };
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  event.preventDefault();
  const row = document.activeElement?.closest("li");
  (event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling)?.querySelector("a")?.focus();
}
