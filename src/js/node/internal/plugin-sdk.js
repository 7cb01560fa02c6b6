// What `openclaw/plugin-sdk` and its subpaths export at run time.

/** @template T @param {T} entry */
const definePluginEntry = (entry) => entry;

const emptyPluginConfigSchema = () => ({ type: "object", additionalProperties: false, properties: {} });

/** @param {string} text @param {unknown} [details] */
const textResult = (text, details) => ({ content: [{ type: "text", text }], details });

/** @param {unknown} value */
const jsonResult = (value) => textResult(JSON.stringify(value, null, 2), value);

/** A plugin that has only tools, each of which returns a plain value. @param {any} definition */
function defineToolPlugin({ tools, ...identity }) {
  /** @param {any} api */
  function register(api) {
    const config = api.pluginConfig;
    for (const { factory, execute, optional, ...tool } of tools(definePluginEntry)) {
      /** @param {string} toolCallId @param {unknown} params @param {unknown} signal */
      async function run(toolCallId, params, signal) {
        const value = await execute(params, config, { api, signal, toolCallId });
        return typeof value === "string" ? textResult(value, value) : jsonResult(value);
      }
      const make = (/** @type {unknown} */ toolContext) => factory({ api, config, toolContext });
      api.registerTool(factory ? make : { ...tool, execute: run }, { optional });
    }
  }
  return { ...identity, register };
}

module.exports = { definePluginEntry, defineToolPlugin, emptyPluginConfigSchema, jsonResult, textResult };
