//! A flow's turn: it settles the step that is under way, and goes on to the next that must be waited for.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resume::{joined, scope_of};
use super::{Evaluation, Subject};
use crate::event::call::CallResults;
use crate::event::flow::{Awaited, FlowPosition, FlowStart, FlowState, FlowTurn, News, StepError, StepRecord};
use crate::event::plan::{Fault, Finding, Firing, Response, StepPart};
use crate::event::{Action, Event, Plan, Provenance};
use crate::lang::{Scope, memory};
use crate::rule::actions::{ActionTemplate, Effect};
use crate::rule::render::Renderer;
use crate::rule::step::Step;
use crate::rule::{Flow, Rule, RuleSet};

impl Flow {
    pub(super) fn start(&self, rule: &Rule, renderer: &mut Renderer) -> Result<FlowStart, Fault> {
        let singleton = self.singleton.as_ref().map(|(key, mode)| {
            let empty = || Fault::Refused("the `singleton` key has an empty placeholder".into());
            Ok((format!("{} {}", rule.id, renderer.key(key.as_ref())?.ok_or_else(empty)?), *mode))
        });
        let (singleton, cancel_keys) = (singleton.transpose()?, self.cancel_keys(renderer)?);
        let (bindings, listeners) = (renderer.bindings(), self.listeners.clone());
        Ok(FlowStart { bindings, singleton, cancel_keys, listeners, progress: Default::default() })
    }

    fn cancel_keys(&self, renderer: &mut Renderer) -> Result<Vec<String>, Fault> {
        self.cancel_on.iter().map(|listener| Ok(listener.render(renderer)?.0)).collect()
    }
}

impl RuleSet {
    /// The plan for the flow's next turn under its rule as it is now. Like evaluation, it is pure.
    pub fn advance(&self, id: &str, at: &FlowPosition, results: &CallResults) -> Plan {
        let turn = FlowTurn {
            state: FlowState::Running,
            progress: at.progress.clone(),
            error: None,
            has_new_job: false,
            is_tolerant: false,
            results: None,
            dismissed: None,
            unasked: None,
            cancel_keys: None,
        };
        let Some((rule, event)) = self.rule(id).filter(|rule| rule.flow.is_some()).zip(joined(&at.frames, id)) else {
            let error = Some("its rule is gone, or has no `steps` any more".into());
            return Plan { turn: Some(FlowTurn { state: FlowState::Dead, error, ..turn }), ..Plan::default() };
        };
        let mut firing = Firing::new(rule.id.clone(), rule.key.clone(), at.lineage.clone());
        firing.item = at.frames.last().and_then(|frame| frame.item.clone());
        at.progress.learnt.iter().for_each(|learnt| firing.lineage.provenance.absorb(learnt));
        let mut evaluation = Evaluation::new(self, results);
        evaluation.plan.firings.push(firing);
        memory::forget_reads();
        let (event, results) = (Event { time: at.now, ..event }, Arc::new(at.results.clone().into()));
        let mut run = Run { evaluation, rule, at, event: &event, results, turn };
        let ended = run.go();
        let Run { evaluation: Evaluation { mut plan, .. }, mut turn, .. } = run;
        (turn.state, turn.error) = ended.map_or_else(|why| (FlowState::Dead, Some(why)), |state| (state, None));
        turn.progress.learnt =
            Some(plan.firings[0].lineage.provenance.clone()).filter(|it| *it != at.lineage.provenance);
        plan.turn = Some(turn);
        plan
    }
}

/// A first step that changes the memory commits with the event, so that the rule's `when` and it are one.
pub fn opening_change(rule: &Rule, start: &mut FlowStart, renderer: &mut Renderer) -> Option<(StepPart, Effect)> {
    let is_plain = |step: &&Step| matches!(step.action, ActionTemplate::Memory(_)) && step.when.0.is_empty();
    let step = rule.steps.first().filter(is_plain).filter(|_| !rule.storm.is_on())?;
    // A fault is left for the flow to meet.
    let Ok(Effect::Memory(change)) = step.action.render(renderer) else { return None };
    let (awaits, fields) = (Some(Awaited::Memory), json!({ "key": change.key }));
    start.progress.steps.push(StepRecord { awaits, fields, ..new_record(rule, 0, 1, renderer.scope.time) });
    Some((StepPart { step: 0, members: 0..1 }, Effect::Memory(change)))
}

fn new_record(rule: &Rule, position: usize, rounds: u32, began: jiff::Timestamp) -> StepRecord {
    let Step { name, in_flow, .. } = &rule.steps[position];
    let (key, id, place) = (in_flow.key.clone(), in_flow.id.clone(), (position, rule.steps.len()));
    StepRecord { key, id, action: (*name).into(), place, rounds, began, ..StepRecord::default() }
}

/// Whether the step, as it is now, could have got this answer.
fn takes_answer(step: &Step, answer: &Value) -> bool {
    let ActionTemplate::Question(question) = &step.action else { return true };
    answer.as_str().map_or(question.choices.is_empty(), |answer| question.choices.iter().any(|it| it == answer))
}

fn is_record_of(record: &StepRecord, step: &Step) -> bool {
    record.key == step.in_flow.key && record.action == step.name
}

fn has_reached(at: &FlowPosition, step: &Step) -> bool {
    at.progress.steps.iter().any(|record| is_record_of(record, step))
}

/// A step has one result, so it cannot be split by recipient as an action is.
fn check_recipients(step: &Step, renderer: &mut Renderer) -> Result<(), Fault> {
    let members = 0..renderer.scope.batch.len();
    let destinations =
        Vec::from_iter(members.filter_map(|member| renderer.destination_of(member, &|it| step.action.render(it))));
    if destinations.iter().any(|destination| Some(destination) != destinations.first()) {
        return Err(Fault::Error(
            "its events are for different recipients: put the recipient in the `key` that gathers them".into(),
        ));
    }
    Ok(())
}

/// One turn under way. Its own firing is the plan's first.
struct Run<'a> {
    evaluation: Evaluation<'a>,
    rule: &'a Rule,
    at: &'a FlowPosition,
    event: &'a Event,
    results: Arc<Value>,
    turn: FlowTurn,
}

/// Whether a step is over, or else the flow's state meanwhile. An error kills the flow.
type Stepped = Result<Option<FlowState>, String>;

impl Run<'_> {
    fn go(&mut self) -> Result<FlowState, String> {
        let (rule, at) = (self.rule, self.at);
        if let Some(why) = &rule.broken {
            return Err(format!("its rule cannot run: {why}"));
        }
        if let Some(flow) = rule.flow.as_ref().filter(|_| at.has_stale_keys) {
            self.turn.cancel_keys =
                Some(self.render(|renderer| flow.cancel_keys(renderer)).map_err(|why| format!("`cancelOn`: {why}"))?);
        }
        let mut position = 0;
        if let Some(last) = at.progress.steps.last() {
            position = self.locate(last)?;
            self.check_results(position)?;
            let stepped = match &last.awaits {
                Some(Awaited::Repeat { until }) if at.has_reached(*until) => self.begin(position, last.rounds + 1)?,
                Some(awaited) => self.settle(position, awaited)?,
                None => None,
            };
            if let Some(state) = stepped.or_else(|| self.wait_for_next_round(position)) {
                return Ok(state);
            }
            position += 1;
        }
        // An edit may have moved a finished step down.
        for position in (position..rule.steps.len()).filter(|position| !has_reached(at, &rule.steps[*position])) {
            if let Some(state) = self.begin(position, 1)?.or_else(|| self.wait_for_next_round(position)) {
                return Ok(state);
            }
        }
        Ok(FlowState::Done)
    }

    /// The position in today's rule of the step that the flow has reached.
    fn locate(&mut self, last: &StepRecord) -> Result<usize, String> {
        let (steps, (was_at, was_of)) = (&self.rule.steps, last.place);
        // A step with no `id` that was edited is known by all around it being in place.
        let earlier = self.at.progress.steps.iter().rev().skip(1);
        let is_in_place = steps.len() == was_of
            && steps.get(was_at).is_some_and(|step| step.name == last.action && last.id.is_none())
            && steps.iter().filter(|step| step.name == last.action).count()
                <= 1 + earlier.clone().filter(|it| it.action == last.action).count()
            && earlier.clone().all(|record| steps.get(record.place.0).is_some_and(|step| step.name == record.action));
        let found = steps.iter().position(|step| is_record_of(last, step)).or(is_in_place.then_some(was_at));
        found.ok_or_else(|| {
            let name = last.id.as_ref().map_or(format!("{} (`{}`)", was_at + 1, last.action), |id| format!("`{id}`"));
            let why = format!("its rule has changed, and its step {name} cannot be found for certain");
            self.record().error = last.awaits.is_some().then(|| why.clone().into());
            why
        })
    }

    /// An edit may have put a step that others read where the flow has passed already.
    fn check_results(&self, position: usize) -> Result<(), String> {
        let mut passed = self.rule.steps[..position].iter().enumerate();
        match passed.find(|(_, step)| step.in_flow.is_read && !has_reached(self.at, step)) {
            Some((position, step)) => {
                Err(format!("its rule has changed, and it has passed {} without running it", step.label(position)))
            }
            None => Ok(()),
        }
    }

    fn record(&mut self) -> &mut StepRecord {
        let last = self.turn.progress.steps.len() - 1;
        &mut self.turn.progress.steps[last]
    }

    fn settle(&mut self, position: usize, awaited: &Awaited) -> Stepped {
        let (step, at) = (&self.rule.steps[position], self.at);
        let result = match (at.news.clone(), awaited) {
            (News::Cancelled, _) => return Ok(Some(FlowState::Cancelled)),
            (News::Failed(error), _) => return self.fail(position, error),
            (News::Lost(why), _) if step.in_flow.is_read => {
                return self.fail(position, format!("its result was not kept: {why}").into());
            }
            (News::Lost(_) | News::Unasked(_), _) => Value::Null,
            (News::Result(answer), Awaited::Answer { .. }) if !takes_answer(step, &answer) => {
                return self
                    .fail(position, format!("its choices have changed since it was answered with {answer}").into());
            }
            (News::Result(value), _) => value,
            (News::Signal { event, item, payload, provenance }, _) => {
                self.record().event = Some((event, item));
                self.evaluation.plan.firings[0].lineage.provenance.absorb(&provenance);
                payload
            }
            (News::Nothing, _) if awaited.until().is_some_and(|until| at.has_reached(until)) => Value::Null,
            (News::Nothing, Awaited::Event { until, .. }) if at.has_stale_keys => {
                if let Effect::Wait(Awaited::Event { key, .. }, _) =
                    self.render(|renderer| step.action.render(renderer))?
                {
                    self.record().awaits = Some(Awaited::Event { key, until: *until });
                }
                return Ok(Some(FlowState::Waiting));
            }
            (News::Nothing, Awaited::Job | Awaited::Memory) => return Ok(Some(FlowState::Running)),
            (News::Nothing, _) => return Ok(Some(FlowState::Waiting)),
        };
        if !result.is_null() {
            self.absorb_own_output();
        }
        let record = self.record();
        (record.awaits, record.ended, record.error) = (None, Some(at.now), None);
        // The flow goes on as it would with no answer, because that is where it escalates.
        if let News::Unasked(why) = &at.news {
            record.error = Some(why.clone().into());
            self.absorb_own_output();
        }
        let record = self.record();
        if matches!(awaited, Awaited::Memory | Awaited::Answer { .. }) {
            record.value = result.clone();
        }
        if let Awaited::Answer { .. } = awaited {
            self.turn.unasked = self.record().job;
        }
        self.set_result(step, result);
        Ok(None)
    }

    /// From here on the flow holds what a step gave, which is outside text.
    fn absorb_own_output(&mut self) {
        self.evaluation.plan.firings[0].lineage.provenance.absorb_output_of(&self.rule.id);
    }

    fn set_result(&mut self, step: &Step, result: Value) {
        if let Some(id) = &step.in_flow.id {
            Arc::make_mut(&mut self.results)[id] = result;
        }
    }

    /// A flow that dies keeps what its step waited for, so that a retry of the job lets it go on.
    fn fail(&mut self, position: usize, error: StepError) -> Stepped {
        let (step, now) = (&self.rule.steps[position], self.at.now);
        let why = format!("{} failed: {}", step.label(position), error.message);
        self.record().error = Some(error);
        if !step.in_flow.is_tolerant {
            return Err(why);
        }
        // An error quotes whatever the other side said.
        self.absorb_own_output();
        let record = self.record();
        (record.awaits, record.ended) = (None, Some(now));
        self.turn.dismissed = self.record().job.or(self.turn.dismissed);
        self.set_result(step, Value::Null);
        Ok(None)
    }

    fn wait_for_next_round(&mut self, position: usize) -> Option<FlowState> {
        let (repeat, now) = (self.rule.steps[position].in_flow.repeat?, self.at.now);
        let record = Some(self.record()).filter(|record| record.rounds < repeat.times.get())?;
        record.awaits = Some(Awaited::Repeat { until: now.checked_add(repeat.every.0).ok()? });
        Some(FlowState::Waiting)
    }

    /// Renders with all that the flow knows so far.
    fn render<T>(&mut self, work: impl Fn(&mut Renderer) -> Result<T, Fault>) -> Result<T, String> {
        let (rule, frames) = (self.rule, &self.at.frames);
        let failed =
            self.turn.progress.steps.iter().filter_map(|step| Some((step.id.clone()?, json!(step.error.as_ref()?))));
        let errors = Arc::new(failed.collect());
        let mut batch: Vec<Scope> = frames.iter().map(|frame| scope_of(frame, rule)).collect();
        // An edit may have added one since the rule fired.
        for member in &mut batch {
            for (name, expression) in &rule.vars {
                if member.vars.get(name).is_none() {
                    let value = self.evaluation.rules.library.evaluate(expression, member);
                    member.set_var(name, value.map_err(|why| format!("`vars.{name}` failed: {why}"))?);
                }
            }
        }
        let (latest, time) = (&batch[batch.len() - 1], self.at.now);
        let scope = Scope {
            event: self.event,
            batch: &batch,
            steps: &self.results,
            errors: &errors,
            time,
            vars: latest.vars.clone(),
            ..*latest
        };
        let overrides = frames.last().and_then(|frame| frame.bindings.overrides.as_ref());
        let (rules, provenance) = (self.evaluation.rules, &mut self.evaluation.plan.firings[0].lineage.provenance);
        let render =
            |provenance: &Provenance| work(&mut Renderer { overrides, provenance, ..Renderer::new(&scope, rules) });
        super::fire::with_recalled(provenance, render).map_err(|fault| fault.to_string())
    }

    /// Begins one round of a step.
    fn begin(&mut self, position: usize, rounds: u32) -> Stepped {
        let (rule, now) = (self.rule, self.at.now);
        let step = &rule.steps[position];
        let rendered = self.render(|renderer| match step.skipped(position, renderer.scope, renderer.library)? {
            Some(why) => Ok(Err(why)),
            None if step.picks_recipient && rule.storm.joins_events() => {
                check_recipients(step, renderer).and_then(|()| step.action.render(renderer).map(Ok))
            }
            None if step.picks_recipient => renderer.for_latest(&|it| step.action.render(it)).map(Ok),
            None => step.action.render(renderer).map(Ok),
        });
        // A round that is skipped leaves the result of the last that ran.
        if rounds > 1 && matches!(rendered, Ok(Err(_))) {
            let record = self.record();
            (record.rounds, record.awaits) = (rounds, None);
            return Ok(None);
        }
        if let Some(why) = rendered.as_ref().err().filter(|_| !step.in_flow.is_tolerant) {
            return Err(format!("{} failed: {why}", step.label(position)));
        }
        let steps = &mut self.turn.progress.steps;
        steps.truncate(steps.len() - usize::from(rounds > 1));
        steps.push(new_record(rule, position, rounds, now));
        self.set_result(step, Value::Null);
        let awaited = match rendered {
            Err(why) => return self.fail(position, why.into()),
            Ok(Err(why)) => {
                self.record().is_skipped = true;
                self.evaluation.note(rule, &Subject::new(self.event, None), None, Finding::Skipped(why));
                None
            }
            Ok(Ok(effect)) => self.perform(step, StepPart { step: position, members: 0..1 }, effect),
        };
        let responds = |step: &Step| step.name == "respond";
        if responds(step) && (self.turn.progress.response.is_some() || !rule.steps[position + 1..].iter().any(responds))
        {
            self.turn.progress.answered.get_or_insert(now);
        }
        let state = awaited
            .as_ref()
            .map(|awaited| if awaited.until().is_some() { FlowState::Waiting } else { FlowState::Running });
        let record = self.record();
        (record.ended, record.awaits) = (awaited.is_none().then_some(now), awaited);
        Ok(state)
    }

    /// Adds a step's effect to the plan, and gives what it then waits for.
    fn perform(&mut self, step: &Step, part: StepPart, effect: Effect) -> Option<Awaited> {
        let (mut action, awaited) = match effect {
            // A wake ends only when a turn reads it, which may be long in coming.
            Effect::Queue(wake @ Action::Wake(_)) => (wake, None),
            Effect::Queue(action) => (action, Some(Awaited::Job)),
            Effect::Question(action, awaited) => (action, Some(awaited)),
            Effect::Wait(awaited, fields) => {
                self.record().fields = fields;
                return Some(awaited);
            }
            Effect::Memory(change) => {
                self.record().fields = json!({ "key": change.key });
                self.evaluation.plan.firings[0].memory.push(change);
                return Some(Awaited::Memory);
            }
            Effect::Emit(name, payload) => {
                self.record().fields = json!({ "event": name });
                let is_for_each = step.action.is_for_each_event() && self.rule.storm.takes_each();
                let each = self.at.frames.iter().map(|frame| Value::clone(&frame.payload));
                for payload in if is_for_each { each.collect() } else { vec![payload] } {
                    self.evaluation.emit(self.event, (name.clone(), payload), 0, part.clone());
                }
                memory::forget_reads();
                return None;
            }
            Effect::Respond(answer) if self.turn.progress.response.is_none() => {
                self.record().fields = json!({ "status": answer.status });
                self.turn.progress.response = Some(answer.clone());
                self.evaluation.plan.response = Some(Response { rule: self.rule.id.clone(), answer });
                return None;
            }
            _ => return None,
        };
        match &mut action {
            Action::Send(crate::event::action::ChatMessage { question: Some(question), .. }) => {
                self.turn.progress.questions += 1;
                (question.flow, question.number) = (self.at.id.clone(), self.turn.progress.questions);
            }
            Action::Js(_) => self.turn.results = Some(Value::clone(&self.results)),
            Action::Wake(wake) => self.record().fields = json!({ "text": wake.text.to_string() }),
            _ => {}
        }
        (self.turn.has_new_job, self.turn.is_tolerant) = (awaited.is_some(), step.in_flow.is_tolerant);
        let firing = &mut self.evaluation.plan.firings[0];
        firing.pacing = step.in_flow.pacing;
        firing.actions.push(action);
        firing.parts.push(part);
        awaited
    }
}
