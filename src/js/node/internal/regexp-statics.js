// `RegExp.$1` and its kin. They slow every match down, so this is loaded only for a file that mentions them.

const { exec } = RegExp.prototype;

/** @type {string[]} */
let lastMatch = [];

/** @this {RegExp} @param {string} text */
RegExp.prototype.exec = function (text) {
  const match = exec.call(this, text);
  if (match) lastMatch = [...match];
  return match;
};

for (let group = 1; group <= 9; group++) {
  Object.defineProperty(RegExp, `$${group}`, { configurable: true, get: () => lastMatch[group] ?? "" });
}
