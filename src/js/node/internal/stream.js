// What readable and writable streams have in common.

const host = require("./host");
const EventEmitter = require("../events");

/** The object that the next stream constructor is to set up, in place of a new one. @type {any} */
let adopted;

class Adopter extends EventEmitter {
  constructor() {
    super();
    const target = adopted;
    adopted = undefined;
    if (target) return target;
  }
}

/**
 * Lets older code inherit with `Writable.call(this)`, which a class alone does not allow.
 * @template {new (...values: any[]) => object} Class @param {Class} StreamClass @returns {Class}
 */
function callable(StreamClass) {
  return new Proxy(StreamClass, {
    apply(_class, receiver, values) {
      if (receiver instanceof StreamClass) adopted = receiver;
      return new StreamClass(...values);
    },
  });
}

class Stream extends Adopter {
  destroyed = false;
  closed = false;
  /** @type {unknown} */
  errored = null;
  /** How many of the reading and the writing side have yet to finish. */
  _openSides = 0;

  /** @param {Record<string, any>} [options] */
  constructor(options = {}) {
    super();
    for (const name of ["read", "write", "final", "destroy", "transform", "flush"]) {
      if (typeof options[name] === "function") Reflect.set(this, `_${name}`, options[name]);
    }
    options.signal?.addEventListener("abort", () => this.destroy(require("./errors").aborted(options.signal.reason)));
  }

  /** @param {unknown} error @param {(error?: unknown) => void} done */
  _destroy(error, done) {
    done(error);
  }

  _closeSide() {
    if (--this._openSides === 0) this.destroy();
  }

  /** @param {unknown} [error] */
  destroy(error = null) {
    if (this.destroyed) return this;
    this.destroyed = true;
    this.errored = error;
    this._destroy(error, (failure) =>
      host.nextTick(() => {
        this.closed = true;
        if (failure) this.emit("error", failure);
        this.emit("close");
      }),
    );
    return this;
  }
}

module.exports = { Stream, callable };
