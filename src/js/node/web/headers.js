// `Headers`.

/** @param {unknown} name */
function keyOf(name) {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(String(name))) throw new TypeError(`"${name}" is an invalid header name`);
  return String(name).toLowerCase();
}

class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {any} [source] */
  constructor(source) {
    for (const [name, value] of source?.[Symbol.iterator] ? source : Object.entries(source ?? {}))
      this.append(name, value);
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    const text = String(value).trim();
    if (/[\r\n\0]/.test(text)) throw new TypeError(`the value of the header "${name}" is invalid`);
    const key = keyOf(name);
    this.#values.set(key, [...(this.#values.get(key) ?? []), text]);
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.delete(name);
    this.append(name, value);
  }

  /** @param {string} name */
  get(name) {
    return this.#values.get(keyOf(name))?.join(", ") ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  /** @param {string} name */
  has(name) {
    return this.#values.has(keyOf(name));
  }

  /** @param {string} name */
  delete(name) {
    this.#values.delete(keyOf(name));
  }

  /** @param {(value: string, name: string, headers: this) => void} visit @param {unknown} [receiver] */
  forEach(visit, receiver) {
    for (const [name, value] of this) visit.call(receiver, value, name, this);
  }

  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.get(name) ?? ""]) yield [name, value];
    }
  }

  keys() {
    return [...this].map(([name]) => name).values();
  }

  values() {
    return [...this].map(([, value]) => value).values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `Headers ${require("../internal/inspect").inspect(Object.fromEntries(this))}`;
  }
}

module.exports = { Headers };
