// `createRequire`, and the list of built-in modules.

const { createRequire } = require("./internal/commonjs");

const builtinModules =
  `assert assert/strict buffer child_process console crypto diagnostics_channel events fs fs/promises http https module os
  path path/posix perf_hooks process querystring readline readline/promises stream stream/promises string_decoder timers
  timers/promises tty url util util/types worker_threads zlib`.split(/\s+/);

module.exports = {
  builtinModules,
  /** @param {string} name */
  isBuiltin: (name) => builtinModules.includes(name.replace(/^node:/, "")),
  /** @param {string | object} from */
  createRequire(from) {
    const path = String(from).startsWith("file:") ? require("./url").fileURLToPath(from) : String(from);
    return createRequire(path.endsWith("/") ? `${path}index.js` : path);
  },
};
require("./internal/errors").markMissing(module.exports, "module", "register registerHooks");
