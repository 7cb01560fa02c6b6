// The `api` that a plugin registers with.

const console = require("../console");
const path = require("../path");

/** @typedef {{ id: string, config: any, pluginConfig: any, source: string, rootDir: string, stateDir: string, workspaceDir: string }} Setup */
/** @typedef {{ events: string[], priority: number, matcher: string[], timeoutMs?: number, isInternal: boolean, name?: string, description?: string, handler: Function }} Hook */
/** @typedef {{ hooks: Hook[], tools: any[], commands: any[], services: any[], unused: Set<string>, name?: string, description?: string }} Registry */

/** The release of OpenClaw whose API this follows. */
const VERSION = "2026.9.6";

/** What OpenClaw can be given and we have no use for, each without its `register`. */
const UNUSED = `AgentEventSubscription AgentHarness AutoEnableProbe BoardWidgetContentKind Channel Cli CliBackend
  CodexAppServerExtensionFactory CompactionProvider ConfigMigration ContextEngine ControlUiDescriptor DecisionProvider
  DetachedTaskRuntime EmbeddingProvider GatewayAccessPolicy GatewayDiscoveryService GatewayMethod HostedMediaResolver
  HttpHandler HttpRoute ImageGenerationProvider InteractiveHandler McpServerConnectionResolver MediaUnderstandingProvider
  MemoryCapability MemoryCorpusSupplement MemoryPromptPreparation MemoryPromptSection MemoryPromptSupplement
  MigrationProvider ModelCatalogProvider MusicGenerationProvider NodeCliFeature NodeHostCommand NodeInvokePolicy Provider
  RealtimeTranscriptionProvider RealtimeVoiceProvider Reload RuntimeLifecycle SecurityAuditCollector SessionAction
  SessionCatalog SessionExtension SessionSchedulerJob SpeechProvider TextTransforms ToolMetadata TranscriptSourceProvider
  VideoGenerationProvider WebFetchProvider WebSearchProvider WidgetPresenter WorkerProvider`.split(/\s+/);

/** Before every ordinary hook. */
const POLICY_PRIORITY = 1e9;

const { debug, info, warn, error } = console;
const logger = { debug, info, warn, error };

/** @param {Registry} registry */
function registrars(registry) {
  /** @param {string | string[]} events @param {Function} handler @param {any} options @param {boolean} isInternal */
  function listen(events, handler, options, isInternal = false) {
    if (typeof handler !== "function") throw new TypeError(`the handler for ${events} is not a function`);
    const { priority = 0, matcher = [], timeoutMs, name, description } = options ?? {};
    const tools = [matcher].flat();
    if (tools.some((tool) => typeof tool !== "string")) throw new TypeError("`matcher` is a list of tool names");
    const when = { events: [events].flat(), priority: Math.round(priority), matcher: tools };
    registry.hooks.push({ ...when, timeoutMs, isInternal, name, description, handler });
  }

  return {
    /** @param {string} name @param {Function} handler @param {any} [options] */
    on: (name, handler, options) => listen(name, handler, options),
    /** @param {string | string[]} events @param {Function} handler @param {any} [options] */
    registerHook: (events, handler, options) => listen(events, handler, options, true),
    /** @param {any} policy */
    registerTrustedToolPolicy(policy) {
      /** @param {unknown} event @param {unknown} context */
      async function decide(event, context) {
        const decision = await policy.evaluate(event, context);
        return decision?.allow === false ? { block: true, blockReason: decision.reason } : decision;
      }
      listen("before_tool_call", decide, { priority: POLICY_PRIORITY, matcher: policy.matcher });
    },
    /** @param {Function} middleware @param {any} [options] */
    registerAgentToolResultMiddleware(middleware, options) {
      /** @param {any} event @param {unknown} context */
      async function change({ message, params, ...call }, context) {
        const given = { ...call, args: params ?? {}, isError: message.isError, result: { content: message.content } };
        const { result } = (await middleware(given, context)) ?? given;
        return { message: { ...message, content: result.content } };
      }
      listen("tool_result_persist", change, { priority: POLICY_PRIORITY, matcher: options?.matcher });
    },
    /** @param {any} command */
    registerCommand(command) {
      if (typeof command?.name !== "string" || typeof command.handler !== "function")
        throw new TypeError("a command needs `name` and `handler`");
      registry.commands.push(command);
    },
    /** @param {any} service */
    registerService: (service) => void registry.services.push(service),
  };
}

/** @param {Setup} setup @param {Registry} registry */
function createApi({ id, config, pluginConfig, source, rootDir, stateDir, workspaceDir }, registry) {
  /** What it gives back unsubscribes. @param {string} name */
  const unused = (name) => () => (registry.unused.add(name), () => {});
  /** @param {string[]} names */
  const allUnused = (...names) =>
    Object.fromEntries(names.map((name) => [`register${name}`, unused(`register${name}`)]));

  return {
    id,
    name: registry.name ?? id,
    source,
    rootDir,
    config,
    pluginConfig,
    registrationMode: "full",
    logger,
    /** @param {string} given */
    resolvePath: (given) => path.resolve(given.replace(/^~(?=\/|$)/, require("../os").homedir())),
    ...registrars(registry),
    /** @param {any} tool a tool, or a function that makes one or several @param {any} [options] */
    registerTool(tool, options) {
      const factory = typeof tool === "function" ? tool : undefined;
      const made = factory ? factory({ config, runtimeConfig: config, workspaceDir }) : tool;
      for (const each of [made ?? []].flat()) {
        if (typeof each?.name !== "string" || typeof each.execute !== "function")
          throw new TypeError("a tool needs `name` and `execute`");
        registry.tools.push({ tool: each, factory, optional: Boolean(options?.optional) });
      }
    },
    ...allUnused(...UNUSED),
    onConversationBindingResolved: unused("onConversationBindingResolved"),
    lifecycle: allUnused("RuntimeLifecycle"),
    agent: { events: allUnused("AgentEventSubscription") },
    session: {
      state: allUnused("SessionExtension"),
      workflow: allUnused("SessionSchedulerJob"),
      controls: allUnused("SessionAction", "ControlUiDescriptor"),
    },
    runtime: {
      version: VERSION,
      config: { current: () => config, loadConfig: () => config },
      state: { resolveStateDir: () => stateDir },
      logging: { getChildLogger: () => logger, shouldLogVerbose: () => false },
      events: {
        onAgentEvent: unused("runtime.events.onAgentEvent"),
        onSessionTranscriptUpdate: unused("runtime.events.onSessionTranscriptUpdate"),
      },
    },
  };
}

module.exports = { createApi, logger };
