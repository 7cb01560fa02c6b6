// What the playground holds: its first example, a start made from an event, and the request that it becomes.

const STORAGE_KEY = "playground";
/** They describe the bytes that were sent, not the JSON in the editor. */
const TRANSPORT_HEADERS = ["host", "connection", "content-length", "content-encoding", "accept", "accept-encoding"];
const TELLING_FIELDS = ["action", "type", "event", "status", "state", "kind", "toolName"];

/** @type {Draft} */
const EXAMPLE = {
  rules: `rules:
  - id: ci-failed
    match:
      path: ci
      headers: { x-github-event: workflow_run }
      payload:
        workflow_run.conclusion: [failure, timed_out]
    actions:
      - send:
          channel: console
          text: "{{workflow_run.name}} failed"
`,
  kind: "path",
  method: "POST",
  target: "ci",
  headers: "x-github-event: workflow_run",
  query: "",
  payload: JSON.stringify({ workflow_run: { name: "Tests", conclusion: "failure" } }, null, 2),
  results: "",
  starter: "",
};

/** @returns {Draft} */
export function savedDraft() {
  try {
    return { ...EXAMPLE, ...JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}") };
  } catch {
    return EXAMPLE;
  }
}

/** @param {Draft} draft */
export function saveDraft(draft) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
  } catch {
    // Storage may be full or switched off. The playground works without it.
  }
}

/** Whether they are the example or a starter, so that replacing them loses nothing. @param {string} rules */
export const isUntouched = (rules) => [EXAMPLE.rules, savedDraft().starter, ""].includes(rules);

/** A value that means the same in a rule file as in the event. @param {unknown} value */
const isPlain = (value) => typeof value === "string" && /^[\w .:/-]{1,60}$/.test(value);

/** A rule that matches the event, as something to edit. @param {Story} event */
export function starterRule({ name, request, payload }) {
  const header = Object.entries(request?.headers ?? {}).find(
    ([key, value]) => /^[\w-]+-event$/.test(key) && isPlain(value),
  );
  const fields = /** @type {Fields} */ (Object(payload));
  const field = TELLING_FIELDS.find((key) => isPlain(fields[key]));
  const lines = [
    "rules:",
    "  - id: my-rule",
    "    match:",
    request ? `      path: ${JSON.stringify(request.path)}` : `      event: ${JSON.stringify(name)}`,
    header && `      headers: { ${header[0]}: ${JSON.stringify(header[1])} }`,
    field && `      payload:\n        ${field}: ${JSON.stringify(fields[field])}`,
    "    actions:",
    "      - send:",
    "          channel: console",
    `          text: "Got {{${field ?? "payload"}}}"`,
  ];
  return `${lines.filter(Boolean).join("\n")}\n`;
}

/** @param {Story} event @returns {Omit<Draft, "rules" | "results" | "starter">} */
export function inputOf({ name, request, format, payload }) {
  const isForm = format === "form" && /urlencoded/i.test(String(request?.headers?.["content-type"]));
  const fields = Object.entries(Object(payload)).flatMap(([key, value]) => [value].flat().map((item) => [key, item]));
  const pairs = (/** @type {Fields | null | undefined} */ fields) =>
    Object.entries(fields ?? {}).map(([key, value]) => [key, String(value)]);
  return {
    kind: request ? "path" : "event",
    method: request?.method ?? "POST",
    target: request?.path ?? name,
    headers: pairs(request?.headers)
      .filter(([name]) => !TRANSPORT_HEADERS.includes(name))
      .map((pair) => pair.join(": "))
      .join("\n"),
    query: String(new URLSearchParams(pairs(request?.query))),
    payload: isForm ? String(new URLSearchParams(fields)) : JSON.stringify(payload ?? {}, null, 2),
  };
}

/** @param {string} results @returns {Fields} */
function resultsOf(results) {
  try {
    const parsed = JSON.parse(results.trim() || "{}");
    if (parsed.constructor !== Object) throw new TypeError();
    return parsed;
  } catch {
    throw new Error('Write the step results as JSON, such as {"verdict": {"risk": "high"}}.');
  }
}

/** Throws what is wrong with the event's fields. @param {Draft} draft */
export function requestOf({ rules, kind, method, target, headers, query, payload, results }) {
  if (!target.trim()) throw new Error(kind === "path" ? "Give the webhook's path." : "Give the event's name.");
  const common = { rules, payload: payload.trim() ? payload : "{}", results: resultsOf(results) };
  if (kind !== "path") return { ...common, event: target.trim(), headers: {}, query: {} };
  const pairs = headers
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const colon = line.indexOf(":");
      if (colon < 1) throw new Error(`Write the header "${line}" as "name: value".`);
      return [line.slice(0, colon).trim().toLowerCase(), line.slice(colon + 1).trim()];
    });
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { ...common, method, path: target.trim(), headers: Object.fromEntries(pairs), query: parameters };
}
