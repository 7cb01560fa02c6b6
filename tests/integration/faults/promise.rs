//! "It arrives, or the owner is told", through kills, against a model and a chat service that misbehave at random.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::traffic::{mark, marked_in};
use crate::support::*;

const EVENTS: usize = 240;
const LARGEST_BATCH: usize = 12;
/// Far below what the config says of the model.
const TRUE_WINDOW: usize = 4000;
const RULES: [&str; 6] = ["guarded", "digest", "bare", "bare-digest", "plain", "faulty"];
/// Their chat takes everything and they have a fallback, so a notice is not enough.
const MUST_ARRIVE: [&str; 2] = ["guarded", "digest"];

fn rules(notices: bool) -> String {
    let (one, all) = ("'{{mark}} {{filler}}'", "'{{#each @batch}}{{mark}} {{filler}} {{/each}}'");
    let run = |text, chat, more: &str| {
        format!("agent: {{ message: {text}, channel: telegram, to: {chat}, wakeMode: next-heartbeat, {more} }}")
    };
    let batch = format!("batch: {{ window: 300ms, max: {LARGEST_BATCH} }},");
    let actions = [
        ("", run(one, 1, &format!("fallback: {one}, alarm: true"))),
        (&batch, run(all, 1, &format!("fallback: {all}, alarm: true"))),
        ("", run(one, 2, "")),
        (&batch, run(all, 2, "")),
        ("", format!("send: {{ channel: telegram, to: 2, text: {one} }}")),
        ("", "send: { channel: telegram, to: 1, text: '{{absent}}' }".into()),
    ];
    let rule = |(id, (storm, action))| {
        format!("  - {{ id: {id}, match: {{ event: 'custom:{id}' }}, {storm} actions: [{action}] }}\n")
    };
    let relay = |id| {
        let actions = format!("[append: {{ file: log, text: seen }}, emit: {{ event: 'custom:{id}' }}]");
        format!("  - {{ id: to-{id}, match: {{ path: {id} }}, actions: {actions} }}\n")
    };
    let rules = String::from_iter(RULES.into_iter().zip(actions).map(rule).chain(RULES.map(relay)));
    format!("use: [{{ preset: notices, with: {{ enabled: {notices}, channel: telegram, to: 2 }} }}]\nrules:\n{rules}")
}

/// All that reached a person: the messages that the chat service took, and the console.
fn run(gateway: Gateway, seed: u64, notices: bool) -> String {
    let mut gateway = gateway.rules(&rules(notices));
    let random = Arc::new(Mutex::new(StdRng::seed_from_u64(seed)));
    let (dice, taken) = (random.clone(), Arc::new(Mutex::new(String::new())));
    gateway.mock.model.answer_with(move |call| {
        let marks: Vec<_> = marked_in(&call.fenced()).into_iter().map(mark).collect();
        // Only a rule's own instructions can tell a model to keep silent, and these are alarms.
        let is_alarm =
            marked_in(&marks.concat()).first().is_some_and(|id| MUST_ARRIVE.contains(&RULES[id % RULES.len()]));
        match dice.lock().random_range(0..8) {
            _ if call.prompt().len() > TRUE_WINDOW => Answer::error(400, "context_length_exceeded"),
            0 => Answer::error(400, "refused"),
            1 => Answer::says(""),
            2 => Answer::stops_short(&marks[..marks.len().div_ceil(2)].join(" ")),
            3 if is_alarm => Answer::says("NO_REPLY"),
            _ => Answer::says(marks.join(" ")),
        }
    });
    let chat = taken.clone();
    gateway.mock.telegram.answer_with(move |call| {
        if call.chat() == "2" && random.lock().random_ratio(1, 3) {
            return Answer::error(400, "chat not found");
        }
        *chat.lock() += &format!("{}\n", call.text());
        Answer::ok()
    });
    gateway.launch();
    for id in 0..EVENTS {
        gateway.accept(RULES[id % RULES.len()], json!({ "mark": mark(id), "filler": "word ".repeat(100) }));
        if id % 100 == 99 {
            gateway.crash_and_restart();
        }
    }
    gateway.wait_for_outcome("held", 0);
    gateway.settle();

    gateway.hasten_notices();
    format!("{}{}", taken.lock(), gateway.console())
}

/// The rules with events that neither arrived nor can be among the cases that the owner was told of.
fn broken_promises(seen: &str) -> BTreeSet<&'static str> {
    let arrived: BTreeSet<_> = marked_in(seen).into_iter().collect();
    let mut missing: BTreeMap<_, usize> = BTreeMap::new();
    for id in (0..EVENTS).filter(|id| !arrived.contains(id)) {
        *missing.entry(RULES[id % RULES.len()]).or_default() += 1;
    }
    let cases =
        |line: &str| line.split_once(" cases)").and_then(|(it, _)| it.rsplit_once('(')?.1.parse().ok()).unwrap_or(1);
    let excused = |rule: &str| {
        let told: usize = seen.lines().filter(|line| line.contains(&format!("`{rule}`"))).map(cases).sum();
        told * if MUST_ARRIVE.contains(&rule) {
            0
        } else if rule.ends_with("digest") {
            LARGEST_BATCH
        } else {
            1
        }
    };
    missing.into_iter().filter(|(rule, missing)| *missing > excused(rule)).map(|(rule, _)| rule).collect()
}

#[test]
fn every_event_arrives_or_the_owner_is_told() {
    for (seed, gateway) in [(1, Some(Gateway::on_sqlite())), (2, Gateway::on_postgres())] {
        let Some(seen) = gateway.map(|gateway| run(gateway, seed, true)) else { continue };
        assert_eq!(broken_promises(&seen), BTreeSet::new(), "{seen}");
        assert_has(&seen, &["[cut: ", "failed for good", "was not delivered", "did not tell you all"]);
    }
}

#[test]
fn the_check_fails_with_the_notices_switched_off() {
    let broken = broken_promises(&run(Gateway::on_sqlite(), 1, false));
    assert_eq!(broken, ["bare", "bare-digest", "faulty", "plain"].into());
}
