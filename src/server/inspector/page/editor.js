// A text area with line numbers. Tab is left to move the focus.

import { fill, h } from "./dom.js";

/** @param {string} label */
export function editor(label) {
  const gutter = h("div", { class: "gutter", "aria-hidden": "true" });
  const input = h("textarea", { "aria-label": label, spellcheck: "false", autocapitalize: "off", wrap: "off" });
  /** @type {number[]} */
  let marked = [];
  let drawn = "";

  function numberLines() {
    const count = input.value.split("\n").length;
    if (drawn === `${count} ${marked}`) return;
    drawn = `${count} ${marked}`;
    const lines = Array.from({ length: count }, (_, at) => at + 1);
    fill(gutter, h("div", "", lines.join("\n")));
    for (const line of marked) gutter.append(h("div", "marks", "\n".repeat(line - 1), h("mark", "", line)));
    gutter.scrollTop = input.scrollTop;
  }

  input.oninput = numberLines;
  input.onscroll = () => (gutter.scrollTop = input.scrollTop);
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const line = input.value.slice(0, input.selectionStart).split("\n").at(-1) ?? "";
    const indent = " ".repeat(line.match(/^ *(- )?/)?.[0].length ?? 0);
    // Unlike setting the value, this keeps the undo history.
    if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  };

  return {
    element: h("div", "editor", gutter, input),
    get value() {
      return input.value;
    },
    set value(text) {
      input.value = text;
      numberLines();
    },
    /** @param {number[]} lines */
    mark(lines) {
      marked = lines;
      numberLines();
    },
    /** @param {number} line */
    select(line) {
      const lines = input.value.split("\n");
      const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
      input.focus();
      input.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
      input.scrollTop = (input.scrollHeight * (line - 1)) / lines.length - input.clientHeight / 2;
    },
  };
}
