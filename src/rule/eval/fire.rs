//! What a rule that has matched adds to the plan.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::batch::{Parts, Render};
use super::{Evaluation, Subject, chain_end};
use crate::event::Provenance;
use crate::event::call::{CallKey, ExternalCall};
use crate::event::decision::Ask;
use crate::event::flow::{FlowStart, Sighting};
use crate::event::plan::{Dedupe, Emitted, EmptyField, Fault, Finding, Firing, Item, Response, StepPart, Verdict};
use crate::event::storm::Hold;
use crate::event::{Event, Plan, names};
use crate::lang::{Scope, memory};
use crate::rule::Rule;
use crate::rule::actions::Effect;
use crate::rule::render::Renderer;
use crate::rule::transform::Draft;

/// How far a firing has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// Its event has just arrived.
    New,
    /// It was held. What takes effect at once was done when its event came.
    Released,
}

#[derive(Default)]
struct Rendered {
    dedupe: Option<Dedupe>,
    hold: Option<Hold>,
    flow: Option<FlowStart>,
    effects: Vec<(StepPart, Effect)>,
    /// Why, for each step whose `when` did not hold.
    skipped: IndexSet<String>,
}

/// Renders, and does so again with a lower trust if that has recalled outside text.
pub fn with_recalled<T>(
    provenance: &mut Provenance,
    mut render: impl FnMut(&Provenance) -> Result<T, Fault>,
) -> Result<T, Fault> {
    loop {
        let (rendered, before) = (render(provenance), provenance.trust);
        memory::outside_reads().iter().for_each(|recalled| provenance.absorb(recalled));
        if provenance.trust == before {
            return rendered;
        }
    }
}

/// Fails if the present firing could put outside text into a turn that has none.
pub(super) fn check_prompt_reads(event: &Event, action: &str) -> Result<(), Fault> {
    if event.lineage.provenance.is_external() || memory::outside_reads().is_none() {
        return Ok(());
    }
    Err(Fault::Error(format!("`{action}` would give the owner's turn a remembered value that is outside text")))
}

impl Evaluation<'_> {
    pub fn fire(&mut self, rule: &Rule, subject: &Subject, scope: &Scope, item: Option<Item>) -> Result<(), Fault> {
        if let Some(why) = &rule.broken {
            return Err(Fault::Error(why.clone()));
        }
        self.excess().map_or(Ok(()), Err)?;
        if let Some(absent) = rule.absent.as_ref().filter(|_| subject.event.name != names::ABSENT) {
            let mut renderer = Renderer::new(scope, self.rules);
            let key = absent.key.as_ref().map(|key| renderer.whole(key, "the `absent` key")).transpose()?;
            let sighting = Some(Box::new(Sighting {
                key: key.unwrap_or_default(),
                period: absent.period,
                bindings: renderer.bindings(),
            }));
            let firing = Firing::new(rule.id.clone(), rule.key.clone(), subject.event.lineage.clone());
            self.plan.firings.push(Firing { item, emitted: subject.emitted, sighting, ..firing });
            self.size.holds_and_flows += 1;
            return Ok(());
        }
        let overrides = self.transformed(rule, scope, item.as_ref().map(|item| item.index))?;
        self.act(rule, subject, scope, item, overrides.as_ref(), Progress::New)
    }

    pub fn act(
        &mut self,
        rule: &Rule,
        subject: &Subject,
        scope: &Scope,
        item: Option<Item>,
        overrides: Option<&Value>,
        progress: Progress,
    ) -> Result<(), Fault> {
        let (event, index) = (subject.event, item.as_ref().map(|item| item.index));
        let mut lineage = event.lineage_through(&rule.key);
        // A transform may have fetched what it returns.
        if overrides.is_some() || rule.passes_event_on && names::holds_output(&event.name) {
            lineage.provenance.absorb_output_of(&rule.id);
        }
        let Rendered { dedupe, hold, flow, effects, skipped } = match overrides {
            Some(Value::Null) => Rendered::default(),
            _ => with_recalled(&mut lineage.provenance, |provenance| {
                self.render(rule, subject, scope, overrides, provenance, progress)
            })?,
        };
        // A guard still guards at the end of a chain, but starts no more work.
        let may_start_work = progress != Progress::New || chain_end(rule, event).is_none();
        // A batch's steps are judged when it fires, so it takes an event for which they would all be skipped.
        let joins_batch = (rule.storm.batch.is_some() || rule.storm.threshold.is_some())
            && progress == Progress::New
            && !skipped.is_empty();
        let emits = effects.iter().any(|(_, effect)| matches!(effect, Effect::Emit(..) | Effect::Memory(_)));
        let has_work = emits || flow.is_some() || effects.iter().any(|(_, effect)| matches!(effect, Effect::Queue(_)));
        let hold = hold.filter(|_| may_start_work && (has_work || joins_batch)).map(|hold| Hold {
            emits,
            flow_runs: rule.flow_runs(),
            ..hold
        });
        if !joins_batch {
            for why in skipped {
                self.note(rule, subject, index, Finding::Skipped(why));
            }
        }
        let (by, is_held) = (self.plan.firings.len(), hold.is_some());
        // The store starts it at once if its limit has room.
        let flow = flow.filter(|_| hold.as_ref().is_none_or(|hold| hold.only_limit.is_some()));
        let firing = Firing::new(rule.id.clone(), rule.key.clone(), lineage);
        let jobs = effects.iter().filter(|(_, effect)| matches!(effect, Effect::Queue(_))).count();
        self.size.jobs += jobs;
        self.size.holds_and_flows += usize::from(is_held) + usize::from(flow.is_some());
        if is_held || flow.is_some() {
            // They are stored with it.
            self.size.text_bytes += scope.vars.to_string().len();
        }
        self.plan.firings.push(Firing {
            item,
            emitted: subject.emitted,
            dedupe,
            pacing: rule.pacing,
            response_timeout: rule
                .response_timeout()
                .filter(|_| subject.emitted.is_none() && progress == Progress::New && event.request.is_some()),
            hold: hold.map(Box::new),
            flow: flow.map(Box::new),
            actions: Vec::with_capacity(jobs),
            parts: Vec::with_capacity(jobs),
            ..firing
        });
        // Before an `emit` starts other firings.
        let may_shape_prompt = check_prompt_reads(event, "inject");
        for (part, effect) in effects {
            let step = part.step;
            self.note_taken(rule, step);
            match effect {
                Effect::Queue(action) if may_start_work => {
                    self.plan.firings[by].actions.push(action);
                    self.plan.firings[by].parts.push(part);
                }
                Effect::Emit(name, payload) if may_start_work && !is_held => {
                    self.emit(event, (name, payload), by, part)
                }
                Effect::Memory(change) if may_start_work && !is_held => {
                    let firing = &mut self.plan.firings[by];
                    // Only the store knows whether a firing with a key happens.
                    if firing.dedupe.is_none() {
                        memory::plan(&change, &firing.lineage.provenance);
                    }
                    firing.memory.push(change);
                    self.size.memory_changes += 1;
                }
                Effect::Queue(_) | Effect::Emit(..) | Effect::Memory(_) | Effect::Nothing => {}
                // Only a flow has these.
                Effect::Wait(..) | Effect::Question(..) => {}
                _ if progress != Progress::New => {}
                Effect::Respond(answer) => {
                    self.plan.response.get_or_insert(Response { rule: rule.id.clone(), answer });
                }
                Effect::Reply(line) => self.decision().replies.push((rule.id.clone(), line)),
                Effect::Inject(injection) => {
                    may_shape_prompt.clone()?;
                    self.decision().injections.push((rule.id.clone(), injection));
                }
                Effect::Block(reason) => self.deny(rule, reason, false),
                Effect::Ask(question) => {
                    self.decision().asks.push(Ask { rule: rule.id.clone(), question, timeout: None })
                }
                // Nobody is asked about what is denied already.
                Effect::Consult(_) if self.decision().denial.is_some() || !self.plan.calls.is_empty() => {}
                Effect::Consult(consultation) => {
                    let key = CallKey { rule: rule.id.clone(), step, item: index, payload: Default::default() };
                    let Some(answer) = self.ask(key, || ExternalCall::Consult(consultation)) else { continue };
                    let verdict =
                        answer.map_err(|why| Fault::Error(format!("`consult` failed: {why}")))?.unwrap_or_default();
                    if verdict["allow"] != true {
                        let reason = verdict["reason"].as_str().unwrap_or("the consultant said no");
                        self.deny(rule, reason.to_owned(), false);
                    }
                }
            }
        }
        Ok(())
    }

    /// What the rule's transform returned. Null, which skips the actions, also stands for an answer that is still due.
    fn transformed(&mut self, rule: &Rule, scope: &Scope, item: Option<usize>) -> Result<Option<Value>, Fault> {
        let Some(script) = &rule.transform else { return Ok(None) };
        let whole = &scope.event.payload;
        let payload =
            if Arc::ptr_eq(scope.payload, whole.view()) { whole.bytes() } else { scope.payload.to_string().into() };
        self.size.text_bytes += item.map_or(0, |_| payload.len());
        let key = CallKey { rule: rule.id.clone(), step: usize::MAX, item, payload };
        let answer = self.ask(key, || ExternalCall::Transform(script.clone())).unwrap_or(Ok(Some(Value::Null)));
        match answer.map_err(|why| Fault::Error(format!("the transform failed: {why}")))? {
            Some(other) if !other.is_object() && !other.is_null() => {
                Err(Fault::Error("a transform returns an object such as `{ message }`, null, or nothing".into()))
            }
            returned => Ok(returned),
        }
    }

    fn render(
        &mut self,
        rule: &Rule,
        subject: &Subject,
        scope: &Scope,
        overrides: Option<&Value>,
        provenance: &Provenance,
        progress: Progress,
    ) -> Result<Rendered, Fault> {
        let mut scope = Scope { vars: scope.vars.clone(), ..*scope };
        if let Some(returned) = overrides {
            scope.set_var("transform", returned.clone());
        }
        let mut renderer = Renderer { overrides, provenance, ..Renderer::new(&scope, self.rules) };
        let dedupe = rule.dedupe.as_ref().map_or(Ok(None), |crate::rule::Dedupe { key, value, window }| {
            let value = renderer.optional(value)?.map(|value| value.to_string());
            Ok(renderer.key(key.as_ref())?.map(|key| Dedupe { key, value, window: *window }))
        });
        let mut flow = rule.flow.as_ref().map(|flow| flow.start(rule, &mut renderer)).transpose();
        let mut skipped = IndexSet::new();
        let effects = match &mut flow {
            Ok(Some(start)) => Ok(Vec::from_iter(super::flow::opening_change(rule, start, &mut renderer))),
            Ok(None) => self.effects(rule, &mut renderer, &mut skipped),
            Err(_) => Ok(Vec::new()),
        };
        let hold =
            (rule.storm.is_on() && progress == Progress::New).then(|| rule.storm.hold(&mut renderer)).transpose();
        self.size.text_bytes += renderer.bytes;
        self.size.text_pieces += renderer.pieces;
        for field in renderer.empty {
            if !self.plan.empty.iter().any(|known| known.rule == rule.id && known.field == field) {
                self.plan.empty.push(EmptyField { rule: rule.id.clone(), field, emitted: subject.emitted });
            }
        }
        Ok(Rendered { dedupe: dedupe?, hold: hold?, flow: flow?, effects: effects?, skipped })
    }

    /// Those of the rule's `actions`. For each step whose `when` does not hold, `skipped` gets the reason.
    fn effects(
        &self,
        rule: &Rule,
        renderer: &mut Renderer,
        skipped: &mut IndexSet<String>,
    ) -> Result<Vec<(StepPart, Effect)>, Fault> {
        let (scope, library) = (renderer.scope, &self.rules.library);
        let all = 0..scope.members().len();
        let is_batch = all.len() > 1 && !rule.storm.keeps_latest();
        let mut effects = Vec::new();
        let mut add = |step, parts: Parts| {
            effects.extend(parts.into_iter().map(|(members, effect)| (StepPart { step, members }, effect)));
        };
        if rule.steps.is_empty() && renderer.overrides.is_some() {
            let render: Render = &|renderer| Draft::blank().finish(renderer).map(Effect::Queue);
            add(
                0,
                if is_batch {
                    renderer.in_runs(render, false, self.room)?
                } else {
                    vec![(all.clone(), render(renderer)?)]
                },
            );
        }
        for (position, step) in rule.steps.iter().enumerate() {
            if step.action.changes_payload() && names::is_awaited(&scope.event.name) {
                continue;
            }
            let mut is_taken = |scope: &Scope| -> Result<bool, Fault> {
                Ok(step.skipped(position, scope, library)?.map(|why| skipped.insert(why)).is_none())
            };
            let render: Render = &|renderer| step.action.render(renderer);
            let is_for_each = is_batch && step.action.is_for_each_event();
            let is_judged_once = !is_for_each || step.asks_about_batch;
            if is_judged_once && !is_taken(scope)? {
                continue;
            }
            if is_for_each {
                for (index, member) in scope.batch.iter().enumerate() {
                    if is_judged_once || is_taken(member)? {
                        add(position, vec![(index..index + 1, renderer.with_members(index..index + 1, render)?)]);
                    }
                }
            } else if is_batch && ["agent", "wake", "send"].contains(&step.name) {
                add(position, renderer.in_runs(render, step.picks_recipient, self.room)?);
            } else if step.picks_recipient {
                add(position, vec![(all.clone(), renderer.for_latest(render)?)]);
            } else {
                add(position, vec![(all.clone(), render(renderer)?)]);
            }
        }
        Ok(effects)
    }

    /// A rule that errs on the new event takes nothing from the one that emitted it.
    pub fn emit(&mut self, source: &Event, (name, payload): (String, Value), by: usize, part: StepPart) {
        let payload = crate::event::Payload::from(payload).with_format(source.payload.format);
        let event = Event {
            agent_id: source.agent_id.clone(),
            session_key: source.session_key.clone(),
            ..Event::new(name, source.time, payload, self.plan.firings[by].lineage.clone())
        };
        self.size.text_bytes += event.payload.json().len();
        let kept = Event { payload: event.payload.without_tree(), ..event.clone() };
        self.plan.emitted.push(Emitted { event: kept, by: Some(by), part });
        let Plan { firings, verdicts, signals, emitted, .. } = &self.plan;
        let (firings, verdicts, signals, own) = (firings.len(), verdicts.len(), signals.len(), emitted.len() - 1);
        self.dispatch(&event, Some(own));
        // Where nothing refuses the whole plan, as for a batch or a flow, each emitted event still counts whole or not at all.
        if let Some(fault) = self.excess() {
            self.plan.firings.truncate(firings);
            self.plan.verdicts.truncate(verdicts);
            self.plan.signals.truncate(signals);
            self.plan.emitted.truncate(own + 1);
            self.plan.empty.retain(|empty| empty.emitted < Some(own));
            let (rule, finding) = (self.plan.firings[by].rule.clone(), Finding::Fault(fault));
            self.plan.verdicts.push(Verdict { rule, item: None, emitted: Some(own), finding });
        }
    }
}
