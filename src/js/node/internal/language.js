// Parts of the language that Boa lacks, or that replacing its `JSON.parse` took away.

/** @param {any} holder @param {string} key @param {Function} reviver @returns {unknown} */
function revive(holder, key, reviver) {
  const value = holder[key];
  if (typeof value === "object" && value !== null) {
    for (const name of Object.keys(value)) {
      const revived = revive(value, name, reviver);
      if (revived === undefined) delete value[name];
      else Object.defineProperty(value, name, { value: revived, writable: true, enumerable: true, configurable: true });
    }
  }
  return reviver.call(holder, key, value);
}

/** @param {unknown} _receiver @param {any} source @param {(item: unknown, index: number) => unknown} [map] */
async function fromAsync(_receiver, source, map = (item) => item) {
  /** @type {unknown[]} */
  const items = [];
  const iterable = source[Symbol.asyncIterator] || source[Symbol.iterator] ? source : Array.from(source);
  for await (const item of iterable) items.push(await map(item, items.length));
  return items;
}

module.exports = { revive, fromAsync };
