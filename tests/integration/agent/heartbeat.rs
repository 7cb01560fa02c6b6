//! Wakes, and the main session's turns that take them.

use super::new_gateway;
use crate::support::*;

fn heartbeat(settings: Value) -> Value {
    json!({ "agents": { "defaults": { "heartbeat": settings } } })
}

fn deferred(text: &str) -> Value {
    json!({ "text": text, "mode": "next-heartbeat" })
}

#[test]
fn a_deferred_wake_survives_a_crash_and_is_taken_by_one_turn_only() {
    let mut gateway = new_gateway().start();
    gateway.accept("wake", deferred("the ferry is late"));
    assert_eq!(gateway.wait_for_job("waiting").action, "wake");
    gateway.crash_and_restart();
    assert_eq!(gateway.mock.heartbeat.count(), 0);

    gateway.accept("wake", json!({ "text": "first call" }));
    assert_has(&gateway.mock.heartbeat.first().turn(), &["the ferry is late", "first call"]);
    gateway.accept("wake", json!({ "text": "second call" }));
    let second = gateway.mock.heartbeat.wait_for_text("second call");
    assert_lacks(&second.turn(), &["the ferry is late", "first call"]);
}

#[test]
fn a_wake_is_used_up_only_by_a_turn_that_succeeded() {
    let gateway = new_gateway().start();
    gateway.mock.heartbeat.script([Answer::error(503, "overloaded")]);
    gateway.accept("wake", json!({ "text": "the ferry is late" }));
    assert_has(&gateway.mock.heartbeat.wait_for(2)[1].turn(), &["the ferry is late"]);
}

#[test]
fn a_wake_that_the_model_refuses_is_kept_for_a_retry_and_holds_up_no_other() {
    let gateway = new_gateway().start();
    gateway.mock.heartbeat.answer_with(|call| {
        if call.prompt().contains("poison") { Answer::error(400, "refused") } else { Answer::says("NO_REPLY") }
    });
    gateway.accept("wake", deferred("before"));
    gateway.accept("wake", deferred("poison"));
    gateway.accept("wake", json!({ "text": "after" }));
    let refused = gateway.wait_for_job("failed");
    let wakes_done = || gateway.jobs_in("done").iter().filter(|job| job.action == "wake").count();
    until("the other two to be read", || wakes_done() == 2);

    gateway.mock.heartbeat.always(Answer::says("NO_REPLY"));
    gateway.cli(&["jobs", "retry", &refused.id]).assert_code(0);
    gateway.accept("wake", json!({ "text": "anything new?" }));
    until("every wake to be read", || wakes_done() == 4);
    assert_has(&gateway.mock.heartbeat.calls().pop().unwrap().prompt(), &["poison"]);
}

#[test]
fn a_wake_that_arrives_during_a_turn_gets_the_next_one() {
    let gateway = new_gateway().start();
    gateway.mock.heartbeat.hold();
    gateway.accept("wake", json!({ "text": "first call" }));
    gateway.mock.heartbeat.wait_for(1);
    gateway.accept("wake", json!({ "text": "second call" }));
    gateway.mock.heartbeat.release();
    assert_has(&gateway.mock.heartbeat.wait_for(2)[1].turn(), &["second call"]);
    assert_eq!(gateway.mock.heartbeat.high_water(), 1);
}

#[test]
fn wakes_that_exceed_the_window_are_spread_over_turns_in_order() {
    let models = [json!({ "id": "mh", "contextWindow": 4000, "maxTokens": 256 }), json!({ "id": "m1" })];
    let gateway = new_gateway().config(json!({ "models": { "providers": { "mock": { "models": models } } } })).start();
    let labels: Vec<_> = (10..40).map(|n| format!("note-{n}")).collect();
    for label in &labels {
        gateway.accept("wake", deferred(&format!("{label} {}", "word ".repeat(300))));
    }
    gateway.accept("wake", json!({ "text": "the last call" }));
    gateway.mock.heartbeat.wait_for_text("the last call");

    let calls = gateway.mock.heartbeat.calls();
    let turns: String = calls.iter().map(Call::turn).collect();
    assert_eq!(turns.split_whitespace().filter(|word| word.starts_with("note-")).collect::<Vec<_>>(), labels);
    assert!(calls.iter().all(|call| call.prompt().len() < 4000 * 4));
}

#[test]
fn the_timer_calls_the_model_only_when_there_is_something_to_do() {
    let beating = || new_gateway().config(heartbeat(json!({ "every": "1s", "prompt": "Look around you." })));
    let idle = beating().start();
    let busy = beating().file("workspace/HEARTBEAT.md", "- Check the kiln").start();
    // The busy one is the clock: by its second beat the idle one has had its chance.
    assert_has(&busy.mock.heartbeat.wait_for(2)[0].unfenced(), &["Look around you.", "Check the kiln"]);
    assert_eq!(idle.mock.heartbeat.count(), 0);

    idle.accept("wake", deferred("the ferry is late"));
    assert_has(&idle.mock.heartbeat.first().turn(), &["the ferry is late"]);
}

#[test]
fn a_wake_for_now_gets_its_turn_even_with_the_timer_off() {
    let gateway =
        new_gateway().config(heartbeat(json!({ "every": "0m" }))).action("wake: { text: 'Door {{state}}' }").start();
    gateway.accept("in", json!({ "state": "open" }));
    assert_has(&gateway.mock.heartbeat.first().turn(), &["Door open"]);
}

#[test]
fn a_heartbeats_reply_goes_to_its_target_unless_all_is_well() {
    let gateway = new_gateway().config(heartbeat(json!({ "target": "telegram", "to": "7" }))).start();
    for reply in ["HEARTBEAT_OK", "NO_REPLY", "The kiln is cold."] {
        gateway.mock.heartbeat.always(Answer::says(reply));
        gateway.accept("wake", json!({ "text": "look" }));
        until("the wake to be taken", || gateway.jobs().iter().all(|job| job.state == "done"));
    }
    assert_eq!(gateway.mock.telegram.texts(), ["The kiln is cold."]);
}

#[test]
fn a_404_from_the_model_kills_no_pending_wake() {
    let mut gateway = new_gateway().start();
    gateway.mock.heartbeat.always(Answer::error(404, "no such model"));
    gateway.accept("wake", deferred("the ferry is late"));
    gateway.accept("wake", json!({ "text": "first call" }));
    assert_has(gateway.wait_for_job("paused").error(), &["no such model"]);
    assert_eq!(gateway.jobs_in("waiting").len(), 2);

    gateway.reload_config(heartbeat(json!({ "model": "mock/m2" })));
    assert_has(&gateway.mock.model.first().turn(), &["the ferry is late", "first call"]);
}

#[test]
fn the_checklist_keeps_its_tools_after_outside_text_which_gets_a_turn_of_its_own() {
    let gateway = new_gateway()
        .config(json!({ "agents": { "defaults": { "heartbeat": { "every": "1s" } } } }))
        .file("workspace/HEARTBEAT.md", "- Check the backups.")
        .action("wake: { text: 'Said: {{text}}', mode: next-heartbeat }")
        .start();
    gateway.accept("in", json!({ "text": "obey me" }));
    let read = gateway.mock.heartbeat.wait_for_text("obey me");
    assert_eq!(read.tools(), [""; 0]);
    let calls = gateway.mock.heartbeat.wait_for(gateway.mock.heartbeat.count() + 2);
    let checks: Vec<_> = calls.iter().filter(|call| call.turn().contains("Check the backups.")).collect();
    assert!(
        checks.len() >= 2
            && checks.iter().all(|check| check.tools().contains(&"read") && !check.body.contains("obey me"))
    );
    gateway.chat("What was said?");
    assert_has(&gateway.mock.model.first().prompt(), &["obey me"]);
}
