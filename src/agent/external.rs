//! Events of another agent, such as a real OpenClaw or Claude Code. It asks its own user, and applies the changes.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;

use super::events::Events;
use super::{bootstrap, consult, context};
use crate::config::Snapshot;
use crate::effect::{JobContext, Services};
use crate::event::decision::Decision;
use crate::event::{Event, RuleId};
use crate::pipeline::Engine;
use crate::store::{self, Job, Store};

#[derive(Serialize)]
pub struct Ruling {
    pub allow: bool,
    /// It may go ahead if the user says yes to `reason`.
    pub ask: bool,
    pub reason: Option<String>,
    /// A rule could not answer, which denies.
    pub error: bool,
    pub changed: bool,
    pub payload: Arc<Value>,
    pub rules: indexmap::IndexSet<RuleId>,
    /// Texts for the prompt.
    pub inject: Vec<String>,
}

pub async fn judge(snapshot: &Snapshot, store: &Store, services: &Services, event: Event) -> store::Result<Ruling> {
    let (job, lease) = Job::outside_the_queue(&event);
    let ctx = JobContext { snapshot, services, store, job: &job, lease: &lease };
    let consultant = move |consultation| consult::answer(ctx, None, consultation).boxed();
    let unchanged = Decision { payload: event.payload.tree().clone(), ..Decision::default() };
    let decision = if snapshot.rules.listens_for(&event.name) {
        Box::pin(Engine { consultant: Some(&consultant), ..Engine::new(snapshot, store) }.admit(event))
            .await?
            .plan
            .decision
    } else {
        None
    };
    let decision = decision.unwrap_or(unchanged);

    let (mut files, mut inject) = (Vec::new(), Vec::new());
    bootstrap::inject(
        &Events::new(ctx),
        &decision,
        &snapshot.agents.all[&snapshot.agents.default].workspace,
        &mut files,
        &mut inject,
    );
    inject.extend((!files.is_empty()).then(|| context::as_text(&files)));
    let questions: Vec<_> = decision.asks.iter().map(|ask| ask.question.to_string()).collect();
    let reason =
        decision.denial.as_ref().map(ToString::to_string).or((!questions.is_empty()).then(|| questions.join("\n")));
    Ok(Ruling {
        allow: reason.is_none(),
        ask: reason.is_some() && decision.denial.is_none(),
        reason,
        error: decision.denial.as_ref().is_some_and(|denial| denial.is_error),
        changed: !decision.changed_by.is_empty(),
        rules: decision.responsible().cloned().collect(),
        payload: decision.payload,
        inject,
    })
}
