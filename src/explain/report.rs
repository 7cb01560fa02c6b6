//! What became of an event, in the form that dry runs print and tests compare.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::event::action::without_nulls;
use crate::event::decision::Decision;
use crate::event::plan::{Finding, Miss, Verdict};
use crate::event::{Event, RuleId, names};
use crate::lang::FieldPath;
use crate::lang::value::abbreviated;
use crate::pattern;
use crate::pipeline::{Processed, ReleasedGroup};
use crate::rule::RuleSet;
use crate::store::ReleaseOutcome;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// `None` for an event that is not a webhook.
    pub status: Option<u16>,
    /// Those that fired, each once.
    pub rules: IndexSet<RuleId>,
    pub actions: Vec<ReportedAction>,
    pub misses: Vec<ReportedMiss>,
    pub empty: Vec<ReportedEmpty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Value>,
    /// Events that a limit still holds, and those that it dropped.
    #[serde(skip_serializing_if = "is_zero")]
    pub held: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped: u32,
    #[serde(flatten)]
    pub script_log: crate::pipeline::scripts::ScriptLog,
    /// `emit`, `respond`, `reply` and `inject`, which make no job.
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

#[derive(Debug, Serialize)]
pub struct ReportedAction {
    pub rule: RuleId,
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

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

#[derive(Debug, Serialize)]
pub struct Reading {
    pub field: String,
    pub found: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ReportedEmpty {
    pub rule: RuleId,
    pub field: String,
    pub nearest: Option<String>,
}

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
        let mut report = Self {
            status: event.request.as_ref().map(|_| *status),
            dropped: processed.receipt.dropped(),
            ..Self::default()
        };
        report.add_firings(processed);
        plan.decision.iter().for_each(|decision| report.add_decision(decision, event));
        report.script_log = processed.script_log.clone();
        report.notes = processed.script_log.notes.clone();
        for verdict in plan.verdicts.iter().chain(&rules.unreached(event, plan)) {
            report.add_verdict(verdict, processed);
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

    fn add_firings(&mut self, Processed { plan, receipt, .. }: &Processed) {
        let is_duplicate = |position: usize| receipt.firings.get(position).is_none_or(|firing| firing.is_duplicate);
        for (position, firing) in plan.firings.iter().enumerate() {
            let (rule, item) = (&firing.rule, firing.item.as_ref().map(|item| item.index));
            if is_duplicate(position) {
                self.skipped.push(Remark {
                    rule: rule.clone(),
                    item,
                    reason: "it matched, but this is a duplicate".into(),
                });
                continue;
            }
            // It is reported when it fires.
            if firing.hold.is_some() {
                continue;
            }
            self.rules.insert(rule.clone());
            let reported = |action: &crate::event::Action| ReportedAction {
                rule: rule.clone(),
                kind: action.name(),
                item,
                fields: without_nulls(action.fields()),
            };
            self.actions.extend(firing.actions.iter().map(reported));
        }
        for (emitted, by) in plan
            .emitted
            .iter()
            .filter_map(|emitted| Some((&emitted.event, emitted.by.filter(|by| !is_duplicate(*by))?)))
        {
            self.inline.push(inline(
                &plan.firings[by].rule,
                "emit",
                json!({ "event": emitted.name, "payload": emitted.payload.tree() }),
            ));
        }
        self.inline.extend(plan.response.iter().map(|response| {
            let (body, json) = response
                .content
                .as_ref()
                .map(|content| (content.shown_text(), content.shown_json()))
                .unwrap_or_default();
            inline(&response.rule, "respond", json!({ "status": response.status, "body": body, "json": json }))
        }));
    }

    /// Adds what a group did when it came due.
    pub fn add_release(&mut self, rules: &RuleSet, ReleasedGroup { group, outcome, processed }: &ReleasedGroup) {
        self.dropped += if *outcome == ReleaseOutcome::Dropped { group.events } else { 0 };
        let Some(processed) = processed else { return };
        let later = Self::new(rules, processed);
        self.misses.retain(|miss| !later.rules.contains(&miss.rule) || miss.item.is_some());
        self.rules.extend(later.rules);
        self.actions.extend(later.actions);
        self.inline.extend(later.inline);
        self.errors.extend(later.errors);
        self.misses.extend(later.misses.into_iter().filter(|miss| miss.on.is_some()));
    }

    /// For a handler that `hooks test` ran in place of its job.
    pub fn add_script_outcome(&mut self, rule: RuleId, outcome: Result<Value, String>) {
        match outcome {
            Ok(reply) => self.inline.extend(
                reply["messages"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|line| inline(&rule, "reply", json!({ "text": line }))),
            ),
            Err(reason) => self.errors.push(Remark { rule, item: None, reason }),
        }
    }

    fn add_decision(&mut self, decision: &Decision, event: &Event) {
        self.inline.extend(
            decision.replies.iter().map(|(rule, line)| inline(rule, "reply", json!({ "text": line.to_string() }))),
        );
        self.inline.extend(decision.injections.iter().map(|(rule, added)| {
            inline(
                rule,
                "inject",
                json!({
                    "text": added.text.as_ref().map(ToString::to_string),
                    "files": added.files,
                    "names": added.names,
                }),
            )
        }));
        if names::is_gate(&event.name) || !decision.changed_by.is_empty() {
            self.decision = Some(json!(decision.summary()));
        }
    }

    fn add_verdict(
        &mut self,
        Verdict { rule, item, emitted, finding }: &Verdict,
        Processed { event, plan, .. }: &Processed,
    ) {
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
        let fields: IndexSet<_> = read
            .filter_map(|found| {
                let path = found.get(1)?.as_str();
                if found.get(2).is_some() {
                    path.rsplit_once('.').map(|(path, _)| path)
                } else {
                    Some(path.trim_end_matches(".len"))
                }
            })
            .collect();
        Self {
            rule: rule.clone(),
            item,
            on: names::is_custom(&event.name).then(|| event.name.clone()),
            field: field.to_string(),
            wanted: Value::clone(wanted),
            found: found.clone(),
            nearest: if found.is_none() && field.contains(['.', '[']) {
                Reading::of(field, event).nearest
            } else {
                None
            },
            reads: fields.into_iter().map(|field| Reading::of(field, event)).collect(),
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

fn inline(rule: &RuleId, kind: &'static str, fields: Value) -> ReportedAction {
    ReportedAction { rule: rule.clone(), kind, item: None, fields: without_nulls(fields) }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
