//! A conversation's life: resets, compaction and its transcript.

use super::new_gateway;
use crate::support::*;

fn resetting(reset: Value) -> Gateway {
    new_gateway().config(json!({ "session": { "reset": reset } })).hook("it", &["session:auto-reset"], RECORDER)
}

/// A gateway whose model has room for about eight [`long_line`]s.
fn cramped(compaction: Value) -> Gateway {
    let models = json!([{ "id": "m1", "contextWindow": 8000, "maxTokens": 256 }]);
    new_gateway()
        .config(json!({ "models": { "providers": { "mock": { "models": models } } } }))
        .config(json!({ "agents": { "defaults": { "compaction": compaction } } }))
        .hook("it", &["session:compact:after"], RECORDER)
}

fn long_line(number: usize) -> String {
    format!("line-{number:02} {}", "word ".repeat(600))
}

#[test]
fn a_stale_session_is_reset_by_the_next_message_and_a_fresh_one_is_not() {
    let far_hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    for reset in [json!({ "mode": "daily", "atHour": far_hour }), json!({ "mode": "idle", "idleMinutes": 60 })] {
        let mut gateway = resetting(reset.clone()).start();
        gateway.chat("fire the kiln");
        gateway.chat("is it hot?");
        assert_eq!(gateway.mock.model.last().earlier_replies(), 1);

        gateway.let_two_days_pass();
        gateway.chat("good morning");
        assert_lacks(&gateway.mock.model.last().prompt(), &["fire the kiln"]);
        let context = &gateway.seen("session:auto-reset")["context"];
        let wanted = json!({ "reason": reset["mode"], "agentId": "main", "workspaceDir": gateway.path("workspace") });
        assert_holds(context, wanted);
        assert!(context["cfg"].is_object());
        assert_ne!(context["nextSessionId"].as_str().unwrap(), context["sessionEntry"]["sessionId"].as_str().unwrap());
    }
}

#[test]
fn without_a_reset_mode_a_session_lasts() {
    let mut gateway = new_gateway().start();
    gateway.chat("fire the kiln");
    gateway.let_two_days_pass();
    gateway.chat("good morning");
    assert_has(&gateway.mock.model.last().prompt(), &["fire the kiln"]);
}

#[test]
fn compact_replaces_the_old_turns_with_the_models_summary() {
    let gateway = new_gateway().with_short_memory().start();
    gateway.chat("fire the kiln");
    gateway.chat("is it hot?");
    gateway.mock.model.script([Answer::says("They spoke of pottery.")]);
    gateway.chat("/compact");
    assert_has(&gateway.mock.model.last().prompt(), &["fire the kiln"]);
    gateway.chat("and now?");
    let prompt = gateway.mock.model.last().prompt();
    assert_has(&prompt, &["They spoke of pottery."]);
    assert_lacks(&prompt, &["fire the kiln"]);
}

#[test]
fn a_compaction_that_fails_loses_nothing() {
    let gateway = new_gateway().with_short_memory().start();
    gateway.chat("fire the kiln");
    gateway.chat("is it hot?");
    gateway.mock.model.script([Answer::error(400, "no summaries today")]);
    assert_has(&gateway.spawn(&["chat", "-m", "/compact"]).finish().text(), &["no summaries today"]);
    gateway.chat("and now?");
    assert_has(&gateway.mock.model.last().prompt(), &["fire the kiln", "is it hot?"]);
}

#[test]
fn a_filling_context_is_compacted_unasked_unless_that_is_switched_off() {
    for is_enabled in [true, false] {
        let gateway = cramped(json!({ "enabled": is_enabled, "keepRecentTokens": 1000 })).start();
        gateway.mock.model.answer_with(|call| match call.tools().is_empty() {
            true => Answer::says("They counted lines."),
            false => Answer::says(Mock::REPLY),
        });
        for number in 0..12 {
            assert_has(&gateway.chat(&long_line(number)), &[Mock::REPLY]);
        }
        let prompt = gateway.mock.model.wait_for_text("line-11").prompt();
        assert_lacks(&prompt, &["line-00"]);
        assert_has(&prompt, &["line-10"]);
        assert_eq!(prompt.contains("They counted lines."), is_enabled);
        assert_eq!(!gateway.seen_names().is_empty(), is_enabled);
    }
}

#[test]
fn the_session_file_is_json_lines_of_messages_and_outlives_the_reset() {
    let gateway = new_gateway().hook("it", &["command:new"], RECORDER).start();
    gateway.chat("fire the kiln");
    gateway.chat("/new");
    gateway.chat("another matter");
    let event = gateway.seen("command:new");
    let mut lines = gateway.json_lines(event["context"]["previousSessionEntry"]["sessionFile"].as_str().unwrap());
    lines.retain(|line| line["type"] == "message");
    assert_eq!(lines.iter().map(|line| &line["message"]["role"]).collect::<Vec<_>>(), ["user", "assistant"]);
    assert_has(&lines[0]["message"]["content"].to_string(), &["fire the kiln"]);
    assert_has(&lines[1]["message"]["content"].to_string(), &[Mock::REPLY]);
}
