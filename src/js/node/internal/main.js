// The first module to run. Rust calls what it exports. Every worker compiles it, so what can wait lives elsewhere.

const host = require("./host");
require("./globals");
const commonjs = require("./commonjs");

const { stringify } = JSON;

/** @typedef {Record<string, Function>} Functions */

/** @type {Functions | undefined} */
let functions;
/** @type {Promise<void> | undefined} */
let loading;
/** What the entry exports, as ESM and as CommonJS. @type {any[]} */
let entryExports = [];

/** @param {any} exported @returns {Functions} */
function functionsOf(exported) {
  /** @type {Functions} */
  const found = Object.create(null);
  for (const name of Object.keys(exported ?? {})) {
    const value = exported[name];
    if (typeof value === "function") found[name] = value;
  }
  if (typeof exported === "function") found.default ??= exported;
  return found;
}

async function loadEntry() {
  const { exported, pending, filename } = commonjs.open(host.entry());
  if (pending) await pending;
  // A file with imports may still assign to `module.exports`.
  functions = Object.assign(functionsOf(commonjs.moduleFor(filename).exports), functionsOf(exported));
  entryExports = [exported, commonjs.moduleFor(filename).exports];
  host.loaded();
}

/** @param {number} call @param {"load" | "threw"} kind @param {any} error */
function fail(call, kind, error) {
  const what = [require("./errors").summarize(error), ...takeNotes(call)].join("; ");
  host.fail(call, kind, what, String(error?.stack ?? ""));
}

/** @param {number} call @param {(functions: Functions) => void} work */
function whenLoaded(call, work) {
  if (functions) return work(functions);
  loading ??= loadEntry();
  loading.then(
    () => whenLoaded(call, work),
    (error) => fail(call, "load", error),
  );
}

/**
 * @param {number} call
 * @param {string[]} names the exports to try, in order
 * @param {() => object} makeArgument
 * @param {(value: unknown) => object} makeReply
 */
function run(call, names, makeArgument, makeReply) {
  whenLoaded(call, async (exported) => {
    const name = names.find((candidate) => candidate in exported);
    if (name === undefined) {
      const others = Object.keys(exported).map((other) => `\`${other}\``);
      const hint = others.length > 0 ? `it exports ${others.join(", ")}` : "it exports no function at all";
      return host.fail(call, "missing-export", `no function is exported as \`${names.join("` or `")}\`; ${hint}`, "");
    }
    try {
      const target = exported[name];
      host.finish(call, stringify(makeReply(await target(makeArgument()))));
    } catch (error) {
      fail(call, "threw", error);
    }
  });
}

/** @param {number} call */
function load(call) {
  whenLoaded(call, (exported) => host.finish(call, stringify({ functions: Object.keys(exported) })));
}

/** The payload fields that each running transform looked for in the wrong place. @type {Map<number, Set<string>>} */
const misreadFields = new Map();

// As the prototype of a transform's argument, this sees only the reads that miss.
const missWatcher = new Proxy(
  {},
  {
    get(target, key, argument) {
      if (typeof key === "string" && !(key in target) && Object.hasOwn(argument, "payload")) {
        if (Object.hasOwn(Object(argument.payload), key)) {
          const call = host.currentCall();
          if (host.isWaiting(call)) misreadFields.set(call, (misreadFields.get(call) ?? new Set()).add(key));
        }
      }
      return Reflect.get(target, key, argument);
    },
  },
);

/** @param {number} call */
function takeNotes(call) {
  const fields = misreadFields.get(call);
  if (!fields) return [];
  misreadFields.delete(call);
  return [...fields].map(
    (field) =>
      `the transform read \`${field}\` from its argument, but the payload is at \`ctx.payload\`: use \`ctx.payload.${field}\``,
  );
}

/** @param {number} call @param {string} requestJson @param {string} payloadJson @param {string} rawBody */
function transform(call, requestJson, payloadJson, rawBody) {
  const request = host.parseJson(requestJson);
  /** @type {unknown} */
  let url;
  run(
    call,
    request.export === null ? ["default", "transform"] : [request.export],
    () => ({
      __proto__: missWatcher,
      payload: host.parseJson(payloadJson),
      headers: request.headers,
      get url() {
        return (url ??= new (require("../web/url").URL)(request.url, "http://localhost"));
      },
      set url(value) {
        url = value;
      },
      path: request.path,
      rawBody,
    }),
    (value) => ({ value, notes: takeNotes(call) }),
  );
}

/** @param {unknown} message */
const messageText = (message) => (typeof message === "object" ? stringify(message) : String(message));

/** An array that reports what is pushed at once, so that it is known even if the worker is lost. @param {number} call */
function reportedMessages(call) {
  /** @type {unknown[]} */
  const messages = [];
  /** @param {unknown[]} items */
  const push = (...items) => {
    for (const item of items) host.message(call, messageText(item));
    return Array.prototype.push.apply(messages, items);
  };
  return Object.defineProperty(messages, "push", { value: push, writable: true, configurable: true });
}

/** A handler may return anything, such as a timer or a child process. @param {unknown} value */
function ifSerializable(value) {
  try {
    stringify(value);
    return value;
  } catch {
    return undefined;
  }
}

/** Gives a function that gives the event's context if it has changed since, without `cfg`. @param {{ context: any }} event */
function watchChanges(event) {
  const before = stringify({ ...event.context, cfg: undefined });
  return () => {
    const after = ifSerializable({ ...event.context, cfg: undefined });
    return stringify(after) === before ? undefined : after;
  };
}

/** @param {number} call @param {string} requestJson @param {string} contextJson */
function handle(call, requestJson, contextJson) {
  const request = host.parseJson(requestJson);
  const context = host.parseJson(contextJson);
  const event = {
    ...request.webhook,
    type: request.type,
    action: request.action,
    sessionKey: request.sessionKey,
    timestamp: new Date(request.timestamp),
    context,
    messages: reportedMessages(call),
  };
  // Rules call the context `payload`. Hidden, so that a handler that logs its event shows it once.
  Object.defineProperty(event, "payload", { value: context, writable: true, configurable: true });
  const changed = request.sharesContext ? watchChanges(event) : () => undefined;
  run(
    call,
    [request.export ?? "default"],
    () => event,
    (value) => ({
      value: ifSerializable(value),
      isLost: ifSerializable(value) !== value && !Number.isNaN(value),
      messages: [event.messages ?? []].flat().map(messageText),
      context: changed(),
      notes: takeNotes(call),
    }),
  );
}

/** @param {number} call @param {string} setupJson @param {string} requestJson */
function plugin(call, setupJson, requestJson) {
  whenLoaded(call, async () => {
    try {
      const [setup, request] = [host.parseJson(setupJson), host.parseJson(requestJson)];
      const reply = await require("./plugin").invoke(entryExports, setup, request);
      host.finish(call, stringify({ ...reply, value: ifSerializable(Reflect.get(reply, "value")) }));
    } catch (error) {
      fail(call, "threw", error);
    }
  });
}

/** @param {unknown} error */
function uncaughtException(error) {
  if (require("../process").emit("uncaughtException", error, "uncaughtException")) return;
  fail(host.currentCall(), functions ? "threw" : "load", error);
}

/** @param {unknown} reason @param {Promise<unknown>} promise */
function unhandledRejection(reason, promise) {
  if (require("../process").emit("unhandledRejection", reason, promise)) return;
  host.log("error", `unhandled rejection: ${require("./inspect").inspect(reason)}`);
}

module.exports = {
  load,
  transform,
  handle,
  plugin,
  watchChanges,
  uncaughtException,
  unhandledRejection,
  namedExports: commonjs.namedExports,
  fillImportMeta: commonjs.fillImportMeta,
};
