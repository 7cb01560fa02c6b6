// Small pieces that several pages share.

import { h, part } from "./dom.js";
import { asText, messageOf, moment } from "./format.js";

const TONES = {
  good: ["fired", "matched", "done", "released", "loaded", "ok"],
  busy: ["held", "queued", "running", "waiting"],
  warn: ["unmatched", "missed", "dropped", "paused", "blocked", "warning"],
  bad: ["refused", "error", "failed", "expired", "unknown", "broken", "dead", "failing"],
};

/** The class that colours an outcome or a state. @param {string} state */
export const toneOf = (state) => Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "calm";

/** @param {string} state */
export const badge = (state) => h("span", `badge ${toneOf(state)}`, state);

/** A sentence whose names stand between backticks. @param {string} sentence */
export const withCode = (sentence) => sentence.split("`").map((part, at) => (at % 2 ? h("code", "", part) : part));

/** @param {string[]} words */
export const chips = (words) => h("span", "chips", ...[...new Set(words)].map((word) => h("code", "chip", word)));

/** @param {string} iso */
export const time = (iso) => h("time", { datetime: iso, title: iso }, moment(new Date(iso)));

/** @param {string} tone @param {Child[]} content */
export const notice = (tone, ...content) => h("div", `notice ${tone}`, content);

/** @param {unknown} error */
export const failure = (error) => notice("bad", messageOf(error));

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div", "empty", h("strong", "", title), h("p", "", advice));

/** @param {string} title @param {Child[]} content */
export const section = (title, ...content) => h("section", "section", h("h2", "", title), content);

/** @param {string} title @param {string} about @param {Child[]} controls */
export const pageHead = (title, about, ...controls) =>
  h("header", "page-head", h("div", "", h("h1", "", title), h("p", "muted", about)), controls);

/** @param {string} key @param {Child} label @param {Child[]} content */
export const fold = (key, label, ...content) =>
  h("details", { class: "fold", "data-key": key }, h("summary", "", label), content);

/** Names with their values; those without one are left out. @param {Fields} fields */
export function facts(fields) {
  const rows = Object.entries(fields)
    .filter(([, value]) => value !== null && value !== undefined && value !== "")
    .map(([name, value]) => [h("dt", "", name), h("dd", "", value instanceof Node ? value : asText(value))]);
  return rows.length > 0 && h("dl", "facts", rows);
}

/** Links of which one is the current choice. @param {string} label @param {[Child, string, boolean][]} choices */
export function tabs(label, choices) {
  const links = choices.map(([text, href, isCurrent]) =>
    h("a", { href, "aria-current": isCurrent && "true", "data-key": href }, text),
  );
  return h("nav", { class: "tabs", "aria-label": label }, links);
}

/** On a phone each row becomes a card. @param {string[]} columns @param {Child[][]} rows @param {string[]} numeric */
export function table(columns, rows, numeric = []) {
  const kinds = columns.map((column) => numeric.includes(column) && "numeric");
  const head = columns.map((column, at) => h("th", { scope: "col", class: kinds[at] }, column));
  const body = rows.map((cells) =>
    h("tr", "", ...cells.map((cell, at) => h("td", { class: kinds[at], "data-label": columns[at] }, cell))),
  );
  return h("div", "card", h("table", "", h("thead", "", h("tr", "", head)), h("tbody", "", body)));
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  part("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => part("#toast").replaceChildren(), 5000);
}

/** Dims a row of a list that holds still, until the list is drawn again. @param {string} selector */
export function markChanged(selector) {
  document.querySelector(`[data-still] ${selector}`)?.classList.add("changed");
}

/** Ignores clicks while `action` runs, and reports its failure. @param {string} label @param {() => unknown} action */
export function button(label, action, key = label) {
  const onclick = async (/** @type {MouseEvent} */ click) => {
    // `disabled` would take the keyboard's focus away. A double click's second half may land on the next row's button.
    if (element.ariaDisabled || click.detail > 1 || element.closest(".changed")) return;
    element.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      toast(messageOf(error));
    }
    element.ariaDisabled = null;
  };
  const element = h("button", { type: "button", class: "button", "data-key": key, onclick }, label);
  return element;
}

/** @param {string} label @param {() => string} text */
export function copyButton(label, text) {
  return button(label, async () => {
    if (!navigator.clipboard) throw new Error("The browser allows copying only on localhost or over HTTPS.");
    await navigator.clipboard.writeText(text());
    toast("Copied.");
  });
}
