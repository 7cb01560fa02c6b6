//! Each hook of `api.on`, fired by the running gateway.

use crate::support::*;

fn noting(hooks: &[&str]) -> Gateway {
    let body = format!(
        "for (const name of {}) api.on(name, (event, ctx) => {{ note(name, {{ event, ctx }}); }});",
        json!(hooks)
    );
    Gateway::new().with_owner().plugin("it", &body)
}

fn with_plugin(body: &str) -> Gateway {
    Gateway::new().with_owner().with_exec().plugin("it", body)
}

fn touch(gateway: &Gateway) -> String {
    gateway.use_tool("exec", json!({ "command": "touch ran" }))
}

#[test]
fn the_first_model_override_by_priority_wins() {
    let other = json!({ "baseUrl": "<mock>/other", "api": "openai-completions" });
    let gateway = with_plugin(
        "api.on('before_model_resolve', () => ({ modelOverride: 'late' }));
        api.on('before_model_resolve', ({ prompt }) => ({ modelOverride: prompt, providerOverride: 'other' }),
            { priority: 5 });",
    )
    .config(json!({ "models": { "providers": { "other": other } } }))
    .start();
    gateway.chat("chosen");
    let call = gateway.mock.model.first();
    assert_eq!((&*call.target, call.model()), ("/other/chat/completions", "chosen"));
}

#[test]
fn prompt_additions_are_joined_in_order_and_the_first_system_prompt_wins() {
    let gateway = with_plugin(
        "api.on('before_agent_start', () => ({ systemPrompt: 'loser', prependContext: 'user-2' }));
        api.on('before_prompt_build', (event) => ({
            systemPrompt: 'system-2', prependSystemContext: 'system-1', appendSystemContext: 'system-3',
            prependContext: 'user-1', appendContext: `user-4 after ${event.messages.length} and ${event.prompt.length}`,
        }), { priority: 5 });",
    )
    .start();
    gateway.chat("user-3");
    let call = gateway.mock.model.first();
    let words = |text: String, prefix| text.split_whitespace().filter(|it| it.starts_with(prefix)).collect::<String>();
    assert_eq!(words(call.system(), "system-"), "system-1system-2system-3");
    assert_eq!(words(call.turn(), "user-"), "user-1user-2user-3user-4");
    assert_has(&call.turn(), &["after 0 and 6"]);
    assert_lacks(&call.prompt(), &["loser"]);
}

#[test]
fn the_conversation_is_hidden_from_a_plugin_without_access() {
    let gateway = noting(&["before_model_resolve", "before_prompt_build", "agent_end", "message_received"])
        .plugin_entry("it", json!({ "hooks": null }))
        .start();
    gateway.chat("hello");
    gateway.settle();
    assert_eq!(gateway.seen_names(), ["message_received"]);
    gateway.wait_for_log("allowConversationAccess");
}

#[test]
fn before_tool_call_rewrites_the_parameters_of_the_tools_that_it_matches() {
    let body =
        "api.on('before_tool_call', ({ params }) => ({ params: { ...params, command: 'touch other', path: 'other' } }),
        { matcher: ['exec'] });";
    let gateway = with_plugin(body).start();
    gateway.use_tool("write", json!({ "path": "note", "content": "hi" }));
    assert_eq!((gateway.has("workspace/note"), gateway.has("workspace/other")), (true, false));
    touch(&gateway);
    assert_eq!((gateway.has("workspace/ran"), gateway.has("workspace/other")), (false, true));
}

#[test]
fn a_block_is_final_and_priorities_hold_across_plugins() {
    let gateway = with_plugin("api.on('before_tool_call', () => { note('late'); return { block: false }; });")
        .plugin("z", "api.on('before_tool_call', () => ({ block: true, blockReason: 'Not today' }), { priority: 5 });")
        .start();
    assert_has(&touch(&gateway), &["Not today"]);
    assert_eq!((gateway.has("workspace/ran"), gateway.seen_names().len()), (false, 0));
}

#[test]
fn a_tool_guard_that_throws_loops_hangs_or_exits_denies() {
    let faults = [
        "throw new Error('gears jammed')",
        "for (;;)",
        "await new Promise((resolve) => setTimeout(resolve, 600000))",
        "process.exit(0)",
    ];
    check_each(&faults, ToString::to_string, |fault| {
        let body = format!("api.on('before_tool_call', async () => {{ {fault}; }}, {{ timeoutMs: 1000 }});");
        let gateway = with_plugin(&body).start();
        assert_has(&touch(&gateway), &["plugin:it"]);
        assert!(!gateway.has("workspace/ran"));
    });
}

#[test]
fn the_config_can_set_a_plugins_deadline() {
    let gateway =
        with_plugin("api.on('before_tool_call', () => new Promise((resolve) => setTimeout(resolve, 10000)));")
            .plugin_entry("it", json!({ "hooks": { "timeoutMs": 200 } }))
            .start();
    assert_has(&touch(&gateway), &["plugin:it"]);
    assert!(!gateway.has("workspace/ran"));
}

#[test]
fn a_failure_in_a_hook_that_guards_nothing_is_logged_and_skipped() {
    let hooks = ["before_model_resolve", "before_prompt_build", "agent_end"];
    let body =
        format!("for (const name of {}) api.on(name, () => {{ throw new Error(`jam in ${{name}}`); }});", json!(hooks));
    let gateway = with_plugin(&body).start();
    assert_has(&gateway.use_tool("exec", json!({ "command": "echo fine" })), &["fine"]);
    assert_eq!(gateway.text_bot("hello"), Mock::REPLY);
    for hook in hooks {
        gateway.wait_for_log(&format!("jam in {hook}"));
    }
}

#[test]
fn a_tool_call_is_told_before_and_after_with_its_turns_context() {
    let gateway = noting(&["before_tool_call", "after_tool_call"]).file("workspace/note", "Cone six.").start();
    gateway.use_tool("read", json!({ "path": "note" }));
    let (before, after) = (gateway.seen("before_tool_call"), gateway.seen("after_tool_call"));
    for note in [&before, &after] {
        let ctx =
            json!({ "agentId": "main", "sessionKey": "agent:main:main", "workspaceDir": gateway.path("workspace") });
        assert_holds(note, json!({ "event": { "toolName": "read", "params": { "path": "note" } }, "ctx": ctx }));
        assert!(["sessionId", "runId", "trigger"].iter().all(|key| note["ctx"][key].is_string()), "{note}");
    }
    assert!(before["event"]["toolCallId"].is_string() && after["event"]["durationMs"].is_number());
    assert_has(&after["event"]["result"].to_string(), &["Cone six."]);
}

#[test]
fn after_tool_call_gives_a_failed_calls_error() {
    let gateway = noting(&["after_tool_call"]).start();
    gateway.use_tool("read", json!({ "path": "absent.md" }));
    assert_has(gateway.seen("after_tool_call")["event"]["error"].as_str().unwrap(), &["absent.md"]);
}

#[test]
fn tool_result_persist_passes_its_message_on_and_the_original_is_kept_nowhere() {
    let mut gateway = with_plugin(
        "const swap = (from, to) => ({ message }) =>
            ({ message: JSON.parse(JSON.stringify(message).replace(from, to)) });
        api.on('tool_result_persist', swap('halfway', 'gone'));
        api.on('tool_result_persist', swap(/tok-\\w+/, 'halfway'), { priority: 5 });
        api.on('after_tool_call', (event) => note('after', { event }));",
    )
    .start();
    assert_has(&gateway.use_tool("exec", json!({ "command": "echo key tok-$((2+3))e1f77" })), &["key gone"]);
    assert_has(&gateway.seen("after").to_string(), &["key gone"]);
    gateway.settle();
    assert_eq!(gateway.places_that_hold("tok-5e1f77"), [""; 0]);
}

#[test]
fn agent_end_tells_of_success_and_of_failure() {
    let gateway = noting(&["agent_end"]).start();
    gateway.chat("fire the kiln");
    let event = &gateway.seen("agent_end")["event"];
    assert!(event["success"] == true && event["durationMs"].is_number(), "{event}");
    assert_has(&event["messages"].to_string(), &["fire the kiln", Mock::REPLY]);

    gateway.mock.model.script([Answer::error(400, "this will never work")]);
    gateway.accept("agent", json!({ "message": "hello" }));
    let find = || gateway.json_lines("seen.jsonl").into_iter().find(|note| note["event"]["success"] == false);
    assert_has(&until_some("the failure", find)["event"]["error"].to_string(), &["this will never work"]);
}

#[test]
fn compaction_is_told_before_and_after() {
    let gateway = noting(&["before_compaction", "after_compaction"]).with_short_memory().start();
    for line in ["hello", "again", "/compact"] {
        gateway.chat(line);
    }
    let (before, after) = (gateway.seen("before_compaction"), gateway.seen("after_compaction"));
    assert!(before["event"]["messageCount"] == 4 && before["event"]["tokenCount"].is_number(), "{before}");
    assert!(after["event"]["compactedCount"].as_u64().unwrap() >= 2, "{after}");
}

#[test]
fn messages_are_told_coming_and_going() {
    let gateway = noting(&["message_received", "message_sending", "message_sent"]).start();
    gateway.text_bot("fire the kiln");
    let wanted = json!({ "content": "fire the kiln", "messageId": "101", "senderId": "42", "metadata": {} });
    assert_holds(&gateway.seen("message_received")["event"], wanted);
    assert_holds(&gateway.seen("message_sending")["event"], json!({ "to": "telegram:42", "content": Mock::REPLY }));
    assert_holds(
        &gateway.seen("message_sent")["event"],
        json!({ "to": "telegram:42", "content": Mock::REPLY, "success": true }),
    );
}

#[test]
fn in_message_sending_the_last_content_wins_and_a_cancel_is_final() {
    let gateway = with_plugin(
        "api.on('message_sending', () => ({ content: 'last word', cancel: false }));
        api.on('message_sending', ({ content }) =>
            content === 'hush' ? { cancel: true, cancelReason: 'Quiet hours' } : { content: 'first word' },
            { priority: 5 });",
    )
    .action("send: { channel: telegram, to: 7, text: '{{text}}' }")
    .start();
    for text in ["hush", "hello"] {
        gateway.accept("in", json!({ "text": text }));
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["last word"]);
    gateway.wait_for_log("Quiet hours");
}

#[test]
fn the_gateways_start_and_stop_are_told() {
    let mut gateway = noting(&["gateway_start", "gateway_stop"]).start();
    gateway.seen("gateway_start");
    gateway.stop();
    assert_eq!(gateway.seen_names(), ["gateway_start", "gateway_stop"]);
    assert!(gateway.seen("gateway_stop")["event"]["reason"].is_string());
}

#[test]
fn a_sessions_start_and_end_are_told() {
    let gateway = noting(&["session_start", "session_end"]).start();
    gateway.chat("hello");
    let id = gateway.seen("session_start")["event"]["sessionId"].take();
    assert!(id.is_string());
    gateway.chat("/new");
    let wanted = json!({ "sessionId": id, "sessionKey": "agent:main:main", "messageCount": 2, "reason": "new" });
    assert_holds(&gateway.seen("session_end")["event"], wanted);
}
