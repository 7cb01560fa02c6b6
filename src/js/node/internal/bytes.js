// Between strings and bytes, without the cost of loading `Buffer`.

const host = require("./host");

/** @type {Record<string, import("./host").Encoding>} */
const ENCODINGS = {
  utf8: "utf8",
  utf16le: "utf16le",
  ucs2: "utf16le",
  latin1: "latin1",
  binary: "latin1",
  ascii: "ascii",
  hex: "hex",
  base64: "base64",
  base64url: "base64url",
};

/** @param {unknown} name */
function findEncoding(name) {
  const key = String(name).toLowerCase().replace("-", "");
  return Object.hasOwn(ENCODINGS, key) ? ENCODINGS[key] : undefined;
}

/** @param {unknown} name */
function encodingOf(name) {
  const encoding = name ? findEncoding(name) : "utf8";
  if (!encoding) throw require("./errors").coded(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
  return encoding;
}

/** @param {unknown} data @param {unknown} [encoding] @returns {Uint8Array} */
function toBytes(data, encoding) {
  if (typeof data === "string") return new Uint8Array(host.encode(data, encodingOf(encoding)));
  if (data instanceof Uint8Array) return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw require("./errors").wrongType("data", "a string, a Buffer or a typed array", data);
}

/** Text if an encoding is given, else a `Buffer`. @param {ArrayBuffer} buffer @param {unknown} [encoding] @returns {any} */
function fromBytes(buffer, encoding) {
  if (encoding && encoding !== "buffer") return host.decode(new Uint8Array(buffer), encodingOf(encoding));
  return require("../buffer").Buffer.from(buffer);
}

/** @param {Uint8Array[]} chunks */
function joinBytes(chunks) {
  const joined = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    joined.set(chunk, offset);
    offset += chunk.length;
  }
  return joined;
}

module.exports = { findEncoding, encodingOf, toBytes, fromBytes, joinBytes };
