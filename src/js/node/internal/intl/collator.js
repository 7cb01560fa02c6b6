// `Intl.Collator` and `localeCompare`, in one order for every language: by letter, then accent, then case.

/** @typedef {{ numeric?: boolean, sensitivity?: string }} Options */

/** These sort before digits and letters, in this order. */
const PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
/** @type {Record<string, string>} */
const PUNCTUATION_KEYS = Object.fromEntries([...PUNCTUATION].map((mark, rank) => [mark, String.fromCharCode(rank)]));

/** @param {string} left @param {string} right */
const order = (left, right) => (left === right ? 0 : left < right ? -1 : 1);

/** @param {string} decomposed @param {boolean | undefined} numeric */
function letters(decomposed, numeric) {
  let key = "";
  for (const character of decomposed.toLowerCase()) {
    if (character < "\u0300" || character > "\u036f") key += PUNCTUATION_KEYS[character] ?? character;
  }
  return numeric ? key.replace(/\d+/g, (digits) => digits.padStart(32, "0")) : key;
}

/** @param {unknown} first @param {unknown} second @param {unknown} [_locales] @param {Options} [options] */
function localeCompare(first, second, _locales, { numeric, sensitivity = "variant" } = {}) {
  const [left, right] = [String(first).normalize("NFD"), String(second).normalize("NFD")];
  const byLetter = order(letters(left, numeric), letters(right, numeric));
  if (byLetter !== 0 || sensitivity === "base") return byLetter;
  const byAccent = sensitivity === "case" ? 0 : order(left.toLowerCase(), right.toLowerCase());
  if (byAccent !== 0 || sensitivity === "accent") return byAccent;
  // Lower case comes first, against the order of the code points.
  return order(right.replace(/\p{M}/gu, ""), left.replace(/\p{M}/gu, ""));
}

class Collator {
  /** @param {unknown} [locales] @param {Options} [options] */
  constructor(locales, options) {
    /** @param {unknown} left @param {unknown} right */
    this.compare = (left, right) => localeCompare(left, right, locales, options);
  }
}

module.exports = { Collator, localeCompare };
