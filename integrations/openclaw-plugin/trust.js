// Which sessions hold outside text. OpenClaw does not tell a hook, so it is read off each turn's prompt.

/** @import { Context, Prompt } from "./host.js" */

const FENCE = "EXTERNAL_UNTRUSTED_CONTENT";
const HOOK_SESSION = /(^|:)hook:/;
const MOST_SESSIONS = 10_000;

/** @type {Map<string | undefined, { sessionId?: string, isExternal: boolean }>} */
const sessions = new Map();

/** @param {Prompt} turn @param {Context} context */
export function noteTurn({ prompt, messages = [] }, { sessionKey, sessionId, inputProvenance }) {
  if (!sessionKey) return;
  const known = sessions.get(sessionKey);
  const sender = inputProvenance?.sourceSessionKey;
  const isExternal =
    // A new session under the same key, as after /new, starts clean.
    (known?.isExternal === true && known.sessionId === sessionId) ||
    HOOK_SESSION.test(sessionKey) ||
    (sender !== undefined && trustOf({ sessionKey: sender }) === "external") ||
    prompt.includes(FENCE) ||
    messages.some(({ role, content }) => role === "user" && JSON.stringify(content ?? "").includes(FENCE));
  sessions.delete(sessionKey);
  sessions.set(sessionKey, { sessionId, isExternal });
  if (sessions.size > MOST_SESSIONS) sessions.delete(sessions.keys().next().value);
}

/**
 * A session whose prompt was never seen may hold anything.
 * @param {Context} context
 */
export function trustOf({ sessionKey }) {
  return sessions.get(sessionKey)?.isExternal === false ? "owner" : "external";
}
