// The `process` object.

const host = require("./internal/host");
const EventEmitter = require("./events");

/** The release of Node whose behaviour this runtime follows. */
const NODE_VERSION = "24.0.0";

const facts = host.process();

/** @param {number} fd @param {import("./internal/host").Level} level */
function outputStream(fd, level) {
  let unfinished = "";
  const flush = () => {
    if (unfinished) host.log(level, unfinished);
    unfinished = "";
  };
  return Object.assign(new EventEmitter(), {
    fd,
    isTTY: false,
    writable: true,
    /** @param {string | Uint8Array} chunk @param {unknown[]} rest */
    write(chunk, ...rest) {
      const lines = (unfinished + (typeof chunk === "string" ? chunk : host.decode(chunk, "utf8"))).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) host.log(level, line);
      if (unfinished) Promise.resolve().then(flush);
      const done = rest.at(-1);
      if (typeof done === "function") host.nextTick(() => done());
      return true;
    },
    end: flush,
  });
}

/** @param {[number, number]} [since] */
function hrtime(since = [0, 0]) {
  const nanoseconds = Math.round(host.elapsed() * 1e6) - since[0] * 1e9 - since[1];
  return [Math.floor(nanoseconds / 1e9), nanoseconds % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(host.elapsed() * 1e6));

function memoryUsage() {
  const bytes = host.memory();
  return { rss: bytes, heapTotal: bytes, heapUsed: bytes, external: 0, arrayBuffers: 0 };
}
memoryUsage.rss = host.memory;

class Process extends EventEmitter {
  env = new Proxy(facts.env, { set: (env, name, value) => Reflect.set(env, name, String(value)) });
  title = "openclaw";
  platform = facts.platform;
  arch = facts.arch;
  pid = facts.pid;
  ppid = facts.ppid;
  version = `v${NODE_VERSION}`;
  versions = { node: NODE_VERSION };
  release = { name: "node" };
  argv = ["node", facts.program];
  argv0 = "node";
  /** @type {string[]} */
  execArgv = [];
  /** @type {number | undefined} */
  exitCode = undefined;
  stdout = outputStream(1, "info");
  stderr = outputStream(2, "error");
  cwd = host.cwd;
  chdir = host.chdir;
  hrtime = hrtime;
  memoryUsage = memoryUsage;
  getuid = () => facts.uid;
  geteuid = this.getuid;
  getgid = () => facts.gid;
  getegid = this.getgid;
  uptime = () => host.elapsed() / 1000;
  /** @param {number} [code] */
  exit = (code) => host.exit(Number(code ?? this.exitCode ?? 0), String(new Error().stack));
  /** @param {Function} callback @param {unknown[]} values */
  nextTick = (callback, ...values) => host.nextTick(() => callback(...values));
  /** @param {unknown} warning */
  emitWarning = (warning) => host.log("warn", String(warning));
  /** @param {string} name */
  getBuiltinModule = (name) =>
    host.builtin("module").isBuiltin(name) ? host.builtin(name.replace("node:", "")) : undefined;

  /** @param {number | string} pid @param {string | number} [signal] */
  kill = (pid, signal = "SIGTERM") => {
    if (!Number.isInteger(Number(pid ?? NaN))) throw require("./internal/errors").wrongType("pid", "an integer", pid);
    host.kill(Number(pid), signal);
    return true;
  };

  /** @type {unknown} */
  #stdin;

  get stdin() {
    return (this.#stdin ??= require("./stream").Readable.from([]));
  }

  // Scripts start it to run other scripts, which only a real Node can do.
  get execPath() {
    return host.which("node") ?? "node";
  }

  get [Symbol.toStringTag]() {
    return "process";
  }
}

const process = new Process();
for (const name of ["abort", "binding", "cpuUsage", "dlopen", "loadEnvFile", "resourceUsage", "umask"]) {
  Reflect.set(process, name, () => require("./internal/errors").missing(`process.${name}`)());
}
// Starts the clock that `uptime` reads.
host.elapsed();

module.exports = process;
