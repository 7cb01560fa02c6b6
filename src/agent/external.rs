//! Events of another agent, such as a real OpenClaw or Claude Code. It asks its own user, and applies the changes.

use serde::Serialize;

use super::events::Events;
use super::{bootstrap, context};
use crate::config::Snapshot;
use crate::effect::{JobContext, Services};
use crate::event::Event;
use crate::event::decision::{Decision, Summary};
use crate::store::{self, Job, Store};

/// The answer to another agent's event.
#[derive(Serialize)]
pub struct ExternalDecision {
    #[serde(flatten)]
    pub summary: Summary,
    /// Texts for the prompt.
    pub inject: Vec<String>,
}

pub async fn decide(
    snapshot: &Snapshot,
    store: &Store,
    services: &Services,
    event: Event,
) -> store::Result<ExternalDecision> {
    let (job, lease) = Job::outside_the_queue(&event);
    let events = Events::new(JobContext { snapshot, services, store, job: &job, lease: &lease });
    let unchanged = Decision { payload: event.payload.tree().clone(), ..Decision::default() };
    let decision = if events.is_heard(&event.name) { events.submit(event).await? } else { None }.unwrap_or(unchanged);
    let (mut files, mut inject) = (Vec::new(), Vec::new());
    let workspace = &snapshot.agents.all[&snapshot.agents.default].workspace;
    bootstrap::inject(&events, &decision, workspace, &mut files, &mut inject)
        .map_err(|error| std::io::Error::other(String::from(error)))?;
    inject.extend((!files.is_empty()).then(|| context::as_text(&files)));
    let mut summary = decision.summary();
    // The other agent shows this text alone, so it names the rule.
    summary.reason = decision.denial.map(|denial| denial.to_string()).or(summary.reason);
    Ok(ExternalDecision { summary, inject })
}
