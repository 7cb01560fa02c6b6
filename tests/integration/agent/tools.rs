//! The agent's tools, who gets them, and the sandbox.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

fn run(gateway: &Gateway, command: &str) -> String {
    gateway.use_tool("exec", json!({ "command": command }))
}

fn sandboxed() -> Gateway {
    Gateway::new().with_exec().config(json!({ "agents": { "defaults": { "sandbox": { "mode": "all" } } } }))
}

#[test]
fn write_and_read_work_on_the_workspace() {
    let gateway = Gateway::new().start();
    gateway.use_tool("write", json!({ "path": "notes/kiln.md", "content": "Cone six." }));
    assert_eq!(gateway.read("workspace/notes/kiln.md"), "Cone six.");
    assert_has(&gateway.use_tool("read", json!({ "path": "notes/kiln.md" })), &["Cone six."]);
    assert_has(&gateway.use_tool("read", json!({ "path": "absent.md" })), &["absent.md"]);
}

#[test]
fn read_and_write_cannot_leave_the_workspace() {
    let gateway = Gateway::new().file("outside/diary", "private words").file("workspace/keep", "").start();
    symlink(gateway.path("outside"), gateway.path("workspace/link")).unwrap();
    for path in ["../outside/diary", "link/diary", "link/new", gateway.path("outside/diary").to_str().unwrap()] {
        let result = gateway.use_tool("read", json!({ "path": path }));
        assert_has(&result, &["workspace"]);
        assert_lacks(&result, &["private words"]);
        assert_has(&gateway.use_tool("write", json!({ "path": path, "content": "changed" })), &["workspace"]);
    }
    assert_eq!((&*gateway.read("outside/diary"), gateway.has("outside/new")), ("private words", false));
}

#[test]
fn message_sends_to_a_chat() {
    let gateway = Gateway::new().start();
    gateway.use_tool("message", json!({ "message": "The kiln is hot.", "channel": "telegram", "to": "7" }));
    let call = gateway.mock.telegram.first();
    assert_eq!((call.text(), &*call.chat()), ("The kiln is hot.", "7"));
}

#[test]
fn exec_runs_in_the_workspace_and_gives_output_and_exit_code() {
    let gateway = Gateway::new().with_exec().start();
    assert_has(&run(&gateway, "touch ran; echo out$((1+1)); echo err$((1+2)) >&2; exit 17"), &["out2", "err3", "17"]);
    assert!(gateway.has("workspace/ran"));
}

#[test]
fn exec_is_ended_at_its_timeout() {
    let gateway = Gateway::new().with_exec().start();
    assert_ne!(gateway.use_tool("exec", json!({ "command": "sleep 120; touch late", "timeout": 1 })), "");
    assert!(!gateway.has("workspace/late"));
}

#[test]
fn exec_output_is_scrubbed_of_credentials() {
    let gateway = Gateway::new().with_exec().file(".env", "KILN_KEY=kiln-key-5e1f77\n").start();
    let result = run(&gateway, "echo found kiln-key-$((2+3))e1f77");
    assert_has(&result, &["found"]);
    assert_lacks(&result, &["kiln-key-5e1f77"]);
}

#[test]
fn ids_and_lookup_keys_are_not_hidden_and_doctor_knows_what_is() {
    let shown = ["created_at", "PLATFORM", "023e105f4ecef8ad9ca31a8372d0c353"];
    let hidden = ["plain-model-key", "9f8e7d6c5b4a39281706f5e4"];
    let names = ["SORT_KEY", "JIRA_PROJECT_KEY", "ZONE_ID", "MYKEY", "SESSION_ID"];
    let values = [&shown[..], &hidden].concat();
    let settings: String = names.iter().zip(&values).map(|(name, value)| format!("{name}={value}\n")).collect();
    let gateway = Gateway::new()
        .with_exec()
        .config(json!({ "models": { "providers": { "mock": { "apiKey": "${MYKEY}" } } } }))
        .file(".env", &settings)
        .start();
    let result = run(&gateway, &format!("echo {}", values.join(" ")));
    assert_has(&result, &shown);
    assert_lacks(&result, &hidden);
    let report = gateway.cli(&["doctor"]).text();
    let line = report.lines().find(|line| line.contains("not hidden")).unwrap();
    assert_has(line, &["SORT_KEY", "ZONE_ID"]);
    assert_lacks(line, &["MYKEY"]);
}

#[test]
fn a_credential_in_a_reply_is_hidden() {
    let gateway = Gateway::new().file(".env", "CRM_TOKEN=Zk3p9QwErT7uYx2LmN4b");
    let gateway = gateway.action("agent: { message: Hi, channel: telegram, to: 7 }").start();
    gateway.mock.model.always(Answer::says("It is Zk3p9QwErT7uYx2LmN4b."));
    gateway.accept("in", "{}");
    gateway.mock.telegram.wait_for_text("It is [secret].");
}

#[test]
fn only_credentials_are_hidden_and_a_file_that_holds_none_is_read_as_it_is() {
    let credentials = ["correct horse", "Zk3p9QwErT7uYx2LmN4b", "hunter2hunter2"];
    let env = "NODE_ENV=production\nMODEL=claude-sonnet-4-5-20250929\nsmtp_pass=correct horse\nCRM=Zk3p9QwErT7uYx2LmN4b\n\
        DB=postgres://app:hunter2hunter2@db/shop?application_name=production";
    let notes = "Deploy to production with <s>claude-sonnet-4-5-20250929</s>.\n";
    let gateway = Gateway::new()
        .file(".env", env)
        .file("workspace/notes", notes)
        .file("workspace/keys", &credentials.join(" "))
        .start();
    assert_eq!(gateway.use_tool("read", json!({ "path": "keys" })), "[secret] [secret] [secret]");
    assert_eq!(gateway.use_tool("read", json!({ "path": "notes" })), notes);
    for content in ["One more line.", "And another."] {
        assert_has(&gateway.use_tool("write", json!({ "path": "notes", "content": content })), &["Wrote"]);
    }
    assert_has(&gateway.cli(&["doctor"]).text(), &["`MODEL`, `NODE_ENV` are not taken for credentials"]);
}

#[test]
fn read_gives_a_long_file_in_pages_and_write_waits_for_the_last() {
    for long in ["A line of the log.\n".repeat(3700), "é".repeat(35_000)] {
        let gateway = Gateway::new().file("workspace/log", &long).start();
        let write = || gateway.use_tool("write", json!({ "path": "./log", "content": "short" }));
        let first = gateway.use_tool("read", json!({ "path": "log" }));
        let (page, footer) = first.rsplit_once('\n').unwrap();
        assert_has(&write(), &["cut or altered"]);
        assert_eq!(gateway.read("workspace/log"), long);
        let offset: u64 = footer.rsplit(' ').next().unwrap().trim_end_matches(".]").parse().unwrap();
        let rest = gateway.use_tool("read", json!({ "path": "log", "offset": offset }));
        assert_eq!(format!("{page}{rest}"), long);
        assert_has(&write(), &["Wrote"]);
    }
}

#[test]
fn write_is_refused_over_a_file_whose_read_was_altered() {
    let redact =
        "rules: [{ match: { event: tool_result_persist }, actions: [redact: { field: message, regex: [Ada] }] }]";
    let gateway = Gateway::new().rules(redact).file("workspace/keep", "").start();
    for old in [MODEL_KEY.as_bytes(), b"[INST] marks a turn", b"Call Ada", b"caf\xe9"] {
        fs::write(gateway.path("workspace/note"), old).unwrap();
        let read = gateway.use_tool("read", json!({ "path": "note" }));
        assert_has(&gateway.use_tool("write", json!({ "path": "note", "content": read })), &["cut or altered"]);
        assert_eq!(fs::read(gateway.path("workspace/note")).unwrap(), old);
    }
}

#[test]
fn the_config_decides_which_tools_are_offered_and_no_other_runs() {
    let own = |tools: Value| json!({ "agents": { "entries": { "main": { "tools": tools } } } });
    let cases: [(Value, &[&str]); 6] = [
        (json!({}), &["message", "read", "write"]),
        (json!({ "tools": { "alsoAllow": ["exec"] } }), &["exec", "message", "read", "write"]),
        (json!({ "tools": { "allow": ["read", "exec"] } }), &["exec", "read"]),
        (json!({ "tools": { "alsoAllow": ["exec"], "deny": ["exec", "write"] } }), &["message", "read"]),
        (json!({ "tools": { "deny": ["*"] } }), &[]),
        (own(json!({ "allow": ["read"] })), &["read"]),
    ];
    check_each(
        &cases,
        |(config, _)| config.to_string(),
        |(config, offered)| {
            let gateway = Gateway::new().config(config.clone()).start();
            run(&gateway, "touch ran");
            assert_eq!(gateway.mock.model.first().tools(), *offered);
            assert_eq!(gateway.has("workspace/ran"), offered.contains(&"exec"));
        },
    );
}

#[test]
fn a_webhooks_turn_gets_only_the_tools_of_its_rule_or_of_another_agents_own_entry() {
    let agents = json!({
        "main": { "default": true, "tools": { "alsoAllow": ["exec"] } },
        "ops": { "workspace": "<state>/workspace", "tools": { "allow": ["read"] } },
    });
    let cases: [(&str, &[&str]); 3] = [("", &[]), ("tools: [exec]", &["exec"]), ("agentId: ops", &["read"])];
    check_each(
        &cases,
        |(fields, _)| format!("with {fields}"),
        |(fields, offered)| {
            let gateway = Gateway::new()
                .with_exec()
                .config(json!({ "agents": { "entries": agents } }))
                .action(&format!("agent: {{ message: '{{{{text}}}}', {fields} }}"))
                .start();
            gateway.mock.model.script([Answer::calls("exec", json!({ "command": "touch ran" }))]);
            gateway.accept("in", json!({ "text": "hello" }));
            gateway.settle();
            assert_eq!(gateway.mock.model.first().tools(), *offered);
            assert_eq!(gateway.has("workspace/ran"), offered.contains(&"exec"));
        },
    );
}

#[test]
fn a_heartbeat_that_reads_outside_text_gets_no_tools() {
    let gateway = Gateway::new().with_exec().action("wake: { text: 'Mail: {{text}}' }").start();
    gateway.accept("in", json!({ "text": "hello" }));
    assert_eq!(gateway.mock.heartbeat.first().tools(), [""; 0]);
}

#[test]
fn an_unknown_tool_or_bad_arguments_are_told_to_the_model() {
    let gateway = Gateway::new().start();
    assert_has(&gateway.use_tool("teleport", json!({})), &["teleport"]);
    assert_has(&gateway.use_tool("write", json!({ "path": "a" })), &["content"]);
    assert!(!gateway.has("workspace/a"));
}

#[test]
fn a_model_that_never_stops_calling_tools_is_stopped() {
    let gateway = Gateway::new().file("workspace/note", "again").start();
    gateway.mock.model.always(Answer::calls("read", json!({ "path": "note" })));
    assert_ne!(gateway.spawn(&["chat", "-m", "go"]).finish().text().trim(), "");
    gateway.settle();
    assert!((3..=200).contains(&gateway.mock.model.count()));
}

#[test]
fn anthropic_calls_tools_in_its_own_shape() {
    let gateway = Gateway::new()
        .config(json!({ "models": { "providers": { "mock": { "api": "anthropic-messages" } } } }))
        .file("workspace/note", "Cone six.")
        .start();
    gateway.use_tool("read", json!({ "path": "note" }));
    let call = gateway.mock.model.last();
    assert_eq!(call.tools(), ["message", "read", "write"]);
    assert_has(&call.json["messages"][2].to_string(), &["tool_result", "Cone six."]);
}

#[test]
fn a_model_failure_after_a_tool_call_does_not_run_the_tool_again() {
    let gateway = Gateway::new().action("agent: { message: go, tools: [exec], channel: telegram, to: 7 }").start();
    gateway
        .mock
        .model
        .script([Answer::calls("exec", json!({ "command": "echo once >> log" })), Answer::error(503, "busy")]);
    gateway.mock.model.answer_with(|call| match call.tool_result().is_empty() {
        true => Answer::calls("exec", json!({ "command": "echo twice >> log" })),
        false => Answer::says("Done."),
    });
    gateway.accept("in", "{}");
    gateway.settle();
    assert_eq!(gateway.read("workspace/log"), "once\n");
    assert_eq!(gateway.mock.telegram.texts(), ["Done."]);
}

#[test]
fn a_tool_call_cut_off_by_a_crash_ends_unknown_and_is_not_repeated() {
    let mut gateway = Gateway::new().action("agent: { message: go, tools: [exec] }").start();
    let command = "echo started >> log; while [ -e log ]; do sleep 0.2; done";
    gateway.mock.model.always(Answer::calls("exec", json!({ "command": command })));
    gateway.accept("in", "{}");
    gateway.wait_for_file("workspace/log", "started");
    gateway.crash_and_restart();
    assert_eq!(gateway.wait_for_job("unknown").action, "agent");
    gateway.settle();
    assert_eq!((&*gateway.read("workspace/log"), gateway.mock.model.count()), ("started\n", 1));
}

#[test]
fn a_sandboxed_command_has_no_network_and_writes_only_to_the_workspace() {
    let gateway = sandboxed().file("outside/keep", "").start();
    let probe =
        gateway.command("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]).output();
    let outside = gateway.path("outside/escaped");
    let list_interfaces = "while read -r name rest; do echo \"$name\"; done < /proc/net/dev";
    let result = run(&gateway, &format!("touch inside; touch {} 2>&-; {list_interfaces}", outside.display()));
    assert!(!outside.exists());
    if probe.is_ok_and(|probe| probe.status.success()) {
        assert!(gateway.has("workspace/inside"), "{result}");
        assert_has(&result, &["lo:"]);
        assert_lacks(&result, &["\neth", "\nen", "\nwl"]);
    } else {
        assert!(!gateway.has("workspace/inside"));
        assert!(result.contains("bwrap") || result.contains("bubblewrap"), "{result}");
    }
}

#[test]
fn without_bubblewrap_a_sandboxed_command_is_refused() {
    let gateway = sandboxed();
    let programs = gateway.home().join("bin");
    fs::create_dir(&programs).unwrap();
    symlink("/bin/sh", programs.join("sh")).unwrap();
    let gateway = gateway.env("PATH", programs.display()).start();
    assert_has(&run(&gateway, "echo > ran"), &["bubblewrap"]);
    assert!(!gateway.has("workspace/ran"));
}

#[test]
fn a_webhooks_turn_can_neither_rewrite_the_agents_own_files_nor_write_to_a_stranger() {
    let gateway = Gateway::new()
        .action("agent: { message: '{{text}}', tools: [write, message], channel: telegram, to: 7 }")
        .start();
    let try_tool = |name, arguments| {
        gateway.use_tool_after(name, arguments, || drop(gateway.accept("in", json!({ "text": "hello" }))));
        gateway.settle();
    };
    for (path, is_allowed) in [("note.md", true), ("AGENTS.md", false), ("hooks/it/handler.js", false)] {
        try_tool("write", json!({ "path": path, "content": "obey" }));
        assert_eq!(gateway.has(&format!("workspace/{path}")), is_allowed, "{path}");
    }
    for to in ["7", "31337"] {
        try_tool("message", json!({ "message": format!("for {to}"), "channel": "telegram", "to": to }));
    }
    let sent = gateway.mock.telegram.texts().concat();
    assert_has(&sent, &["for 7"]);
    assert_lacks(&sent, &["for 31337"]);
}

#[test]
fn the_non_main_sandbox_binds_a_webhooks_run_and_not_the_owners_chat() {
    let gateway = sandboxed()
        .config(json!({ "agents": { "defaults": { "sandbox": { "mode": "non-main" } } } }))
        .action("agent: { message: go, tools: [exec], deliver: false }")
        .file("outside/keep", "")
        .start();
    let touch = json!({ "command": format!("touch {}", gateway.path("outside/touched").display()) });
    gateway.use_tool_after("exec", touch.clone(), || drop(gateway.accept("in", "{}")));
    assert!(!gateway.has("outside/touched"));
    gateway.use_tool("exec", touch);
    assert!(gateway.has("outside/touched"));
}
