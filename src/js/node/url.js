// `url`: file URLs, and the older `parse` and `format`.

const host = require("./internal/host");
const { coded } = require("./internal/errors");
const { URL, URLSearchParams, partsOf } = require("./web/url");

/** @param {unknown} url */
function fileURLToPath(url) {
  const { protocol, pathname } = partsOf(url);
  if (protocol !== "file:") throw coded(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  if (/%2f/i.test(pathname)) throw coded(TypeError, "ERR_INVALID_FILE_URL_PATH", "a file URL cannot hold an encoded /");
  return decodeURIComponent(pathname);
}

/** @param {string} path */
function pathToFileURL(path) {
  const absolute = require("./path").resolve(path);
  const slash = path.endsWith("/") && absolute !== "/" ? "/" : "";
  return new URL(`file://${absolute.replace(/[%?#\\\s]/g, encodeURIComponent)}${slash}`);
}

/** @param {unknown} url */
function urlToHttpOptions(url) {
  const { protocol, hostname, port, pathname, search, hash, href, username, password } = partsOf(url);
  return {
    protocol,
    hostname: hostname.replace(/^\[|\]$/g, ""),
    hash,
    search,
    pathname,
    path: pathname + search,
    href,
    ...(port ? { port: Number(port) } : {}),
    ...(username || password ? { auth: decodeURIComponent(`${username}:${password}`) } : {}),
  };
}

/** @param {string} text */
function parse(text, parseQuery = false) {
  const absolute = host.parseUrl(text);
  const [, pathname, search, hash] = /^([^?#]*)(\?[^#]*)?(#.*)?$/s.exec(text) ?? [];
  /** @type {Record<string, string>} */
  const parts = absolute ?? { pathname, search, hash, href: text };
  const query = parts.search ? parts.search.slice(1) : null;
  return {
    protocol: parts.protocol ?? null,
    slashes: absolute?.href.startsWith(`${parts.protocol}//`) || null,
    auth: parts.username
      ? decodeURIComponent(parts.password ? `${parts.username}:${parts.password}` : parts.username)
      : null,
    host: parts.host ?? null,
    port: parts.port || null,
    hostname: parts.hostname ?? null,
    hash: parts.hash || null,
    search: parts.search || null,
    query: parseQuery ? require("./querystring").parse(query) : query,
    pathname: parts.pathname || null,
    path: parts.pathname + (parts.search ?? "") || null,
    href: parts.href,
  };
}

/** @param {string} mark @param {string | null | undefined} text */
const prefixed = (mark, text) => (!text ? "" : text.startsWith(mark) ? text : mark + text);

/** @param {any} url */
function format(url) {
  if (typeof url === "string" || url instanceof URL) return String(url);
  const protocol = url.protocol ? url.protocol.replace(/:?$/, ":") : "";
  const server = url.host ?? (url.hostname ? url.hostname + prefixed(":", String(url.port ?? "")) : "");
  const authority = server || url.slashes ? `//${url.auth ? `${url.auth}@` : ""}${server}` : "";
  const search = prefixed("?", url.search ?? require("./querystring").stringify(url.query));
  return protocol + authority + prefixed(authority && "/", url.pathname) + search + prefixed("#", url.hash);
}

/** @param {string} from @param {string} to */
function resolve(from, to) {
  const placeholder = "relative://base";
  return new URL(to, new URL(from, `${placeholder}/`)).href.replace(placeholder, "");
}

module.exports = { URL, URLSearchParams, fileURLToPath, pathToFileURL, urlToHttpOptions, parse, format, resolve };
