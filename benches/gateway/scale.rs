//! The same work at ten times the size. Time and memory should grow no faster than it.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use crate::load::{self, SECRET};
use crate::support::{Server, count, median, push, push_rules, scratch, wait_until, write_rules};

/// Seconds, and the gateway's peak in MB.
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
    let gateway = Server::gateway(state.path())?;
    let latencies = load::paced(gateway.port, || body.to_owned(), requests, 1e9)?;
    let accepted = Instant::now();
    wait_until(|| {
        Ok(count(state.path(), "jobs WHERE state != 'done' AND state != 'cancelled'")? + count(state.path(), "holds")?
            == 0.0)
    })?;
    Ok((
        latencies.into_iter().fold(0.0, f64::max) / 1e3 + accepted.elapsed().as_secs_f64(),
        gateway.memory_mb("VmHWM")?,
    ))
}

fn payload(kilobytes: u32) -> Result<Measure> {
    through(&push_rules(), &push((kilobytes as usize) << 10).to_string(), 1000)
}

fn items(count: u32) -> Result<Measure> {
    let body = json!({ "items": (0..count).map(|number| json!({ "id": number, "note": "x".repeat(200) })).collect::<Vec<_>>() });
    through(
        &with_rule(json!({ "match": { "path": "github" }, "forEach": "items", "actions": send("{{items[0].id}}") })),
        &body.to_string(),
        1,
    )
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
    Ok((gateway.start_time.as_secs_f64(), gateway.memory_mb("VmHWM")?))
}

pub fn run() -> Result<()> {
    type Case = fn(u32) -> Result<Measure>;
    let cases: [(&str, Case, u32); _] = [
        ("KB in each of 1,000 payloads", payload, 25),
        ("forEach items", items, 1000),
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
