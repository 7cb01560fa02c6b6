// `finished` and `pipeline` as promises.

const stream = require("../stream");

/** @param {(done: (error?: unknown, result?: unknown) => void) => unknown} start */
const promised = (start) =>
  new Promise((resolve, reject) => start((error, result) => (error ? reject(error) : resolve(result))));

module.exports = {
  /** @param {unknown} watched */
  finished: (watched, options = {}) => promised((done) => stream.finished(watched, options, done)),
  /** @param {any[]} stages */
  pipeline(...stages) {
    const { signal } = stages.at(-1)?.constructor === Object ? stages.pop() : { signal: undefined };
    return promised((done) => {
      const last = stream.pipeline(...stages, done);
      signal?.addEventListener("abort", () => last?.destroy(require("../internal/errors").aborted(signal.reason)));
    });
  },
};
