// `util.format`. It is apart from `inspect` so that logging plain text compiles little.

/** @param {unknown} value @param {object} [options] */
const inspect = (value, options) => require("./inspect").inspect(value, options);

/** @param {any} value @param {(value: any) => number} convert */
function numeric(value, convert) {
  if (typeof value === "bigint") return `${value}n`;
  return typeof value === "symbol" ? "NaN" : inspect(convert(value));
}

/** @type {Record<string, (value: any) => string>} */
const CONVERSIONS = {
  s(value) {
    if (typeof value === "string") return value;
    const ownText = typeof value?.toString === "function" && !String(value.toString).includes("[native code]");
    return typeof value === "function" || ownText ? String(value) : inspect(value, { depth: 0 });
  },
  d: (value) => numeric(value, Number),
  i: (value) => numeric(value, parseInt),
  f: (value) => numeric(value, parseFloat),
  j(value) {
    try {
      return String(JSON.stringify(value));
    } catch {
      return "[Circular]";
    }
  },
  o: (value) => inspect(value, { depth: 4 }),
  O: (value) => inspect(value),
  c: () => "",
};

/** @param {unknown[]} values */
function format(...values) {
  const [first] = values;
  if (typeof first === "string" && values.length > 1 && first.includes("%")) {
    values[0] = first.replace(/%([sdifjoOc%])/g, (written, letter) => {
      if (letter === "%") return letter;
      return values.length > 1 ? CONVERSIONS[letter](values.splice(1, 1)[0]) : written;
    });
  }
  return values.map((value) => (typeof value === "string" ? value : inspect(value))).join(" ");
}

module.exports = { format };
