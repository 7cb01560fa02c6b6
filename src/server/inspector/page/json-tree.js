// A foldable view of JSON. Branches are built when opened, so a large payload costs little.

import { h } from "./dom.js";
import { counted, number } from "./format.js";

const PAGE = 100;
const OPEN_DEPTH = 2;
const OPEN_SIZE = 12;

/** @param {[string, unknown][]} entries @param {number} depth @returns {HTMLElement[]} */
function members(entries, depth) {
  const shown = entries.slice(0, PAGE).map(([key, value]) => member(h("span", "json-key", key, ": "), value, depth));
  if (entries.length <= PAGE) return shown;
  /** @type {() => void} */
  const onclick = () => more.replaceWith(...members(entries.slice(PAGE), depth));
  const more = h("button", { type: "button", class: "button", onclick }, `${number(entries.length - PAGE)} more`);
  return [...shown, more];
}

/** @param {Child} label @param {unknown} value @param {number} depth */
function member(label, value, depth) {
  const entries = typeof value === "object" && value && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (!entries.length) {
    const kind = typeof value === "string" ? "json-text" : "json-literal";
    return h("div", "json-leaf", label, h("span", kind, JSON.stringify(value)));
  }
  const size = Array.isArray(value) ? `[${counted(entries.length, "item")}]` : `{${counted(entries.length, "field")}}`;
  const body = h("div", "json-body");
  const populate = () => body.hasChildNodes() || body.append(...members(entries, depth + 1));
  const open = depth === 0 || (depth <= OPEN_DEPTH && entries.length <= OPEN_SIZE);
  if (open) populate();
  return h("details", { open, ontoggle: populate }, h("summary", "", label, h("span", "muted", size)), body);
}

/** @param {unknown} value */
export const jsonTree = (value) => h("div", "json code", member(null, value, 0));
