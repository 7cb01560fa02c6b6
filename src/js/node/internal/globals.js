// Node's globals, each loaded when it is first read, and repairs to Boa's own.

const host = require("./host");

/** @param {object} target @param {string} name @param {unknown} value */
function define(target, name, value) {
  Object.defineProperty(target, name, { value, writable: true, configurable: true, enumerable: false });
}

/** @param {string} names separated by spaces @param {(name: string) => unknown} load */
function lazy(names, load) {
  for (const name of names.split(" ")) {
    /** @type {unknown} */
    let value;
    // It stays an accessor: Boa's inline caches break on a getter that redefines its own property.
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get: () => (value ??= load(name)),
      set(replacement) {
        value = replacement;
      },
    });
  }
}

/** @param {string} id @returns {(name: string) => unknown} */
const from = (id) => (name) => host.builtin(id)[name];

exports.EngineDate = Date;
define(globalThis, "global", globalThis);
lazy("console process", host.builtin);
lazy("Date", from("internal/date"));
lazy("Intl", () => host.builtin("internal/intl/index"));
lazy("Buffer atob btoa", from("buffer"));
lazy("setTimeout setInterval setImmediate clearTimeout clearInterval clearImmediate", from("timers"));
lazy("URL URLSearchParams", from("web/url"));
lazy("TextEncoder TextDecoder", from("web/encoding"));
lazy("Event CustomEvent EventTarget AbortController AbortSignal DOMException", from("web/events"));
lazy("fetch Request Response", from("web/fetch"));
lazy("Headers", from("web/headers"));
lazy("Blob File FormData", from("web/blob"));
lazy("ReadableStream", from("web/readable-stream"));
lazy("structuredClone", from("web/structured-clone"));
lazy("MessagePort", from("worker_threads"));
lazy("performance", from("perf_hooks"));
lazy("crypto", () => host.builtin("web/crypto"));

define(globalThis, "queueMicrotask", (/** @type {() => void} */ callback) => {
  Promise.resolve()
    .then(() => callback())
    .catch((error) => host.builtin("internal/main").uncaughtException(error));
});

define(JSON, "parse", function parse(/** @type {string} */ text, /** @type {unknown} */ reviver) {
  const value = host.parseJson(text);
  return typeof reviver === "function" ? host.builtin("internal/language").revive({ "": value }, "", reviver) : value;
});

// Boa's trace lacks the message line, and counts lines in the code that it compiled rather than in the file.
const engineStack = /** @type {() => string | undefined} */ (
  Object.getOwnPropertyDescriptor(Error.prototype, "stack")?.get
);
/** @param {object} error @param {object} traced */
const stackOf = (error, traced) =>
  host.formatStack(Error.prototype.toString.call(error), engineStack.call(traced) ?? "");
Object.defineProperty(Error.prototype, "stack", {
  configurable: true,
  get() {
    return stackOf(this, this);
  },
  set(value) {
    define(this, "stack", value);
  },
});
define(Error, "captureStackTrace", (/** @type {object} */ target) => {
  const traced = new Error();
  // Constructors call this before they set the name, so the text is made when it is read.
  Object.defineProperty(target, "stack", {
    configurable: true,
    get: () => stackOf(target, traced),
    set(value) {
      define(target, "stack", value);
    },
  });
});

/** @param {object} target @param {string} name @param {string} id @param {string} implementation */
function lazyMethod(target, name, id, implementation) {
  define(
    target,
    name,
    /** @this {unknown} @param {unknown[]} rest */ function (...rest) {
      return host.builtin(id)[implementation](this, ...rest);
    },
  );
}

lazyMethod(Date.prototype, "toLocaleString", "internal/intl/date-time", "localeDateTime");
lazyMethod(Date.prototype, "toLocaleDateString", "internal/intl/date-time", "localeDate");
lazyMethod(Date.prototype, "toLocaleTimeString", "internal/intl/date-time", "localeTime");
lazyMethod(Number.prototype, "toLocaleString", "internal/intl/number", "localeNumber");
lazyMethod(BigInt.prototype, "toLocaleString", "internal/intl/number", "localeNumber");
lazyMethod(String.prototype, "localeCompare", "internal/intl/collator", "localeCompare");
lazyMethod(Array, "fromAsync", "internal/language", "fromAsync");
