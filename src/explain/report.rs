//! What became of an event, in the form that dry runs print and tests compare.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::event::action::{HttpAnswer, without_nulls};
use crate::event::decision::Decision;
use crate::event::flow::FlowState;
use crate::event::plan::{Emitted, Finding, Miss, Response, Verdict};
use crate::event::{Action, Event, RuleId, names};
use crate::lang::value::{abbreviated, items};
use crate::lang::{FieldPath, shell};
use crate::pattern;
use crate::pipeline::flow_response::AwaitedFlow;
use crate::pipeline::{Processed, ReleasedGroup};
use crate::rule::RuleSet;
use crate::store::{self, ReleaseOutcome, Store};

/// What the rules did with one event.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// `None` for an event that is not a webhook.
    pub status: Option<u16>,
    #[serde(skip)]
    pub awaited: Option<AwaitedFlow>,
    /// Those that fired, each once.
    pub rules: IndexSet<RuleId>,
    /// Those that judged its messages.
    #[serde(skip)]
    pub gates: Vec<RuleId>,
    /// The steps that were taken, each as its rule and its position.
    #[serde(skip)]
    pub steps: Vec<(RuleId, usize)>,
    pub actions: Vec<ReportedAction>,
    pub misses: Vec<ReportedMiss>,
    pub empty: Vec<ReportedEmpty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Value>,
    /// What the rules took a tool call's shell line to run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    /// Events that a limit still holds, and those that it dropped.
    #[serde(skip_serializing_if = "is_zero")]
    pub held: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped: u32,
    /// Flows that still wait.
    #[serde(skip_serializing_if = "is_zero")]
    pub waiting: u32,
    #[serde(flatten)]
    pub script_log: crate::pipeline::scripts::ScriptLog,
    /// `remember`, `forget`, `emit`, `respond`, `reply` and `inject`, which make no job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inline: Vec<ReportedAction>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Remark>,
    /// Rules that were not tried, or whose firing was a duplicate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Remark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// An action that a rule took.
#[derive(Debug, Serialize)]
pub struct ReportedAction {
    pub rule: RuleId,
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    /// For a message, what the gates are asked before it is sent.
    #[serde(skip)]
    pub(super) sending: Option<Box<Event>>,
}

/// A condition that did not hold.
#[derive(Debug, Serialize)]
pub struct ReportedMiss {
    pub rule: RuleId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    /// The emitted event that the field belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<String>,
    pub field: String,
    pub wanted: Value,
    pub found: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    /// For `when`: what the fields that it reads hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<Reading>,
}

/// A field, and what it holds.
#[derive(Debug, Serialize)]
pub struct Reading {
    pub field: String,
    pub found: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
}

/// A placeholder that found nothing.
#[derive(Debug, Serialize)]
pub struct ReportedEmpty {
    pub rule: RuleId,
    pub field: String,
    pub nearest: Option<String>,
}

/// A rule's error, or why it was skipped.
#[derive(Debug, Serialize)]
pub struct Remark {
    pub rule: RuleId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    pub reason: String,
}

impl Report {
    pub fn new(rules: &RuleSet, processed: &Processed) -> Self {
        let Processed { event, plan, status, .. } = processed;
        let status = event.request.as_ref().filter(|_| plan.turn.is_none()).map(|_| *status);
        let mut report =
            Self { status, awaited: processed.awaited_flow(), dropped: processed.receipt.dropped(), ..Self::default() };
        report.add_firings(rules, processed);
        report.steps.clone_from(&plan.taken);
        for (turn, own) in plan.turn.iter().zip(plan.firings.first()) {
            let taken = turn.progress.steps.iter().filter(|step| !step.is_skipped);
            report.steps.extend(taken.map(|step| (own.rule.clone(), step.place.0)));
        }
        if let Some(decision) = &plan.decision {
            report.add_decision(decision, event);
        }
        report.script_log = processed.script_log.clone();
        report.notes = processed.script_log.notes.clone();
        if event.name == names::BEFORE_TOOL_CALL
            && let Some(line) = shell::of_field(&event.payload.tree()["params"]["command"])
        {
            let named = line.commands.iter().filter(|command| !command.program.is_empty());
            report.commands = named.map(ToString::to_string).collect::<IndexSet<_>>().into_iter().collect();
            report.notes.extend(line.unclear.iter().map(|why| format!("the line may run more than that: {why}")));
        }
        for verdict in plan.verdicts.iter().chain(&rules.unreached(event, plan)) {
            report.add_verdict(verdict, processed);
        }
        if let Some((turn, own)) = plan.turn.as_ref().zip(plan.firings.first()) {
            // A job fails in a dry run only because the test says so.
            let is_given = turn
                .progress
                .steps
                .last()
                .is_some_and(|step| step.job.is_some() && step.error.is_some() && step.awaits.is_some());
            let is_cancelled = turn.state == FlowState::Cancelled;
            let list = if is_given || is_cancelled { &mut report.skipped } else { &mut report.errors };
            list.extend(turn.error.iter().map(|why| Remark {
                rule: own.rule.clone(),
                item: None,
                reason: format!("its flow is {}: {why}", <&str>::from(turn.state)),
            }));
        }
        // The first rule to fail takes with it the rules whose `emit` led there.
        let mut seen = HashSet::new();
        report.errors.retain(|error| seen.insert((error.rule.clone(), error.item)));
        for empty in &plan.empty {
            let lacks_sign = ["vars.", "event.", "batch."].iter().any(|ours| empty.field.starts_with(ours));
            let nearest = Reading::of(&empty.field, plan.subject(event, empty.emitted))
                .nearest
                .or_else(|| lacks_sign.then(|| format!("@{}", empty.field)));
            report.empty.push(ReportedEmpty { rule: empty.rule.clone(), field: empty.field.to_string(), nearest });
        }
        report
    }

    fn add_firings(&mut self, rules: &RuleSet, Processed { event, plan, receipt, .. }: &Processed) {
        let is_duplicate = |position: usize| receipt.firings.get(position).is_none_or(|firing| firing.is_duplicate);
        for (position, firing) in plan.firings.iter().enumerate() {
            let (rule, item) = (&firing.rule, firing.item.as_ref().map(|item| item.index));
            // A turn that has only waited stores no firing.
            if plan.turn.is_some() && receipt.firings.is_empty() {
                break;
            }
            if is_duplicate(position) {
                let reason = "it matched, but this is a duplicate".into();
                self.skipped.push(Remark { rule: rule.clone(), item, reason });
                continue;
            }
            // It is reported when it fires.
            if receipt.firings[position].is_held() {
                continue;
            }
            let remark = |reason: &str| Remark { rule: rule.clone(), item, reason: reason.into() };
            if receipt.firings[position].is_skipped {
                self.skipped.push(remark("it matched, but a flow with its `singleton` key is under way"));
                continue;
            }
            if firing.sighting.is_some() {
                self.skipped.push(remark("it matched, which starts its clock of `absent` anew"));
                continue;
            }
            if position > 0 || plan.turn.is_none() {
                self.rules.insert(rule.clone());
            }
            self.inline.extend(
                firing.memory.iter().map(|change| change.shown()).map(|(name, fields)| reported(rule, name, fields)),
            );
            let refused = receipt.firings[position].remembered.iter().filter_map(|outcome| outcome.as_ref().err());
            self.errors.extend(refused.filter(|_| plan.turn.is_none()).map(|why| remark(why)));
            for action in &firing.actions {
                let sending = match action {
                    Action::Send(message) if rules.listens_for(names::MESSAGE_SENDING) => {
                        Some(Box::new(message.sending(event.time, &firing.lineage)))
                    }
                    _ => None,
                };
                self.actions.push(ReportedAction { item, sending, ..reported(rule, action.name(), action.fields()) });
            }
        }
        for Emitted { event, by, .. } in &plan.emitted {
            let Some(by) = by.filter(|by| !is_duplicate(*by)) else { continue };
            let fields = json!({ "event": event.name, "payload": event.payload.tree() });
            self.inline.push(reported(&plan.firings[by].rule, "emit", fields));
        }
        if let Some(Response { rule, answer: HttpAnswer { status, headers, content } }) = &plan.response {
            let headers: Map<_, _> = headers.iter().map(|(name, it)| (name.clone(), it.to_string().into())).collect();
            let headers = Some(headers).filter(|headers| !headers.is_empty());
            let body = content.as_ref().and_then(|content| content.shown_text());
            let json = content.as_ref().and_then(|content| content.shown_json());
            self.inline.push(reported(
                rule,
                "respond",
                json!({ "status": status, "headers": headers, "body": body, "json": json }),
            ));
        }
    }

    /// Sets the status that a sender gets who waits for a flow. Call it once the clock has stopped.
    pub async fn await_flow(&mut self, store: &Store) -> store::Result<()> {
        let Some(awaited) = &self.awaited else { return Ok(()) };
        let flow = if let Some(id) = &awaited.id { store.flow(id.clone()).await? } else { None };
        self.status = awaited.answer(flow).status().or(self.status);
        Ok(())
    }

    /// Adds what a group did when it came due.
    pub fn add_release(&mut self, rules: &RuleSet, ReleasedGroup { group, outcome, processed }: &ReleasedGroup) {
        self.dropped += if *outcome == ReleaseOutcome::Dropped { group.events } else { 0 };
        let Some(processed) = processed else { return };
        let later = Self::new(rules, processed);
        self.misses.retain(|miss| !later.rules.contains(&miss.rule) || miss.item.is_some());
        if let Some(turn) = &processed.plan.turn {
            self.skipped.extend(later.skipped);
            let waits = turn.progress.steps.last().filter(|step| step.action == "wait" && step.awaits.is_some());
            let own = processed.plan.firings.first().map(|own| &own.rule);
            self.notes.extend(waits.zip(own).map(|(step, rule)| format!("`{rule}` waits on its way: {}", step.fields)));
        }
        self.rules.extend(later.rules);
        self.steps.extend(later.steps);
        self.actions.extend(later.actions);
        self.inline.extend(later.inline);
        self.errors.extend(later.errors);
        self.misses.extend(later.misses.into_iter().filter(|miss| miss.on.is_some()));
    }

    /// For a handler that `hooks test` ran in place of its job.
    pub fn add_script_outcome(&mut self, rule: RuleId, outcome: Result<Value, String>) {
        let said = |line| reported(&rule, "reply", json!({ "text": line }));
        match outcome {
            Ok(reply) => self.inline.extend(items(&reply["messages"]).cloned().map(said)),
            Err(reason) => self.errors.push(Remark { rule, item: None, reason }),
        }
    }

    fn add_decision(&mut self, decision: &Decision, event: &Event) {
        for (rule, line) in &decision.replies {
            self.inline.push(reported(rule, "reply", json!({ "text": line.to_string() })));
        }
        for (rule, added) in &decision.injections {
            let text = added.text.as_ref().map(ToString::to_string);
            let fields = json!({ "text": text, "files": added.files, "names": added.names });
            self.inline.push(reported(rule, "inject", fields));
        }
        if names::is_gate(&event.name) || !decision.changed_by.is_empty() {
            self.decision = Some(json!(decision.summary()));
        }
    }

    fn add_verdict(&mut self, verdict: &Verdict, Processed { event, plan, .. }: &Processed) {
        let Verdict { rule, item, emitted, finding } = verdict;
        let remark = |reason: String| Remark { rule: rule.clone(), item: *item, reason };
        match finding {
            Finding::Fired if plan.rejection.is_some() => {
                self.skipped.push(remark("it matched, but another rule's error stops the request".into()))
            }
            Finding::Fired => {}
            Finding::NoMatch(miss) => {
                self.misses.push(ReportedMiss::new(rule, *item, miss, plan.subject(event, *emitted)))
            }
            Finding::TakenBy(owner) => self
                .skipped
                .push(remark(format!("not tried: `{owner}` took the request first, and has no `continue: true`"))),
            Finding::Skipped(why) => self.skipped.push(remark(why.clone())),
            Finding::Fault(fault) => self.errors.push(remark(fault.to_string())),
        }
    }
}

impl ReportedMiss {
    pub(super) fn new(rule: &RuleId, item: Option<usize>, Miss { field, wanted, found }: &Miss, event: &Event) -> Self {
        let source = wanted.as_str().filter(|_| &**field == "when" && item.is_none()).unwrap_or_default();
        let read = pattern!(r#"\b((?:payload|headers|query)(?:\.[[:word:]]+|\[[^\]]+\])+)(\()?"#).captures_iter(source);
        // The last step of `payload.ref.starts_with(` is a method.
        let field_of = |found: regex::Captures| match found.get(2) {
            Some(_) => found[1].rsplit_once('.').map(|(path, _)| path.to_owned()),
            None => Some(found[1].trim_end_matches(".len").to_owned()),
        };
        let fields: IndexSet<_> = read.filter_map(field_of).collect();
        let is_absent_path = found.is_none() && field.contains(['.', '[']);
        Self {
            rule: rule.clone(),
            item,
            on: names::is_custom(&event.name).then(|| event.name.clone()),
            field: field.to_string(),
            wanted: Value::clone(wanted),
            found: found.clone(),
            nearest: if is_absent_path { Reading::of(field, event).nearest } else { None },
            reads: fields.into_iter().map(|field| Reading::of(&field, event)).collect(),
        }
    }
}

impl Reading {
    /// A field as a condition, Rhai or a template spells it.
    fn of(field: &str, event: &Event) -> Self {
        let mut path = FieldPath::parse(field).unwrap_or_default();
        let request = event.request.as_ref();
        let (owner, root) = match (path.0.first().map(String::as_str), request) {
            (Some("headers"), Some(request)) => (Some("headers"), &request.headers),
            (Some("query"), Some(request)) => (Some("query"), &request.query),
            (Some("payload"), _) => (Some("payload"), event.payload.tree()),
            _ => (None, event.payload.tree()),
        };
        path.0.drain(..usize::from(owner.is_some()));
        let found = path.get(root).as_deref().map(abbreviated);
        let nearest = path.nearest_in(root).filter(|_| found.is_none() && !field.starts_with(['@', '$']));
        let nearest = nearest
            .map(|nearest| FieldPath(owner.map(str::to_owned).into_iter().chain(nearest.0).collect()).to_string());
        Self { field: field.to_owned(), found, nearest }
    }
}

fn reported(rule: &RuleId, kind: &'static str, fields: Value) -> ReportedAction {
    ReportedAction { rule: rule.clone(), kind, item: None, fields: without_nulls(fields), sending: None }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
