// The calls that reach what a plugin has registered.

const { createApi, logger } = require("./plugin-api");
const { summarize } = require("./errors");
const { watchChanges } = require("./main");
const { AbortController } = require("../web/events");
const { setTimeout, clearTimeout } = require("../timers");

/** @typedef {import("./plugin-api").Setup} Setup */
/** @typedef {import("./plugin-api").Registry} Registry */

/** A service may never return from `start`, and hooks do not wait for it for longer. */
const SERVICE_WAIT_MS = 3000;

/** @type {Promise<Registry> | undefined} */
let registering;
/** Set once in a worker, so that services neither start twice nor after their stop. @type {Promise<unknown> | undefined} */
let starting;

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
    services: [],
    unused: new Set(),
    ...(isObject && { name: entry.name, description: entry.description }),
  };
  await (isObject ? (entry.register ?? entry.activate) : entry).call(entry, createApi(setup, registry));
  return registry;
}

/** @param {Registry} registry */
function describe({ hooks, tools, commands, services, unused, name, description }) {
  return {
    services: services.map((service) => String(service?.id)),
    unused: [...unused],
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

/** One that fails is logged, and the others go on. @param {any[]} services @param {"start" | "stop"} verb @param {Setup} setup */
async function tell(services, verb, { config, stateDir, workspaceDir }) {
  for (const service of services) {
    const report = (/** @type {unknown} */ error) =>
      logger.error(`the service ${service?.id} failed: ${summarize(error)}`);
    const serviceHealth = { reportFailure: report, clearFailure() {} };
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, SERVICE_WAIT_MS);
      const run = async () => service[verb]?.({ config, stateDir, workspaceDir, logger, serviceHealth });
      run()
        .catch(report)
        .then(() => resolve(clearTimeout(timer)));
    });
  }
}

/** @param {Registry} registry @param {any} request @param {Setup} setup @returns {Promise<object>} */
async function perform(registry, request, setup) {
  const { config } = setup;
  if (request.verb === "describe") return { value: describe(registry) };
  if (request.verb === "stop") {
    const started = starting;
    starting = Promise.resolve();
    if (started) await started.then(() => tell(registry.services.toReversed(), "stop", setup));
    return {};
  }
  if (request.runsServices) await (starting ??= tell(registry.services, "start", setup));
  if (request.verb === "start") return {};
  if (request.verb === "command")
    return { value: await registry.commands[request.index].handler({ ...request.context, config }) };
  if (request.verb === "tool") {
    const { tool, factory } = registry.tools[request.index];
    // A factory's tool may close over the session that it is made for.
    const fresh = [factory?.({ ...request.context, config, runtimeConfig: config }) ?? []]
      .flat()
      .find((each) => each.name === tool.name);
    return { value: await (fresh ?? tool).execute(request.toolCallId, request.params, new AbortController().signal) };
  }
  const { handler, isInternal } = registry.hooks[request.index];
  if (!isInternal) {
    const ctx = request.event.type.startsWith("gateway_") ? { ...request.context, config } : request.context;
    return { value: await handler(request.payload, ctx) };
  }
  const { type, action, sessionKey, timestamp } = request.event;
  const context = request.hasConfig ? { ...request.payload, cfg: config } : request.payload;
  const event = { type, action, sessionKey, timestamp: new Date(timestamp), context, messages: [] };
  const changed = watchChanges(event);
  await handler(event);
  return { messages: event.messages.map(String), context: changed() };
}

/** Each worker registers the plugin once, at its first call. @param {any[]} exported @param {Setup} setup @param {any} request */
async function invoke(exported, setup, request) {
  registering ??= register(exported, setup);
  return perform(await registering, request, setup);
}

module.exports = { invoke };
