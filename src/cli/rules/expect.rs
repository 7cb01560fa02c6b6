//! Compares what a test expects with what happened.

use serde_json::{Value, json};

use crate::diag::{Problems, nearest};
use crate::document::{Kind, Node};
use crate::explain::{Report, ReportedAction};
use crate::lang::condition::{ConditionReader, Subject};
use crate::rule::spec::Expectation;

/// In the order in which a report lists them.
const INLINE: [&str; 6] = ["remember", "forget", "emit", "respond", "reply", "inject"];

/// One way in which a test failed.
#[derive(serde::Serialize)]
pub struct Difference {
    pub what: String,
    pub wanted: Value,
    pub found: Value,
}

pub fn difference(what: impl Into<String>, wanted: Value, found: Value) -> Option<Difference> {
    (wanted != found).then(|| Difference { what: what.into(), wanted, found })
}

/// `reports` has one entry for each event of the test. The error is a fault in the expectation itself.
pub fn compare(expected: &Expectation, reports: &[Report]) -> Result<Vec<Difference>, String> {
    let mut differences = Vec::new();
    if let Some(wanted) = &expected.rules {
        let fired: Vec<_> = reports.iter().flat_map(|report| &report.rules).collect();
        differences.extend(difference("rules", wanted.iter().map(|id| id.as_str()).collect(), json!(fired)));
    }
    match expected.status {
        Some(wanted) => {
            let found = reports.iter().rev().find_map(|report| report.status);
            differences.extend(difference("status", wanted.into(), found.into()));
        }
        None if expected.decision.as_ref().is_some_and(|decision| decision.get("error").is_some()) => {}
        // `rules: []` must not pass because a rule failed.
        None => {
            for error in reports.iter().flat_map(|report| &report.errors) {
                let what = format!("rule `{}`", error.rule);
                differences.extend(difference(what, "no error".into(), error.reason.as_str().into()));
            }
        }
    }
    let held = reports.last().map_or(0, |report| report.held);
    let dropped: u32 = reports.iter().map(|report| report.dropped).sum();
    differences.extend(expected.held.and_then(|wanted| difference("held", wanted.into(), held.into())));
    differences.extend(expected.dropped.and_then(|wanted| difference("dropped", wanted.into(), dropped.into())));
    let waiting = reports.last().map_or(0, |report| report.waiting);
    differences.extend(expected.waiting.and_then(|wanted| difference("waiting", wanted.into(), waiting.into())));
    if let Some(wanted) = &expected.actions {
        differences.extend(compare_actions(wanted, reports)?);
    }
    if let Some(wanted) = &expected.decision {
        let found =
            reports.iter().rev().find_map(|report| report.decision.clone()).ok_or("only a gate has a `decision`")?;
        let word = ["ask", "allow"].into_iter().find(|word| found[word] == true).unwrap_or("deny");
        match wanted.as_text() {
            Some(wanted) => {
                differences.extend(difference(format!("decision ({})", found["reason"]), wanted.into(), word.into()))
            }
            None => differences.extend(compare_fields("decision", wanted, &found)?),
        }
    }
    Ok(differences)
}

fn compare_fields(owner: &str, wanted: &Node, shown: &Value) -> Result<Vec<Difference>, String> {
    let mut problems = Problems::default();
    let expand = &|text: &str| Some(text.to_owned());
    let conditions =
        ConditionReader { subject: Subject::Expectation, expand, problems: &mut problems }.fields(wanted, "");
    if let Some(problem) = problems.all().first() {
        return Err(problem.one_line());
    }
    let mut differences = Vec::new();
    for condition in conditions {
        let Some(miss) = condition.test(shown, crate::event::Format::Json, &mut Vec::new())? else { continue };
        let names = shown.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let meant = if miss.found.is_none() { nearest(&miss.field, names) } else { None };
        let hint = meant.map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default();
        let what = format!("{owner}.{}{hint}", miss.field);
        // The whole text, where the miss has only its start.
        let found = shown.get(&*miss.field).cloned().or(miss.found).unwrap_or_default();
        differences.push(Difference { what, wanted: Value::clone(&miss.wanted), found });
    }
    Ok(differences)
}

fn compare_actions(wanted: &Node, reports: &[Report]) -> Result<Vec<Difference>, String> {
    if !matches!(wanted.kind(), Kind::List(_)) {
        return Err(wanted.expected("a list of actions").one_line());
    }
    let mut wanted: Vec<_> = wanted.items().iter().map(kind_and_fields).collect::<Result<_, _>>()?;
    // Inline actions are compared only where the test mentions them.
    let is_mentioned =
        |action: &&ReportedAction| INLINE.contains(&action.kind) && wanted.iter().any(|(kind, _)| *kind == action.kind);
    let inline = reports.iter().flat_map(|report| &report.inline).filter(is_mentioned);
    let mut found: Vec<_> = reports.iter().flat_map(|report| &report.actions).chain(inline).collect();
    found.sort_by_key(|action| INLINE.iter().position(|inline| *inline == action.kind));
    wanted.sort_by_key(|(kind, _)| INLINE.iter().position(|inline| inline == kind));

    let wanted_kinds = wanted.iter().map(|(kind, _)| *kind).collect();
    if let Some(kinds) = difference("actions", wanted_kinds, found.iter().map(|action| action.kind).collect()) {
        return Ok(vec![kinds]);
    }
    let mut differences = Vec::new();
    for (position, ((kind, fields), action)) in wanted.into_iter().zip(found).enumerate() {
        if let Some(fields) = fields {
            differences.extend(compare_fields(&format!("actions[{position}].{kind}"), fields, &json!(action))?);
        }
    }
    Ok(differences)
}

/// `send`, or `send: { FIELD: CONDITION }`.
fn kind_and_fields(action: &Node) -> Result<(&str, Option<&Node>), String> {
    match (action.as_text(), action.entries()) {
        (Some(kind), _) => Ok((kind, None)),
        (_, [only]) => Ok((&only.key, Some(&only.value).filter(|fields| !matches!(fields.kind(), Kind::Null)))),
        _ => Err(action.expected("one action, such as `send: { text: ... }`").one_line()),
    }
}
