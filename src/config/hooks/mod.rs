//! Directory hooks: which there are, which may run, and which the config selects.

mod discover;
pub mod front_matter;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Env, Inputs, Paths, Plugin};
use crate::diag::{Diagnostic, Problems, SourceFile, Span, nearest};
use crate::document::{Entry, List, Node};
use crate::event::action::ScriptRef;
use crate::event::names;
use crate::lang::FieldPath;
use crate::lang::value::is_truthy;
use crate::rule::compile::{HookBody, HookSource, RuleSource};

pub use discover::{hook_or_pack, is_inside, manifest};

/// The `hooks.internal` section.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Internal {
    enabled: Option<bool>,
    entries: IndexMap<String, Node>,
    load: Load,
    /// OpenClaw's record of the packs that it installed; they are found in the managed folder anyway.
    #[serde(rename = "installs")]
    _installs: Option<Node>,
    handlers: Option<Node>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Load {
    extra_dirs: List<String>,
}

/// One directory hook.
#[derive(Debug, Clone)]
pub struct Hook {
    pub name: String,
    /// Its name under `hooks.internal.entries`.
    pub key: String,
    pub description: String,
    pub homepage: Option<String>,
    pub source: Source,
    /// In its HOOK.md.
    pub span: Span,
    pub events: Vec<String>,
    /// Or why it cannot be loaded.
    pub body: Result<Body, String>,
    pub metadata: Value,
    pub missing: Missing,
    pub is_enabled: bool,
    /// It is eligible, and the config asks for it.
    pub is_selected: bool,
    options: Vec<Entry>,
}

/// The file that a hook runs.
#[derive(Debug, Clone)]
pub enum Body {
    Handler(PathBuf),
    Rules(Arc<SourceFile>),
}

/// The place where a hook was found.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Bundled,
    Plugin(String),
    Extra,
    Managed,
    Workspace,
}

/// The requirements of a hook that are not met.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Missing {
    pub bins: Vec<String>,
    pub any_bins: Vec<String>,
    pub env: Vec<String>,
    pub config: Vec<String>,
    pub os: Vec<String>,
}

/// The config that hooks are found from and checked against.
#[derive(Clone, Copy)]
pub struct HookContext<'a> {
    pub internal: &'a Internal,
    pub config: &'a Value,
    pub plugins: &'a [Plugin],
    pub paths: &'a Paths,
    pub env: &'a Env,
}

/// A list of texts, or one text with commas.
pub fn texts(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str);
    items.flat_map(|text| text.split(',')).map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned).collect()
}

impl HookContext<'_> {
    pub fn discover(&self, workspace: &Path, inputs: &mut Inputs) -> Vec<Hook> {
        let mut found: Vec<Hook> = discover::bundled().collect();
        let mut any_shape = |folder: &Path, source: Source| {
            let hooks = discover::hook_or_pack(folder, &source, inputs);
            found.extend(hooks.unwrap_or_else(|| discover::collection(folder, &source, inputs)));
        };
        for plugin in self.plugins.iter().filter(|plugin| plugin.is_enabled) {
            for folder in &plugin.hook_folders {
                any_shape(folder, Source::Plugin(plugin.id.clone()));
            }
        }
        for folder in self.internal.load.extra_dirs.iter() {
            any_shape(&self.paths.resolve(folder, self.paths.config_folder()), Source::Extra);
        }
        found.extend(discover::collection(&self.paths.hooks(), &Source::Managed, inputs));
        let mut by_name: IndexMap<_, _> = found.into_iter().map(|hook| (hook.name.clone(), hook)).collect();
        for hook in discover::collection(&workspace.join("hooks"), &Source::Workspace, inputs) {
            by_name.entry(hook.name.clone()).or_insert(hook);
        }
        by_name.into_values().map(|hook| self.apply_config(hook)).collect()
    }

    fn apply_config(&self, mut hook: Hook) -> Hook {
        let Internal { enabled: master, entries, load, .. } = self.internal;
        let entry = entries.get(&hook.key);
        let flag = |entry: Option<&Node>| entry?.get("enabled")?.as_text().map(|flag| flag != "false");
        let is_plugins = matches!(hook.source, Source::Plugin(_));
        hook.is_enabled = is_plugins || flag(entry).unwrap_or(hook.source != Source::Workspace);
        hook.missing = self.missing(&hook, entry);
        hook.options = entry.map(|entry| entry.without(&["enabled", "env"]).entries().to_vec()).unwrap_or_default();
        let is_named =
            [entry, entries.get(&hook.name)].into_iter().any(|entry| entry.is_some() && flag(entry) != Some(false));
        let is_open = !load.extra_dirs.is_empty() || *master == Some(true) && entries.is_empty();
        hook.is_selected =
            *master != Some(false) && (is_named || is_open || is_plugins) && hook.blocked_reason().is_none();
        hook
    }

    fn missing(&self, hook: &Hook, entry: Option<&Node>) -> Missing {
        let os = texts(&hook.metadata["os"]);
        let this_os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
        let os = if os.iter().any(|name| name == this_os || name == std::env::consts::OS) { Vec::new() } else { os };
        if hook.metadata["always"] == true {
            return Missing { os, ..Missing::default() };
        }
        // Handlers name `node` because OpenClaw runs on it; here they run without.
        let has_program = |name: &String| name == "node" || which::which_in(name, self.env.get("PATH"), ".").is_ok();
        let has_variable = |name: &String| {
            let of_entry = entry.and_then(|entry| entry.get("env")?.get(name)?.as_text());
            of_entry.is_some_and(|value| !value.is_empty()) || self.env.get(name).is_some_and(|value| !value.is_empty())
        };
        let lacking = |kind: &str, has: &dyn Fn(&String) -> bool| {
            texts(&hook.metadata["requires"][kind]).into_iter().filter(|name| !has(name)).collect()
        };
        let any_bins = texts(&hook.metadata["requires"]["anyBins"]);
        Missing {
            bins: lacking("bins", &has_program),
            any_bins: if any_bins.iter().any(has_program) { Vec::new() } else { any_bins },
            env: lacking("env", &has_variable),
            config: lacking("config", &|path| self.is_set(path)),
            os,
        }
    }

    pub fn is_set(&self, path: &str) -> bool {
        path == "workspace.dir"
            || FieldPath::parse(path).is_ok_and(|path| path.get(self.config).is_some_and(|value| is_truthy(&value)))
    }

    /// What the config says that no hook answers to.
    pub fn check(&self, hooks: &[Hook], problems: &mut Problems) {
        if let Some(handlers) = &self.internal.handlers {
            let warning = Diagnostic::warning("hook", "hooks.internal.handlers is not read").at(&handlers.span);
            problems.push(warning.help("move each module into a hook folder with a HOOK.md"));
        }
        for (key, entry) in &self.internal.entries {
            if !hooks.iter().any(|hook| hook.key == *key || hook.name == *key) {
                let warning = Diagnostic::warning("hook", format!("there is no hook `{key}`")).at(&entry.span);
                problems.push(warning.suggest(key, hooks.iter().map(|hook| hook.key.as_str())));
            }
        }
    }
}

impl Hook {
    /// How a plugin's `registerHook` is listed. It runs as one of that plugin's rules.
    pub fn registered_by(plugin: &Plugin, hook: &crate::rule::compile::PluginHook) -> Self {
        let name = hook.name.clone().unwrap_or_else(|| plugin.id.clone());
        let entry = plugin.entry.clone().unwrap_or_default();
        Self {
            key: name.clone(),
            name,
            description: hook.description.clone().unwrap_or_default(),
            homepage: None,
            source: Source::Plugin(plugin.id.clone()),
            span: Span::new(&SourceFile::on_disk(&entry, String::new()), 0..0),
            events: hook.events.clone(),
            body: Ok(Body::Handler(entry)),
            metadata: Value::Null,
            missing: Missing::default(),
            is_enabled: true,
            is_selected: true,
            options: Vec::new(),
        }
    }

    pub fn owner(&self) -> Arc<str> {
        format!("hook:{}", self.name).into()
    }

    pub fn blocked_reason(&self) -> Option<&'static str> {
        match self.source {
            Source::Workspace if !self.is_enabled => Some("workspace hook (disabled by default)"),
            _ if !self.is_enabled => Some("disabled in config"),
            _ if self.missing != Missing::default() => Some("missing requirements"),
            _ if self.events.is_empty() && matches!(self.body, Ok(Body::Handler(_))) => Some("no events defined"),
            _ => None,
        }
    }

    /// Each event that a handler will never get, with what was probably meant.
    pub fn unknown_events(&self) -> impl Iterator<Item = (&str, String)> {
        let is_known = if matches!(self.body, Ok(Body::Rules(_))) { names::is_listenable } else { names::is_for_hooks };
        self.events.iter().filter(move |event| !is_known(event)).map(|event| {
            let is_plugins = names::GATES.iter().chain(names::OBSERVED).any(|name| name == event);
            let help = match nearest(event, names::LIFECYCLE.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if is_plugins => "that is a plugin hook: listen for it in a plugin, or in a rule".into(),
                None => format!("the events are {}", names::LIFECYCLE.join(", ")),
            };
            (event.as_str(), help)
        })
    }

    /// What the compiler takes, or why there is nothing.
    pub fn to_source(&self, problems: &mut Problems) -> Result<HookSource, String> {
        for (event, help) in self.unknown_events() {
            let message = format!("the hook `{}` listens for `{event}`, which it never gets", self.name);
            problems.push(Diagnostic::warning("unknown-event", message).at(&self.span).help(help));
        }
        let body = match self.body.clone()? {
            Body::Handler(module) => {
                HookBody::Handler(ScriptRef { module, export: self.metadata["export"].as_str().map(str::to_owned) })
            }
            Body::Rules(file) => HookBody::Rules(RuleSource { file, with: self.options.clone() }),
        };
        Ok(HookSource {
            name: self.name.clone(),
            about: self.description.clone(),
            span: self.span.clone(),
            events: self.events.clone(),
            body,
        })
    }
}
