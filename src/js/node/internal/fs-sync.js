// The file operations, in their blocking form. `fs` and `fs/promises` derive the other two forms from these.

const host = require("./host");
const { fromBytes, toBytes } = require("./bytes");

/** @typedef {string | Uint8Array | { href: string }} PathLike */

const OPEN = host.openFlags();
const KINDS = {
  S_IFIFO: 0o010000,
  S_IFCHR: 0o020000,
  S_IFDIR: 0o040000,
  S_IFBLK: 0o060000,
  S_IFREG: 0o100000,
  S_IFLNK: 0o120000,
  S_IFSOCK: 0o140000,
};
const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1, S_IFMT: 0o170000, ...KINDS, ...OPEN };

const paths = () => require("../path");

/** @param {any} path @returns {string} */
function pathOf(path) {
  if (typeof path === "string") return path;
  if (path instanceof Uint8Array) return host.decode(path, "utf8");
  if (path?.href) return require("../url").fileURLToPath(path);
  throw require("./errors").wrongType("path", "a string, a Buffer or a URL", path);
}

/** @param {any} options @returns {Record<string, any>} */
const optionsOf = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

/** @param {string | number} mode */
const modeOf = (mode) => (typeof mode === "string" ? parseInt(mode, 8) : mode);

/** @param {string | number} flags */
function flagsOf(flags) {
  if (typeof flags === "number") return flags;
  if (!/^(rs?|wx?|a[xs]?)\+?$/.test(flags))
    throw require("./errors").coded(TypeError, "ERR_INVALID_ARG_VALUE", `unknown file flags '${flags}'`);
  const access = flags.includes("+") ? OPEN.O_RDWR : flags[0] === "r" ? OPEN.O_RDONLY : OPEN.O_WRONLY;
  const creation = flags[0] === "r" ? 0 : OPEN.O_CREAT | (flags[0] === "a" ? OPEN.O_APPEND : OPEN.O_TRUNC);
  return access | creation | (flags.includes("x") ? OPEN.O_EXCL : 0);
}

/** @param {string} code @param {string} description @param {string} syscall @param {string} path */
function failure(code, description, syscall, path) {
  const name = code.startsWith("ERR_") ? "SystemError" : "Error";
  return Object.assign(new Error(`${code}: ${description}, ${syscall} '${path}'`), { name, code, syscall, path });
}

class Kind {
  #kind;

  /** @param {number} mode */
  constructor(mode) {
    this.#kind = mode & constants.S_IFMT;
  }

  isFile() {
    return this.#kind === KINDS.S_IFREG;
  }

  isDirectory() {
    return this.#kind === KINDS.S_IFDIR;
  }

  isSymbolicLink() {
    return this.#kind === KINDS.S_IFLNK;
  }

  isFIFO() {
    return this.#kind === KINDS.S_IFIFO;
  }

  isSocket() {
    return this.#kind === KINDS.S_IFSOCK;
  }

  isBlockDevice() {
    return this.#kind === KINDS.S_IFBLK;
  }

  isCharacterDevice() {
    return this.#kind === KINDS.S_IFCHR;
  }
}

class Stats extends Kind {
  /** @param {Record<string, number>} fields */
  constructor(fields) {
    super(fields.mode);
    Object.assign(this, fields);
    for (const time of ["atime", "mtime", "ctime", "birthtime"])
      Reflect.set(this, time, new Date(Math.round(fields[`${time}Ms`])));
  }
}

class Dirent extends Kind {
  /** @param {string} parentPath @param {string} name */
  constructor(parentPath, name) {
    // The entry may be gone already.
    super(ifPresent(host.lstat, `${parentPath}/${name}`)?.mode ?? 0);
    this.name = name;
    this.parentPath = parentPath;
  }

  get path() {
    return this.parentPath;
  }
}

/** @param {typeof host.stat} stat @param {string} path */
function ifPresent(stat, path) {
  try {
    return stat(path);
  } catch (/** @type {any} */ error) {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
    throw error;
  }
}

/** @param {typeof host.stat} stat @returns {(path: PathLike, options?: any) => Stats | undefined} */
const statWith = (stat) => (path, options) => {
  const fields = options?.throwIfNoEntry === false ? ifPresent(stat, pathOf(path)) : stat(pathOf(path));
  return fields && new Stats(fields);
};

/** @param {PathLike} path @param {string | number | null} [flags] @param {string | number | null} [mode] */
const open = (path, flags, mode) => host.openFile(pathOf(path), flagsOf(flags ?? "r"), modeOf(mode ?? 0o666));

/** @template T @param {any} file a path, a descriptor or a handle @param {string} flags @param {any} mode @param {(fd: number) => T} use */
function withFile(file, flags, mode, use) {
  if (typeof (file?.fd ?? file) === "number") return use(file.fd ?? file);
  const fd = open(file, flags, mode);
  try {
    return use(fd);
  } finally {
    host.close(fd);
  }
}

/** @param {number} fd @param {Uint8Array} bytes @param {number | null} [position] */
function writeBytes(fd, bytes, position) {
  if (fd !== 1 && fd !== 2) return host.write(fd, bytes, position);
  require("../process")[fd === 1 ? "stdout" : "stderr"].write(bytes);
  return bytes.length;
}

/** @param {string} defaultFlag @returns {(file: unknown, data: unknown, options?: any) => void} */
const writeWith = (defaultFlag) => (file, data, options) => {
  const { encoding, flag = defaultFlag, mode } = optionsOf(options);
  const bytes = toBytes(data, encoding);
  withFile(file, flag, mode, (fd) => writeBytes(fd, bytes));
};

/** @param {unknown} position */
const positionOf = (position) =>
  position === null || position === undefined || Number(position) < 0 ? null : Number(position);

/** @param {any[]} rest an offset, a length and a position, in a list or in an object */
const rangeOf = (rest) =>
  typeof rest[0] === "object" && rest[0] ? [rest[0].offset, rest[0].length, rest[0].position] : rest;

/** @param {number} fd @param {ArrayBufferView} buffer @param {any[]} rest */
function read(fd, buffer, ...rest) {
  const [offset, length, position] = rangeOf(rest);
  const bytes = new Uint8Array(host.read(fd, length ?? buffer.byteLength - (offset ?? 0), positionOf(position)));
  toBytes(buffer).set(bytes, offset ?? 0);
  return bytes.length;
}

/** @param {number} fd @param {unknown} data @param {any[]} rest */
function write(fd, data, ...rest) {
  if (typeof data === "string") return writeBytes(fd, toBytes(data, rest[1]), positionOf(rest[0]));
  const [offset, length, position] = rangeOf(rest);
  const start = offset ?? 0;
  return writeBytes(fd, toBytes(data).subarray(start, start + (length ?? Infinity)), positionOf(position));
}

/** @param {PathLike} path @param {any} [options] @returns {any[]} */
function readdir(path, options) {
  const { withFileTypes, recursive } = optionsOf(options);
  const root = pathOf(path);
  if (!withFileTypes && !recursive) return host.readdir(root);
  /** @param {string} directory */
  const list = (directory) => host.readdir(directory).map((name) => new Dirent(directory, name));
  const entries = list(root);
  for (const entry of recursive ? entries : []) {
    if (entry.isDirectory()) entries.push(...list(paths().join(entry.parentPath, entry.name)));
  }
  return withFileTypes ? entries : entries.map((entry) => paths().relative(root, `${entry.parentPath}/${entry.name}`));
}

/** @param {PathLike} path @param {any} [options] */
function mkdir(path, options) {
  const { recursive = false, mode } = typeof options === "object" && options ? options : { mode: options };
  const directory = pathOf(path);
  let firstCreated;
  if (recursive) {
    if (ifPresent(host.stat, directory) && new Kind(host.stat(directory).mode).isDirectory()) return undefined;
    for (let absent = paths().resolve(directory); !host.exists(absent); absent = paths().dirname(absent))
      firstCreated = absent;
  }
  host.mkdir(directory, recursive, modeOf(mode ?? 0o777));
  return firstCreated;
}

/** @param {PathLike} path @param {any} [options] */
function rm(path, { force = false, recursive = false } = {}) {
  const target = pathOf(path);
  const found = force ? ifPresent(host.lstat, target) : host.lstat(target);
  if (!found) return;
  if (!new Kind(found.mode).isDirectory()) host.unlink(target);
  else if (recursive) host.removeTree(target);
  else throw failure("ERR_FS_EISDIR", "the path is a directory", "rm", target);
}

/** @param {PathLike} from @param {PathLike} to */
function copyFile(from, to, mode = 0) {
  if (mode & constants.COPYFILE_EXCL && host.exists(pathOf(to)))
    throw failure("EEXIST", "file already exists", "copyfile", pathOf(to));
  host.copyFile(pathOf(from), pathOf(to));
}

/** @param {PathLike} from @param {PathLike} to @param {any} [options] */
function cp(from, to, options = {}) {
  const [source, target] = [pathOf(from), pathOf(to)];
  if (options.filter && !options.filter(source, target)) return;
  const kind = new Kind((options.dereference ? host.stat : host.lstat)(source).mode);
  if (kind.isDirectory()) {
    if (!options.recursive) throw failure("ERR_FS_EISDIR", "a directory needs the recursive option", "cp", source);
    if (`${paths().resolve(target)}/`.startsWith(`${paths().resolve(source)}/`)) {
      throw failure("ERR_FS_CP_EINVAL", "a directory cannot be copied into itself", "cp", target);
    }
    mkdir(target, { recursive: true });
    for (const name of host.readdir(source)) cp(paths().join(source, name), paths().join(target, name), options);
  } else if (options.force !== false || !host.exists(target)) {
    mkdir(paths().dirname(target), { recursive: true });
    if (!kind.isSymbolicLink()) return host.copyFile(source, target);
    rm(target, { force: true });
    host.symlink(paths().resolve(source, "..", host.readlink(source)), target);
  } else if (options.errorOnExist) {
    throw failure("ERR_FS_CP_EEXIST", "file already exists", "cp", target);
  }
}

/** @param {string} pattern @returns {string[]} */
function expandBraces(pattern) {
  const [, before, choices, after] = /^(.*)\{([^{}]*,[^{}]*)\}(.*)$/.exec(pattern) ?? [];
  return choices ? choices.split(",").flatMap((choice) => expandBraces(before + choice + after)) : [pattern];
}

/** @param {string | string[]} patterns @param {any} [options] @returns {any[]} */
function glob(patterns, { cwd = ".", exclude, withFileTypes = false } = {}) {
  const { resolve, relative, dirname, basename } = paths();
  const root = resolve(pathOf(cwd));
  const found = [patterns]
    .flat()
    .flatMap(expandBraces)
    .flatMap((pattern) => {
      const matches = host.glob(root, pattern.replace(/\*\*$/, "**/*"));
      return pattern.startsWith("/") ? matches : matches.map((match) => relative(root, match));
    });
  const excluded = new Set(Array.isArray(exclude) ? glob(exclude, { cwd }) : []);
  return [...new Set(found)]
    .filter((path) => !excluded.has(path))
    .map((path) => (withFileTypes ? new Dirent(dirname(resolve(root, path)), basename(path)) : path))
    .filter((entry) => typeof exclude !== "function" || !exclude(entry));
}

/** @param {Date | number | string} time */
const secondsOf = (time) => (time instanceof Date ? time.getTime() / 1000 : Number(time));

/** @template T @param {(path: string) => T} operation @returns {(path: PathLike) => T} */
const onPath = (operation) => (path) => operation(pathOf(path));

/** @param {(from: string, to: string) => void} operation @returns {(from: PathLike, to: PathLike) => void} */
const onPaths = (operation) => (from, to) => operation(pathOf(from), pathOf(to));

const byPath = {
  open,
  readdir,
  mkdir,
  rm,
  copyFile,
  cp,
  glob,
  stat: statWith(host.stat),
  lstat: statWith(host.lstat),
  writeFile: writeWith("w"),
  appendFile: writeWith("a"),
  unlink: onPath(host.unlink),
  realpath: onPath(host.realpath),
  readlink: onPath(host.readlink),
  rename: onPaths(host.rename),
  link: onPaths(host.link),
  symlink: onPaths(host.symlink),
  /** @param {unknown} file @param {any} [options] */
  readFile(file, options) {
    const { encoding, flag = "r" } = optionsOf(options);
    return fromBytes(file === 0 ? new ArrayBuffer(0) : withFile(file, flag, null, host.read), encoding);
  },
  /** @param {PathLike} path @param {number} [mode] */
  access: (path, mode) => host.access(pathOf(path), mode ?? constants.F_OK),
  /** @param {PathLike} path @param {any} [options] */
  rmdir: (path, options) => (options?.recursive ? host.removeTree : host.rmdir)(pathOf(path)),
  /** @param {PathLike} path @param {string | number} mode */
  chmod: (path, mode) => host.chmod(pathOf(path), modeOf(mode)),
  /** @param {PathLike} path @param {Date | number} accessed @param {Date | number} modified */
  utimes: (path, accessed, modified) => host.utimes(pathOf(path), secondsOf(accessed), secondsOf(modified)),
  /** @param {PathLike} path */
  truncate: (path, length = 0) => withFile(path, "r+", null, (fd) => host.ftruncate(fd, length)),
  /** @param {PathLike} prefix */
  mkdtemp(prefix) {
    const path = pathOf(prefix) + fromBytes(host.randomBytes(12), "base64").replace(/\W/g, "").slice(0, 6);
    host.mkdir(path, false, 0o700);
    return path;
  },
};

const byDescriptor = {
  read,
  write,
  close: host.close,
  fsync: host.fsync,
  fdatasync: host.fsync,
  fstat: (/** @type {number} */ fd) => new Stats(host.fstat(fd)),
  ftruncate: (/** @type {number} */ fd, length = 0) => host.ftruncate(fd, length),
  /** @param {number} fd @param {string | number} mode */
  fchmod: (fd, mode) => host.fchmod(fd, modeOf(mode)),
};

module.exports = { byPath, byDescriptor, constants, Stats, Dirent, pathOf, optionsOf };
