// Running commands.

const host = require("./internal/host");
const { fromBytes, joinBytes, toBytes } = require("./internal/bytes");
const { aborted, coded, markMissing, unavailable, wrongType } = require("./internal/errors");
const EventEmitter = require("./events");
const process = require("./process");

/** @typedef {Record<string, any>} Options */

const DEFAULT_MAX_BUFFER = 1024 * 1024;

/** Sorts out arguments, options and a callback, any of which may be left out. @param {any[]} rest */
function sortArguments(rest) {
  return {
    /** @type {unknown[]} */
    args: rest.find(Array.isArray) ?? [],
    /** @type {Options} */
    options: rest.find((value) => typeof value === "object" && value !== null && !Array.isArray(value)) ?? {},
    /** @type {Function | undefined} */
    callback: rest.find((value) => typeof value === "function"),
  };
}

/** @param {any} stdio @returns {import("./internal/host").Launch["stdio"]} */
function streamsOf(stdio) {
  const given = Array.isArray(stdio) ? stdio : [stdio, stdio, stdio];
  if (given.includes("ipc")) throw unavailable("an IPC channel to a child process");
  return [0, 1, 2].map((index) => {
    const stream = given[index]?.fd ?? given[index] ?? "pipe";
    return typeof stream === "number" && stream <= 2 ? "inherit" : stream;
  });
}

/** @param {string} file @param {unknown[]} given @param {Options} options @returns {import("./internal/host").Launch} */
function launchOf(file, given, { shell, cwd, env, stdio, detached }) {
  if (typeof file !== "string") throw wrongType("file", "a string", file);
  const args = given.map(String);
  const line = [file, ...args].join(" ");
  const variables = Object.entries(env ?? process.env).filter(([, value]) => value !== undefined);
  return {
    ...(shell ? { file: shell === true ? "/bin/sh" : shell, args: ["-c", line] } : { file, args }),
    line,
    cwd: cwd?.href ? require("./url").fileURLToPath(cwd) : cwd || null,
    env: Object.fromEntries(variables.map(([name, value]) => [name, String(value)])),
    stdio: streamsOf(stdio),
    detached: Boolean(detached),
  };
}

/** @param {string} verb @param {import("./internal/host").Launch} launch @param {{ code: string, errno?: number }} cause */
function launchError(verb, { file, args }, { code, errno }) {
  const syscall = `${verb} ${file}`;
  return Object.assign(coded(Error, code, `${syscall} ${code}`), { errno, syscall, path: file, spawnargs: args });
}

class ChildProcess extends EventEmitter {
  /** @type {number | undefined} */
  pid;
  /** @type {number | null} */
  exitCode = null;
  /** @type {string | null} */
  signalCode = null;
  killed = false;
  #task = 0;

  /** @param {import("./internal/host").Launch} launch @param {Options} options */
  constructor(launch, options) {
    super();
    this.spawnfile = launch.file;
    this.spawnargs = [launch.file, ...launch.args];
    const [input, ...outputs] = launch.stdio.map((stream) => stream === "pipe");
    const [stdout, stderr] = outputs.map((piped) => (piped ? new (require("./internal/readable").Readable)() : null));
    this.stdin = input ? this.#inputStream() : null;
    this.stdout = stdout;
    this.stderr = stderr;
    this.stdio = [this.stdin, stdout, stderr];
    try {
      const started = host.spawn(launch, (event, data) => this.#receive(event, data));
      this.pid = started.pid;
      this.#task = started.task;
    } catch (/** @type {any} */ error) {
      if (!error.code) throw error;
      host.nextTick(() => this.#failToStart(error.errno ? launchError("spawn", launch, error) : error));
      return;
    }
    host.nextTick(() => this.emit("spawn"));
    this.#limit(options);
  }

  #inputStream() {
    const stream = new (require("./internal/writable").Writable)();
    stream._write = (chunk, _encoding, done) => done(host.writeStdin(this.#task, chunk));
    stream._destroy = (error, done) => {
      host.closeStdin(this.#task);
      done(error);
    };
    return stream;
  }

  /** @param {Options} options */
  #limit({ timeout, signal, killSignal }) {
    const timer = timeout > 0 ? host.startTimer(timeout, () => this.kill(killSignal)) : 0;
    const abort = () => this.kill(killSignal) && this.emit("error", aborted(signal.reason));
    if (signal?.aborted) host.nextTick(abort);
    else signal?.addEventListener("abort", abort);
    this.once("exit", () => {
      host.cancel(timer);
      signal?.removeEventListener("abort", abort);
    });
  }

  /** @param {Error & { errno?: number }} error */
  #failToStart(error) {
    this.exitCode = error.errno ?? -1;
    this.stdout?.push(null);
    this.stderr?.push(null);
    host.startTimer(0, () => this.emit("close", this.exitCode, null));
    this.emit("error", error);
  }

  /** @param {string} event @param {any} data */
  #receive(event, data) {
    if (event === "stdout" || event === "stderr") {
      this[event]?.push(data && fromBytes(data));
    } else if (event === "exit") {
      this.exitCode = data.status;
      this.signalCode = data.signal;
      host.closeStdin(this.#task);
      this.emit("exit", this.exitCode, this.signalCode);
    } else {
      this.emit("close", this.exitCode, this.signalCode);
    }
  }

  /** @param {string | number} [signal] */
  kill(signal = "SIGTERM") {
    if (this.pid === undefined || this.exitCode !== null || this.signalCode !== null) return false;
    try {
      host.kill(this.pid, signal);
    } catch (/** @type {any} */ error) {
      if (error.code === "ESRCH") return false;
      throw error;
    }
    return (this.killed = true);
  }

  // A worker never waits for its commands before it exits, so there is nothing to switch.
  ref() {}
  unref() {}
}

/** @param {string} file @param {any[]} rest */
function spawn(file, ...rest) {
  const { args, options } = sortArguments(rest);
  return new ChildProcess(launchOf(file, args, options), options);
}

/** @param {string} file @param {any[]} rest */
function execFile(file, ...rest) {
  const { args, options, callback } = sortArguments(rest);
  const { encoding = "utf8", maxBuffer = DEFAULT_MAX_BUFFER } = options;
  const launch = launchOf(file, args, { ...options, stdio: "pipe" });
  const child = new ChildProcess(launch, options);
  // Made now, while the caller is on the stack.
  const failed = new Error();
  /** @type {unknown} */
  let problem;
  const outputs = /** @type {const} */ (["stdout", "stderr"]).map((name) => {
    /** @type {Uint8Array[]} */
    const chunks = [];
    let room = maxBuffer;
    child[name]?.on("data", (chunk) => {
      const bytes = toBytes(chunk);
      if (room > 0) chunks.push(bytes.subarray(0, room));
      room -= bytes.length;
      if (room >= 0) return;
      problem ??= coded(RangeError, "ERR_CHILD_PROCESS_STDIO_MAXBUFFER", `${name} maxBuffer length exceeded`);
      child.kill(options.killSignal);
    });
    return chunks;
  });

  let answered = false;
  const answer = () => {
    if (answered) return;
    answered = true;
    const [stdout, stderr] = outputs.map((chunks) => fromBytes(joinBytes(chunks).buffer, encoding));
    if (!problem && child.exitCode !== 0) {
      failed.message = `Command failed: ${launch.line}\n${stderr}`;
      problem = Object.assign(failed, { code: child.exitCode, killed: child.killed, signal: child.signalCode });
    }
    callback?.(problem ? Object.assign(problem, { cmd: launch.line }) : null, stdout, stderr);
  };
  child.on("error", (error) => {
    problem ??= error;
    answer();
  });
  // What a killed shell had started may keep the pipes open for long.
  return child.on("exit", () => child.killed && answer()).on("close", answer);
}

/** @param {string} command @param {any[]} rest */
function exec(command, ...rest) {
  const { options, callback } = sortArguments(rest);
  return execFile(command, { ...options, shell: options.shell || true }, callback);
}

for (const start of [exec, execFile]) {
  /** @param {string} command @param {unknown[]} rest */
  const promised = (command, ...rest) => {
    const { promise, resolve, reject } = Promise.withResolvers();
    /** @param {Error | null} error @param {unknown} stdout @param {unknown} stderr */
    const done = (error, stdout, stderr) =>
      error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr });
    return Object.assign(promise, { child: start(command, ...rest, done) });
  };
  Object.defineProperty(start, Symbol.for("nodejs.util.promisify.custom"), { value: promised });
}

/** @param {string} file @param {any[]} rest @returns {Record<string, any>} */
function spawnSync(file, ...rest) {
  const { args, options } = sortArguments(rest);
  const { input, encoding, timeout, maxBuffer = DEFAULT_MAX_BUFFER, killSignal = "SIGTERM" } = options;
  const launch = launchOf(file, args, options);
  if (input !== undefined) launch.stdio[0] = "pipe";
  let ran;
  try {
    const limits = {
      timeout: timeout > 0 ? timeout : null,
      maxBuffer: Number.isFinite(maxBuffer) ? maxBuffer : null,
      killSignal,
    };
    ran = host.spawnSync(launch, limits, toBytes(input ?? ""));
  } catch (/** @type {any} */ cause) {
    if (!cause.code) throw cause;
    const error = cause.errno ? launchError("spawnSync", launch, cause) : cause;
    return { error, status: null, signal: null, output: null, pid: 0, stdout: null, stderr: null };
  }
  const [stdout, stderr] = [ran.stdout, ran.stderr].map((bytes, index) =>
    launch.stdio[index + 1] === "pipe" ? fromBytes(bytes, encoding) : null,
  );
  const result = { ...ran.exit, output: [null, stdout, stderr], pid: ran.pid, stdout, stderr };
  return ran.failure ? { error: launchError("spawnSync", launch, { code: ran.failure }), ...result } : result;
}

/** @param {string} file @param {any[]} rest */
function execFileSync(file, ...rest) {
  const { args, options } = sortArguments(rest);
  const { error, ...result } = spawnSync(file, args, options);
  if (!options.stdio && result.stderr?.length > 0) process.stderr.write(result.stderr);
  if (!error && result.status === 0) return result.stdout;
  const details = result.stderr?.length > 0 ? `\n${result.stderr}` : "";
  throw Object.assign(error ?? new Error(`Command failed: ${[file, ...args].join(" ")}${details}`), result);
}

/** @param {string} command @param {Options} [options] */
function execSync(command, options) {
  return execFileSync(command, { ...options, shell: options?.shell || true });
}

module.exports = { ChildProcess, spawn, exec, execFile, spawnSync, execSync, execFileSync };
markMissing(module.exports, "child_process", "fork");
