// The part of OpenClaw's plugin API that this plugin uses, so that checking it needs no OpenClaw.

export type Fields = Record<string, unknown>;

export interface Context {
  agentId?: string;
  sessionKey?: string;
  trigger?: string;
  runId?: string;
  channelId?: string;
  inputProvenance?: { sourceSessionKey?: string; sourceTool?: string };
}

export interface Prompt {
  prompt: string;
  messages?: { role?: string; content?: unknown }[];
}

export interface ToolResult {
  toolName: string;
  toolCallId: string;
  isError?: boolean;
  result: { content: unknown[]; details?: unknown };
}

interface Events {
  before_model_resolve: Prompt;
  before_prompt_build: Prompt;
  before_agent_run: Prompt;
  before_tool_call: { toolName: string; params: Fields };
  message_sending: { content: string; metadata?: Fields };
}

export interface Api {
  pluginConfig?: { url?: string; token?: string };
  logger: { warn(message: string): void };
  on<Name extends string>(
    name: Name,
    handler: (event: Name extends keyof Events ? Events[Name] : Fields, context: Context) => unknown,
    options?: { timeoutMs?: number; priority?: number },
  ): void;
  registerAgentToolResultMiddleware(
    handler: (event: ToolResult, context: Context) => Promise<Pick<ToolResult, "result"> | undefined>,
    options: { runtimes: string[] },
  ): void;
}
