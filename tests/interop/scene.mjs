// One check's scratch folder, and the processes and servers that end with it.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const HOOK_TOKEN = "interop-hook-token-0123456789abcdef";
export const ADMIN_TOKEN = "interop-admin-token-fedcba9876543210";
const ITS_ADMIN_TOKEN = "upstream-admin-token-fedcba9876543210";
const { INTEROP_BINARY, INTEROP_CACHE, INTEROP_AGENTS } = process.env;

/** The `node_modules` that holds one of the installs of `run`. */
export function modulesOf(install) {
  const given = ["openclaw", "lobster"].includes(install) && INTEROP_AGENTS;
  return path.resolve(given || path.join(INTEROP_CACHE, install), "node_modules");
}

export const passed = (what) => console.log(`  ok  ${what}`);

/** Polls until `probe` gives something, and gives that. */
export async function until(what, probe, seconds = 180) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const found = await probe();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(200);
  }
}

export async function freePort() {
  const server = http.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export function post(url, body, headers = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return fetch(url, { method: "POST", headers: { "content-type": "application/json", ...headers }, body: text });
}

const running = new Set();
const signal = (child, name) => running.has(child) && process.kill(-child.pid, name);
process.on("exit", () => running.forEach((child) => signal(child, "SIGKILL")));
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => process.exit(130));

/** A server with a home of its own, and nothing of our environment but PATH. */
class Program {
  constructor(home, command, url, env) {
    Object.assign(this, { home, command, url });
    this.env = { PATH: process.env.PATH, HOME: home, LANG: "C.UTF-8", TZ: "UTC", NO_COLOR: "1", ...env };
    fs.mkdirSync(home, { recursive: true });
  }

  path = (name) => path.join(this.home, name);
  has = (name) => fs.existsSync(this.path(name));
  read = (name) => (this.has(name) ? fs.readFileSync(this.path(name), "utf8") : "");

  /** Anything but text is written as JSON, which is YAML too. */
  write(name, content) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), typeof content === "string" ? content : JSON.stringify(content, null, 2));
  }

  async start(readyPath = "/readyz", isGood = (response) => response.ok) {
    const log = fs.openSync(this.path("console.log"), "a");
    const [program, ...args] = this.command;
    const child = spawn(program, args, { cwd: this.home, env: this.env, stdio: ["ignore", log, log], detached: true });
    fs.closeSync(log);
    await once(child, "spawn");
    running.add((this.child = child));
    child.on("exit", () => running.delete(child));
    const isReady = async () => {
      if (!running.has(child)) throw new Error(`${program} ended:\n${this.read("console.log").slice(-1500)}`);
      return fetch(this.url + readyPath).then(isGood, () => false);
    };
    await until(`${program} to start`, isReady, 300);
  }

  async kill(name = "SIGKILL") {
    if (signal(this.child, name)) await once(this.child, "exit");
  }
}

export class Scene {
  #programs = [];
  #servers = [];

  constructor(name) {
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), `interop-${name}-`));
  }

  program(name, command, port, env = {}) {
    const program = new Program(path.join(this.folder, name), command, `http://127.0.0.1:${port}`, env);
    this.#programs.push(program);
    return program;
  }

  /** The binary under test, not yet started. */
  async gateway({ rules, config = {}, env = {} }) {
    const port = await freePort();
    const gateway = this.program("gateway", [INTEROP_BINARY, "gateway", "run"], port, env);
    gateway.write(".openclaw/rules/interop.yaml", rules);
    gateway.write(".openclaw/openclaw.json", {
      gateway: { port, auth: { token: ADMIN_TOKEN } },
      hooks: { enabled: true, token: HOOK_TOKEN },
      ...config,
    });
    gateway.cli = async (...args) => {
      const options = { env: gateway.env, maxBuffer: 64 << 20 };
      return JSON.parse((await promisify(execFile)(INTEROP_BINARY, [...args, "--json"], options)).stdout);
    };
    gateway.jobs = () => gateway.cli("jobs", "list", "--limit", "1000");
    gateway.settle = (seconds) =>
      until("all jobs to be done", async () => (await gateway.jobs()).every((job) => job.state === "done"), seconds);
    return gateway;
  }

  /** The real OpenClaw, not yet started. `configure` writes its config, with all that it would fetch switched off. */
  openclaw(port, env = {}) {
    const offline = { OPENCLAW_NO_AUTO_UPDATE: "1", OPENCLAW_DISABLE_BONJOUR: "1", OPENCLAW_OFFLINE: "1" };
    const quiet = { ...offline, OPENCLAW_SKIP_GMAIL_WATCHER: "1", DO_NOT_TRACK: "1", ...env };
    const openclaw = this.program(
      "openclaw",
      [`${modulesOf("openclaw")}/.bin/openclaw`, "gateway", "run"],
      port,
      quiet,
    );
    openclaw.configure = (config) =>
      openclaw.write(".openclaw/openclaw.json", {
        update: { checkOnStart: false },
        telemetry: { enabled: false },
        discovery: { mdns: { mode: "off" } },
        memory: { search: { enabled: false } },
        logging: { file: openclaw.path("openclaw.log") },
        gateway: { mode: "local", port, bind: "loopback", auth: { mode: "token", token: ITS_ADMIN_TOKEN } },
        ...config,
        models: { catalogRefresh: { enabled: false }, ...config.models },
      });
    return openclaw;
  }

  /** Serves `answer(path, json, response)` on loopback, and gives the URL. */
  async serve(answer) {
    const server = http.createServer(async (request, response) => {
      // A caller that is killed leaves half a request.
      const chunks = await request.toArray().catch(() => null);
      if (chunks) await answer(request.url, JSON.parse(Buffer.concat(chunks).toString() || "{}"), response);
    });
    this.#servers.push(server.listen(0, "127.0.0.1"));
    await once(server, "listening");
    return `http://127.0.0.1:${server.address().port}`;
  }

  async close({ keepFiles }) {
    for (const program of this.#programs) await program.kill();
    for (const server of this.#servers) server.close().closeAllConnections();
    if (!keepFiles) fs.rmSync(this.folder, { recursive: true, maxRetries: 3 });
  }
}
