//! Compiles a rule's `steps`, `cancelOn` and `singleton`.

use std::collections::HashMap;

use super::reads::{Earlier, ResultShape};
use super::rule::{Compiler, with_retry};
use crate::diag::{Diagnostic, Span};
use crate::document::{List, Node, Spanned};
use crate::event::names;
use crate::event::plan::Pacing;
use crate::pattern;
use crate::rule::Flow;
use crate::rule::actions::{ActionSpec, ActionTemplate};
use crate::rule::spec::{OnError, SingletonSpec};
use crate::rule::step::{FlowSettings, Step, StepSpec};
use crate::rule::storm::Storm;
use crate::rule::target::Target;

const MAX_STEPS: usize = 100;
/// For a step whose failure the flow goes on from, or that a sender waits for.
const QUICK_ATTEMPTS: u32 = 3;

impl Compiler<'_> {
    pub fn steps(
        &mut self,
        written: Spanned<List<StepSpec>>,
        events: &[String],
        pacing: Pacing,
        storm: &Storm,
    ) -> Vec<Step> {
        let (specs, span) = (written.value.0, written.span);
        if !(1..=MAX_STEPS).contains(&specs.len()) {
            self.problems.error_at(&span, "bad-value", format!("a flow has from 1 to {MAX_STEPS} steps"));
        }
        if names::has_awaited(events) {
            let problem = Diagnostic::error(
                "wrong-event",
                "a gate, or another event that its source waits for, cannot have `steps`",
            );
            self.problems.push(problem.at(&span).help("use `actions`, and `emit` an event for a flow"));
        }
        self.is_public = specs.iter().any(|spec| matches!(spec.action.value, ActionSpec::Github(_)));
        let last_response = specs.iter().rposition(|spec| matches!(spec.action.value, ActionSpec::Respond(_)));
        let all_ids = specs.iter().filter_map(|spec| Some(spec.keys.id.as_ref()?.value.clone())).collect();
        let digests: Vec<_> = specs.iter().map(|spec| spec.digest.clone()).collect();
        self.earlier = Some(Earlier { all_ids, ..Earlier::default() });
        let (mut steps, mut counts, mut has_read_batch) = (Vec::new(), HashMap::new(), false);
        for (position, StepSpec { keys, action, digest }) in specs.into_iter().take(MAX_STEPS).enumerate() {
            let span = action.span.clone();
            let compiled = self.step(&keys.when, action, events);
            // Once a step has read them all, the later ones go by its result.
            has_read_batch |= self.reads_batch;
            if !has_read_batch && let Some(step) = &compiled {
                self.check_batch_is_read(storm, step, &span, None);
            }
            let shape = compiled.as_ref().map_or(ResultShape::Any, |step| self.shape_of(&step.action));
            if let Some(id) = &keys.id {
                self.name_step(id, shape);
            }
            let Some(step) = compiled else { continue };
            if matches!(step.action, ActionTemplate::Script(_)) {
                self.earlier.iter_mut().for_each(Earlier::hand_over);
            }
            // Equal steps are told apart by their order, as long as there are as many.
            let (nth, of) =
                (counts.entry(digest.clone()).or_insert(0), digests.iter().filter(|it| **it == digest).count());
            *nth += 1;
            let id = keys.id.map(|id| id.value);
            let is_tolerant = keys.on_error == Some(OnError::Continue);
            let is_quick = is_tolerant || last_response.is_some_and(|response| position < response);
            // A failed program or script is not run again unless that is asked for.
            let is_retried = !matches!(step.name, "exec" | "js") || step.action.is_repeatable_program();
            let usual =
                Pacing { attempts: pacing.attempts.or((is_quick && is_retried).then_some(QUICK_ATTEMPTS)), ..pacing };
            let in_flow = FlowSettings {
                key: id.clone().unwrap_or(format!("{digest} {nth}/{of}")),
                id,
                is_tolerant,
                is_read: false,
                pacing: Pacing {
                    max_age_ms: keys.max_age.map(|age| age.millis()).or(usual.max_age_ms),
                    ..with_retry(if keys.retry.is_some() { pacing } else { usual }, keys.retry)
                },
                repeat: keys.repeat,
            };
            steps.push(Step { in_flow, ..step });
        }
        let read = self.earlier.take().unwrap_or_default().read;
        for step in &mut steps {
            step.in_flow.is_read = step.in_flow.id.as_ref().is_some_and(|id| read.contains(id));
        }
        steps
    }

    fn name_step(&mut self, id: &Spanned<String>, shape: ResultShape) {
        if !pattern!(r"^[A-Za-z_][A-Za-z0-9_]*$").is_match(id) {
            let problem = Diagnostic::error("bad-value", format!("`{}` cannot be a step's id", **id)).at(&id.span);
            self.problems.push(problem.help("use letters, digits and `_`, so that Rhai can read it"));
        }
        if self.earlier.as_mut().and_then(|earlier| earlier.shapes.insert(id.value.clone(), shape)).is_some() {
            self.problems.error_at(&id.span, "repeated-id", format!("two steps have the id `{}`", **id));
        }
    }

    fn shape_of(&self, action: &ActionTemplate) -> ResultShape {
        match action {
            ActionTemplate::Agent(_) if self.context.policy.has_upstream => ResultShape::Upstreams,
            ActionTemplate::Agent(run) => run.fixed.form.clone().map_or(ResultShape::Text, ResultShape::Form),
            ActionTemplate::Job(job) if matches!(job.target(), Target::Program(_)) => ResultShape::Text,
            ActionTemplate::Question(question) if !question.choices.is_empty() => {
                ResultShape::Choice(question.choices.clone())
            }
            ActionTemplate::Question(_) => ResultShape::Boolean,
            _ => ResultShape::Any,
        }
    }

    /// Call once the steps are compiled.
    pub fn flow(&mut self, cancel_on: Option<Node>, singleton: Option<Spanned<SingletonSpec>>) -> Flow {
        let matches = cancel_on.iter().flat_map(Node::one_or_many);
        let cancel_on = matches.filter_map(|written| self.listener(written, true)).collect();
        let singleton = singleton.map(|spec| (self.optional_word(&spec.key), spec.mode.unwrap_or_default()));
        let names = self.listeners.iter().filter_map(|rule| Some(rule.listening.as_ref()?.name().rsplit_once('-')?.1));
        Flow { cancel_on, singleton, listeners: names.collect() }
    }

    /// For a key or an action that only a flow can have.
    pub fn refuse_outside_flow(&mut self, what: &str, span: &Span) {
        let problem = Diagnostic::error("not-a-flow", format!("`{what}` works only in a rule with `steps`"));
        self.problems.push(problem.at(span).help("write `steps` in place of `actions`"));
    }
}
