// `EventTarget`, and aborting.

const host = require("../internal/host");

/** @type {Record<string, number>} */
const EXCEPTION_CODES = {
  InvalidCharacterError: 5,
  NotSupportedError: 9,
  AbortError: 20,
  TimeoutError: 23,
  DataCloneError: 25,
};

class DOMException extends Error {
  constructor(message = "", name = "Error") {
    super(message);
    Object.defineProperty(this, "name", { value: name, writable: true, configurable: true });
  }

  get code() {
    return EXCEPTION_CODES[this.name] ?? 0;
  }
}

class Event {
  /** @type {EventTarget | null} */
  target = null;
  defaultPrevented = false;
  timeStamp = host.elapsed();

  /** @param {string} type */
  constructor(type, { cancelable = false } = {}) {
    this.type = type;
    this.cancelable = cancelable;
  }

  get currentTarget() {
    return this.target;
  }

  preventDefault() {
    this.defaultPrevented = this.cancelable;
  }
}

class CustomEvent extends Event {
  /** @param {string} type @param {{ cancelable?: boolean, detail?: unknown }} [options] */
  constructor(type, options = {}) {
    super(type, options);
    this.detail = options.detail ?? null;
  }
}

class EventTarget {
  /** @type {{ type: string, listener: any, once: boolean }[]} */
  #entries = [];

  /** @param {string} type @param {unknown} listener @param {any} [options] */
  addEventListener(type, listener, options) {
    if (!listener || options?.signal?.aborted) return;
    if (this.#entries.some((entry) => entry.type === type && entry.listener === listener)) return;
    this.#entries = [...this.#entries, { type, listener, once: Boolean(options?.once) }];
    options?.signal?.addEventListener("abort", () => this.removeEventListener(type, listener));
  }

  /** @param {string} type @param {unknown} listener */
  removeEventListener(type, listener) {
    this.#entries = this.#entries.filter((entry) => entry.type !== type || entry.listener !== listener);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    event.target = this;
    for (const entry of this.#entries) {
      const { type, listener, once } = entry;
      if (type !== event.type || !this.#entries.includes(entry)) continue;
      if (once) this.removeEventListener(type, listener);
      if (typeof listener === "function") listener.call(this, event);
      else listener.handleEvent(event);
    }
    return !event.defaultPrevented;
  }
}

/** @param {AbortSignal} signal @param {unknown} [reason] */
function abort(signal, reason = new DOMException("This operation was aborted", "AbortError")) {
  if (signal.aborted) return signal;
  signal.aborted = true;
  signal.reason = reason;
  const event = new Event("abort");
  signal.dispatchEvent(event);
  signal.onabort?.(event);
  return signal;
}

class AbortSignal extends EventTarget {
  aborted = false;
  /** @type {unknown} */
  reason;
  /** @type {((event: Event) => void) | null} */
  onabort = null;

  /** @param {unknown} [reason] */
  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }

  /** @param {number} milliseconds */
  static timeout(milliseconds) {
    const signal = new AbortSignal();
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    host.startTimer(milliseconds, () => abort(signal, reason));
    return signal;
  }

  /** @param {Iterable<AbortSignal>} sources */
  static any(sources) {
    const signal = new AbortSignal();
    for (const source of sources) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener("abort", () => abort(signal, source.reason), { signal });
    }
    return signal;
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

class AbortController {
  signal = new AbortSignal();

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.signal, reason);
  }
}

module.exports = { DOMException, Event, CustomEvent, EventTarget, AbortSignal, AbortController };
