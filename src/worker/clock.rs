//! Fires the clocks of `absent`, and schedules.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::loops::{item_fault, pass};
use crate::pipeline::{Engine, Pipeline};
use crate::store::{self, Trouble, TroubleKind};

pub const POLL: Duration = Duration::from_secs(1);
/// A clock that goes back further than this was wrong.
pub const CLOCK_STEP: Duration = Duration::from_secs(60);
const LAST_FIRED: &str = "schedules";

/// Never returns.
pub async fn fire_watches(pipeline: &Pipeline) {
    let (mut reloads, mut last_look) = (pipeline.reloads(), None::<Timestamp>);
    reloads.mark_changed();
    loop {
        let is_reloaded = reloads.has_changed().unwrap_or(false);
        reloads.mark_unchanged();
        let now = Timestamp::now();
        // A gateway that was stopped, or could not reach its store, has heard nothing either.
        let was_down = last_look.is_none_or(|last| now.duration_since(last).unsigned_abs() > 5 * POLL);
        let snapshot = pipeline.snapshot();
        match pass(
            "watch for absent events",
            watch(Engine::live(&snapshot, &pipeline.store), is_reloaded, was_down, now),
        )
        .await
        {
            Some(()) => last_look = Some(Timestamp::now()),
            None => reloads.mark_changed(),
        }
        drop(snapshot);
        tokio::time::sleep(POLL).await;
    }
}

async fn watch(engine: Engine<'_>, is_reloaded: bool, was_down: bool, now: Timestamp) -> store::Result<()> {
    let (store, terms) = (engine.store, engine.watch_terms());
    let is_watching = !terms.is_empty();
    if is_watching {
        store.keep_watching(was_down, now).await?;
    }
    if is_reloaded {
        store.review_watches(terms, now).await?;
    }
    while is_watching && let Some(watch) = store.next_watch().await?.filter(|watch| watch.due <= now) {
        if let Some(fault) = item_fault(store, || engine.fire_watch(watch.clone(), Timestamp::now())).await? {
            let why = format!("the silence of `{}` could not be told: {fault}", watch.key);
            store.note_trouble(Trouble::new(TroubleKind::Error, &watch.rule, &why, None), now).await?;
            store.fire_watch(watch, true, None).await?;
        }
    }
    Ok(())
}

/// Never returns.
pub async fn fire_schedules(pipeline: &Pipeline) {
    let mut marks = None;
    loop {
        pass("run schedules", fire_due(pipeline, &mut marks)).await;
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
        let mut done_until = known.get(&name).copied().filter(|mark| *mark < now + CLOCK_STEP).unwrap_or(now);
        if let Some(scheduled) = clock.next_after(done_until).filter(|scheduled| *scheduled <= now) {
            match item_fault(store, || Engine::live(&snapshot, store).fire_schedule(rule, scheduled, now)).await? {
                // It is made up when there is room.
                Some(full @ store::StoreError::Full) => return Err(full),
                Some(fault) => {
                    let why = format!("its time {scheduled} was passed over: {fault}");
                    store.note_trouble(Trouble::new(TroubleKind::Error, &rule.id, &why, None), now).await?;
                }
                None => {}
            }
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
