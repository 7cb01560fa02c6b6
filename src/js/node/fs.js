// `fs`: the blocking operations, and the same with callbacks.

const host = require("./internal/host");
const { markMissing } = require("./internal/errors");
const { byPath, byDescriptor, constants, Stats, Dirent, pathOf } = require("./internal/fs-sync");

/** @param {string} name @param {Function} operation */
function withCallback(name, operation) {
  return (/** @type {any[]} */ ...values) => {
    if (typeof values.at(-1) !== "function" && name !== "close") {
      throw require("./internal/errors").wrongType("callback", "a function", values.at(-1));
    }
    const callback = typeof values.at(-1) === "function" ? values.pop() : () => {};
    /** @type {unknown[]} */
    let outcome;
    try {
      outcome = [null, operation(...values), ...(name === "read" || name === "write" ? [values[1]] : [])];
    } catch (error) {
      outcome = [error];
    }
    host.startTimer(0, () => callback(...outcome));
  };
}

/** @param {unknown} path */
function existsSync(path) {
  try {
    return host.exists(pathOf(path));
  } catch {
    return false;
  }
}

/** @type {Record<string, any>} */
const fs = {
  constants,
  Stats,
  Dirent,
  existsSync,
  /** @param {unknown} path @param {(exists: boolean) => void} callback */
  exists: (path, callback) => void host.startTimer(0, () => callback(existsSync(path))),
  /** @param {unknown} path @param {unknown} [options] */
  createReadStream: (path, options) => new (require("./internal/fs-streams").ReadStream)(path, options),
  /** @param {unknown} path @param {unknown} [options] */
  createWriteStream: (path, options) => new (require("./internal/fs-streams").WriteStream)(path, options),
  get promises() {
    return require("./fs/promises");
  },
};
for (const [name, operation] of Object.entries({ ...byPath, ...byDescriptor })) {
  fs[`${name}Sync`] = operation;
  fs[name] = withCallback(name, operation);
}
// graceful-fs, and so fs-extra, inherits from these. They are hidden so that `import * as fs` loads no streams.
for (const name of /** @type {const} */ (["ReadStream", "WriteStream"])) {
  Object.defineProperty(fs, name, {
    configurable: true,
    get: () => require("./internal/stream").callable(require("./internal/fs-streams")[name]),
  });
}
for (const name of ["realpath", "realpathSync"]) fs[name].native = fs[name];
fs.exists[Symbol.for("nodejs.util.promisify.custom")] = async (/** @type {unknown} */ path) => existsSync(path);
markMissing(fs, "fs", "watch watchFile unwatchFile chown chownSync opendir opendirSync statfs statfsSync readv writev");

module.exports = fs;
