// The two remote services: a model behind OpenAI's chat completions, and Telegram.

import { setTimeout as sleep } from "node:timers/promises";

export const OWNER = 1000001;
export const GROUP = -1002000002;

const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text).join("\n") : (content ?? "");

function sendJson(response, body) {
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));
}

/** `model.reply(call)` gives a text or `{ tool, args }`. A promise that never settles holds the call. */
export async function mockModel(scene) {
  const model = { calls: [], reply: () => "NO_REPLY" };
  const url = await scene.serve(async (_path, request, response) => {
    const { messages = [] } = request;
    const fresh = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
    const said = (role, among) => among.flatMap((message) => (message.role === role ? textOf(message) : [])).join("\n");
    const call = {
      model: request.model,
      everything: messages.map(textOf).join("\n"),
      asked: said("user", messages),
      toolResult: said("tool", fresh),
    };
    model.calls.push(call);
    const reply = await model.reply(call);
    const invocation = reply.tool && { name: reply.tool, arguments: JSON.stringify(reply.args) };
    const toolCall = { index: 0, id: `call${model.calls.length}`, type: "function", function: invocation };
    const message = { role: "assistant", ...(invocation ? { tool_calls: [toolCall] } : { content: reply }) };
    const end = { index: 0, finish_reason: invocation ? "tool_calls" : "stop" };
    const head = { id: "c1", created: 1, model: request.model };
    const usage = { prompt_tokens: 10, completion_tokens: 2, total_tokens: 12 };
    if (!request.stream) return sendJson(response, { ...head, choices: [{ ...end, message }], usage });
    const chunks = [{ choices: [{ index: 0, delta: message }] }, { choices: [{ ...end, delta: {} }], usage }];
    const events = [...chunks.map((chunk) => JSON.stringify({ ...head, ...chunk })), "[DONE]"];
    response.setHeader("content-type", "text/event-stream").end(events.map((data) => `data: ${data}\n\n`).join(""));
  });
  const models = ["main", "other", "beat"].map((id) => ({ id, name: id, contextWindow: 1_000_000, maxTokens: 1024 }));
  model.providers = { mock: { baseUrl: `${url}/v1`, apiKey: "mock-key", api: "openai-completions", models } };
  return model;
}

/** `chat.sent` is what the bot said, `chat.write(text)` is the owner's message, and `writeInGroup` one in a group. */
export async function mockChat(scene) {
  const updates = [];
  const chat = { sent: [] };
  const where = { id: OWNER, type: "private" };
  const writer = (place) => (text) => {
    const [id, date] = [updates.length + 1, Math.floor(Date.now() / 1000)];
    const from = { id: OWNER, is_bot: false, first_name: "Ada" };
    updates.push({ update_id: id, message: { message_id: id, date, from, chat: place, text } });
  };
  chat.write = writer(where);
  chat.writeInGroup = writer({ id: GROUP, type: "supergroup", title: "Potters" });
  const methods = {
    getMe: () => ({ id: 1, is_bot: true, first_name: "Mock", username: "mock_bot" }),
    sendMessage: ({ text }) => ({ message_id: chat.sent.push(text), date: 0, chat: where }),
    getUpdates: async ({ offset = 0 }) => {
      await sleep(500);
      return updates.filter((update) => update.update_id >= offset);
    },
  };
  const apiRoot = await scene.serve(async (path, request, response) => {
    sendJson(response, { ok: true, result: (await methods[path.split("/").pop()]?.(request)) ?? true });
  });
  chat.channels = { telegram: { botToken: "1:mock-bot-token", apiRoot, allowFrom: [String(OWNER)] } };
  return chat;
}
