//! An event, and what came of it, written as a rule test.

use serde::de::DeserializeSeed;
use serde_json::{Map, Value, json};

use super::{Report, views};
use crate::event::{Event, Provenance, Selection};
use crate::lang::value::{entries, items};
use crate::pattern;
use crate::rule::{Rule, RuleSet};
use crate::store::EventDetail;

/// A value that is no longer than this stands on its key's line.
const MAX_INLINE: usize = 80;
/// The first of these that an action has is what a test expects of it.
const EXPECTED_FIELDS: [&str; 4] = ["text", "message", "url", "file"];

/// What every request carries, and no rule is likely to test.
const TRANSPORT_HEADERS: [&str; 9] = [
    "content-encoding",
    "host",
    "content-length",
    "content-type",
    "accept",
    "accept-encoding",
    "connection",
    "x-forwarded-for",
    "x-forwarded-proto",
];

/// Expects what a stored event did. It has the whole payload, as it is meant to outlast changes to the rules.
pub fn of_stored(detail: &EventDetail, event: &Event, rules: &RuleSet) -> String {
    let mut test = input(event, None);
    let started = detail.flows.iter().filter(|(role, _)| role == "started").map(|(_, detail)| views::flow(detail));
    let steps: Vec<_> = started.flat_map(|flow| items(&flow["steps"]).cloned().collect::<Vec<_>>()).collect();
    for (key, field, state) in [("results", "result", "done"), ("errors", "error", "failed")] {
        let given = steps.iter().filter(|step| step["state"] == state && !step["job"].is_null());
        test[key] = given.filter_map(|step| Some((step["id"].as_str()?.to_owned(), step[field].clone()))).collect();
    }
    // A test's flow is never too late for its sender.
    let status = detail.summary.status.filter(|status| *status != 202 || steps.is_empty());
    test["now"] = json!(event.time);
    let matched = || detail.summary.rules.iter().filter_map(|id| rules.rule(id));
    let is_masked =
        ["headers", "query"].iter().flat_map(|key| entries(&test[key])).any(|(_, value)| value == "[secret]");
    let notes = [
        (
            is_masked || matched().any(Rule::reads_credential),
            "Credentials in headers and parameters are not stored: add those that a `match` reads.",
        ),
        (matched().any(Rule::counts_events), "A `threshold` counts the earlier events too: list them under `events`."),
        (matched().any(Rule::recalls_anything), "A rule recalls values: give them under `state`."),
    ];
    let notes = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| format!("  # {note}\n"));
    written(test, json!({ "rules": detail.summary.rules, "status": status }), &notes.collect::<String>())
}

/// Expects what a dry run did, with only those parts of the event that these rules read. `None` if one failed.
pub fn of_dry_run(event: &Event, rules: &RuleSet, results: Value, report: &Report) -> Option<String> {
    report.errors.is_empty().then_some(())?;
    let mut test = input(event, event.path().and_then(|path| rules.selection(path)));
    (test["results"], test["now"]) = (results, json!(event.time));
    test["name"] = json!(match Vec::from_iter(report.rules.iter().map(|rule| &**rule)).join(" and ") {
        none if none.is_empty() => "no rule fires".into(),
        rules => format!("it fires {rules}"),
    });
    let action = |action: &super::report::ReportedAction| {
        let field = EXPECTED_FIELDS.iter().find_map(|name| action.fields.get_key_value(*name));
        // A test's event has another id.
        field
            .filter(|(_, value)| !value.to_string().contains(&event.id.to_string()))
            .map_or(json!(action.kind), |(name, value)| json!({ action.kind: { name: value } }))
    };
    let actions = Vec::from_iter(report.actions.iter().map(action));
    let status = report.status.filter(|status| *status != 200);
    let decision = report.decision.as_ref().map(|it| json!({ "allow": it["allow"], "ask": it["ask"] }));
    Some(written(
        test,
        json!({ "rules": report.rules, "actions": actions, "status": status, "decision": decision }),
        "",
    ))
}

/// The keys of a test that give its event.
fn input(event: &Event, selection: Option<&Selection>) -> Value {
    let mut test = json!({ "name": format!("{} of {}", event.path().unwrap_or(&event.name), event.time) });
    if let Some(request) = &event.request {
        let named = |fields: &Value, left_out: &[&str]| -> Map<_, _> {
            let is_kept =
                |name: &str| selection.map_or(!left_out.contains(&name), |it| it.has_name(&name.to_lowercase()));
            entries(fields)
                .filter(|(name, _)| is_kept(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        let mut headers = named(&request.headers, &TRANSPORT_HEADERS);
        if !event.payload.format.is_json() {
            let given = request.headers.get("content-type").cloned();
            headers.insert("content-type".into(), given.unwrap_or(json!(crate::inbound::body::FORM_TYPE)));
        }
        (test["method"], test["path"]) = (json!(request.method), json!(request.path));
        (test["headers"], test["query"]) = (headers.into(), named(&request.query, &[]).into());
    } else {
        let Provenance { trust, origins } = &event.lineage.provenance;
        test["event"] = json!({ "name": event.name, "trust": trust, "origins": origins });
    }
    let whole = &**event.payload.tree();
    test["payload"] = selection.and_then(|it| it.deserialize(whole).ok()).unwrap_or_else(|| whole.clone());
    test
}

fn written(mut test: Value, expected: Value, notes: &str) -> String {
    test["expect"] = crate::event::action::without_nulls(expected).into();
    if let Value::Object(keys) = &mut test {
        keys.retain(|key, value| key == "payload" || !value.is_null() && *value != json!({}));
    }
    format!("tests:\n{notes}  - {}\n", block(&test, 4))
}

/// YAML's block form, from the first key or dash on.
fn block(value: &Value, indent: usize) -> String {
    let is_short = |value: &Value| !value.is_array() && !value.is_object() || value.to_string().len() <= MAX_INLINE;
    let item = |item: &Value| format!("- {}", if is_short(item) { inline(item) } else { block(item, indent + 2) });
    let entry = |(key, value): (&String, &Value)| {
        let is_plain = pattern!(r"^[A-Za-z_][A-Za-z0-9_-]*$").is_match(key)
            && !["true", "false", "null"].contains(&&*key.to_lowercase());
        let key = if is_plain { key.clone() } else { inline(&json!(key)) };
        match is_short(value) {
            true => format!("{key}: {}", inline(value)),
            false => format!("{key}:\n{}{}", " ".repeat(indent + 2), block(value, indent + 2)),
        }
    };
    Vec::from_iter(items(value).map(item).chain(entries(value).map(entry))).join(&format!("\n{}", " ".repeat(indent)))
}

/// JSON is YAML, and keeps every value as it is.
fn inline(value: &Value) -> String {
    // In a rule file, that would read an option.
    let json = value.to_string().replace("${options.", "$${options.");
    // JSON lets these stand, and neither YAML nor a terminal does.
    let escape = |found: &regex::Captures| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
    pattern!(r"[\x7f-\x9f\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}]").replace_all(&json, escape).into_owned()
}
