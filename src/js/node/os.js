// Facts about the machine.

const host = require("./internal/host");
const { markMissing, unavailable } = require("./internal/errors");
const process = require("./process");

/** @param {string} name what the script asked for @param {string} file */
function readProc(name, file) {
  if (process.platform !== "linux") throw unavailable(`os.${name} outside Linux`);
  return String(require("./fs").readFileSync(`/proc/${file}`));
}

/** @param {string} name @param {string} field */
const memory = (name, field) => parseInt(readProc(name, "meminfo").split(`${field}:`)[1]) * 1024;

function cpus() {
  const info = readProc("cpus", "cpuinfo");
  const model = /^model name\s*: (.*)/m.exec(info)?.[1] ?? "unknown";
  const speed = Number(/^cpu MHz\s*: (\d+)/m.exec(info)?.[1] ?? 0);
  return (readProc("cpus", "stat").match(/^cpu\d.*/gm) ?? []).map((line) => {
    const [, user, nice, sys, idle, , irq] = line.split(" ").map((ticks) => Number(ticks) * 10);
    return { model, speed, times: { user, nice, sys, idle, irq } };
  });
}

module.exports = {
  EOL: "\n",
  devNull: "/dev/null",
  constants: {
    signals: { SIGHUP: 1, SIGINT: 2, SIGQUIT: 3, SIGABRT: 6, SIGKILL: 9, SIGPIPE: 13, SIGALRM: 14, SIGTERM: 15 },
  },
  homedir: () => process.env.HOME || (host.user()?.homedir ?? ""),
  tmpdir: () => (process.env.TMPDIR || process.env.TMP || process.env.TEMP || "/tmp").replace(/(.)\/$/, "$1"),
  platform: () => process.platform,
  arch: () => process.arch,
  endianness: () => (new Uint8Array(Uint16Array.of(1).buffer)[0] === 1 ? "LE" : "BE"),
  hostname: () => host.machine().hostname,
  type: () => host.machine().type,
  release: () => host.machine().release,
  version: () => host.machine().version,
  machine: () => host.machine().machine,
  availableParallelism: () => host.machine().cores,
  userInfo: host.user,
  uptime: () => parseFloat(readProc("uptime", "uptime")),
  loadavg: () => readProc("loadavg", "loadavg").split(" ", 3).map(Number),
  totalmem: () => memory("totalmem", "MemTotal"),
  freemem: () => memory("freemem", "MemAvailable"),
  cpus,
};
markMissing(module.exports, "os", "networkInterfaces getPriority setPriority");
