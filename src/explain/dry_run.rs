//! One event through the pipeline, on a store that no worker reads.

use std::time::Duration;

use super::Report;
use crate::event::Event;
use crate::pipeline::Engine;
use crate::store;

/// Submits the event, and shows its batches as if they had closed.
pub async fn dry_run(engine: Engine<'_>, event: Event) -> store::Result<Report> {
    let now = event.time;
    let mut report = Report::new(engine.rules, &engine.submit(event).await?);
    for released in engine.advance_clock(now, None).await? {
        report.add_release(engine.rules, &released);
        let wait = released.group.due.duration_since(now).unsigned_abs();
        if released.processed.as_ref().is_some_and(|fired| fired.plan.turn.is_none()) && !wait.is_zero() {
            let wait = humantime::format_duration(Duration::from_secs(wait.as_secs_f64().ceil() as u64));
            let rule = engine.rules.by_key(&released.group.rule).map_or(&released.group.rule, |rule| &rule.id);
            report.notes.push(format!("`{rule}` is shown as it would fire after {wait}, if no other event came"));
        }
    }
    report.await_flow(engine.store).await?;
    report.held = engine.store.held_events().await?;
    Ok(report)
}
