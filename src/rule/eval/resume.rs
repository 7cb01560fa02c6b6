//! Goes on with a firing that was put off. Like evaluation, it is pure.

use std::sync::Arc;

use super::batch::MessageRoom;
use super::fire::Progress;
use super::{Evaluation, Subject};
use crate::event::call::CallResults;
use crate::event::frame::Frame;
use crate::event::{Event, Plan};
use crate::lang::Scope;
use crate::rule::{Rule, RuleSet};

/// The latest event speaks for all, so it takes on the lineage of all.
pub fn joined(frames: &[Frame], rule: &str) -> Option<Event> {
    let mut event = frames.last()?.event.clone();
    for Frame { event: member, bindings, .. } in frames {
        event.lineage.absorb(&member.lineage);
        bindings.recalled.iter().for_each(|recalled| event.lineage.provenance.absorb(recalled));
        if bindings.overrides.is_some() {
            event.lineage.provenance.absorb_output_of(rule);
        }
    }
    Some(event)
}

pub fn scope_of<'a>(Frame { event, payload, bindings, .. }: &'a Frame, rule: &'a Rule) -> Scope<'a> {
    let is_transformed = bindings.overrides.is_some();
    Scope { vars: Arc::new(bindings.vars.clone()), is_transformed, ..Scope::new(event, payload, &rule.timezone) }
}

impl RuleSet {
    /// The plan for a group of held events, oldest first.
    pub fn resume(&self, rule: &Rule, frames: &[Frame], results: &CallResults, room: MessageRoom) -> Plan {
        let mut evaluation = Evaluation { room, ..Evaluation::new(self, results) };
        let Some((latest, event)) = frames.last().zip(joined(frames, &rule.id)) else { return evaluation.plan };
        let batch: Vec<Scope> = frames.iter().map(|frame| scope_of(frame, rule)).collect();
        let (subject, scope) =
            (Subject::new(&event, None), Scope { event: &event, batch: &batch, ..scope_of(latest, rule) });
        let (item, overrides) = (latest.item.clone(), latest.bindings.overrides.as_ref());
        let fired = evaluation.act(rule, &subject, &scope, item, overrides, Progress::Released);
        evaluation.plan.rejection = evaluation.record(rule, &subject, None, fired.map(|()| None)).err();
        evaluation.plan
    }

    /// The plan for a clock of `absent` that has run out. The frame's event stands for the silence.
    pub fn fire_absent(&self, rule: &Rule, frame: &Frame, results: &CallResults) -> Plan {
        let (mut evaluation, subject) = (Evaluation::new(self, results), Subject::new(&frame.event, None));
        let fired = evaluation.fire(rule, &subject, &scope_of(frame, rule), None);
        drop(evaluation.record(rule, &subject, None, fired.map(|()| None)));
        evaluation.plan
    }
}
