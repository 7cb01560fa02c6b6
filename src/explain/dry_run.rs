//! One event through the pipeline, on a store that no worker reads.

use std::time::Duration;

use super::Report;
use crate::event::Event;
use crate::lang::value::text;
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
    report.pass_gates(engine).await?;
    report.held = engine.store.held_events().await?;
    Ok(report)
}

impl Report {
    /// Adds to each message what the gates on `message_sending` would make of it. Its job is made all the same.
    pub async fn pass_gates(&mut self, engine: Engine<'_>) -> store::Result<()> {
        let mut notes = indexmap::IndexSet::new();
        for action in &mut self.actions {
            let Some(event) = action.sending.take() else { continue };
            let Some(gated) = engine.pass_gates(*event).await? else { continue };
            self.gates.extend(gated.plan.firings.into_iter().map(|firing| firing.rule));
            self.steps.extend(gated.plan.taken);
            notes.extend(gated.script_log.notes);
            let Some(decision) = gated.plan.decision else { continue };
            let content = text(&decision.payload["content"]);
            let stopped = decision.denial.map(|denial| denial.to_string());
            if let Some(why) = stopped.or(content.trim().is_empty().then(|| "a gate leaves nothing of it".into())) {
                notes.insert(format!("the message of `{}` would not be sent: {why}", action.rule));
                action.fields.insert("notSent".into(), why.into());
            } else if !decision.changed_by.is_empty() && action.fields.get("text").is_some_and(|own| *own != *content) {
                notes.insert(format!("a gate would change the message of `{}`", action.rule));
                action.fields.insert("sentAs".into(), content.into());
            }
        }
        self.notes.extend(notes.iter().cloned());
        self.script_log.notes.extend(notes);
        Ok(())
    }
}
