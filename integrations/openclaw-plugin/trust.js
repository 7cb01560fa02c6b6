// Which sessions hold outside text. OpenClaw does not tell a hook, so it is read off each turn's prompt.

/** @import { Context, Prompt } from "./host.js" */

const FENCE = "EXTERNAL_UNTRUSTED_CONTENT";
const HOOK_SESSION = /(^|:)hook:/;
const MOST_SESSIONS = 10_000;

/** @type {Map<string | undefined, { trust: "owner" | "external", trigger?: string }>} */
const sessions = new Map();

/** @param {Prompt} turn @param {Context} context */
export function noteTurn({ prompt, messages }, { sessionKey, trigger, inputProvenance }) {
  if (!sessionKey) return;
  // /new keeps the session's key and its id, and shows only in the empty history.
  const isFresh = trigger === "user" && messages?.length === 0;
  const sender = inputProvenance?.sourceSessionKey;
  const isExternal =
    (!isFresh && sessions.get(sessionKey)?.trust === "external") ||
    HOOK_SESSION.test(sessionKey) ||
    inputProvenance?.sourceTool === "hook" ||
    (sender !== undefined && trustOf({ sessionKey: sender }) === "external") ||
    prompt.includes(FENCE) ||
    // OpenClaw fences some tools' results too, but no webhook sent those.
    (messages ?? []).some(
      ({ role, content }) => role !== "toolResult" && JSON.stringify(content ?? "").includes(FENCE),
    );
  sessions.delete(sessionKey);
  sessions.set(sessionKey, { trust: isExternal ? "external" : "owner", trigger });
  if (sessions.size > MOST_SESSIONS) sessions.delete(sessions.keys().next().value);
}

/**
 * A session whose prompt was never seen may hold anything.
 * @param {Context} context
 */
export function trustOf({ sessionKey }) {
  return sessions.get(sessionKey)?.trust ?? "external";
}

/**
 * What began the turn, by which the gateway knows the work that it forwarded. Hooks on tools are not told.
 * @param {Context} context
 */
export function triggerOf({ sessionKey, trigger }) {
  return trigger ?? sessions.get(sessionKey)?.trigger;
}
