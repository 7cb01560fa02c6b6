// What each rule made of an event, the telling ones first.

import { h } from "./dom.js";
import { counted } from "./format.js";
import { badge, fold, toneOf } from "./widgets.js";

const ORDER = ["error", "fired", "missed", "skipped"];

/** A rule for another kind of delivery says little about this one. @param {Verdict} verdict */
const isElsewhere = ({ result, field = "" }) => result === "missed" && /^(path|event|method|headers\b.*)$/.test(field);

/** Lets a long path wrap at its dots. @param {string} field */
const fieldName = (field = "") => h("code", "", ...field.split(/(?=\.)/).map((step) => [step, h("wbr")]));

/** @param {Partial<Reading>} reading */
function found({ found, nearest }) {
  const value = found === null || found === undefined ? h("em", "", "nothing") : h("code", "", JSON.stringify(found));
  return [value, nearest && h("span", "muted", " Did you mean ", h("code", "", nearest), "?")];
}

/** @param {Verdict} verdict */
function comparison(verdict) {
  const isExpression = verdict.field === "when" && typeof verdict.wanted === "string";
  /** @type {(name: string, kind: string, value: Child) => Child} */
  const row = (name, kind, value) => [h("dt", "", name), h("dd", kind, value)];
  return h(
    "dl",
    "comparison",
    row("field", "", fieldName(verdict.field)),
    row("wanted", "wanted", h("code", "", isExpression ? String(verdict.wanted) : JSON.stringify(verdict.wanted))),
    row("found", "found", found(verdict)),
    verdict.reads?.map((reading) => row("where", "", [h("code", "", reading.field), " is ", found(reading)])),
  );
}

/** @param {Verdict} verdict */
function entry(verdict) {
  const { rule, item, result, detail, field, wanted } = verdict;
  const title = [h("strong", "", rule), typeof item === "number" && h("span", "muted", `item ${item}`)];
  // A rule that matched may still hold the event, drop it, or have seen it before.
  const label = result === "fired" ? "matched" : result;
  const why = field && wanted !== undefined ? comparison(verdict) : result !== "fired" && detail && h("p", "", detail);
  return h("li", `verdict ${toneOf(result)}`, h("div", "line", badge(label), title), why || null);
}

/** @param {Verdict[]} verdicts */
export function verdictList(verdicts) {
  const sorted = verdicts.toSorted((a, b) => ORDER.indexOf(a.result) - ORDER.indexOf(b.result));
  const [near, far] = [sorted.filter((verdict) => !isElsewhere(verdict)), sorted.filter(isElsewhere)];
  const list = (/** @type {Verdict[]} */ some) => some.length > 0 && h("ul", "stack", some.map(entry));
  if (!near.length || !far.length) return list(sorted);
  return [list(near), fold("elsewhere", `${counted(far.length, "rule")} for other kinds of delivery`, list(far))];
}
