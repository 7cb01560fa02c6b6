//! Lets held groups fire when they are due, and fires schedules.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::timers::report;
use crate::lang::value::count;
use crate::pipeline::{Engine, Pipeline};
use crate::store::{self, ReleaseOutcome};

const POLL: Duration = Duration::from_secs(1);
/// Under load every commit is a signal, and each look costs the one writer a turn.
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
const LAST_FIRED: &str = "schedules";

/// Never returns.
pub async fn release_groups(pipeline: &Pipeline) {
    let (mut changes, mut reloads) = (pipeline.store.changes(), pipeline.reloads());
    reloads.mark_changed();
    loop {
        if reloads.has_changed().unwrap_or(false) {
            reloads.mark_unchanged();
            report("review held events", pipeline.store.review_holds(Timestamp::now()).await);
        }
        changes.mark_unchanged();
        match release_due(pipeline).await {
            Ok(wait) => {
                drop(tokio::join!(tokio::time::timeout(wait, changes.changed()), tokio::time::sleep(BETWEEN_LOOKS)))
            }
            Err(error) => {
                tracing::error!("cannot release held events: {error}");
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

/// Gives how long it is safe to sleep.
async fn release_due(pipeline: &Pipeline) -> store::Result<Duration> {
    while let Some(group) = pipeline.store.next_group(false).await? {
        let now = Timestamp::now();
        if group.due > now {
            return Ok(group.due.duration_since(now).unsigned_abs().min(pipeline.store.poll_interval()));
        }
        let released = Engine::live(&pipeline.snapshot(), &pipeline.store).release(group, now).await?;
        if released.outcome == ReleaseOutcome::Dropped {
            let events = count(released.group.events, "event");
            tracing::debug!("rule `{}` dropped {events} over its limit", released.group.rule);
        }
    }
    Ok(pipeline.store.poll_interval())
}

/// Never returns.
pub async fn fire_schedules(pipeline: &Pipeline) {
    let mut marks = None;
    loop {
        report("run a schedule", fire_due(pipeline, &mut marks).await);
        tokio::time::sleep(Duration::from_millis(1005 - Timestamp::now().subsec_millisecond().unsigned_abs() as u64))
            .await;
    }
}

/// `marks` holds, for each schedule, the time up to which it is done. However many times it missed, it makes up one.
async fn fire_due(pipeline: &Pipeline, marks: &mut Option<HashMap<String, Timestamp>>) -> store::Result<()> {
    let (snapshot, store, now) = (pipeline.snapshot(), &pipeline.store, Timestamp::now());
    let known = match marks.take() {
        Some(known) => known,
        None => store.value(LAST_FIRED).await?.map(serde_json::from_value).transpose()?.unwrap_or_default(),
    };
    let mut current = HashMap::new();
    for (rule, clock) in snapshot.rules.scheduled() {
        let name = format!("{} {}", rule.key, clock.written);
        let mut done_until = known.get(&name).copied().unwrap_or(now);
        if let Some(scheduled) = clock.next_after(done_until).filter(|scheduled| *scheduled <= now) {
            Engine::live(&snapshot, store).fire_schedule(rule, scheduled, now).await?;
            done_until = now;
        }
        current.insert(name, done_until);
    }
    if current != known {
        store.set_value(LAST_FIRED, json!(current)).await?;
    }
    *marks = Some(current);
    Ok(())
}
