//! Finding plugins, and learning what each registers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hooks::{is_inside, manifest};
use super::schema::section;
use super::{Inputs, Paths, Snapshot};
use crate::diag::{Diagnostic, Problems, SourceFile, Span, did_you_mean};
use crate::document::{List, Node};
use crate::event::names;
use crate::js::{Reply, ScriptError};
use crate::lang::value::items;
use crate::rule::compile::{PluginHook, PluginSource};

/// It hands a real OpenClaw's hooks to us. With a shared config, loading it here would hand them round for ever.
const FORWARDER: &str = "openclaw-rules";
const MANIFEST: &str = "openclaw.plugin.json";
const ENTRIES: [&str; 4] = ["index.ts", "index.js", "index.mjs", "index.cjs"];
/// The hooks that see the conversation.
const NEED_ACCESS: [&str; 3] = [names::BEFORE_MODEL_RESOLVE, names::BEFORE_PROMPT_BUILD, "agent_end"];

/// The outcome of running each plugin, by its id.
pub type Registered = HashMap<String, Result<Registration, String>>;

/// One plugin that was found, enabled or not.
#[derive(Debug, Clone)]
pub struct Plugin {
    pub id: String,
    pub description: String,
    pub entry: Result<PathBuf, String>,
    pub is_enabled: bool,
    /// Folders of directory hooks that it brings.
    pub hook_folders: Vec<PathBuf>,
    /// `None` until it has been run.
    pub registration: Option<Result<Registration, String>>,
    config: Value,
    hook_settings: HookSettings,
}

/// The hooks, tools and commands of a plugin.
#[derive(Debug, Clone, Deserialize)]
pub struct Registration {
    pub hooks: Vec<PluginHook>,
    pub tools: Vec<PluginTool>,
    pub commands: Vec<String>,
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
        let is_collection =
            place.is_dir() && ![MANIFEST, "package.json"].iter().chain(&ENTRIES).any(|name| place.join(name).exists());
        places.extend(if is_collection { inputs.list(&place).unwrap_or_default() } else { vec![place] });
    }
    let named_places = places.len();
    places.extend(problems.keep(inputs.list(&paths.state.join("extensions"))).unwrap_or_default());

    let mut plugins: IndexMap<String, Plugin> = IndexMap::new();
    for (position, place) in places.iter().enumerate() {
        let Some(mut plugin) = read(place, position < named_places, inputs) else { continue };
        if plugin.id == FORWARDER {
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
        plugins.entry(plugin.id.clone()).or_insert(plugin);
    }
    plugins.into_values().collect()
}

/// `None` when what is there is no plugin.
fn read(place: &Path, is_named: bool, inputs: &mut Inputs) -> Option<Plugin> {
    let is_script = place
        .extension()
        .is_some_and(|extension| ["ts", "js", "mjs", "cjs", "mts"].iter().any(|known| extension == *known));
    let is_folder = place.is_dir();
    if !is_folder && (!is_script || !is_named && place.to_string_lossy().ends_with(".d.ts")) {
        return None;
    }
    let folder = if is_folder { place } else { place.parent()? };
    let described = manifest(&folder.join(MANIFEST), inputs);
    let entry = if is_folder {
        let package = manifest(&folder.join("package.json"), inputs).unwrap_or_default();
        let named = package["openclaw"]["extensions"][0]
            .as_str()
            .map(|entry| folder.join(entry).components().collect::<PathBuf>());
        match named.or_else(|| ENTRIES.iter().map(|name| folder.join(name)).find(|entry| entry.exists())) {
            Some(entry) if entry.exists() && !is_inside(&entry, folder) => {
                Err(format!("{} is outside the plugin's folder", entry.display()))
            }
            Some(entry) => Ok(entry),
            None if folder.join(MANIFEST).exists() => {
                Err("it has no entry: name one under `openclaw.extensions` in package.json".into())
            }
            None => return None,
        }
    } else {
        Ok(place.to_owned())
    };
    let entry = described.as_ref().map_err(String::clone).and(entry);
    let described = described.unwrap_or_default();
    let defaults = described["configSchema"]["properties"].as_object().into_iter().flatten();
    let hook_folders = items(&described["hooks"]).filter_map(Value::as_str).map(|hooks| folder.join(hooks));
    let name = if is_folder { place.file_name() } else { place.file_stem() };
    let defaults = defaults.filter_map(|(name, property)| Some((name.clone(), property.get("default")?.clone())));
    Some(Plugin {
        id: described["id"].as_str().unwrap_or(&name.unwrap_or_default().to_string_lossy()).to_owned(),
        description: described["description"].as_str().unwrap_or_default().to_owned(),
        entry,
        is_enabled: false,
        hook_folders: hook_folders.filter(|hooks| is_inside(hooks, folder)).collect(),
        registration: None,
        config: defaults.collect(),
        hook_settings: HookSettings::default(),
    })
}

impl Plugin {
    pub async fn invoke(&self, snapshot: &Snapshot, request: Value, deadline: Duration) -> Result<Reply, ScriptError> {
        let entry = self.entry.as_deref().unwrap_or(Path::new(""));
        let digest = hex::encode(Sha256::digest(format!("{}{}", self.config, snapshot.config)));
        let setup = json!({ "id": self.id, "source": entry, "pluginConfig": self.config, "config": snapshot.config });
        let script = snapshot.scripts.get_with(entry, &format!("plugin:{}", self.id), Some(&digest));
        script.invoke_plugin(&setup, &request, deadline).await
    }

    pub(super) async fn register(&self, snapshot: &Snapshot) -> Result<Registration, String> {
        self.entry.as_ref().map_err(String::clone)?;
        let described = self.invoke(snapshot, json!({ "verb": "describe" }), snapshot.scripts.transform_timeout).await;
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
            Err(why) => {
                warn(format!(
                    "did not load, so tool calls are denied and messages wait until it does or is disabled: {why}"
                ));
                Err(why.clone())
            }
        };
        Some(PluginSource { id: id.clone(), span: Span::new(&SourceFile::on_disk(place, String::new()), 0..0), hooks })
    }

    fn admit(&self, mut hook: PluginHook) -> Result<PluginHook, String> {
        for event in &mut hook.events {
            if event == "before_agent_start" {
                *event = names::BEFORE_PROMPT_BUILD.into();
            }
            if !names::is_listenable(event) || event == names::WEBHOOK {
                let hint = did_you_mean(event, names::built_in()).unwrap_or_default();
                return Err(format!("listens for `{event}`, which this gateway never emits; {hint}"));
            }
            if NEED_ACCESS.contains(&event.as_str()) && !self.hook_settings.allow_conversation_access {
                let setting = format!("plugins.entries.{}.hooks.allowConversationAccess", self.id);
                return Err(format!("does not get `{event}` without {setting}"));
            }
        }
        Ok(PluginHook { timeout_ms: self.hook_settings.timeout_ms.or(hook.timeout_ms), ..hook })
    }
}
