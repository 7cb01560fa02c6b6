//! The queue's corners, on either store: awkward keys, and the owner's place in a session.

use super::new_gateway;
use crate::support::*;

#[test]
fn keys_with_nul_and_very_long_keys_dedupe_batch_and_limit_each_on_its_own() {
    let gateway = new_gateway()
        .rules(
            "
            rules:
              - match: { path: in }
                dedupe: { key: '{{key}}{{n}}' }
                batch: { key: '{{key}}', window: 1h, max: 2 }
                limit: { key: '{{key}}', runs: 1, per: 1h, overflow: drop }
                actions: [send: { channel: telegram, to: '{{key}}', text: '{{#each @batch}}{{n}}{{/each}}' }]",
        )
        .start();
    // PostgreSQL has no NUL in text, and no index entry of more than about 2700 bytes.
    let long = incompressible(8000);
    let keys = ["a\0b".into(), "a\0c".into(), format!("{long}1"), format!("{long}2")];
    for n in [1, 1, 2, 3, 4] {
        keys.iter().for_each(|key| drop(gateway.accept("in", json!({ "key": key, "n": n }))));
    }
    gateway.wait_for_outcome("dropped", 8);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["12"; 4]);
}

#[test]
fn a_session_whose_key_holds_nul_and_is_about_as_long_as_allowed_remembers_and_wakes() {
    let run = "agent: { message: hello, sessionKey: 'hook:it:{{key}}', sessionMode: persistent, deliver: false }";
    let wake = "wake: { text: ferry, sessionKey: 'hook:it:{{key}}' }";
    let rules = format!("rules: [{{ match: {{ path: in }}, actions: [{run}, {run}, {wake}] }}]");
    let gateway = new_gateway().rules(&rules).start();
    gateway.accept("in", json!({ "key": format!("a\0{}", incompressible(1008)) }));
    assert_eq!(gateway.mock.model.wait_for(2)[1].earlier_replies(), 1);
    assert!(gateway.mock.heartbeat.wait_for_text("ferry").earlier_replies() > 0);
}

#[test]
fn nul_in_a_payload_a_reply_and_an_error_loses_nothing() {
    let gateway = new_gateway().action("agent: { message: '{{text}}', channel: telegram, to: 7 }").start();
    gateway.mock.model.script([Answer::says("one\0two")]);
    gateway.mock.telegram.script([Answer::error(400, "bad\0text")]);
    gateway.accept("in", json!({ "text": "a\0b" }));
    assert_has(gateway.wait_for_job("failed").error(), &["bad", "text"]);
    assert_has(gateway.mock.telegram.first().text(), &["one", "two"]);
    assert_eq!(gateway.story(&gateway.event_id(&["--path", "in"]))["payload"]["text"], "a\0b");
}

#[test]
fn a_key_fires_again_when_its_value_changes() {
    let rules = "rules: [{ match: { path: in }, dedupe: { key: disk, value: '{{state}}' }, actions: [ACTION] }]";
    let gateway =
        new_gateway().rules(&rules.replace("ACTION", "send: { channel: telegram, to: 7, text: '{{state}}' }"));
    let gateway = gateway.start();
    for state in ["up", "up", "down", "down", "up"] {
        gateway.accept("in", json!({ "state": state }));
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["up", "down", "up"]);
}

#[test]
fn a_latecomer_joins_a_batch_that_waits_for_its_hour() {
    let rule = |during: &str| {
        let send = "send: { channel: telegram, to: 7, text: '{{#each @batch}}{{n}};{{/each}}' }";
        format!("rules: [{{ id: it, match: {{ path: in }}, batch: {{ quiet: 1ms }}, {during} actions: [{send}] }}]")
    };
    let gateway = new_gateway().rules(&rule("during: '0 0 29 2 *',")).start();
    for n in 1..=2 {
        gateway.accept("in", json!({ "n": n }));
        until("it to wait", || gateway.events(&["--outcome", "held", "--text", "during"]).len() == n);
    }
    gateway.reload_rules(&rule(""));
    assert_eq!(gateway.mock.telegram.first().text(), "1;2;");
}

#[test]
fn an_equal_wake_that_still_waits_is_not_queued_twice() {
    let gateway = new_gateway().start();
    for text in ["ferry", "ferry", "train"] {
        gateway.accept("wake", json!({ "text": text, "mode": "next-heartbeat" }));
    }
    assert_eq!(gateway.jobs_in("waiting").len(), 2);
}

#[test]
fn the_owner_passes_background_turns_that_wait_and_they_keep_their_order() {
    let run = "agent: { message: '{{text}}', sessionKey: main, sessionMode: persistent, deliver: false }";
    let gateway = new_gateway().action(run).start();
    gateway.mock.model.script([Answer::error(429, "slow down").header("retry-after", 600)]);
    let [first, _] = ["first", "second"].map(|text| gateway.accept("in", json!({ "text": text })).run_id());
    until("a setback", || gateway.jobs_in("queued").iter().any(|job| !job.error().is_empty()));
    assert_has(&gateway.chat("the owner"), &[Mock::REPLY]);

    gateway.cli(&["jobs", "retry", &first]).assert_code(0);
    let turns = gateway.mock.model.wait_for(4);
    turns.iter().zip(["first", "the owner", "first", "second"]).for_each(|(it, text)| assert_has(&it.turn(), &[text]));
}

#[test]
fn stop_cancels_the_running_turn_and_the_messages_behind_it() {
    let gateway = new_gateway().with_owner().start();
    gateway.mock.model.hold();
    gateway.mock.inbox.write("one");
    gateway.mock.model.wait_for(1);
    gateway.mock.inbox.wait_until_confirmed(gateway.mock.inbox.write("two"));
    gateway.text_bot("/stop");
    gateway.settle();
    assert_eq!((gateway.jobs_in("cancelled").len(), gateway.mock.model.count()), (2, 1));

    gateway.mock.model.release();
    assert_eq!(gateway.text_bot("three"), Mock::REPLY);
}
