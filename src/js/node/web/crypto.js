// The global `crypto`: random values, digests and HMAC.

const { toBytes } = require("../internal/bytes");
const { markMissing, unavailable } = require("../internal/errors");
const { createHash, createHmac, getRandomValues, randomUUID, timingSafeEqual } = require("../crypto");

/** @type {WeakMap<object, Uint8Array>} */
const secrets = new WeakMap();

/** @param {any} algorithm @returns {string} */
const nameOf = (algorithm) => String(algorithm?.name ?? algorithm).toUpperCase();

/** @param {unknown} algorithm @param {any} key @param {unknown} data @returns {Promise<ArrayBuffer>} */
async function sign(algorithm, key, data) {
  if (nameOf(algorithm) !== "HMAC") throw unavailable(`crypto.subtle with ${nameOf(algorithm)}`);
  return createHmac(key.algorithm.hash.name, secrets.get(key)).update(data).digest().buffer;
}

const subtle = {
  sign,
  /** @param {unknown} algorithm @param {unknown} data */
  digest: async (algorithm, data) => createHash(nameOf(algorithm)).update(data).digest().buffer,
  /** @param {string} format @param {unknown} secret @param {any} algorithm @param {boolean} extractable @param {string[]} usages */
  async importKey(format, secret, algorithm, extractable, usages) {
    if (format !== "raw" || nameOf(algorithm) !== "HMAC")
      throw unavailable(`importing a ${format} ${nameOf(algorithm)} key`);
    const hash = { name: nameOf(algorithm.hash) };
    const key = { type: "secret", extractable, usages, algorithm: { name: "HMAC", hash } };
    secrets.set(key, new Uint8Array(toBytes(secret)));
    return key;
  },
  /** @param {unknown} algorithm @param {unknown} key @param {unknown} signature @param {unknown} data */
  async verify(algorithm, key, signature, data) {
    const expected = await sign(algorithm, key, data);
    return expected.byteLength === toBytes(signature).length && timingSafeEqual(expected, signature);
  },
};
markMissing(subtle, "crypto.subtle", "encrypt decrypt generateKey exportKey deriveKey deriveBits");

module.exports = { getRandomValues, randomUUID, subtle };
