// Forwards OpenClaw's hooks to the rules gateway, and applies what it decides. See docs/upstream.md.

import { PATIENCE_MS, report } from "./gateway.js";
import { noteTurn } from "./trust.js";

/** @import { Api, Context, Fields, Prompt } from "./host.js" */

const OBSERVED = [
  "after_tool_call",
  "agent_end",
  "before_compaction",
  "after_compaction",
  "message_received",
  "message_sent",
  "session_start",
  "session_end",
];
const MODEL_FIELDS = ["modelOverride", "providerOverride"];
const PROMPT_FIELDS = [
  "systemPrompt",
  "prependContext",
  "appendContext",
  "prependSystemContext",
  "appendSystemContext",
];
/** OpenClaw skips most handlers that run late, so our own deadline must come first. */
const GATE = { timeoutMs: PATIENCE_MS + 5000 };
const LONGEST_QUESTION = 512;
const WITHHELD = "A message was withheld, because the rules gateway could not check it. OpenClaw's log says why.";

/** @param {Fields} payload @param {string[]} names */
const texts = (payload, names) =>
  Object.fromEntries(names.flatMap((name) => (typeof payload[name] === "string" ? [[name, payload[name]]] : [])));

/**
 * A rule about `write` is meant for edits too.
 * @param {unknown} hostTool
 */
const toolNames = (hostTool) => ({ toolName: hostTool === "edit" ? "write" : hostTool, hostTool });

/** @param {Api} api */
function guardTools(api) {
  api.on(
    "before_tool_call",
    async (event, context) => {
      const decision = await report(api, "before_tool_call", { ...event, ...toolNames(event.toolName) }, context);
      if (!decision.allow && !decision.ask) return { block: true, blockReason: decision.reason };
      const { params } = decision.payload;
      const requireApproval = {
        title: `Allow ${event.toolName}?`.slice(0, 80),
        description: `${decision.reason}\n${JSON.stringify(params)}`.slice(0, LONGEST_QUESTION),
        allowedDecisions: ["allow-once", "deny"],
      };
      return { ...(decision.changed && { params }), ...(decision.ask && { requireApproval }) };
    },
    GATE,
  );

  // OpenClaw's own tool_result_persist cannot wait for an answer. This can, and comes before the model reads.
  api.registerAgentToolResultMiddleware(
    async ({ toolName, toolCallId, isError = false, result }, context) => {
      const message = { role: "toolResult", content: result.content, isError };
      const payload = { ...toolNames(toolName), toolCallId, message };
      const decision = await report(api, "tool_result_persist", payload, context);
      if (decision.allow && !decision.changed) return undefined;
      const kept = decision.allow ? decision.payload.message : `The result was withheld: ${decision.reason}`;
      const content = /** @type {Fields | null} */ (kept)?.content ?? kept;
      // `details` often repeats the text, so it goes too.
      const parts = Array.isArray(content) ? content : [{ type: "text", text: String(content) }];
      return { result: { content: parts, details: {} } };
    },
    { runtimes: ["openclaw"] },
  );
}

/**
 * By run. The hooks that shape a turn cannot end it, so their denial waits here for the one that can.
 * @type {Map<string | undefined, string | undefined>}
 */
const denials = new Map();

/** @param {Api} api */
function guardTurns(api) {
  /** @param {string} name @param {Prompt} turn @param {Context} context */
  const judge = async (name, turn, context) => {
    noteTurn(turn, context);
    const decision = await report(api, name, turn, context);
    if (!decision.allow) denials.set(context.runId ?? context.sessionKey, decision.reason);
    return decision;
  };
  api.on(
    "before_model_resolve",
    async (turn, context) => texts((await judge("before_model_resolve", turn, context)).payload, MODEL_FIELDS),
    GATE,
  );
  api.on(
    "before_prompt_build",
    async (turn, context) => {
      const { payload, inject } = await judge("before_prompt_build", turn, context);
      const fields = texts(payload, PROMPT_FIELDS);
      const added = [fields.appendSystemContext, ...inject].filter(Boolean).join("\n\n");
      return { ...fields, ...(added && { appendSystemContext: added }) };
    },
    GATE,
  );
  api.on("before_agent_run", (turn, context) => {
    // Only now are the pending wakes among its messages.
    noteTurn(turn, context);
    const run = context.runId ?? context.sessionKey;
    const reason = denials.get(run);
    return denials.delete(run) ? { outcome: "block", reason, message: reason } : { outcome: "pass" };
  });
}

/** @param {Api} api */
function guardMessages(api) {
  api.on(
    "message_sending",
    async (event, context) => {
      const metadata = { channel: context.channelId, ...event.metadata };
      const decision = await report(api, "message_sending", { ...event, metadata }, context);
      if (decision.isUnreachable) return { content: WITHHELD };
      if (!decision.allow) return { cancel: true, cancelReason: decision.reason };
      return decision.changed ? texts(decision.payload, ["content"]) : undefined;
    },
    GATE,
  );
}

export default {
  id: "openclaw-rules",
  name: "Rules",
  /** @param {Api} api */
  register(api) {
    guardTools(api);
    guardTurns(api);
    guardMessages(api);
    for (const name of OBSERVED) {
      api.on(name, async (event, context) => {
        await report(api, name, { ...event, ...("toolName" in event && toolNames(event.toolName)) }, context);
      });
    }
  },
};
