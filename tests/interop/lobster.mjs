// A webhook starts a real Lobster workflow, which pauses, is approved in chat, and finishes.

import assert from "node:assert/strict";

import { mockChat, mockModel } from "./mocks.mjs";
import { HOOK_TOKEN, modulesOf, passed, post, until } from "./scene.mjs";

const WORKFLOW = `
args: { tag: { default: none } }
steps:
  - id: build
    run: echo "$LOBSTER_ARG_TAG" >> built.txt; echo "$LOBSTER_ARG_TAG"
  - id: confirm
    approval: Ship it?
    stdin: $build.stdout
  - id: ship
    run: echo "$LOBSTER_ARG_TAG" >> shipped.txt; echo "shipped $LOBSTER_ARG_TAG"
    when: $confirm.approved
`;

export default async function check(scene) {
  const [chat, model] = [await mockChat(scene), await mockModel(scene)];
  const agent = { instructions: "Run release.lobster for this tag.", message: "{{tag}}", deliver: false };
  const gateway = await scene.gateway({
    rules: { rules: [{ match: { path: "release" }, actions: [{ agent }] }] },
    config: {
      channels: chat.channels,
      models: { providers: model.providers },
      agents: { defaults: { model: { primary: "mock/main" } } },
      tools: { alsoAllow: ["lobster"] },
    },
    env: { PATH: `${modulesOf("lobster")}/.bin:${process.env.PATH}` },
  });
  gateway.write(".openclaw/workspace/release.lobster", WORKFLOW);
  await gateway.start();
  // The question goes to the chat in which the owner last wrote.
  model.reply = () => "Hello.";
  chat.write("Hello");
  await until("a greeting", () => chat.sent.length > 0);
  const written = (name) => gateway.read(`.openclaw/workspace/${name}.txt`);

  async function pause(tag) {
    const args = { action: "run", pipeline: "release.lobster", argsJson: JSON.stringify({ tag }) };
    model.reply = (call) => (call.toolResult ? "NO_REPLY" : { tool: "lobster", args });
    assert.ok((await post(`${gateway.url}/hooks/release`, { tag }, { authorization: `Bearer ${HOOK_TOKEN}` })).ok);
    const question = await until("the question", () => chat.sent.find((text) => text.includes(tag)));
    assert.match(question, /Ship it\?/);
    await gateway.settle();
    return question.match(/\/approve (\w+)/)[1];
  }

  const id = await pause("v1.2.0");
  assert.deepEqual([written("built"), written("shipped")], ["v1.2.0\n", ""]);
  passed("a webhook started the workflow, which paused and asked in the chat");

  await gateway.kill();
  await gateway.start();
  chat.write(`/approve ${id}`);
  await until("the result", () => chat.sent.some((text) => text.includes("shipped v1.2.0")));
  assert.deepEqual([written("built"), written("shipped")], ["v1.2.0\n", "v1.2.0\n"]);
  passed("/approve finished it, after the gateway was killed and started again");

  chat.write(`/deny ${await pause("v1.3.0")}`);
  await until("the cancellation", () => chat.sent.some((text) => text.includes("cancelled")));
  assert.equal(written("shipped"), "v1.2.0\n");
  passed("/deny cancelled another");
}
