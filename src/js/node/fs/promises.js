// `fs/promises`.

const host = require("../internal/host");
const { markMissing } = require("../internal/errors");
const { byPath, byDescriptor, constants } = require("../internal/fs-sync");

/**
 * Does the work at once, so that an error has the caller in its stack, and answers in a later turn, so that a loop
 * which polls a file lets timers run.
 * @template T @param {() => T} work @returns {Promise<T>}
 */
function deferred(work) {
  return new Promise((resolve, reject) => {
    try {
      const result = work();
      host.startTimer(0, () => resolve(result));
    } catch (error) {
      host.startTimer(0, () => reject(error));
    }
  });
}

class FileHandle {
  /** @param {number} fd */
  constructor(fd) {
    this.fd = fd;
  }

  /** @param {any} [target] a buffer, or options that may hold one @param {unknown[]} rest */
  read(target, ...rest) {
    const direct = ArrayBuffer.isView(target);
    const buffer = direct ? target : (target?.buffer ?? require("../buffer").Buffer.alloc(16_384));
    return deferred(() => ({ bytesRead: byDescriptor.read(this.fd, buffer, ...(direct ? rest : [target])), buffer }));
  }

  /** @param {unknown} buffer @param {unknown[]} rest */
  write(buffer, ...rest) {
    return deferred(() => ({ bytesWritten: byDescriptor.write(this.fd, buffer, ...rest), buffer }));
  }

  /** @param {unknown} [options] */
  readFile(options) {
    return deferred(() => byPath.readFile(this.fd, options));
  }

  /** @param {unknown} data @param {unknown} [options] */
  writeFile(data, options) {
    return deferred(() => byPath.writeFile(this.fd, data, options));
  }

  /** @param {unknown} data @param {unknown} [options] */
  appendFile(data, options) {
    return this.writeFile(data, options);
  }

  stat() {
    return deferred(() => byDescriptor.fstat(this.fd));
  }

  truncate(length = 0) {
    return deferred(() => host.ftruncate(this.fd, length));
  }

  /** @param {string | number} mode */
  chmod(mode) {
    return deferred(() => byDescriptor.fchmod(this.fd, mode));
  }

  sync() {
    return deferred(() => host.fsync(this.fd));
  }

  datasync() {
    return this.sync();
  }

  /** @param {object} [options] */
  createReadStream(options) {
    return new (require("../internal/fs-streams").ReadStream)(null, { ...options, fd: this });
  }

  /** @param {object} [options] */
  createWriteStream(options) {
    return new (require("../internal/fs-streams").WriteStream)(null, { ...options, fd: this });
  }

  /** @param {object} [options] */
  readLines(options) {
    return require("../readline").createInterface({ input: this.createReadStream(options) });
  }

  close() {
    return deferred(() => {
      if (this.fd >= 0) host.close(this.fd);
      this.fd = -1;
    });
  }
}

/** @type {Record<string, any>} */
const promises = { constants };
for (const [name, operation] of Object.entries(byPath)) {
  promises[name] = (/** @type {unknown[]} */ ...values) => deferred(() => Reflect.apply(operation, undefined, values));
}
promises.open = (/** @type {Parameters<typeof byPath.open>} */ ...values) =>
  deferred(() => new FileHandle(byPath.open(...values)));
promises.glob = async function* (/** @type {Parameters<typeof byPath.glob>} */ ...values) {
  yield* await deferred(() => byPath.glob(...values));
};
markMissing(promises, "fs.promises", "watch chown opendir statfs");

module.exports = promises;
