// Errors with Node's codes, and stand-ins that name what this runtime lacks.

/** @param {new (message: string) => Error} Type @param {string} code @param {string} message */
function coded(Type, code, message) {
  return Object.assign(new Type(message), { code });
}

/** @param {string} name @param {string} expected @param {unknown} actual */
function wrongType(name, expected, actual) {
  const received = actual === null || actual === undefined ? actual : `type ${typeof actual}`;
  return coded(TypeError, "ERR_INVALID_ARG_TYPE", `"${name}" must be ${expected}, but is ${received}`);
}

/** @param {unknown} cause */
function aborted(cause) {
  return Object.assign(new Error("The operation was aborted", { cause }), { name: "AbortError", code: "ABORT_ERR" });
}

/** @param {string} name */
function unavailable(name) {
  return coded(Error, "ERR_NOT_IMPLEMENTED", `${name} is not available in this JavaScript runtime`);
}

/** A function, or a class, that throws when it is used. @param {string} name */
function missing(name) {
  return function notAvailable() {
    throw unavailable(name);
  };
}

/** @param {object} target @param {string} prefix @param {string} names separated by spaces */
function markMissing(target, prefix, names) {
  for (const name of names.split(" ")) Reflect.set(target, name, missing(`${prefix}.${name}`));
}

/** A module that loads, so that code which never uses it still runs. @param {string} name */
function missingModule(name) {
  /** @type {ProxyHandler<any>} */
  const handler = {
    get(target, key) {
      const probed = typeof key === "symbol" || key in target || key === "then" || key === "__esModule";
      return probed ? target[key] : new Proxy(missing(`${name}.${key}`), handler);
    },
  };
  return new Proxy(missing(name), handler);
}

/** One line for anything that was thrown. @param {unknown} error @returns {string} */
function summarize(error, depth = 0) {
  if (!(error instanceof Error)) return depth > 0 ? String(error) : `threw ${require("./inspect").inspect(error)}`;
  const cause = error.cause === undefined || depth > 2 ? "" : ` (${summarize(error.cause, depth + 1)})`;
  return Error.prototype.toString.call(error) + cause;
}

module.exports = { coded, wrongType, aborted, unavailable, missing, markMissing, missingModule, summarize };
