// `util.types`.

const host = require("../internal/host");

/** @param {string} tag */
const tagged = (tag) => (/** @type {unknown} */ value) => Object.prototype.toString.call(value) === `[object ${tag}]`;

const TAGS =
  "Date RegExp Map Set WeakMap WeakSet ArrayBuffer DataView Uint8Array AsyncFunction GeneratorFunction".split(" ");

module.exports = {
  ...Object.fromEntries(TAGS.map((tag) => [`is${tag}`, tagged(tag)])),
  isNativeError: tagged("Error"),
  isAnyArrayBuffer: (/** @type {unknown} */ value) =>
    value instanceof ArrayBuffer || value instanceof SharedArrayBuffer,
  isBoxedPrimitive: (/** @type {unknown} */ value) =>
    [Boolean, Number, String, Symbol, BigInt].some((Box) => value instanceof Box),
  isArrayBufferView: ArrayBuffer.isView,
  isTypedArray: (/** @type {unknown} */ value) => ArrayBuffer.isView(value) && !(value instanceof DataView),
  isPromise: (/** @type {unknown} */ value) => host.promiseState(value) !== undefined,
};
