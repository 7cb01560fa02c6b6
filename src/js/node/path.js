// POSIX paths.

const host = require("./internal/host");

/** @param {string} path */
function checked(path) {
  if (typeof path !== "string") throw require("./internal/errors").wrongType("path", "a string", path);
  return path;
}

/** @param {string} path */
const isAbsolute = (path) => checked(path).startsWith("/");

/** @param {string} path */
function segmentsOf(path) {
  /** @type {string[]} */
  const segments = [];
  for (const segment of path.split("/")) {
    if (segment === "" || segment === ".") continue;
    if (segment !== "..") segments.push(segment);
    else if (segments.length > 0 && segments.at(-1) !== "..") segments.pop();
    else if (!path.startsWith("/")) segments.push(segment);
  }
  return segments;
}

/** @param {string} path */
function normalize(path) {
  const root = isAbsolute(path) ? "/" : "";
  const body = root + segmentsOf(path).join("/") || ".";
  return path.endsWith("/") && body !== "/" ? `${body}/` : body;
}

/** @param {string[]} paths */
const join = (...paths) => normalize(paths.filter(checked).join("/"));

/** @param {string[]} paths */
function resolve(...paths) {
  const start = paths.findLastIndex(isAbsolute);
  return `/${segmentsOf((start < 0 ? [host.cwd(), ...paths] : paths.slice(start)).join("/")).join("/")}`;
}

/** @param {string} from @param {string} to */
function relative(from, to) {
  const [source, target] = [segmentsOf(resolve(from)), segmentsOf(resolve(to))];
  let common = 0;
  while (common < source.length && source[common] === target[common]) common++;
  return [...source.slice(common).fill(".."), ...target.slice(common)].join("/");
}

/** @param {string} path */
function split(path) {
  let end = checked(path).length;
  while (path[end - 1] === "/") end--;
  const slash = path.lastIndexOf("/", end - 1);
  return { dir: slash <= 0 ? path.slice(0, slash + 1) : path.slice(0, slash), base: path.slice(slash + 1, end) };
}

/** @param {string} path */
const dirname = (path) => (/^\/\/[^/]+\/*$/.test(path) ? "//" : split(path).dir || ".");

/** @param {string} path @param {string} [suffix] */
function basename(path, suffix) {
  const { base } = split(path);
  if (suffix === path) return "";
  return suffix && base !== suffix && base.endsWith(suffix) ? base.slice(0, -suffix.length) : base;
}

/** @param {string} path */
function extname(path) {
  const { base } = split(path);
  const dot = base.lastIndexOf(".");
  return dot <= 0 || base === ".." ? "" : base.slice(dot);
}

/** @param {string} path */
function parse(path) {
  const { dir, base } = split(path);
  const ext = extname(path);
  return { root: isAbsolute(path) ? "/" : "", dir, base, ext, name: base.slice(0, base.length - ext.length) };
}

/** @param {Partial<ReturnType<typeof parse>>} parts */
function format({ root = "", dir, base, name = "", ext = "" }) {
  const file = base || name + (ext && !ext.startsWith(".") ? `.${ext}` : ext);
  return !dir || dir === root ? root + file : `${dir}/${file}`;
}

const path = {
  sep: "/",
  delimiter: ":",
  isAbsolute,
  normalize,
  join,
  resolve,
  relative,
  dirname,
  basename,
  extname,
  parse,
  format,
  toNamespacedPath: (/** @type {string} */ unchanged) => unchanged,
  matchesGlob: () => require("./internal/errors").missing("path.matchesGlob")(),
  get posix() {
    return this;
  },
};
Object.defineProperty(path, "win32", { get: () => require("./internal/errors").missingModule("path.win32") });

module.exports = path;
