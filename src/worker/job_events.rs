//! `job:done` and `job:failed`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::budget;
use crate::config::Snapshot;
use crate::event::json::memory_of;
use crate::event::{Action, Event, Lineage, Payload, names};
use crate::pipeline::{Engine, items};
use crate::store::{self, AttemptOutcome, EventCommit, Job, State, Store};

/// The commit of `job:done` or `job:failed`, if a rule listens for it.
pub async fn job_event(
    snapshot: &Snapshot,
    store: &Store,
    job: &Job,
    outcome: &AttemptOutcome,
    mut lineage: Lineage,
    now: Timestamp,
) -> store::Result<Option<EventCommit>> {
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
    let source = cause(store, job).await?;
    // The payload has the output twice.
    let weight = 2 * source.as_ref().map_or(0, |source| source.payload.weight()) + 3 * memory_of(result);
    let _reserved = budget::reserve(&job.spec.rule, weight).await;
    // Parsed apart from the event, which may be kept for other jobs.
    let cause = source
        .as_ref()
        .map(|source| serde_json::from_str::<Value>(&String::from_utf8_lossy(source.payload.json())))
        .transpose()?;
    if source.as_ref().is_some_and(|source| names::holds_output(&source.name)) {
        lineage.provenance.absorb_output_of(&job.spec.rule);
    }
    let mut payload = json!({
        "id": job.id, "rule": job.spec.rule, "action": job.spec.action.name(), "state": state, "output": result["output"],
        "result": result, "error": error, "attempts": job.attempts,
    });
    payload["cause"] = cause.unwrap_or_default();
    let mut event = Event::new(name, now, payload.into(), lineage);
    // A job that a turn's event caused stays that turn's, so that the limits on webhooks do not bind its follow-ups.
    event.turn = source.and_then(|source| source.turn);
    if let Action::Agent(run) = &job.spec.action {
        (event.agent_id, event.session_key) = (Some(run.agent_id.clone()), Some(run.session(job.id)));
    }
    Ok(Engine::live(snapshot, store).prepare(event.into()).await?.1)
}

/// The job's event, with its payload as the rule saw it: under `forEach`, with the one item.
pub async fn cause(store: &Store, job: &Job) -> store::Result<Option<Event>> {
    let Some(id) = job.spec.event else { return Ok(None) };
    let Some(event) = store.event(id).await? else { return Ok(None) };
    let Some(item) = &job.spec.item else { return Ok(Some(event)) };
    let _reserved = budget::reserve(&job.spec.rule, event.payload.weight()).await;
    let payload = Payload::parse_later(items::narrow(&event, item).to_string().into())?;
    Ok(Some(Event { payload, ..event }))
}
