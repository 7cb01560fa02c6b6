//! Commits the end of an attempt with all that follows from it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::job_events::job_event;
use super::{Workers, notices, retry};
use crate::agent::{self, fallback};
use crate::effect::JobOutput;
use crate::event::usage::Usage;
use crate::event::{Action, JobError, Text, Trust};
use crate::metrics::METRICS;
use crate::pipeline::Engine;
use crate::rule::compile::owner;
use crate::store::{
    Activity, AttemptOutcome, Completion, Cost, Job, JobSpec, Lease, NewJob, State, Trouble, TroubleKind,
};

const FELL_BACK: &str = "; its fallback goes out instead";
const PAUSE_REMINDER: Duration = Duration::from_secs(10 * 60);

/// How an attempt ended.
pub enum AttemptResult {
    Done(Box<JobOutput>),
    Error(JobError),
    Expired,
    /// Its fallback is due, and another run of its rule has just failed for this reason.
    Overdue(String),
    /// The gateway stopped or died meanwhile.
    CutOff,
}

pub async fn finish(workers: &Workers, job: &Job, mut lease: Lease, attempted: AttemptResult) {
    let now = Timestamp::now();
    // An error quotes whatever the other side said.
    let mut output = JobOutput::new(Value::Null, Trust::External);
    let expires = if let AttemptResult::Error(error) = &attempted { retry::expiry(job, error) } else { None };
    let is_tried = matches!(attempted, AttemptResult::Done(_)) || expires.is_some();
    let outcome = match attempted {
        AttemptResult::Done(done) => {
            output = *done;
            output.make_room(&job.spec.rule).await;
            AttemptOutcome::Done(output.result.take())
        }
        AttemptResult::Error(error) => retry::after_error(job, error, now),
        AttemptResult::Expired => retry::after_expiry(job),
        AttemptResult::Overdue(why) => retry::overdue(&why),
        AttemptResult::CutOff => retry::after_cut_off(&workers.pipeline.store, job).await,
    };
    if is_tried && fallback::deadline(job).is_some() {
        workers.outages.note(job, &outcome, now);
    }
    log(workers, job, &outcome, now);
    for (wake, outcome) in output.wakes.iter().filter(|(_, outcome)| matches!(outcome, AttemptOutcome::Dead { .. })) {
        log(workers, wake, outcome, now);
    }
    let _room = output.room.take();
    let completion = Arc::new(Completion { expires, ..complete(workers, job, &lease, outcome, output, now).await });
    let mut turn =
        Engine::live(&workers.pipeline.snapshot(), &workers.pipeline.store).turn_after(job, &completion).await;
    // The outcome exists nowhere else, so a store that is down is waited for.
    while let Err((kept, error)) = workers.pipeline.store.finish(lease, completion.clone(), turn.take()).await {
        tracing::error!("job {} has ended, but that cannot be stored yet: {error}", job.id);
        if workers.cut_off.run_until_cancelled(tokio::time::sleep(Duration::from_secs(2))).await.is_none() {
            return;
        }
        lease = kept;
    }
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
    // The rule's `maxAge` says that by now the news is stale.
    let has_died = failure.is_some() && !matches!(outcome, AttemptOutcome::Dead { state: State::Expired, .. });
    let fallback = has_died.then(|| fallback::after_death(&snapshot, job)).flatten();
    let progress = if fallback.is_some() { json!({ crate::store::FALLBACK_IS_QUEUED: true }) } else { Value::Null };
    let ended = [(job, &outcome)].into_iter().chain(output.wakes.iter().map(|(wake, outcome)| (wake, outcome)));
    let freed = ended.clone().filter(|(ended, outcome)| frees_keys(ended, outcome) && fallback.is_none());
    let freed = freed.flat_map(|(ended, _)| ended.spec.claims.iter().map(|claim| (ended.id, claim.clone()))).collect();
    let trouble = |(ended, outcome): (&Job, _)| {
        notices::trouble_of(ended, outcome, output.shortfall.as_deref().filter(|_| ended.id == job.id), now)
    };
    let mut troubles: Vec<_> = ended.filter_map(trouble).collect();
    if let (AttemptOutcome::Done(result), Some(shortfall)) = (&mut outcome, &output.shortfall) {
        result["shortfall"] = json!(shortfall);
    }
    if let (AttemptOutcome::Dead { why, .. }, Some(message)) = (&mut outcome, fallback) {
        why.push_str(FELL_BACK);
        for trouble in troubles.iter_mut().filter(|trouble| trouble.job == Some(job.id)) {
            trouble.kind = TroubleKind::Fallback;
            trouble.why += FELL_BACK;
        }
        output.follow_ups.push(message);
    }
    match (&job.spec.action, &failure) {
        (Action::Agent(run), Some(why)) if !run.is_step => output.follow_ups.push(agent::failure_note(run, why)),
        (Action::Chat(message), Some(why)) => {
            output.follow_ups.push(crate::chat::reply(message, Text::outside(format!("That failed: {why}"))))
        }
        (Action::Send(message), Some(why)) => {
            output.events = super::send::undelivered(workers.context(&snapshot, job, lease), message, why)
        }
        _ => {}
    }
    let session = output.session.or(job.spec.session.clone());
    let follow_up = |action| {
        // The news has not arrived until its message has.
        let claims = if let Action::Send(_) = action { job.spec.claims.clone() } else { Vec::new() };
        JobSpec { session: session.clone(), claims, ..job.spec.follow_up(action, lineage.clone()) }.into()
    };
    let follow_ups: Vec<NewJob> = output.follow_ups.into_iter().map(follow_up).collect();
    if let (AttemptOutcome::Done(output), Some(delivery)) =
        (&mut outcome, follow_ups.iter().find(|next| matches!(next.spec.action, Action::Send(_))))
    {
        output["deliveryJob"] = json!(delivery.id);
    }

    if output.trust == Trust::External {
        lineage.provenance.absorb_output_of(&job.spec.rule);
    }
    let mut events = Vec::new();
    for event in output.events {
        events.push(Engine::live(&snapshot, store).prepare(event.into()).await.map(|(_, commit)| commit));
    }
    events.push(job_event(&snapshot, store, job, &outcome, lineage.clone(), now).await);
    for (wake, outcome) in &output.wakes {
        // Its output is the reply of the turn that read it, beside other wakes.
        let mut own = wake.spec.lineage.clone();
        own.provenance.absorb_output_of(&wake.spec.rule);
        own.provenance.absorb(&output.read.as_ref().unwrap_or(&job.spec.lineage).provenance);
        events.push(job_event(&snapshot, store, wake, outcome, own, now).await);
    }
    let mut commits = Vec::new();
    for event in events {
        match event {
            Ok(commit) => commits.extend(commit),
            Err(error) => {
                let why = format!("no rule heard of the end of job {}: {error}", job.id);
                tracing::error!("{why}");
                troubles.push(Trouble::new(TroubleKind::Error, &job.spec.rule, &why, job.spec.event));
            }
        }
    }
    let usage = match (&outcome, &job.spec.action) {
        // A run that ends without a reply must give up its estimate too.
        (AttemptOutcome::Done(result), Action::Agent(_)) => Some(Usage::read(result).unwrap_or_default()),
        (AttemptOutcome::Done(result), Action::Chat(_) | Action::Heartbeat(_)) => Usage::read(result),
        (AttemptOutcome::Dead { .. }, Action::Agent(_) | Action::Chat(_) | Action::Heartbeat(_)) => {
            Some(store.job(job.id).await.ok().flatten().map(|job| job.progress()).unwrap_or_default())
        }
        _ => None,
    };
    let cost = cost(job, &outcome, usage, failure.is_some());
    let activity =
        failure.and_then(|why| Some(Activity { owner: owner(&job.spec.rule)?, is_run: false, error: Some(why) }));
    let wakes = output.wakes.into_iter().map(|(wake, outcome)| (wake.id, outcome)).collect();
    let (time, events, exchange) = (now, commits, output.exchange);
    Completion {
        time,
        outcome,
        expires: None,
        progress,
        freed,
        troubles,
        follow_ups,
        events,
        exchange,
        activity,
        cost,
        wakes,
    }
}

/// Whether a repeat of its event should do it again. One that may have happened, or whose fallback went out, should not.
fn frees_keys(job: &Job, outcome: &AttemptOutcome) -> bool {
    matches!(outcome, AttemptOutcome::Dead { state: State::Failed | State::Expired, .. })
        && job.progress[crate::store::FALLBACK_IS_QUEUED].is_null()
}

/// Also keeps the metrics.
fn cost(job: &Job, outcome: &AttemptOutcome, usage: Option<Usage>, has_failed: bool) -> Option<Cost> {
    let result = match outcome {
        AttemptOutcome::Done(_) => "done",
        AttemptOutcome::Retry { .. } => "retry",
        AttemptOutcome::Paused { .. } => "paused",
        AttemptOutcome::Dead { state, .. } => state.name(),
    };
    let rule = &job.spec.rule;
    let labels = [("rule", rule.to_string()), ("action", job.spec.action.name().into()), ("result", result.into())];
    METRICS.attempts.get_or_create(&labels).inc();
    usage.iter().for_each(|usage| METRICS.count_usage(rule, usage));
    let cost =
        || Cost { rule: rule.clone(), rule_key: job.spec.rule_key().clone(), event: job.spec.event, usage, has_failed };
    (has_failed || usage.is_some()).then(cost)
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
                _ if let Some(step) = &job.spec.step => {
                    format!("`openclaw flows show {}` says what follows", step.flow)
                }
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
