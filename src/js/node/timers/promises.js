// Timers as promises.

const timers = require("../timers");

/** @typedef {{ signal?: any }} Options */

/** @param {(callback: () => void) => { close(): unknown }} start @param {unknown} value @param {Options} [options] */
function wait(start, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    const timer = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    function abort() {
      timer.close();
      reject(require("../internal/errors").aborted(signal.reason));
    }
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  });
}

/** @param {number} [delay] @param {unknown} [value] @param {Options} [options] */
const setTimeout = (delay, value, options) => wait((callback) => timers.setTimeout(callback, delay), value, options);

/** @param {unknown} [value] @param {Options} [options] */
const setImmediate = (value, options) => wait(timers.setImmediate, value, options);

/** @param {number} [delay] @param {unknown} [value] @param {Options} [options] */
async function* setInterval(delay, value, options) {
  for (;;) yield await setTimeout(delay, value, options);
}

const scheduler = {
  /** @param {number} delay @param {Options} [options] */
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
};

module.exports = { setTimeout, setImmediate, setInterval, scheduler };
