// `require`, and the view that an ES module gets of everything that is not one.

const host = require("./host");

/** @typedef {{ id: string, filename: string, path: string, exports: any, loaded: boolean, require: Function }} Module */

/** @type {Record<string, Module>} */
const cache = Object.create(null);
/** The `module` objects of ES modules, for those that mix the two styles. @type {Map<string, Module>} */
const borrowed = new Map();

/** @param {string} filename */
const directoryOf = (filename) => filename.slice(0, filename.lastIndexOf("/")) || "/";

/** @param {string} filename @returns {Module} */
function createModule(filename) {
  const require = createRequire(filename);
  return { id: filename, filename, path: directoryOf(filename), exports: {}, loaded: false, require };
}

/** @param {string} filename */
function moduleFor(filename) {
  const found = cache[filename] ?? borrowed.get(filename) ?? createModule(filename);
  if (!(filename in cache)) borrowed.set(filename, found);
  return found;
}

/** @param {string} filename */
function readJson(filename) {
  try {
    return host.parseJson(host.readSource(filename));
  } catch (error) {
    throw error instanceof SyntaxError ? new SyntaxError(`${filename}: ${error.message}`) : error;
  }
}

/** @param {string} filename @returns {{ filename: string, exported: any, pending?: Promise<void> }} */
function open(filename) {
  if (filename.startsWith("node:")) {
    const name = filename.slice("node:".length);
    return { filename, exported: host.builtin(name) ?? require("./errors").missingModule(name) };
  }
  if (filename in cache) return { filename, exported: cache[filename].exports };
  const unit = filename.endsWith(".json") ? undefined : host.open(filename);
  if (Array.isArray(unit)) return { filename, exported: unit[0], pending: unit[1] };

  const created = (cache[filename] = createModule(filename));
  try {
    if (unit) unit.call(created.exports, created.exports, created.require, created, filename, created.path);
    else created.exports = readJson(filename);
  } catch (error) {
    delete cache[filename];
    throw error;
  }
  created.loaded = true;
  return { filename, exported: created.exports };
}

/** @param {string} from */
function createRequire(from) {
  /** @param {string} specifier */
  function requireFrom(specifier) {
    const { filename, exported, pending } = open(host.resolve(specifier, from));
    if (pending) {
      const message = `${filename} uses top-level await, so it needs import() instead of require()`;
      throw require("./errors").coded(Error, "ERR_REQUIRE_ASYNC_MODULE", message);
    }
    const mixed = borrowed.get(filename)?.exports;
    return mixed && Object.keys(exported).length === 0 ? mixed : exported;
  }
  /** @param {string} specifier */
  requireFrom.resolve = (specifier) => {
    const id = host.resolve(specifier, from);
    return id.startsWith("node:") ? specifier : id;
  };
  requireFrom.cache = cache;
  // The gateway is the main program, so `require.main === module` is false in every script.
  requireFrom.main = /** @type {Module | undefined} */ (undefined);
  return requireFrom;
}

/**
 * @param {string} id
 * @param {string[]} names what the importer asks for by name
 * @param {boolean} whole whether it can reach other names too
 */
function namedExports(id, names, whole) {
  const { exported } = open(id);
  const properties = Object(exported);
  const named = Object.create(null);
  for (const name of whole ? [...Object.keys(properties), ...names] : names) {
    const lacking = id.startsWith("node:") && name !== "default" && !(name in properties);
    // Importing what we lack is harmless. Only using it fails.
    named[name] = lacking
      ? require("./errors").missing(`${id.slice("node:".length).replace("internal/", "openclaw/")}.${name}`)
      : properties[name];
  }
  named.default = exported;
  return named;
}

/** @param {object} meta @param {string} filename @param {string} url */
function fillImportMeta(meta, filename, url) {
  /** @param {string} specifier */
  const resolve = (specifier) => {
    if (/^\.{0,2}\//.test(specifier)) return host.parseUrl(specifier, url)?.href;
    const id = host.resolve(specifier, filename, true);
    return id.startsWith("node:") ? id : require("../url").pathToFileURL(id).href;
  };
  Object.assign(meta, { url, filename, dirname: directoryOf(filename), main: false, resolve });
  Object.defineProperty(meta, "module", { get: () => moduleFor(filename) });
}

module.exports = { open, moduleFor, createRequire, namedExports, fillImportMeta };
