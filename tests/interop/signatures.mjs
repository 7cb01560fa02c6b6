// What the vendors' own packages sign is accepted, and nothing that differs from it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

import { modulesOf, passed, post } from "./scene.mjs";

const SECRET = `whsec_${btoa("a secret for the interop checks!")}`;
const OTHER_SECRET = `whsec_${btoa("a secret that nobody configured!")}`;

const SENDERS = [
  {
    scheme: "github",
    library: "@octokit/webhooks-methods",
    sign: async (library, secret, body) => ({
      "x-hub-signature-256": await library.sign(secret, body),
      "x-github-event": "push",
      "x-github-delivery": randomUUID(),
    }),
  },
  {
    scheme: "stripe",
    library: "stripe",
    hasClock: true,
    sign: (library, secret, payload, timestamp) => ({
      "stripe-signature": library.default.webhooks.generateTestHeaderString({ payload, secret, timestamp }),
    }),
  },
  {
    scheme: "standard-webhooks",
    library: "standardwebhooks",
    hasClock: true,
    sign(library, secret, body, timestamp) {
      const id = `msg_${randomUUID()}`;
      const signature = new library.Webhook(secret).sign(id, new Date(timestamp * 1000), body);
      return { "webhook-id": id, "webhook-timestamp": String(timestamp), "webhook-signature": signature };
    },
  },
];

/** A package is only found by name from a module beside its `node_modules`. */
async function load(library) {
  const loader = path.join(modulesOf("vendors"), "../load.mjs");
  fs.writeFileSync(loader, "export default (name) => import(name);");
  return (await import(pathToFileURL(loader))).default(library);
}

export default async function check(scene) {
  const schemes = SENDERS.map(({ scheme }) => scheme);
  const gateway = await scene.gateway({
    rules: {
      endpoints: Object.fromEntries(schemes.map((scheme) => [scheme, { verify: { scheme, secret: SECRET } }])),
      rules: [{ match: { path: schemes }, actions: [{ append: { file: "{{path}}.txt", text: "{{note}}" } }] }],
    },
  });
  await gateway.start();

  for (const { scheme, library, hasClock, sign } of SENDERS) {
    const loaded = await load(library);
    const now = Math.floor(Date.now() / 1000);
    const body = (note) => JSON.stringify({ id: `evt_${note.length}`, note }, null, 2);
    const signed = (text, secret = SECRET, time = now) => sign(loaded, secret, text, time);
    const status = async (text, headers) => (await post(`${gateway.url}/hooks/${scheme}`, text, await headers)).status;

    const [good, bad] = [body("Grüße 🦞"), body("forged")];
    assert.equal(await status(bad, signed(good)), 401, `${scheme}: an altered body`);
    assert.equal(await status(`${good}\n`, signed(good)), 401, `${scheme}: one more byte`);
    assert.equal(await status(bad, signed(bad, OTHER_SECRET)), 401, `${scheme}: another secret`);
    if (hasClock) assert.equal(await status(bad, signed(bad, SECRET, now - 3600)), 401, `${scheme}: an hour old`);
    const headers = await signed(good);
    assert.equal(await status(good, headers), 200, `${scheme}: as signed`);
    assert.equal(await status(good, headers), 200, `${scheme}: sent again`);
    await gateway.settle();
    assert.equal(gateway.read(`.openclaw/workspace/${scheme}.txt`), "Grüße 🦞\n");
    passed(`${library}: accepted, and acted on once; altered${hasClock ? ", stale" : ""} or wrongly keyed, refused`);
  }
}
