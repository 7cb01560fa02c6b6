// `diagnostics_channel`. The runtime itself publishes nothing.

const { markMissing } = require("./internal/errors");

/** @typedef {(message: unknown, name: string | symbol) => void} Subscriber */

class Channel {
  /** @type {Subscriber[]} */
  #subscribers = [];

  /** @param {string | symbol} name */
  constructor(name) {
    this.name = name;
  }

  get hasSubscribers() {
    return this.#subscribers.length > 0;
  }

  /** @param {Subscriber} subscriber */
  subscribe(subscriber) {
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  /** @param {Subscriber} subscriber */
  unsubscribe(subscriber) {
    const at = this.#subscribers.indexOf(subscriber);
    this.#subscribers = this.#subscribers.filter((_, index) => index !== at);
    return at >= 0;
  }

  /** @param {unknown} message */
  publish(message) {
    for (const subscriber of this.#subscribers) subscriber(message, this.name);
  }
}
markMissing(Channel.prototype, "diagnostics_channel", "bindStore");

/** @type {Map<string | symbol, Channel>} */
const channels = new Map();

/** @param {string | symbol} name */
function channel(name) {
  if (!channels.has(name)) channels.set(name, new Channel(name));
  return /** @type {Channel} */ (channels.get(name));
}

/** @param {string} name */
function tracingChannel(name) {
  const stages = ["start", "end", "asyncStart", "asyncEnd", "error"];
  const parts = Object.fromEntries(stages.map((stage) => [stage, channel(`tracing:${name}:${stage}`)]));

  /** @param {Function} traced @param {any} [context] @param {unknown} [receiver] @param {unknown[]} values */
  function traceSync(traced, context = {}, receiver, ...values) {
    parts.start.publish(context);
    try {
      return (context.result = traced.apply(receiver, values));
    } catch (error) {
      parts.error.publish(Object.assign(context, { error }));
      throw error;
    } finally {
      parts.end.publish(context);
    }
  }

  /** @param {Function} traced @param {any} [context] @param {unknown} [receiver] @param {unknown[]} values */
  async function tracePromise(traced, context = {}, receiver, ...values) {
    const pending = traceSync(traced, context, receiver, ...values);
    try {
      return (context.result = await pending);
    } catch (error) {
      parts.error.publish(Object.assign(context, { error }));
      throw error;
    } finally {
      parts.asyncStart.publish(context);
      parts.asyncEnd.publish(context);
    }
  }

  /** @param {"subscribe" | "unsubscribe"} verb @returns {(subscribers: Record<string, Subscriber>) => void} */
  const forEach = (verb) => (subscribers) =>
    stages.forEach((stage) => subscribers[stage] && parts[stage][verb](subscribers[stage]));

  return {
    ...parts,
    traceSync,
    tracePromise,
    subscribe: forEach("subscribe"),
    unsubscribe: forEach("unsubscribe"),
    get hasSubscribers() {
      return stages.some((stage) => parts[stage].hasSubscribers);
    },
  };
}

module.exports = {
  Channel,
  channel,
  tracingChannel,
  hasSubscribers: (/** @type {string} */ name) => channel(name).hasSubscribers,
  /** @param {string} name @param {Subscriber} subscriber */
  subscribe: (name, subscriber) => channel(name).subscribe(subscriber),
  /** @param {string} name @param {Subscriber} subscriber */
  unsubscribe: (name, subscriber) => channel(name).unsubscribe(subscriber),
};
