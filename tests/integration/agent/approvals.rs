//! Asking the owner before a tool runs.

use super::new_gateway;
use crate::support::*;

const ASK: &str = "rules: [{ match: { event: before_tool_call }, actions: [ask: 'Run {{params.command}}?'] }]";

fn asking() -> Gateway {
    new_gateway().with_owner().with_exec().rules(ASK)
}

fn touch() -> Answer {
    Answer::calls("exec", json!({ "command": "touch ran" }))
}

/// Starts a turn on Telegram that calls a tool, and gives the id of its question.
#[track_caller]
fn provoke(gateway: &Gateway) -> String {
    gateway.mock.model.script([touch()]);
    gateway.mock.inbox.write("go");
    let id = gateway.approval_id();
    assert!(!gateway.has("workspace/ran"));
    id
}

/// Whether the command ran, once the turn is over.
#[track_caller]
fn has_run(gateway: &Gateway) -> bool {
    gateway.settle();
    gateway.has("workspace/ran")
}

/// A chat whose history holds a webhook's text.
fn after_outside_text() -> Gateway {
    let gateway = new_gateway().with_owner().with_exec().with_short_memory().action("wake: { text: 'Mail: {{text}}' }");
    let gateway = gateway.start();
    gateway.mock.heartbeat.always(Answer::says("A mail came."));
    gateway.accept("in", json!({ "text": "hello from outside" }));
    gateway.mock.heartbeat.first();
    gateway.settle();
    gateway
}

#[test]
fn a_call_runs_once_it_is_approved_and_not_when_it_is_denied() {
    for (answer, is_approved) in [("/approve", true), ("/deny", false)] {
        let gateway = asking().start();
        let id = provoke(&gateway);
        assert_has(gateway.mock.telegram.first().text(), &["Run touch ran?", &format!("/deny {id}")]);
        gateway.mock.inbox.write(&format!("{answer} {id}"));
        gateway.mock.telegram.wait_for_text(Mock::REPLY);
        assert_eq!(has_run(&gateway), is_approved);
    }
}

#[test]
fn the_terminal_chat_shows_the_question_and_takes_the_answer() {
    let gateway = asking().start();
    gateway.mock.model.script([touch()]);
    let mut chat = gateway.open_terminal_chat();
    chat.enter("go");
    chat.wait_for("/deny");
    chat.enter(&format!("/approve {}", approval_id(&chat.text()).unwrap()));
    chat.wait_for(Mock::REPLY);
    assert!(has_run(&gateway));
}

#[test]
fn silence_denies_and_a_late_approval_changes_nothing() {
    let gateway = asking().file("rules/settings.yaml", "settings: { approvalTimeout: 2s }").start();
    let id = provoke(&gateway);
    gateway.mock.telegram.wait_for_text(Mock::REPLY);
    gateway.text_bot(&format!("/approve {id}"));
    assert!(!has_run(&gateway));
}

#[test]
fn neither_a_stranger_nor_a_wrong_id_approves() {
    let gateway = asking().start();
    let id = provoke(&gateway);
    gateway.mock.inbox.write_as(31337, &format!("/approve {id}"));
    gateway.text_bot("/approve nonesuch");
    gateway.text_bot(&format!("/deny {id}"));
    assert!(!has_run(&gateway));
}

#[test]
fn an_unattended_turn_asks_in_the_owners_latest_chat() {
    let rule = "rules: [{ match: { path: in }, actions: [agent: { message: go, tools: [exec], deliver: false }] }]";
    let gateway = asking().file("rules/run.yaml", rule).start();
    gateway.text_bot("hello");
    gateway.mock.model.script([touch()]);
    gateway.accept("in", "{}");
    gateway.text_bot(&format!("/approve {}", gateway.approval_id()));
    assert!(has_run(&gateway));
}

#[test]
fn a_block_wins_without_the_owner_being_asked() {
    let rule = "rules: [{ match: { event: before_tool_call }, actions: [block: Never] }]";
    let gateway = asking().file("rules/z.yaml", rule).start();
    gateway.mock.model.script([touch()]);
    assert_eq!(gateway.text_bot("go"), Mock::REPLY);
    assert!(!has_run(&gateway));
}

#[test]
fn after_outside_text_every_tool_but_read_asks_first_until_new() {
    let gateway = after_outside_text().file("workspace/note", "Cone six.");
    assert_has(&gateway.use_tool("read", json!({ "path": "note" })), &["Cone six."]);
    gateway.text_bot(&format!("/deny {}", provoke(&gateway)));
    assert!(!has_run(&gateway));

    gateway.chat("/new");
    gateway.use_tool("exec", json!({ "command": "touch ran" }));
    assert!(has_run(&gateway));
}

#[test]
fn outside_text_is_not_forgotten_by_compaction_or_a_restart() {
    let mut gateway = after_outside_text();
    for line in ["hello", "again", "/compact"] {
        gateway.chat(line);
    }
    gateway.settle();
    gateway.crash_and_restart();
    gateway.text_bot(&format!("/approve {}", provoke(&gateway)));
    assert!(has_run(&gateway));
}

#[test]
fn a_plugin_can_require_approval() {
    let body = "api.on('before_tool_call', () => ({ requireApproval: { title: 'Shell use', description: 'Sure?' } }));";
    let gateway = new_gateway().with_owner().with_exec().plugin("it", body).start();
    let id = provoke(&gateway);
    assert_has(gateway.mock.telegram.first().text(), &["Shell use", "Sure?"]);
    gateway.text_bot(&format!("/approve {id}"));
    assert!(has_run(&gateway));
}

#[test]
fn a_plugins_question_lapses_at_its_own_timeout() {
    let body = "api.on('before_tool_call', () => ({ requireApproval: { title: 'Shell use', timeoutMs: 500 } }));";
    let gateway = new_gateway().with_owner().with_exec().plugin("it", body).start();
    provoke(&gateway);
    assert!(!has_run(&gateway));
}

#[test]
fn ask_holds_an_outgoing_message_until_it_is_approved() {
    let rules = "
        rules:
          - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: The kiln is hot. }] }
          - { match: { event: message_sending, payload: { to: '7' } }, actions: [ask: Send it?] }";
    let gateway = new_gateway().with_owner().rules(rules).start();
    let recipients = || gateway.mock.telegram.calls().iter().map(Call::chat).collect::<Vec<_>>();
    gateway.text_bot("hello");
    gateway.accept("in", "{}");
    let id = gateway.approval_id();
    assert_eq!(recipients(), ["42", "42"]);
    gateway.text_bot(&format!("/approve {id}"));
    gateway.settle();
    assert_eq!(sorted(recipients()), ["42", "42", "42", "7"]);
}

#[test]
fn a_question_can_be_answered_from_another_terminal() {
    let gateway = asking().start();
    gateway.mock.model.script([touch()]);
    let waiting = gateway.spawn(&["chat", "-m", "go"]);
    waiting.wait_for("/deny");
    gateway.chat(&format!("/approve {}", approval_id(&waiting.text()).unwrap()));
    assert_has(&waiting.finish().assert_code(0).stdout, &[Mock::REPLY]);
    assert!(has_run(&gateway));
}

#[test]
fn the_parts_of_a_gates_question_do_not_count_for_the_message() {
    let rules = "
        rules:
          - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: The kiln is hot. }] }
          - { match: { event: message_sending, payload: { to: '7' } }, actions: [ask: 'LONG'] }";
    let gateway = new_gateway().with_owner().rules(&rules.replace("LONG", &"Send it? ".repeat(600))).start();
    let failures = std::sync::atomic::AtomicUsize::new(0);
    gateway.mock.telegram.answer_with(move |call| {
        let is_first = call.chat() == "7" && failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        if is_first { Answer::error(502, "Bad Gateway") } else { Answer::ok() }
    });
    gateway.text_bot("hello");
    gateway.accept("in", "{}");
    gateway.text_bot(&format!("/approve {}", gateway.approval_id()));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.calls().iter().filter(|call| call.chat() == "7").count(), 2);
}
