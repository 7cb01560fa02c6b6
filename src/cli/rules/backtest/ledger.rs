//! Counts what the recorded events did, and what they do under the new rules.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::event::plan::Finding;
use crate::event::usage::Usage;
use crate::event::{Action, EventId, names};
use crate::pipeline::{Engine, Processed, ReleasedGroup};
use crate::rule::Rule;
use crate::store::{EventSummary, RecordedRun, TOO_FEW};

/// What a rule did, as recorded or with the new rules.
#[derive(Default, Serialize)]
pub struct Cost {
    pub matches: u64,
    pub runs: u64,
    pub tokens: u64,
    /// In dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Some of its runs have no price, so `cost` is not all.
    #[serde(skip)]
    pub unpriced: bool,
    /// The runs that have reported nothing, and their bytes, by model. They are estimated once all reports are in.
    #[serde(skip)]
    unreported: BTreeMap<String, (u64, u64)>,
}

impl Cost {
    fn add_usage(&mut self, usage: Usage) {
        self.tokens += usage.tokens();
        self.unpriced |= usage.nanodollars.is_none();
        self.add_dollars(usage.dollars());
    }

    fn add_dollars(&mut self, dollars: Option<f64>) {
        self.cost = self.cost.into_iter().chain(dollars).reduce(|sum, more| ((sum + more) * 1e9).round() / 1e9);
    }

    fn add_unreported(&mut self, model: &str, bytes: u64) {
        let (runs, all_bytes) = self.unreported.entry(model.into()).or_default();
        (self.runs, *runs, *all_bytes) = (self.runs + 1, *runs + 1, *all_bytes + bytes);
    }

    pub fn estimate(&mut self, engine: &Engine, rule: &str) {
        for (model, (runs, bytes)) in std::mem::take(&mut self.unreported) {
            self.add_usage(engine.predict(rule, &model, runs, Some(bytes)));
        }
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.add_dollars(other.cost);
        Self {
            matches: self.matches + other.matches,
            runs: self.runs + other.runs,
            tokens: self.tokens + other.tokens,
            unpriced: self.unpriced || other.unpriced,
            ..self
        }
    }
}

/// One rule, then and now.
#[derive(Default, Serialize)]
pub struct Comparison {
    pub before: Cost,
    pub after: Cost,
}

/// An event whose outcome differs.
#[derive(Serialize)]
pub struct Changed {
    pub id: EventId,
    pub time: Timestamp,
    pub event: String,
    pub before: String,
    pub after: String,
}

/// All that has been counted so far.
#[derive(Default)]
pub struct Ledger {
    pub rules: BTreeMap<String, Comparison>,
    pub events: u64,
    pub changed: u64,
    /// By the new rules' limits.
    pub dropped: u32,
    /// Flows that came to a step whose result the history does not have.
    pub unjudged_flows: usize,
    /// Events whose outcome rests on what the history does not have. They count as they were recorded.
    pub unjudged_events: usize,
    pub listed: Vec<Changed>,
}

impl Ledger {
    fn of(&mut self, rule: &str) -> &mut Comparison {
        self.rules.entry(rule.to_owned()).or_default()
    }

    fn add_runs(&mut self, engine: &Engine, Processed { plan, receipt, .. }: &Processed) {
        self.dropped += receipt.dropped();
        let is_stuck = plan.verdicts.iter().any(|it| it.emitted.is_none() && matches!(it.finding, Finding::Fault(_)));
        self.unjudged_flows += usize::from(plan.turn.is_some() && is_stuck);
        for (position, firing) in plan.firings.iter().enumerate() {
            if receipt.firings.get(position).is_none_or(|firing| !firing.is_duplicate && !firing.is_held()) {
                for action in &firing.actions {
                    if let Action::Agent(run) = action {
                        self.of(&firing.rule).after.add_unreported(engine.model_of(Some(run)), run.text_bytes());
                    }
                }
            }
        }
    }

    pub fn add_released(&mut self, engine: &Engine, released: &[ReleasedGroup]) {
        for ReleasedGroup { group, outcome, processed } in released {
            if *outcome == crate::store::ReleaseOutcome::Dropped {
                self.dropped += group.events;
            }
            let Some(processed) = processed else { continue };
            self.add_runs(engine, processed);
            if [names::SCHEDULE, names::ABSENT].contains(&processed.event.name.as_str())
                && processed.plan.turn.is_none()
            {
                processed.plan.firings.iter().for_each(|firing| self.of(&firing.rule).after.matches += 1);
            }
        }
    }

    /// Counts what it did then, on one side of the comparison.
    pub fn add_recorded(
        &mut self,
        engine: &Engine,
        (summary, runs): (&EventSummary, &[RecordedRun]),
        side: fn(&mut Comparison) -> &mut Cost,
    ) {
        summary.rules.iter().for_each(|rule| side(self.of(rule)).matches += 1);
        for RecordedRun { rule, bytes, reported } in runs {
            let cost = side(self.of(rule));
            let Some((model, usage)) = reported else {
                cost.add_unreported(engine.model_of(None), *bytes);
                continue;
            };
            // A run that has failed names no model.
            let model = if model.is_empty() { engine.model_of(None) } else { model };
            cost.runs += 1;
            cost.add_usage(usage.priced(engine.snapshot.models.price_of(model)));
            engine.forecast.iter().for_each(|forecast| forecast.learn(rule, model, *bytes, *usage));
        }
    }

    pub fn add_unjudged(&mut self, engine: &Engine, recorded: (&EventSummary, &[RecordedRun])) {
        self.unjudged_events += 1;
        self.add_recorded(engine, recorded, |costs| &mut costs.after);
    }

    pub fn add_after(
        &mut self,
        engine: &Engine,
        (then, runs): (EventSummary, &[RecordedRun]),
        now: &Processed,
        most_listed: usize,
    ) {
        let (matched, outcome) = (now.plan.matched_rules(), now.outcome().into());
        // Whether a match was held, and what became of it, shows in the runs.
        fn settled(outcome: &str) -> &str {
            if matches!(outcome, "held" | "dropped") { "fired" } else { outcome }
        }
        // A chat message is answered whatever the rules say.
        let is_chat = then.name == "message:received";
        // What it does to a flow is known only later.
        let is_for_flow =
            !now.plan.signals.is_empty() && then.outcome == "fired" && matches!(outcome, "unmatched" | "ignored");
        // Whether a threshold is reached is known only later.
        let is_counted = outcome == "held" && then.reason.as_deref() == Some(TOO_FEW);
        let is_same = (is_chat || is_for_flow || is_counted || settled(&then.outcome) == settled(outcome))
            && then.rules.iter().eq(matched.iter());
        // The history has a gate's event as the gate left it, and has nothing of what a script or a `consult` fetched.
        let was_changed = |id: &String| engine.rules.rule(id).is_some_and(Rule::changes_payload);
        let is_unknown = names::is_awaited(&then.name) && then.rules.iter().any(was_changed)
            || !now.script_log.notes.is_empty()
            || !now.script_log.refused.is_empty()
                && (now.plan.faults().next().is_some() || then.rules.iter().eq(matched.iter()));
        if is_unknown && !is_same {
            return self.add_unjudged(engine, (&then, runs));
        }
        matched.iter().for_each(|rule| self.of(rule).after.matches += 1);
        self.add_runs(engine, now);
        if is_same {
            return;
        }
        self.changed += 1;
        if self.listed.len() < most_listed {
            let told = |outcome: &str, rules: String| format!("{outcome} {rules}").trim_end().to_owned();
            let before = told(&then.outcome, then.rules.join(", "));
            let after = told(outcome, Vec::from_iter(matched).join(", "));
            let event = then.path.map_or(then.name, |path| format!("/{path}"));
            self.listed.push(Changed { id: then.id, time: then.time, event, before, after });
        }
    }
}
