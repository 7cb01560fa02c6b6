//! Tells the owner what has gone wrong: one `trouble` event for all that is untold, and the longer a trouble lasts,
//! the more seldom.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::event::{Action, Event, Lineage, names};
use crate::pipeline::{Engine, Pipeline};
use crate::store::{self, AttemptOutcome, Job, State, Trouble, TroubleKind, TroubleTally};

/// How long a trouble waits for others that have the same cause.
const GATHERING: Duration = Duration::from_secs(5);
/// Between any two notices.
const MIN_GAP: Duration = Duration::from_secs(30);
/// Between two that are due to the same trouble, at first and at most.
const FIRST_GAP: Duration = Duration::from_secs(60);
const MAX_GAP: Duration = Duration::from_secs(3600);
/// How long a job may be retried before the owner hears of it.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_LISTED: usize = 8;

/// The trouble that this end of an attempt is, if any. `shortfall` is that of a job that is done.
pub fn trouble_of(job: &Job, outcome: &AttemptOutcome, shortfall: Option<&str>, now: Timestamp) -> Option<Trouble> {
    let (rule, action) = (&*job.spec.rule, job.spec.action.name());
    let (kind, subject, why) = match outcome {
        _ if job.spec.lineage.is_of_trouble() => return None,
        AttemptOutcome::Done(_) => (TroubleKind::Incomplete, rule, shortfall?.to_owned()),
        // The owner is told of a failed chat in the chat, and a run's summary is no news.
        AttemptOutcome::Dead { .. } if action == "chat" => return None,
        AttemptOutcome::Dead { .. } if job.spec.is_follow_up && matches!(job.spec.action, Action::Wake(_)) => {
            return None;
        }
        AttemptOutcome::Dead { state: State::Cancelled, .. } => return None,
        AttemptOutcome::Dead { .. } if job.spec.step.as_ref().is_some_and(|step| step.is_tolerant) => return None,
        AttemptOutcome::Dead { why, .. } if matches!(job.spec.action, Action::Send(_)) => {
            (TroubleKind::Undelivered, rule, why.clone())
        }
        AttemptOutcome::Dead { why, .. } => (TroubleKind::Dead, rule, format!("{action}: {why}")),
        AttemptOutcome::Paused { resource, why } if job.error.as_ref() != Some(why) => {
            (TroubleKind::Paused, resource.as_str(), why.clone())
        }
        AttemptOutcome::Retry { why, due, counts: true } if outlasts_patience(job, *due, now) => {
            (TroubleKind::Failing, rule, format!("{action}: {why}"))
        }
        AttemptOutcome::Paused { .. } | AttemptOutcome::Retry { .. } => return None,
    };
    Some(Trouble { job: Some(job.id), ..Trouble::new(kind, subject, &why, job.spec.event) })
}

/// Whether the job's next try is its first that comes so late.
fn outlasts_patience(job: &Job, next: Timestamp, now: Timestamp) -> bool {
    let ends = job.failing_since.unwrap_or(now) + PATIENCE;
    job.due <= ends && next > ends
}

pub async fn tell_due(pipeline: &Pipeline, now: Timestamp) -> store::Result<()> {
    let mut untold = pipeline.store.troubles(now - MIN_GAP).await?;
    let is_too_soon = untold.iter().any(|tally| (now - MIN_GAP..=now).contains(&tally.told));
    untold.retain(|tally| tally.untold > 0);
    // A time that lies ahead was written by a clock that has since been put right.
    let has_passed = |time: Timestamp, wait: Duration| time + wait <= now || time > now + MIN_GAP;
    if is_too_soon
        || !untold.iter().any(|tally| has_passed(tally.since, GATHERING) && has_passed(tally.told, tally.gap))
    {
        return Ok(());
    }
    // Only so many are listed: first what is new, and last what has arrived all the same.
    untold.sort_by_key(|tally| (tally.latest.kind == TroubleKind::Fallback, tally.told));
    let (snapshot, mut notice) = (pipeline.snapshot(), None);
    if snapshot.rules.listens_for(names::TROUBLE) {
        let event = Event::new(names::TROUBLE, now, payload(&untold).into(), Lineage::of_trouble());
        notice = Engine::live(&snapshot, &pipeline.store).prepare(event.into()).await?.1;
    }
    for tally in &mut untold {
        let has_gone_on = tally.since <= tally.told + tally.gap.max(MAX_GAP / 2);
        tally.gap = if has_gone_on { (2 * tally.gap).clamp(FIRST_GAP, MAX_GAP) } else { FIRST_GAP };
        tally.told = now;
    }
    pipeline.store.tell(notice, untold).await
}

fn payload(untold: &[TroubleTally]) -> Value {
    let shown = |tally: &TroubleTally| {
        let mut shown = json!(tally.latest);
        (shown["count"], shown["text"]) = (json!(tally.untold), json!(describe(&tally.latest, Some(tally.untold))));
        shown
    };
    let troubles: Vec<_> = untold.iter().take(MAX_LISTED).map(shown).collect();
    json!({ "troubles": troubles, "more": untold.len().saturating_sub(MAX_LISTED) })
}

/// One line on the latest case, with how many there were if that is known.
pub fn describe(Trouble { kind, subject, why, job, event }: &Trouble, cases: Option<u32>) -> String {
    let what = match kind {
        TroubleKind::Dead | TroubleKind::Fallback => format!("A job of `{subject}` failed for good"),
        TroubleKind::Undelivered => format!("A message of `{subject}` was not delivered"),
        TroubleKind::Flow => format!("A flow of `{subject}` is dead"),
        TroubleKind::Paused => format!("Jobs wait for {subject}"),
        TroubleKind::Failing => format!("A job of `{subject}` keeps failing, and is still tried"),
        TroubleKind::Error => format!("The rule `{subject}` failed on an event"),
        TroubleKind::Incomplete => format!("A run of `{subject}` did not tell you all"),
        TroubleKind::Dropped => format!("Held events of `{subject}` were dropped"),
        TroubleKind::Limit => format!("The rule `{subject}` is at its limit"),
        TroubleKind::Full => "Sessions have filled the store".into(),
        TroubleKind::Unreadable => format!("The source `{subject}` could not pass everything on"),
        TroubleKind::Plugin => {
            format!("The plugin `{subject}` did not load, so tool calls are denied and messages wait")
        }
        TroubleKind::Down => format!("Events may not be coming in, as {subject}"),
    };
    let times = cases.filter(|cases| *cases > 1).map(|cases| format!(" ({cases} cases)")).unwrap_or_default();
    let place = job.map(|id| format!("jobs show {id}")).or(event.map(|id| format!("events show {id}")));
    format!("{what}{times}: {why}{}", place.map(|place| format!(". See `openclaw {place}`")).unwrap_or_default())
}
