//! `openclaw hooks claude-code`, given what Claude Code writes to a hook.

use crate::support::*;

const COMMAND: [&str; 2] = ["hooks", "claude-code"];

fn on(event: &str, action: &str) -> Gateway {
    Gateway::bare().rules(&format!("rules: [{{ id: it, match: {{ event: {event} }}, actions: [{action}] }}]"))
}

fn guardrails() -> Gateway {
    Gateway::bare().rules("use: [preset: guardrails]")
}

fn input(event: &str, mut fields: Value) -> Value {
    (fields["hook_event_name"], fields["session_id"], fields["cwd"]) = (event.into(), "s1".into(), "/project".into());
    fields
}

fn before(tool: &str, params: Value) -> Value {
    input("PreToolUse", json!({ "tool_name": tool, "tool_input": params, "tool_use_id": "t1" }))
}

fn bash(command: &str) -> Value {
    before("Bash", json!({ "command": command }))
}

fn after_bash(stdout: &str) -> Value {
    let response = json!({ "stdout": stdout, "stderr": "", "interrupted": false });
    input("PostToolUse", json!({ "tool_name": "Bash", "tool_input": { "command": "env" }, "tool_response": response }))
}

fn hook(gateway: &Gateway, input: impl ToString) -> Output {
    gateway.cli_with_input(&COMMAND, &input.to_string())
}

#[track_caller]
fn answer(gateway: &Gateway, input: impl ToString) -> Value {
    hook(gateway, input).assert_code(0).json()["hookSpecificOutput"].take()
}

#[track_caller]
fn assert_denies(answer: &Value, reason: &str) {
    assert_holds(answer, json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny" }));
    assert_has(answer["permissionDecisionReason"].as_str().unwrap(), &[reason]);
}

#[test]
fn no_opinion_prints_nothing() {
    let inputs = [bash("ls"), after_bash("fine"), input("UserPromptSubmit", json!({ "prompt": "Hi" }))];
    for input in inputs.iter().chain([&input("SomethingNew", json!({}))]) {
        assert_eq!(hook(&guardrails(), input).assert_code(0).text(), "", "{input}");
    }
}

#[test]
fn with_no_rules_it_says_that_it_guards_nothing() {
    assert_has(&hook(&Gateway::bare(), bash("ls")).json()["systemMessage"].to_string(), &["guards nothing"]);
}

#[test]
fn a_withheld_result_keeps_the_shape_that_claude_code_checks() {
    let gateway = on("tool_result_persist", "block: Private.");
    let withheld = |tool: &str, response: Value| {
        answer(&gateway, input("PostToolUse", json!({ "tool_name": tool, "tool_response": response })))["updatedToolOutput"].take()
    };
    let notice = "The result was withheld: blocked by `it`: Private.";
    let found = json!({ "mode": "content", "numFiles": 1, "filenames": ["a/long/name/of/a/file"], "content": "diary" });
    assert_eq!(
        withheld("Grep", found),
        json!({ "mode": "content", "numFiles": 1, "filenames": [""], "content": notice })
    );
    let picture = json!({ "type": "image", "file": { "base64": "ZGlhcnk=", "type": "image/png" } });
    assert_holds(&withheld("Read", picture), json!({ "type": "text", "file": { "content": notice, "base64": null } }));
}

#[test]
fn the_user_is_told_of_a_secret_in_a_failed_calls_output() {
    let failure = input("PostToolUseFailure", json!({ "tool_name": "Bash", "error": "DB_PASSWORD=hunter2hunter2" }));
    assert_has(&hook(&guardrails(), failure).json()["systemMessage"].to_string(), &["reaches the model"]);
}

#[test]
fn a_job_that_is_left_to_the_gateway_keeps_its_id_and_its_event() {
    let rules = "rules: [{ match: { event: before_tool_call }, actions: [http: { url: '<mock>/out' }] }]";
    let gateway = Gateway::new().rules(rules);
    gateway.mock.sink.script([Answer::error(503, "away")]);
    hook(&gateway, bash("ls")).assert_code(0);
    let gateway = gateway.start();
    let calls = gateway.mock.sink.wait_for(2);
    assert_eq!(calls[0].header("idempotency-key"), calls[1].header("idempotency-key"));
    let event = gateway.job(calls[0].header("idempotency-key"))["event"].take();
    assert_eq!(gateway.story(event.as_str().unwrap())["payload"]["params"]["command"], "ls");
}

#[test]
fn the_guardrails_know_its_tools_by_our_names() {
    let gateway = guardrails();
    assert_denies(&answer(&gateway, bash("git push --force")), "discards commits");
    assert_denies(&answer(&gateway, before("Read", json!({ "file_path": "/project/.env" }))), "credentials");
    assert_denies(&answer(&gateway, before("Grep", json!({ "pattern": ".", "path": ".env" }))), "credentials");
}

#[test]
fn a_rule_sees_our_name_for_the_tool_its_own_and_the_place() {
    let gateway = on("before_tool_call", "block: '{{toolName}} {{hostTool}} {{params.path}} {{host}} {{cwd}}'");
    let cases = [
        ("Edit", "file_path", "write"),
        ("NotebookEdit", "notebook_path", "write"),
        ("mcp__files__stat", "path", "mcp__files__stat"),
    ];
    for (tool, parameter, ours) in cases {
        let answer = answer(&gateway, before(tool, json!({ parameter: "a.txt" })));
        assert_denies(&answer, &format!("{ours} {tool} a.txt claude-code /project"));
    }
}

#[test]
fn ask_is_left_to_its_own_prompt() {
    let answer = answer(&on("before_tool_call", "ask: 'Run {{params.command}}?'"), bash("ls"));
    assert_holds(
        &answer,
        json!({ "permissionDecision": "ask", "permissionDecisionReason": "Run ls?", "updatedInput": null }),
    );
}

#[test]
fn a_changed_input_comes_with_no_decision_and_keeps_its_own_field_names() {
    let gateway = on("before_tool_call", "set: { params.path: /project/draft.md }");
    let answer = answer(&gateway, before("Write", json!({ "file_path": "/project/final.md", "content": "x" })));
    assert_eq!(answer.get("permissionDecision"), None);
    assert_eq!(answer["updatedInput"], json!({ "file_path": "/project/draft.md", "content": "x" }));
}

#[test]
fn whatever_goes_wrong_before_a_tool_denies() {
    let cases = [
        ("rules/test.yaml", "rules: [", "test.yaml"),
        ("rules/test.yaml", "rules: [{ match: { event: before_tool_call }, actions: [blok: No] }]", "blok"),
        (
            "rules/test.yaml",
            "rules: [{ id: it, match: { event: before_tool_call }, actions: [consult: { exec: { command: [./missing] } }] }]",
            "it",
        ),
        ("openclaw.json", "{ hooks: ", "openclaw.json"),
    ];
    for (file, text, named) in cases {
        assert_denies(&answer(&Gateway::bare().file(file, text), bash("ls")), named);
    }
    for unreadable in ["", "{", "[]", r#"{"tool_name": "Bash"}"#] {
        assert_denies(&answer(&Gateway::bare(), unreadable), "cannot judge");
    }
    let missing = [&COMMAND[..], &["--rules", "missing.yaml"]].concat();
    let output = Gateway::bare().cli_with_input(&missing, &bash("ls").to_string());
    assert_denies(&output.json()["hookSpecificOutput"], "missing.yaml");
}

#[test]
fn rules_that_do_not_load_stop_a_prompt_and_a_result_but_not_a_stop() {
    let gateway = Gateway::bare().rules("rules: [");
    assert_eq!(hook(&gateway, input("UserPromptSubmit", json!({ "prompt": "Hi" }))).json()["decision"], "block");
    assert_has(
        &answer(&gateway, after_bash("the diary"))["updatedToolOutput"]["stdout"].to_string(),
        &["withheld", "test.yaml"],
    );
    assert_has(&hook(&gateway, input("Stop", json!({}))).assert_code(1).stderr, &["test.yaml"]);
}

#[test]
fn a_result_is_redacted_in_its_own_shape_before_other_rules_see_it() {
    let audit = "append: { file: audit.jsonl, json: '{{result}}' }";
    let gateway = on("after_tool_call", audit).file("rules/guard.yaml", "use: [preset: guardrails]");
    let answer = answer(&gateway, after_bash("DB_PASSWORD=hunter2hunter2"));
    let redacted = json!({ "stdout": "DB_PASSWORD=[redacted]", "stderr": "", "interrupted": false });
    assert_eq!(answer, json!({ "hookEventName": "PostToolUse", "updatedToolOutput": redacted }));
    assert_has(&gateway.read("workspace/audit.jsonl"), &["DB_PASSWORD=[redacted]"]);
}

#[test]
fn a_denied_result_is_withheld() {
    let answer = answer(&on("tool_result_persist", "block: Private."), after_bash("the diary"));
    assert_holds(
        &answer["updatedToolOutput"],
        json!({ "stdout": "The result was withheld: blocked by `it`: Private.", "stderr": "" }),
    );
}

#[test]
fn a_prompt_can_be_given_context_or_blocked() {
    let prompt = input("UserPromptSubmit", json!({ "prompt": "Hi" }));
    let added = answer(&on("before_prompt_build", "inject: { text: Be brief. }"), &prompt);
    assert_eq!(added, json!({ "hookEventName": "UserPromptSubmit", "additionalContext": "Be brief." }));
    let blocked = hook(&on("before_prompt_build", "block: 'Not {{prompt}}.'"), &prompt).assert_code(0);
    assert_eq!(blocked.json(), json!({ "decision": "block", "reason": "blocked by `it`: Not Hi." }));
}

#[test]
fn with_no_gateway_each_events_actions_are_performed_before_it_exits() {
    let pairs = [
        ("SessionStart", "session_start"),
        ("UserPromptSubmit", "message_received"),
        ("PostToolUseFailure", "after_tool_call"),
        ("PreCompact", "before_compaction"),
        ("Stop", "agent_end"),
        ("SessionEnd", "session_end"),
    ];
    for (theirs, ours) in pairs {
        let gateway = on(ours, "append: { file: seen.txt, text: '{{@event.sessionKey}}' }");
        assert_eq!(hook(&gateway, input(theirs, json!({}))).assert_code(0).text(), "");
        assert_eq!(gateway.read("workspace/seen.txt"), "claude-code:s1\n", "{theirs}");
    }
}

#[test]
fn a_message_to_the_console_stays_out_of_the_answer() {
    let gateway = on("before_tool_call", "send: { channel: console, text: Noted. }, block: No more.");
    let output = hook(&gateway, bash("ls")).assert_code(0);
    assert_denies(&output.json()["hookSpecificOutput"], "No more.");
    assert_has(&output.stderr, &["Noted."]);
}

#[test]
fn a_running_gateway_performs_the_actions_and_keeps_the_history() {
    let gateway = on("agent_end", "send: { channel: console, text: 'Done in {{cwd}}.' }").start();
    assert_eq!(hook(&gateway, input("Stop", json!({}))).assert_code(0).text(), "");
    gateway.wait_for_console("Done in /project.");
    assert_eq!(gateway.events(&["--rule", "it"]).len(), 1);
}

#[test]
fn the_printed_command_works_from_anywhere_and_denies_without_the_program() {
    let gateway = Gateway::bare().file("my rules/a.yaml", "use: [preset: guardrails]");
    let settings = gateway.cli(&[&COMMAND[..], &["--print-settings", "--rules", ".openclaw/my rules"]].concat()).json();
    let handler = |event: &str| settings["hooks"][event][0]["hooks"][0].clone();
    assert_holds(&handler("Stop"), json!({ "type": "command" }));
    assert_lacks(&handler("Stop").to_string(), &["exit 2"]);

    gateway.write("input.json", &bash("git push --force").to_string());
    let run = |line: &str| {
        let stdin = std::fs::File::open(gateway.path("input.json")).unwrap();
        gateway.command("sh").args(["-c", line]).current_dir("/").stdin(stdin).output().unwrap()
    };
    let line = handler("PreToolUse")["command"].as_str().unwrap().to_owned();
    let answer: Value = serde_json::from_slice(&run(&line).stdout).unwrap();
    assert_denies(&answer["hookSpecificOutput"], "discards commits");
    assert_eq!(run(&line.replace(" hooks claude-code", "-gone hooks claude-code")).status.code(), Some(2));
}

#[test]
fn with_no_gateway_a_gate_still_recalls_and_remembers() {
    let gateway = Gateway::new().rules(
        "rules:
          - { id: count, match: { event: before_tool_call }, actions: [emit: { event: 'custom:call' }] }
          - { id: add, match: { event: 'custom:call' }, actions: [remember: { key: calls, add: 1 }] }
          - { id: lock, match: { event: before_tool_call }, when: 'recall(\"locked\") == true', actions: [block: LOCKED] }",
    );
    gateway.cli(&["state", "set", "locked", "true"]).assert_code(0);
    let call = json!({ "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": { "command": "ls" } });
    assert_has(&gateway.cli_with_input(&["hooks", "claude-code"], &call.to_string()).stdout, &["deny", "LOCKED"]);
    assert_eq!(gateway.cli(&["state", "get", "calls"]).stdout.trim(), "1");
}
