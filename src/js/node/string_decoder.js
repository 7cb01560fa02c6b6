// Decodes bytes that arrive in pieces, without breaking a character in two.

const host = require("./internal/host");
const { encodingOf, joinBytes, toBytes } = require("./internal/bytes");

/** How many bytes at the end must wait for more. @param {Uint8Array} bytes @param {string} encoding */
function unfinished(bytes, encoding) {
  if (encoding.startsWith("base64")) return bytes.length % 3;
  if (encoding === "utf16le") {
    const odd = bytes.length % 2;
    return odd + ((bytes[bytes.length - odd - 1] & 0xfc) === 0xd8 ? 2 : 0);
  }
  for (let back = 1; encoding === "utf8" && back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back];
    if ((byte & 0xc0) !== 0x80) return back < (byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1) ? back : 0;
  }
  return 0;
}

class StringDecoder {
  /** @type {Uint8Array} */
  #held = new Uint8Array(0);

  /** @param {string} [encoding] */
  constructor(encoding) {
    this.encoding = encodingOf(encoding);
  }

  /** @param {unknown} chunk */
  write(chunk) {
    if (typeof chunk === "string") return chunk;
    const bytes = joinBytes([this.#held, toBytes(chunk)]);
    const end = bytes.length - unfinished(bytes, this.encoding);
    this.#held = bytes.slice(end);
    return host.decode(bytes.subarray(0, end), this.encoding);
  }

  /** @param {unknown} [chunk] */
  end(chunk = "") {
    const text = this.write(chunk) + host.decode(this.#held, this.encoding);
    this.#held = new Uint8Array(0);
    return text;
  }
}

module.exports = { StringDecoder };
