//! One attempt at one job.

use std::sync::Arc;

use jiff::Timestamp;

use super::Workers;
use super::conclude::{Attempted, conclude};
use crate::agent::{self, Turn};
use crate::effect::{self, Attempt};
use crate::event::{Action, Setback};
use crate::store::{Job, Lease};

pub async fn attempt(workers: Arc<Workers>, job: Job, lease: Lease) {
    let snapshot = workers.pipeline.snapshot();
    let attempt = Attempt {
        snapshot: &snapshot,
        outside: &workers.outside,
        store: &workers.pipeline.store,
        job: &job,
        lease: &lease,
    };
    let attempted = if job.is_expired(Timestamp::now()) {
        Attempted::Expired
    } else {
        match workers.cut_off.run_until_cancelled(Box::pin(perform(attempt))).await {
            Some(Ok(turn)) => Attempted::Done(Box::new(turn)),
            Some(Err(setback)) => Attempted::Setback(setback),
            None => Attempted::CutOff,
        }
    };
    conclude(&workers, &job, lease, attempted).await;
}

/// For a job whose worker died.
pub async fn recover(workers: Arc<Workers>, job: Job, lease: Lease) {
    conclude(&workers, &job, lease, Attempted::CutOff).await;
}

async fn perform(attempt: Attempt<'_>) -> Result<Turn, Setback> {
    let output = match &attempt.job.spec.action {
        Action::Agent(run) => return agent::run(attempt, run).await,
        Action::Heartbeat(beat) => return agent::beat(attempt, beat).await,
        Action::Wake(_) => return Err(Setback::Failed("a wake is read by a heartbeat, never run".into())),
        Action::Send(message) => crate::channel::send(attempt, message).await?,
        Action::Http(call) => effect::http::call(attempt, call).await?,
        Action::Exec(exec) => effect::exec::perform(attempt, exec).await?,
        Action::File(write) => effect::file::perform(attempt, write).await?,
    };
    Ok(Turn { output, ..Turn::default() })
}
