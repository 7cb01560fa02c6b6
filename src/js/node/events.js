// `EventEmitter`.

/** @typedef {string | symbol} Name */
/** @typedef {((...values: any[]) => unknown) & { listener?: Function }} Listener */

const LISTENERS = Symbol("listeners");

/** Made on first use, because older code inherits without calling the constructor. @param {any} emitter @returns {Map<Name, Listener[]>} */
function tableOf(emitter) {
  if (!Object.hasOwn(emitter, LISTENERS)) Object.defineProperty(emitter, LISTENERS, { value: new Map() });
  return emitter[LISTENERS];
}

/** @template {EventEmitter} T @param {T} emitter @param {Name} name @param {Listener} listener @param {boolean} first */
function add(emitter, name, listener, first) {
  if (typeof listener !== "function") throw require("./internal/errors").wrongType("listener", "a function", listener);
  const table = tableOf(emitter);
  if (table.has("newListener")) emitter.emit("newListener", name, listener.listener ?? listener);
  const others = table.get(name) ?? [];
  table.set(name, first ? [listener, ...others] : [...others, listener]);
  return emitter;
}

/** @param {EventEmitter} emitter @param {Name} name @param {Listener} listener */
function onlyOnce(emitter, name, listener) {
  /** @param {unknown[]} values */
  const wrapper = (...values) => {
    emitter.removeListener(name, wrapper);
    return listener.apply(emitter, values);
  };
  wrapper.listener = listener;
  return wrapper;
}

class EventEmitter {
  static defaultMaxListeners = 10;

  /** @param {Name} name @param {Listener} listener @returns {this} */
  on(name, listener) {
    return add(this, name, listener, false);
  }

  /** @param {Name} name @param {Listener} listener @returns {this} */
  addListener(name, listener) {
    return add(this, name, listener, false);
  }

  /** @param {Name} name @param {Listener} listener @returns {this} */
  prependListener(name, listener) {
    return add(this, name, listener, true);
  }

  /** @param {Name} name @param {Listener} listener */
  once(name, listener) {
    return this.on(name, onlyOnce(this, name, listener));
  }

  /** @param {Name} name @param {Listener} listener */
  prependOnceListener(name, listener) {
    return this.prependListener(name, onlyOnce(this, name, listener));
  }

  /** @param {Name} name @param {Listener} listener */
  removeListener(name, listener) {
    const table = tableOf(this);
    const listeners = table.get(name) ?? [];
    const index = listeners.findLastIndex((added) => added === listener || added.listener === listener);
    if (index < 0) return this;
    if (listeners.length === 1) table.delete(name);
    else table.set(name, listeners.toSpliced(index, 1));
    if (table.has("removeListener")) this.emit("removeListener", name, listener.listener ?? listener);
    return this;
  }

  /** @param {Name} name @param {Listener} listener */
  off(name, listener) {
    return this.removeListener(name, listener);
  }

  /** @param {Name} [name] */
  removeAllListeners(name) {
    if (name === undefined) tableOf(this).clear();
    else tableOf(this).delete(name);
    return this;
  }

  /** @param {Name} name @param {unknown[]} values */
  emit(name, ...values) {
    const listeners = tableOf(this).get(name);
    if (!listeners && name === "error") {
      const [error] = values;
      throw error instanceof Error
        ? error
        : require("./internal/errors").coded(Error, "ERR_UNHANDLED_ERROR", `Unhandled error: ${error}`);
    }
    for (const listener of listeners ?? []) listener.apply(this, values);
    return listeners !== undefined;
  }

  /** @param {Name} name */
  rawListeners(name) {
    return [...(tableOf(this).get(name) ?? [])];
  }

  /** @param {Name} name */
  listeners(name) {
    return this.rawListeners(name).map((added) => added.listener ?? added);
  }

  /** @param {Name} name */
  listenerCount(name) {
    return tableOf(this).get(name)?.length ?? 0;
  }

  eventNames() {
    return [...tableOf(this).keys()];
  }

  /** @param {number} limit */
  setMaxListeners(limit) {
    this._maxListeners = limit;
    return this;
  }

  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  }

  /** @param {any} emitter @param {Name} name @param {{ signal?: any }} [options] @returns {Promise<any[]>} */
  static async once(emitter, name, options) {
    for await (const values of EventEmitter.on(emitter, name, options)) return values;
    return [];
  }

  /**
   * @param {any} emitter @param {Name} name @param {{ signal?: any, close?: Name[] }} [options]
   * @returns {AsyncIterableIterator<any[]>}
   */
  static on(emitter, name, { signal, close = [] } = {}) {
    /** @type {unknown[][]} */
    const waiting = [];
    /** @type {{ error?: unknown } | undefined} */
    let ending;
    let wake = () => {};
    /** @type {(() => void)[]} */
    const removals = [];
    /** @param {any} source @param {Name} event @param {Listener} listener */
    const listen = (source, event, listener) => {
      const [subscribe, unsubscribe] = source.on
        ? ["on", "removeListener"]
        : ["addEventListener", "removeEventListener"];
      source[subscribe](event, listener);
      removals.push(() => source[unsubscribe](event, listener));
    };
    /** @param {{ error?: unknown }} how */
    const end = (how) => {
      ending ??= how;
      for (const remove of removals.splice(0)) remove();
      wake();
    };
    const abort = () => end({ error: require("./internal/errors").aborted(signal.reason) });

    listen(emitter, name, (...values) => {
      waiting.push(values);
      wake();
    });
    if (name !== "error" && emitter.on) listen(emitter, "error", (error) => end({ error }));
    for (const event of close) listen(emitter, event, () => end({}));
    if (signal?.aborted) abort();
    else if (signal) listen(signal, "abort", abort);

    return (async function* () {
      try {
        while (waiting.length > 0 || !ending) {
          if (waiting.length > 0) yield* waiting.splice(0);
          else await new Promise((resolve) => (wake = () => resolve(undefined)));
        }
        if ("error" in ending) throw ending.error;
      } finally {
        end({});
      }
    })();
  }
}

// `EventEmitter.call(this)` is how older code inherits, and a class cannot be called.
const callable = new Proxy(EventEmitter, { apply() {} });
// Mixins copy the methods with `Object.assign` or `for ... in`.
for (const name of Object.getOwnPropertyNames(EventEmitter.prototype)) {
  const change = name === "constructor" ? { value: callable } : { enumerable: true };
  Object.defineProperty(EventEmitter.prototype, name, change);
}
for (const name of ["once", "on"]) Object.defineProperty(EventEmitter, name, { enumerable: true });
Object.assign(EventEmitter, { EventEmitter: callable });

module.exports = callable;
