// `assert`.

const { deepEqual } = require("./internal/deep-equal");

/** @typedef {string | Error | undefined} Message */

class AssertionError extends Error {
  name = "AssertionError";
  code = "ERR_ASSERTION";

  /** @param {{ message?: string, actual?: unknown, expected?: unknown, operator?: string }} details */
  constructor({ message, actual, expected, operator }) {
    const { inspect } = require("./internal/inspect");
    super(message ?? `${inspect(actual)} ${operator} ${inspect(expected)} does not hold`);
    this.actual = actual;
    this.expected = expected;
    this.operator = operator;
  }
}

/** @param {string} operator @param {(actual: any, expected: any) => boolean} holds */
function comparison(operator, holds) {
  return (/** @type {unknown} */ actual, /** @type {unknown} */ expected, /** @type {Message} */ message) => {
    if (holds(actual, expected)) return;
    throw message instanceof Error ? message : new AssertionError({ message, actual, expected, operator });
  };
}

/** @param {unknown} value @param {Message} [message] */
const ok = (value, message) => comparison("==", Boolean)(value, true, message);

/** @param {Message} [message] */
const fail = (message = "Failed") => ok(false, message);

/** @param {any} error @param {any} expected a class, a pattern, a test or some properties */
function fits(error, expected) {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (expected === Error || expected.prototype instanceof Error) return error instanceof expected;
  if (typeof expected === "function") return expected(error) === true;
  return [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])].every((key) => {
    return expected[key] instanceof RegExp
      ? expected[key].test(error[key])
      : deepEqual(error[key], expected[key], true);
  });
}

/** @param {unknown} error @param {unknown} expected @param {Message} message */
function checkThrown(error, expected, message) {
  if (expected !== undefined && typeof expected !== "string") comparison("matches", fits)(error, expected, message);
}

const looselyEqual = (/** @type {unknown} */ left, /** @type {unknown} */ right) =>
  // eslint-disable-next-line eqeqeq -- the loose assertions are defined by `==`
  left == right || Object.is(left, right);

const shared = {
  AssertionError,
  ok,
  fail,
  strictEqual: comparison("strictEqual", Object.is),
  notStrictEqual: comparison("notStrictEqual", (left, right) => !Object.is(left, right)),
  deepStrictEqual: comparison("deepStrictEqual", (left, right) => deepEqual(left, right, true)),
  notDeepStrictEqual: comparison("notDeepStrictEqual", (left, right) => !deepEqual(left, right, true)),
  match: comparison("match", (text, pattern) => pattern.test(text)),
  doesNotMatch: comparison("doesNotMatch", (text, pattern) => !pattern.test(text)),
  /** @param {unknown} error */
  ifError(error) {
    if (error !== null && error !== undefined) throw error;
  },
  /** @param {Function} action @param {unknown} [expected] @param {Message} [message] */
  throws(action, expected, message) {
    try {
      action();
    } catch (error) {
      return checkThrown(error, expected, message);
    }
    fail(message ?? "Missing expected exception.");
  },
  /** @param {unknown} action @param {unknown} [expected] @param {Message} [message] */
  async rejects(action, expected, message) {
    try {
      await (typeof action === "function" ? action() : action);
    } catch (error) {
      return checkThrown(error, expected, message);
    }
    fail(message ?? "Missing expected rejection.");
  },
  doesNotThrow: (/** @type {Function} */ action) => void action(),
  doesNotReject: async (/** @type {unknown} */ action) =>
    void (await (typeof action === "function" ? action() : action)),
};

const strict = Object.assign(ok.bind(undefined), shared, {
  equal: shared.strictEqual,
  notEqual: shared.notStrictEqual,
  deepEqual: shared.deepStrictEqual,
  notDeepEqual: shared.notDeepStrictEqual,
});

module.exports = Object.assign(ok.bind(undefined), shared, {
  strict: Object.assign(strict, { strict }),
  equal: comparison("==", looselyEqual),
  notEqual: comparison("!=", (left, right) => !looselyEqual(left, right)),
  deepEqual: comparison("deepEqual", (left, right) => deepEqual(left, right, false)),
  notDeepEqual: comparison("notDeepEqual", (left, right) => !deepEqual(left, right, false)),
});
