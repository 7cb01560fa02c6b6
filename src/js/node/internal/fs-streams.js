// Files as streams.

const host = require("./host");
const { fromBytes } = require("./bytes");
const { byPath, optionsOf } = require("./fs-sync");
const { Readable } = require("./readable");
const { Writable } = require("./writable");

/** Opens the stream's file, and closes it when the stream is destroyed. @param {ReadStream | WriteStream} stream @param {any} options */
function attachFile(stream, { fd, flags, mode, autoClose = true }) {
  stream._destroy = (error, done) => {
    if (autoClose && stream.fd >= 0) {
      if (fd?.close) fd.close();
      else host.close(stream.fd);
    }
    stream.fd = -1;
    done(error);
  };
  try {
    stream.fd = fd?.fd ?? fd ?? byPath.open(stream.path, flags, mode);
    host.nextTick(() => {
      stream.emit("open", stream.fd);
      stream.emit("ready");
    });
  } catch (error) {
    stream.destroy(error);
  }
}

class ReadStream extends Readable {
  fd = -1;
  bytesRead = 0;
  #options;

  /** @param {any} path @param {unknown} [options] */
  constructor(path, options) {
    super(optionsOf(options));
    this.path = path;
    this.#options = optionsOf(options);
    attachFile(this, { flags: "r", ...this.#options });
  }

  _read() {
    const { start, end = Infinity, highWaterMark = 65_536 } = this.#options;
    host.startTimer(0, () => {
      if (this.destroyed) return;
      const position = (start ?? 0) + this.bytesRead;
      const length = Math.max(0, Math.min(highWaterMark, end - position + 1));
      let chunk;
      try {
        chunk = host.read(this.fd, length, start === undefined ? null : position);
      } catch (error) {
        return void this.destroy(error);
      }
      this.bytesRead += chunk.byteLength;
      this.push(chunk.byteLength > 0 ? fromBytes(chunk) : null);
    });
  }

  close() {
    this.destroy();
  }
}

class WriteStream extends Writable {
  fd = -1;
  bytesWritten = 0;
  #start;

  /** @param {any} path @param {unknown} [options] */
  constructor(path, options) {
    const settings = optionsOf(options);
    super({ defaultEncoding: settings.encoding });
    this.path = path;
    this.#start = settings.start;
    attachFile(this, { flags: "w", ...settings });
  }

  /** @param {Uint8Array} chunk @param {string} _encoding @param {(error?: unknown) => void} done */
  _write(chunk, _encoding, done) {
    try {
      const position = this.#start === undefined ? null : this.#start + this.bytesWritten;
      this.bytesWritten += host.write(this.fd, chunk, position);
    } catch (error) {
      return done(error);
    }
    done();
  }

  /** @param {() => void} [done] */
  close(done) {
    this.end(done);
  }
}

module.exports = { ReadStream, WriteStream };
