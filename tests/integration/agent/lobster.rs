//! The `lobster` tool, with a stand-in for the program. tests/interop runs the real one.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const RESUME_TOKEN: &str = "resume-token-6d2a8f";
/// Notes each call, and answers with the file that is named after its first argument.
const STAND_IN: &str = r#"#!/bin/sh
echo "$*" >> <state>/calls
{ pwd; env; } > <state>/surroundings
cat "<state>/$1.json"
"#;

fn envelope(status: &str, output: &str) -> String {
    let request = json!({ "prompt": "Ship it?", "items": [], "preview": "v1.2.0", "resumeToken": RESUME_TOKEN });
    let request = Some(request).filter(|_| status == "needs_approval");
    json!({ "ok": true, "status": status, "output": [output], "requiresApproval": request }).to_string()
}

fn with_lobster() -> Gateway {
    let gateway = Gateway::new()
        .with_owner()
        .config(json!({ "tools": { "alsoAllow": ["lobster", "exec"] } }))
        .action("agent: { message: '{{text}}', deliver: false }")
        .file("bin/lobster", STAND_IN)
        .file("run.json", &envelope("ok", "built"))
        .file("resume.json", &envelope("ok", "shipped"))
        .file("workspace/release.lobster", "steps: [{ id: a, run: 'git checkout ${tag}' }]");
    std::fs::set_permissions(gateway.path("bin/lobster"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", gateway.path("bin").display());
    gateway.env("PATH", path)
}

fn release() -> Value {
    json!({ "action": "run", "pipeline": "release.lobster" })
}

#[track_caller]
fn by_webhook(gateway: &Gateway, tool: &str, arguments: Value) -> String {
    gateway.use_tool_after(tool, arguments, || drop(gateway.accept("in", json!({ "text": "go" }))))
}

/// A webhook's workflow that waits for the owner, and the id of its question.
fn paused() -> (Gateway, String) {
    let gateway = with_lobster().file("run.json", &envelope("needs_approval", "")).start();
    gateway.text_bot("hello");
    assert_has(&by_webhook(&gateway, "lobster", release()), &["paused"]);
    let id = gateway.approval_id();
    gateway.settle();
    (gateway, id)
}

fn resumptions(gateway: &Gateway) -> Vec<String> {
    gateway.read("calls").lines().filter(|call| call.starts_with("resume")).map(str::to_owned).collect()
}

#[test]
fn it_is_off_until_allowed() {
    let gateway = with_lobster().config(json!({ "tools": null })).start();
    gateway.use_tool("lobster", release());
    assert!(!gateway.mock.model.first().tools().contains(&"lobster"));
    assert!(!gateway.has("calls"));
}

#[test]
fn it_is_the_one_allowed_tool_that_reaches_a_webhooks_turn() {
    let gateway = with_lobster().env("OPENCLAW_GATEWAY_TOKEN", ADMIN_TOKEN).start();
    let arguments = json!({ "pipeline": "release.lobster", "argsJson": r#"{"tag": "v1.2.0"}"# });
    assert_has(&by_webhook(&gateway, "lobster", arguments), &["finished", "built"]);
    assert_eq!(gateway.mock.model.first().tools(), ["lobster"]);
    assert_has(&gateway.read("calls"), &["run --mode tool", "workspace/release.lobster", r#"{"tag":"v1.2.0"}"#]);
    let surroundings = gateway.read("surroundings");
    assert_has(&surroundings, &["/workspace\n", "LOBSTER_STATE_DIR=", "rules-data/lobster"]);
    assert_lacks(&surroundings, &[ADMIN_TOKEN]);
}

#[test]
fn a_webhooks_turn_runs_only_the_workspaces_workflow_files() {
    let gateway = with_lobster().file("outside.lobster", "steps: []").file("workspace/data.yaml", "steps: []");
    let gateway = gateway.file("workspace/workflows/tidy.yaml", "steps: []").start();
    std::os::unix::fs::symlink(gateway.path("outside.lobster"), gateway.path("workspace/link.lobster")).unwrap();
    let absolute = gateway.path("outside.lobster").display().to_string();
    for pipeline in ["exec echo hi", "../outside.lobster", &absolute, "link.lobster", "data.yaml", "none.lobster"] {
        assert_has(&by_webhook(&gateway, "lobster", json!({ "pipeline": pipeline })), &["may only name"]);
    }
    assert!(!gateway.has("calls"));
    assert_has(&by_webhook(&gateway, "lobster", json!({ "pipeline": "workflows/tidy.yaml" })), &["finished"]);
}

#[test]
fn the_owner_may_run_an_inline_pipeline() {
    let gateway = with_lobster().start();
    assert_has(&gateway.use_tool("lobster", json!({ "pipeline": "exec echo hi" })), &["finished"]);
    assert_eq!(gateway.read("calls"), "run --mode tool exec echo hi\n");
}

#[test]
fn an_argument_that_is_pasted_into_a_command_must_be_a_plain_word() {
    let gateway = with_lobster().start();
    let run = |arguments: Value| {
        by_webhook(&gateway, "lobster", json!({ "pipeline": "release.lobster", "argsJson": arguments.to_string() }))
    };
    for tag in [json!("v1; echo hi"), json!("$(echo hi)"), json!("--force"), json!("a/../b"), json!(["a b"])] {
        assert_has(&run(json!({ "tag": tag })), &["plain word", "$LOBSTER_ARG_TAG"]);
    }
    assert!(!gateway.has("calls"));
    assert_has(&run(json!({ "tag": "v1", "note": "Not pasted; so any text." })), &["finished"]);
}

#[test]
fn a_webhooks_turn_cannot_write_a_workflow() {
    let gateway = with_lobster().action("agent: { message: '{{text}}', tools: [write], deliver: false }").start();
    for (path, is_written) in [("new.lobster", false), ("workflows/new.yaml", false), ("new.txt", true)] {
        by_webhook(&gateway, "write", json!({ "path": path, "content": "steps: []" }));
        assert_eq!(gateway.has(&format!("workspace/{path}")), is_written, "{path}");
    }
}

#[test]
fn the_owners_approval_resumes_it_once_even_after_a_crash() {
    let (mut gateway, id) = paused();
    assert_has(gateway.mock.telegram.last().text(), &["release.lobster", "Ship it?", "v1.2.0"]);
    gateway.crash_and_restart();
    gateway.mock.inbox.write(&format!("/approve {id}"));
    gateway.mock.telegram.wait_for_text("shipped");
    gateway.text_bot(&format!("/approve {id}"));
    gateway.settle();
    assert_eq!(resumptions(&gateway), [format!("resume --token {RESUME_TOKEN} --approve yes")]);
}

#[test]
fn the_question_goes_to_the_rules_telegram_chat_though_the_owner_never_wrote() {
    let gateway = with_lobster().file("run.json", &envelope("needs_approval", ""));
    let gateway = gateway.action(&format!("agent: {{ message: go, channel: telegram, to: {OWNER} }}")).start();
    by_webhook(&gateway, "lobster", release());
    assert_eq!(gateway.mock.telegram.wait_for_text("/approve").chat(), OWNER.to_string());
}

#[test]
fn a_denial_cancels_it_and_a_stranger_has_no_say() {
    let (gateway, id) = paused();
    gateway.write("resume.json", &envelope("cancelled", ""));
    gateway.mock.inbox.write_as(31337, &format!("/approve {id}"));
    gateway.mock.inbox.write(&format!("/deny {id}"));
    gateway.mock.telegram.wait_for_text("cancelled");
    assert_eq!(resumptions(&gateway), [format!("resume --token {RESUME_TOKEN} --approve no")]);
}

#[test]
fn the_model_sees_neither_token_nor_id_and_cannot_resume() {
    let (gateway, id) = paused();
    gateway.mock.model.calls().iter().for_each(|call| assert_lacks(&call.body, &[RESUME_TOKEN, &id]));
    let resume = json!({ "action": "resume", "token": RESUME_TOKEN, "approve": true });
    assert_has(&by_webhook(&gateway, "lobster", resume), &["only the owner"]);
    assert!(resumptions(&gateway).is_empty());
}

#[test]
fn an_inline_pipeline_cannot_be_an_option() {
    let gateway = with_lobster().start();
    assert_has(&gateway.use_tool("lobster", json!({ "pipeline": "--help" })), &["cannot start with"]);
    assert!(!gateway.has("calls"));
}

#[test]
fn a_second_pause_asks_again() {
    let (gateway, id) = paused();
    gateway.write("resume.json", &envelope("needs_approval", ""));
    gateway.mock.inbox.write(&format!("/approve {id}"));
    let second = until_some("a second question", || Some(gateway.approval_id()).filter(|latest| *latest != id));
    gateway.write("resume.json", &envelope("ok", "shipped"));
    gateway.mock.inbox.write(&format!("/approve {second}"));
    gateway.mock.telegram.wait_for_text("shipped");
    assert_eq!(resumptions(&gateway).len(), 2);
}

#[test]
fn the_model_is_told_why_a_workflow_did_not_finish() {
    let gateway = with_lobster().start();
    let cases = [
        (r#"{"ok": false, "error": {"message": "step a failed"}}"#, "step a failed"),
        (r#"{"ok": true, "status": "needs_input"}"#, "asks for input"),
        ("Segmentation fault", "not JSON"),
    ];
    for (output, told) in cases {
        gateway.write("run.json", output);
        assert_has(&gateway.use_tool("lobster", release()), &[told]);
    }
    std::fs::write(gateway.path("bin/lobster"), "#!/bin/sh\nexec sleep 60\n").unwrap();
    let hurried = json!({ "pipeline": "release.lobster", "timeoutMs": 200 });
    assert_has(&gateway.use_tool("lobster", hurried), &["stopped after"]);
    std::fs::remove_file(gateway.path("bin/lobster")).unwrap();
    assert_has(&gateway.use_tool("lobster", release()), &["npm install"]);
}

#[test]
fn a_sandboxed_session_runs_no_workflow() {
    let gateway = with_lobster().config(json!({ "agents": { "defaults": { "sandbox": { "mode": "all" } } } })).start();
    assert_has(&gateway.use_tool("lobster", release()), &["sandbox"]);
    assert!(!gateway.has("calls"));
}
