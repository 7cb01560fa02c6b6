//! The part of a load that runs scripts: plugins say what they register, and each script shows that it loads.

use std::time::Duration;

use futures_util::future::join_all;

use super::load::load_with;
use super::{Origin, Snapshot, load};
use crate::diag::Diagnostic;
use crate::event::action::ScriptRef;
use crate::js::Io;
use crate::rule::Rule;
use crate::rule::compile::owner;

/// A script that takes longer is left to load on its first call, so that it cannot hold up a start.
const LOAD_TIMEOUT: Duration = Duration::from_secs(4);

/// A full load. `previous` hands on the scripts that have not changed.
pub async fn activate(origin: &Origin, io: Io, previous: Option<&Snapshot>) -> Snapshot {
    let mut snapshot = load(origin);
    // Before any script runs. The old ones stay, because this load may yet be refused.
    crate::log::hide(snapshot.secrets().chain(previous.into_iter().flat_map(Snapshot::secrets)));
    snapshot.scripts.prepare(io, previous.map(|previous| &previous.scripts));
    let enabled = snapshot.plugins.iter().filter(|plugin| plugin.is_enabled);
    let registered = join_all(enabled.map(async |plugin| (plugin.id.clone(), plugin.register(&snapshot).await))).await;
    if !registered.is_empty() {
        snapshot = Snapshot { scripts: snapshot.scripts, ..load_with(origin, registered.into_iter().collect()) };
    }

    let uses = snapshot.rules.rules().iter().flat_map(|rule| rule.scripts().map(move |used| (rule, used)));
    let checks = uses.map(|(rule, (script, is_transform))| check(&snapshot, rule, script, is_transform));
    let faults = join_all(checks).await;
    for (owner, fault) in faults.into_iter().flatten() {
        snapshot.load_errors.extend(owner.map(|owner| (owner, fault.message.clone())));
        snapshot.problems.push(fault);
    }
    for file in snapshot.scripts.settle() {
        snapshot.inputs.note(&file);
    }
    snapshot
}

async fn check(
    snapshot: &Snapshot,
    rule: &Rule,
    script: &ScriptRef,
    is_transform: bool,
) -> Option<(Option<std::sync::Arc<str>>, Diagnostic)> {
    let module = snapshot.scripts.get(&script.module, &rule.script_label());
    let deadline = if is_transform { snapshot.scripts.transform_timeout } else { snapshot.scripts.handler_timeout };
    let loaded = tokio::spawn(async move { module.load(deadline).await });
    let why = match tokio::time::timeout(LOAD_TIMEOUT, loaded).await.ok()?.ok()? {
        Err(error) => snapshot.scrub(&error.to_string()),
        Ok(loaded) => {
            let default: &[&str] = if is_transform { &["default", "transform"] } else { &["default"] };
            let wanted = script.export.as_deref().map_or_else(|| default.to_vec(), |named| vec![named]);
            if loaded.functions.iter().any(|function| wanted.contains(&function.as_str())) {
                return None;
            }
            let functions = loaded.functions.join("`, `");
            let has = if loaded.functions.is_empty() { "no function at all".into() } else { format!("`{functions}`") };
            let wanted = wanted.join("` or `");
            format!("{}: no function is exported as `{wanted}`; it exports {has}", script.module.display())
        }
    };
    Some((owner(&rule.id), Diagnostic::broken("script", why).at(&rule.span)))
}
