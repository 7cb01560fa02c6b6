// `ReadableStream`, as far as bodies need it: readers, iteration and `tee`.

const { markMissing } = require("../internal/errors");

class ReadableStream {
  locked = false;
  /** @type {unknown[]} */
  #chunks = [];
  /** @type {{ error?: unknown } | undefined} */
  #ending;
  #changed = Promise.withResolvers();
  #source;
  #controller = {
    enqueue: (/** @type {unknown} */ chunk) => this.#wake(this.#chunks.push(chunk)),
    close: () => this.#wake((this.#ending ??= {})),
    error: (/** @type {unknown} */ error) => this.#wake((this.#ending ??= { error })),
  };

  /** @param {{ start?: (controller: any) => unknown, pull?: (controller: any) => unknown, cancel?: (reason: unknown) => unknown }} [source] */
  constructor(source = {}) {
    this.#source = source;
    Promise.resolve(source.start?.(this.#controller)).catch(this.#controller.error);
  }

  /** @param {any} items */
  static from(items) {
    const iterator = (items[Symbol.asyncIterator] ?? items[Symbol.iterator]).call(items);
    return new ReadableStream({
      async pull(controller) {
        const { done, value } = await iterator.next();
        return done ? controller.close() : controller.enqueue(value);
      },
    });
  }

  /** @param {unknown} change */
  #wake(change) {
    this.#changed.resolve(change);
    this.#changed = Promise.withResolvers();
  }

  /** @returns {Promise<{ value: any, done: boolean }>} */
  async #read() {
    while (this.#chunks.length === 0 && !this.#ending) {
      const changed = this.#changed.promise;
      await this.#source.pull?.(this.#controller);
      await changed;
    }
    if (this.#chunks.length > 0) return { value: this.#chunks.shift(), done: false };
    if (this.#ending && "error" in this.#ending) throw this.#ending.error;
    return { value: undefined, done: true };
  }

  /** @param {unknown} [reason] */
  async cancel(reason) {
    this.#chunks = [];
    if (this.#ending) return;
    this.#controller.close();
    await this.#source.cancel?.(reason);
  }

  getReader() {
    if (this.locked) throw new TypeError("the stream is locked to another reader");
    this.locked = true;
    return {
      read: () => this.#read(),
      cancel: (/** @type {unknown} */ reason) => this.cancel(reason),
      releaseLock: () => void (this.locked = false),
    };
  }

  tee() {
    /** @type {any[]} */
    const controllers = [];
    const branches = [0, 1].map(() => new ReadableStream({ start: (controller) => controllers.push(controller) }));
    const copy = async () => {
      for await (const chunk of this) for (const controller of controllers) controller.enqueue(chunk);
      for (const controller of controllers) controller.close();
    };
    copy().catch((error) => controllers.forEach((controller) => controller.error(error)));
    return branches;
  }

  async *[Symbol.asyncIterator]() {
    const reader = this.getReader();
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
    } finally {
      reader.releaseLock();
      this.cancel();
    }
  }
}
markMissing(ReadableStream.prototype, "ReadableStream", "pipeTo pipeThrough");

module.exports = { ReadableStream };
