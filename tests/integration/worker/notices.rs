//! The owner is told of what did not arrive: briefly, seldom, and by a way that works.

use super::new_gateway;
use crate::support::*;

const DEAD_END: &str = "http: { url: '<mock>/gone' }";
const NOTICE: &str = "needs your attention";

fn owned(gateway: Gateway) -> Gateway {
    gateway.mock.sink.always(Answer::error(404, "no such page"));
    gateway.config(json!({ "channels": { "telegram": { "defaultTo": "7" } } }))
}

#[test]
fn a_storm_of_dead_jobs_is_one_notice_that_outlasts_a_crash_and_is_not_repeated_soon() {
    let mut gateway = owned(new_gateway()).action(DEAD_END).start();
    gateway.accept("in", "{}");
    gateway.wait_for_job("failed");
    gateway.crash_and_restart();
    let notice = gateway.mock.telegram.first();
    assert_eq!(notice.chat(), "7");
    assert_has(
        notice.text(),
        &[NOTICE, "`it` failed for good", "404", &format!("jobs show {}", gateway.jobs_in("failed")[0].id)],
    );

    for _ in 0..30 {
        gateway.accept("in", "{}");
    }
    gateway.settle();
    assert_eq!(gateway.sql("SELECT gap FROM troubles WHERE untold = 30"), "60000");
    gateway.hasten_notices();
    assert_eq!((gateway.mock.telegram.count(), gateway.mock.model.count()), (2, 0));
    assert_has(gateway.mock.telegram.last().text(), &["(30 cases)"]);
}

#[test]
fn each_kind_of_trouble_is_told() {
    let rule = |rest: &str| format!("rules:\n  - {{ id: it, {rest} }}");
    let on_request = |action: &str| rule(&format!("match: {{ path: in }}, actions: [{action}]"));
    let link = |n: u8| {
        format!(
            "\n  - {{ id: r{n}, match: {{ event: 'custom:{n}' }}, actions: [emit: {{ event: 'custom:{}' }}] }}",
            n + 1
        )
    };
    let run = on_request("agent: { message: news, channel: console, wakeMode: next-heartbeat }");
    let cases = [
        (run.clone(), Answer::error(401, "bad key"), "Jobs wait for the provider `mock`"),
        (run.clone(), Answer::error(503, "busy").header("retry-after", 600), "keeps failing"),
        (run, Answer::says(""), "reply was empty"),
        (
            rule("match: { event: 'gateway:startup' }, actions: [wake: { text: '{{none}}' }]"),
            Answer::ok(),
            "`it` failed on an event",
        ),
        (
            on_request("emit: { event: 'custom:1' }") + String::from_iter((1..9).map(link)).as_str(),
            Answer::ok(),
            "`r8` failed on an event",
        ),
    ];
    check_each(
        &cases,
        |(.., wanted)| wanted.to_string(),
        |(rules, answer, wanted)| {
            let gateway = owned(new_gateway()).rules(rules);
            gateway.mock.model.always(answer.clone());
            let gateway = gateway.start();
            gateway.post("in", "{}");
            until("a trouble", || !gateway.sql("SELECT 1 FROM troubles").is_empty());
            gateway.sql("UPDATE troubles SET since = 0");
            assert_has(gateway.mock.telegram.first().text(), &[wanted]);
        },
    );
}

#[test]
fn a_notice_about_the_owners_channel_takes_another_way_and_causes_no_other() {
    let backup = json!({ "accounts": { "backup": { "botToken": "99:backup-token", "defaultTo": "9" } } });
    for (status, other) in [(401, json!({})), (400, json!({})), (401, backup)] {
        let has_backup = other != json!({});
        let gateway = owned(new_gateway()).config(json!({ "channels": { "telegram": other } }));
        let gateway = gateway.action("send: { channel: last, text: news }").start();
        let answer =
            move |call: &Call| if call.chat() == "7" { Answer::error(status, "refused") } else { Answer::ok() };
        gateway.mock.telegram.answer_with(answer);
        for _ in 0..2 {
            gateway.accept("in", "{}");
        }
        until("a trouble", || !gateway.sql("SELECT 1 FROM troubles").is_empty());
        gateway.sql("UPDATE troubles SET since = 0");
        let on_backup =
            || gateway.mock.telegram.calls().iter().filter(|call| call.chat() == "9").map(Call::text).collect();
        let told = || if has_backup { on_backup() } else { gateway.console() };
        until("the notice", || told().contains(NOTICE));
        assert_has(&told(), &["refused"]);
        assert_eq!(gateway.sql("SELECT count(*) FROM troubles"), "1");
    }
}

#[test]
fn a_broken_gate_cannot_hold_back_the_notice_about_it() {
    let gate = "{ id: gate, match: { event: message_sending }, actions: [js: { module: gate.mjs }] }";
    let tell = "{ id: it, match: { path: in }, actions: [send: { channel: last, text: news }] }";
    let gateway = owned(new_gateway()).file("rules/gate.mjs", "export default () => { throw new Error('broken') }");
    let gateway = gateway.rules(&format!("rules: [{gate}, {tell}]")).start();
    gateway.accept("in", "{}");
    gateway.wait_for_job("failed");
    gateway.hasten_notices();
    assert_has(&gateway.console(), &["`gate` failed", "`it` was not delivered"]);
    assert_eq!(
        (gateway.mock.telegram.count(), gateway.sql("SELECT 1 FROM troubles WHERE untold > 0").as_str()),
        (0, "")
    );
}

#[test]
fn notices_can_be_sent_elsewhere_or_switched_off() {
    for (options, chats) in [("channel: telegram, to: 8", &["8"][..]), ("enabled: false", &[])] {
        let preset = format!("use: [{{ preset: notices, with: {{ {options} }} }}]");
        let gateway = owned(new_gateway()).action(DEAD_END).file("rules/notices.yaml", &preset).start();
        gateway.accept("in", "{}");
        gateway.hasten_notices();
        assert_eq!(Vec::from_iter(gateway.mock.telegram.calls().iter().map(Call::chat)), chats);
    }
}

#[test]
fn last_is_the_owners_chat_before_they_write_and_another_person_does_not_move_it() {
    let send = "send: { channel: last, text: news }";
    let gateway = new_gateway().with_owner().action(send).start();
    gateway.accept("in", "{}");
    assert_eq!(gateway.mock.telegram.first().chat(), OWNER.to_string());

    let telegram = json!({ "allowFrom": [OWNER, 8], "defaultTo": OWNER.to_string() });
    let gateway = new_gateway().config(json!({ "channels": { "telegram": telegram } })).action(send).start();
    gateway.mock.inbox.write_as(8, "Hello.");
    assert_eq!(gateway.mock.telegram.first().chat(), "8");
    gateway.accept("in", "{}");
    assert_eq!(gateway.mock.telegram.wait_for_text("news").chat(), OWNER.to_string());
}
