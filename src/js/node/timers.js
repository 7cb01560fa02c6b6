// Timers. A worker outlives every timer, so `ref` and `unref` only keep a flag.

const host = require("./internal/host");

const MAX_DELAY = 2 ** 31 - 1;

/** Timers that were turned into numbers, so that the number can clear them. @type {Map<number, Timeout>} */
const numbered = new Map();

class Timeout {
  #callback;
  #delay;
  #repeats;
  #task = 0;
  #id;
  #referenced = true;
  #closed = false;

  /** @param {Function} callback @param {unknown[]} values @param {number} delay @param {boolean} repeats */
  constructor(callback, values, delay, repeats) {
    if (typeof callback !== "function")
      throw require("./internal/errors").wrongType("callback", "a function", callback);
    this.#callback = () => callback.apply(this, values);
    this.#delay = delay;
    this.#repeats = repeats;
    this.#id = this.refresh().#task;
  }

  refresh() {
    if (this.#closed) return this;
    host.cancel(this.#task);
    this.#task = host.startTimer(this.#delay, () => {
      if (this.#repeats) this.refresh();
      else numbered.delete(this.#id);
      this.#callback();
    });
    return this;
  }

  close() {
    this.#closed = true;
    host.cancel(this.#task);
    numbered.delete(this.#id);
    return this;
  }

  ref() {
    this.#referenced = true;
    return this;
  }

  unref() {
    this.#referenced = false;
    return this;
  }

  hasRef() {
    return this.#referenced;
  }

  [Symbol.toPrimitive]() {
    numbered.set(this.#id, this);
    return this.#id;
  }
}

/** @param {unknown} delay */
const clamp = (delay) => (Number(delay) >= 1 && Number(delay) <= MAX_DELAY ? Number(delay) : 1);

/** @param {Function} callback @param {number} [delay] @param {unknown[]} values */
function setTimeout(callback, delay, ...values) {
  return new Timeout(callback, values, clamp(delay), false);
}

/** @param {Function} callback @param {number} [delay] @param {unknown[]} values */
function setInterval(callback, delay, ...values) {
  return new Timeout(callback, values, clamp(delay), true);
}

/** @param {Function} callback @param {unknown[]} values */
function setImmediate(callback, ...values) {
  return new Timeout(callback, values, 0, false);
}

/** @param {unknown} timer */
function clear(timer) {
  (timer instanceof Timeout ? timer : numbered.get(Number(timer)))?.close();
}

for (const start of [setTimeout, setImmediate]) {
  Object.defineProperty(start, Symbol.for("nodejs.util.promisify.custom"), {
    get: () => host.builtin("timers/promises")[start.name],
  });
}

module.exports = {
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};
Object.defineProperty(module.exports, "promises", { get: () => host.builtin("timers/promises") });
