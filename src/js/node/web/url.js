// `URL` and `URLSearchParams`.

const host = require("../internal/host");

/** Lets a URL and its parameters update each other. */
const CONNECT = Symbol("connect");

class URLSearchParams {
  /** @type {string[][]} */
  #pairs;
  /** @type {((query: string) => void) | undefined} */
  #changed;

  /** @param {any} [source] */
  constructor(source = "") {
    if (typeof source !== "object" || source === null) {
      this.#pairs = host.parseQuery(String(source ?? "").replace(/^\?/, ""));
    } else {
      const pairs = source[Symbol.iterator] ? [...source] : Object.entries(source);
      this.#pairs = pairs.map(([name, value]) => [String(name), String(value)]);
    }
  }

  /** @param {string} search @param {(query: string) => void} changed */
  [CONNECT](search, changed) {
    this.#pairs = host.parseQuery(search.slice(1));
    this.#changed = changed;
  }

  /** @param {string[][]} pairs */
  #replace(pairs) {
    this.#pairs = pairs;
    this.#changed?.(this.toString());
  }

  get size() {
    return this.#pairs.length;
  }

  /** @param {string} name */
  getAll(name) {
    return this.#pairs.filter(([key]) => key === String(name)).map(([, value]) => value);
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @param {string} name @param {string} [value] */
  has(name, value) {
    return this.getAll(name).some((found) => value === undefined || found === String(value));
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    this.#replace([...this.#pairs, [String(name), String(value)]]);
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    const first = this.#pairs.findIndex(([key]) => key === String(name));
    const others = this.#pairs.filter(([key]) => key !== String(name));
    this.#replace(others.toSpliced(first < 0 ? others.length : first, 0, [String(name), String(value)]));
  }

  /** @param {string} name @param {string} [value] */
  delete(name, value) {
    this.#replace(
      this.#pairs.filter(([key, found]) => key !== String(name) || (value !== undefined && found !== String(value))),
    );
  }

  sort() {
    this.#replace(this.#pairs.toSorted(([left], [right]) => Number(left > right) - Number(left < right)));
  }

  /** @param {(value: string, name: string, params: this) => void} visit @param {unknown} [receiver] */
  forEach(visit, receiver) {
    for (const [name, value] of this.#pairs) visit.call(receiver, value, name, this);
  }

  entries() {
    return this.#pairs.map((pair) => [...pair]).values();
  }

  keys() {
    return this.#pairs.map(([name]) => name).values();
  }

  values() {
    return this.#pairs.map(([, value]) => value).values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  toString() {
    return host.formatQuery(this.#pairs);
  }

  get [Symbol.toStringTag]() {
    return "URLSearchParams";
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `URLSearchParams { ${this.#pairs.map(([name, value]) => `'${name}' => '${value}'`).join(", ")} }`;
  }
}

/** @param {unknown} url @param {unknown} base */
const tryParse = (url, base) => host.parseUrl(String(url), base === undefined ? undefined : String(base));

/** @param {unknown} url @param {unknown} [base] */
function parse(url, base) {
  const parts = tryParse(url, base);
  if (parts) return parts;
  throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: String(url) });
}

class URL {
  #parts;
  /** @type {URLSearchParams | undefined} */
  #params;

  /** @param {unknown} url @param {unknown} [base] */
  constructor(url, base) {
    this.#parts = parse(url, base);
  }

  static {
    for (const part of ["protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"]) {
      Object.defineProperty(this.prototype, part, {
        enumerable: true,
        configurable: true,
        /** @this {URL} */
        get() {
          return this.#parts[part];
        },
        /** @this {URL} */
        set(value) {
          this.#parts = host.changeUrl(this.href, part, String(value));
          this.#connect();
        },
      });
    }
  }

  /** @param {unknown} url @param {unknown} [base] */
  static canParse(url, base) {
    return tryParse(url, base) !== undefined;
  }

  /** @param {unknown} url @param {unknown} [base] */
  static parse(url, base) {
    return tryParse(url, base) ? new URL(url, base) : null;
  }

  #connect() {
    this.#params?.[CONNECT](this.#parts.search, (query) => (this.#parts = host.changeUrl(this.href, "search", query)));
  }

  get href() {
    return this.#parts.href;
  }

  set href(url) {
    this.#parts = parse(url);
    this.#connect();
  }

  get origin() {
    return this.#parts.origin;
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#connect();
    }
    return this.#params;
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }

  get [Symbol.toStringTag]() {
    return "URL";
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `URL ${require("../internal/inspect").inspect(this.#parts)}`;
  }
}

module.exports = { URL, URLSearchParams, partsOf: parse };
