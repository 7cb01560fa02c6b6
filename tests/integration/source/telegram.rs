//! Hearing from Telegram.

use crate::support::*;

#[test]
fn the_owners_message_is_answered_in_the_same_chat_and_continues_the_terminals_session() {
    let gateway = Gateway::new().with_owner().start();
    gateway.chat("fire the kiln");
    assert_eq!(gateway.text_bot("is it hot?"), Mock::REPLY);
    assert_eq!(gateway.mock.telegram.first().chat(), OWNER.to_string());
    assert_has(&gateway.mock.model.last().unfenced(), &["fire the kiln", "is it hot?"]);
}

#[test]
fn a_stranger_is_not_heard_and_the_log_gives_the_id_to_add() {
    for gateway in [Gateway::new(), Gateway::new().with_owner()] {
        let gateway = gateway.hook("it", &["command", "message"], RECORDER).start();
        gateway.mock.inbox.write_as(31337, "hello");
        gateway.mock.inbox.wait_until_confirmed(gateway.mock.inbox.write_as(31337, "/new"));
        assert_has(&gateway.wait_for_log("allowFrom"), &["31337"]);
        gateway.settle();
        assert_eq!((gateway.mock.model.count(), gateway.mock.telegram.count(), gateway.seen_names().len()), (0, 0, 0));
    }
}

#[test]
fn a_sender_added_to_the_config_is_heard_without_a_restart() {
    let mut gateway = Gateway::new().start();
    gateway.reload_config(json!({ "channels": { "telegram": { "allowFrom": [OWNER.to_string()] } } }));
    assert_eq!(gateway.text_bot("hello"), Mock::REPLY);
}

#[test]
fn a_confirmed_update_is_answered_after_a_crash() {
    let mut gateway = Gateway::new().with_owner().start();
    gateway.mock.model.hold();
    gateway.mock.inbox.write("first");
    gateway.mock.inbox.wait_until_confirmed(gateway.mock.inbox.write("second"));
    gateway.kill();
    gateway.mock.model.release();
    gateway.launch();
    gateway.mock.telegram.first();
    gateway.settle();
    assert_has(&gateway.mock.model.last().prompt(), &["first", "second"]);
}

#[test]
fn an_update_that_is_served_again_is_answered_once() {
    let mut gateway = Gateway::new().with_owner().start();
    gateway.text_bot("first");
    gateway.settle();
    gateway.kill();
    gateway.mock.inbox.forget_confirmations();
    gateway.launch();
    gateway.mock.inbox.wait_until_confirmed(gateway.mock.inbox.write("second"));
    gateway.mock.model.wait_for_text("second");
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.mock.telegram.count()), (2, 2));
}

#[test]
fn an_update_without_text_holds_up_no_other() {
    let gateway = Gateway::new().with_owner().start();
    gateway.mock.inbox.push(OWNER, json!({ "sticker": { "file_id": "s1" } }));
    gateway.mock.inbox.push(OWNER, json!({ "from": null, "text": "from nobody" }));
    gateway.mock.inbox.write("hello");
    assert_lacks(&gateway.mock.model.wait_for_text("hello").prompt(), &["from nobody"]);
}

#[test]
fn a_command_may_name_this_bot_but_not_another() {
    let gateway = Gateway::new().with_owner().hook("it", &["command"], RECORDER).start();
    gateway.mock.inbox.write("/reset@other_bot");
    gateway.text_bot(&format!("/new@{}", Inbox::BOT_NAME.to_uppercase()));
    gateway.settle();
    assert_eq!(gateway.seen_names(), ["command:new"]);
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn channel_last_is_the_owners_latest_chat_also_after_a_restart() {
    let mut gateway = Gateway::new().with_owner().action("send: { channel: last, text: '{{text}}' }").start();
    gateway.accept("in", json!({ "text": "before any chat" }));
    assert_eq!(gateway.mock.telegram.first().chat(), OWNER.to_string());
    gateway.text_bot("hello");
    gateway.mock.inbox.wait_until_confirmed(gateway.mock.inbox.write_as(31337, "me too"));
    gateway.settle();
    gateway.crash_and_restart();
    gateway.accept("in", json!({ "text": "after a chat" }));
    assert_eq!(gateway.mock.telegram.wait_for_text("after a chat").chat(), OWNER.to_string());
}

#[test]
fn a_voice_note_is_transcribed_and_answered() {
    let gateway = Gateway::new().with_owner().with_transcription().start();
    gateway.mock.inbox.speak();
    let upload = gateway.mock.transcriber.first();
    assert_eq!(upload.target, "/v1/audio/transcriptions");
    assert_eq!(upload.header("authorization"), format!("Bearer {MODEL_KEY}"));
    assert_has(&upload.body, &[Inbox::AUDIO, "ears"]);
    assert_has(&gateway.mock.model.first().turn(), &[Mock::TRANSCRIPT]);
    assert_eq!(gateway.mock.telegram.first().text(), Mock::REPLY);
}

#[test]
fn a_voice_note_that_cannot_be_transcribed_still_gets_an_answer() {
    for (gateway, uploads) in [(Gateway::new(), 0), (Gateway::new().with_transcription(), 1)] {
        let gateway = gateway.with_owner().hook("it", &["message:transcribed"], RECORDER).start();
        gateway.mock.transcriber.always(Answer::error(400, "unreadable audio"));
        gateway.mock.inbox.speak();
        assert_eq!(gateway.mock.telegram.first().chat(), OWNER.to_string());
        gateway.settle();
        assert_eq!((gateway.mock.transcriber.count(), gateway.seen_names().len()), (uploads, 0));
    }
}

#[test]
fn a_forwarded_message_is_outside_text_and_no_command() {
    let gateway = Gateway::new().with_owner().start();
    gateway.mock.inbox.push(OWNER, json!({ "text": "/new", "forward_origin": { "type": "hidden_user" } }));
    assert_has(&gateway.mock.model.first().fenced(), &["/new"]);
}

#[test]
fn a_group_is_answered_in_its_topic_and_never_sees_the_private_conversation() {
    let gateway = Gateway::new()
        .with_owner()
        .file("workspace/MEMORY.md", "A private memory.")
        .file("workspace/USER.md", "A private memory.")
        .start();
    gateway.chat("a private matter");
    let chat = json!({ "id": -100, "type": "supergroup" });
    let message = json!({ "text": "hello all", "chat": chat, "is_topic_message": true, "message_thread_id": 9 });
    gateway.mock.inbox.push(OWNER, message);
    let answer = gateway.mock.telegram.first();
    assert_eq!((&*answer.chat(), &answer.json["message_thread_id"]), ("-100", &json!(9)));
    assert_lacks(&gateway.mock.model.last().prompt(), &["a private matter", "A private memory."]);
}
