//! `openclaw chat`, and the commands of any chat.

use crate::support::*;

/// Enables a bundled hook and then a new one, with the gateway running, and says `/new` after each.
fn walk(gateway: &Gateway, source: &str, say_new: impl Fn(&str)) {
    gateway.cli(&["hooks", "enable", "command-logger"]).assert_code(0);
    say_new("");
    assert_has(&gateway.wait_for_file("logs/commands.log", r#""action":"new""#), &[source]);

    gateway.write_hook("hooks/greeter", &["command:new"], &pushing("A fresh start."));
    gateway.cli(&["hooks", "enable", "greeter"]).assert_code(0);
    say_new("A fresh start.");
    assert_eq!(gateway.log_count("listening on"), 1);
}

#[test]
fn hooks_enabled_on_a_first_start_answer_the_very_next_command_in_the_terminal() {
    let gateway = Gateway::bare().start();
    walk(&gateway, "agent:main:main", |wanted| assert_has(&gateway.chat("/new"), &[wanted]));
}

#[test]
fn hooks_enabled_while_running_answer_the_very_next_command_on_telegram() {
    let gateway = Gateway::new().with_owner().start();
    walk(&gateway, r#""source":"telegram""#, |wanted| {
        gateway.text_bot("/new");
        assert_eq!(gateway.mock.telegram.wait_for_text(wanted).chat(), OWNER.to_string());
        gateway.settle();
    });
}

#[test]
fn one_line_is_answered_and_the_conversation_outlives_a_crash() {
    let mut gateway = Gateway::new().start();
    assert_eq!(gateway.chat("fire the kiln").trim(), Mock::REPLY);
    assert_has(&gateway.mock.model.first().unfenced(), &["fire the kiln"]);
    gateway.settle();
    gateway.crash_and_restart();
    gateway.chat("is it hot?");
    assert_has(&gateway.mock.model.last().prompt(), &["fire the kiln", Mock::REPLY, "is it hot?"]);
}

#[test]
fn on_a_terminal_a_line_can_be_edited_before_it_is_sent() {
    const LEFT: &str = "\x1b[D";
    let gateway = Gateway::new().start();
    let mut chat = gateway.open_terminal_chat();
    chat.enter(&format!("fire the kin{LEFT}l"));
    chat.wait_for(Mock::REPLY);
    assert_has(&gateway.mock.model.first().turn(), &["fire the kiln"]);
    chat.enter("/exit");
    chat.finish().assert_code(0);
}

#[test]
fn a_piped_chat_answers_each_line_and_ends_with_its_input() {
    let gateway = Gateway::new().start();
    gateway.mock.model.script([Answer::says("first answer"), Answer::says("second answer")]);
    let mut chat = gateway.spawn(&["chat"]);
    chat.type_line("one");
    chat.wait_for("first answer");
    chat.type_line("two");
    assert_has(&chat.finish().assert_code(0).stdout, &["second answer"]);
}

#[test]
fn new_and_reset_forget_the_conversation() {
    for command in ["/new", "/reset"] {
        let gateway = Gateway::new().start();
        gateway.chat("fire the kiln");
        assert_ne!(gateway.chat(command).trim(), "");
        gateway.chat("is it hot?");
        assert_lacks(&gateway.mock.model.last().prompt(), &["fire the kiln", command]);
        assert_eq!(gateway.mock.model.count(), 2);
    }
}

#[test]
fn without_a_model_new_and_reset_work_and_a_message_is_told_what_is_missing() {
    let gateway = Gateway::bare().hook("it", &["command"], &pushing("the hook ran")).start();
    for command in ["/new", "/reset"] {
        assert_has(&gateway.chat(command), &["the hook ran"]);
    }
    assert_has(&gateway.spawn(&["chat", "-m", "hello"]).finish().text(), &["model"]);
}

#[test]
fn a_models_refusal_is_shown_in_the_chat() {
    let gateway = Gateway::new().start();
    gateway.mock.model.script([Answer::error(400, "this will never work")]);
    assert_has(&gateway.spawn(&["chat", "-m", "hello"]).finish().text(), &["this will never work"]);
    assert_has(&gateway.chat("again"), &[Mock::REPLY]);
}

#[test]
fn stop_hangs_up_on_the_model_and_the_turn_is_not_tried_again() {
    let gateway = Gateway::new().start();
    gateway.mock.model.hold();
    let waiting = gateway.spawn(&["chat", "-m", "think hard"]);
    gateway.mock.model.wait_for(1);
    gateway.chat("/stop");
    until("the call to be dropped", || gateway.mock.model.in_flight() == 0);
    gateway.mock.model.release();
    assert_lacks(&waiting.finish().text(), &[Mock::REPLY]);
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 1);
    assert_has(&gateway.chat("hello"), &[Mock::REPLY]);
}

#[test]
fn stop_ends_a_running_command() {
    let gateway = Gateway::new().with_owner().with_exec().start();
    gateway.mock.model.script([Answer::calls("exec", json!({ "command": "echo $$ > pid; sleep 120; touch late" }))]);
    gateway.mock.inbox.write("wait a while");
    let pid = gateway.wait_for_file("workspace/pid", "\n");
    gateway.text_bot("/stop");
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    until("the command to end", || stat().map_or(true, |stat| stat.contains(") Z ")));
    gateway.settle();
    assert_eq!((gateway.has("workspace/late"), gateway.mock.model.count()), (false, 1));
}

#[test]
fn model_shows_and_changes_the_sessions_model_and_refuses_an_unknown_provider() {
    let gateway = Gateway::new().start();
    assert_has(&gateway.chat("/model"), &["mock/m1"]);
    assert_has(&gateway.chat("/model mock/m2"), &["mock/m2"]);
    assert_has(&gateway.spawn(&["chat", "-m", "/model nowhere/m1"]).finish().text(), &["nowhere"]);
    gateway.chat("hello");
    assert_eq!((gateway.mock.model.count(), gateway.mock.model.first().model()), (1, "m2"));
}

#[test]
fn status_names_the_session_and_its_model_without_calling_it() {
    let gateway = Gateway::new().start();
    assert_has(&gateway.chat("/status"), &["agent:main:main", "mock/m1"]);
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn a_command_in_a_webhook_is_only_text() {
    let gateway = Gateway::new().hook("it", &["command"], RECORDER).start();
    gateway.accept("agent", json!({ "message": "/new" }));
    assert_has(&gateway.mock.model.first().fenced(), &["/new"]);
    gateway.settle();
    assert_eq!(gateway.seen_names(), [""; 0]);
}
