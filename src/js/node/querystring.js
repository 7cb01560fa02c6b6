// Query strings as plain objects.

const host = require("./internal/host");

/** Malformed escapes are kept as they are. @param {string} text */
const unescape = (text) => host.parseQuery(`=${text.replace(/[+&]/g, encodeURIComponent)}`)[0][1];

/** @param {string | null} text @param {string | null} [separator] @param {string | null} [equals] */
function parse(text, separator, equals) {
  /** @type {Record<string, string | string[]>} */
  const parsed = Object.create(null);
  for (const pair of typeof text === "string" ? text.split(separator || "&").filter(Boolean) : []) {
    const [written, ...rest] = pair.replaceAll("+", " ").split(equals || "=");
    const [name, value] = [unescape(written), unescape(rest.join(equals || "="))];
    parsed[name] = name in parsed ? [parsed[name], value].flat() : value;
  }
  return parsed;
}

/** @param {unknown} value */
const written = (value) =>
  ["string", "number", "bigint", "boolean"].includes(typeof value) ? encodeURIComponent(String(value)) : "";

/** @param {unknown} fields @param {string | null} [separator] @param {string | null} [equals] */
function stringify(fields, separator, equals) {
  return Object.entries(typeof fields === "object" && fields ? fields : {})
    .flatMap(([name, values]) => [values].flat().map((value) => written(name) + (equals || "=") + written(value)))
    .join(separator || "&");
}

module.exports = { parse, stringify, decode: parse, encode: stringify, escape: encodeURIComponent, unescape };
