// Hashes, HMAC, signatures and random values.

const host = require("./internal/host");
const { fromBytes, joinBytes, toBytes } = require("./internal/bytes");
const { coded, markMissing, unavailable } = require("./internal/errors");

const HASHES = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

class Hash {
  #name;
  #key;
  /** @type {Uint8Array[] | undefined} */
  #chunks = [];

  /** @param {string} algorithm @param {Uint8Array} [key] makes it an HMAC */
  constructor(algorithm, key) {
    this.#name = String(algorithm).toLowerCase().replace("-", "");
    this.#key = key;
    if (!HASHES.includes(this.#name)) throw unavailable(`the hash ${algorithm}`);
  }

  #open() {
    if (!this.#chunks) throw coded(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
    return this.#chunks;
  }

  /** @param {unknown} data @param {string} [encoding] */
  update(data, encoding) {
    // The caller may reuse its buffer.
    this.#open().push(typeof data === "string" ? toBytes(data, encoding) : new Uint8Array(toBytes(data)));
    return this;
  }

  copy() {
    return new Hash(this.#name, this.#key).update(joinBytes(this.#open()));
  }

  /** @param {string} [encoding] */
  digest(encoding) {
    const data = joinBytes(this.#open());
    this.#chunks = undefined;
    return fromBytes(host.digest(this.#name, data, this.#key), encoding);
  }
}

/** Gives the result, or passes it to the callback if there is one. @template T @param {T} result @param {Function} [callback] */
function deliver(result, callback) {
  return callback ? void host.startTimer(0, () => callback(null, result)) : result;
}

function randomUUID() {
  const bytes = new Uint8Array(host.randomBytes(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return host.decode(bytes, "hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** @param {any[]} values an optional minimum, a maximum and an optional callback */
function randomInt(...values) {
  const callback = typeof values.at(-1) === "function" ? values.pop() : undefined;
  const [min, max] = values.length > 1 ? values : [0, values[0]];
  const span = 2 ** 48;
  if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || max <= min || max - min >= span) {
    throw coded(RangeError, "ERR_OUT_OF_RANGE", `no random integer can be drawn from ${min} up to ${max}`);
  }
  for (;;) {
    const drawn = parseInt(fromBytes(host.randomBytes(6), "hex"), 16);
    // A draw from the last, partial run of the range would favour low values.
    if (drawn < span - (span % (max - min))) return deliver(min + (drawn % (max - min)), callback);
  }
}

/** @template T @param {T} target @param {number} [size] */
function randomFillSync(target, offset = 0, size) {
  const bytes = toBytes(target);
  bytes.set(new Uint8Array(host.randomBytes(size ?? bytes.length - offset)), offset);
  return target;
}

/** @param {unknown} left @param {unknown} right */
function timingSafeEqual(left, right) {
  const [first, second] = [toBytes(left), toBytes(right)];
  if (first.length !== second.length) {
    throw coded(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", "Input buffers must have the same byte length");
  }
  return host.constantTimeEqual(first, second);
}

module.exports = {
  Hash,
  createHash: (/** @type {string} */ algorithm) => new Hash(algorithm),
  /** @param {string} algorithm @param {any} key */
  createHmac: (algorithm, key) =>
    new Hash(algorithm, new Uint8Array(toBytes(key?.type === "secret" ? key.export() : key))),
  /** @param {string} algorithm @param {unknown} data */
  hash: (algorithm, data, encoding = "hex") => new Hash(algorithm).update(data).digest(encoding),
  getHashes: () => [...HASHES],
  /** @param {number} size @param {Function} [callback] */
  randomBytes: (size, callback) => deliver(fromBytes(host.randomBytes(Math.trunc(size))), callback),
  getRandomValues: (/** @type {ArrayBufferView} */ target) => randomFillSync(target),
  randomFillSync,
  randomInt,
  randomUUID,
  timingSafeEqual,
};
Object.defineProperties(module.exports, {
  webcrypto: { get: () => host.builtin("web/crypto") },
  subtle: { get: () => host.builtin("web/crypto").subtle },
});
// Most scripts only hash, so these load when they are first read.
const OF_KEYS =
  "KeyObject constants createPrivateKey createPublicKey createSecretKey createSign createVerify generateKeyPairSync sign verify";
for (const name of OF_KEYS.split(" ")) {
  Object.defineProperty(module.exports, name, { enumerable: true, get: () => host.builtin("internal/keys")[name] });
}
markMissing(module.exports, "crypto", "generateKeyPair createCipheriv createDecipheriv createECDH");
markMissing(module.exports, "crypto", "pbkdf2 pbkdf2Sync scrypt scryptSync hkdf hkdfSync publicEncrypt privateDecrypt");
