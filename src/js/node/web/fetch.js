// `fetch`, `Request` and `Response`.

const host = require("../internal/host");
const { joinBytes, toBytes } = require("../internal/bytes");
const { Headers } = require("./headers");
const { ReadableStream } = require("./readable-stream");

const MAX_REDIRECTS = 20;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const BODILESS_STATUSES = [204, 205, 304];
const STANDARD_METHODS = ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"];

/** @param {any} body @returns {{ content: Uint8Array | ReadableStream | null, type?: string }} */
function extract(body) {
  if (body === null || body === undefined || body instanceof ReadableStream) return { content: body ?? null };
  if (typeof body === "string") return { content: toBytes(body), type: "text/plain;charset=UTF-8" };
  if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return { content: new Uint8Array(toBytes(body)) };
  if (body[Symbol.asyncIterator]) return { content: ReadableStream.from(body) };
  if (body[Symbol.toStringTag] === "URLSearchParams") {
    return { content: toBytes(String(body)), type: "application/x-www-form-urlencoded;charset=UTF-8" };
  }
  return require("./blob").serialize(body) ?? extract(String(body));
}

class Body {
  bodyUsed = false;
  #content;

  /** @param {unknown} body @param {unknown} headers */
  constructor(body, headers) {
    const { content, type } = extract(body);
    this.#content = content;
    this.headers = new Headers(headers);
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  get body() {
    if (this.#content instanceof Uint8Array) this.#content = ReadableStream.from([this.#content]);
    return this.#content;
  }

  /** The content once more, for a clone. */
  _share() {
    if (!(this.#content instanceof ReadableStream)) return this.#content;
    const [kept, shared] = this.#content.tee();
    this.#content = kept;
    return shared;
  }

  async bytes() {
    if (this.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
    this.bodyUsed = this.#content !== null;
    if (!(this.#content instanceof ReadableStream)) return this.#content ?? new Uint8Array(0);
    const chunks = [];
    for await (const chunk of this.#content) chunks.push(toBytes(chunk));
    return joinBytes(chunks);
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    const text = host.decode(await this.bytes(), "utf8");
    return text.startsWith("\ufeff") ? text.slice(1) : text;
  }

  async json() {
    return host.parseJson(await this.text());
  }

  async blob() {
    return new (require("./blob").Blob)([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }
}

class Request extends Body {
  /** @param {any} input @param {any} [options] */
  constructor(input, options) {
    const earlier = input instanceof Request ? input : undefined;
    const body = options?.body ?? earlier?._share() ?? null;
    super(body, options?.headers ?? earlier?.headers);
    const url = host.parseUrl(String(earlier?.url ?? input));
    if (!url) throw new TypeError(`Failed to parse URL from ${input}`);
    const method = String(options?.method ?? earlier?.method ?? "GET");
    /** @type {string} */
    this.url = url.href;
    /** @type {string} */
    this.method = STANDARD_METHODS.includes(method.toUpperCase()) ? method.toUpperCase() : method;
    /** @type {string} */
    this.redirect = options?.redirect ?? earlier?.redirect ?? "follow";
    /** @type {import("./events").AbortSignal | undefined} */
    this.signal = options?.signal ?? earlier?.signal;
    if (body !== null && (this.method === "GET" || this.method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
  }

  clone() {
    return new Request(this);
  }
}

class Response extends Body {
  url = "";
  redirected = false;
  type = "default";

  /** @param {unknown} [body] @param {{ status?: number, statusText?: string, headers?: unknown }} [options] */
  constructor(body, { status = 200, statusText = "", headers } = {}) {
    super(body, headers);
    this.status = status;
    this.statusText = statusText;
    this.ok = status >= 200 && status < 300;
  }

  /** @param {unknown} value @param {{ status?: number, headers?: unknown }} [options] */
  static json(value, options) {
    const response = new Response(toBytes(JSON.stringify(value)), options);
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json");
    return response;
  }

  clone() {
    const { url, redirected, type } = this;
    return Object.assign(new Response(this._share(), this), { url, redirected, type });
  }
}

/**
 * Sends one request, and resolves when the head of the response has come.
 * @param {Request} request @param {Uint8Array | undefined} body @param {(cause: unknown) => Error} failure
 * @returns {Promise<Response>}
 */
function exchange({ method, url, headers, signal }, body, failure) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    /** @type {any} */
    let controller;
    const stop = () => {
      host.cancel(task);
      signal?.removeEventListener("abort", abort);
    };
    const fail = (/** @type {unknown} */ error) => {
      stop();
      controller.error(error);
      reject(error);
    };
    const abort = () => fail(signal?.reason);
    const stream = new ReadableStream({ start: (given) => (controller = given), cancel: stop });
    const insecure = require("../process").env.NODE_TLS_REJECT_UNAUTHORIZED === "0";
    const task = host.request({ method, url, headers: [...headers], insecure }, body, (event, data) => {
      if (event === "head") {
        const bodiless = method === "HEAD" || BODILESS_STATUSES.includes(data.status);
        resolve(Object.assign(new Response(bodiless ? null : stream, data), { url: url.split("#")[0], type: "basic" }));
      } else if (event === "data") {
        controller.enqueue(new Uint8Array(data));
      } else if (event === "end") {
        stop();
        controller.close();
      } else {
        fail(failure(Object.assign(new Error(data.message), { code: data.code })));
      }
    });
    signal?.addEventListener("abort", abort);
  });
}

/** @param {unknown} input @param {unknown} [options] */
async function fetch(input, options) {
  // Made now, while the caller is on the stack.
  const failed = new TypeError("fetch failed");
  const failure = (/** @type {unknown} */ cause) =>
    Object.defineProperty(failed, "cause", { value: cause, writable: true, configurable: true });
  const request = new Request(input, options);
  const { headers } = request;
  const content = request._share();
  let body = content instanceof ReadableStream ? await new Body(content, {}).bytes() : (content ?? undefined);
  if (!headers.has("user-agent")) headers.set("user-agent", "node");
  // Responses are not decompressed, so none may be asked for.
  for (const name of ["accept-encoding", "content-length"]) headers.delete(name);
  if (!body?.length && ["POST", "PUT", "PATCH"].includes(request.method)) headers.set("content-length", "0");

  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await exchange(request, body, failure);
    const location = response.headers.get("location");
    if (location === null || !REDIRECT_STATUSES.includes(response.status) || request.redirect === "manual") {
      return Object.assign(response, { redirected: redirects > 0 });
    }
    response.body?.cancel();
    const next = host.parseUrl(location, request.url);
    if (!next || request.redirect === "error") throw failure(new Error("unexpected redirect"));
    if (response.status === 303 ? request.method !== "HEAD" : response.status < 303 && request.method === "POST") {
      request.method = "GET";
      body = undefined;
      for (const name of ["content-type", "content-length"]) headers.delete(name);
    }
    if (next.origin !== host.parseUrl(request.url)?.origin) {
      for (const name of ["authorization", "proxy-authorization", "cookie", "host"]) headers.delete(name);
    }
    request.url = next.href;
  }
  throw failure(new Error("redirect count exceeded"));
}

module.exports = { fetch, Request, Response };
