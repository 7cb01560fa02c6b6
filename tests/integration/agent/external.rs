//! `POST /api/events`: another agent's events before our rules.

use crate::support::*;

const RULES: &str = r#"
rules:
  - id: no-rm
    match: { event: before_tool_call, payload: { params.command: { prefix: rm } } }
    actions: [block: Not that.]
  - id: deploys
    match: { event: before_tool_call, payload: { params.command: { contains: deploy } } }
    actions: [ask: Deploy now?]
  - id: gentle
    match: { event: before_tool_call, payload: { params.command: make } }
    actions: [set: { params.command: nice make }]
  - id: mail
    match: { event: before_tool_call, payload: { params.command: curl }, when: 'event.trust == "external"' }
    actions: [block: Not after outside text.]
  - id: policy
    match: { event: before_tool_call, payload: { params.command: push } }
    actions: [consult: { http: { url: "<mock>/policy" } }]
  - id: notes
    match: { event: before_prompt_build }
    actions: [inject: { text: Be brief., files: [today.md] }]
  - id: audit
    match: { event: after_tool_call }
    actions: [append: { file: audit.txt, text: "{{toolName}} by {{@event.agentId}} in {{@event.sessionKey}}" }]
"#;

fn guarding() -> Gateway {
    Gateway::new().rules(RULES).start()
}

fn report(gateway: &Gateway, body: impl ToString) -> Response {
    gateway.send(&Request::post("/api/events", body).bearer(ADMIN_TOKEN))
}

fn call(command: &str) -> Value {
    json!({ "name": "before_tool_call", "payload": { "toolName": "exec", "params": { "command": command } } })
}

#[track_caller]
fn decision(gateway: &Gateway, event: Value) -> Value {
    report(gateway, event).assert_status(200).json()["decision"].take()
}

#[test]
fn a_gate_allows_denies_asks_or_changes() {
    let gateway = guarding();
    let cases = [
        ("ls", json!({ "allow": true, "ask": false, "changed": false, "reason": null })),
        ("rm x", json!({ "allow": false, "ask": false, "error": false, "rules": ["no-rm"] })),
        ("deploy", json!({ "allow": false, "ask": true, "reason": "Deploy now?" })),
        ("rm deploy", json!({ "allow": false, "ask": false })),
        ("make", json!({ "allow": true, "changed": true, "payload": { "params": { "command": "nice make" } } })),
    ];
    for (command, wanted) in cases {
        assert_holds(&decision(&gateway, call(command)), wanted);
    }
    gateway.settle();
    assert_lacks(&gateway.console(), &["/approve"]);
}

#[test]
fn the_caller_says_whether_the_turn_holds_outside_text() {
    let gateway = guarding();
    assert_eq!(decision(&gateway, call("curl"))["allow"], true);
    for (key, value) in [("trust", json!("external")), ("origins", json!(["gmail"]))] {
        let mut event = call("curl");
        event[key] = value;
        assert_eq!(decision(&gateway, event)["reason"], "blocked by `mail`: Not after outside text.");
    }
}

#[test]
fn a_consult_is_called_and_its_failure_denies() {
    let gateway = guarding();
    gateway.mock.sink.script([Answer::json(200, json!({ "allow": true })), Answer::error(500, "down")]);
    assert_eq!(decision(&gateway, call("push"))["allow"], true);
    assert_holds(&decision(&gateway, call("push")), json!({ "allow": false, "ask": false, "error": true }));
    assert_eq!(gateway.mock.sink.first().json["params"]["command"], "push");
}

#[test]
fn injected_texts_and_files_come_back() {
    let gateway = guarding().file("workspace/today.md", "Glaze firing.");
    let decision = decision(&gateway, json!({ "name": "before_prompt_build", "payload": { "prompt": "Hi" } }));
    assert_has(&decision["inject"].to_string(), &["Be brief.", "Glaze firing."]);
}

#[test]
fn an_observed_event_of_an_agent_we_do_not_know_makes_jobs_and_history() {
    let gateway = guarding();
    let event =
        json!({ "name": "after_tool_call", "payload": { "toolName": "read" }, "agentId": "ops", "sessionKey": "s1" });
    let answer = report(&gateway, event).assert_status(200).json();
    gateway.wait_for_file("workspace/audit.txt", "read by ops in s1");
    assert_eq!(answer["eventId"], gateway.event_id(&["--rule", "audit"]));
}

#[test]
fn an_event_that_no_rule_listens_for_is_allowed_unchanged_and_not_stored() {
    let gateway = guarding();
    let answer = report(&gateway, json!({ "name": "message_sending", "payload": { "content": "Hi" } })).json();
    assert_holds(&answer, json!({ "eventId": null, "decision": { "allow": true, "payload": { "content": "Hi" } } }));
    assert_lacks(&json!(gateway.events(&[])).to_string(), &["message_sending"]);
}

#[test]
fn only_the_admin_token_opens_it() {
    let gateway = guarding();
    let request = Request::post("/api/events", call("ls"));
    gateway.send(&request).assert_status(401);
    gateway.send(&request.bearer(TOKEN)).assert_status(401);
}

#[test]
fn a_malformed_report_is_refused_with_the_reason() {
    let gateway = guarding();
    let cases = [
        ("{", "JSON"),
        ("{}", "name"),
        (r#"{"name": "before_tool_cal"}"#, "before_tool_cal"),
        (r#"{"name": "webhook"}"#, "webhook"),
        (r#"{"name": "schedule"}"#, "schedule"),
        (r#"{"name": "before_tool_call", "trust": "some"}"#, "owner"),
        (r#"{"name": "before_tool_call", "paylod": {}}"#, "paylod"),
    ];
    for (body, named) in cases {
        assert_has(&report(&gateway, body).assert_status(400).text, &[named]);
    }
}

#[test]
fn our_own_gateway_does_not_load_the_plugin_that_forwards_to_it() {
    let entry = json!({ "enabled": true, "config": { "url": "<mock>", "token": ADMIN_TOKEN } });
    let paths = [in_repository("integrations/openclaw-plugin")];
    let plugins = json!({ "load": { "paths": paths }, "entries": { "openclaw-rules": entry } });
    let gateway = Gateway::new().config(json!({ "plugins": plugins })).file("workspace/note", "Cone six.").start();
    assert_has(&gateway.use_tool("read", json!({ "path": "note" })), &["Cone six."]);
    assert_eq!(gateway.mock.sink.count(), 0);
}
