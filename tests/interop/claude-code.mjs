// The real Claude Code under our hook command, with a mock of Anthropic's API.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import path from "node:path";
import { promisify } from "node:util";
import { modulesOf, passed } from "./scene.mjs";

const SECRET = "ghp_exampleexampleexample0000";
const DIARY = "dear-diary";

/** `model.call` is the tool that it asks for first. `model.heard` is every request after that. */
async function mockAnthropic(scene) {
  const model = { call: null, heard: [] };
  model.url = await scene.serve((_path, request, response) => {
    const isMain = request.tools?.length > 1;
    const call = isMain && model.call;
    if (call) model.call = null;
    else model.heard.push(JSON.stringify(request.messages ?? []));
    const block = call ? { type: "tool_use", id: "toolu_1", name: call.name, input: {} } : { type: "text", text: "" };
    const delta = call
      ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
      : { type: "text_delta", text: "Done." };
    const usage = { input_tokens: 1, output_tokens: 1 };
    const events = [
      {
        type: "message_start",
        message: { id: "m1", type: "message", role: "assistant", model: request.model, content: [], usage },
      },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ];
    response.setHeader("content-type", "text/event-stream");
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
  return model;
}

const gate = (event, action) => ({ rules: [{ id: "guard", match: { event }, actions: [action] }] });

export default async function (scene) {
  const model = await mockAnthropic(scene);
  const home = await scene.gateway({ rules: {} });
  const run = (program, args, env) => {
    const running = promisify(execFile)(program, args, {
      cwd: home.path("project"),
      env: { ...home.env, ...env },
      timeout: 120_000,
    });
    running.child.stdin.end();
    return running;
  };
  const files = { "notes.txt": `${DIARY} ${SECRET}\n`, "other.txt": "the-other-file\n", [`${DIARY}-${SECRET}.md`]: "" };
  for (const [name, text] of Object.entries(files)) home.write(`project/${name}`, text);
  home.write("project/more/the-other-file.md", "");
  home.write(
    ".claude/settings.json",
    (await run(home.command[0], ["hooks", "claude-code", "--print-settings"])).stdout,
  );

  const claude = path.join(modulesOf("claude-code"), ".bin/claude");
  const env = {
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: "mock-key",
    DISABLE_AUTOUPDATER: "1",
    ENABLE_TOOL_SEARCH: "false",
  };
  /** What the model is told after it has called the tool under these rules. */
  const use = async (name, input, rules) => {
    home.write(".openclaw/rules/interop.yaml", rules);
    Object.assign(model, { call: { name, input }, heard: [] });
    const tools = ["Bash", "Read", "Grep", "Glob", "Monitor"].join(",");
    await run(claude, ["-p", "Go.", "--tools", tools, "--allowedTools", tools], env);
    const heard = model.heard.join("\n");
    assert.match(heard, /tool_result/);
    return heard;
  };

  const inProject = (name) => home.path(`project/${name}`);
  const tools = {
    Bash: [{ command: "cat notes.txt" }, { "params.command": "cat other.txt" }],
    Read: [{ file_path: inProject("notes.txt") }, { "params.path": inProject("other.txt") }],
    Grep: [
      { pattern: ".", path: inProject("notes.txt"), output_mode: "content" },
      { "params.path": inProject("other.txt") },
    ],
    Glob: [{ pattern: "*.md" }, { "params.path": inProject("more") }],
  };
  for (const [name, [input, change]] of Object.entries(tools)) {
    const heard = {
      "Not this": await use(name, input, gate("before_tool_call", { block: "Not this." })),
      "the-other-file": await use(name, input, gate("before_tool_call", { set: change })),
      "[redacted]": await use(name, input, { use: [{ preset: "guardrails" }] }),
      "was withheld": await use(name, input, gate("tool_result_persist", { block: "Private." })),
    };
    for (const [expected, text] of Object.entries(heard)) {
      assert.ok(text.includes(expected) && !text.includes(SECRET), `${name}, ${expected}: ${text.slice(-1500)}`);
      assert.equal(text.includes(DIARY), expected === "[redacted]", `${name}, ${expected}`);
    }
    passed(`${name} was denied, rewritten, redacted and withheld`);
  }

  const guardrails = { use: [{ preset: "guardrails" }] };
  const watch = (command) => ({ description: "watch", timeout_ms: 5000, command });
  assert.match(await use("Monitor", watch("rm -r more"), guardrails), /deletes a whole folder/);
  assert.ok(home.has("project/more"));
  await use("Monitor", watch("touch first"), gate("before_tool_call", { set: { "params.command": "touch second" } }));
  assert.deepEqual([home.has("project/first"), home.has("project/second")], [false, true]);
  passed("Monitor was denied and rewritten");

  home.write("project/.env", `NAME=${DIARY}\n`);
  assert.match(
    await use("Grep", { pattern: ".", glob: ".env", output_mode: "content" }, guardrails),
    /holds credentials/,
  );
  passed("Grep was denied a glob for credentials");
}
