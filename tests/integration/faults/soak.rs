//! Mixed traffic for a long time under a small store cap. `docs/durability.md` says how to run it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::*;

const RULES: &str = "
settings: { retention: { maxBytes: 32MiB } }
rules:
  - { id: plain, match: { path: plain }, dedupe: { key: '{{mark}}', for: 1m }, actions: [http: { url: '<mock>/a', body: '{{mark}}' }] }
  - { id: chat, match: { path: chat }, actions: [send: { channel: telegram, to: '{{chat}}', text: '{{mark}}' }] }
  - { id: batch, match: { path: batch }, batch: { window: 2s }, actions: [http: { url: '<mock>/b', body: '{{#each @batch}}{{mark}} {{/each}}' }] }
  - { id: limit, match: { path: limit }, limit: { runs: 1, per: 2s, key: '{{chat}}' }, actions: [http: { url: '<mock>/c', body: '{{mark}}' }] }
  - { id: items, match: { path: items }, forEach: items, actions: [http: { url: '<mock>/d', body: '{{items[0]}}' }] }
  - id: flow
    match: { path: flow }
    steps: [http: { url: '<mock>/e' }, wait: 3s, http: { url: '<mock>/f', body: '{{mark}}' }]
  - { id: script, match: { path: script }, actions: [js: { module: mark.js }] }
  - { id: after, match: { event: 'job:done', payload: { rule: script } }, actions: [http: { url: '<mock>/g', body: '{{output}}' }] }
  - { id: agent, match: { path: run }, actions: [agent: { message: '{{mark}}', deliver: false }] }
  - { id: large, match: { path: large }, actions: [http: { url: '<mock>/h', body: '{{mark}} {{rows.length}}' }] }";
const PATHS: [&str; 8] = ["plain", "chat", "batch", "limit", "items", "flow", "script", "run"];
const SENDERS: u32 = 4;
const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const MEASURES: [&str; 3] = ["MB of memory", "descriptors", "MB of store"];

/// Posts until it is stored. Gives the marks that must arrive.
fn send(gateway: &Gateway, number: u64) -> Vec<String> {
    let path = if number % 2000 == 1999 { "large" } else { PATHS[number as usize % PATHS.len()] };
    let marks = Vec::from_iter((0..if path == "items" { 5 } else { 1 }).map(|item| format!("mark{number}x{item}")));
    let rows = vec![json!({ "a": 1, "b": [2] }); if path == "large" { 100_000 } else { 0 }];
    let body = json!({ "mark": marks[0], "items": marks, "chat": 1 + number % 61, "rows": rows, "filler": incompressible(3000) });
    while let refusal @ 201.. = gateway.post(path, &body).status {
        assert_eq!(refusal, 503);
        sleep(Duration::from_secs(1));
    }
    marks
}

/// One service after another fails for a while, and the rules are saved anew.
fn disturb(gateway: &Gateway, tick: usize) {
    let Mock { sink, telegram, model, .. } = &*gateway.mock;
    match tick % 18 {
        1 => sink.always(Answer::error(503, "away")),
        3 => sink.always(Answer::ok()),
        7 => telegram.hold(),
        9 => telegram.release(),
        13 => model.always(Answer::error(429, "slow down").header("retry-after", 5)),
        15 => model.always(Answer::says("NO_REPLY")),
        _ => gateway.write("rules/test.yaml", &format!("{RULES}\n# {}", tick / 6)),
    }
}

#[test]
#[ignore = "takes 20 minutes"]
fn soak() {
    let minutes: u64 = std::env::var("OPENCLAW_SOAK_MINUTES").map_or(20, |given| given.parse().unwrap());
    let gateway = Gateway::on_sqlite()
        .limits("-d 1048576")
        .rules(RULES)
        .file("rules/mark.js", "export default (event) => event.context.mark;")
        .start();
    let (ends, next) = (Instant::now() + Duration::from_secs(60 * minutes), AtomicU64::new(0));
    let mut samples = Vec::new();
    gateway.mock.model.always(Answer::says("NO_REPLY"));
    let mut missing: HashSet<String> = std::thread::scope(|scope| {
        let sender = || {
            let mut marks = Vec::new();
            while Instant::now() < ends {
                marks.append(&mut send(&gateway, next.fetch_add(1, Ordering::Relaxed)));
                sleep(Duration::from_millis(50));
            }
            marks
        };
        let senders = Vec::from_iter((0..SENDERS).map(|_| scope.spawn(sender)));
        while Instant::now() < ends || samples.len() % 18 != 0 {
            disturb(&gateway, samples.len());
            sleep(SAMPLE_EVERY);
            let descriptors = std::fs::read_dir(format!("/proc/{}/fd", gateway.pid())).unwrap().count() as u64;
            samples.push([gateway.memory_mb("VmRSS"), descriptors, gateway.store_mb()]);
        }
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    let sent = missing.len();
    until("the queue to drain", || {
        gateway
            .sql("SELECT 1 FROM jobs WHERE finished IS NULL AND action != 'wake' UNION SELECT 1 FROM holds")
            .is_empty()
    });
    let marks = regex::Regex::new(r"mark\d+x\d").unwrap();
    for call in [&gateway.mock.sink, &gateway.mock.telegram, &gateway.mock.model]
        .into_iter()
        .flat_map(|service| service.calls())
    {
        for mark in marks.find_iter(&call.body) {
            missing.remove(mark.as_str());
        }
    }
    let peak = gateway.memory_mb("VmHWM");
    println!(
        "{} events with {sent} marks; {} lost; {} reloads; peak {peak} MB",
        next.into_inner(),
        missing.len(),
        gateway.log_count("reloaded")
    );
    let quarters = Vec::from_iter(samples.chunks(samples.len().div_ceil(4)));
    let mut has_grown = false;
    for (column, what) in MEASURES.iter().enumerate() {
        let medians = Vec::from_iter(
            quarters.iter().map(|quarter| sorted(quarter.iter().map(|sample| sample[column]))[quarter.len() / 2]),
        );
        println!("{what}, by quarter: {medians:?}");
        has_grown |= medians[3] > medians[1] + medians[1] / 5 + 4;
    }
    assert!(missing.is_empty() && peak < 512 && !has_grown);
}
