//! One event against many rules, in this process: parsing, matching and rendering, without the store.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use openclaw::event::{Event, Lineage, Payload, Plan, Provenance, Request};
use openclaw::rule::RuleSet;
use serde_json::{Value, json};

use crate::support::{median, push, scratch, snapshot};

/// The median of several rounds, in µs.
fn cost(rules: &Value, event: impl Fn(&RuleSet) -> Result<Event>, is_right: fn(&Plan) -> bool) -> Result<f64> {
    let state = scratch()?;
    let snapshot = snapshot(state.path(), &json!({ "rules": rules }))?;
    ensure!(is_right(&snapshot.rules.evaluate(&event(&snapshot.rules)?)), "the event did not do what it should");
    let round = |_| {
        let (began, mut events) = (Instant::now(), 0.0);
        while began.elapsed().as_millis() < 100 {
            black_box(snapshot.rules.evaluate(&event(&snapshot.rules)?));
            events += 1.0;
        }
        Ok(began.elapsed().as_secs_f64() * 1e6 / events)
    };
    Ok(median((0..9).map(round).collect::<Result<_>>()?))
}

pub fn run() -> Result<()> {
    let body = bytes::Bytes::from(push(8 << 10).to_string());
    let request =
        Request { path: "github".into(), headers: Arc::new(json!({ "x-github-event": "push" })), ..Request::default() };
    let event = |rules: &RuleSet| {
        let payload = Payload::parse_selected(body.clone(), rules.selection("github").context("no selection")?)?;
        Ok(Event::webhook(request.clone(), Timestamp::now(), payload))
    };
    type Match = fn(&str) -> Value;
    let kinds: [(&str, Match); _] = [
        ("a path each", |name| json!({ "path": if name == "acme/api" { "github" } else { name } })),
        (
            "one path, a value each",
            |name| json!({ "path": "github", "headers": { "x-github-event": "push" }, "payload": { "repository.full_name": name } }),
        ),
        (
            "one path, a prefix each",
            |name| json!({ "path": "github", "payload": { "repository.full_name": { "prefix": name } } }),
        ),
        (
            "one path, a glob each",
            |name| json!({ "path": "github", "payload": { "repository.full_name": { "glob": format!("{name}*") } } }),
        ),
        (
            "one path, Rhai each (not indexed)",
            |name| json!({ "path": "github", "when": format!("payload.repository.full_name == \"{name}\"") }),
        ),
    ];
    for (kind, matcher) in kinds {
        let with = |count: usize| {
            // The last one matches.
            let names = (1..count).map(|number| format!("acme/other-{number}")).chain(["acme/api".into()]);
            let rules = names.map(|name| json!({ "match": matcher(&name), "actions": [{ "send": { "channel": "console", "text": "{{pusher.name}} pushed {{after}}" } }] }));
            cost(&rules.collect(), event, |plan| plan.firings.len() == 1)
        };
        let [few, more, most] = [with(10)?, with(1000)?, with(10_000)?];
        println!(
            "{kind}: {few:.1} µs with 10 rules, {more:.1} with 1,000, {most:.1} with 10,000 => {:.2} times",
            most / few
        );
    }

    let guard = |number| {
        let conditions =
            json!({ "toolName": "exec", "params.command": { "regex": format!(r"\btool-{number}\s+--force\b") } });
        json!({ "match": { "event": "before_tool_call", "payload": conditions }, "actions": [{ "block": "Not that." }] })
    };
    let call = json!({ "toolName": "exec", "params": { "command": "cd /srv/app && git pull && tool-99 --force" } });
    let event = |_: &RuleSet| {
        Ok(Event::new("before_tool_call", Timestamp::now(), call.clone().into(), Lineage::new(Provenance::OWNER)))
    };
    let is_denied = |plan: &Plan| plan.decision.as_ref().is_some_and(|decision| decision.denial.is_some());
    println!("a gate of 100 regex rules, all tried: {:.1} µs", cost(&(0..100).map(guard).collect(), event, is_denied)?);
    Ok(())
}
