//! Goes on with a firing that was put off. Like evaluation, it is pure.

use std::sync::Arc;

use super::batch::MessageRoom;
use super::fire::Progress;
use super::{Evaluation, Subject};
use crate::event::Plan;
use crate::event::call::CallResults;
use crate::event::frame::{Continuation, Frame};
use crate::lang::Scope;
use crate::rule::{Rule, RuleSet};

impl RuleSet {
    /// The plan for the steps of `rule` that `at` still has before it.
    pub fn resume<'a>(&self, rule: &'a Rule, at: &'a Continuation, results: &CallResults, room: MessageRoom) -> Plan {
        let mut evaluation = Evaluation { room, ..Evaluation::new(self, results) };
        let Some(latest) = at.frames.last() else { return evaluation.plan };
        // The latest speaks for all, so it takes on the lineage of all.
        let mut event = latest.event.clone();
        for frame in &at.frames {
            event.lineage.absorb(&frame.event.lineage);
            if frame.bindings.overrides.is_some() {
                event.lineage.provenance.absorb_output_of(&rule.id);
            }
        }
        let scope = |Frame { event, payload, bindings, .. }: &'a Frame| Scope {
            vars: Arc::new(bindings.vars.clone()),
            ..Scope::new(event, payload, &rule.timezone)
        };
        let batch: Vec<Scope> = at.frames.iter().map(scope).collect();
        let (subject, scope) = (Subject::new(&event, None), Scope { event: &event, batch: &batch, ..scope(latest) });
        let (item, overrides) = (latest.item.clone(), latest.bindings.overrides.as_ref());
        let fired = evaluation.act(rule, &subject, &scope, item, overrides, Progress::ResumedAt(at.next));
        evaluation.plan.rejection = evaluation.record(rule, &subject, None, fired.map(|()| None)).err();
        evaluation.plan
    }
}
