//! The work that went to an upstream OpenClaw. What it reports back names no cause, so the cause is worked out here.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use crate::event::{JobId, Lineage};

/// How long after its request a run's reports may still come.
const RUN_GRACE: Duration = Duration::from_secs(3);
/// How long after a wake or a run's summary the turn that reads it may still end.
const HEARTBEAT_GRACE: Duration = Duration::from_secs(300);
const FINGERPRINT_CHARACTERS: usize = 60;

/// What began a turn in the other agent, as far as its report says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trigger {
    Person,
    Heartbeat,
    Run,
    Unknown,
}

/// The runs and wakes that were forwarded lately, by job.
#[derive(Default)]
pub struct Forwarded(Mutex<HashMap<JobId, Entry>>);

struct Entry {
    lineage: Lineage,
    /// The start of a run's message; `None` for a wake.
    fingerprint: Option<String>,
    ended: Option<Instant>,
}

/// A request that is under way, until this is dropped.
pub struct InFlight<'a>(&'a Forwarded, JobId);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.0.lock().entry(self.1).and_modify(|entry| entry.ended = Some(Instant::now()));
    }
}

/// Without what the other side may trim, escape or wrap.
fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| character.is_alphanumeric())
}

impl Entry {
    fn is_within(&self, grace: Duration) -> bool {
        self.ended.is_none_or(|ended| ended.elapsed() < grace)
    }
}

impl Forwarded {
    pub fn begin(&self, job: JobId, lineage: &Lineage, run_message: Option<&str>) -> InFlight<'_> {
        let fingerprint = run_message.map(|message| letters(message).take(FINGERPRINT_CHARACTERS).collect());
        let mut entries = self.0.lock();
        entries.retain(|_, entry| entry.is_within(HEARTBEAT_GRACE));
        entries.insert(job, Entry { lineage: lineage.clone(), fingerprint, ended: None });
        InFlight(self, job)
    }

    /// Joins to a reported event's lineage the chains of the work that may have led to it.
    pub fn trace(&self, trigger: Trigger, payload: &Value, lineage: &mut Lineage) {
        let entries = self.0.lock();
        let may_be_cause = |entry: &&Entry| match (trigger, &entry.fingerprint) {
            (Trigger::Heartbeat, _) | (Trigger::Unknown, None) => entry.is_within(HEARTBEAT_GRACE),
            (Trigger::Run | Trigger::Unknown, Some(_)) => entry.is_within(RUN_GRACE),
            (Trigger::Person, _) | (Trigger::Run, None) => false,
        };
        let mut causes: Vec<_> = entries.values().filter(may_be_cause).collect();
        // Of runs that overlap, the one whose message the report quotes is the one.
        if causes.len() > 1 && trigger != Trigger::Heartbeat {
            let said: String = letters(&texts(payload)).collect();
            let is_quoted = |entry: &&Entry| {
                entry.fingerprint.as_ref().is_some_and(|start| !start.is_empty() && said.contains(start))
            };
            if causes.iter().any(is_quoted) {
                causes.retain(is_quoted);
            }
        }
        for cause in causes {
            lineage.absorb_rules(&cause.lineage);
        }
    }
}

fn texts(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(texts).collect(),
        Value::Object(fields) => fields.values().map(texts).collect(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::event::{EventId, Provenance};

    #[test]
    fn a_report_is_traced_to_the_work_that_can_have_caused_it() {
        let forwarded = Forwarded::default();
        let begin = |rule: &str, message| {
            forwarded.begin(
                JobId::fresh(),
                &Lineage::new(Provenance::OWNER).through(EventId::fresh(), &rule.into()),
                message,
            )
        };
        let _all =
            [begin("triage", Some("Sort this\nticket.")), begin("review", Some("Review it.")), begin("note", None)];
        let traced = |trigger, text: &str| {
            let mut lineage = Lineage::new(Provenance::OWNER);
            forwarded.trace(trigger, &json!({ "messages": [{ "content": text }] }), &mut lineage);
            Vec::from_iter(["triage", "review", "note"].into_iter().filter(|rule| lineage.includes(&(*rule).into())))
        };
        assert_eq!(traced(Trigger::Run, "Task: Hook\nSort this\nticket."), ["triage"]);
        assert_eq!(traced(Trigger::Run, "no quote"), ["triage", "review"]);
        assert_eq!(traced(Trigger::Heartbeat, "Review it."), ["triage", "review", "note"]);
        assert!(traced(Trigger::Person, "Review it.").is_empty());
    }
}
