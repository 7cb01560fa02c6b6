//! One attempt at one job.

use std::sync::Arc;

use jiff::Timestamp;

use super::Workers;
use super::finish::{AttemptResult, finish};
use crate::effect::{self, JobContext, JobOutput, Performed};
use crate::event::action::{MAX_RESULT_BYTES, ScriptCall};
use crate::event::{Action, EventId, JobError, Payload, Trust};
use crate::pipeline::scripts;
use crate::spool::SMALL_BYTES;
use crate::store::{Job, Lease};
use crate::{agent, budget};

/// How many copies of its payload a script's call makes.
const COPIES: usize = 3;

pub async fn attempt(workers: Arc<Workers>, job: Job, lease: Lease, claimed: tokio::time::Instant) {
    let snapshot = workers.pipeline.snapshot();
    let ctx = workers.context(&snapshot, &job, &lease);
    let attempted = if job.is_expired(Timestamp::now()) {
        AttemptResult::Expired
    } else if let Some(why) = workers.outages.overdue(&job, Timestamp::now()) {
        AttemptResult::Overdue(why)
    } else {
        tokio::select! {
            biased;
            () = workers.lease_lapses(claimed) => AttemptResult::CutOff,
            outcome = Box::pin(perform(ctx)) => {
                outcome.map_or_else(AttemptResult::Error, |output| AttemptResult::Done(Box::new(output)))
            }
            () = workers.cut_off.cancelled() => AttemptResult::CutOff,
        }
    };
    finish(&workers, &job, lease, attempted).await;
}

/// For a job whose worker died.
pub async fn recover(workers: Arc<Workers>, job: Job, lease: Lease) {
    finish(&workers, &job, lease, AttemptResult::CutOff).await;
}

async fn perform(ctx: JobContext<'_>) -> Performed {
    match (&ctx.job.spec.action, &ctx.snapshot.upstream) {
        (Action::Agent(run), Some(upstream)) => agent::upstream::run(ctx, upstream, run).await,
        (Action::Agent(run), None) => agent::run(ctx, run).await,
        (Action::Heartbeat(beat), Some(upstream)) => agent::upstream::wake(ctx, upstream, beat).await,
        (Action::Heartbeat(beat), None) => agent::heartbeat::beat(ctx, beat).await,
        (Action::Wake(_), _) => Err(JobError::Failed("a wake is read by a heartbeat, never run".into())),
        (Action::Chat(message), _) => crate::chat::answer(ctx, message).await,
        (Action::Send(message), _) => super::send::deliver(ctx, message).await,
        (Action::Js(call), _) => run_script(ctx, call).await,
        (Action::Http(call), _) => effect::http::call(ctx, call).await,
        (Action::Exec(exec), _) => effect::exec::perform(ctx, exec).await,
        (Action::File(write), _) => effect::file::perform(ctx, write).await,
        (Action::Github(call), _) => effect::github::perform(ctx, call).await,
        (Action::Mail(change), _) => effect::imap::perform(ctx, change).await,
        (Action::Mcp(call), _) => effect::mcp::perform(ctx, call).await,
        (Action::Unreadable(job), _) => Err(job.error()),
    }
}

/// The event's context as the latest hook that changed it has left it.
async fn changed_context(ctx: JobContext<'_>, event: EventId) -> Result<Option<Payload>, JobError> {
    let earlier = ctx.store.scripts_of(event).await?.into_iter().take_while(|job| job.id != ctx.job.id);
    Ok(earlier
        .filter_map(|mut job| job.output.get_mut("context").map(serde_json::Value::take))
        .last()
        .map(Payload::from))
}

async fn run_script(ctx: JobContext<'_>, call: &ScriptCall) -> Performed {
    let spec = &ctx.job.spec;
    let event = super::job_events::cause(ctx.store, ctx.job)
        .await?
        .ok_or_else(|| JobError::Failed("its event is gone".into()))?;
    let steps = spec.step.as_ref().and_then(|step| step.results.as_ref());
    let changed = if scripts::shares_context(&spec.rule, call) { changed_context(ctx, event.id).await? } else { None };
    let payload = changed.as_ref().unwrap_or(&event.payload);
    let bytes = payload.json().len();
    let _room =
        if bytes > SMALL_BYTES { Some(budget::reserve_for_call(&spec.rule, COPIES * bytes).await) } else { None };
    match scripts::handle(ctx.snapshot, &spec.rule, call, &event, payload, steps, &mut Default::default()).await {
        Ok(reply) if reply["value"].to_string().len() > MAX_RESULT_BYTES => {
            Ok(JobOutput::new(effect::capture::lost("it is over 1 MiB"), Trust::External))
        }
        Ok(reply) if reply["isLost"] == true => {
            Ok(JobOutput::new(effect::capture::lost("it cannot be written as JSON"), Trust::External))
        }
        Ok(reply) => {
            let mut result = serde_json::json!({ "output": reply["value"] });
            if reply["context"].is_object() {
                result["context"] = reply["context"].clone();
            }
            Ok(JobOutput::new(result, Trust::External))
        }
        Err(why) => {
            let why = format!("Hook error [{}]: {}", event.name, why);
            // A script's failure is seldom a passing one, and its side effects may have happened.
            Err(if spec.pacing.attempts.is_some() { JobError::retry(why) } else { JobError::Failed(why) })
        }
    }
}
