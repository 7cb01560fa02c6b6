//! Decides what an attempt's outcome means for its job, and commits that with all that follows from it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Workers;
use crate::agent::{self, Turn};
use crate::event::plan::Pacing;
use crate::event::{Action, Event, Lineage, Setback, names};
use crate::lang::FieldPath;
use crate::pipeline;
use crate::store::{self, Admission, Completion, Ending, Job, JobSpec, Lease, NewJob, State};

const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);
const PAUSE_REMINDER: Duration = Duration::from_secs(10 * 60);

pub enum Attempted {
    Done(Box<Turn>),
    Setback(Setback),
    Expired,
    /// The gateway stopped or died meanwhile.
    CutOff,
}

pub async fn conclude(workers: &Workers, job: &Job, mut lease: Lease, attempted: Attempted) {
    let now = Timestamp::now();
    let (ending, turn) = match attempted {
        Attempted::Done(mut turn) => (Ending::Done(turn.output.take()), *turn),
        Attempted::Setback(setback) => (after_setback(job, setback, now), Turn::default()),
        Attempted::Expired => (Ending::expired(), Turn::default()),
        Attempted::CutOff => {
            let why = "the gateway stopped while it ran".to_owned();
            let is_safe = job.spec.action.is_repeatable();
            (
                if is_safe {
                    Ending::Retry { due: job.due, why, counts: false }
                } else {
                    Ending::Dead { state: State::Unknown, why }
                },
                Turn::default(),
            )
        }
    };
    log(workers, job, &ending, now);
    turn.wakes
        .iter()
        .filter(|(_, ending)| matches!(ending, Ending::Dead { .. }))
        .for_each(|(wake, ending)| log(workers, wake, ending, now));
    let completion = Arc::new(complete(workers, job, ending, turn, now).await);
    // The outcome exists nowhere else, so a store that is down is waited for.
    while let Err((kept, error)) = workers.pipeline.store.finish(lease, completion.clone()).await {
        tracing::error!("job {} has ended, but that cannot be stored yet: {error}", job.id);
        if workers.cut_off.run_until_cancelled(tokio::time::sleep(Duration::from_secs(2))).await.is_none() {
            return;
        }
        lease = kept;
    }
}

fn after_setback(job: &Job, setback: Setback, now: Timestamp) -> Ending {
    let (why, after) = match setback {
        Setback::Paused { resource, why } => return Ending::Paused { resource, why },
        Setback::Failed(why) => return Ending::Dead { state: State::Failed, why },
        Setback::Unknown(why) => return Ending::Dead { state: State::Unknown, why },
        Setback::Retry { why, after } => (why, after),
    };
    let Pacing { attempts, retry_for_ms, .. } = job.spec.pacing;
    let plus = |time: Timestamp, wait: Duration| time.checked_add(wait).unwrap_or(Timestamp::MAX);
    let last_chance = plus(job.failing_since.unwrap_or(now), Duration::from_millis(retry_for_ms));
    if attempts.is_some_and(|most| job.attempts >= most) || now >= last_chance {
        return Ending::Dead { state: State::Failed, why };
    }
    let backoff = Duration::from_secs(1 << job.attempts.saturating_sub(1).min(16))
        .min(LONGEST_BACKOFF)
        .mul_f64(rand::random_range(0.75..1.25));
    let due = after.map_or_else(|| plus(now, backoff).min(last_chance), |wait| plus(now, wait.max(backoff / 8)));
    Ending::Retry { due: job.expires.map_or(due, |expires| due.min(expires)), why, counts: true }
}

async fn complete(workers: &Workers, job: &Job, mut ending: Ending, mut turn: Turn, now: Timestamp) -> Completion {
    let mut lineage = job.spec.lineage.clone();
    lineage.provenance.absorb(&turn.provenance);
    if let (Action::Agent(run), Ending::Dead { why, .. }) = (&job.spec.action, &ending) {
        turn.follow_ups.push(agent::failure_note(run, why));
    }
    // The rule's limits were about the action; a reply that has been paid for gets every chance.
    let follow_up = |action| JobSpec {
        action,
        pacing: Pacing::default(),
        lineage: lineage.clone(),
        is_follow_up: true,
        ..job.spec.clone()
    };
    let follow_ups: Vec<NewJob> = turn.follow_ups.into_iter().map(|action| follow_up(action).into()).collect();
    if let (Ending::Done(output), Some(delivery)) =
        (&mut ending, follow_ups.iter().find(|next| matches!(next.spec.action, Action::Send(_))))
    {
        output["deliveryJob"] = json!(delivery.id);
    }
    let mut events = Vec::new();
    let of_wakes = turn.wakes.iter().map(|(wake, ending)| (wake, ending, &wake.spec.lineage));
    for (ended, ending, lineage) in [(job, &ending, &lineage)].into_iter().chain(of_wakes).collect::<Vec<_>>() {
        match job_event(workers, ended, ending, lineage, now).await {
            Ok(event) => events.extend(event),
            Err(error) => tracing::error!("job {} gives no event: {error}", ended.id),
        }
    }
    let wakes = turn.wakes.into_iter().map(|(wake, ending)| (wake.id, ending)).collect();
    Completion { time: now, ending, follow_ups, events, exchange: turn.exchange, wakes }
}

/// `job:done` or `job:failed`, if a rule listens for it.
async fn job_event(
    workers: &Workers,
    job: &Job,
    ending: &Ending,
    lineage: &Lineage,
    now: Timestamp,
) -> store::Result<Option<Admission>> {
    let (name, state, result, error) = match ending {
        Ending::Done(result) if !job.spec.is_follow_up => (names::JOB_DONE, State::Done, result, None),
        Ending::Dead { state, why } => (names::JOB_FAILED, *state, &Value::Null, Some(why)),
        _ => return Ok(None),
    };
    let snapshot = workers.pipeline.snapshot();
    if !snapshot.rules.listens_for(name) {
        return Ok(None);
    }
    let payload = json!({
        "id": job.id, "rule": job.spec.rule, "action": job.spec.action.name(), "state": state, "output": result["output"],
        "result": result, "error": error, "attempts": job.attempts, "cause": cause(workers, job).await?,
    });
    let mut event = Event::new(name, now, payload.into(), lineage.clone());
    if let Action::Agent(run) = &job.spec.action {
        (event.agent_id, event.session_key) = (Some(run.agent_id.clone()), Some(run.session(job.id)));
    }
    pipeline::prepare(&snapshot.rules, &event).map(Some)
}

/// The payload as the job's rule saw it: under `forEach`, with the one item.
async fn cause(workers: &Workers, job: &Job) -> store::Result<Value> {
    let Some(event) = job.spec.event else { return Ok(Value::Null) };
    let mut cause =
        workers.pipeline.store.payload(event).await?.map(|payload| Value::clone(payload.tree())).unwrap_or_default();
    if let Some(item) = &job.spec.item
        && let Some(Value::Array(items)) = FieldPath::parse(&item.field).ok().and_then(|path| path.get_mut(&mut cause))
    {
        *items = items.drain(..).skip(item.index).take(1).collect();
    }
    Ok(cause)
}

fn log(workers: &Workers, job: &Job, ending: &Ending, now: Timestamp) {
    let which = || format!("job {} ({} of `{}`)", job.id, job.spec.action.name(), job.spec.rule);
    let line = |why: &str| why.replace(char::is_control, " ");
    match ending {
        Ending::Done(_) => tracing::debug!("{} is done", which()),
        Ending::Retry { due, why, .. } => {
            let wait = due.duration_since(now).as_secs_f64().max(0.0);
            tracing::warn!("{} is tried again in {wait:.0} s: {}", which(), line(why));
        }
        Ending::Dead { state, why } => {
            tracing::error!(
                "{} ended as {}: {}; `openclaw jobs retry {}` runs it again",
                which(),
                state.name(),
                line(why),
                job.id
            );
        }
        Ending::Paused { resource, why } => {
            let mut notices = workers.pause_notices.lock();
            if notices.get(resource).is_none_or(|last| last.elapsed() > PAUSE_REMINDER) {
                notices.insert(resource.clone(), Instant::now());
                tracing::error!("jobs for {resource} are paused, and wait without loss: {}", line(why));
            }
        }
    }
}
