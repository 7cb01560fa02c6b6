//! The same work at ten times the size. CPU time and memory should grow no faster than it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::load::{self, SECRET};
use crate::support::{Server, count, median, push, push_rules, scratch, wait_until, write_rules};

/// The gateway's CPU seconds, and its peak in MB.
type Measure = (f64, f64);

fn with_rule(rule: Value) -> Value {
    json!({ "endpoints": { "github": { "verify": { "scheme": "github", "secret": SECRET }, "maxBodyBytes": "25MiB" } }, "rules": [rule] })
}

fn send(text: &str) -> Value {
    json!([{ "send": { "channel": "console", "text": text } }])
}

/// From the first request until every job is done.
fn through(rules: &Value, body: &str, requests: u32) -> Result<Measure> {
    let state = scratch()?;
    write_rules(state.path(), rules)?;
    std::fs::write(state.path().join("rules/item.js"), "export default (event) => event.context.items[0].id;")?;
    let gateway = Server::gateway(state.path())?;
    let before = gateway.cpu_seconds()?;
    load::paced(gateway.port, || body.to_owned(), requests, 1e9)?;
    let open = "(SELECT 1 FROM jobs WHERE state != 'done' AND state != 'cancelled' UNION ALL SELECT 1 FROM holds
        UNION ALL SELECT 1 FROM flows WHERE state != 'done' AND state != 'cancelled' LIMIT 1)";
    wait_until(|| Ok(count(state.path(), open)? == 0.0))?;
    Ok((gateway.cpu_seconds()? - before, gateway.memory_mb("VmHWM")?))
}

fn payload(kilobytes: u32) -> Result<Measure> {
    through(&push_rules(), &push((kilobytes as usize) << 10).to_string(), 1000)
}

/// One event's items through a rule with these keys, and through another rule if one is given.
fn items(count: u32, keys: Value, other: Option<Value>) -> Result<Measure> {
    let body = json!({ "items": (0..count).map(|number| json!({ "id": number, "note": "x".repeat(200) })).collect::<Vec<_>>() });
    let mut rule = json!({ "id": "each", "match": { "path": "github" }, "forEach": "items" });
    for (key, value) in keys.as_object().into_iter().flatten() {
        rule[key] = value.clone();
    }
    let mut rules = with_rule(rule);
    rules["rules"] = [rules["rules"][0].take()].into_iter().chain(other).collect();
    through(&rules, &body.to_string(), 1)
}

fn tell_item() -> Value {
    send("{{items[0].id}}")
}

fn items_limited(count: u32) -> Result<Measure> {
    items(count, json!({ "limit": { "runs": 1_000_000, "per": "1h" }, "actions": tell_item() }), None)
}

/// The line moves on about a hundred times at the small size, and a thousand times at the large.
fn items_in_line(count: u32) -> Result<Measure> {
    items(count, json!({ "limit": { "runs": 10, "per": "20ms" }, "actions": tell_item() }), None)
}

fn items_batched(count: u32) -> Result<Measure> {
    items(count, json!({ "batch": { "max": 100 }, "actions": send("{{#each @batch}}{{items[0].id}} {{/each}}") }), None)
}

fn items_emitted(count: u32) -> Result<Measure> {
    let listener = json!({ "match": { "event": "custom:item" }, "actions": tell_item() });
    items(count, json!({ "actions": [{ "emit": { "event": "custom:item" } }] }), Some(listener))
}

fn items_in_flows(count: u32) -> Result<Measure> {
    items(count, json!({ "steps": [tell_item()[0], tell_item()[0]] }), None)
}

fn items_heard(count: u32) -> Result<Measure> {
    let listener = json!({ "match": { "event": "job:done" }, "actions": send("{{cause.items[0].id}}") });
    items(count, json!({ "actions": tell_item() }), Some(listener))
}

fn batch(count: u32) -> Result<Measure> {
    let rule = json!({ "match": { "path": "github" }, "batch": { "max": count }, "actions": send("{{#each @batch}}{{after}} {{/each}}") });
    through(&with_rule(rule), &push(8 << 10).to_string(), count)
}

/// All in one lane.
fn backlog(count: u32) -> Result<Measure> {
    through(&push_rules(), &json!({ "ref": "refs/heads/main" }).to_string(), count)
}

/// The start, which loads them.
fn rules(count: u32) -> Result<Measure> {
    let state = scratch()?;
    let rule = |number| json!({ "match": { "path": "github", "payload": { "repository.full_name": format!("acme/{number}") } }, "actions": send("{{after}}") });
    write_rules(state.path(), &json!({ "rules": (0..count).map(rule).collect::<Vec<_>>() }))?;
    let gateway = Server::gateway(state.path())?;
    Ok((gateway.cpu_seconds()?, gateway.memory_mb("VmHWM")?))
}

pub fn run() -> Result<()> {
    type Case = fn(u32) -> Result<Measure>;
    let cases: [(&str, Case, u32); _] = [
        ("KB in each of 1,000 payloads", payload, 25),
        ("forEach items", |count| items(count, json!({ "actions": tell_item() }), None), 1000),
        ("items under a limit with room", items_limited, 1000),
        ("items in a limit's waiting line", items_in_line, 1000),
        ("items in batches of 100", items_batched, 1000),
        ("items with emit", items_emitted, 1000),
        ("items with js", |count| items(count, json!({ "actions": [{ "js": { "module": "item.js" } }] }), None), 1000),
        ("items with steps", items_in_flows, 1000),
        ("items with a job:done listener", items_heard, 1000),
        ("rules", rules, 1000),
        ("events in a batch", batch, 100),
        ("jobs in one lane", backlog, 10_000),
    ];
    for (what, case, size) in cases {
        let measure = |size| {
            let (seconds, memory) = (0..3).map(|_| case(size)).collect::<Result<(Vec<_>, Vec<_>)>>()?;
            anyhow::Ok((median(seconds), median(memory)))
        };
        let ((time, memory), (more_time, more_memory)) = (measure(size)?, measure(10 * size)?);
        println!(
            "{size} and {} {what}: {time:.3} s and {more_time:.3} s ({:.1} times); {memory:.0} MB and {more_memory:.0} MB",
            10 * size,
            more_time / time
        );
    }
    Ok(())
}
