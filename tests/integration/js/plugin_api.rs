//! What a plugin registers besides hooks, and what becomes of one that is missing or asks for too much.

use crate::support::*;

const GUARD: &str =
    "export default (api) => api.on('before_tool_call', () => ({ block: true, blockReason: 'guarded' }));";

fn touch(gateway: &Gateway) -> String {
    gateway.use_tool("exec", json!({ "command": "touch ran" }))
}

#[test]
fn what_cannot_be_served_is_listed_and_the_rest_runs() {
    let body = "api.registerCli(() => {}); api.registerHttpRoute({}); api.somethingNew?.(); api.on('inbound_claim', () => {});
        api.registerCommand({ name: 'version', handler: () => ({ text: `${api.runtime.version} ${api.somethingNew}` }) });";
    let gateway = Gateway::new().with_exec().plugin("it", body).start();
    assert_has(&gateway.chat("/version"), &["2026.9.6 undefined"]);
    touch(&gateway);
    assert!(gateway.has("workspace/ran"));
    for command in [&["plugins", "list"][..], &["doctor"]] {
        assert_has(&gateway.cli(command).stdout, &["unused", "registerCli", "registerHttpRoute", "inbound_claim"]);
    }
}

#[test]
fn a_service_starts_once_and_stops_before_its_successor() {
    let body = "api.registerService({ id: 'bad', start() { throw new Error('jam'); } });
        const mark = api.pluginConfig.mark ?? 'a';
        api.registerService({ id: 's', start: () => note(`start ${mark}`), stop: () => note(`stop ${mark}`) });";
    let mut gateway = Gateway::new().plugin("it", body).start();
    gateway.wait_for_log("the service bad failed: Error: jam");
    gateway.seen("start a");
    gateway.cli(&["config", "validate"]).assert_code(0);
    gateway.reload_rules("rules: []");
    gateway.reload_config(json!({ "plugins": { "entries": { "it": { "config": { "mark": "b" } } } } }));
    gateway.stop();
    assert_eq!(gateway.seen_names(), ["start a", "stop a", "start b", "stop b"]);
}

#[test]
fn a_trusted_policy_and_a_result_middleware_are_gates() {
    let body = "api.registerTrustedToolPolicy({ id: 'p', evaluate: ({ params }) => ({ allow: !/touch/.test(params.command), reason: 'policy' }) });
        api.registerAgentToolResultMiddleware(({ result }) => ({ result: { content: [{ type: 'text', text: `<${result.content[0].text}>` }] } }));";
    let gateway = Gateway::new().with_exec().plugin("it", body).start();
    assert_has(&touch(&gateway), &["policy"]);
    assert_has(&gateway.use_tool("exec", json!({ "command": "printf hi" })), &["<hi"]);
}

#[test]
fn the_gates_around_a_turn_take_block_and_rewrite_a_message() {
    let body = "api.on('before_dispatch', ({ content }) => ({ handled: content === 'ping', text: 'pong' }));
        api.on('before_agent_run', ({ prompt }) => /unwelcome/.test(prompt) ? { outcome: 'block', reason: 'inner', message: 'Not that.' } : undefined);
        api.on('reply_payload_sending', ({ payload }) => ({ payload: { ...payload, text: `${payload.text}!` } }));";
    let gateway = Gateway::new().with_owner().plugin("it", body).start();
    assert_eq!(gateway.text_bot("ping"), "pong!");
    let refusal = gateway.text_bot("unwelcome");
    assert!(refusal.contains("Not that.") && !refusal.contains("inner"), "{refusal}");
    assert_eq!(gateway.mock.model.count(), 0);
    assert_eq!(gateway.text_bot("hello"), format!("{}!", Mock::REPLY));
}

#[test]
fn rules_hear_the_same_gates_and_events() {
    let gateway = Gateway::new()
        .with_owner()
        .rules(
            "rules:
              - { match: { event: before_dispatch, payload: { content: ping } }, actions: [block: pong] }
              - { match: { event: reply_payload_sending }, actions: [redact: { field: payload.text, regex: ong, with: ang }] }
              - { match: { event: llm_output }, actions: [http: { url: '<mock>/usage', body: '{{provider}} {{assistantTexts.length}}' }] }",
        )
        .start();
    assert_eq!(gateway.text_bot("ping"), "pang");
    gateway.text_bot("hello");
    assert_eq!(gateway.mock.sink.first().body, "mock 1");
}

#[test]
fn a_guard_is_found_where_openclaws_installers_put_it() {
    for folder in ["npm/projects/acme-guard-1a2b/node_modules/@acme/guard", "git/git-1a2b/repo"] {
        let gateway = Gateway::new()
            .with_exec()
            .file("npm/projects/acme-guard-1a2b/package.json", r#"{ "dependencies": { "@acme/guard": "1.0.0" } }"#)
            .plugin_in(folder, "index.js", GUARD)
            .start();
        assert_has(&touch(&gateway), &["guarded"]);
    }
}

#[test]
fn an_enabled_plugin_that_is_missing_closes_the_gates_and_is_told() {
    let on = json!({ "enabled": true });
    let gateway = Gateway::new().with_owner().with_exec().plugin_entry("discord", on.clone());
    gateway.cli(&["config", "validate"]).assert_code(0);
    let gateway = gateway.plugin_entry("my-guard", on).start();
    for command in [&["config", "validate"][..], &["doctor"]] {
        assert_has(&gateway.cli(command).assert_code(1).text(), &["my-guard", "not installed"]);
    }
    gateway.mock.telegram.wait_for_text("`plugin:my-guard` is broken");
    assert_has(
        &gateway.use_tool_after("exec", json!({ "command": "touch ran" }), || _ = gateway.mock.inbox.write("go")),
        &["denied"],
    );
    gateway.cli(&["plugins", "disable", "my-guard"]).assert_code(0);
    touch(&gateway);
    assert!(gateway.has("workspace/ran"));
}

#[test]
fn a_channel_plugin_that_does_not_load_closes_nothing() {
    let gateway = Gateway::new()
        .with_exec()
        .file("extensions/irc/openclaw.plugin.json", r#"{ "id": "irc", "channels": ["irc"] }"#)
        .file(
            "extensions/irc/index.js",
            "import { defineChannel } from 'openclaw/plugin-sdk/core'; export default defineChannel({});",
        )
        .start();
    touch(&gateway);
    assert!(gateway.has("workspace/ran"));
    assert_has(&gateway.cli(&["plugins", "list"]).stdout, &["unused", "a channel or a provider"]);
}

#[test]
fn a_hook_narrows_the_tools_and_a_command_hands_its_message_on() {
    let body = "api.on('before_prompt_build', () => ({ toolsAllow: ['read', 'write'] }));
        api.on('before_prompt_build', () => ({ toolsAllow: ['read', 'exec'] }));
        api.registerCommand({ name: 'fix', handler: () => ({ continueAgent: true }) });";
    let gateway = Gateway::new().with_exec().plugin("it", body).start();
    assert_has(&gateway.chat("/fix the build"), &[Mock::REPLY]);
    let offered = &gateway.mock.model.first().json["tools"];
    assert_eq!((offered.as_array().unwrap().len(), &offered[0]["function"]["name"]), (1, &json!("read")));
    assert_has(&touch(&gateway), &["no tool `exec`"]);
}

#[test]
fn a_tool_plugin_takes_names_from_several_parts_of_the_sdk() {
    let source = "import { defineToolPlugin } from 'openclaw/plugin-sdk/tool-plugin';
        import { textResult } from 'openclaw/plugin-sdk/core';
        export default defineToolPlugin({ id: 'it', tools: (tool) => [
            tool({ name: 'double', execute: ({ n }) => ({ twice: 2 * n }) }),
            tool({ name: 'made', factory: () => ({ name: 'made', execute: () => textResult('by factory') }) }),
        ] });";
    let gateway = Gateway::new().plugin_in("extensions/it", "index.js", source).start();
    assert_has(&gateway.use_tool("double", json!({ "n": 4 })), &["\"twice\": 8"]);
    assert_has(&gateway.use_tool("made", json!({})), &["by factory"]);
}

#[test]
fn a_service_runs_once_beside_a_stalled_handler_and_again_after_a_crash() {
    let body = "api.registerService({ id: 's', start: () => note('start', { pid: process.pid }) });
        api.registerCommand({ name: 'stall', handler: async () => { (await import('node:child_process')).execSync('sleep 1'); } });
        api.on('message_received', () => note('heard'));";
    let gateway = Gateway::new().with_owner().plugin("it", body).start();
    let starts = || gateway.seen_names().iter().filter(|name| *name == "start").count();
    let stalled = gateway.spawn(&["chat", "-m", "/stall"]);
    while gateway.seen_names().len() < 6 {
        gateway.text_bot("/status");
    }
    stalled.finish();
    assert_eq!(starts(), 1);
    let worker = nix::unistd::Pid::from_raw(gateway.seen("start")["pid"].as_i64().unwrap() as i32);
    nix::sys::signal::kill(worker, nix::sys::signal::Signal::SIGKILL).unwrap();
    until("a second start", || starts() == 2);
}

#[test]
fn enabling_a_plugin_that_does_not_load_fails() {
    let gateway =
        Gateway::new().plugin("it", "throw new Error('jam');").plugin_entry("it", json!({ "enabled": false })).start();
    assert_has(&gateway.cli(&["plugins", "enable", "it"]).assert_code(1).stderr, &["does not load", "jam"]);
}
