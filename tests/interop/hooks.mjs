// The same hooks and plugin go through one scenario on the real OpenClaw and here, and are given the same.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { GROUP, OWNER, mockChat, mockModel } from "./mocks.mjs";
import { freePort, passed, until } from "./scene.mjs";

const RECORDER = path.join(import.meta.dirname, "../fixtures/recorder");

const SHAPES = path.join(RECORDER, "shapes.json");
const DOCS = path.join(import.meta.dirname, "../../docs/openclaw.md");

/** Ids, times, counts, and the texts that each program words for itself. */
const VARYING =
  /(\/(runId|callId|\w*[sS]essionId|resumedFrom|timestamp|\w+At|port|durationMs|\w+Count|tokens\w+|summaryLength|systemPrompt|sessionFile|toolCallId|id)|llm_input\/event\/prompt|preprocessed\/.*\/body|_sen(t|ding)\/.*\/messageId|:sent\/.*\/messageId|^(compact|stop|new)\/.*sen(t|ding)\/.*\/(content|text))$/;
/** Lists that hold each program's own tools, files and notes. */
const OPAQUE = /(\/(tools|historyMessages|bootstrapFiles)|(before_\w+)\/event\/messages)$/;

function configFor(home, { model, chat }) {
  const groups = {
    groupPolicy: "allowlist",
    groupAllowFrom: [String(OWNER)],
    groups: { [GROUP]: { requireMention: false } },
  };
  return {
    models: { providers: model.providers },
    agents: {
      defaults: {
        workspace: path.join(home, "workspace"),
        model: { primary: "mock/main" },
        compaction: { mode: "default", keepRecentTokens: 1, memoryFlush: { enabled: false } },
      },
    },
    channels: { telegram: { ...chat.channels.telegram, dmPolicy: "allowlist", ...groups } },
    tools: { toolSearch: false, codeMode: false, alsoAllow: ["note"] },
    commands: { ownerAllowFrom: [`telegram:${OWNER}`] },
    hooks: { internal: { enabled: true, entries: { "a-redacts": { enabled: true }, "b-records": { enabled: true } } } },
    plugins: {
      load: { paths: [path.join(home, "plugin")] },
      entries: { recorder: { enabled: true, hooks: { allowConversationAccess: true } } },
    },
  };
}

/** Gives, for each step of the scenario, what the handlers wrote down. */
async function record(program, { model, chat }) {
  fs.cpSync(path.join(RECORDER, "plugin"), program.path("plugin"), { recursive: true });
  fs.cpSync(path.join(RECORDER, "hooks"), program.path(".openclaw/hooks"), { recursive: true });
  program.write("workspace/AGENTS.md", "You are a test.\n");
  model.reply = ({ asked, everything }) =>
    /take a note/.test(asked) && !/Noted\./.test(everything) && model.calls.length < 4
      ? { tool: "note", args: { text: "kiln" } }
      : "Hello.";
  const say = (write, text) => async () => {
    const before = chat.sent.length;
    write(text);
    await until(`an answer to ${text}`, () => chat.sent.length > before);
  };
  const steps = {
    start: () => program.start(),
    direct: say(chat.write, "hello, pin-4711"),
    tool: say(chat.write, "take a note"),
    group: say(chat.writeInGroup, "hello, all"),
    command: say(chat.write, "/recorded one two"),
    compact: say(chat.write, "/compact"),
    stop: say(chat.write, "/stop"),
    new: say(chat.write, "/new"),
    shutdown: () => program.kill("SIGTERM"),
  };
  const recorded = {};
  for (const [name, step] of Object.entries(steps)) {
    await step();
    for (let seen; seen !== program.read("record.jsonl"); await sleep(4000)) seen = program.read("record.jsonl");
    const lines = program.read("record.jsonl").replaceAll(program.home, "~").split("\n").filter(Boolean);
    recorded[name] = lines.map((line) => JSON.parse(line));
    program.write("record.jsonl", "");
  }
  return recorded;
}

/** Of each handler's first call in a step, every field by its path. A value that varies is given as its type. */
function fieldsOf(recorded) {
  const fields = {};
  function add(path, value) {
    const isWhole = typeof value !== "object" || value === null || OPAQUE.test(path) || Object.keys(value).length === 0;
    if (!isWhole) return Object.entries(value).forEach(([key, inner]) => add(`${path}/${key}`, inner));
    fields[path] =
      VARYING.test(path) || typeof value === "object" ? `<${value === null ? "null" : typeof value}>` : value;
  }
  for (const [step, calls] of Object.entries(recorded)) {
    for (const { name, ...given } of calls.toReversed()) {
      // OpenClaw gives the whole session here, and we give the turn.
      if (name === "agent_end") given.event.messages = given.event.messages.slice(step === "tool" ? -4 : -2);
      for (const path of Object.keys(fields)) if (path.startsWith(`${step}/${name}/`)) delete fields[path];
      add(`${step}/${name}`, given);
    }
  }
  return fields;
}

/** The handlers and fields that the docs say differ: the code spans in the first column of their table. */
function excused() {
  const table = fs.readFileSync(DOCS, "utf8").split("### What handlers are given")[1].split("\n#")[0];
  const spans = table
    .match(/^\|[^|]*/gm)
    .join()
    .match(/`[^`]+`/g);
  const pattern = (span) => span.slice(1, -1).replaceAll(".", "/").replaceAll("*", "[^/]*").replace(" ", "/(?:.*/)?");
  return new RegExp(`(?:^|/)(?:${spans.map(pattern).join("|")})(?:/|$)`);
}

/** One line for each handler's call. */
function asText(fields) {
  const calls = Object.groupBy(Object.entries(fields).sort(), ([path]) => path.split("/", 2).join("/"));
  const line = ([call, all]) =>
    `${JSON.stringify(call)}: ${JSON.stringify(Object.fromEntries(all.map(([path, value]) => [path.slice(call.length), value])))}`;
  return `{\n${Object.entries(calls).map(line).join(",\n")}\n}\n`;
}

export default async function check(scene) {
  const mocks = async () => ({ model: await mockModel(scene), chat: await mockChat(scene) });
  const recordFile = (name) => ({ RECORD_FILE: path.join(scene.folder, name, "record.jsonl") });
  const [its, own] = [await mocks(), await mocks()];
  const openclaw = scene.openclaw(await freePort(), recordFile("openclaw"));
  openclaw.configure(configFor(openclaw.home, its));
  const config = configFor(path.join(scene.folder, "gateway"), own);
  const gateway = await scene.gateway({ rules: "rules: []", config, env: recordFile("gateway") });
  const [theirs, ours] = (await Promise.all([record(openclaw, its), record(gateway, own)])).map(fieldsOf);

  const isExcused = excused();
  const expected = Object.fromEntries(Object.entries(theirs).filter(([path]) => !isExcused.test(path)));
  const differences = Object.keys(expected).filter((path) => ours[path] !== expected[path]);
  assert.deepEqual(
    differences.map((path) => `${path}: ${expected[path]}, but here ${ours[path]}`),
    [],
  );
  const [same, all] = [expected, theirs].map((fields) => Object.keys(fields).length);
  passed(
    `${same} of the ${all} fields that OpenClaw gave are the same here, and the docs give a reason for each of the rest`,
  );

  if (process.env.UPDATE_EXPECTED) fs.writeFileSync(SHAPES, asText(expected));
  assert.equal(
    fs.readFileSync(SHAPES, "utf8"),
    asText(expected),
    "shapes.json is out of date: run with UPDATE_EXPECTED=1",
  );
  passed("shapes.json holds them");
}
