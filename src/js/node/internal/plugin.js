// The `api` that a plugin registers with, and the calls that reach what it registered.

const console = require("../console");
const { AbortController } = require("../web/events");

/** @typedef {{ id: string, config: any, pluginConfig: any, source: string }} Setup */
/** @typedef {{ events: string[], priority: number, matcher: string[], timeoutMs?: number, isInternal: boolean, name?: string, description?: string, handler: Function }} Hook */
/** @typedef {{ hooks: Hook[], tools: any[], commands: any[], name?: string, description?: string }} Registry */

/** @type {Promise<Registry> | undefined} */
let registering;

/** @param {string} what @returns {never} */
function missing(what) {
  throw new Error(`${what} is not part of the plugin API that this gateway provides`);
}

/** An object whose unknown members name themselves when used. @template {object} T @param {T} known @param {string} path @returns {T} */
function namingWhatIsMissing(known, path) {
  return new Proxy(known, {
    get(target, key) {
      if (typeof key === "symbol" || key in target || key === "then" || key === "toJSON")
        return Reflect.get(target, key);
      return namingWhatIsMissing(() => missing(`${path}.${key}`), `${path}.${key}`);
    },
  });
}

/** @param {Setup} setup @param {Registry} registry */
function createApi({ id, config, pluginConfig, source }, registry) {
  /** @param {string | string[]} events @param {Function} handler @param {any} options @param {boolean} isInternal */
  const listen = (events, handler, options, isInternal) => {
    if (typeof handler !== "function") throw new TypeError(`the handler for ${events} is not a function`);
    const { priority = 0, matcher = [], timeoutMs, name, description } = options ?? {};
    const tools = [matcher].flat();
    if (tools.some((tool) => typeof tool !== "string")) throw new TypeError("`matcher` is a list of tool names");
    const when = { events: [events].flat(), priority: Math.round(priority), matcher: tools };
    registry.hooks.push({ ...when, timeoutMs, isInternal, name, description, handler });
  };
  const { debug, info, warn, error } = console;
  const api = {
    id,
    name: registry.name ?? id,
    source,
    config,
    pluginConfig,
    registrationMode: "full",
    logger: { debug, info, warn, error },
    /** @param {string} path */
    resolvePath: (path) => require("../path").resolve(path.replace(/^~(?=\/|$)/, require("../os").homedir())),
    /** @param {string} name @param {Function} handler @param {any} [options] */
    on: (name, handler, options) => listen(name, handler, options, false),
    /** @param {string | string[]} events @param {Function} handler @param {any} [options] */
    registerHook: (events, handler, options) => listen(events, handler, options, true),
    /** @param {any} tool a tool, or a function that makes one or several @param {any} [options] */
    registerTool(tool, options) {
      const factory = typeof tool === "function" ? tool : undefined;
      const made = factory ? factory({ config }) : tool;
      for (const each of [made ?? []].flat()) {
        if (typeof each?.name !== "string" || typeof each.execute !== "function")
          throw new TypeError("a tool needs `name` and `execute`");
        registry.tools.push({ tool: each, factory, optional: Boolean(options?.optional) });
      }
    },
    /** @param {any} command */
    registerCommand(command) {
      if (typeof command?.name !== "string" || typeof command.handler !== "function")
        throw new TypeError("a command needs `name` and `handler`");
      registry.commands.push(command);
    },
  };
  return namingWhatIsMissing(api, "api");
}

/** @param {any[]} exported what the entry exports, as ESM and as CommonJS @param {Setup} setup */
async function register(exported, setup) {
  const candidates = exported.flatMap((module) => [module?.default, module]);
  const entry = candidates.find(
    (each) => typeof each === "function" || typeof (each?.register ?? each?.activate) === "function",
  );
  if (!entry) throw new Error("a plugin exports `register(api)`, `{ id, register }` or `definePluginEntry({ ... })`");
  const isObject = typeof entry !== "function";
  /** @type {Registry} */
  const registry = {
    hooks: [],
    tools: [],
    commands: [],
    ...(isObject && { name: entry.name, description: entry.description }),
  };
  await (isObject ? (entry.register ?? entry.activate) : entry).call(entry, createApi(setup, registry));
  return registry;
}

/** @param {Registry} registry */
function describe({ hooks, tools, commands, name, description }) {
  return {
    name,
    description,
    hooks: hooks.map((hook, index) => ({ ...hook, handler: undefined, index })),
    tools: tools.map(({ tool, optional }) => ({
      name: tool.name,
      description: tool.description ?? "",
      parameters: tool.parameters,
      optional,
    })),
    commands: commands.map((command) => command.name.replace(/^\//, "").toLowerCase()),
  };
}

/** @param {Registry} registry @param {any} request @param {Setup} setup @returns {Promise<object>} */
async function perform(registry, request, { config }) {
  if (request.verb === "describe") return { value: describe(registry) };
  if (request.verb === "command")
    return { value: await registry.commands[request.index].handler({ ...request.context, config }) };
  if (request.verb === "tool") {
    const { tool, factory } = registry.tools[request.index];
    // A factory's tool may close over the session that it is made for.
    const fresh = [factory?.({ ...request.context, config }) ?? []].flat().find((each) => each.name === tool.name);
    return { value: await (fresh ?? tool).execute(request.toolCallId, request.params, new AbortController().signal) };
  }
  const { handler, isInternal } = registry.hooks[request.index];
  if (!isInternal) return { value: await handler(request.payload, request.context) };
  const { type, action, sessionKey, timestamp } = request.event;
  const context = request.hasConfig ? { ...request.payload, cfg: config } : request.payload;
  const event = { type, action, sessionKey, timestamp: new Date(timestamp), context, messages: [] };
  await handler(event);
  return { messages: event.messages.map(String), bootstrapFiles: event.context.bootstrapFiles };
}

/** Each worker registers the plugin once, at its first call. @param {any[]} exported @param {Setup} setup @param {any} request */
async function invoke(exported, setup, request) {
  registering ??= register(exported, setup);
  return perform(await registering, request, setup);
}

module.exports = { invoke };
