//! The gateway's own events.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::event::{Event, Lineage, Provenance};
use crate::pipeline::{Engine, Pipeline};
use crate::store;

const SHUTDOWN_WAIT: Duration = Duration::from_secs(5);
const PRE_RESTART_WAIT: Duration = Duration::from_secs(10);
const RESTART_EXPECTED_MS: u64 = 1500;

pub async fn startup(pipeline: &Pipeline, port: u16) {
    let agents = pipeline.snapshot().agents.clone();
    let listed: Vec<_> =
        agents.all.iter().map(|(id, agent)| json!({ "id": id, "workspaceDir": agent.workspace })).collect();
    let payload = json!({ "workspaceDir": agents.all[&agents.default].workspace, "agents": listed, "port": port });
    for name in ["gateway:startup", "gateway_start"] {
        report(name, emit(pipeline, name, &payload).await.map(drop));
    }
}

/// The workers are still running, so that a rule can say goodbye.
pub async fn shutdown(pipeline: &Pipeline, is_restart: bool, port: u16) {
    let reason = if is_restart { "gateway restarting" } else { "gateway stopping" };
    let payload =
        json!({ "reason": reason, "restartExpectedMs": is_restart.then_some(RESTART_EXPECTED_MS), "port": port });
    let events = [
        ("gateway:shutdown", SHUTDOWN_WAIT),
        ("gateway_stop", SHUTDOWN_WAIT),
        ("gateway:pre-restart", PRE_RESTART_WAIT),
    ];
    for (name, timeout) in events.into_iter().take(if is_restart { 3 } else { 2 }) {
        let finishing = async {
            let Some(event) = emit(pipeline, name, &payload).await? else { return Ok(()) };
            while pipeline.store.busy_jobs(event, None).await? > 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        match tokio::time::timeout(timeout, finishing).await {
            Ok(outcome) => report(name, outcome),
            Err(_) => {
                tracing::warn!("the hooks of {name} took more than {} s, and are not waited for", timeout.as_secs())
            }
        }
    }
}

async fn emit(pipeline: &Pipeline, name: &str, payload: &Value) -> store::Result<Option<crate::event::EventId>> {
    let snapshot = pipeline.snapshot();
    if !snapshot.rules.listens_for(name) {
        return Ok(None);
    }
    let event = Event {
        session_key: Some(name.into()),
        ..Event::new(name, Timestamp::now(), payload.clone().into(), Lineage::new(Provenance::OWNER))
    };
    Ok(Some(Engine::live(&snapshot, &pipeline.store).submit(event).await?.event.id))
}

fn report(name: &str, outcome: store::Result<()>) {
    if let Err(error) = outcome {
        tracing::error!("cannot emit {name}: {error}");
    }
}
