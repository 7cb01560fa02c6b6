// A real Alertmanager fires, resolves and fires again, through the preset, to a chat.

import assert from "node:assert/strict";

import { OWNER, mockChat } from "./mocks.mjs";
import { freePort, passed, post, until } from "./scene.mjs";

const SECRET = "alertmanager-secret-3b7a5f1d";

export default async function check(scene) {
  const chat = await mockChat(scene);
  const options = { secret: SECRET, agent: false, channel: "telegram", to: String(OWNER) };
  const gateway = await scene.gateway({
    rules: { use: [{ preset: "alertmanager", with: options }] },
    config: { channels: chat.channels },
  });
  await gateway.start();

  const port = await freePort();
  const flags = ["--config.file=config.yml", "--storage.path=data", `--web.listen-address=127.0.0.1:${port}`];
  const manager = scene.program(
    "alertmanager",
    ["prometheus-alertmanager", ...flags, "--cluster.listen-address="],
    port,
  );
  const webhook = { url: `${gateway.url}/hooks/alertmanager`, http_config: { authorization: { credentials: SECRET } } };
  manager.write("config.yml", {
    route: { receiver: "rules", group_wait: "0s", group_interval: "1s", repeat_interval: "1s" },
    receivers: [{ name: "rules", webhook_configs: [webhook] }],
  });
  await manager.start("/-/ready");

  const labels = { alertname: "DiskFull", severity: "critical", instance: "db1" };
  const raise = async (times) => assert.ok((await post(`${manager.url}/api/v2/alerts`, [{ labels, ...times }])).ok);
  const headlines = () => chat.sent.map((text) => text.split("\n")[0]);
  const posts = async () => (await gateway.cli("events", "list", "--path", "alertmanager")).length;
  const [firing, resolved] = ["FIRING", "RESOLVED"].map((status) => `${status} (critical): DiskFull on db1`);

  const startsAt = new Date();
  await raise({ startsAt });
  await until("the alert, and three reminders", async () => chat.sent.length > 0 && (await posts()) >= 4);
  assert.deepEqual(headlines(), [firing]);
  passed(`${firing}, once for ${await posts()} posts`);

  await raise({ startsAt, endsAt: new Date() });
  await until("the recovery", () => chat.sent.length > 1);
  assert.deepEqual(headlines(), [firing, resolved]);
  passed(resolved);

  await raise({ startsAt: new Date() });
  await until("the second firing", () => chat.sent.length > 2);
  assert.deepEqual(headlines(), [firing, resolved, firing]);
  passed(`${firing}, again`);
}
