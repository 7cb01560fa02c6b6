//! Who gets the owner's private files, in the prompt and through the tools.

use std::os::unix::fs::symlink;

use crate::support::*;

const PROFILE: &str = "Call me Ada.";
const MEMORY: &str = "The spare key is under the fern.";

fn with_private_files() -> Gateway {
    Gateway::new()
        .with_owner()
        .file("workspace/.env.local", MEMORY)
        .file("workspace/AGENTS.md", "Be brief.")
        .file("workspace/USER.md", PROFILE)
        .file("workspace/MEMORY.md", MEMORY)
        .file("workspace/memory/monday.md", MEMORY)
}

/// Whether a text holds the profile, and the memory.
fn shown(text: &str) -> (bool, bool) {
    (text.contains(PROFILE), text.contains(MEMORY))
}

#[test]
fn a_webhooks_run_gets_the_profile_only_if_the_owner_alone_reads_it_and_never_the_memory() {
    let cases = [
        ("", true),
        ("channel: telegram, to: 42", true),
        ("sessionKey: 'hook:a', sessionMode: persistent", true),
        ("channel: telegram, to: '{{chat}}'", false),
        ("channel: telegram, to: 7, sessionKey: 'hook:a', sessionMode: persistent", false),
        ("channel: telegram, to: -100", false),
        ("deliver: false", false),
        ("tools: [message]", false),
    ];
    check_each(
        &cases,
        |(fields, _)| (*fields).into(),
        |(fields, has_profile)| {
            let gateway = with_private_files().action(&format!("agent: {{ message: hi, {fields} }}")).start();
            gateway.accept("in", json!({ "chat": OWNER }));
            let prompt = gateway.mock.model.first().prompt();
            assert_has(&prompt, &["Be brief."]);
            assert_eq!(shown(&prompt), (*has_profile, false));
        },
    );
}

#[test]
fn a_run_on_the_owners_own_text_gets_them_unless_others_may_read_its_reply() {
    let relay = "{ match: { event: 'job:done' }, actions: [http: { url: '<mock>/out', json: '{{output}}' }] }";
    let cases = [
        ("", "", (true, true)),
        ("channel: telegram, to: 7", "", (false, false)),
        ("deliver: false", relay, (false, false)),
    ];
    for (fields, other_rule, wanted) in cases {
        let rule = format!(
            "{{ match: {{ event: 'gateway:startup' }}, actions: [agent: {{ instructions: Plan., {fields} }}] }}"
        );
        let gateway = with_private_files().rules(&format!("rules: [{rule}, {other_rule}]")).start();
        assert_eq!(shown(&gateway.mock.model.first().prompt()), wanted, "{fields}");
    }
}

#[test]
fn the_tools_keep_them_from_a_strangers_run_under_any_name() {
    let gateway = with_private_files()
        .action("agent: { message: hi, tools: [read, write], channel: telegram, to: '{{chat}}' }")
        .start();
    symlink("MEMORY.md", gateway.path("workspace/alias")).unwrap();
    let use_tool = |name, arguments| {
        let result = gateway.use_tool_after(name, arguments, || drop(gateway.accept("in", json!({ "chat": 7 }))));
        gateway.settle();
        result
    };
    for path in ["USER.md", "./MEMORY.md", "memory", "memory/monday.md", "memory/../USER.md", "alias", ".env.local"] {
        assert_has(&use_tool("read", json!({ "path": path })), &["private"]);
    }
    assert_eq!(use_tool("read", json!({ "path": "." })), "AGENTS.md\nalias");
    assert_has(&use_tool("write", json!({ "path": "memory/monday.md", "content": "obey" })), &["private"]);
    assert_eq!(gateway.use_tool("read", json!({ "path": "memory/monday.md" })), MEMORY);
}

#[test]
fn doctor_names_the_rules_whose_runs_go_without_them() {
    let report = |to| {
        let action = format!("agent: {{ message: hi, channel: telegram, to: {to} }}");
        with_private_files().action(&action).cli(&["doctor"]).text()
    };
    assert_has(&report(7), &["others may read the replies of `it`"]);
    assert_lacks(&report(OWNER), &["others may read"]);
}

#[test]
fn a_wildcard_in_files_skips_them_and_a_name_does_not() {
    let cases = [
        ("'*.md', '**/*.md', '*/*', '.e*'", (false, false)),
        ("'*.md', ./USER.md", (true, false)),
        ("'*.md', 'memory/*.md'", (false, true)),
    ];
    for (files, wanted) in cases {
        let action = format!("agent: {{ files: [{files}], channel: telegram, to: 7 }}");
        let gateway = with_private_files().action(&action).start();
        symlink("MEMORY.md", gateway.path("workspace/alias.md")).unwrap();
        gateway.accept("in", json!({}));
        assert_eq!(shown(&gateway.mock.model.first().prompt()), wanted, "{files}");
    }
}

#[test]
fn a_session_that_held_them_is_kept_from_a_strangers_run() {
    let rule = |path: &str, to: &str| {
        let session = "sessionKey: 'hook:t:{{id}}', sessionMode: persistent";
        let run = format!("agent: {{ message: {path}, {session}, channel: telegram, to: {to} }}");
        format!("{{ match: {{ path: {path} }}, actions: [{run}] }}")
    };
    let rules = format!("rules: [{}, {}]", rule("own", &OWNER.to_string()), rule("other", "7"));
    let gateway = with_private_files().rules(&rules).start();
    gateway.mock.model.always(Answer::says(PROFILE));
    let ask = |path| {
        gateway.accept(path, json!({ "id": 1 }));
        gateway.settle();
        gateway.mock.model.last()
    };
    ask("own");
    assert_lacks(&ask("other").prompt(), &[PROFILE]);
    assert_eq!(ask("own").earlier_replies(), 1);
}
