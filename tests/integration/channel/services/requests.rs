//! Where a message goes: credentials, recipients and threads.

use super::*;

#[test]
fn a_slack_bot_writes_to_a_channel_or_a_thread() {
    let call = SLACK.request("send: { channel: out, to: 'channel:C2:thread:1700.000100', text: hi }", "");
    assert_eq!(
        (&*call.target, call.header("authorization")),
        ("/api/chat.postMessage", &*format!("Bearer {CREDENTIAL}"))
    );
    assert_holds(&call.json, json!({ "channel": "C2", "thread_ts": "1700.000100" }));
    assert_holds(&SLACK.request(SEND, "hi").json, json!({ "channel": "C1", "thread_ts": null }));
}

#[test]
fn a_discord_bot_repeats_its_nonce_on_a_retry_and_only_then() {
    let gateway = DISCORD.start(SEND);
    script(&gateway, &[Answer::error(502, "Bad Gateway")]);
    gateway.accept("in", json!({ "text": "a".repeat(4000) }));
    gateway.wait_for_job("done");
    let [lost, again, next] = calls(&gateway).try_into().unwrap();
    assert_eq!(lost.target, "/api/channels/1100000000000000001/messages");
    assert_eq!(lost.header("authorization"), format!("Bot {CREDENTIAL}"));
    assert!(lost.json["nonce"].as_str().unwrap().len() <= 25 && lost.json["enforce_nonce"] == true);
    assert_eq!(lost.json["nonce"], again.json["nonce"]);
    assert_ne!(lost.json["nonce"], next.json["nonce"]);
}

#[test]
fn a_discord_recipient_is_a_channel_or_a_user_and_never_a_path() {
    let gateway = DISCORD.start("send: { channel: out, to: '{{to}}', text: hi }");
    gateway.accept("in", json!({ "to": "1/../../guilds/2" }));
    assert_has(gateway.wait_for_job("failed").error(), &["`to`"]);
    gateway.accept("in", json!({ "to": "user:42" }));
    gateway.wait_for_job("done");
    let [opened, message] = calls(&gateway).try_into().unwrap();
    assert_eq!((&*opened.target, opened.json), ("/api/users/@me/channels", json!({ "recipient_id": "42" })));
    assert_eq!(message.target, "/api/channels/77/messages");
}

#[test]
fn a_discord_webhook_waits_for_the_message_to_be_saved_and_takes_a_thread() {
    let call = DISCORD_HOOK.request(SEND, "hi");
    assert_eq!((&*call.target, call.header("authorization")), (&*format!("/webhooks/5/{CREDENTIAL}?wait=true"), ""));
    let call = DISCORD_HOOK.request("send: { channel: out, to: 42, text: hi }", "");
    assert_has(&call.target, &["?wait=true&thread_id=42"]);
}

#[test]
fn ntfy_gets_json_at_its_root_with_a_token_a_password_or_neither() {
    let call = NTFY.request(SEND, "**hi**\nX-Priority: 5");
    assert_eq!((&*call.target, call.header("authorization")), ("/", &*format!("Bearer {CREDENTIAL}")));
    assert_eq!(
        call.json,
        json!({ "topic": "alerts", "message": "**hi**\nX-Priority: 5", "title": "Café", "priority": 4 })
    );
    for (declared, authorization) in [
        ("type: ntfy, apiRoot: '<mock>', to: alerts, accessToken: 'ada:pw'", "Basic YWRhOnB3"),
        ("type: ntfy, apiRoot: '<mock>', to: alerts", ""),
    ] {
        assert_eq!(Kind { declared, ..NTFY }.request(SEND, "hi").header("authorization"), authorization);
    }
}

#[test]
fn the_config_or_a_variable_sets_up_the_slack_and_discord_bots() {
    let rules = "
        rules:
          - match: { path: in }
            actions: [send: { channel: slack, text: hi }, send: { channel: discord, to: 'channel:7', text: hi }]
        tests:
          - path: in
            expect: { actions: [send: { channel: slack, to: C9 }, send: { channel: discord }] }";
    let gateway = Gateway::new()
        .config(json!({ "channels": { "slack": { "botToken": "xoxb-1", "defaultTo": "C9" } } }))
        .env("DISCORD_BOT_TOKEN", CREDENTIAL)
        .rules(rules);
    gateway.cli(&["rules", "check", "--strict"]).assert_code(0);
    gateway.cli(&["rules", "test"]).assert_code(0);
}

#[test]
fn a_thread_is_joined_by_its_key_until_it_has_been_idle_for_a_week() {
    for (kind, pointer, first) in [
        (SLACK, "/thread_ts", "17.01"),
        (DISCORD, "/message_reference/message_id", "77"),
        (WHATSAPP, "/context/message_id", "wamid.1"),
    ] {
        let gateway = kind.start("send: { channel: out, text: hi, thread: 'pr-{{n}}' }");
        let joined = |n: Value| {
            gateway.accept("in", json!({ "n": n }));
            gateway.settle();
            calls(&gateway).last().unwrap().json.pointer(pointer).cloned()
        };
        assert_eq!(
            [json!(1), json!(2), json!(1), Value::Null, Value::Null].map(joined),
            [None, None, Some(json!(first)), None, None]
        );
        gateway.sql("UPDATE remote_ids SET expires = expires - 604800000");
        assert_eq!(joined(json!(1)), None);
    }
}

#[test]
fn a_message_whose_thread_is_gone_starts_another() {
    let gateway = SLACK.start("send: { channel: out, text: hi, thread: it }");
    gateway.accept("in", "{}");
    gateway.settle();
    answer_with(&gateway, |call| match call.json["thread_ts"].as_str() {
        Some("17.01") => Answer::json(200, json!({ "ok": false, "error": "thread_not_found" })),
        _ => Answer::json(200, json!({ "ok": true, "ts": "18.01" })),
    });
    (0..2).for_each(|_| drop(gateway.accept("in", "{}")));
    gateway.settle();
    assert_eq!(
        (gateway.jobs_in("done").len(), &calls(&gateway).last().unwrap().json["thread_ts"]),
        (3, &json!("18.01"))
    );
}
