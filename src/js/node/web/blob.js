// `Blob`, `File` and `FormData`.

const host = require("../internal/host");
const { fromBytes, joinBytes, toBytes } = require("../internal/bytes");

const BYTES = Symbol("bytes");

class Blob {
  #bytes;

  /** @param {Iterable<unknown>} [parts] @param {{ type?: string }} [options] */
  constructor(parts = [], { type = "" } = {}) {
    const isBinary = (/** @type {unknown} */ part) => ArrayBuffer.isView(part) || part instanceof ArrayBuffer;
    this.#bytes = joinBytes(
      [...parts].map((part) => (part instanceof Blob ? part.#bytes : toBytes(isBinary(part) ? part : String(part)))),
    );
    this.size = this.#bytes.length;
    this.type = type.toLowerCase();
  }

  [BYTES]() {
    return this.#bytes;
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return host.decode(this.#bytes, "utf8");
  }

  /** @param {number} [start] @param {number} [end] @param {string} [type] */
  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  stream() {
    return require("./readable-stream").ReadableStream.from([this.#bytes.slice()]);
  }
}

class File extends Blob {
  /** @param {Iterable<unknown>} parts @param {string} name @param {{ type?: string, lastModified?: number }} [options] */
  constructor(parts, name, options = {}) {
    super(parts, options);
    this.name = name;
    this.lastModified = options.lastModified ?? Date.now();
  }
}

class FormData {
  /** @type {[string, string | File][]} */
  #fields = [];

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  append(name, value, filename = value instanceof File ? value.name : "blob") {
    this.#fields.push([String(name), value instanceof Blob ? new File([value], filename, value) : String(value)]);
  }

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  set(name, value, filename) {
    this.delete(name);
    this.append(name, value, filename);
  }

  /** @param {string} name */
  delete(name) {
    this.#fields = this.#fields.filter(([key]) => key !== name);
  }

  /** @param {string} name */
  getAll(name) {
    return this.#fields.filter(([key]) => key === name).map(([, value]) => value);
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @param {string} name */
  has(name) {
    return this.getAll(name).length > 0;
  }

  entries() {
    return this.#fields.values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/** @param {FormData} form */
function multipart(form) {
  const boundary = `----form-${fromBytes(host.randomBytes(12), "hex")}`;
  const quoted = (/** @type {string} */ text) => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const parts = [...form].flatMap(([name, value]) => {
    const file =
      value instanceof File
        ? `; filename=${quoted(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}`
        : "";
    return [`--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}${file}\r\n\r\n`, value, "\r\n"];
  });
  return new Blob([...parts, `--${boundary}--\r\n`], { type: `multipart/form-data; boundary=${boundary}` });
}

/** The bytes and the content type of a blob or a form. @param {unknown} body */
function serialize(body) {
  const blob = body instanceof FormData ? multipart(body) : body;
  return blob instanceof Blob ? { content: blob[BYTES](), type: blob.type } : undefined;
}

module.exports = { Blob, File, FormData, serialize };
