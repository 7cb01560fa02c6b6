/** The native operations, which `src/js/worker/ops/` implements. A failed system call throws as it does in Node. */

export type Encoding = "utf8" | "utf16le" | "latin1" | "ascii" | "hex" | "base64" | "base64url";
export type Level = "debug" | "info" | "warn" | "error";
export type Listener = (event: string, data: any) => void;
export type Exit = { status: number | null; signal: string | null };
export type UrlParts = Record<string, string>;
export type Launch = {
  file: string;
  args: string[];
  cwd: string | null;
  env: Record<string, string>;
  stdio: ("pipe" | "ignore" | "inherit" | number)[];
  detached: boolean;
  line: string;
};

// Calls
export function currentCall(): number;
export function isWaiting(call: number): boolean;
export function loaded(): void;
export function finish(call: number, json: string): void;
export function fail(call: number, kind: "load" | "missing-export" | "threw", what: string, stack: string): void;
export function exit(code: number, stack: string): never;
export function log(level: Level, text: string): void;
export function message(call: number, text: string): void;

// Modules
export function entry(): string;
export function resolve(specifier: string, from: string, asImport?: boolean): string;
export function builtin(name: string): any;
export function readSource(path: string): string;
/** A CommonJS function to call, or an ES module's namespace and, under top-level await, a promise of its end. */
export function open(id: string): Function | [Record<string, any>, Promise<void> | undefined];
export function formatStack(summary: string, engineTrace: string): string;

// Scheduling
export function startTimer(milliseconds: number, callback: () => void): number;
export function cancel(task: number): void;
export function nextTick(callback: () => void): void;

// Commands. The events are `stdout` and `stderr` (null at the end), `exit` and `close`.
export function spawn(launch: Launch, listener: Listener): { task: number; pid: number };
export function spawnSync(
  launch: Launch,
  limits: { timeout: number | null; maxBuffer: number | null; killSignal: string | number },
  input: Uint8Array,
): { pid: number; exit: Exit; failure: string | null; stdout: ArrayBuffer; stderr: ArrayBuffer };
export function writeStdin(task: number, bytes: Uint8Array): void;
export function closeStdin(task: number): void;
export function kill(pid: number, signal: string | number): void;

// HTTP. The events are `head`, `data`, `end` and `error`.
export function request(
  head: { method: string; url: string; headers: string[][]; insecure: boolean },
  body: Uint8Array | undefined,
  listener: Listener,
): number;

// Files
export function openFlags(): Record<string, number>;
export function openFile(path: string, flags: number, mode: number): number;
export function close(fd: number): void;
/** Reads to the end when no length is given. */
export function read(fd: number, length?: number, position?: number | null): ArrayBuffer;
export function write(fd: number, bytes: Uint8Array, position?: number | null): number;
export function fsync(fd: number): void;
export function ftruncate(fd: number, length: number): void;
export function fchmod(fd: number, mode: number): void;
export function fstat(fd: number): Record<string, number>;
export function stat(path: string): Record<string, number>;
export function lstat(path: string): Record<string, number>;
export function exists(path: string): boolean;
export function access(path: string, mode: number): void;
export function readdir(path: string): string[];
export function realpath(path: string): string;
export function readlink(path: string): string;
export function glob(directory: string, pattern: string): string[];
export function mkdir(path: string, recursive: boolean, mode: number): void;
export function unlink(path: string): void;
export function rmdir(path: string): void;
export function removeTree(path: string): void;
export function rename(from: string, to: string): void;
export function copyFile(from: string, to: string): void;
export function link(target: string, path: string): void;
export function symlink(target: string, path: string): void;
export function chmod(path: string, mode: number): void;
export function utimes(path: string, accessedSeconds: number, modifiedSeconds: number): void;

// Bytes and text
export function encode(text: string, encoding: Encoding): ArrayBuffer;
export function decode(bytes: Uint8Array, encoding: Encoding): string;
export function isUtf8(bytes: Uint8Array): boolean;
export function parseJson(text: string): any;
export function digest(hash: string, data: Uint8Array, hmacKey?: Uint8Array): ArrayBuffer;
export type Key = { kind: string; details: any; spki: string; jwk: object; pkcs8?: string; d?: string };
export type SigningMethod = { kind: string; hash: string; variant: boolean };
export function readKey(der: Uint8Array): Key;
export function readJwk(jwk: object): Key;
export function generateKey(kind: string): Key;
export function sign(method: SigningMethod, pkcs8: Uint8Array, data: Uint8Array): ArrayBuffer;
export function verify(method: SigningMethod, spki: Uint8Array, data: Uint8Array, signature: Uint8Array): boolean;
export function zlib(kind: string, data: Uint8Array, level: number, mostBytes: number): ArrayBuffer;
export function randomBytes(length: number): ArrayBuffer;
export function constantTimeEqual(left: Uint8Array, right: Uint8Array): boolean;
export function parseUrl(url: string, base?: string): UrlParts | undefined;
export function changeUrl(url: string, part: string, value: string): UrlParts;
export function parseQuery(query: string): string[][];
export function formatQuery(pairs: string[][]): string;

// The system
export function elapsed(): number;
export function memory(): number;
export function process(): Record<"platform" | "arch" | "program", string> &
  Record<"pid" | "ppid" | "uid" | "gid", number> & { env: Record<string, string> };
export function machine(): Record<"type" | "hostname" | "release" | "version" | "machine", string> & { cores: number };
export function load(): Record<"uptime" | "totalMemory" | "freeMemory", number> & {
  average: number[];
  cpus: { model: string; speed: number }[];
};
export function user(): { uid: number; gid: number; username: string; homedir: string; shell: string } | undefined;
export function cwd(): string;
export function chdir(path: string): void;
export function which(program: string): string | undefined;
export function timeZone(
  name: string | undefined,
  epochMilliseconds: number,
): { name: string; offsetSeconds: number; abbreviation: string } | undefined;
export function promiseState(value: unknown): ["pending" | "fulfilled" | "rejected", unknown] | undefined;
