// Polling and debouncing, both of which end with the view that started them.

import { fill } from "./dom.js";
import { failure } from "./widgets.js";

const wake = new EventTarget();
document.addEventListener("visibilitychange", refresh);

/** How long a list holds still after the pointer has moved over it. */
const AIMING_MS = 1200;
/** @type {{target: Element | null, time: number}} */
const pointer = { target: null, time: 0 };
document.addEventListener("pointermove", ({ target, pointerType }) => {
  if (pointerType !== "touch") Object.assign(pointer, { target, time: Date.now() });
});
document.documentElement.addEventListener("pointerleave", () => (pointer.target = null));

/**
 * Whether a change to a `data-still` list in `parent` would put another row under a click: the pointer is moving over
 * the list, or rests on a button or a link in it.
 * @param {Element} parent
 */
export function isAimedAt(parent) {
  const { target, time } = pointer;
  if (!parent.contains(target) || !target?.closest("[data-still]")) return false;
  return Date.now() - time < AIMING_MS || target.closest("a, button") !== null;
}

/** Has every poll run now, as after a change that the user made. */
export function refresh() {
  wake.dispatchEvent(new Event("wake"));
}

/**
 * Runs `step` now and again after each pause, never twice at once and not while the tab is hidden.
 * @param {AbortSignal} signal @param {number} pause @param {() => Promise<void>} step
 * @param {(error: unknown) => void} onError
 */
export async function poll(signal, pause, step, onError) {
  while (!signal.aborted) {
    const round = new AbortController();
    const woken = new Promise((resolve) => wake.addEventListener("wake", resolve, { signal: round.signal }));
    if (!document.hidden) await step().catch((error) => signal.aborted || onError(error));
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
    round.abort();
  }
}

/**
 * Keeps `parent` showing what `load` gives. It draws only on a change, and keeps the last answer through a failure.
 * @template T
 * @param {HTMLElement} parent @param {AbortSignal} signal @param {number} pause
 * @param {() => Promise<T>} load @param {(data: T) => Child} draw
 */
export function live(parent, signal, pause, load, draw) {
  let shown = "";
  const step = async () => {
    const data = await load();
    const text = JSON.stringify(data);
    if (text === shown || signal.aborted || isAimedAt(parent)) return;
    fill(parent, draw(data));
    shown = text;
  };
  poll(signal, pause, step, (error) => shown || fill(parent, failure(error)));
  return parent;
}

/** @param {AbortSignal} signal @param {number} delay @param {() => void} action */
export function debounced(signal, delay, action) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || action(), delay);
  };
}

/** Gives signals of which each ends the one before, and all end with `parent`. @param {AbortSignal} parent */
export function successive(parent) {
  let current = new AbortController();
  parent.addEventListener("abort", () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    return current.signal;
  };
}
