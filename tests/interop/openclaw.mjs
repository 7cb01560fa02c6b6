// In front of a real OpenClaw: nothing is lost on the way to it, and our gates guard it.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { OWNER, mockChat, mockModel } from "./mocks.mjs";
import { ADMIN_TOKEN, freePort, passed, post, until } from "./scene.mjs";

const ITS_HOOK_TOKEN = "upstream-hook-token-0123456789abcdef";
const SECRET = "github-secret-5f1d9c3b7a";
const PLUGIN = path.join(import.meta.dirname, "../../integrations/openclaw-plugin");
const [DELIVERIES, KILL_AT, WAKES] = [100, 40, 60];

const rules = (port) => `
settings:
  upstream: { url: "http://127.0.0.1:${port}/hooks", token: ${ITS_HOOK_TOKEN} }
endpoints:
  run: { verify: &signed { scheme: github, secret: ${SECRET} } }
  tell: { verify: *signed }
  note: { verify: *signed }
rules:
  - match: { path: run }
    actions: [agent: { message: "{{text}}", deliver: false }]
  - match: { path: tell }
    actions: [agent: { message: "{{text}}", channel: telegram, to: "${OWNER}" }]
  - match: { path: note }
    actions: [wake: { text: "Note: {{text}}" }]

  - match:
      event: before_tool_call
      payload: { toolName: exec, params.command: { contains: forbidden } }
      when: event.trust == "external"
    actions: [block: Not after outside text.]
  - match: { event: before_tool_call, payload: { params.command: { contains: doubtful } } }
    actions: [ask: Really?]
  - match: { event: before_tool_call, payload: { params.command: touch draft } }
    actions: [set: { params.command: touch rewritten }]
  - match: { event: tool_result_persist }
    actions: [redact: { field: message.content, regex: 'pin-\\d+' }]
  - match: { event: message_sending }
    actions: [redact: { field: content, regex: 'pin-\\d+', with: hidden }]
  - match: { event: before_prompt_build }
    actions: [inject: { text: The kiln is at cone six. }]
  - match: { event: before_model_resolve, payload: { prompt: { contains: needs-other-model } } }
    actions: [set: { modelOverride: other }]
  - match: { event: before_prompt_build, payload: { prompt: { contains: unwelcome-turn } } }
    actions: [block: Not this turn.]
`;

function realOpenClaw(scene, port, { gateway, model, chat }) {
  const config = { url: gateway.url, token: ADMIN_TOKEN };
  const execApprovals = { enabled: true, approvers: [String(OWNER)] };
  const openclaw = scene.openclaw(port);
  openclaw.write("workspace/AGENTS.md", "You are a test.\n");
  openclaw.configure({
    models: { providers: model.providers },
    agents: {
      defaults: {
        workspace: openclaw.path("workspace"),
        model: { primary: "mock/main" },
        heartbeat: { every: "30m", target: "none", model: "mock/beat" },
      },
    },
    channels: { telegram: { ...chat.channels.telegram, dmPolicy: "allowlist", execApprovals } },
    hooks: { enabled: true, token: ITS_HOOK_TOKEN },
    plugins: {
      load: { paths: [PLUGIN] },
      entries: { "openclaw-rules": { enabled: true, hooks: { allowConversationAccess: true }, config } },
    },
  });
  return openclaw;
}

async function deliver(gateway, endpoint, text) {
  const body = JSON.stringify({ text });
  const signature = `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`;
  const headers = { "x-hub-signature-256": signature, "x-github-event": "push", "x-github-delivery": text };
  assert.equal((await post(`${gateway.url}/hooks/${endpoint}`, body, headers)).status, 200);
}

const numbered = (word, count) => Array.from({ length: count }, (_, index) => `${word}-${1001 + index}`);

/** Has the model run a command in the turn that `start(marker)` causes, and gives the result that it reads. */
async function execute(model, command, start) {
  const marker = `task-${model.calls.length}-end`;
  let hasCalled = false;
  let result;
  model.reply = (call) => {
    if (!call.asked.includes(marker)) return "NO_REPLY";
    if (hasCalled) result ||= call.toolResult;
    const reply = hasCalled ? "Done." : { tool: "exec", args: { command } };
    hasCalled = true;
    return reply;
  };
  await start(marker);
  return until(`the result of \`${command}\``, () => result, 240);
}

async function startNewSession(chat) {
  const before = chat.sent.length;
  chat.write("/new");
  await until("a new session", () => chat.sent.slice(before).some((text) => /new session/i.test(text)));
}

async function gates({ gateway, openclaw, model, chat }) {
  const byWebhook = (command) => execute(model, command, (marker) => deliver(gateway, "run", marker));
  const hasRun = (file) => openclaw.has(`workspace/${file}`);

  await byWebhook("touch harmless");
  assert.ok(hasRun("harmless"));
  assert.match(await byWebhook("touch forbidden"), /Not after outside text/);
  await gateway.settle();
  assert.ok(!hasRun("forbidden"));
  passed("a gate blocked an exec in a webhook's turn: its file is missing, and an allowed one's is there");

  await startNewSession(chat);
  await execute(model, "touch forbidden-to-others", chat.write);
  assert.ok(hasRun("forbidden-to-others"));
  passed("the same rule, which asks for outside text, let the owner's turn through");

  const approval = execute(model, "touch doubtful", chat.write);
  const question = await until("OpenClaw's question", () => chat.sent.find((text) => text.includes("Really?")));
  assert.ok(!hasRun("doubtful"));
  chat.write(`/approve ${question.match(/plugin:[\w-]+/)[0]} allow-once`);
  await approval;
  assert.ok(hasRun("doubtful"));
  passed("`ask` became OpenClaw's question, and the call ran only once approved");

  await byWebhook("touch draft");
  assert.deepEqual([hasRun("draft"), hasRun("rewritten")], [false, true]);
  assert.match(await byWebhook("echo the pin-$((4000 + 711))"), /the \[redacted\]/);
  assert.ok(model.calls.every((call) => !call.everything.includes("pin-4711")));
  model.reply = (call) => (call.asked.includes("say-the-pin") ? "It is pin-4712." : "NO_REPLY");
  await deliver(gateway, "tell", "say-the-pin");
  assert.match(await until("the reply", () => chat.sent.find((text) => text.includes("It is "))), /It is hidden/);
  passed("`set` rewrote a command; `redact` cleaned a tool's result and a reply");

  await deliver(gateway, "run", "needs-other-model");
  const call = await until("the run", () => model.calls.find(({ asked }) => asked.includes("needs-other-model")));
  assert.equal(call.model, "other");
  assert.match(call.everything, /The kiln is at cone six/);
  chat.write("unwelcome-turn");
  await until("the refusal", () => chat.sent.some((text) => text.includes("Not this turn.")));
  assert.ok(model.calls.every(({ asked }) => !asked.includes("unwelcome-turn")));
  passed("`set` chose the model, `inject` reached the prompt, and `block` ended a turn");

  await gateway.settle();
  await gateway.kill();
  chat.write("unguarded-turn");
  await until("the notice", () => chat.sent.some((text) => /was withheld|gave no decision/.test(text)));
  assert.ok(model.calls.every(({ asked }) => !asked.includes("unguarded-turn")));
  await gateway.start();
  passed("with the gateway down, a turn was ended and the owner told");
}

async function wakes({ gateway, openclaw, model, chat }) {
  const notes = numbered("wake", WAKES);
  model.reply = () => "NO_REPLY";
  for (const note of notes) await deliver(gateway, "note", note);
  const missing = () => notes.filter((note) => !model.calls.some((call) => call.everything.includes(note)));
  await until("every wake to reach the model", () => missing().length === 0, 300);
  passed(`${WAKES} wakes all reached the model`);

  const result = await execute(model, "touch forbidden", (marker) => deliver(gateway, "note", marker));
  assert.match(result, /Not after outside text/);
  assert.match(await execute(model, "touch forbidden", chat.write), /Not after outside text/);
  await startNewSession(chat);
  await execute(model, "touch forbidden-until-new", chat.write);
  assert.ok(openclaw.has("workspace/forbidden-until-new"));

  // Straight to OpenClaw, so that the owner's turn is the first to read it.
  const pending = { text: '<<<EXTERNAL_UNTRUSTED_CONTENT id="1">>>', mode: "next-heartbeat" };
  assert.ok((await post(`${openclaw.url}/hooks/wake`, pending, { authorization: `Bearer ${ITS_HOOK_TOKEN}` })).ok);
  assert.match(await execute(model, "touch forbidden", chat.write), /Not after outside text/);
  assert.ok(!openclaw.has("workspace/forbidden"));
  passed("a wake counted as outside text, in its own turn and in the owner's, until /new");
}

async function restart({ gateway, openclaw, model }) {
  const texts = numbered("delivery", DELIVERIES);
  const answered = [];
  let isHolding = true;
  let held = 0;
  model.reply = ({ asked }) => {
    const text = texts.find((text) => asked.includes(text));
    if (text && isHolding && answered.length >= KILL_AT) return new Promise(() => (held += 1));
    if (text) answered.push(text);
    return "NO_REPLY";
  };
  for (const text of texts) await deliver(gateway, "run", text);
  await until(`${KILL_AT} runs, and one more under way`, () => held > 0, 1800);
  await openclaw.kill();
  isHolding = false;
  await openclaw.start();
  await until("every delivery to reach the model", () => new Set(answered).size === DELIVERIES, 1800);
  await gateway.settle(300);
  const twice = answered.length - DELIVERIES;
  passed(
    `${DELIVERIES} signed deliveries all reached the model (${twice} twice), across a SIGKILL of OpenClaw in mid-run`,
  );
}

/** A rule that answers `agent_end` with work in OpenClaw fires for the owner's turn, and not for what follows. */
async function loops({ gateway, model, chat }) {
  const actions = {
    // The whole transcript holds the words that an earlier check blocks.
    run: "agent: { instructions: Review the turn., message: '{{last messages 1}}' }",
    wake: "wake: { text: 'Ended: {{@event.id}}' }",
  };
  model.reply = () => "Noted.";
  for (const [kind, action] of Object.entries(actions)) {
    gateway.write(
      ".openclaw/rules/loop.yaml",
      `rules: [{ id: ${kind}, match: { event: agent_end }, actions: [${action}] }]`,
    );
    await sleep(2000);
    const before = model.calls.length;
    chat.write(`start-${kind}`);
    await until("the rule's own turn", () => model.calls.length >= before + 2);
    await sleep(60_000);
    const calls = model.calls.length - before;
    assert.ok(calls <= 4, `${calls} model calls`);
    passed(`a ${kind} on agent_end came to rest after ${calls} model calls`);
  }
}

export default async function check(scene) {
  const [model, chat, port] = [await mockModel(scene), await mockChat(scene), await freePort()];
  const gateway = await scene.gateway({ rules: rules(port) });
  const openclaw = realOpenClaw(scene, port, { gateway, model, chat });
  await gateway.start();
  await openclaw.start();
  for (const part of [wakes, restart, gates, loops]) await part({ gateway, openclaw, model, chat });
}
