// A gateway in a temporary state directory, with a mock model and a mock server for its `http` jobs.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFile, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

const TOKEN = "the-browser-test-token";

async function startMocks(reply) {
  const crm = { status: 200, calls: 0, bodies: [] };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url.startsWith("/crm")) {
      crm.calls += 1;
      crm.bodies.push(body);
      return response.writeHead(crm.status).end();
    }
    const message = { role: "assistant", content: reply(body) };
    const usage = { prompt_tokens: 412, completion_tokens: 38 };
    const answer = JSON.stringify({ choices: [{ index: 0, message, delta: message, finish_reason: "stop" }], usage });
    const isStream = JSON.parse(body).stream;
    response.writeHead(200, { "content-type": isStream ? "text/event-stream" : "application/json" });
    response.end(isStream ? `data: ${answer}\n\ndata: [DONE]\n\n` : answer);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, crm, url: `http://127.0.0.1:${server.address().port}` };
}

/** `reply` gives the model's answer to a request's body. */
export async function startGateway(binary, reply) {
  const mocks = await startMocks(reply);
  const home = await mkdtemp(join(tmpdir(), "openclaw-inspector-"));
  const config = {
    hooks: { enabled: true, token: TOKEN },
    models: { providers: { mock: { baseUrl: `${mocks.url}/v1` } } },
    agents: { defaults: { model: "mock/small" } },
  };
  await writeFile(join(home, "openclaw.json"), JSON.stringify(config));
  await mkdir(join(home, "rules"));
  await copyFile(new URL("rules.yaml", import.meta.url), join(home, "rules/shop.yaml"));

  const env = { PATH: process.env.PATH, HOME: home, OPENCLAW_STATE_DIR: home, CRM_URL: mocks.url };
  const child = spawn(binary, ["gateway", "--port", "0"], { env, stdio: ["ignore", "ignore", "pipe"] });
  const log = [];
  const closed = new Promise((resolve) => child.on("close", resolve));
  const stop = async () => {
    child.kill("SIGKILL");
    await closed;
    mocks.server.close().closeAllConnections();
    await rm(home, { recursive: true, force: true });
  };
  const url = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      const address = line.match(/listening on (http:\/\/[\d.:]+)/);
      if (address) resolve(address[1]);
    });
    child.on("error", reject);
    closed.then(() => reject(new Error(`the gateway ended:\n${log.join("\n")}`)));
    setTimeout(() => reject(new Error(`the gateway did not start:\n${log.join("\n")}`)), 60_000).unref();
  }).catch(async (error) => {
    await stop();
    throw error;
  });

  return {
    url,
    home,
    log,
    crm: mocks.crm,
    stop,
    async signInLink() {
      const { stdout } = await promisify(execFile)(binary, ["dashboard"], { env });
      return stdout.match(/http:\/\/\S+/)[0];
    },
    /** Posts a webhook, and gives the status. A text is sent as it is. */
    async send(path, payload, headers = {}) {
      const response = await fetch(`${url}/hooks/${path}`, {
        method: "POST",
        headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json", ...headers },
        body: typeof payload === "string" ? payload : JSON.stringify(payload),
      });
      await response.arrayBuffer();
      return response.status;
    },
  };
}
