// The events page: the list, and beside it the story of the chosen one.

import { fill, h } from "./dom.js";
import { eventFilters } from "./event-filters.js";
import { eventList } from "./event-list.js";
import { story } from "./story.js";
import { refresh, successive } from "./timing.js";
import { button, empty } from "./widgets.js";

/** @param {Route} route @param {AbortSignal} signal @returns {View} */
export function eventsPage(route, signal) {
  const [nextList, nextStory] = [successive(signal), successive(signal)];
  const filters = eventFilters(signal);
  let isPaused = false;
  const pause = button("Pause", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    state.textContent = isPaused ? "Paused" : "Live";
    state.classList.toggle("good", !isPaused);
    refresh();
  });
  const state = h("span", "health good", "Live");
  const scroller = h("div", "scroller");
  const head = h("div", "line", h("h1", "", "Events"), state, h("span", "controls", pause));
  const detail = h("section", { class: "detail", "aria-label": "The event's story", tabindex: -1 });
  const element = h("div", "split", h("div", "master", h("header", "", head, filters.element), scroller), detail);
  const hint = empty("Why did it fire, or not?", "Choose an event to see what each rule made of it.");

  /** @type {ReturnType<typeof eventList>} */
  let list;
  /** @type {Partial<{query: string, id: string | null}>} */
  let shown = {};
  /** @type {HTMLElement | undefined} */
  let openRow;

  /** @param {Route} route */
  function navigate({ id, query }) {
    if (shown.query !== String(query)) {
      list = eventList(filters.show(query), () => isPaused, nextList());
      fill(scroller, list.element);
    }
    element.classList.toggle("has-story", id !== null);
    if (shown.id !== id) {
      const storySignal = nextStory();
      fill(detail, id ? story(id, storySignal, (event) => list.update(event)) : hint);
      detail.scrollTop = 0;
      // The next Tab should enter the story, or go on from the row that it came from.
      (id ? detail : openRow)?.focus();
    }
    openRow = list.markCurrent();
    shown = { query: String(query), id };
  }

  detail.addEventListener("keydown", ({ key }) => key === "Escape" && list.markCurrent()?.focus());
  navigate(route);
  return { element, navigate };
}
