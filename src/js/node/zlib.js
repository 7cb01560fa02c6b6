// `zlib`. A stream gives its output once its input has ended.

const host = require("./internal/host");
const { fromBytes, joinBytes, toBytes } = require("./internal/bytes");
const { markMissing } = require("./internal/errors");

const constants = {
  Z_NO_FLUSH: 0,
  Z_SYNC_FLUSH: 2,
  Z_FINISH: 4,
  Z_DEFAULT_COMPRESSION: -1,
  Z_NO_COMPRESSION: 0,
  Z_BEST_SPEED: 1,
  Z_BEST_COMPRESSION: 9,
};
/** @type {Record<string, unknown>} */
const zlib = { ...constants, constants };

for (const kind of ["gzip", "gunzip", "deflate", "inflate", "deflateRaw", "inflateRaw", "unzip", "brotliDecompress"]) {
  /** @param {unknown} data @param {any} [options] */
  const convert = (data, options) =>
    fromBytes(host.zlib(kind, toBytes(data), options?.level ?? -1, options?.maxOutputLength ?? Infinity));

  /** @param {unknown} data @param {any} options @param {Function} callback */
  const convertLater = (data, options, callback = options) =>
    void new Promise((resolve) => resolve(convert(data, options))).then(
      (result) => host.nextTick(() => callback(null, result)),
      (error) => host.nextTick(() => callback(error)),
    );

  /** @param {any} [options] */
  function createStream(options) {
    /** @type {Uint8Array[]} */
    const chunks = [];
    return new (require("./stream").Transform)({
      /** @param {unknown} chunk @param {string} _encoding @param {Function} done */
      transform(chunk, _encoding, done) {
        chunks.push(toBytes(chunk));
        done();
      },
      flush: (/** @type {Function} */ done) => convertLater(joinBytes(chunks), options, done),
    });
  }

  zlib[kind] = convertLater;
  zlib[`${kind}Sync`] = convert;
  zlib[`create${kind[0].toUpperCase()}${kind.slice(1)}`] = createStream;
}
markMissing(zlib, "zlib", "brotliCompress brotliCompressSync createBrotliCompress crc32");

module.exports = zlib;
