// `util.inspect`: a value as the console shows it.

const host = require("./host");

const custom = Symbol.for("nodejs.util.inspect.custom");
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\" };

/**
 * @typedef {object} Walk
 * @property {number} depth
 * @property {number} breakLength
 * @property {number} maxArrayLength
 * @property {boolean | number} compact
 * @property {boolean} sorted
 * @property {object[]} parents
 * @property {Map<object, number>} cycles
 * @property {number} lastLevel the level of the object that was opened last
 */

/** @param {string} text */
function quote(text) {
  const mark = ["'", '"', "`"].find((candidate) => !text.includes(candidate)) ?? "'";
  const escaped = text.replace(/[^ -~\xa0-\uffff]|\\/g, (character) => {
    return ESCAPES[character] ?? `\\x${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  });
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}

/** @param {unknown} value */
function showPrimitive(value) {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return `${value}n`;
  return Object.is(value, -0) ? "-0" : String(value);
}

/** @param {number} count @param {string} what */
const counted = (count, what) => `${count} ${what}${count === 1 ? "" : "s"}`;

/** @param {ArrayLike<unknown>} list @param {Walk} walk */
function listItems(list, walk) {
  const items = [];
  let index = 0;
  while (index < list.length && items.length < walk.maxArrayLength) {
    const start = index;
    while (index < list.length && !(index in list)) index++;
    items.push(index > start ? `<${counted(index - start, "empty item")}>` : show(list[index++], walk));
  }
  if (index < list.length) items.push(`... ${counted(list.length - index, "more item")}`);
  return items;
}

/** @param {object} owner @param {string | symbol} key @param {Walk} walk */
function showProperty(owner, key, walk) {
  const { get, set, value } = Object.getOwnPropertyDescriptor(owner, key) ?? {};
  const name = typeof key === "symbol" || /^[A-Za-z_]\w*$/.test(key) ? String(key) : quote(key);
  const accessor = [get && "Getter", set && "Setter"].filter(Boolean).join("/");
  return `${name}: ${accessor ? `[${accessor}]` : show(value, walk)}`;
}

/** @param {Function} value */
function functionLabel(value) {
  // Boa does not keep the source of a class, but only classes and built-ins have a fixed prototype.
  if (Object.getOwnPropertyDescriptor(value, "prototype")?.writable === false && !(value.name in globalThis)) {
    const parent = Object.getPrototypeOf(value)?.name;
    return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${value.constructor?.name ?? "Function"}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

/**
 * What goes before the braces, whether it can stand without them, and the entries that are not properties.
 * @param {any} value @param {string | undefined} name @param {Walk} walk
 * @returns {{ label: string, alone?: boolean, list?: boolean, items?: () => string[] }}
 */
function outline(value, name, walk) {
  if (Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView))) {
    const list = /** @type {unknown[]} */ (value);
    return { label: name === "Array" ? "" : `${name}(${list.length})`, list: true, items: () => listItems(list, walk) };
  }
  if (value instanceof Map) {
    const items = () => [...value].map(([key, item]) => `${show(key, walk)} => ${show(item, walk)}`);
    return { label: `${name}(${value.size})`, items };
  }
  if (value instanceof Set) return { label: `${name}(${value.size})`, items: () => listItems([...value], walk) };
  if (value instanceof WeakMap || value instanceof WeakSet)
    return { label: `${name}`, items: () => ["<items unknown>"] };
  if (typeof value === "function") return { label: functionLabel(value), alone: true };
  if (value instanceof RegExp) return { label: String(value), alone: true };
  if (value instanceof Date) return { label: value.toJSON() ?? "Invalid Date", alone: true };
  if (value instanceof Error) {
    const stack = String(value.stack || value);
    const items = () =>
      Object.getOwnPropertyDescriptor(value, "cause")?.enumerable === false
        ? [`[cause]: ${show(value.cause, walk)}`]
        : [];
    return { label: stack.includes("\n    at ") ? stack : `[${stack}]`, alone: true, items };
  }
  if (value instanceof Number || value instanceof String || value instanceof Boolean) {
    return { label: `[${name}: ${showPrimitive(value.valueOf())}]`, alone: true, list: value instanceof String };
  }
  const [state, result] = host.promiseState(value) ?? [];
  if (state === "pending") return { label: "Promise", items: () => ["<pending>"] };
  if (state)
    return { label: "Promise", items: () => [(state === "rejected" ? "<rejected> " : "") + show(result, walk)] };
  return { label: name === "Object" ? "" : (name ?? "[Object: null prototype]") };
}

/** Fills lines with the entries of a long list. @param {string[]} entries @param {number} width */
function fillLines(entries, width) {
  /** @type {string[]} */
  const lines = [];
  for (const entry of entries) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + entry.length + 2 <= width) lines[lines.length - 1] = `${last}, ${entry}`;
    else lines.push(entry);
  }
  return lines;
}

/** @param {any} value @param {Walk} walk @returns {string} */
function show(value, walk) {
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return showPrimitive(value);
  const level = walk.parents.length;
  if (typeof value[custom] === "function" && value.constructor?.prototype !== value) {
    const shown = value[custom](walk.depth - level, { ...walk, stylize: String }, inspect);
    if (shown !== value) return typeof shown === "string" ? shown : show(shown, walk);
  }
  if (walk.parents.includes(value)) {
    if (!walk.cycles.has(value)) walk.cycles.set(value, walk.cycles.size + 1);
    return `[Circular *${walk.cycles.get(value)}]`;
  }

  const prototype = Object.getPrototypeOf(value);
  const name = prototype === null ? undefined : prototype.constructor?.name || "Object";
  const { label, alone, list, items } = outline(value, name, walk);
  const keys = Reflect.ownKeys(value).filter((key) => {
    return (
      Object.prototype.propertyIsEnumerable.call(value, key) && !(list && typeof key === "string" && /^\d+$/.test(key))
    );
  });
  const filled = keys.length > 0 || (!alone && (value.length > 0 || value.size > 0));
  if (level > walk.depth && filled && !alone) return `[${name ?? "Object: null prototype"}]`;

  walk.parents.push(value);
  if (filled) walk.lastLevel = level;
  const properties = level > walk.depth ? [] : keys.map((key) => showProperty(value, key, walk));
  const entries = [...(level > walk.depth ? [] : (items?.() ?? [])), ...(walk.sorted ? properties.sort() : properties)];
  walk.parents.pop();

  const head = (walk.cycles.has(value) ? `<ref *${walk.cycles.get(value)}> ` : "") + (label && `${label} `);
  const [open, close] = list ? "[]" : "{}";
  if (entries.length === 0) return alone ? label : head + open + close;
  const line = `${head}${open} ${entries.join(", ")} ${close}`;
  const shallow = walk.compact === true || walk.lastLevel - level < Number(walk.compact);
  if (shallow && !line.includes("\n") && line.length + level * 2 + 7 <= walk.breakLength) return line;
  const lines = list && entries.length > 6 && !line.includes("\n") ? fillLines(entries, 72 - level * 2) : entries;
  return `${head}${open}\n  ${lines.join(",\n").replaceAll("\n", "\n  ")}\n${close}`;
}

/** @param {unknown} value @param {any} [options] @param {number | null} [legacyDepth] */
function inspect(value, options, legacyDepth = 2) {
  const { depth = legacyDepth, breakLength = 80, maxArrayLength = 100, compact = 3, sorted = false } = options || {};
  const limits = { depth: depth ?? Infinity, breakLength, maxArrayLength: maxArrayLength ?? Infinity, compact, sorted };
  return show(value, { ...limits, parents: [], cycles: new Map(), lastLevel: 0 });
}
inspect.custom = custom;

module.exports = { inspect };
