// The console. Each call is one entry in the gateway's log.

const host = require("./internal/host");
const { format } = require("./internal/format");

let indent = "";
/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} */
const stopwatches = new Map();

/** @param {import("./internal/host").Level} level @returns {(...values: unknown[]) => void} */
function writer(level) {
  return (...values) => host.log(level, indent + format(...values));
}

const log = writer("info");
const warn = writer("warn");
const error = writer("error");

/** @param {unknown[]} title */
function group(...title) {
  if (title.length > 0) log(...title);
  indent += "  ";
}

/** @param {unknown[]} values */
function timeLog(label = "default", ...values) {
  const start = stopwatches.get(label);
  if (start === undefined) warn(`no timer is named '${label}'`);
  else log("%s: %sms", label, (host.elapsed() - start).toFixed(3), ...values);
}

module.exports = {
  log,
  info: log,
  table: (/** @type {unknown} */ rows) => log(rows),
  debug: writer("debug"),
  warn,
  error,
  group,
  groupCollapsed: group,
  groupEnd() {
    indent = indent.slice(2);
  },
  /** @param {unknown} value @param {object} [options] */
  dir: (value, options) => log(require("./internal/inspect").inspect(value, options)),
  /** @param {unknown[]} values */
  trace: (...values) => error(Object.assign(new Error(format(...values)), { name: "Trace" }).stack),
  /** @param {unknown} condition @param {unknown[]} values */
  assert(condition, ...values) {
    if (!condition) warn(values.length > 0 ? `Assertion failed: ${format(...values)}` : "Assertion failed");
  },
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default") => void counts.delete(label),
  time: (label = "default") => void stopwatches.set(label, host.elapsed()),
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    stopwatches.delete(label);
  },
  clear() {
    indent = "";
  },
};
