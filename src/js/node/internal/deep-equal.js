// Structural comparison, for `assert` and `util.isDeepStrictEqual`.

/** @param {any} left @param {any} right @param {boolean} strict @param {Map<object, object>} [open] @returns {boolean} */
function deepEqual(left, right, strict, open = new Map()) {
  if (Object.is(left, right)) return true;
  const objects = [left, right].filter((value) => typeof value === "object" && value !== null).length;
  // eslint-disable-next-line eqeqeq -- the loose comparisons are defined by `==`
  if (objects < 2) return objects === 0 && !strict && left == right;
  if (strict && Object.getPrototypeOf(left) !== Object.getPrototypeOf(right)) return false;
  if (Object.prototype.toString.call(left) !== Object.prototype.toString.call(right)) return false;
  if (open.get(left) === right) return true;

  open.set(left, right);
  /** @param {unknown} one @param {unknown} other */
  const same = (one, other) => deepEqual(one, other, strict, open);
  const keys = Object.keys(left);
  const equal =
    sameContent(left, right, same) &&
    keys.length === Object.keys(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && same(left[key], right[key]));
  open.delete(left);
  return equal;
}

/** Compares what is not held in properties. @param {any} left @param {any} right @param {(one: unknown, other: unknown) => boolean} same */
function sameContent(left, right, same) {
  if (Array.isArray(left)) return left.length === right.length;
  if (left instanceof RegExp || left instanceof Error || left[Symbol.toStringTag] === "URL")
    return String(left) === String(right);
  if (left instanceof ArrayBuffer) return same(new Uint8Array(left), new Uint8Array(right));
  if ([Date, Number, String, Boolean].some((Type) => left instanceof Type))
    return Object.is(left.valueOf(), right.valueOf());
  if (!(left instanceof Map || left instanceof Set)) return true;
  const unmatched = [...right];
  return (
    left.size === right.size &&
    [...left].every((entry) => {
      const index = unmatched.findIndex((candidate) => same(entry, candidate));
      return index >= 0 && unmatched.splice(index, 1).length === 1;
    })
  );
}

module.exports = { deepEqual };
