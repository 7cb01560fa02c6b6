//! Keeps plugins' services running, and tells the owner of a plugin that has not loaded.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::config::{Plugin, RUNS_SERVICES, Snapshot};
use crate::pipeline::Pipeline;
use crate::store::{Trouble, TroubleKind};

/// How soon a service starts again after its worker has died.
const RESTART_INTERVAL: Duration = Duration::from_secs(3);

/// At the start, and after each reload.
pub async fn start(pipeline: &Pipeline) {
    RUNS_SERVICES.store(true, Relaxed);
    let snapshot = pipeline.snapshot();
    for (plugin, why) in snapshot.plugins.iter().filter_map(|plugin| Some((plugin, plugin.failure()?))) {
        let trouble = Trouble::new(TroubleKind::Plugin, &plugin.id, &snapshot.scrub(why), None);
        if let Err(error) = pipeline.store.note_trouble(trouble, jiff::Timestamp::now()).await {
            tracing::error!("cannot note a trouble: {error}");
        }
    }
    call_services(&snapshot, "start", |_| true).await;
}

pub async fn keep_running(pipeline: &Pipeline) {
    loop {
        tokio::time::sleep(RESTART_INTERVAL).await;
        call_services(&pipeline.snapshot(), "start", |_| true).await;
    }
}

/// Stops the services whose worker `next` does not take over.
pub async fn stop(snapshot: &Snapshot, next: Option<&Snapshot>) {
    let goes_on = |plugin: &Plugin, next: &Snapshot| {
        let same = next.plugins.iter().find(|other| other.id == plugin.id && other.registered().is_some());
        same.is_some_and(|same| std::sync::Arc::ptr_eq(&same.script(next), &plugin.script(snapshot)))
    };
    call_services(snapshot, "stop", |plugin| next.is_none_or(|next| !goes_on(plugin, next))).await;
}

async fn call_services(snapshot: &Snapshot, verb: &str, is_meant: impl Fn(&Plugin) -> bool) {
    let has_services = |plugin: &&Plugin| plugin.registered().is_some_and(|known| !known.services.is_empty());
    let calls = snapshot.plugins.iter().filter(has_services).filter(|plugin| is_meant(plugin)).map(async |plugin| {
        let told =
            plugin.invoke(snapshot, json!({ "verb": verb }), String::new(), snapshot.scripts.handler_timeout).await;
        if let Err(error) = told {
            tracing::error!("cannot {verb} the services of the plugin `{}`: {error}", plugin.id);
        }
    });
    join_all(calls.collect::<Vec<_>>()).await;
}
