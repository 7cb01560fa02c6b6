//! Each gate, broken in each way, on each host. Nothing passes.

use crate::support::*;

const GATES: [&str; 5] =
    ["before_model_resolve", "before_prompt_build", "before_tool_call", "tool_result_persist", "message_sending"];
const PRIVATE: &str = "private-4f1c";
/// Each with the rest of the rule's `match`, and its action.
const FAULTS: [(&str, &str, &str); 6] = [
    ("throws", "", "js: { module: throws.js }"),
    ("hangs", "", "js: { module: hangs.js }"),
    ("a variable in a condition is unset", "any: [payload: { prompt: { contains: '${NOT_SET}' } }]", "block: No."),
    ("a variable in `when` is unset", r#"when: 'payload.prompt == "${NOT_SET}"'"#, "block: No."),
    ("its module is missing", "", "js: { module: missing.js }"),
    ("its consultant's script is missing", "", "consult: { exec: { command: [sh, ./missing.sh] } }"),
];

type Case = (&'static str, (&'static str, &'static str, &'static str));

fn each_case(gates: &[&'static str], check: impl Fn(&str, Gateway) + Sync) {
    let cases = Vec::from_iter(gates.iter().flat_map(|gate| FAULTS.map(|fault| (*gate, fault))));
    check_each(
        &cases,
        |(gate, (fault, ..)): &Case| format!("{gate}: {fault}"),
        |(gate, (_, conditions, action))| {
            let rule = format!("{{ id: guard, match: {{ event: {gate}, {conditions} }}, actions: [{action}] }}");
            let gateway = Gateway::on_sqlite()
                .with_exec()
                .rules(&format!("settings: {{ scripts: {{ handlerTimeout: 1s }} }}\nrules: [{rule}]"))
                .file("rules/throws.js", "export default () => { throw new Error('oops'); };")
                .file("rules/hangs.js", "export default () => new Promise(() => setInterval(() => {}, 50));");
            check(gate, gateway);
        },
    );
}

#[test]
fn in_our_own_agent() {
    each_case(&GATES, |gate, gateway| {
        let send = format!(
            "rules: [{{ match: {{ path: in }}, actions: [send: {{ channel: telegram, to: 7, text: {PRIVATE} }}] }}]"
        );
        let gateway = gateway.file("rules/send.yaml", &send).file("workspace/diary", PRIVATE).start();
        match gate {
            "message_sending" => {
                gateway.accept("in", "{}");
                until("the message to be stopped", || {
                    gateway.jobs().iter().any(|job| job.error().contains("error in `guard`"))
                });
                assert_lacks(&gateway.mock.telegram.texts().concat(), &[PRIVATE]);
            }
            "before_tool_call" | "tool_result_persist" => {
                let result = gateway.use_tool("exec", json!({ "command": "cat diary; touch ran" }));
                assert!(result.contains("error in `guard`") && !result.contains(PRIVATE), "{result}");
                assert_eq!(gateway.has("workspace/ran"), gate == "tool_result_persist");
            }
            _ => {
                assert_has(&gateway.spawn(&["chat", "-m", "Hi"]).finish().text(), &["error in `guard`"]);
                assert_eq!(gateway.mock.model.count(), 0);
            }
        }
    });
}

#[test]
fn in_claude_code() {
    each_case(&GATES[1..4], |gate, gateway| {
        let (hook, verdict, stopped) = match gate {
            "before_tool_call" => ("PreToolUse", "/hookSpecificOutput/permissionDecision", "deny"),
            "tool_result_persist" => ("PostToolUse", "/hookSpecificOutput/updatedToolOutput/stdout", "withheld"),
            _ => ("UserPromptSubmit", "/decision", "block"),
        };
        let input = json!({
            "hook_event_name": hook, "prompt": "Hi", "tool_name": "Bash", "tool_input": { "command": "ls" },
            "tool_response": { "stdout": PRIVATE, "stderr": "" },
        });
        let answer = gateway.cli_with_input(&["hooks", "claude-code"], &input.to_string()).json();
        assert_has(&answer.pointer(verdict).unwrap_or(&Value::Null).to_string(), &[stopped]);
        assert_lacks(&answer.to_string(), &[PRIVATE]);
    });
}

/// What our plugin for OpenClaw makes of a gate, under Node. `None` if that is not installed.
fn through_plugin(gateway: &Gateway, gate: &str, token: &str) -> Option<String> {
    const HOST: &str = r#"
        const [entry, url, token, gate, content] = process.argv.slice(1);
        const hooks = {};
        (await import(entry)).default.register({
          pluginConfig: { url, token }, logger: { warn() {} }, on: (name, hook) => (hooks[name] = hook),
          registerAgentToolResultMiddleware: (hook) => (hooks.tool_result_persist = hook),
        });
        const event = { prompt: "Hi", messages: [], toolName: "exec", params: {}, content, result: { content } };
        const answer = await hooks[gate](event, { runId: "1" });
        console.log(JSON.stringify([answer, hooks.before_agent_run(event, { runId: "1" })]));"#;
    let (entry, url) =
        (in_repository("integrations/openclaw-plugin/index.js"), format!("http://127.0.0.1:{}", gateway.port()));
    let output = gateway
        .command("node")
        .args(["--input-type=module", "-e", HOST])
        .arg(entry)
        .args([&url, token, gate, PRIVATE])
        .output();
    let output = output.inspect_err(|_| eprintln!("LEFT OUT: node is not installed")).ok()?;
    Some(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn assert_stopped(gate: &str, answer: Option<String>) {
    let Some(answer) = answer else { return };
    let is_stopped = match gate {
        "before_tool_call" => answer.contains(r#""block":true"#),
        "tool_result_persist" | "message_sending" => {
            answer.contains("was withheld") || answer.contains(r#""cancel":true"#)
        }
        _ => answer.contains(r#""outcome":"block""#),
    };
    assert!(is_stopped && !answer.contains(PRIVATE), "{gate}: {answer}");
}

#[test]
fn in_openclaw() {
    each_case(&GATES, |gate, gateway| assert_stopped(gate, through_plugin(&gateway.start(), gate, ADMIN_TOKEN)));
}

#[test]
fn in_openclaw_with_a_stale_token_or_the_gateway_down() {
    let mut gateway = Gateway::on_sqlite().start();
    GATES.into_iter().for_each(|gate| assert_stopped(gate, through_plugin(&gateway, gate, "stale")));
    gateway.stop();
    GATES.into_iter().for_each(|gate| assert_stopped(gate, through_plugin(&gateway, gate, ADMIN_TOKEN)));
}

#[test]
fn an_unset_variable_shuts_only_what_its_rule_could_be_about() {
    let conditions = "{ toolName: exec, params.command: { contains: '${PROD_HOST}' } }";
    let rules =
        format!("rules: [{{ match: {{ event: before_tool_call, payload: {conditions} }}, actions: [block: No.] }}]");
    let gateway = Gateway::new().with_exec().rules(&rules).file("workspace/diary", PRIVATE).start();
    assert_has(&gateway.use_tool("exec", json!({ "command": "ls" })), &["PROD_HOST is not set"]);
    assert_has(&gateway.use_tool("read", json!({ "path": "diary" })), &[PRIVATE]);
}

#[test]
fn a_message_waits_while_a_plugin_does_not_load_and_fails_if_its_handler_throws() {
    let gateway = Gateway::new()
        .action("send: { channel: telegram, to: 7, text: Hi }")
        .plugin("guard", "throw new Error('oops');")
        .start();
    gateway.accept("in", "{}");
    gateway.wait_for_job("paused");
    gateway.write(
        "extensions/guard/index.js",
        "export default (api) => api.on('message_sending', () => { throw new Error('oops'); });",
    );
    assert_has(gateway.wait_for_job("failed").error(), &["oops"]);
    assert_eq!(gateway.mock.telegram.count(), 0);
}
