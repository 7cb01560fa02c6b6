// `stream`: the stream classes, and the functions that connect them.

const host = require("./internal/host");
const { coded } = require("./internal/errors");
const { Readable } = require("./internal/readable");
const { Stream, callable } = require("./internal/stream");
const { Writable, writable } = require("./internal/writable");

/** @typedef {(error?: unknown, data?: unknown) => void} Done */

class Duplex extends writable(Readable) {}

class Transform extends Duplex {
  /** @param {unknown} _chunk @param {string} _encoding @param {Done} done */
  _transform(_chunk, _encoding, done) {
    done(coded(Error, "ERR_METHOD_NOT_IMPLEMENTED", "this stream has no _transform() method"));
  }

  /** @param {Done} done */
  _flush(done) {
    done();
  }

  /** @param {unknown} chunk @param {string} encoding @param {Done} done */
  _write(chunk, encoding, done) {
    this._transform(chunk, encoding, (error, data) => {
      if (data !== undefined && data !== null) this.push(data);
      done(error);
    });
  }

  /** @param {Done} done */
  _final(done) {
    this._flush((error, data) => {
      if (data !== undefined && data !== null) this.push(data);
      if (!error) this.push(null);
      done(error);
    });
  }
}

class PassThrough extends Transform {
  /** @param {unknown} chunk @param {string} _encoding @param {Done} done */
  _transform(chunk, _encoding, done) {
    done(null, chunk);
  }
}

/** @param {any} stream @param {any} options @param {Done} [callback] */
function finished(stream, options, callback = options) {
  const sides = [
    ["end", options.readable !== false && stream.readableEnded === false],
    ["finish", options.writable !== false && stream.writableFinished === false],
  ].filter(([, open]) => open);
  let left = sides.length;
  let answered = false;
  /** @type {Done} */
  const answer = (error) => {
    if (!answered) callback(error);
    answered = true;
  };
  const closed = () =>
    answer(stream.errored ?? (left > 0 ? coded(Error, "ERR_STREAM_PREMATURE_CLOSE", "Premature close") : undefined));
  for (const [name] of sides) stream.on(name, () => --left === 0 && answer());
  stream.on("error", answer).on("close", closed);
  if (left === 0 || stream.closed) host.nextTick(closed);
  return () => void (answered = true);
}

/** @param {any[]} stages a source, then streams or generator functions, then a callback */
function pipeline(...stages) {
  const callback = stages.pop();
  /** @type {any[]} */
  const streams = [];
  let answered = false;
  /** @type {Done} */
  const answer = (error, result) => {
    if (answered) return;
    answered = true;
    if (error) for (const stream of streams) stream.destroy?.();
    callback(error, result);
  };
  for (const stage of stages.flatMap((given) => (stages.length === 1 ? given : [given]))) {
    const previous = streams.at(-1);
    const made = typeof stage === "function" ? stage(previous) : stage;
    if (made instanceof Promise) return void made.then((result) => answer(undefined, result), answer);
    const stream = typeof made.on === "function" ? made : Readable.from(made);
    if (typeof stage !== "function") previous?.pipe(stream);
    streams.push(stream.on("error", answer));
  }
  const last = streams.at(-1);
  // Standard output never finishes, so there the end of its source counts.
  finished(last instanceof Stream ? last : streams.at(-2), { readable: !(last instanceof Duplex) }, answer);
  return last;
}

for (const operation of [finished, pipeline]) {
  Object.defineProperty(operation, Symbol.for("nodejs.util.promisify.custom"), {
    get: () => host.builtin("stream/promises")[operation.name],
  });
}
Object.defineProperty(Stream, "promises", { get: () => host.builtin("stream/promises") });

const exported = callable(Stream);

module.exports = Object.assign(exported, {
  Stream: exported,
  Readable: callable(Readable),
  Writable: callable(Writable),
  Duplex: callable(Duplex),
  Transform: callable(Transform),
  PassThrough: callable(PassThrough),
  finished,
  pipeline,
  getDefaultHighWaterMark: (/** @type {boolean} */ objectMode) => (objectMode ? 16 : 65_536),
});
