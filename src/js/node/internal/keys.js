// The keys and signatures of `crypto`.

const host = require("./host");
const { fromBytes, joinBytes, toBytes } = require("./bytes");
const { coded, unavailable } = require("./errors");

const constants = { RSA_PKCS1_PADDING: 1, RSA_PKCS1_PSS_PADDING: 6, RSA_PSS_SALTLEN_DIGEST: -1 };
const PEM = /-----BEGIN [A-Z0-9 ]*(?:KEY|CERTIFICATE)-----([^-]*)-----END /;

/** @type {WeakMap<KeyObject, any>} */
const material = new WeakMap();

class KeyObject {
  /** @param {"secret" | "public" | "private"} type @param {any} key bytes, or what the host has read */
  constructor(type, key) {
    this.type = type;
    if (type === "secret") this.symmetricKeySize = key.length;
    else Object.assign(this, { asymmetricKeyType: key.kind, asymmetricKeyDetails: key.details });
    material.set(this, key);
  }

  get [Symbol.toStringTag]() {
    return "KeyObject";
  }

  /** @param {any} [options] */
  export({ type, format, cipher } = {}) {
    const [key, isPrivate] = [material.get(this), this.type === "private"];
    if (this.type === "secret") {
      return format === "jwk" ? { kty: "oct", k: host.decode(key, "base64url") } : fromBytes(key.slice().buffer);
    }
    if (format === "jwk" && (!isPrivate || key.d)) return { ...key.jwk, ...(isPrivate && { d: key.d }) };
    if (cipher || type !== (isPrivate ? "pkcs8" : "spki"))
      throw unavailable(`exporting a key as ${cipher ?? type ?? format}`);
    const der = toBytes(key[type], "base64url");
    if (format === "der") return fromBytes(der.slice().buffer);
    const [label, lines] = [`${this.type.toUpperCase()} KEY`, host.decode(der, "base64").replace(/.{1,64}/g, "$&\n")];
    return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
  }

  /** @param {KeyObject} other */
  equals(other) {
    const identity = (/** @type {KeyObject} */ it) => material.get(it).spki ?? host.decode(material.get(it), "hex");
    return this.type === other.type && identity(this) === identity(other);
  }
}

/** @param {any} given a key in any of its forms, or `{ key, format }` @returns {import("./host").Key} */
function read(given) {
  const { key = given, format, encoding } = given;
  if (key instanceof KeyObject && key.type !== "secret") return material.get(key);
  if (format === "jwk") return host.readJwk(key);
  if (format === "der") return host.readKey(toBytes(key, encoding));
  const body = PEM.exec(host.decode(toBytes(key, encoding), "utf8"))?.[1];
  if (!body) throw coded(Error, "ERR_OSSL_UNSUPPORTED", "the key is not in PEM, or is encrypted");
  return host.readKey(toBytes(body.replace(/\s/g, ""), "base64"));
}

/** @param {unknown} given */
function createPrivateKey(given) {
  const key = read(given);
  if (!key.pkcs8) throw coded(Error, "ERR_OSSL_UNSUPPORTED", "this is a public key, and a private one is needed");
  return new KeyObject("private", key);
}

/** @param {unknown} given */
const createPublicKey = (given) => new KeyObject("public", { ...read(given), pkcs8: undefined, d: undefined });

/** @param {string} type @param {any} [options] */
function generateKeyPairSync(type, { modulusLength, namedCurve, publicKeyEncoding, privateKeyEncoding } = {}) {
  const key = new KeyObject("private", host.generateKey(String({ rsa: modulusLength, ec: namedCurve }[type] ?? type)));
  /** @param {KeyObject} half @param {unknown} encoding */
  const encoded = (half, encoding) => (encoding ? half.export(encoding) : half);
  return { publicKey: encoded(createPublicKey(key), publicKeyEncoding), privateKey: encoded(key, privateKeyEncoding) };
}

/** @param {unknown} algorithm @param {import("./host").Key} key @param {any} options */
function methodOf(algorithm, { kind, details }, { padding, dsaEncoding }) {
  const hash = String(algorithm ?? "sha256")
    .toLowerCase()
    .replace(/^rsa-|-/g, "");
  const variant = kind === "rsa" ? padding === constants.RSA_PKCS1_PSS_PADDING : dsaEncoding === "ieee-p1363";
  return { kind: details.namedCurve ?? kind, hash, variant };
}

/** Gives the result, or passes it to the callback if there is one. @template T @param {T} result @param {Function} [callback] */
const deliver = (result, callback) => (callback ? void host.nextTick(() => callback(null, result)) : result);

/** @param {unknown} algorithm @param {unknown} data @param {unknown} given @param {Function} [callback] */
function sign(algorithm, data, given, callback) {
  const key = material.get(createPrivateKey(given));
  return deliver(
    fromBytes(host.sign(methodOf(algorithm, key, given), toBytes(key.pkcs8, "base64url"), toBytes(data))),
    callback,
  );
}

/** @param {unknown} algorithm @param {unknown} data @param {unknown} given @param {unknown} signature @param {Function} [callback] */
function verify(algorithm, data, given, signature, callback) {
  const key = read(given);
  const method = methodOf(algorithm, key, given);
  return deliver(host.verify(method, toBytes(key.spki, "base64url"), toBytes(data), toBytes(signature)), callback);
}

/** What `createSign` and `createVerify` give. */
class Signer {
  #algorithm;
  /** @type {Uint8Array[]} */
  #chunks = [];

  /** @param {string} algorithm */
  constructor(algorithm) {
    this.#algorithm = algorithm;
  }

  /** @param {unknown} data @param {string} [encoding] */
  update(data, encoding) {
    this.#chunks.push(new Uint8Array(toBytes(data, encoding)));
    return this;
  }

  write = this.update;

  /** @param {unknown} [data] @param {string} [encoding] */
  end(data, encoding) {
    return data === undefined ? this : this.update(data, encoding);
  }

  /** @param {unknown} key @param {string} [encoding] */
  sign(key, encoding) {
    const signature = sign(this.#algorithm, joinBytes(this.#chunks), key);
    return encoding ? signature.toString(encoding) : signature;
  }

  /** @param {unknown} key @param {unknown} signature @param {string} [encoding] */
  verify(key, signature, encoding) {
    return verify(this.#algorithm, joinBytes(this.#chunks), key, toBytes(signature, encoding));
  }
}

const createSign = (/** @type {string} */ algorithm) => new Signer(algorithm);

module.exports = {
  KeyObject,
  constants,
  createPrivateKey,
  createPublicKey,
  /** @param {unknown} key @param {string} [encoding] */
  createSecretKey: (key, encoding) => new KeyObject("secret", new Uint8Array(toBytes(key, encoding))),
  createSign,
  createVerify: createSign,
  generateKeyPairSync,
  sign,
  verify,
};
