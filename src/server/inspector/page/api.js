// Calls the gateway's admin API.

/** Emits `signedout` when the gateway no longer accepts the cookie. */
export const session = new EventTarget();

/** Keeps every digit of a 64-bit id. @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
function exact(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function call(path, options) {
  const response = await fetch(`../api/${path}`, options).catch((error) => {
    throw options.signal?.aborted ? error : new Error("The gateway does not answer.");
  });
  if (response.status === 401) session.dispatchEvent(new Event("signedout"));
  const text = await response.text();
  if (response.ok) return JSON.parse(text, exact);
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error((isJson && JSON.parse(text).error) || `The gateway answered ${response.status}.`);
}

/** Parameters without a value are left out. @param {Record<string, unknown>} parameters */
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} path @param {Record<string, unknown>} parameters @param {AbortSignal} [signal] */
export function get(path, parameters = {}, signal) {
  return call(path + queryString(parameters), { signal, cache: "no-store" });
}

/** @param {string} path @param {unknown} body @param {AbortSignal} [signal] */
export function post(path, body = {}, signal) {
  const headers = { "content-type": "application/json", "x-openclaw-inspector": "1" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body), signal });
}

/** @param {string} id */
export const eventPath = (id) => `events/${encodeURIComponent(id)}`;
