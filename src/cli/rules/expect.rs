//! Compares what a test expects with what happened.

use serde_json::{Value, json};

use crate::diag::{Problems, did_you_mean};
use crate::document::{Kind, Node};
use crate::lang::condition::{ConditionReader, Subject};
use crate::pipeline::{Report, ReportedAction};
use crate::rule::spec::Expectation;

/// One way in which a test failed.
#[derive(serde::Serialize)]
pub struct Difference {
    pub what: String,
    pub wanted: Value,
    pub found: Value,
}

fn difference(what: impl Into<String>, wanted: Value, found: Value) -> Option<Difference> {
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
        Some(wanted) => differences.extend(difference(
            "status",
            wanted.into(),
            reports.last().and_then(|report| report.status).into(),
        )),
        // `rules: []` must not pass because a rule failed.
        None => {
            let errors = reports.iter().flat_map(|report| &report.errors);
            differences.extend(errors.filter_map(|error| {
                difference(format!("rule `{}`", error.rule), "no error".into(), error.reason.as_str().into())
            }));
        }
    }
    if let Some(wanted) = &expected.actions {
        differences.extend(compare_actions(wanted, reports)?);
    }
    Ok(differences)
}

fn compare_actions(wanted: &Node, reports: &[Report]) -> Result<Vec<Difference>, String> {
    if !matches!(wanted.kind(), Kind::List(_)) {
        return Err(wanted.expected("a list of actions").one_line());
    }
    let wanted: Vec<_> = wanted.items().iter().map(kind_and_fields).collect::<Result<_, _>>()?;
    let is_inline = |kind: &str| matches!(kind, "emit" | "respond");
    let (wanted_inline, wanted_jobs): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|(kind, _)| is_inline(kind));
    // `emit` and `respond` are compared only where the test mentions them.
    let inline = reports
        .iter()
        .flat_map(|report| &report.inline)
        .filter(|action| wanted_inline.iter().any(|(kind, _)| *kind == action.kind));
    let found: Vec<&ReportedAction> = reports.iter().flat_map(|report| &report.actions).chain(inline).collect();
    let mut wanted: Vec<_> = wanted_jobs.iter().chain(&wanted_inline).collect();
    wanted.sort_by_key(|(kind, _)| (is_inline(kind), *kind == "respond"));

    let kinds = difference(
        "actions",
        wanted.iter().map(|(kind, _)| *kind).collect(),
        found.iter().map(|action| action.kind).collect(),
    );
    if let Some(kinds) = kinds {
        return Ok(vec![kinds]);
    }
    let mut differences = Vec::new();
    for (position, ((kind, fields), action)) in wanted.into_iter().zip(found).enumerate() {
        let Some(fields) = fields else { continue };
        let mut problems = Problems::default();
        let mut reader = ConditionReader {
            subject: Subject::Expectation,
            expand: &|text| Some(text.to_owned()),
            problems: &mut problems,
        };
        let conditions = reader.fields(fields, "");
        if let Some(problem) = problems.all().first() {
            return Err(problem.one_line());
        }
        let shown = json!(action);
        for condition in conditions {
            let Some(miss) = condition.test(&shown, &mut Vec::new())? else { continue };
            let hint = did_you_mean(&miss.field, action.fields.keys().map(String::as_str))
                .filter(|hint| miss.found.is_none() && hint.starts_with("did"));
            let what = format!(
                "actions[{position}].{kind}.{}{}",
                miss.field,
                hint.map(|hint| format!(" ({hint})")).unwrap_or_default()
            );
            // The whole text, where the miss has only its start.
            let found = shown.get(&*miss.field).cloned().or(miss.found).unwrap_or_default();
            differences.push(Difference { what, wanted: Value::clone(&miss.wanted), found });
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
