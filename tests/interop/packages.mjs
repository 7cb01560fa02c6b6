// Popular npm packages each do one real job in a transform.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";

import { mockModel } from "./mocks.mjs";
import { HOOK_TOKEN, modulesOf, passed, post, until } from "./scene.mjs";

const TRANSFORMS = {
  openai: `import OpenAI from "openai";
    export default async ({ payload: { baseURL } }) => {
      const client = new OpenAI({ baseURL, apiKey: "mock-key" });
      const request = { model: "main", messages: [{ role: "user", content: "Hi" }] };
      let text = (await client.chat.completions.create(request)).choices[0].message.content;
      for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
        text += chunk.choices[0]?.delta.content ?? "";
      }
      return { text };
    };`,
  jsonwebtoken: `import jwt from "jsonwebtoken";
    export default ({ payload: { token, publicKey, privateKey, algorithm } }) => {
      const { sub } = jwt.verify(token, publicKey, { algorithms: [algorithm] });
      return { text: jwt.sign({ sub: sub + "!" }, privateKey, { algorithm }) };
    };`,
  marked: `import { marked } from "marked";
    export default ({ payload }) => ({ html: marked.parse(payload.markdown), text: "-" });`,
  cheerio: `import * as cheerio from "cheerio";
    export default ({ payload }) => {
      const $ = cheerio.load(payload.html);
      return { text: $("li.open > a").map((_, link) => $(link).text() + " " + $(link).attr("href")).get().join() };
    };`,
  pino: `import pino from "pino";
    const log = pino({ redact: ["password"] });
    export default ({ payload }) => (log.child({ part: "kiln" }).warn(payload, "too hot"), { text: "logged" });`,
};

const rule = (name) => ({
  match: { path: name },
  transform: { module: `${name}.mjs` },
  actions: [{ respond: { json: { text: "{{@vars.transform.text}}", html: "{{@vars.transform.html}}" } } }],
});

export default async function check(scene) {
  const model = await mockModel(scene);
  const settings = { scripts: { transformTimeout: "10m" } };
  const gateway = await scene.gateway({ rules: { settings, rules: Object.keys(TRANSFORMS).map(rule) } });
  for (const [name, source] of Object.entries(TRANSFORMS)) gateway.write(`.openclaw/rules/${name}.mjs`, source);
  fs.symlinkSync(modulesOf("packages"), gateway.path(".openclaw/node_modules"));
  await gateway.start();
  const onNode = createRequire(`${modulesOf("packages")}/`);
  const request = (name, body) => post(`${gateway.url}/hooks/${name}`, body, { authorization: `Bearer ${HOOK_TOKEN}` });
  async function run(name, body) {
    const response = await request(name, body);
    assert.equal(response.status, 200, gateway.read("console.log").slice(-1500));
    return response.json();
  }

  model.reply = () => "Hello.";
  assert.equal((await run("openai", { baseURL: model.providers.mock.baseUrl })).text, "Hello.Hello.");
  passed("openai got a reply, whole and streamed");

  const jwt = onNode("jsonwebtoken");
  const pem = {
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  };
  const rsa = generateKeyPairSync("rsa", { modulusLength: 2048, ...pem });
  const ec = generateKeyPairSync("ec", { namedCurve: "P-256", ...pem });
  const secret = { publicKey: "shared-secret", privateKey: "shared-secret" };
  for (const [algorithm, keys] of Object.entries({ RS256: rsa, PS384: rsa, ES256: ec, HS256: secret })) {
    const token = jwt.sign({ sub: "ada" }, keys.privateKey, { algorithm });
    assert.equal(
      jwt.verify((await run("jsonwebtoken", { token, algorithm, ...keys })).text, keys.publicKey).sub,
      "ada!",
    );
    const forged = token.replace(/\.[^.]+\./, `.${Buffer.from('{"sub":"eve"}').toString("base64url")}.`);
    assert.equal((await request("jsonwebtoken", { token: forged, algorithm, ...keys })).status, 500);
  }
  passed("jsonwebtoken checked Node's tokens, refused forged ones, and signed some that Node accepts");

  const html = '<ul><li class="open"><a href="/1">Caf&eacute;</a><li><a href="/2">Shut</a></ul>';
  assert.equal((await run("cheerio", { html })).text, "Café /1");
  passed("cheerio picked a link from a page");

  await run("pino", { degrees: 1300, password: "hunter2" });
  await until(
    "pino's line",
    () => /"part":"kiln","degrees":1300,"password":"\[Redacted\]"/.test(gateway.read("console.log")),
    10,
  );
  passed("pino wrote a redacted line to the log");

  const section = (number) =>
    `## Café ${number}\n\nThe *kiln* reached **cone ${number}**, see [the log](/log/${number}). ${"It held for an hour. ".repeat(12)}\n\n- one\n- \`two\`\n\n`;
  const markdown = Array.from({ length: 1500 }, (_, number) => section(number)).join("");
  const began = Date.now();
  assert.equal((await run("marked", { markdown })).html, onNode("marked").parse(markdown));
  passed(`marked gave Node's HTML for ${Math.round(markdown.length / 1000)} KB, in ${Date.now() - began} ms`);
}
