//! Decides what an attempt's outcome means for its job, and commits that with all that follows from it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Workers;
use crate::agent::{self, Turn};
use crate::config::Snapshot;
use crate::effect::Attempt;
use crate::event::plan::Pacing;
use crate::event::{Action, Event, Lineage, Setback, Text, names};
use crate::metrics::METRICS;
use crate::pipeline::{Narrower, Road};
use crate::rule::compile::owner;
use crate::store::{self, Activity, Completion, Cost, Ending, Job, JobSpec, Lease, NewJob, State, Store};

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
            // The job in hand has the progress that it began with.
            let latest = workers.pipeline.store.job(job.id).await.ok().flatten();
            let tool = latest.as_ref().unwrap_or(job).progress[store::UNSAFE_TO_REPEAT].as_str();
            let why = tool.map_or("the gateway stopped while it ran".into(), |tool| {
                format!("the gateway stopped during a call of the tool `{tool}`")
            });
            let is_safe = job.spec.action.is_repeatable() && tool.is_none();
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
    let completion = Arc::new(complete(workers, job, &lease, ending, turn, now).await);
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
        Setback::Cancelled(why) => return Ending::Dead { state: State::Cancelled, why },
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

async fn complete(
    workers: &Workers,
    job: &Job,
    lease: &Lease,
    mut ending: Ending,
    mut turn: Turn,
    now: Timestamp,
) -> Completion {
    let (snapshot, store) = (workers.pipeline.snapshot(), &workers.pipeline.store);
    let mut lineage = job.spec.lineage.clone();
    lineage.provenance.absorb(&turn.provenance);
    let failure = if let Ending::Dead { state, why } = &ending {
        Some(why.clone()).filter(|_| *state != State::Cancelled)
    } else {
        None
    };
    match (&job.spec.action, &failure) {
        (Action::Agent(run), Some(why)) => turn.follow_ups.push(agent::failure_note(run, why)),
        (Action::Chat(message), Some(why)) => {
            turn.follow_ups.push(crate::chat::reply(message, Text::outside(format!("That failed: {why}"))))
        }
        (Action::Send(message), Some(why)) => {
            turn.events = agent::undelivered(
                Attempt { snapshot: &snapshot, outside: &workers.outside, store, job, lease },
                message,
                why,
            );
        }
        _ => {}
    }
    let session = turn.session.or(job.spec.session.clone());
    let follow_up = |action| JobSpec { session: session.clone(), ..job.spec.follow_up(action, lineage.clone()) }.into();
    let follow_ups: Vec<NewJob> = turn.follow_ups.into_iter().map(follow_up).collect();
    if let (Ending::Done(output), Some(delivery)) =
        (&mut ending, follow_ups.iter().find(|next| matches!(next.spec.action, Action::Send(_))))
    {
        output["deliveryJob"] = json!(delivery.id);
    }

    let mut events: Vec<_> = turn.events.into_iter().map(|event| Ok(Some(event))).collect();
    events.push(job_event(&snapshot, store, job, &ending, &lineage, now).await);
    for (wake, ending) in &turn.wakes {
        events.push(job_event(&snapshot, store, wake, ending, &wake.spec.lineage, now).await);
    }
    let mut admissions = Vec::new();
    for event in events.into_iter().filter_map(Result::transpose) {
        match async { Road::new(&snapshot, store).prepare(event?).await }.await {
            Ok(admission) => admissions.push(admission),
            Err(error) => tracing::error!("job {} gives no event: {error}", job.id),
        }
    }
    let cost = cost(job, &ending, failure.is_some());
    let activity = owner(&job.spec.rule).filter(|_| failure.is_some()).map(|owner| Activity {
        owner,
        is_run: false,
        error: failure,
    });
    let wakes = turn.wakes.into_iter().map(|(wake, ending)| (wake.id, ending)).collect();
    Completion { time: now, ending, follow_ups, events: admissions, exchange: turn.exchange, activity, cost, wakes }
}

/// Also keeps the metrics.
fn cost(job: &Job, ending: &Ending, has_failed: bool) -> Option<Cost> {
    let (result, output) = match ending {
        Ending::Done(output) => ("done", output),
        Ending::Retry { .. } => ("retry", &Value::Null),
        Ending::Paused { .. } => ("paused", &Value::Null),
        Ending::Dead { state, .. } => (state.name(), &Value::Null),
    };
    let rule = &job.spec.rule;
    METRICS
        .attempts
        .get_or_create(&[
            ("rule", rule.to_string()),
            ("action", job.spec.action.name().into()),
            ("result", result.into()),
        ])
        .inc();
    let used = |direction: &str| {
        let count = output["tokens"][direction].as_i64()?;
        METRICS
            .tokens
            .get_or_create(&[("rule", rule.to_string()), ("direction", direction.into())])
            .inc_by(count.unsigned_abs());
        Some(count)
    };
    // A run that ends without a reply must give up its estimate too.
    let has_ended_run = matches!((&job.spec.action, ending), (Action::Agent(_), Ending::Done(_) | Ending::Dead { .. }));
    let tokens = used("input").zip(used("output")).map(|(input, output)| input + output).or(has_ended_run.then_some(0));
    (has_failed || tokens.is_some()).then(|| Cost { rule: rule.clone(), event: job.spec.event, tokens, has_failed })
}

/// `job:done` or `job:failed`, if a rule listens for it.
async fn job_event(
    snapshot: &Snapshot,
    store: &Store,
    job: &Job,
    ending: &Ending,
    lineage: &Lineage,
    now: Timestamp,
) -> store::Result<Option<Event>> {
    let (name, state, result, error) = match ending {
        Ending::Done(result) if !job.spec.is_follow_up => (names::JOB_DONE, State::Done, result, None),
        Ending::Dead { state, why } if *state != State::Cancelled => {
            (names::JOB_FAILED, *state, &Value::Null, Some(why))
        }
        _ => return Ok(None),
    };
    if !snapshot.rules.listens_for(name) {
        return Ok(None);
    }
    let (source, cause) = cause(store, job).await?.unzip();
    let payload = json!({
        "id": job.id, "rule": job.spec.rule, "action": job.spec.action.name(), "state": state, "output": result["output"],
        "result": result, "error": error, "attempts": job.attempts, "cause": cause,
    });
    let mut event = Event::new(name, now, payload.into(), lineage.clone());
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
    let payload = job
        .spec
        .item
        .as_ref()
        .map_or_else(|| Value::clone(event.payload.tree()), |item| Narrower::default().narrow(&event, item));
    Ok(Some((event, payload)))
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
        Ending::Dead { state: State::Cancelled, why } => tracing::info!("{} is cancelled: {}", which(), line(why)),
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
