// Reports an event to the rules gateway, and brings back its decision.

import { triggerOf, trustOf } from "./trust.js";

/** @import { Api, Context, Fields } from "./host.js" */

/**
 * @typedef {object} Decision
 * @property {boolean} allow
 * @property {boolean} [ask]
 * @property {string} [reason]
 * @property {boolean} [changed]
 * @property {Fields} payload
 * @property {string[]} inject
 * @property {boolean} [isUnreachable] The gateway gave no decision.
 */

/** Longer than a `consult` of a model may take. */
export const PATIENCE_MS = 130_000;

/**
 * Never throws: a failure is a denial.
 * @param {Api} api @param {string} name @param {object} payload @param {Context} context
 * @returns {Promise<Decision>}
 */
export async function report(api, name, payload, context) {
  const { url, token } = api.pluginConfig ?? {};
  const { sessionKey, agentId } = context;

  try {
    if (!url || !token) throw new Error("the plugin's config needs `url` and `token`");
    const response = await fetch(`${url.replace(/\/+$/, "")}/api/events`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify({
        name,
        payload: { ...payload, host: "openclaw", trigger: triggerOf(context) },
        sessionKey,
        agentId,
        trust: trustOf(context),
      }),
      redirect: "error",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(`it answered ${response.status}`);
    const { decision } = JSON.parse(answer);
    if (typeof decision?.allow !== "boolean") throw new Error("its answer holds no decision");
    return decision;
  } catch (error) {
    const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const reason = `The rules gateway gave no decision: ${cause instanceof Error ? cause.message : cause}`;
    api.logger.warn(`openclaw-rules: ${name}: ${reason}`);
    return { allow: false, reason, payload: {}, inject: [], isUnreachable: true };
  }
}
