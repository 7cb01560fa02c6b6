// `http.request` and `https.request`. The body is sent in one piece, at `end()`.

const host = require("./host");
const { fromBytes, joinBytes, toBytes } = require("./bytes");
const { aborted, coded, markMissing, unavailable } = require("./errors");
const { Readable } = require("./readable");
const { Writable } = require("./writable");
const EventEmitter = require("../events");
const process = require("../process");

/** @typedef {Record<string, any>} Options */

class IncomingMessage extends Readable {
  httpVersion = "1.1";
  complete = false;
  /** @type {Record<string, any>} */
  headers = {};

  /** @param {{ status: number, statusText: string, headers: string[][] }} head @param {ClientRequest} request */
  constructor({ status, statusText, headers }, request) {
    super();
    this.req = request;
    this.statusCode = status;
    this.statusMessage = statusText;
    this.rawHeaders = headers.flat();
    for (const [name, value] of headers) {
      const earlier = Object.hasOwn(this.headers, name) ? [this.headers[name]].flat() : [];
      this.headers[name] = name === "set-cookie" ? [...earlier, value] : [...earlier, value].join(", ");
    }
  }

  /** @param {unknown} error @param {(error?: unknown) => void} done */
  _destroy(error, done) {
    this.req.destroy();
    done(this.listenerCount("error") > 0 ? error : undefined);
  }

  /** @param {number} milliseconds @param {() => void} [callback] */
  setTimeout(milliseconds, callback) {
    this.req.setTimeout(milliseconds, callback);
    return this;
  }
}

class ClientRequest extends Writable {
  headersSent = false;
  /** @type {Map<string, any>} */
  #headers = new Map();
  /** @type {Uint8Array[]} */
  #body = [];
  /** @type {IncomingMessage | undefined} */
  #response;
  #task = 0;
  #idleLimit = 0;
  #idleTimer = 0;
  #url;
  #insecure;

  /** @param {Options} options */
  constructor(options) {
    super();
    for (const name of ["socketPath", "createConnection", "ca", "cert", "pfx"]) {
      if (options[name] ?? options.agent?.options?.[name]) throw unavailable(`the request option ${name}`);
    }
    // The request stays open until its response has been read.
    this._openSides++;
    this.method = String(options.method ?? "GET").toUpperCase();
    this.protocol = options.protocol;
    this.host = options.hostname ?? options.host ?? "localhost";
    this.path = options.path ?? "/";
    const server = /:.*:/.test(this.host) ? `[${this.host}]` : this.host;
    this.#url = `${this.protocol}//${server}${options.port ? `:${options.port}` : ""}${this.path.replace(/^\/?/, "/")}`;
    const verify = options.rejectUnauthorized ?? options.agent?.options?.rejectUnauthorized;
    this.#insecure = verify === false || (verify === undefined && process.env.NODE_TLS_REJECT_UNAUTHORIZED === "0");
    if (options.auth) this.setHeader("authorization", `Basic ${host.decode(toBytes(options.auth), "base64")}`);
    for (const [name, value] of Object.entries(options.headers ?? {})) this.setHeader(name, value);
    if (options.timeout) this.setTimeout(options.timeout);
    const abort = () => this.destroy(aborted(options.signal.reason));
    if (options.signal?.aborted) abort();
    options.signal?.addEventListener("abort", abort);
    this.once("close", () => options.signal?.removeEventListener("abort", abort));
  }

  /** @param {string} name @param {unknown} value */
  setHeader(name, value) {
    if (value === undefined)
      throw coded(TypeError, "ERR_HTTP_INVALID_HEADER_VALUE", `the header "${name}" has no value`);
    this.#headers.set(name.toLowerCase(), value);
    return this;
  }

  /** @param {string} name */
  getHeader(name) {
    return this.#headers.get(name.toLowerCase());
  }

  getHeaders() {
    return Object.fromEntries(this.#headers);
  }

  /** @param {string} name */
  hasHeader(name) {
    return this.#headers.has(name.toLowerCase());
  }

  /** @param {string} name */
  removeHeader(name) {
    this.#headers.delete(name.toLowerCase());
  }

  /** @param {number} milliseconds @param {() => void} [callback] */
  setTimeout(milliseconds, callback) {
    if (callback) this.once("timeout", callback);
    this.#idleLimit = milliseconds;
    this.#restartIdleTimer();
    return this;
  }

  // Hints about the socket and about when to send, which the connection pool decides.
  setNoDelay() {}
  setSocketKeepAlive() {}
  flushHeaders() {}

  abort() {
    this.destroy();
  }

  #restartIdleTimer() {
    host.cancel(this.#idleTimer);
    if (this.#idleLimit > 0 && !this.destroyed && !this.#response?.complete) {
      this.#idleTimer = host.startTimer(this.#idleLimit, () => this.emit("timeout"));
    }
  }

  /** @param {Uint8Array} chunk @param {string} _encoding @param {() => void} done */
  _write(chunk, _encoding, done) {
    this.#body.push(chunk);
    done();
  }

  /** @param {(error?: unknown) => void} done */
  _final(done) {
    const body = joinBytes(this.#body);
    this.removeHeader("transfer-encoding");
    if (body.length > 0 || ["POST", "PUT", "PATCH"].includes(this.method))
      this.setHeader("content-length", body.length);
    const headers = [...this.#headers].flatMap(([name, values]) =>
      [values].flat().map((value) => [name, String(value)]),
    );
    this.headersSent = true;
    try {
      const head = { method: this.method, url: this.#url, headers, insecure: this.#insecure };
      this.#task = host.request(head, body.length > 0 ? body : undefined, (event, data) => this.#receive(event, data));
    } catch (error) {
      return done(error);
    }
    done();
  }

  /** @param {string} event @param {any} data */
  #receive(event, data) {
    if (event === "end" && this.#response) this.#response.complete = true;
    this.#restartIdleTimer();
    if (event === "head") {
      this.#response = new IncomingMessage(data, this);
      if (!this.emit("response", this.#response)) this.#response.resume();
    } else if (event === "error") {
      (this.#response ?? this).destroy(coded(Error, data.code, data.message));
    } else {
      this.#response?.push(data && fromBytes(data));
    }
  }

  /** @param {unknown} error @param {(error?: unknown) => void} done */
  _destroy(error, done) {
    host.cancel(this.#task);
    host.cancel(this.#idleTimer);
    if (this.#response && !this.#response.complete) this.#response.destroy(coded(Error, "ECONNRESET", "aborted"));
    done(error ?? (this.#response ? undefined : coded(Error, "ECONNRESET", "socket hang up")));
  }
}

/** Connections are always pooled, so an agent only carries options. */
class Agent extends EventEmitter {
  /** @param {Options} [options] */
  constructor(options = {}) {
    super();
    this.options = options;
  }

  destroy() {}
}

/** @param {"http" | "https"} scheme */
function createModule(scheme) {
  /** @param {any[]} values a URL, options and a callback, each optional */
  function request(...values) {
    const callback = typeof values.at(-1) === "function" ? values.pop() : undefined;
    const isUrl = typeof values[0] === "string" || values[0]?.[Symbol.toStringTag] === "URL";
    const options = { ...(isUrl ? require("../url").urlToHttpOptions(values.shift()) : {}), ...values[0] };
    options.protocol ??= `${scheme}:`;
    if (options.protocol !== `${scheme}:`) {
      const message = `Protocol "${options.protocol}" not supported. Expected "${scheme}:"`;
      throw coded(TypeError, "ERR_INVALID_PROTOCOL", message);
    }
    const outgoing = new ClientRequest(options);
    return callback ? outgoing.once("response", callback) : outgoing;
  }
  const get = (/** @type {unknown[]} */ ...values) => request(...values).end();
  const exported = { request, get, Agent, globalAgent: new Agent(), ClientRequest, IncomingMessage };
  markMissing(exported, scheme, "createServer Server");
  return exported;
}

module.exports = { createModule };
