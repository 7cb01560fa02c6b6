// Types for authors of hook handlers, transforms and plugins. Import them with `import type`: this file has no code.

type Awaitable<T> = T | Promise<T>;

/** The content of openclaw.json. A hook finds its own options in `hooks.internal.entries`. */
export interface Config {
  hooks?: { internal?: { entries?: Record<string, Record<string, unknown> | undefined> } };
  [section: string]: unknown;
}

// Directory hooks

export interface SessionEntry {
  sessionId: string;
  /** The transcript: JSON lines, of which the messages are `{ type: "message", message: { role, content } }`. */
  sessionFile: string;
}

export interface BootstrapFile {
  name?: string;
  path: string;
  content?: string;
  missing?: boolean;
}

interface SessionEnd {
  agentId: string;
  workspaceDir: string;
  sessionEntry: SessionEntry;
  /** What the user and the agent said, without commands and tool output. */
  transcript: { role: "user" | "assistant"; text: string }[];
}

interface Command {
  commandSource: string;
  senderId?: string;
}

interface Compaction {
  sessionId: string;
  messageCount: number;
  tokenCount: number;
}

interface Stopping {
  reason: string;
  restartExpectedMs?: number | null;
}

interface Received {
  from: string;
  content: string;
  channelId: string;
  timestamp: number;
  accountId: string;
  isGroup: boolean;
  conversationId: string;
  messageId: string;
  metadata: { senderId?: string; senderName?: string; [key: string]: unknown };
}

interface Prepared extends Received {
  body: string;
  bodyForAgent: string;
}

interface Sent {
  to?: string;
  content: string;
  success: boolean;
  error?: string;
  channelId: string;
  accountId: string;
  conversationId: string;
  messageId?: string;
}

/** Each event's `context`. */
export interface HookContexts {
  "command:new": Command & SessionEnd & { previousSessionEntry?: SessionEntry };
  "command:reset": HookContexts["command:new"];
  "command:stop": Command & { sessionEntry: SessionEntry; sessionId: string };
  "session:auto-reset": SessionEnd & { reason: "daily" | "idle"; nextSessionId: string };
  "session:compact:before": Compaction;
  "session:compact:after": Compaction & {
    compactedCount: number;
    summaryLength: number;
    tokensBefore: number;
    tokensAfter: number;
  };
  "session:patch": { sessionEntry: SessionEntry; patch: Record<string, unknown> };
  "agent:bootstrap": {
    agentId: string;
    workspaceDir: string;
    sessionKey: string;
    sessionId: string;
    /** Change this list, or replace it, to change what the model is given. */
    bootstrapFiles: BootstrapFile[];
  };
  "gateway:startup": { workspaceDir: string; agents: { id: string; workspaceDir: string }[] };
  "gateway:shutdown": Stopping;
  "gateway:pre-restart": Stopping;
  "message:received": Received;
  "message:transcribed": Prepared & { transcript: string };
  "message:preprocessed": Prepared & { transcript?: string };
  "message:sent": Sent;
}

export type HookEventName = keyof HookContexts;

/** The events whose context has `cfg`. */
type EventWithConfig =
  | "command:new"
  | "command:reset"
  | "session:auto-reset"
  | "session:patch"
  | "agent:bootstrap"
  | "gateway:startup"
  | "message:preprocessed"
  | "message:transcribed";

/** One of the named events. Testing `type` and `action` narrows `context`. */
export type HookEvent<Name extends HookEventName = HookEventName> = Name extends `${infer Type}:${infer Action}`
  ? {
      type: Type;
      action: Action;
      sessionKey: string;
      timestamp: Date;
      context: HookContexts[Name] & (Name extends EventWithConfig ? { cfg: Config } : unknown);
      /** Lines pushed here reach the chat after /new and /reset, and around compaction. */
      messages: string[];
    }
  : never;

export type HookHandler<Name extends HookEventName = HookEventName> = (event: HookEvent<Name>) => Awaitable<void>;

// Transforms

export interface TransformContext<Payload = Record<string, unknown>> {
  payload: Payload;
  /** By lower-case name. */
  headers: Record<string, string | undefined>;
  url: URL;
  /** The path under `hooks.path`. */
  path: string;
  rawBody: string;
}

/** Fields that replace those of the rule's `agent` or `wake` action. */
export interface TransformResult {
  kind?: "agent" | "wake";
  /** For an agent run. */
  message?: string;
  /** For a wake. */
  text?: string;
  mode?: "now" | "next-heartbeat";
  name?: string;
  agentId?: string;
  sessionKey?: string;
  /** `static` says that the sender had no say in `sessionKey`, so it needs no `hooks.allowRequestSessionKey`. */
  sessionKeySource?: "static" | "templated";
  sessionMode?: "isolated" | "persistent";
  wakeMode?: "now" | "next-heartbeat";
  model?: string;
  thinking?: "off" | "minimal" | "low" | "medium" | "high";
  timeoutSeconds?: number;
  deliver?: boolean;
  channel?: string;
  to?: string;
  allowUnsafeExternalContent?: boolean;
}

/** Returning `null` drops the request. Returning nothing keeps the action as it is written. */
export type Transform<Payload = Record<string, unknown>> = (
  context: TransformContext<Payload>,
) => Awaitable<TransformResult | null | undefined | void>;

// Plugins

export interface TextPart {
  type: "text";
  text: string;
}

export interface Message {
  role: string;
  content: (TextPart | { type: "toolCall"; id: string; name: string; arguments: unknown })[];
}

interface ModelRun {
  runId: string;
  sessionId: string;
  provider: string;
  model: string;
}

export interface ToolResultMessage {
  role: string;
  content: TextPart[];
  isError: boolean;
}

interface ToolCall {
  toolName: string;
  params: Record<string, unknown>;
  toolCallId: string;
}

interface PluginCompaction {
  messageCount: number;
  tokenCount: number;
}

/** What each plugin hook is given. */
export interface PluginEvents {
  before_dispatch: Received & { body: string; channel: string };
  before_agent_run: { prompt: string; systemPrompt: string; messages: Message[] };
  llm_input: ModelRun & { prompt: string; systemPrompt: string; historyMessages: Message[] };
  llm_output: ModelRun & { assistantTexts: string[]; usage: { input: number; output: number; total: number } };
  model_call_started: ModelRun & { callId: string };
  model_call_ended: ModelRun & { callId: string; durationMs: number; outcome: "completed" | "error" };
  reply_payload_sending: { payload: { text: string }; kind: "final"; channel: string };
  before_reset: { reason: string; sessionFile: string; messages: Message[] };
  before_model_resolve: { prompt: string };
  before_prompt_build: { prompt: string; messages: Message[] };
  before_tool_call: ToolCall;
  after_tool_call: ToolCall & { result?: unknown; error?: string; durationMs: number };
  tool_result_persist: { toolName: string; toolCallId: string; message: ToolResultMessage };
  agent_end: { messages: Message[]; success: boolean; error?: string; durationMs: number };
  before_compaction: PluginCompaction;
  after_compaction: PluginCompaction & { compactedCount: number };
  message_received: Received & { senderId?: string };
  message_sending: { to?: string; content: string; metadata: { channel: string } };
  message_sent: Sent;
  gateway_start: HookContexts["gateway:startup"];
  gateway_stop: Stopping;
  session_start: { sessionId: string; sessionKey: string };
  session_end: { sessionId: string; sessionKey: string; messageCount: number; reason: string };
}

/** What a handler of a gate may return. The results of the other hooks are ignored. */
export interface PluginResults {
  before_dispatch: { handled: boolean; text?: string };
  before_agent_run: { outcome: "pass" } | { outcome: "block"; reason: string; message?: string };
  reply_payload_sending: { payload?: { text: string }; cancel?: boolean; reason?: string };
  before_model_resolve: { modelOverride?: string; providerOverride?: string };
  before_prompt_build: {
    systemPrompt?: string;
    prependContext?: string;
    appendContext?: string;
    prependSystemContext?: string;
    appendSystemContext?: string;
  };
  before_tool_call: {
    params?: Record<string, unknown>;
    block?: boolean;
    blockReason?: string;
    requireApproval?: { title: string; description?: string; timeoutMs?: number };
  };
  tool_result_persist: { message?: ToolResultMessage };
  message_sending: { content?: string; cancel?: boolean; cancelReason?: string };
}

export interface PluginContext {
  agentId?: string;
  sessionKey?: string;
  sessionId?: string;
  runId?: string;
  workspaceDir?: string;
  trigger?: string;
  modelProviderId?: string;
  modelId?: string;
  channelId?: string;
  senderId?: string;
}

export type PluginHandler<Name extends keyof PluginEvents> = (
  event: PluginEvents[Name],
  context: PluginContext,
) => Awaitable<(Name extends keyof PluginResults ? PluginResults[Name] : never) | undefined | void>;

export interface PluginTool<Params> {
  name: string;
  description: string;
  /** A JSON Schema of the arguments. */
  parameters: object;
  execute(toolCallId: string, params: Params): Awaitable<{ content: TextPart[] }>;
}

export interface PluginCommand {
  /** Without the slash. */
  name: string;
  description: string;
  acceptsArgs?: boolean;
  handler(context: { args?: string; channel: string; senderId?: string }): Awaitable<{ text: string }>;
}

export interface PluginApi<Options = Record<string, unknown>> {
  id: string;
  config: Config;
  /** `plugins.entries.ID.config`. */
  pluginConfig: Options;
  logger: Record<"debug" | "info" | "warn" | "error", (message: string) => void>;
  /** A higher `priority` runs first. `matcher` names the tools that the handler is for. */
  on<Name extends keyof PluginEvents>(
    name: Name,
    handler: PluginHandler<Name>,
    options?: { priority?: number; matcher?: string | string[]; timeoutMs?: number },
  ): void;
  registerHook<Name extends HookEventName>(
    events: Name | Name[],
    handler: HookHandler<Name>,
    options?: { name?: string; description?: string },
  ): void;
  registerTool<Params = Record<string, unknown>>(tool: PluginTool<Params>): void;
  registerCommand(command: PluginCommand): void;
  registerService(service: { id: string; start(): Awaitable<void>; stop?(): Awaitable<void> }): void;
}

export interface Plugin<Options = Record<string, unknown>> {
  id: string;
  name?: string;
  description?: string;
  register(api: PluginApi<Options>): Awaitable<void>;
}
