//! Prints the inventory of hooks.

use serde_json::{Value, json};

use crate::cli::output::{BOLD, paint, pick, print_json, print_object, print_table, say};
use crate::lang::value::{count, items, text, truncate};

/// The keys that only `info` has.
const DETAILS: [&str; 8] =
    ["filePath", "baseDir", "handlerPath", "hookKey", "always", "requirements", "configChecks", "install"];

fn hooks(report: &Value) -> impl Iterator<Item = &Value> {
    items(&report["hooks"])
}

fn joined(list: &Value) -> String {
    items(list).map(text).collect::<Vec<_>>().join(", ")
}

pub fn missing(hook: &Value) -> String {
    let kinds = hook["missing"].as_object().into_iter().flatten().filter(|(_, names)| !joined(names).is_empty());
    kinds.map(|(kind, names)| format!("{kind}: {}", joined(names))).collect::<Vec<_>>().join("; ")
}

/// The first thing that stands between the hook and a run.
fn status(hook: &Value, is_running: bool) -> (&'static str, String) {
    let field = |name: &str| text(&hook[name]).into_owned();
    match hook {
        _ if hook["blockedReason"] == "missing requirements" => ("blocked", format!("missing {}", missing(hook))),
        _ if hook["blockedReason"].is_string() => ("blocked", field("blockedReason")),
        _ if hook["loadError"].is_string() => ("failed to load", field("loadError")),
        _ if hook["events"] == hook["unknownEvents"] && hook["eventHints"][0].is_string() => {
            ("never runs", joined(&hook["eventHints"]))
        }
        _ if hook["selected"] != true => {
            ("not selected", format!("`openclaw hooks enable {}` selects it", field("name")))
        }
        _ if !is_running => ("selected", "the gateway is not running".into()),
        _ if hook["loaded"] != true => {
            ("not loaded", "the gateway has not taken it; see `openclaw gateway status`".into())
        }
        _ if hook["runs"] == 0 => ("loaded", format!("never triggered; it waits for {}", joined(&hook["events"]))),
        _ => {
            let error = hook["lastError"].as_str().map(|why| format!("; last error: {why}")).unwrap_or_default();
            ("loaded", format!("{}, the last at {}{error}", count(&hook["runs"], "run"), field("lastRun")))
        }
    }
}

fn source(hook: &Value) -> String {
    hook["pluginId"].as_str().map_or_else(|| text(&hook["source"]).into_owned(), |id| format!("plugin:{id}"))
}

pub fn list(mut report: Value, only_eligible: bool, verbose: bool, json: bool) -> anyhow::Result<()> {
    let total = hooks(&report).count();
    let ready = hooks(&report).filter(|hook| hook["eligible"] == true).count();
    if let Some(hooks) = report["hooks"].as_array_mut() {
        hooks.retain(|hook| !only_eligible || hook["eligible"] == true);
        for hook in hooks.iter_mut().filter_map(Value::as_object_mut) {
            hook.retain(|key, _| !DETAILS.contains(&key.as_str()));
        }
    }
    if json {
        return print_json(&report);
    }
    say!("{} ({ready}/{total} eligible)", paint(BOLD, "Hooks"))?;
    let row = |hook: &Value| {
        let (state, detail) = status(hook, report["gatewayRunning"] == true);
        let detail = if state == "not selected" && !verbose { text(&hook["description"]).into_owned() } else { detail };
        let detail = if verbose { detail } else { truncate(&detail, 110).into() };
        [state.into(), text(&hook["name"]).into(), source(hook), detail]
    };
    Ok(print_table(["STATUS", "HOOK", "SOURCE", "DETAIL"], hooks(&report).map(row))?)
}

pub fn info(hook: &Value, is_running: bool, json: bool) -> anyhow::Result<()> {
    if json {
        return print_json(hook);
    }
    let (state, detail) = status(hook, is_running);
    say!("{} {}", paint(BOLD, text(&hook["name"])), text(&hook["emoji"]))?;
    let shown = json!({
        "status": format!("{state}: {detail}"), "description": hook["description"], "source": source(hook), "events": joined(&hook["events"]),
        "warning": Some(joined(&hook["eventHints"])).filter(|hints| !hints.is_empty()), "key": hook["hookKey"], "descriptor": hook["filePath"],
        "handler": hook["handlerPath"], "homepage": hook["homepage"],
    });
    Ok(print_object(&shown, "  ")?)
}

pub fn check(report: &Value, json: bool) -> anyhow::Result<()> {
    let (eligible, blocked): (Vec<_>, Vec<_>) = hooks(report).partition(|hook| hook["eligible"] == true);
    let failed = hooks(report).filter(|hook| hook["loadError"].is_string());
    if json {
        let reason = |hook: &&Value| pick(hook, &["name", "blockedReason", "missing"]);
        let names: Vec<_> = eligible.iter().map(|hook| &hook["name"]).collect();
        return print_json(&json!({
            "total": eligible.len() + blocked.len(), "eligible": eligible.len(), "notEligible": blocked.len(),
            "hooks": { "eligible": names, "notEligible": blocked.iter().map(reason).collect::<Vec<_>>() },
            "failedToLoad": failed.map(|hook| pick(hook, &["name", "loadError"])).collect::<Vec<_>>(),
        }));
    }
    say!("{} hooks: {} ready, {} not ready", eligible.len() + blocked.len(), eligible.len(), blocked.len())?;
    for hook in blocked.into_iter().chain(failed.filter(|hook| hook["eligible"] == true)) {
        let (state, detail) = status(hook, true);
        say!("  {}: {state}: {detail}", text(&hook["name"]))?;
    }
    Ok(())
}
