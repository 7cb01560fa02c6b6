//! The plugins that the config enables, and what each registers.

mod discover;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::discover::read;
use super::schema::section;
use super::{Inputs, Paths, Snapshot};
use crate::diag::{Diagnostic, Problems, SourceFile, Span, did_you_mean};
use crate::document::{List, Node};
use crate::event::names;
use crate::js::{Reply, Script, ScriptError};
use crate::rule::compile::{PluginHook, PluginSource};

/// It hands a real OpenClaw's hooks to us. With a shared config, loading it here would hand them round for ever.
const FORWARDER: &str = "openclaw-rules";
/// The ids of OpenClaw's own plugins, which its configs enable and which are never here.
const OFFICIAL: &str = include_str!("official.txt");

/// Set by a gateway that serves. Each new worker then starts its plugin's services before its first call.
pub static RUNS_SERVICES: AtomicBool = AtomicBool::new(false);

/// The outcome of running each plugin, by its id.
pub type Registered = HashMap<String, Result<Registration, String>>;

/// One plugin that was found, enabled or not.
#[derive(Debug, Clone)]
pub struct Plugin {
    pub id: String,
    pub description: String,
    pub folder: PathBuf,
    pub entry: Result<PathBuf, String>,
    pub is_enabled: bool,
    /// Folders of directory hooks that it brings.
    pub hook_folders: Vec<PathBuf>,
    /// `None` until it has been run.
    pub registration: Option<Result<Registration, String>>,
    /// It brings a channel or a model provider, so it is no guard, and seldom loads here.
    is_adapter: bool,
    /// Those after the first, which are not run.
    other_entries: Vec<String>,
    config: Value,
    hook_settings: HookSettings,
}

/// The hooks, tools and commands of a plugin.
#[derive(Debug, Clone, Deserialize)]
pub struct Registration {
    pub hooks: Vec<PluginHook>,
    pub tools: Vec<PluginTool>,
    pub commands: Vec<String>,
    pub services: Vec<String>,
    /// The calls of the API that have no effect here.
    unused: Vec<String>,
}

/// A tool that a plugin registered.
#[derive(Debug, Clone, Deserialize)]
pub struct PluginTool {
    pub name: String,
    pub description: String,
    #[serde(default)]
    pub parameters: Value,
    /// Offered only where it is allowed by name.
    pub optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    enabled: Option<bool>,
    allow: List<String>,
    deny: List<String>,
    load: Load,
    entries: IndexMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Load {
    paths: List<crate::document::Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    enabled: Option<bool>,
    config: Option<Node>,
    hooks: HookSettings,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct HookSettings {
    allow_conversation_access: bool,
    timeout_ms: Option<u64>,
}

pub fn discover(
    config: &Node,
    paths: &Paths,
    mut registered: Registered,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> Vec<Plugin> {
    let written: Section = section(config, &["plugins"], problems);
    let mut places = Vec::new();
    for path in written.load.paths.iter() {
        let place = paths.resolve(path, paths.config_folder());
        if !place.exists() {
            problems.warn_at(&path.span, "plugin", format!("there is no plugin at {}", place.display()));
        }
        let is_collection = place.is_dir() && !discover::is_plugin(&place);
        places.extend(if is_collection { inputs.list(&place).unwrap_or_default() } else { vec![place] });
    }
    let named_places = places.len();
    places.extend(discover::installed(paths, inputs, problems));
    let found = places.iter().enumerate().filter_map(|(position, place)| read(place, position < named_places, inputs));
    // One that is asked for by name and is not there may be a guard.
    let is_others = |id: &str| {
        OFFICIAL.split_whitespace().any(|known| known == id)
            || config.get("channels").and_then(|all| all.get(id)).is_some()
    };
    let named = written.entries.iter().filter(|(id, entry)| entry.enabled == Some(true) && !is_others(id));
    let missing = named.map(|(id, _)| {
        Plugin::new(id.clone(), Err(format!("plugins.entries.{id} is enabled, but it is not installed")))
    });

    let mut plugins: IndexMap<String, Plugin> = IndexMap::new();
    for mut plugin in found.chain(missing) {
        if plugin.id == FORWARDER || plugins.contains_key(&plugin.id) {
            continue;
        }
        let entry = written.entries.get(&plugin.id);
        let is_listed =
            (written.allow.is_empty() || written.allow.contains(&plugin.id)) && !written.deny.contains(&plugin.id);
        plugin.is_enabled =
            written.enabled != Some(false) && is_listed && entry.is_none_or(|entry| entry.enabled != Some(false));
        for given in entry.iter().flat_map(|entry| &entry.config).flat_map(Node::entries) {
            plugin.config[given.key.as_str()] = given.value.to_json();
        }
        plugin.hook_settings = entry.map(|entry| entry.hooks).unwrap_or_default();
        plugin.registration = registered.remove(&plugin.id);
        plugins.insert(plugin.id.clone(), plugin);
    }
    plugins.into_values().collect()
}

fn is_emitted(event: &str) -> bool {
    event == "before_agent_start" || names::is_listenable(event) && event != names::WEBHOOK
}

impl Plugin {
    /// Its workers, which start afresh when the config changes.
    pub fn script(&self, snapshot: &Snapshot) -> Arc<Script> {
        let digest = hex::encode(Sha256::digest(format!("{}{}", self.config, snapshot.config)));
        snapshot.scripts.get_with(
            self.entry.as_deref().unwrap_or(Path::new("")),
            &format!("plugin:{}", self.id),
            Some(&digest),
        )
    }

    pub async fn invoke(
        &self,
        snapshot: &Snapshot,
        mut request: Value,
        cause: String,
        deadline: Duration,
    ) -> Result<Reply, ScriptError> {
        let setup = json!({
            "id": self.id, "source": self.entry.as_ref().ok(), "rootDir": self.folder, "pluginConfig": self.config,
            "config": snapshot.config, "stateDir": snapshot.paths.state,
            "workspaceDir": snapshot.agents.all[&snapshot.agents.default].workspace,
        });
        request["runsServices"] = RUNS_SERVICES.load(Relaxed).into();
        let script = self.script(snapshot);
        if self.registered().is_some_and(|known| !known.services.is_empty()) {
            script.keep_to_one_worker();
        }
        script.invoke_plugin(&setup, &request, cause, deadline).await
    }

    /// Why it has not loaded, if that closes the gates.
    pub fn failure(&self) -> Option<&String> {
        self.registration.as_ref()?.as_ref().err().filter(|_| !self.is_adapter)
    }

    /// What it has or asks for that has no effect here.
    pub fn unused(&self) -> Vec<String> {
        match &self.registration {
            Some(Ok(Registration { hooks, unused, .. })) => {
                let unheard = hooks.iter().flat_map(|hook| &hook.events).filter_map(|event| match event.as_str() {
                    _ if !is_emitted(event) => Some(format!("the hook {event}")),
                    name if self.lacks_access(name) => {
                        Some(format!("the hook {event}, without allowConversationAccess"))
                    }
                    _ => None,
                });
                let entries = self.other_entries.iter().map(|entry| format!("the entry {entry}"));
                unused.iter().cloned().chain(unheard).chain(entries).collect()
            }
            Some(Err(why)) if self.is_adapter => {
                vec![format!("all of it, as it is a channel or a provider and did not load: {why}")]
            }
            _ => Vec::new(),
        }
    }

    pub(super) async fn register(&self, snapshot: &Snapshot) -> Result<Registration, String> {
        self.entry.as_ref().map_err(String::clone)?;
        let described = self
            .invoke(snapshot, json!({ "verb": "describe" }), String::new(), snapshot.scripts.transform_timeout)
            .await;
        let described = described.map_err(|error| error.to_string())?.value.unwrap_or_default();
        serde_json::from_value(described).map_err(|error| format!("what it registered cannot be read: {error}"))
    }

    pub fn registered(&self) -> Option<&Registration> {
        self.registration.as_ref()?.as_ref().ok()
    }

    /// Its hooks for the compiler, less those that it may not have.
    pub(super) fn source(&self, problems: &mut Problems) -> Option<PluginSource> {
        let (id, place) = (&self.id, self.entry.as_deref().unwrap_or(Path::new(&self.id)));
        let mut warn =
            |message: String| problems.push(Diagnostic::warning("plugin", format!("the plugin `{id}` {message}")));
        let hooks = match self.registration.as_ref()? {
            Ok(Registration { hooks, .. }) => {
                Ok(hooks.iter().filter_map(|hook| self.admit(hook.clone()).map_err(&mut warn).ok()).collect())
            }
            Err(_) => {
                let why = self.failure()?;
                warn(format!(
                    "did not load, so tool calls are denied and messages wait until it does or is disabled: {why}"
                ));
                Err(why.clone())
            }
        };
        Some(PluginSource { id: id.clone(), span: Span::new(&SourceFile::on_disk(place, String::new()), 0..0), hooks })
    }

    fn lacks_access(&self, event: &str) -> bool {
        (names::OF_CONVERSATION.contains(&event) || event == "before_agent_start")
            && !self.hook_settings.allow_conversation_access
    }

    fn admit(&self, mut hook: PluginHook) -> Result<PluginHook, String> {
        for event in &mut hook.events {
            if event == "before_agent_start" {
                *event = names::BEFORE_PROMPT_BUILD.into();
            }
            if !is_emitted(event) {
                let hint = did_you_mean(event, names::built_in()).unwrap_or_default();
                return Err(format!("listens for `{event}`, which this gateway never emits; {hint}"));
            }
            if self.lacks_access(event) {
                let setting = format!("plugins.entries.{}.hooks.allowConversationAccess", self.id);
                return Err(format!("does not get `{event}` without {setting}"));
            }
        }
        Ok(PluginHook { timeout_ms: self.hook_settings.timeout_ms.or(hook.timeout_ms), ..hook })
    }
}
