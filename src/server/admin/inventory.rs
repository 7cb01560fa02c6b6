//! The reports on hooks and plugins, the same from a running gateway and from the disk.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::config::hooks::{Body, Hook, Source, texts};
use crate::config::{Inputs, Plugin, Snapshot};
use crate::lang::value::items;
use crate::rule::compile::owner;
use crate::store::Tally;

/// The run counts of hooks and plugins, by owner.
pub type Tallies = BTreeMap<String, Tally>;

/// `latest` is the files as last read; `running` is what a gateway is serving, if one is.
pub fn hooks(
    latest: &Snapshot,
    running: Option<&Snapshot>,
    tallies: &Tallies,
    agent: Option<&str>,
) -> Result<Value, String> {
    let id = agent.map_or(latest.agents.default.clone(), |id| id.trim().to_lowercase());
    let workspace = &latest.agents.all.get(&id).ok_or_else(|| format!("there is no agent `{id}`"))?.workspace;
    let mut found = latest.hook_context().discover(workspace, &mut Inputs::default());
    let folders = found.len();
    for plugin in &latest.plugins {
        let hooks = plugin.registered().into_iter().flat_map(|known| &known.hooks);
        found.extend(hooks.filter(|hook| hook.is_internal).map(|hook| Hook::registered_by(plugin, hook)));
    }
    let describe = |(position, hook): (usize, &Hook)| {
        // The gateway loads the default agent's workspace only.
        let is_selected = hook.is_selected && (hook.source != Source::Workspace || id == latest.agents.default);
        let name = match &hook.source {
            Source::Plugin(id) if position >= folders => format!("plugin:{id}").into(),
            _ => hook.owner(),
        };
        let has_rules =
            |snapshot: &Snapshot| snapshot.rules.rules().iter().any(|rule| owner(&rule.id).as_ref() == Some(&name));
        let is_loaded = is_selected
            && running.is_some_and(|running| has_rules(running) && !running.load_errors.contains_key(&name));
        let state = json!({
            "selected": is_selected,
            "loaded": is_loaded,
            "loadError": latest.load_errors.get(&name).or(hook.body.as_ref().err()),
        });
        merged([description(latest, hook), state, json!(tallies.get(&*name).cloned().unwrap_or_default())])
    };
    Ok(json!({
        "workspaceDir": workspace,
        "managedHooksDir": latest.paths.hooks(),
        "gatewayRunning": running.is_some(),
        "hooks": found.iter().enumerate().map(describe).collect::<Vec<_>>(),
    }))
}

fn merged<const N: usize>(parts: [Value; N]) -> Value {
    parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

fn description(snapshot: &Snapshot, hook: &Hook) -> Value {
    let (source, plugin) = match &hook.source {
        Source::Bundled => ("openclaw-bundled", None),
        Source::Plugin(id) => ("openclaw-plugin", Some(id)),
        Source::Extra => ("openclaw-extra", None),
        Source::Managed => ("openclaw-managed", None),
        Source::Workspace => ("openclaw-workspace", None),
    };
    let required = |kind: &str| texts(&hook.metadata["requires"][kind]);
    let check = |path: String| json!({ "satisfied": snapshot.hook_context().is_set(&path), "path": path });
    let install = |(position, option): (usize, &Value)| {
        let kind = option["kind"].as_str().unwrap_or_default();
        let id = option["id"].as_str().map_or(format!("{kind}-{position}"), str::to_owned);
        let label = option["label"].as_str().unwrap_or(kind);
        json!({ "id": id, "kind": kind, "label": label, "bins": texts(&option["bins"]) })
    };
    let is_loadable = hook.blocked_reason().is_none();
    let mut fields = json!({
        "name": hook.name, "description": hook.description, "emoji": hook.metadata["emoji"], "homepage": hook.homepage,
        "source": source, "pluginId": plugin, "managedByPlugin": plugin.is_some(),
        "events": hook.events, "unknownEvents": hook.unknown_events().map(|(event, _)| event).collect::<Vec<_>>(),
        "enabledByConfig": hook.is_enabled, "disabled": !hook.is_enabled, "requirementsSatisfied": hook.missing == Default::default(),
        "loadable": is_loadable, "eligible": is_loadable, "blockedReason": hook.blocked_reason(), "missing": hook.missing,
    });
    // OpenClaw leaves these out when they are empty.
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let details = json!({
        "filePath": hook.span.file.name, "baseDir": hook.span.file.folder, "hookKey": hook.key, "always": hook.metadata["always"] == true,
        "handlerPath": hook.body.as_ref().ok().map(|body| match body {
            Body::Handler(path) => path.display().to_string(),
            Body::Rules(file) => file.name.clone(),
        }),
        "requirements": {
            "bins": required("bins"), "anyBins": required("anyBins"), "env": required("env"), "config": required("config"), "os": texts(&hook.metadata["os"]),
        },
        "configChecks": required("config").into_iter().map(check).collect::<Vec<_>>(),
        "install": items(&hook.metadata["install"]).enumerate().map(install).collect::<Vec<_>>(),
        "eventHints": hook.unknown_events().map(|(event, help)| format!("nothing emits `{event}` to a hook; {help}")).collect::<Vec<_>>(),
    });
    merged([fields, details])
}

pub fn plugins(snapshot: &Snapshot, tallies: &Tallies) -> Value {
    let describe = |plugin: &Plugin| {
        let name = format!("plugin:{}", plugin.id);
        let registered = plugin.registered();
        let error = plugin.failure();
        let rules = snapshot.rules.rules().iter();
        let rules = rules.filter(|rule| registered.is_some() && owner(&rule.id).as_deref() == Some(&name));
        let fields = json!({
            "id": plugin.id, "description": plugin.description, "source": plugin.entry.as_ref().ok(), "enabled": plugin.is_enabled,
            "status": if !plugin.is_enabled { "disabled" } else if error.is_some() { "error" } else if registered.is_none() { "unused" } else { "loaded" },
            "services": registered.into_iter().flat_map(|known| &known.services).collect::<Vec<_>>(), "unused": plugin.unused(),
            "loaded": registered.is_some(), "loadError": error,
            "hooks": rules.flat_map(|rule| &rule.events).collect::<Vec<_>>(),
            "tools": registered.into_iter().flat_map(|known| &known.tools).map(|tool| &tool.name).collect::<Vec<_>>(),
            "commands": registered.into_iter().flat_map(|known| &known.commands).collect::<Vec<_>>(),
        });
        merged([fields, json!(tallies.get(&name).cloned().unwrap_or_default())])
    };
    json!({ "plugins": snapshot.plugins.iter().map(describe).collect::<Vec<_>>() })
}
