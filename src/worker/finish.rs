//! Decides what an attempt's outcome means for its job, and commits that with all that follows from it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Workers;
use crate::agent;
use crate::config::Snapshot;
use crate::effect::JobOutput;
use crate::event::plan::Pacing;
use crate::event::{Action, Event, JobError, Lineage, Text, Trust, names};
use crate::metrics::METRICS;
use crate::pipeline::{Engine, ItemPayloads};
use crate::rule::compile::owner;
use crate::store::{self, Activity, AttemptOutcome, Completion, Cost, Job, JobSpec, Lease, NewJob, State, Store};

const MAX_BACKOFF: Duration = Duration::from_secs(15 * 60);
const CUT_OFF: &str = "the gateway stopped while it ran";
const PAUSE_REMINDER: Duration = Duration::from_secs(10 * 60);

/// How an attempt ended.
pub enum AttemptResult {
    Done(Box<JobOutput>),
    Error(JobError),
    Expired,
    /// The gateway stopped or died meanwhile.
    CutOff,
}

pub async fn finish(workers: &Workers, job: &Job, mut lease: Lease, attempted: AttemptResult) {
    let now = Timestamp::now();
    // An error quotes whatever the other side said.
    let mut output = JobOutput::new(Value::Null, Trust::External);
    let outcome = match attempted {
        AttemptResult::Done(done) => {
            output = *done;
            AttemptOutcome::Done(output.result.take())
        }
        AttemptResult::Error(error) => after_error(job, error, now),
        AttemptResult::Expired => AttemptOutcome::expired(),
        AttemptResult::CutOff => after_cut_off(&workers.pipeline.store, job).await,
    };
    log(workers, job, &outcome, now);
    for (wake, outcome) in output.wakes.iter().filter(|(_, outcome)| matches!(outcome, AttemptOutcome::Dead { .. })) {
        log(workers, wake, outcome, now);
    }
    let completion = Arc::new(complete(workers, job, &lease, outcome, output, now).await);
    // The outcome exists nowhere else, so a store that is down is waited for.
    while let Err((kept, error)) = workers.pipeline.store.finish(lease, completion.clone()).await {
        tracing::error!("job {} has ended, but that cannot be stored yet: {error}", job.id);
        if workers.cut_off.run_until_cancelled(tokio::time::sleep(Duration::from_secs(2))).await.is_none() {
            return;
        }
        lease = kept;
    }
}

async fn after_cut_off(store: &Store, job: &Job) -> AttemptOutcome {
    // The job in hand has the progress that it began with.
    let latest = store.job(job.id).await.ok().flatten();
    let why = match latest.as_ref().unwrap_or(job).progress[store::UNSAFE_TO_REPEAT].as_str() {
        Some(tool) => format!("the gateway stopped during a call of the tool `{tool}`"),
        None if job.spec.action.is_repeatable() => {
            return AttemptOutcome::Retry { due: job.due, why: CUT_OFF.into(), counts: false };
        }
        None => CUT_OFF.into(),
    };
    AttemptOutcome::Dead { state: State::Unknown, why }
}

fn after_error(job: &Job, error: JobError, now: Timestamp) -> AttemptOutcome {
    let (why, after) = match error {
        JobError::Paused { resource, why } => return AttemptOutcome::Paused { resource, why },
        JobError::Failed(why) | JobError::Rejected(_, why) => {
            return AttemptOutcome::Dead { state: State::Failed, why };
        }
        JobError::Unknown(why) => return AttemptOutcome::Dead { state: State::Unknown, why },
        JobError::Cancelled(why) => return AttemptOutcome::Dead { state: State::Cancelled, why },
        JobError::Retry { why, after } => (why, after),
    };
    let Pacing { attempts, retry_for_ms, .. } = job.spec.pacing;
    let plus = |time: Timestamp, wait: Duration| time.checked_add(wait).unwrap_or(Timestamp::MAX);
    let last_chance = plus(job.failing_since.unwrap_or(now), Duration::from_millis(retry_for_ms));
    if attempts.is_some_and(|most| job.attempts >= most) || now >= last_chance {
        return AttemptOutcome::Dead { state: State::Failed, why };
    }
    let backoff = crate::remote::backoff(job.attempts, MAX_BACKOFF);
    let due = after.map_or_else(|| plus(now, backoff).min(last_chance), |wait| plus(now, wait.max(backoff / 8)));
    AttemptOutcome::Retry { due: job.expires.map_or(due, |expires| due.min(expires)), why, counts: true }
}

async fn complete(
    workers: &Workers,
    job: &Job,
    lease: &Lease,
    mut outcome: AttemptOutcome,
    mut output: JobOutput,
    now: Timestamp,
) -> Completion {
    let (snapshot, store) = (workers.pipeline.snapshot(), &workers.pipeline.store);
    let mut lineage = job.spec.lineage.clone();
    if let Some(read) = &output.read {
        lineage.absorb(read);
    }
    let failure = match &outcome {
        AttemptOutcome::Dead { state, why } if *state != State::Cancelled => Some(why.clone()),
        _ => None,
    };
    match (&job.spec.action, &failure) {
        (Action::Agent(run), Some(why)) => output.follow_ups.push(agent::failure_note(run, why)),
        (Action::Chat(message), Some(why)) => {
            output.follow_ups.push(crate::chat::reply(message, Text::outside(format!("That failed: {why}"))))
        }
        (Action::Send(message), Some(why)) => {
            output.events = super::send::undelivered(workers.context(&snapshot, job, lease), message, why)
        }
        _ => {}
    }
    let session = output.session.or(job.spec.session.clone());
    let follow_up = |action| JobSpec { session: session.clone(), ..job.spec.follow_up(action, lineage.clone()) }.into();
    let follow_ups: Vec<NewJob> = output.follow_ups.into_iter().map(follow_up).collect();
    if let (AttemptOutcome::Done(output), Some(delivery)) =
        (&mut outcome, follow_ups.iter().find(|next| matches!(next.spec.action, Action::Send(_))))
    {
        output["deliveryJob"] = json!(delivery.id);
    }

    if output.trust == Trust::External {
        lineage.provenance.absorb_output_of(&job.spec.rule);
    }
    let mut events: Vec<_> = output.events.into_iter().map(|event| Ok(Some(event))).collect();
    events.push(job_event(&snapshot, store, job, &outcome, lineage.clone(), now).await);
    for (wake, outcome) in &output.wakes {
        // Its output is the reply of the turn that read it, beside other wakes.
        let mut own = wake.spec.lineage.clone();
        own.provenance.absorb_output_of(&wake.spec.rule);
        own.provenance.absorb(&output.read.as_ref().unwrap_or(&job.spec.lineage).provenance);
        events.push(job_event(&snapshot, store, wake, outcome, own, now).await);
    }
    let mut commits = Vec::new();
    for event in events.into_iter().filter_map(Result::transpose) {
        match async { Engine::live(&snapshot, store).prepare(event?.into()).await }.await {
            Ok((_, commit)) => commits.extend(commit),
            Err(error) => tracing::error!("job {} gives no event: {error}", job.id),
        }
    }
    let cost = cost(job, &outcome, failure.is_some());
    let activity =
        failure.and_then(|why| Some(Activity { owner: owner(&job.spec.rule)?, is_run: false, error: Some(why) }));
    let wakes = output.wakes.into_iter().map(|(wake, outcome)| (wake.id, outcome)).collect();
    Completion { time: now, outcome, follow_ups, events: commits, exchange: output.exchange, activity, cost, wakes }
}

/// Also keeps the metrics.
fn cost(job: &Job, outcome: &AttemptOutcome, has_failed: bool) -> Option<Cost> {
    let (result, output) = match outcome {
        AttemptOutcome::Done(output) => ("done", output),
        AttemptOutcome::Retry { .. } => ("retry", &Value::Null),
        AttemptOutcome::Paused { .. } => ("paused", &Value::Null),
        AttemptOutcome::Dead { state, .. } => (state.name(), &Value::Null),
    };
    let rule = &job.spec.rule;
    let labels = [("rule", rule.to_string()), ("action", job.spec.action.name().into()), ("result", result.into())];
    METRICS.attempts.get_or_create(&labels).inc();
    let used = |direction: &str| {
        let count = output["tokens"][direction].as_i64()?;
        let labels = [("rule", rule.to_string()), ("direction", direction.into())];
        METRICS.tokens.get_or_create(&labels).inc_by(count.unsigned_abs());
        Some(count)
    };
    // A run that ends without a reply must give up its estimate too.
    let has_ended = matches!(outcome, AttemptOutcome::Done(_) | AttemptOutcome::Dead { .. });
    let has_ended_run = has_ended && matches!(job.spec.action, Action::Agent(_));
    let tokens = used("input").zip(used("output")).map(|(input, output)| input + output).or(has_ended_run.then_some(0));
    let cost = || Cost {
        rule: rule.clone(),
        rule_key: job.spec.rule_key().clone(),
        event: job.spec.event,
        tokens,
        has_failed,
    };
    (has_failed || tokens.is_some()).then(cost)
}

/// `job:done` or `job:failed`, if a rule listens for it.
async fn job_event(
    snapshot: &Snapshot,
    store: &Store,
    job: &Job,
    outcome: &AttemptOutcome,
    mut lineage: Lineage,
    now: Timestamp,
) -> store::Result<Option<Event>> {
    let (name, state, result, error) = match outcome {
        AttemptOutcome::Done(result) if !job.spec.is_follow_up => (names::JOB_DONE, State::Done, result, None),
        AttemptOutcome::Dead { state, why } if *state != State::Cancelled => {
            (names::JOB_FAILED, *state, &Value::Null, Some(why))
        }
        _ => return Ok(None),
    };
    if !snapshot.rules.listens_for(name) {
        return Ok(None);
    }
    let (source, cause) = cause(store, job).await?.unzip();
    if source.as_ref().is_some_and(|source| names::holds_output(&source.name)) {
        lineage.provenance.absorb_output_of(&job.spec.rule);
    }
    let payload = json!({
        "id": job.id, "rule": job.spec.rule, "action": job.spec.action.name(), "state": state, "output": result["output"],
        "result": result, "error": error, "attempts": job.attempts, "cause": cause,
    });
    let mut event = Event::new(name, now, payload.into(), lineage);
    // A job that a turn's event caused stays that turn's, so that the limits on webhooks do not bind its follow-ups.
    event.turn = source.and_then(|source| source.turn);
    if let Action::Agent(run) = &job.spec.action {
        (event.agent_id, event.session_key) = (Some(run.agent_id.clone()), Some(run.session(job.id)));
    }
    Ok(Some(event))
}

/// The job's event, and its payload as the rule saw it: under `forEach`, with the one item.
pub async fn cause(store: &Store, job: &Job) -> store::Result<Option<(Event, Value)>> {
    let Some(id) = job.spec.event else { return Ok(None) };
    let Some(event) = store.event(id).await? else { return Ok(None) };
    let narrowed = job.spec.item.as_ref().map(|item| ItemPayloads::default().narrow(&event, item));
    let payload = narrowed.unwrap_or_else(|| Value::clone(event.payload.tree()));
    Ok(Some((event, payload)))
}

fn log(workers: &Workers, job: &Job, outcome: &AttemptOutcome, now: Timestamp) {
    let which = || format!("job {} ({} of `{}`)", job.id, job.spec.action.name(), job.spec.rule);
    let line = |why: &str| why.replace(char::is_control, " ");
    match outcome {
        AttemptOutcome::Done(_) => tracing::debug!("{} is done", which()),
        AttemptOutcome::Retry { due, why, .. } => {
            let wait = due.duration_since(now).as_secs_f64().max(0.0);
            tracing::warn!("{} is tried again in {wait:.0} s: {}", which(), line(why));
        }
        AttemptOutcome::Dead { state: State::Cancelled, why } => {
            tracing::info!("{} is cancelled: {}", which(), line(why))
        }
        AttemptOutcome::Dead { state, why } => {
            let advice = match job.spec.action {
                Action::Unreadable(_) => format!("`openclaw jobs cancel {}` dismisses it", job.id),
                _ => format!("`openclaw jobs retry {}` runs it again", job.id),
            };
            tracing::error!("{} ended as {}: {}; {advice}", which(), state.name(), line(why));
        }
        AttemptOutcome::Paused { resource, why } => {
            let mut notices = workers.pause_notices.lock();
            if notices.get(resource).is_none_or(|last| last.elapsed() > PAUSE_REMINDER) {
                notices.insert(resource.clone(), Instant::now());
                tracing::error!("jobs for {resource} are paused, and wait without loss: {}", line(why));
            }
        }
    }
}
