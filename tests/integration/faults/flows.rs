//! Flows through kills, freezes and reloads: each step once and in order, and every count right.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const FLOWS: usize = 60;
/// The calls of each flow.
const STEPS: [&str; 4] = ["first", "tick", "tick", "last"];

/// Each edition has another last step, which flows under way must reach.
fn rules(edition: usize) -> String {
    let call = |step: &str, more: &str| {
        format!("http: {{ url: '<mock>/{step}', json: {{ flow: '{{{{n}}}}', step: {step}, {more} }} }}")
    };
    let seen = format!(
        "first: '{{{{@steps.first}}}}', sum: '{{{{@steps.sum}}}}', back: '{{{{@steps.back.n}}}}', edition: {edition}"
    );
    let steps = [
        &format!("{{ id: first, {} }}", call("first", "")),
        "{ id: sum, remember: { key: count, add: 1 } }",
        "wait: 200ms",
        &format!("{{ repeat: {{ every: 100ms, times: 2 }}, {} }}", call("tick", "")),
        "{ id: back, wait: { for: { path: back, payload: { n: '{{n}}' } } } }",
        &format!("{{ id: last, {} }}", call("last", &seen)),
    ];
    flow_rule("", &steps)
}

fn run(gateway: Gateway, seed: u64) {
    let (mut gateway, mut random) = (gateway.rules(&rules(0)).start(), StdRng::seed_from_u64(seed));
    let mut dice = StdRng::seed_from_u64(seed);
    let refused = BTreeSet::from_iter((0..FLOWS).map(|_| dice.random_range(0..FLOWS * 20)));
    let count = std::sync::atomic::AtomicUsize::new(0);
    gateway.mock.sink.answer_with(move |call| {
        if refused.contains(&count.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) {
            return Answer::error(503, "busy");
        }
        Answer::json(200, call.json["flow"].clone())
    });
    for n in 0..FLOWS + 5 {
        if n < FLOWS {
            gateway.start_flow(json!({ "n": n }));
        }
        if n >= 5 {
            gateway.accept("back", json!({ "n": n - 5 }));
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..40)));
        match n % 12 {
            3 => gateway.reload_rules(&rules(n)),
            7 => {
                gateway.signal(Signal::SIGSTOP);
                std::thread::sleep(Duration::from_millis(300));
                gateway.signal(Signal::SIGCONT);
            }
            11 => gateway.crash_and_restart(),
            _ => {}
        }
    }
    gateway.wait_for_flows("done", FLOWS);

    let (calls, mut sums) = (gateway.mock.sink.calls(), BTreeSet::new());
    for n in 0..FLOWS {
        // Only a job that was not finished may be tried again, and it keeps its key.
        let mut own = Vec::from_iter(calls.iter().filter(|call| call.json["flow"] == n));
        own.dedup_by_key(|call| call.header("idempotency-key").to_owned());
        assert_eq!(Vec::from_iter(own.iter().map(|call| &call.json["step"])), STEPS, "flow {n}");
        assert_holds(&own[3].json, json!({ "first": n, "back": n }));
        sums.insert(own[3].json["sum"].as_u64().unwrap());
    }
    assert_eq!(sums, BTreeSet::from_iter(1..=FLOWS as u64));
    assert_eq!(gateway.cli(&["state", "get", "count"]).stdout.trim(), FLOWS.to_string());
}

#[test]
fn flows_survive_on_sqlite() {
    run(Gateway::on_sqlite(), 1);
}

#[test]
fn flows_survive_on_postgres() {
    Gateway::on_postgres().into_iter().for_each(|gateway| run(gateway, 2));
}
