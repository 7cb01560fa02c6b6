//! Reading and replaying a million stored events.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use openclaw::event::{Event, Request};
use openclaw::pipeline::Engine;
use openclaw::store::{Location, Store};
use serde_json::{Value, json};

use crate::support::{Server, get, median, memory_mb, openclaw, runtime, scratch, snapshot, time_command, write_rules};

const EVENTS: i64 = 1_000_000;

/// About 1 KB. One in a hundred is critical.
fn alert(number: i64) -> Value {
    let labels: Value =
        (0..16).map(|label| (format!("label_{label}"), format!("value-{}", (number + label) % 97))).collect();
    json!({
        "id": number, "severity": if number % 100 == 0 { "critical" } else { "warning" }, "host": format!("web-{}", number % 50), "labels": labels,
        "summary": "The request latency of the checkout service has been above its objective for five minutes. ".repeat(5),
    })
}

fn rules(severities: Value, (storm_key, storm): (&str, Value)) -> Value {
    let matcher = json!({ "path": "alerts", "payload": { "severity": severities } });
    json!({ "rules": [{ "id": "page", "match": matcher, storm_key: storm, "actions": [{ "agent": { "message": "{{#each @batch}}{{host}}: {{summary}}{{/each}}" } }] }] })
}

pub fn run() -> Result<()> {
    let folder = scratch()?;
    let state = folder.path();
    let snapshot = snapshot(state, &rules(json!("critical"), ("batch", json!(false))))?;
    std::fs::create_dir_all(snapshot.paths.data())?;
    runtime()?.block_on(async {
        let (store, start) = (
            Store::open(Location::File(snapshot.paths.store()), "").await?,
            Timestamp::now() - SignedDuration::from_hours(7 * 24),
        );
        let request = Request {
            path: "alerts".into(),
            headers: Arc::new(json!({ "content-type": "application/json" })),
            ..Request::default()
        };
        let event = |number| {
            Event::webhook(request.clone(), start + SignedDuration::from_millis(600 * number), alert(number).into())
        };
        futures_util::stream::iter(0..EVENTS)
            .map(|number| Engine::live(&snapshot, &store).submit(event(number)))
            .buffered(256)
            .try_for_each(async |_| Ok(()))
            .await
    })?;

    for (filter, expected) in
        [(&[][..], "/alerts"), (&["--outcome", "fired"], "page"), (&["--path", "other"], "no events")]
    {
        println!(
            "events list {}: {:.1} ms",
            filter.join(" "),
            time_command(state, &[&["events", "list"], filter].concat(), "", expected)?
        );
    }
    let gateway = Server::gateway(state)?;
    let token = std::fs::read_to_string(snapshot.paths.admin_token())?;
    let first_page = |_| {
        let began = Instant::now();
        for path in ["/inspector/", "/api/status", "/api/events?limit=50", "/api/stats?since=24h", "/api/rules"] {
            ensure!(get(gateway.port, path, &token)?.contains(" 200 "), "{path} was refused");
        }
        Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    println!(
        "the inspector's first page, five requests in turn: {:.1} ms",
        median((0..9).map(first_page).collect::<Result<_>>()?)
    );
    drop(gateway);

    let changes = [
        ("8d", "every event now starts a run", rules(json!(["critical", "warning"]), ("batch", json!(false)))),
        ("8d", "the critical ones are now batched", rules(json!("critical"), ("batch", json!({ "window": "1h" })))),
        (
            "1d",
            "every event is now batched",
            rules(json!(["critical", "warning"]), ("batch", json!({ "window": "5m" }))),
        ),
        (
            "1d",
            "every event is now under a limit that drops",
            rules(json!(["critical", "warning"]), ("limit", json!({ "runs": 10, "per": "1h", "overflow": "drop" }))),
        ),
    ];
    for (since, change, rules) in changes {
        write_rules(state, &rules)?;
        let began = Instant::now();
        let mut child = openclaw(state, &["rules", "backtest", "--json", "--limit", "1", "--since", since])
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::null())
            .spawn()?;
        let mut peaks = Vec::new();
        while child.try_wait()?.is_none() {
            peaks.extend(memory_mb(child.id(), "VmHWM"));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let report: Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
        let events = report["events"].as_f64().filter(|events| *events > 0.0).context("no event was replayed")?;
        let (rate, last) = (events / began.elapsed().as_secs_f64(), peaks.last().context("no sample")?);
        println!(
            "backtest, {change}: {events} events, {rate:.0} a second; peak {:.0} MB after a tenth, {last:.0} MB at the end",
            peaks[peaks.len() / 10]
        );
    }
    Ok(())
}
