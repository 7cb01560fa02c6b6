//! Event in, plan out. No clock, no store, no I/O.

mod batch;
mod command_line;
pub mod direct;
mod fire;
mod flow;
mod gate;
mod resume;
mod size;
mod unreached;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};

use self::size::{MAX_FIRINGS, Size};
use super::matcher::{Stage, miss};
use super::{ForEach, Rule, RuleSet, WithoutList};
use crate::event::call::{CallKey, CallResult, CallResults, ExternalCall};
use crate::event::plan::{Fault, Finding, Firing, Item, Miss, Verdict};
use crate::event::{Action, Event, Plan, names};
use crate::lang::Scope;
use crate::lang::condition::Captures;
use crate::lang::value::abbreviated;

/// How many rules may follow one another, through `emit` and job events.
const MAX_CHAIN: usize = 8;

/// Beyond so many verdicts, misses are not noted. The history keeps far fewer.
const MAX_VERDICTS: usize = 100_000;

impl RuleSet {
    pub fn evaluate(&self, event: &Event) -> Plan {
        self.evaluate_with(event, &CallResults::new(), true)
    }

    /// With the results of the calls of an earlier pass. Without `may_skip` it tries every rule that hears the
    /// event: the same firings, more slowly, and with a verdict for each.
    pub fn evaluate_with(&self, event: &Event, results: &CallResults, may_skip: bool) -> Plan {
        if let Some(plan) = direct::plan(event, &self.policy) {
            return plan;
        }
        let size = Size { payload_weight: event.payload.weight(), ..Size::default() };
        let mut evaluation = Evaluation { may_skip, size, ..Evaluation::new(self, results) };
        if names::is_awaited(&event.name) {
            evaluation.decide(event);
            join_siblings(event, &mut evaluation.plan);
            return evaluation.plan;
        }
        evaluation.dispatch(event, None);
        // Refused whole, or a sender would be told 200 for the few items that fitted.
        let (too_large, mut plan) = (evaluation.excess(), evaluation.plan);
        // A fault turns the sender away only when no rule has work. Bad items do not, as long as there is a good one.
        let has_no_work = event.request.is_some() && !plan.has_work();
        let counted =
            plan.faults().filter(|(verdict, _)| has_no_work && (verdict.item.is_none() || plan.firings.is_empty()));
        let worst = counted.min_by_key(|(_, fault)| matches!(fault, Fault::Refused(_)));
        plan.rejection = too_large.or(worst.map(|(verdict, fault)| named(&verdict.rule, fault)));
        if plan.rejection.is_some() {
            plan.undo();
        }
        join_siblings(event, &mut plan);
        plan
    }
}

/// Rules whose work brings the same kind of event again count as one chain. Otherwise each would answer the work of
/// all the others, in every order.
fn join_siblings(event: &Event, plan: &mut Plan) {
    let recurs = |action: &Action| match action {
        Action::Send(_) => names::is_about_sending(&event.name),
        other => matches!(other, Action::Agent(_) | Action::Wake(_)),
    };
    let is_sibling = |firing: &Firing| event.request.is_none() && firing.actions.iter().any(recurs);
    let keys: BTreeSet<_> =
        plan.firings.iter().filter(|firing| is_sibling(firing)).map(|firing| firing.key.clone()).collect();
    for firing in plan.firings.iter_mut().filter(|firing| is_sibling(firing)) {
        firing.lineage.merged.extend(keys.iter().filter(|key| **key != firing.key).cloned());
    }
}

/// The fault, with its rule in front.
fn named(rule: &str, fault: &Fault) -> Fault {
    match fault {
        Fault::Refused(why) => Fault::Refused(format!("rule `{rule}`: {why}")),
        Fault::Error(why) => Fault::Error(format!("rule `{rule}`: {why}")),
    }
}

/// One pass over the rules.
pub(super) struct Evaluation<'a> {
    pub rules: &'a RuleSet,
    results: &'a CallResults,
    pub plan: Plan,
    room: batch::MessageRoom<'a>,
    /// Whether rules that the index rules out go untried, and so unexplained.
    pub may_skip: bool,
    size: Size,
}

/// One event on its way down the rules.
pub(super) struct Subject<'a> {
    pub event: &'a Event,
    pub emitted: Option<usize>,
    /// The payload without the list items that earlier rules own, or with a gate's changes.
    pub payload: Arc<Value>,
    /// For each such list, the original positions of the items left.
    positions: HashMap<Arc<str>, Vec<usize>>,
}

impl<'a> Subject<'a> {
    pub fn new(event: &'a Event, emitted: Option<usize>) -> Self {
        Self { event, emitted, payload: event.payload.view().clone(), positions: HashMap::new() }
    }
}

/// The fault of a rule that needs a job's output, to match or to act, when that was not kept.
fn lost_output(rule: &Rule, subject: &Subject, miss: Option<&Miss>) -> Option<Fault> {
    let why = subject.payload["result"]["lost"].as_str().filter(|_| subject.event.name == names::JOB_DONE)?;
    let is_needed = match miss {
        Some(miss) => miss.field.contains("output") || miss.wanted.to_string().contains("output"),
        None => rule.selection.names_field(&["output"]) || rule.selection.names_field(&["result", "output"]),
    };
    is_needed.then(|| Fault::Error(format!("it reads the job's `output`, which was not kept: {why}")))
}

/// Why a rule must not start more work from this event.
pub(super) fn chain_end(rule: &Rule, event: &Event) -> Option<String> {
    if event.lineage.includes(&rule.key) {
        return Some("the event comes from this rule's own work".to_owned());
    }
    (event.lineage.rules.len() >= MAX_CHAIN).then(|| format!("a chain ends after {MAX_CHAIN} rules"))
}

impl<'a> Evaluation<'a> {
    pub fn new(rules: &'a RuleSet, results: &'a CallResults) -> Self {
        Self { rules, results, plan: Plan::default(), room: &|_| usize::MAX, may_skip: true, size: Size::default() }
    }

    pub fn dispatch(&mut self, event: &Event, emitted: Option<usize>) {
        let mut subject = Subject::new(event, emitted);
        let candidates = self.rules.index.candidates(&self.rules.rules, event, self.may_skip);
        // The listeners of flows come last, and see every event whichever rule takes it.
        let (rules, listeners) = candidates.split_at(candidates.partition_point(|rule| rule.listening.is_none()));
        for listener in listeners {
            let tried = self.plan.verdicts.len();
            drop(self.try_rule(listener, &mut Subject::new(event, emitted)));
            let own = self.plan.verdicts.split_off(tried);
            self.plan.verdicts.extend(own.into_iter().filter(|verdict| matches!(verdict.finding, Finding::Fault(_))));
        }
        for rule in rules {
            // A rule that errs keeps what it may have matched, so that it never falls to another.
            if !self.passes_over(rule, &subject)
                && self.try_rule(rule, &mut subject) != Ok(false)
                && event.request.is_some()
            {
                self.plan.is_owned = true;
                if !rule.continues {
                    break;
                }
            }
        }
    }

    pub fn passes_over(&mut self, rule: &Rule, subject: &Subject) -> bool {
        let Some(why) = chain_end(rule, subject.event) else { return false };
        if !subject.event.lineage.includes(&rule.key) {
            let mut scope = Scope::new(subject.event, &subject.payload, &rule.timezone);
            if rule.for_each.is_some() || matches!(self.test(rule, &mut scope, Captures::new()), Ok(None)) {
                self.plan.cut_off.push(rule.id.clone());
            }
        }
        self.note(rule, subject, None, Finding::Skipped(why));
        true
    }

    /// The result from an earlier pass; without one, the call is added to the plan.
    pub fn ask(&mut self, key: CallKey, call: impl FnOnce() -> ExternalCall) -> Option<CallResult> {
        let answer = self.results.get(&key).cloned();
        if answer.is_none() {
            self.plan.calls.push((key, call()));
        }
        answer
    }

    pub fn note(&mut self, rule: &Rule, subject: &Subject, item: Option<usize>, finding: Finding) {
        if self.plan.verdicts.len() < MAX_VERDICTS || !matches!(finding, Finding::NoMatch(_)) {
            self.plan.verdicts.push(Verdict { rule: rule.id.clone(), item, emitted: subject.emitted, finding });
        }
    }

    pub fn note_taken(&mut self, rule: &Rule, position: usize) {
        if rule.steps.get(position).is_some_and(|step| !step.when.0.is_empty())
            && self.plan.taken.last().is_none_or(|last| (&last.0, last.1) != (&rule.id, position))
        {
            self.plan.taken.push((rule.id.clone(), position));
        }
    }

    /// Whether the rule took all of the event.
    pub fn try_rule(&mut self, rule: &Rule, subject: &mut Subject) -> Result<bool, Fault> {
        let mut captures = Captures::new();
        let scope = Scope::new(subject.event, &subject.payload, &rule.timezone);
        let library = &self.rules.library;
        let envelope = rule.matcher.test_request(Stage::Envelope, &scope, library, &mut captures);
        if !matches!(envelope, Ok(None)) {
            return self.record(rule, subject, None, envelope.map_err(Fault::Error));
        }
        let Some(for_each) = &rule.for_each else { return self.try_once(rule, subject, None, captures) };
        let list = for_each.path.get(&subject.payload);
        let length = list.as_deref().and_then(Value::as_array).map(Vec::len);
        match (length, for_each.without_list) {
            (Some(length), _) if length > MAX_FIRINGS => {
                let fault = Fault::Refused(format!("`forEach` takes at most {MAX_FIRINGS} items"));
                self.record(rule, subject, None, Err(fault))
            }
            (Some(1..), _) => Ok(self.try_items(rule, for_each, subject, &captures)),
            (None, _) if list.as_deref().is_some_and(|field| subject.event.payload.is_lone_item(field)) => {
                self.try_once(rule, subject, None, captures)
            }
            (None, WithoutList::RunOnce) => self.try_once(rule, subject, None, captures),
            _ => {
                let field = format!("payload.{}", for_each.written);
                let no_items =
                    miss(field.trim_end_matches('.'), json!("a list with items"), list.as_deref().map(abbreviated));
                let is_its_kind = for_each.without_list != WithoutList::Miss
                    && rule.matcher.last_stage() < Stage::Script
                    && matches!(rule.matcher.test_request(Stage::Payload, &scope, library, &mut captures), Ok(None));
                self.note(rule, subject, None, Finding::NoMatch(no_items));
                Ok(is_its_kind)
            }
        }
    }

    /// Swaps each item into one copy of the payload, so that the work grows with the list and not with its square.
    fn try_items(&mut self, rule: &Rule, for_each: &ForEach, subject: &mut Subject, captures: &Captures) -> bool {
        let swap = |subject: &mut Subject, items: Vec<Value>| {
            let list = for_each.path.get_mut(Arc::make_mut(&mut subject.payload)).and_then(Value::as_array_mut);
            list.map(|list| std::mem::replace(list, items)).unwrap_or_default()
        };
        let takes_items = subject.event.request.is_some() && !rule.continues;
        let items = swap(subject, Vec::new());
        let positions = subject.positions.remove(&for_each.written).unwrap_or_else(|| (0..items.len()).collect());
        let (mut rest, mut rest_positions) = (Vec::new(), Vec::new());
        for (item, index) in items.into_iter().zip(positions) {
            // The event is refused, and a fault for each further item would only add to its size.
            if self.excess().is_some() && !names::is_awaited(&subject.event.name) {
                break;
            }
            swap(subject, vec![item]);
            let item = Some(Item { field: for_each.written.clone(), index });
            // A bad item is recorded, and is not handed on as if it had not matched.
            let matched = self.try_once(rule, subject, item, captures.clone()).unwrap_or_else(|fault| {
                self.fail(rule, subject.event, &fault);
                true
            });
            if !(matched && takes_items) {
                rest.append(&mut swap(subject, Vec::new()));
                rest_positions.push(index);
            }
        }
        let took_all = rest.is_empty();
        swap(subject, rest);
        subject.positions.insert(for_each.written.clone(), rest_positions);
        took_all
    }

    fn try_once(
        &mut self,
        rule: &Rule,
        subject: &Subject,
        item: Option<Item>,
        captures: Captures,
    ) -> Result<bool, Fault> {
        let mut scope = Scope::new(subject.event, &subject.payload, &rule.timezone);
        crate::lang::memory::forget_reads();
        let index = item.as_ref().map(|item| item.index);
        let (firings, emitted) = (self.plan.firings.len(), self.plan.emitted.len());
        let outcome = match self.test(rule, &mut scope, captures) {
            Ok(miss) if let Some(fault) = lost_output(rule, subject, miss.as_ref()) => Err(fault),
            Ok(None) if let Some(listening) = &rule.listening => {
                let (is_cancel, emitted) = (listening.is_cancel, subject.emitted);
                let signal = |key| crate::event::flow::Signal { key, is_cancel, emitted, item: item.clone() };
                self.plan.signals.extend(listening.keys(&scope).into_iter().map(signal));
                self.excess().map_or(Ok(None), Err)
            }
            Ok(None) => self.fire(rule, subject, &scope, item).map(|()| None),
            other => other.map_err(Fault::Error),
        };
        if outcome.is_err() {
            self.plan.firings.truncate(firings);
            self.plan.emitted[emitted..].iter_mut().for_each(|undone| undone.by = None);
        }
        self.record(rule, subject, index, outcome)
    }

    pub fn record(
        &mut self,
        rule: &Rule,
        subject: &Subject,
        item: Option<usize>,
        outcome: Result<Option<Miss>, Fault>,
    ) -> Result<bool, Fault> {
        let (finding, result) = match outcome {
            Ok(None) => (Finding::Fired, Ok(true)),
            Ok(Some(miss)) => (Finding::NoMatch(miss), Ok(false)),
            Err(fault) => (Finding::Fault(fault.clone()), Err(fault)),
        };
        self.note(rule, subject, item, finding);
        result
    }

    pub fn test(&self, rule: &Rule, scope: &mut Scope, mut captures: Captures) -> Result<Option<Miss>, String> {
        let library = &self.rules.library;
        if let Some(miss) = rule.matcher.test_request(Stage::Payload, scope, library, &mut captures)? {
            return Ok(Some(miss));
        }
        captures.drain(..).for_each(|(name, value)| scope.set_var(&name, value));
        for (name, expression) in &rule.vars {
            let value = library.evaluate(expression, scope).map_err(|why| format!("`vars.{name}` failed: {why}"))?;
            scope.set_var(name, value);
        }
        let miss = rule.matcher.test_request(Stage::Script, scope, library, &mut captures)?;
        captures.into_iter().for_each(|(name, value)| scope.set_var(&name, value));
        Ok(miss)
    }
}
