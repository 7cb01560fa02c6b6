//! One attempt at one job.

use std::sync::Arc;

use jiff::Timestamp;

use super::Workers;
use super::conclude::{Attempted, conclude};
use crate::agent::{self, Turn};
use crate::effect::{self, Attempt};
use crate::event::inquiry::ScriptCall;
use crate::event::{Action, Setback};
use crate::pipeline::scripts;
use crate::store::{Job, Lease};

pub async fn attempt(workers: Arc<Workers>, job: Job, lease: Lease, claimed: tokio::time::Instant) {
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
        tokio::select! {
            biased;
            () = workers.lease_lapses(claimed) => Attempted::CutOff,
            outcome = Box::pin(perform(attempt)) => {
                outcome.map_or_else(Attempted::Setback, |turn| Attempted::Done(Box::new(turn)))
            }
            () = workers.cut_off.cancelled() => Attempted::CutOff,
        }
    };
    conclude(&workers, &job, lease, attempted).await;
}

/// For a job whose worker died.
pub async fn recover(workers: Arc<Workers>, job: Job, lease: Lease) {
    conclude(&workers, &job, lease, Attempted::CutOff).await;
}

async fn perform(attempt: Attempt<'_>) -> Result<Turn, Setback> {
    match (&attempt.job.spec.action, &attempt.snapshot.upstream) {
        (Action::Agent(run), Some(upstream)) => return agent::upstream::run(attempt, upstream, run).await,
        (Action::Heartbeat(beat), Some(upstream)) => return agent::upstream::wake(attempt, upstream, beat).await,
        _ => {}
    }
    let output = match &attempt.job.spec.action {
        Action::Agent(run) => return agent::run(attempt, run).await,
        Action::Heartbeat(beat) => return agent::heartbeat::beat(attempt, beat).await,
        Action::Wake(_) => return Err(Setback::Failed("a wake is read by a heartbeat, never run".into())),
        Action::Chat(message) => return crate::chat::answer(attempt, message).await,
        Action::Send(message) => return agent::deliver(attempt, message).await,
        Action::Js(call) => run_script(attempt, call).await?,
        Action::Http(call) => effect::http::call(attempt, call).await?,
        Action::Exec(exec) => effect::exec::perform(attempt, exec).await?,
        Action::File(write) => effect::file::perform(attempt, write).await?,
    };
    Ok(Turn { output, ..Turn::default() })
}

async fn run_script(attempt: Attempt<'_>, call: &ScriptCall) -> effect::Performed {
    let spec = &attempt.job.spec;
    let (event, payload) = super::conclude::cause(attempt.store, attempt.job)
        .await?
        .ok_or_else(|| Setback::Failed("its event is gone".into()))?;
    match scripts::handle(attempt.snapshot, &spec.rule, call, &event, &payload, &mut Default::default()).await {
        Ok(reply) => Ok(serde_json::json!({ "output": reply["value"] })),
        Err(why) => {
            let why = format!("Hook error [{}]: {}", event.name, why);
            // A script's failure is seldom a passing one, and its side effects may have happened.
            Err(if spec.pacing.attempts.is_some() { Setback::retry(why) } else { Setback::Failed(why) })
        }
    }
}
