//! Rules and config change on save, whole or not at all.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::*;

fn answering(text: &str) -> String {
    format!("rules: [{{ id: it, match: {{ path: in }}, actions: [respond: {{ body: {text} }}] }}]\n")
}

#[track_caller]
fn wait_for_answer(gateway: &Gateway, text: &str) {
    until(&format!("the answer {text:?}"), || gateway.post("in", "{}").text == text);
}

#[test]
fn saved_rules_take_effect_without_a_restart() {
    let gateway = Gateway::new().rules(&answering("one")).start();
    gateway.reload_rules(&answering("two"));
    assert_eq!(gateway.accept("in", "{}").text, "two");
}

#[test]
fn an_edit_in_place_that_keeps_size_and_time_is_noticed() {
    let gateway = Gateway::new().rules(&answering("one")).start();
    let path = gateway.path("rules/test.yaml");
    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, answering("two")).unwrap();
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    wait_for_answer(&gateway, "two");
}

#[test]
fn a_rules_folder_made_after_the_start_is_loaded_and_watched() {
    let gateway = Gateway::new().start();
    for text in ["one", "two"] {
        gateway.write("rules/new.yaml", &answering(text));
        wait_for_answer(&gateway, text);
    }
    fs::remove_file(gateway.path("rules/new.yaml")).unwrap();
    until("the rule to go", || gateway.post("in", "{}").status == 404);
}

#[test]
fn a_file_named_on_the_command_line_is_watched_across_renames() {
    let gateway = Gateway::new()
        .file("elsewhere/mine.yaml", &answering("one"))
        .args(&["gateway", "--port", "0", "--rules", ".openclaw/elsewhere/mine.yaml"])
        .start();
    for text in ["two", "three"] {
        gateway.write("elsewhere/mine.yaml", &answering(text));
        wait_for_answer(&gateway, text);
    }
}

#[test]
fn an_edited_rhai_function_takes_effect() {
    let gateway = Gateway::new()
        .file("rules/words.rhai", r#"fn word() { "one" }"#)
        .rules("rules: [{ match: { path: in }, vars: { it: word() }, actions: [respond: { body: '{{@vars.it}}' }] }]")
        .start();
    assert_eq!(gateway.accept("in", "{}").text, "one");
    gateway.write("rules/words.rhai", r#"fn word() { "two" }"#);
    wait_for_answer(&gateway, "two");
}

#[test]
fn a_bad_save_keeps_the_old_rules_and_says_where_it_is_wrong() {
    let gateway = Gateway::new().rules(&answering("one")).start();
    gateway.write("rules/test.yaml", &answering("two").replace("respond", "respnod"));
    gateway.wait_for_log("reload refused");
    gateway.wait_for_log("test.yaml:1");
    assert_eq!(gateway.accept("in", "{}").text, "one");
    gateway.reload_rules(&answering("three"));
    assert_eq!(gateway.accept("in", "{}").text, "three");
}

#[test]
fn a_save_that_breaks_one_rule_changes_nothing() {
    let gateway = Gateway::new().rules(&answering("one")).start();
    let rules = "
        rules:
          - { match: { path: in }, actions: [respond: { body: two }] }
          - { match: { path: other }, actions: [agent: { message: hi, agentId: ghost }] }";
    gateway.write("rules/test.yaml", rules);
    gateway.wait_for_log("reload refused");
    assert_eq!(gateway.accept("in", "{}").text, "one");
}

#[test]
fn no_request_finds_the_rules_missing_while_a_file_is_deleted_and_written_again() {
    const GAP: Duration = Duration::from_millis(50);
    let statuses = until_some("a round in which the machine did not stall", || {
        let gateway = Gateway::new().rules(&answering("one")).start();
        let (mut statuses, start) = (Vec::new(), Instant::now());
        let mut is_answered = |text| {
            let answer = gateway.post("in", "{}");
            statuses.push(answer.status);
            answer.text == text
        };
        fs::remove_file(gateway.path("rules/test.yaml")).unwrap();
        while start.elapsed() < GAP && is_answered("one") {}
        gateway.write("rules/test.yaml", &answering("two"));
        let was_brief = start.elapsed() < GAP * 3;
        until("the new rules", || is_answered("two"));
        was_brief.then_some(statuses)
    });
    assert!(statuses.iter().all(|status| *status == 200), "{statuses:?}");
}

#[test]
fn a_new_hook_token_replaces_the_old_one() {
    let mut gateway = Gateway::new().rules(&answering("one")).start();
    let token = "another-token-0123456789abcdef";
    gateway.reload_config(json!({ "hooks": { "token": token } }));
    gateway.post("in", "{}").assert_status(401);
    gateway.send(&Request::post("/hooks/in", "{}").bearer(token)).assert_status(200);
}

#[test]
fn a_config_that_does_not_parse_keeps_the_old_one() {
    let gateway = Gateway::new().rules(&answering("one")).start();
    gateway.write("openclaw.json", "{ hooks: ");
    gateway.wait_for_log("reload refused");
    assert_eq!(gateway.accept("in", "{}").text, "one");
}

#[test]
fn queued_jobs_outlive_the_rule_that_made_them() {
    let gateway = Gateway::new().action("send: { channel: telegram, to: 7, text: '{{text}}' }").start();
    gateway.mock.telegram.hold();
    gateway.accept("in", json!({ "text": "a" }));
    gateway.accept("in", json!({ "text": "b" }));
    gateway.reload_rules("rules: []");
    gateway.mock.telegram.release();
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a", "b"]);
}
