//! Hook folders and plugins.

use serde_json::{Value, json};

use super::{Gateway, until_some};

/// A hook handler that notes each event for [`Gateway::seen`].
pub const RECORDER: &str = r#"
    import { appendFileSync } from "node:fs";
    export default (event) => {
        const seen = { ...event, name: `${event.type}:${event.action}`, hasDate: event.timestamp instanceof Date };
        appendFileSync("<state>/seen.jsonl", JSON.stringify(seen) + "\n");
    };"#;

/// A `HOOK.md` with these fields under `metadata.openclaw`.
pub fn hook_md(name: &str, metadata: Value) -> String {
    format!("---\nname: {name}\ndescription: About {name}\nmetadata: {}\n---\n", json!({ "openclaw": metadata }))
}

/// A hook handler that adds this line to the chat.
pub fn pushing(line: &str) -> String {
    format!("export default (event) => {{ event.messages.push({line:?}); }};\n")
}

impl Gateway {
    /// A hook named after its folder, and not enabled.
    pub fn hook_in(self, folder: &str, events: &[&str], handler: &str) -> Self {
        self.write_hook(folder, events, handler);
        self
    }

    pub fn write_hook(&self, folder: &str, events: &[&str], handler: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.write(&format!("{folder}/handler.js"), handler);
        self.write(&format!("{folder}/HOOK.md"), &hook_md(name, json!({ "events": events })));
    }

    /// A managed hook, enabled by name.
    pub fn hook(self, name: &str, events: &[&str], handler: &str) -> Self {
        self.hook_in(&format!("hooks/{name}"), events, handler).enable(name)
    }

    pub fn enable(self, name: &str) -> Self {
        self.hook_entry(name, json!({ "enabled": true }))
    }

    pub fn hook_entry(self, name: &str, entry: Value) -> Self {
        self.internal_hooks(json!({ "enabled": true, "entries": { name: entry } }))
    }

    pub fn internal_hooks(self, settings: Value) -> Self {
        self.config(json!({ "hooks": { "internal": settings } }))
    }

    #[track_caller]
    pub fn hook_info(&self, name: &str) -> Value {
        self.cli(&["hooks", "info", name, "--json"]).assert_code(0).json()
    }

    /// An enabled plugin with conversation access. This is the body of its `register(api)`, which may call
    /// `note(name, fields)` for [`Self::seen`].
    pub fn plugin(self, id: &str, body: &str) -> Self {
        let source = format!(
            r#"import {{ appendFileSync }} from "node:fs";
            const note = (name, fields) =>
                appendFileSync("<state>/seen.jsonl", JSON.stringify({{ name, ...fields }}) + "\n");
            export default function register(api) {{ {body} }}"#
        );
        let entry = json!({ "enabled": true, "hooks": { "allowConversationAccess": true } });
        self.plugin_in(&format!("extensions/{id}"), "index.js", &source).plugin_entry(id, entry)
    }

    /// A plugin named after its folder, of which the config says nothing.
    pub fn plugin_in(self, folder: &str, entry: &str, source: &str) -> Self {
        let id = folder.rsplit('/').next().unwrap();
        let manifest = json!({ "id": id, "configSchema": { "type": "object" } });
        let package = json!({ "name": id, "type": "module", "openclaw": { "extensions": [format!("./{entry}")] } });
        self.file(&format!("{folder}/openclaw.plugin.json"), &manifest.to_string())
            .file(&format!("{folder}/package.json"), &package.to_string())
            .file(&format!("{folder}/{entry}"), source)
    }

    pub fn plugin_entry(self, id: &str, entry: Value) -> Self {
        self.config(json!({ "plugins": { "entries": { id: entry } } }))
    }

    /// The first note of this name, once there is one.
    #[track_caller]
    pub fn seen(&self, name: &str) -> Value {
        let find = || self.json_lines("seen.jsonl").into_iter().find(|note| note["name"] == name);
        until_some(&format!("{name} to be seen"), find)
    }

    /// The names of all notes so far, in order.
    pub fn seen_names(&self) -> Vec<String> {
        self.json_lines("seen.jsonl").iter().map(|note| note["name"].as_str().unwrap().to_owned()).collect()
    }
}
