// `Writable`, as a mixin so that a duplex stream can have it too.

const host = require("./host");
const { Buffer } = require("../buffer");
const { Stream } = require("./stream");

/** @typedef {(error?: unknown) => void} Done */

const MAX_QUEUED_CHUNKS = 16;

/** @template {new (...values: any[]) => Stream} Base @param {Base} Parent */
function writable(Parent) {
  return class Writable extends Parent {
    writableEnded = false;
    writableFinished = false;
    /** @type {{ chunk: unknown, done?: Done }[]} */
    #queue = [];
    #busy = false;
    #owesDrain = false;
    #defaultEncoding;

    /** @param {any[]} values */
    constructor(...values) {
      super(...values);
      const [options = {}] = values;
      this._openSides++;
      this.writableObjectMode = Boolean(options.objectMode || options.writableObjectMode);
      this.#defaultEncoding = options.defaultEncoding;
    }

    get writable() {
      return !this.writableEnded && !this.destroyed;
    }

    /** @param {any} _chunk @param {string} _encoding @param {Done} done */
    _write(_chunk, _encoding, done) {
      done(require("./errors").coded(Error, "ERR_METHOD_NOT_IMPLEMENTED", "this stream has no _write() method"));
    }

    /** @param {Done} done */
    _final(done) {
      done();
    }

    /** @param {unknown} data @param {any[]} rest an encoding and a callback, each optional */
    write(data, ...rest) {
      const done = typeof rest.at(-1) === "function" ? rest.pop() : undefined;
      if (!this.writable) {
        const error = require("./errors").coded(Error, "ERR_STREAM_WRITE_AFTER_END", "write after end");
        host.nextTick(() => done?.(error));
        this.destroy(error);
        return false;
      }
      const encoding = typeof data === "string" ? (rest[0] ?? this.#defaultEncoding) : undefined;
      this.#queue.push({ chunk: this.writableObjectMode ? data : Buffer.from(data, encoding), done });
      this.#advance();
      this.#owesDrain ||= this.#queue.length >= MAX_QUEUED_CHUNKS;
      return !this.#owesDrain;
    }

    /** @param {any[]} values data, an encoding and a callback, each optional */
    end(...values) {
      if (typeof values.at(-1) === "function") this.once("finish", values.pop());
      if (values[0] !== undefined && values[0] !== null) this.write(values[0], values[1]);
      this.writableEnded = true;
      this.#advance();
      return this;
    }

    /** @param {string} encoding */
    setDefaultEncoding(encoding) {
      this.#defaultEncoding = encoding;
      return this;
    }

    // Corking only batches writes, and nothing here gains from that.
    cork() {}
    uncork() {}

    #advance() {
      // A loop, so that writes which complete at once reach their target at once.
      while (!this.#busy && !this.destroyed && this.#queue.length > 0) {
        const [{ chunk, done }] = this.#queue.splice(0, 1);
        let returned = false;
        this.#busy = true;
        this._write(chunk, "buffer", (error) => {
          this.#busy = false;
          if (done) host.nextTick(() => done(error));
          if (error) this.destroy(error);
          else if (returned) this.#advance();
        });
        returned = true;
      }
      if (this.#busy || this.destroyed) return;
      if (this.writableEnded) {
        this.#busy = true;
        this._final((error) => (error ? this.destroy(error) : host.nextTick(() => this.#finish())));
      } else if (this.#owesDrain) {
        this.#owesDrain = false;
        this.emit("drain");
      }
    }

    #finish() {
      this.writableFinished = true;
      this.emit("finish");
      this._closeSide();
    }
  };
}

module.exports = { writable, Writable: writable(Stream) };
