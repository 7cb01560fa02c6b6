// `Readable`.

const host = require("./host");
const { Buffer } = require("../buffer");
const { Stream } = require("./stream");

const READ_AHEAD_CHUNKS = 4;

class Readable extends Stream {
  readableEnded = false;
  /** @type {boolean | null} */
  readableFlowing = null;
  /** @type {any[]} */
  #chunks = [];
  #exhausted = false;
  #reading = false;
  #scheduled = false;
  #fresh = false;
  /** @type {import("../string_decoder").StringDecoder | undefined} */
  #decoder;
  /** @type {Map<unknown, () => void>} */
  #pipes = new Map();

  /** @param {Record<string, any>} [options] */
  constructor(options = {}) {
    super(options);
    this._openSides++;
    this.readableObjectMode = Boolean(options.objectMode || options.readableObjectMode);
    if (options.encoding) this.setEncoding(options.encoding);
  }

  /** @param {any} source @param {object} [options] */
  static from(source, options) {
    const items = typeof source === "string" || source instanceof Uint8Array ? [source] : source;
    const iterator = (items[Symbol.asyncIterator] ?? items[Symbol.iterator]).call(items);
    const stream = new Readable({ objectMode: true, ...options });
    stream._read = async () => {
      try {
        const { done, value } = await iterator.next();
        stream.push(done ? null : await value);
      } catch (error) {
        stream.destroy(error);
      }
    };
    return stream;
  }

  /** @param {AsyncIterable<Uint8Array>} source */
  static fromWeb(source) {
    return Readable.from(source, { objectMode: false });
  }

  get readable() {
    return !this.readableEnded && !this.destroyed;
  }

  /** Asks the source for more. A source that pushes by itself leaves this as it is. @param {number} _size */
  _read(_size) {}

  /** @param {any} chunk @param {string} [encoding] */
  push(chunk, encoding) {
    this.#reading = false;
    this.#fresh = true;
    if (chunk === null) {
      this.#exhausted = true;
      this.#keep(this.#decoder?.end() ?? "");
    } else if (this.readableObjectMode) {
      this.#chunks.push(chunk);
    } else if (chunk !== undefined) {
      const bytes = Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk, encoding);
      this.#keep(this.#decoder ? this.#decoder.write(bytes) : bytes);
    }
    this.#schedule();
    return !this.#exhausted && this.#chunks.length < READ_AHEAD_CHUNKS;
  }

  /** @param {unknown} chunk */
  unshift(chunk) {
    this.#chunks.unshift(chunk);
  }

  /** @param {string | Uint8Array} chunk */
  #keep(chunk) {
    if (chunk.length > 0) this.#chunks.push(chunk);
  }

  /** @param {string} encoding */
  setEncoding(encoding) {
    const decoder = (this.#decoder = new (require("../string_decoder").StringDecoder)(encoding));
    this.#chunks = this.#chunks.map((chunk) => decoder.write(chunk));
    return this;
  }

  #schedule() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    host.nextTick(() => {
      this.#scheduled = false;
      this.#advance();
    });
  }

  #advance() {
    const polled = this.listenerCount("readable") > 0;
    if (polled && this.#fresh) {
      this.#fresh = false;
      this.emit("readable");
    }
    while (this.readableFlowing && this.#chunks.length > 0 && !this.destroyed) this.emit("data", this.#chunks.shift());
    if (!this.readable || !(this.readableFlowing || polled)) return;
    if (this.#exhausted && this.#chunks.length === 0) {
      this.readableEnded = true;
      this.emit("end");
      this._closeSide();
    } else if (this.#chunks.length < READ_AHEAD_CHUNKS) {
      this.#request();
    }
  }

  #request() {
    if (this.#reading || this.#exhausted || this.destroyed) return;
    this.#reading = true;
    this._read(65_536);
  }

  /** @param {number} [size] */
  read(size) {
    this.#schedule();
    if (this.#chunks.length === 0) this.#request();
    if (this.#chunks.length === 0) return null;
    if (this.readableObjectMode) return this.#chunks.shift();
    const all = this.#decoder ? this.#chunks.join("") : Buffer.concat(this.#chunks);
    const wanted = size ?? all.length;
    const taken = wanted > all.length && !this.#exhausted ? 0 : wanted;
    this.#chunks = taken < all.length ? [all.slice(taken)] : [];
    return taken > 0 ? all.slice(0, taken) : null;
  }

  /** @param {string | symbol} name @param {(...values: any[]) => unknown} listener */
  on(name, listener) {
    super.on(name, listener);
    if (name === "data" && this.readableFlowing !== false) this.resume();
    if (name === "readable") this.#schedule();
    return this;
  }

  /** @param {string | symbol} name @param {(...values: any[]) => unknown} listener */
  addListener(name, listener) {
    return this.on(name, listener);
  }

  resume() {
    this.readableFlowing = true;
    this.#schedule();
    return this;
  }

  pause() {
    this.readableFlowing = false;
    return this;
  }

  isPaused() {
    return this.readableFlowing === false;
  }

  /** @param {any} target */
  pipe(target, { end = true } = {}) {
    const forward = (/** @type {unknown} */ chunk) => target.write(chunk) === false && this.pause();
    const finish = () => end && target.end();
    const resume = () => this.resume();
    this.on("data", forward).on("end", finish).resume();
    target.on("drain", resume);
    this.#pipes.set(target, () => {
      this.off("data", forward).off("end", finish);
      target.off("drain", resume);
    });
    return target;
  }

  /** @param {unknown} [target] */
  unpipe(target) {
    for (const [piped, disconnect] of this.#pipes) {
      if (target !== undefined && piped !== target) continue;
      disconnect();
      this.#pipes.delete(piped);
    }
    return this.#pipes.size === 0 ? this.pause() : this;
  }

  async *[Symbol.asyncIterator]() {
    let wake = () => {};
    for (const name of ["readable", "end", "error", "close"]) this.on(name, () => wake());
    try {
      while (this.readable) {
        const chunk = this.read();
        if (chunk !== null) yield chunk;
        else await new Promise((resolve) => (wake = () => resolve(undefined)));
      }
      if (this.errored) throw this.errored;
    } finally {
      if (!this.readableEnded) this.destroy();
    }
  }

  toArray() {
    return require("./language").fromAsync(undefined, this);
  }
}

module.exports = { Readable };
