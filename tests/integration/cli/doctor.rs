//! `openclaw doctor`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const ASK: &str = "agent: { message: hi, deliver: false }";

/// The check in this area that mentions this text. It must have this status, and a fix.
#[track_caller]
fn trouble(gateway: &Gateway, area: &str, status: &str, text: &str) -> String {
    let output = gateway.cli(&["doctor", "--json"]).assert_code(i32::from(status == "error"));
    let report = output.json();
    let is_it = |check: &&Value| check["area"] == area && check["message"].as_str().unwrap().contains(text);
    let Some(check) = report["checks"].as_array().unwrap().iter().find(is_it) else { panic!("{report:#}") };
    assert_eq!(check["status"], status, "{check}");
    check["fix"].as_str().unwrap().to_owned()
}

#[test]
fn a_sound_installation_passes_every_check_and_nobody_is_called() {
    let owner = json!({ "channels": { "telegram": { "allowFrom": [OWNER] } } });
    let gateway = Gateway::new().config(owner).action(ASK).start();
    std::fs::set_permissions(gateway.path("openclaw.json"), PermissionsExt::from_mode(0o600)).unwrap();
    let told = gateway.cli(&["doctor"]).assert_code(0).stdout;
    assert!(told.lines().all(|line| line.starts_with('✓')), "{told}");
    assert_has(&told, &["config", "secrets", "mock/m1", "telegram", "store", "jobs", "running"]);
    assert_lacks(&told, &[TOKEN, ADMIN_TOKEN, MODEL_KEY, BOT_TOKEN]);
    assert_eq!(gateway.mock.model.count() + gateway.mock.telegram.count(), 0);
}

#[test]
fn an_empty_home_is_told_how_to_begin_and_stays_empty() {
    let gateway = Gateway::bare();
    assert_has(&trouble(&gateway, "config", "warning", "openclaw.json"), &["openclaw gateway"]);
    assert_has(&trouble(&gateway, "gateway", "warning", "not running"), &["openclaw gateway"]);
    assert!(!gateway.has(""));
}

#[test]
fn a_mistake_in_a_rule_is_given_with_its_place() {
    assert_has(&trouble(&Gateway::new().action("sned: {}"), "config", "error", "test.yaml:5"), &["send"]);
}

#[test]
fn sections_that_are_not_read_are_named() {
    let gateway = Gateway::new().config(json!({ "browser": {}, "channels": { "imessage": {} } }));
    trouble(&gateway, "skipped", "warning", "browser");
    trouble(&gateway, "skipped", "warning", "channels.imessage");
}

#[test]
fn weak_exposed_and_unset_secrets_are_named() {
    let gateway = Gateway::new().config(json!({ "hooks": { "token": "short" } }));
    std::fs::set_permissions(gateway.path("openclaw.json"), PermissionsExt::from_mode(0o644)).unwrap();
    trouble(&gateway, "secrets", "warning", "hooks.token");
    assert_has(&trouble(&gateway, "secrets", "warning", "other users"), &["chmod 600"]);
    let gateway = gateway.rules("use: [{ preset: github, with: { secret: '${NOT_SET}' } }]");
    trouble(&gateway, "secrets", "error", "NOT_SET");
}

#[test]
fn a_variable_that_an_action_needs_is_named_before_a_job_waits_for_it() {
    let gateway = Gateway::new().action("http: { url: '<mock>/', headers: { authorization: '${CRM_TOKEN}' } }");
    assert_has(&gateway.cli(&["doctor"]).stdout, &["CRM_TOKEN"]);
}

#[test]
fn a_missing_model_is_an_error_only_if_a_rule_needs_one() {
    let gateway = Gateway::new().config(json!({ "agents": null }));
    trouble(&gateway, "model", "warning", "no model");
    assert_has(&trouble(&gateway.action(ASK), "model", "error", "no model"), &["agents.defaults.model"]);
}

#[test]
fn a_missing_key_or_bot_token_names_what_to_set() {
    let keyless = json!({ "agents": { "defaults": { "model": { "primary": "anthropic/claude-sonnet-5" } } } });
    let fix = trouble(&Gateway::new().config(keyless).action(ASK), "model", "error", "no key");
    assert_has(&fix, &["ANTHROPIC_API_KEY"]);
    let mute = Gateway::new().config(json!({ "channels": null })).action("send: { channel: telegram, to: 7, text: a }");
    assert_has(&trouble(&mute, "config", "warning", "telegram"), &["botToken"]);
}

#[test]
fn a_damaged_store_is_an_error() {
    trouble(&Gateway::new().file("rules-data/store.db", &"not a database ".repeat(100)), "store", "error", "");
}

#[test]
fn dead_and_paused_jobs_are_reported() {
    let gateway = Gateway::new().action(ASK).start();
    gateway.mock.model.script([Answer::error(400, "malformed"), Answer::error(401, "bad key")]);
    gateway.accept("in", "{}");
    gateway.wait_for_job("failed");
    assert_has(&trouble(&gateway, "jobs", "warning", "1 job"), &["jobs retry"]);
    gateway.mock.model.always(Answer::error(401, "bad key"));
    gateway.accept("in", "{}");
    gateway.wait_for_job("paused");
    trouble(&gateway, "jobs", "error", "paused");
}

#[test]
fn doctor_names_what_the_defaults_on_delivery_concern() {
    let rule = "{ id: relay, match: { path: in }, batch: { max: 5 }, actions: [emit: { event: 'custom:it' }] }";
    let gateway = Gateway::new().with_owner().config(json!({ "hooks": { "presets": ["gmail"] } }));
    let gateway = gateway.file("workspace/MEMORY.md", &"x".repeat(30_000)).rules(&format!("rules: [{rule}]"));
    let wanted = ["`relay` takes its `js` or `emit` once for each", "`last` is telegram", "limit of 60", "`MEMORY.md`"];
    assert_has(&gateway.cli(&["doctor"]).text(), &wanted);
}
