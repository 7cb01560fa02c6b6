// `structuredClone`.

const ERROR_TYPES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/** The copy of what an object holds outside its properties and entries. @param {any} value @returns {any} */
function shell(value) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof DataView) return new DataView(value.buffer.slice(0), value.byteOffset, value.byteLength);
  if (ArrayBuffer.isView(value)) return new (Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag)))(value);
  if (value instanceof Number || value instanceof String || value instanceof Boolean) return Object(value.valueOf());
  if (!(value instanceof Error)) return {};
  const Type = ERROR_TYPES.find((candidate) => candidate.name === value.name) ?? Error;
  return Object.assign(new Type(value.message), { stack: value.stack });
}

/** @param {any} value @param {Map<object, unknown>} copies @returns {any} */
function clone(value, copies) {
  const isOpaque = [Promise, WeakMap, WeakSet].some((Type) => value instanceof Type);
  if (typeof value === "function" || typeof value === "symbol" || isOpaque) {
    throw new (require("./events").DOMException)(`${String(value)} could not be cloned.`, "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = shell(value);
  copies.set(value, copy);
  if (value instanceof Map) for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  else if (value instanceof Set) for (const item of value) copy.add(clone(item, copies));
  else if (Array.isArray(copy) || copy.constructor === Object) {
    for (const [key, item] of Object.entries(value)) {
      Object.defineProperty(copy, key, {
        value: clone(item, copies),
        writable: true,
        enumerable: true,
        configurable: true,
      });
    }
  }
  return copy;
}

module.exports = { structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()) };
