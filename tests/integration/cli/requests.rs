//! `message send`, `system event` and `agent`, as scripts call them.

use crate::support::*;

fn calling(arguments: &str) -> String {
    let program = json!(Gateway::bare().openclaw().get_program().to_str());
    format!(
        "import {{ execFileSync }} from 'node:child_process';
        export default ({{ context }}) => {{ execFileSync({program}, {arguments}, {{ env: {{}} }}); }};"
    )
}

#[test]
fn a_hook_that_answers_each_sent_message_does_not_answer_its_own() {
    let handler = calling(
        "['message', 'send', '--channel', 'telegram', '--target', 'telegram:7', '-m', `- copy: ${context.content}`]",
    );
    let gateway = Gateway::new().with_owner().hook("copy", &["message:sent"], &handler).start();
    gateway.text_bot("hello");
    let copy = gateway.mock.telegram.wait_for_text("copy: ");
    gateway.settle();
    assert_eq!(
        (&*copy.chat(), copy.text(), gateway.mock.telegram.count()),
        ("7", &*format!("- copy: {}", Mock::REPLY), 2)
    );
}

#[test]
fn a_run_has_the_trust_of_what_started_its_script() {
    let handler = calling("['agent', '--message', 'from-script', '--deliver']");
    let gateway = Gateway::new().with_owner().with_exec().hook("run", &["command:new"], &handler);
    let gateway = gateway.file("rules/run.js", &handler).action("js: { module: run.js }").start();
    gateway.chat("/new");
    assert!(gateway.mock.model.first().json["tools"].is_array());
    gateway.accept("in", json!({}));
    assert!(gateway.mock.model.wait_for(2)[1].json["tools"].is_null());
}

#[test]
fn a_request_waits_for_the_gateway_and_a_bad_one_is_refused() {
    let mut gateway = Gateway::new().with_owner().start();
    gateway.stop();
    assert_has(
        &gateway.cli(&["system", "event", "--text", "kiln-is-hot", "--mode", "now"]).assert_code(0).stdout,
        &["waits for"],
    );
    assert_has(
        &gateway.cli(&["message", "send", "--channel", "pigeon", "-m", "hi"]).assert_code(1).stderr,
        &["no channel `pigeon`"],
    );
    gateway.launch();
    assert_has(&gateway.mock.heartbeat.first().turn(), &["kiln-is-hot"]);
    assert_eq!(gateway.cli(&["agent", "-m", "hello"]).assert_code(0).stdout.trim(), Mock::REPLY);
    assert!(gateway.mock.model.last().json["tools"].is_null());
}

#[test]
fn a_mappings_bare_model_is_the_default_providers_and_its_lack_of_tools_is_said() {
    let mapping = json!({ "id": "m", "match": { "path": "in" }, "messageTemplate": "{{text}}", "model": "unlisted" });
    let gateway = Gateway::new().config(json!({ "hooks": { "mappings": [mapping] } })).start();
    gateway.accept("in", json!({ "text": "hi" }));
    assert_eq!(gateway.mock.model.first().model(), "unlisted");
    for command in [&["config", "validate"][..], &["doctor"]] {
        assert_has(&gateway.cli(command).stdout, &["no tools", "`m`", "lists `tools`"]);
    }
}

#[test]
fn a_gate_that_starts_a_run_comes_to_rest_and_a_tools_result_is_outside_text() {
    for (hook, runs) in [("before_agent_run", 3), ("after_tool_call", 3)] {
        let program = json!(Gateway::bare().openclaw().get_program().to_str());
        let body = format!(
            "api.on('{hook}', async () => {{
            (await import('node:child_process')).spawnSync({program}, ['agent', '--deliver', '-m', 'from-script']);
        }});"
        );
        let gateway = Gateway::new().with_exec().plugin("it", &body).start();
        gateway.mock.model.answer_with(|call| {
            match call.body.contains("from-script") || call.body.contains("tool_call_id") {
                true => Answer::says("NO_REPLY"),
                false => Answer::calls("exec", json!({ "command": "true" })),
            }
        });
        gateway.chat("go");
        let started =
            gateway.mock.model.wait_for(runs).into_iter().find(|call| call.body.contains("from-script")).unwrap();
        gateway.settle();
        assert_eq!((gateway.mock.model.count(), started.json["tools"].is_null()), (runs, true), "{hook}");
    }
}
