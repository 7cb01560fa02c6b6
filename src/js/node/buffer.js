// `Buffer`, `atob` and `btoa`.

const host = require("./internal/host");
const { encodingOf, findEncoding, joinBytes, toBytes } = require("./internal/bytes");

const MAX_LENGTH = 2 ** 30;
const INSPECTED_BYTES = 50;

/** @param {Uint8Array} bytes */
const latin1 = (bytes) => host.decode(bytes, "latin1");

/** @param {unknown} value @param {unknown} [encoding] */
const patternOf = (value, encoding) => (typeof value === "number" ? Uint8Array.of(value) : toBytes(value, encoding));

/** @param {Uint8Array} left @param {Uint8Array} right */
function compare(left, right) {
  const [first, second] = [latin1(left), latin1(right)];
  return first === second ? 0 : first < second ? -1 : 1;
}

/** @extends {Uint8Array<ArrayBuffer>} */
class Buffer extends Uint8Array {
  /** @param {any} [encoding] */
  toString(encoding, start = 0, end = this.length) {
    const whole = start <= 0 && end >= this.length;
    return host.decode(whole ? this : this.subarray(Math.max(start, 0), Math.max(end, 0)), encodingOf(encoding));
  }

  toJSON() {
    return { type: "Buffer", data: [...this] };
  }

  /** Unlike a typed array's, it shares the memory. @param {number} [start] @param {number} [end] */
  slice(start, end) {
    return this.subarray(start, end);
  }

  /** @param {Uint8Array} other */
  equals(other) {
    return compare(this, other) === 0;
  }

  /** @param {Uint8Array} other */
  compare(other) {
    return compare(this, other);
  }

  /** @param {Uint8Array} target */
  copy(target, targetStart = 0, start = 0, end = this.length) {
    const part = this.subarray(start, Math.min(end, start + target.length - targetStart));
    target.set(part, targetStart);
    return part.length;
  }

  /** @param {string} text @param {any[]} rest an offset, a length and an encoding, each optional */
  write(text, ...rest) {
    const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    const [offset = 0, length = Infinity] = rest;
    const bytes = toBytes(text, encoding);
    let count = Math.min(bytes.length, length, this.length - offset);
    if (encodingOf(encoding) === "utf8") while ((bytes[count] & 0xc0) === 0x80) count--;
    this.set(bytes.subarray(0, count), offset);
    return count;
  }

  /** @param {any} value @param {any[]} rest a start, an end and an encoding, each optional */
  fill(value, ...rest) {
    const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    const [start = 0, end = this.length] = rest;
    const pattern = patternOf(value, encoding);
    if (pattern.length <= 1) return super.fill(pattern[0] ?? 0, start, end);
    for (let at = start; at < end; at += pattern.length) this.set(pattern.subarray(0, end - at), at);
    return this;
  }

  /** @param {any} value @param {any} [from] @param {string} [encoding] @returns {number} */
  indexOf(value, from = 0, encoding) {
    if (typeof from === "string") return this.indexOf(value, 0, from);
    if (typeof value === "number") return super.indexOf(value & 0xff, from);
    return latin1(this).indexOf(latin1(toBytes(value, encoding)), from < 0 ? this.length + from : from);
  }

  /** @param {any} value @param {any} [from] @param {string} [encoding] @returns {number} */
  lastIndexOf(value, from = this.length, encoding) {
    if (typeof from === "string") return this.lastIndexOf(value, this.length, from);
    return latin1(this).lastIndexOf(latin1(patternOf(value, encoding)), from < 0 ? this.length + from : from);
  }

  /** @param {any} value @param {any} [from] @param {string} [encoding] */
  includes(value, from, encoding) {
    return this.indexOf(value, from, encoding) >= 0;
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    const shown = this.toString("hex", 0, INSPECTED_BYTES).replace(/..(?!$)/g, "$& ");
    return `<Buffer ${shown}${this.length > INSPECTED_BYTES ? ` ... ${this.length - INSPECTED_BYTES} more bytes` : ""}>`;
  }
}

const NUMBER_TYPES = {
  Int8: "Int8",
  UInt8: "Uint8",
  Int16: "Int16",
  UInt16: "Uint16",
  Int32: "Int32",
  UInt32: "Uint32",
  BigInt64: "BigInt64",
  BigUInt64: "BigUint64",
  Float: "Float32",
  Double: "Float64",
};
for (const [name, type] of Object.entries(NUMBER_TYPES)) {
  const size = Number(type.replace(/\D+/, "")) / 8;
  /** @param {Buffer} buffer @returns {any} */
  const view = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
  for (const order of size === 1 ? [""] : ["LE", "BE"]) {
    /** @this {Buffer} */
    const read = function (offset = 0) {
      return view(this)[`get${type}`](offset, order === "LE");
    };
    /** @this {Buffer} @param {number | bigint} value */
    const write = function (value, offset = 0) {
      view(this)[`set${type}`](offset, value, order === "LE");
      return offset + size;
    };
    for (const spelling of [name, name.replace("UInt", "Uint")]) {
      Reflect.set(Buffer.prototype, `read${spelling}${order}`, read);
      Reflect.set(Buffer.prototype, `write${spelling}${order}`, write);
    }
  }
}

/** @param {any} value @param {any} [encodingOrOffset] @param {number} [length] @returns {Buffer} */
function from(value, encodingOrOffset, length) {
  if (typeof value === "string") return new Buffer(host.encode(value, encodingOf(encodingOrOffset)));
  if (value instanceof ArrayBuffer) return new Buffer(value, encodingOrOffset, length);
  if (value?.type === "Buffer" && Array.isArray(value.data)) return new Buffer(value.data);
  if (typeof value === "object" && value?.length !== undefined) return new Buffer(value);
  throw require("./internal/errors").wrongType("value", "a string, a Buffer, an ArrayBuffer or an array", value);
}

/** @param {number} size @param {unknown} [fill] @param {string} [encoding] */
function alloc(size, fill, encoding = "utf8") {
  if (typeof size !== "number") throw require("./internal/errors").wrongType("size", "a number", size);
  return fill === undefined ? new Buffer(size) : new Buffer(size).fill(fill, encoding);
}

const statics = {
  from,
  alloc,
  compare,
  allocUnsafe: (/** @type {number} */ size) => alloc(size),
  allocUnsafeSlow: (/** @type {number} */ size) => alloc(size),
  isBuffer: (/** @type {unknown} */ value) => value instanceof Buffer,
  isEncoding: (/** @type {unknown} */ name) => findEncoding(name) !== undefined,
  /** @param {unknown} value @param {string} [encoding] */
  byteLength: (value, encoding) => toBytes(value, encoding).length,
  /** @param {Uint8Array[]} chunks @param {number} [length] */
  concat(chunks, length) {
    const wrong = chunks.findIndex((chunk) => !(chunk instanceof Uint8Array));
    if (wrong >= 0)
      throw require("./internal/errors").wrongType(`list[${wrong}]`, "a Buffer or a Uint8Array", chunks[wrong]);
    const joined = joinBytes(chunks).buffer;
    if (length === undefined) return new Buffer(joined);
    const sized = new Buffer(length);
    new Buffer(joined).copy(sized);
    return sized;
  },
};

/** @param {string} message */
const invalidCharacter = (message) => new (require("./web/events").DOMException)(message, "InvalidCharacterError");

/** @param {string} text */
function btoa(text) {
  if (/[\u0100-\uffff]/.test(text)) throw invalidCharacter("Invalid character");
  return host.decode(toBytes(String(text), "latin1"), "base64");
}

/** @param {string} text */
function atob(text) {
  const symbols = String(text).replace(/\s+/g, "").replace(/==?$/, "");
  if (/[^A-Za-z0-9+/]/.test(symbols) || symbols.length % 4 === 1) throw invalidCharacter("Invalid character");
  return latin1(toBytes(symbols, "base64"));
}

module.exports = {
  /** @type {typeof statics & (new (...values: any[]) => Buffer)} */
  Buffer: Object.assign(Buffer, statics),
  atob,
  btoa,
  isUtf8: (/** @type {unknown} */ bytes) => host.isUtf8(toBytes(bytes)),
  kMaxLength: MAX_LENGTH,
  constants: { MAX_LENGTH },
};
for (const name of ["Blob", "File"])
  Object.defineProperty(module.exports, name, { get: () => host.builtin("web/blob")[name] });
