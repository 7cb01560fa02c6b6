//! `waitForCompletion`: holds the answer until the run has ended. It tells how, and never what was said.

use std::time::Duration;

use serde_json::{Value, json};

use super::Server;
use crate::config::Snapshot;
use crate::event::action::AgentRun;
use crate::event::{Action, JobId};
use crate::pipeline::Processed;
use crate::store::{Job, State};

/// Beyond the run's own timeout.
const GRACE: Duration = Duration::from_secs(5);
const DELIVERY_WAIT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn awaited_run(processed: &Processed) -> Option<(&AgentRun, JobId)> {
    let is_awaited =
        processed.event.path() == Some("agent") && processed.event.payload.tree()["waitForCompletion"] == true;
    match processed.jobs().next()? {
        (Action::Agent(run), job) if is_awaited => Some((run, job.id)),
        _ => None,
    }
}

pub async fn add(server: &Server, snapshot: &Snapshot, (run, id): (&AgentRun, JobId), answer: &mut Value) {
    let default = snapshot.agents.get(&run.agent_id).map(|agent| agent.timeout).unwrap_or_default();
    let timeout = run.timeout_seconds.map_or(default, Duration::from_secs).saturating_add(GRACE);
    let job = wait(server, id, timeout, |job| job.finished.is_some() || job.state == State::Paused).await;
    let output = job.as_ref().map_or(&Value::Null, |job| &job.output);
    let status = match job.as_ref().map(|job| job.state) {
        Some(State::Done) if output["skipped"].is_null() => "ok",
        Some(State::Done | State::Cancelled) => "skipped",
        _ => "error",
    };
    let delivery_id = output["deliveryJob"].as_str().and_then(|id| id.parse().ok());
    let delivery = match delivery_id {
        Some(id) => wait(server, id, DELIVERY_WAIT, |job| job.finished.is_some() || job.error.is_some()).await,
        None => None,
    };
    answer["completion"] = json!({
        "status": status,
        "replyDisposition": output["replyDisposition"].as_str().unwrap_or("empty"),
        "delivered": delivery.is_some_and(|delivery| delivery.state == State::Done),
        "deliveryAttempted": delivery_id.is_some(),
    });
    if job.is_none_or(|job| job.finished.is_none()) {
        answer["completion"]["pending"] = true.into();
    }
}

/// The job once it has settled; `None` if time ran out or the gateway is stopping.
async fn wait(server: &Server, id: JobId, timeout: Duration, has_settled: fn(&Job) -> bool) -> Option<Job> {
    let store = &server.pipeline.store;
    let watching = async {
        let mut changes = store.changes();
        loop {
            changes.mark_unchanged();
            if let Some(job) = Some(store.job(id).await.ok()??).filter(has_settled) {
                return Some(job);
            }
            // Another process may cancel the job without a signal.
            let _ = tokio::join!(
                tokio::time::timeout(Duration::from_secs(1), changes.changed()),
                tokio::time::sleep(POLL_INTERVAL)
            );
        }
    };
    server.stop.run_until_cancelled(tokio::time::timeout(timeout, watching)).await?.ok()?
}
