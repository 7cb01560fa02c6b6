// `util`.

const host = require("./internal/host");
const { markMissing, wrongType } = require("./internal/errors");
const { format } = require("./internal/format");

const custom = Symbol.for("nodejs.util.promisify.custom");

/** @param {any} original */
function promisify(original) {
  if (typeof original !== "function") throw wrongType("original", "a function", original);
  /** @this {unknown} @param {unknown[]} values */
  function promised(...values) {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (/** @type {unknown} */ error, /** @type {unknown} */ result) =>
        error ? reject(error) : resolve(result),
      );
    });
  }
  return original[custom] ?? promised;
}
promisify.custom = custom;

/** @param {(...values: unknown[]) => Promise<unknown>} original */
function callbackify(original) {
  return /** @this {unknown} @param {any[]} values */ function (...values) {
    const callback = values.pop();
    original.apply(this, values).then(
      (result) => host.nextTick(() => callback(null, result)),
      (error) => host.nextTick(() => callback(error)),
    );
  };
}

/** @param {Function} original @param {string} message */
function deprecate(original, message) {
  let warned = false;
  return /** @this {unknown} @param {unknown[]} values */ function (...values) {
    if (!warned) host.log("warn", `DeprecationWarning: ${message}`);
    warned = true;
    return new.target ? Reflect.construct(original, values) : original.apply(this, values);
  };
}

/** @param {string} section */
function debuglog(section) {
  const name = section.toUpperCase();
  const enabled = (require("./process").env.NODE_DEBUG ?? "").toUpperCase().split(",").includes(name);
  const log = (/** @type {unknown[]} */ ...values) =>
    void (enabled && host.log("info", `${name}: ${format(...values)}`));
  return Object.assign(log, { enabled });
}

module.exports = {
  format,
  promisify,
  callbackify,
  deprecate,
  debuglog,
  isArray: Array.isArray,
  /** @param {unknown} _options @param {unknown[]} values */
  formatWithOptions: (_options, ...values) => format(...values),
  /** @param {Function} child @param {Function} parent */
  inherits(child, parent) {
    Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
    Object.setPrototypeOf(child.prototype, parent.prototype);
  },
  /** @param {unknown} left @param {unknown} right */
  isDeepStrictEqual: (left, right) => require("./internal/deep-equal").deepEqual(left, right, true),
  stripVTControlCharacters: (/** @type {string} */ text) =>
    // eslint-disable-next-line no-control-regex -- the escape character is what it looks for
    text.replace(/\x1b(\[[0-?]*[ -/]*[@-~]|\].*?(\x07|\x1b\\))/g, ""),
  /** The log is no terminal, so text stays plain. @param {unknown} _style @param {string} text */
  styleText: (_style, text) => text,
  get inspect() {
    return require("./internal/inspect").inspect;
  },
  get types() {
    return require("./util/types");
  },
  get TextEncoder() {
    return require("./web/encoding").TextEncoder;
  },
  get TextDecoder() {
    return require("./web/encoding").TextDecoder;
  },
};
markMissing(module.exports, "util", "parseArgs parseEnv getSystemErrorName MIMEType");
