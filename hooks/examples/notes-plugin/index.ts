import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Plugin } from "../../openclaw";

const NAME = "notes.log";
const file = join(import.meta.dirname, NAME);

const plugin: Plugin<{ limit?: number }> = {
  id: "notes",
  register(api) {
    api.registerTool<{ text: string }>({
      name: "add_note",
      description: "Saves a one-line note for the user.",
      parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
      execute(_id, { text }) {
        appendFileSync(file, `${text.replaceAll("\n", " ")}\n`);
        return { content: [{ type: "text", text: "Saved." }] };
      },
    });

    api.registerCommand({
      name: "notes",
      description: "Shows the newest notes.",
      handler() {
        if (!existsSync(file)) return { text: "There are no notes yet." };
        const notes = readFileSync(file, "utf8").trimEnd().split("\n");
        return { text: notes.slice(-(api.pluginConfig.limit ?? 10)).join("\n") };
      },
    });

    api.on(
      "before_tool_call",
      ({ params }) => {
        if (basename(String(params.path)) === NAME) return { block: true, blockReason: "Use add_note for notes." };
      },
      { matcher: ["write"] },
    );
  },
};

export default plugin;
