// What `openclaw/plugin-sdk` and its subpaths export at run time.

/** @template T @param {T} entry */
const definePluginEntry = (entry) => entry;

const emptyPluginConfigSchema = () => ({ type: "object", additionalProperties: false, properties: {} });

/** @param {unknown} value */
const jsonResult = (value) => ({ content: [{ type: "text", text: JSON.stringify(value, null, 2) }], details: value });

module.exports = { definePluginEntry, emptyPluginConfigSchema, jsonResult };
