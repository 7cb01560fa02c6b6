// `TextEncoder` and `TextDecoder`.

const host = require("../internal/host");
const { findEncoding, toBytes } = require("../internal/bytes");
const { StringDecoder } = require("../string_decoder");

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return toBytes(String(text));
  }

  /** @param {string} text @param {Uint8Array} target */
  encodeInto(text, target) {
    const written = require("../buffer").Buffer.from(target.buffer, target.byteOffset, target.length).write(text);
    return { read: host.decode(target.subarray(0, written), "utf8").length, written };
  }
}

class TextDecoder {
  #decoder;
  #atStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    const encoding = findEncoding(label.toLowerCase() === "iso-8859-1" ? "latin1" : label);
    if (!encoding) throw require("../internal/errors").unavailable(`the encoding ${label}`);
    this.#decoder = new StringDecoder(encoding);
    this.encoding = encoding.replace("utf", "utf-");
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {unknown} [input] */
  decode(input = new Uint8Array(0), { stream = false } = {}) {
    const bytes = toBytes(input);
    const text = stream ? this.#decoder.write(bytes) : this.#decoder.end(bytes);
    if (this.fatal && text.includes("\ufffd") && !host.isUtf8(bytes)) {
      const { coded } = require("../internal/errors");
      throw coded(TypeError, "ERR_ENCODING_INVALID_ENCODED_DATA", "the data is not valid UTF-8");
    }
    const hasMark = this.#atStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#atStart = !stream || (this.#atStart && text === "");
    return hasMark ? text.slice(1) : text;
  }
}

module.exports = { TextEncoder, TextDecoder };
