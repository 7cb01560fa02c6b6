//! Each event of the directory hooks, fired by the running gateway, as a handler and a rule see it.

use crate::support::*;

const MAIN: &str = "agent:main:main";

/// A handler and a rule that both note these events.
fn watching(events: &[&str]) -> Gateway {
    let note = "append: { file: events.jsonl, json: { event: '{{@event}}', payload: '{{payload}}' } }";
    let rules = format!("rules: [{{ match: {{ event: {} }}, actions: [{note}] }}]", json!(events));
    Gateway::new().with_owner().hook("it", events, RECORDER).rules(&rules)
}

/// What the rule noted, once it has.
#[track_caller]
fn noted(gateway: &Gateway, name: &str) -> Value {
    let find = || gateway.json_lines("workspace/events.jsonl").into_iter().find(|note| note["event"]["name"] == name);
    until_some(&format!("a rule to see {name}"), find)
}

/// Both saw these fields. Gives the handler's context.
#[track_caller]
fn assert_context(gateway: &Gateway, name: &str, wanted: Value) -> Value {
    let mut event = gateway.seen(name);
    assert_eq!(event["hasDate"], true);
    assert_holds(&event["context"], wanted.clone());
    assert_holds(&noted(gateway, name)["payload"], wanted);
    event["context"].take()
}

#[test]
fn new_and_reset_name_the_sender_and_the_session_that_ends() {
    for action in ["new", "reset"] {
        let name = format!("command:{action}");
        let gateway = watching(&[&name]).start();
        gateway.text_bot("fire the kiln");
        gateway.text_bot(&format!("/{action}"));
        let wanted = json!({
            "agentId": "main", "commandSource": "telegram", "senderId": "42", "workspaceDir": gateway.path("workspace"),
        });
        let context = assert_context(&gateway, &name, wanted);
        assert_holds(&gateway.seen(&name), json!({ "type": "command", "action": action, "sessionKey": MAIN }));
        assert!(context["sessionEntry"]["sessionId"].is_string() && context["cfg"]["hooks"].is_object());
        assert_has(&gateway.read(context["previousSessionEntry"]["sessionFile"].as_str().unwrap()), &["fire the kiln"]);

        let note = noted(&gateway, &name);
        assert_holds(&note["event"], json!({ "sessionKey": MAIN, "agentId": "main", "trust": "owner", "origins": [] }));
        let transcript =
            json!([{ "role": "user", "text": "fire the kiln" }, { "role": "assistant", "text": Mock::REPLY }]);
        assert_holds(&note["payload"], json!({ "transcript": transcript, "cfg": null }));
    }
}

#[test]
fn stop_names_the_sender_and_the_session() {
    let gateway = watching(&["command:stop"]).start();
    gateway.text_bot("hello");
    gateway.text_bot("/stop");
    let context = assert_context(&gateway, "command:stop", json!({ "commandSource": "telegram", "senderId": "42" }));
    assert_eq!(context["sessionId"].as_str().unwrap(), context["sessionEntry"]["sessionId"]);
}

#[test]
fn compaction_gives_its_counts_before_and_after() {
    let gateway = watching(&["session:compact:before", "session:compact:after"]).with_short_memory().start();
    gateway.chat(&"word ".repeat(200));
    gateway.chat("hello");
    gateway.chat("/compact");
    let before = assert_context(&gateway, "session:compact:before", json!({ "messageCount": 4 }));
    let wanted = json!({ "sessionId": before["sessionId"].as_str().unwrap(), "summaryLength": Mock::REPLY.len() });
    let after = assert_context(&gateway, "session:compact:after", wanted);
    let number = |value: &Value| value.as_u64().unwrap();
    assert!(number(&before["tokenCount"]) > 100 && number(&after["compactedCount"]) >= 2, "{before} {after}");
    assert!(number(&after["tokensAfter"]) < number(&after["tokensBefore"]), "{after}");
    assert_holds(&gateway.seen("session:compact:after"), json!({ "type": "session", "action": "compact:after" }));
}

#[test]
fn choosing_a_model_patches_the_session() {
    let gateway = watching(&["session:patch"]).start();
    gateway.chat("/model mock/m2");
    let context = assert_context(&gateway, "session:patch", json!({ "patch": { "model": "mock/m2" } }));
    assert!(context["sessionEntry"]["sessionId"].is_string() && context["cfg"].is_object());
}

#[test]
fn bootstrap_lists_the_context_files() {
    let gateway = watching(&["agent:bootstrap"]).file("workspace/SOUL.md", "Be brief.").start();
    gateway.chat("hello");
    let wanted = json!({ "workspaceDir": gateway.path("workspace"), "sessionKey": MAIN, "agentId": "main" });
    let context = assert_context(&gateway, "agent:bootstrap", wanted);
    assert!(context["sessionId"].is_string() && context["cfg"].is_object());
    let soul = context["bootstrapFiles"].as_array().unwrap().iter().find(|file| file["name"] == "SOUL.md").unwrap();
    assert_holds(soul, json!({ "path": gateway.path("workspace/SOUL.md"), "content": "Be brief.", "missing": false }));
}

#[test]
fn bootstrap_handlers_change_replace_and_add_files_in_turn_also_for_a_webhooks_run() {
    let on = |body: &str| format!("export default ({{ context: it }}) => {{ {body} }};");
    let events = &["agent:bootstrap"];
    let gateway = Gateway::new()
        .file("workspace/SOUL.md", "Be brief.")
        .file("workspace/USER.md", "Call me Ada.")
        .hook("a", events, &on("it.bootstrapFiles.find((file) => file.name === 'SOUL.md').content = 'Be merry.';"))
        .hook("b", events, &on("it.bootstrapFiles = it.bootstrapFiles.filter((file) => file.name !== 'USER.md');"))
        .hook("c", events, &on("it.bootstrapFiles.push({ path: 'KILN.md', content: 'Cone six.' });"))
        .start();
    gateway.chat("hello");
    gateway.accept("agent", json!({ "message": "hello" }));
    for call in gateway.mock.model.wait_for(2) {
        assert_has(&call.system(), &["Be merry.", "Cone six."]);
        assert_lacks(&call.prompt(), &["Be brief.", "Call me Ada."]);
    }
}

#[test]
fn the_gateway_tells_of_its_start_and_its_stop() {
    let mut gateway = watching(&["gateway"]).start();
    let context = assert_context(&gateway, "gateway:startup", json!({ "workspaceDir": gateway.path("workspace") }));
    assert!(context["cfg"].is_object());
    assert_has(&noted(&gateway, "gateway:startup")["payload"]["agents"].to_string(), &["main"]);
    gateway.stop();
    assert_eq!(gateway.seen_names(), ["gateway:startup", "gateway:shutdown"]);
    let context = &gateway.seen("gateway:shutdown")["context"];
    assert!(context["reason"].is_string() && context["restartExpectedMs"].is_null(), "{context}");
}

#[test]
fn a_restart_is_announced_and_starts_anew() {
    let gateway = watching(&["gateway"]).start();
    gateway.settle();
    gateway.cli(&["gateway", "restart"]).assert_code(0);
    until("the second start", || gateway.seen_names().len() == 4);
    let names = ["gateway:pre-restart", "gateway:shutdown", "gateway:startup", "gateway:startup"];
    assert_eq!(sorted(gateway.seen_names()), names);
    for name in &names[..2] {
        let context = assert_context(&gateway, name, json!({}));
        assert!(context["reason"].is_string() && context["restartExpectedMs"].is_number(), "{context}");
    }
}

#[test]
fn a_message_is_received_preprocessed_and_answered() {
    let gateway = watching(&["message"]).start();
    gateway.text_bot("fire the kiln");
    let wanted = json!({
        "content": "fire the kiln", "channelId": "telegram", "messageId": "101",
        "metadata": { "senderId": "42", "senderName": "Ada" },
    });
    let received = assert_context(&gateway, "message:received", wanted);
    assert!(received["timestamp"].is_number());
    for field in ["from", "conversationId"] {
        assert_has(received[field].as_str().unwrap(), &["42"]);
    }
    let wanted = json!({ "channelId": "telegram", "body": "fire the kiln", "bodyForAgent": "fire the kiln" });
    assert_context(&gateway, "message:preprocessed", wanted);
    let wanted = json!({ "content": Mock::REPLY, "success": true, "channelId": "telegram", "messageId": "1" });
    assert_context(&gateway, "message:sent", wanted);
    gateway.settle();
    assert_eq!(sorted(gateway.seen_names()), ["message:preprocessed", "message:received", "message:sent"]);
}

#[test]
fn a_voice_note_is_transcribed_before_it_is_preprocessed() {
    let gateway = watching(&["message"]).with_transcription().start();
    gateway.mock.inbox.speak();
    for name in ["message:transcribed", "message:preprocessed"] {
        let context =
            assert_context(&gateway, name, json!({ "channelId": "telegram", "transcript": Mock::TRANSCRIPT }));
        assert_has(context["bodyForAgent"].as_str().unwrap(), &[Mock::TRANSCRIPT]);
    }
}

#[test]
fn a_message_that_could_not_be_sent_says_why() {
    let gateway = watching(&["message:sent"])
        .file(
            "rules/send.yaml",
            "rules: [{ match: { path: in }, actions: [send: { channel: telegram, to: 7, text: hi }] }]",
        )
        .start();
    gateway.mock.telegram.always(Answer::error(400, "Bad Request: chat not found"));
    gateway.accept("in", "{}");
    let context = assert_context(&gateway, "message:sent", json!({ "content": "hi", "success": false }));
    assert_has(context["error"].as_str().unwrap(), &["chat not found"]);
}

#[test]
fn a_rule_that_sends_on_message_sent_does_not_set_itself_off() {
    let echo = "send: { channel: telegram, to: 7, text: 'Copy: {{content}}' }";
    let rules = format!("rules: [{{ match: {{ event: 'message:sent' }}, actions: [{echo}] }}]");
    let gateway = Gateway::new().with_owner().rules(&rules).start();
    gateway.text_bot("hello");
    gateway.mock.telegram.wait_for(2);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), [Mock::REPLY.to_owned(), format!("Copy: {}", Mock::REPLY)]);
}

#[test]
fn rules_hear_the_plugin_hooks_too() {
    let names = [
        "gateway_start",
        "session_start",
        "message_received",
        "after_tool_call",
        "agent_end",
        "message_sent",
        "before_compaction",
        "after_compaction",
        "session_end",
    ];
    let gateway = watching(&names).with_short_memory().file("workspace/note", "Cone six.").start();
    gateway.use_tool_after("read", json!({ "path": "note" }), || drop(gateway.text_bot("read it")));
    for line in ["hello", "/compact", "/new"] {
        gateway.chat(line);
    }
    for name in names {
        assert!(noted(&gateway, name)["payload"].is_object(), "{name}");
    }
    assert_holds(
        &noted(&gateway, "after_tool_call")["payload"],
        json!({ "toolName": "read", "params": { "path": "note" } }),
    );
}

#[test]
fn only_the_events_that_have_the_config_in_openclaw_have_it() {
    let plugin = "api.registerHook('message:received', ({ context }) => note('plugin', { context }), { name: 'it' });";
    let gateway = watching(&["message", "command:stop"]).plugin("notes", plugin).start();
    gateway.text_bot("hello");
    gateway.text_bot("/stop");
    for name in ["message:received", "message:sent", "command:stop", "plugin"] {
        let context = &gateway.seen(name)["context"];
        assert!(context.is_object() && context.get("cfg").is_none(), "{name}: {context}");
    }
    assert!(gateway.seen("message:preprocessed")["context"]["cfg"].is_object());
}
