//! What goes out when the model gives no reply, or only part of one.

use super::new_gateway;
use crate::support::*;

fn running(more: &str) -> Gateway {
    let run = "message: '{{text}}', channel: telegram, to: 7, wakeMode: next-heartbeat";
    new_gateway().action(&format!("agent: {{ {run}, {more} }}"))
}

fn told(gateway: &Gateway) -> Vec<String> {
    gateway.settle();
    gateway.mock.telegram.texts()
}

#[test]
fn a_run_that_dies_or_says_nothing_sends_its_fallback() {
    let plain = "fallback: 'Plain: {{text}}'";
    let (alarm, picky) = (format!("{plain}, alarm: true"), format!("{plain}, alarm: payload.text == \"other\""));
    let cases = [
        (plain, Answer::error(400, "refused"), &["Plain: down"][..]),
        (plain, Answer::says(""), &["Plain: down"]),
        (plain, Answer::stops_short(""), &["Plain: down"]),
        (plain, Answer::says("NO_REPLY"), &[]),
        (&picky, Answer::says("NO_REPLY"), &[]),
        (&alarm, Answer::says("NO_REPLY"), &["Plain: down"]),
        (&alarm, Answer::says("It is down."), &["It is down."]),
        (plain, Answer::stops_short("It is"), &["It is…\n[cut: the model reached its token limit]"]),
    ];
    check_each(
        &cases,
        |case| format!("{case:?}"),
        |(more, answer, wanted)| {
            let gateway = running(more).start();
            gateway.mock.model.always(answer.clone());
            let id = gateway.accept("in", json!({ "text": "down" })).run_id();
            assert_eq!(told(&gateway), *wanted);
            let job = gateway.job(&id);
            let shown = format!("{}{}", job["error"], job["result"]);
            assert_eq!(shown.contains("fallback"), *wanted == ["Plain: down"], "{shown}");
        },
    );
}

#[test]
fn a_run_that_cannot_run_gives_way_to_its_fallback_also_across_a_crash() {
    let outages = [Answer::error(503, "overloaded").header("retry-after", 3600), Answer::error(401, "bad key")];
    check_each(
        &outages,
        |outage| format!("{outage:?}"),
        |outage| {
            let mut gateway = running("fallback: 'Plain: {{text}}', fallbackAfter: 2s").start();
            gateway.mock.model.always(outage.clone());
            let ids = ["a", "b", "c"].map(|text| gateway.accept("in", json!({ "text": text })).run_id());
            until("a try of each", || gateway.jobs().iter().filter(|job| !job.error().is_empty()).count() == 3);
            gateway.crash_and_restart();
            for text in ["Plain: a", "Plain: b", "Plain: c"] {
                gateway.mock.telegram.wait_for_text(text);
            }
            assert_eq!(gateway.jobs().iter().filter(|job| job.action == "send").count(), 3);
            assert_has(gateway.job(&ids[0])["error"].as_str().unwrap(), &["could not run in time", "fallback"]);
        },
    );
}

#[test]
fn a_retry_by_hand_sends_no_second_fallback() {
    let gateway = running("fallback: Plain").start();
    gateway.mock.model.script([Answer::error(400, "no"), Answer::error(400, "no")]);
    gateway.accept("in", json!({ "text": "down" }));
    for _ in 0..2 {
        gateway.settle();
        gateway.cli(&["jobs", "retry", "--all"]).assert_code(0);
    }
    assert_eq!(told(&gateway), ["Plain", Mock::REPLY]);
}

#[test]
fn every_preset_has_a_fallback_and_no_model_silences_its_alarms() {
    let alert = json!({ "status": "firing", "fingerprint": "a", "labels": { "alertname": "DiskFull" } });
    let leak =
        json!({ "action": "created", "alert": { "secret_type": "AWS key" }, "repository": { "full_name": "a/b" } });
    let token = |path: &str, body: Value| Request::post(&format!("/hooks/{path}"), body).bearer(GITHUB_SECRET);
    let cases = [
        ("alertmanager", token("alertmanager", json!({ "alerts": [alert] })), "NO_REPLY", "DiskFull"),
        ("github", github_delivery("secret_scanning_alert", "1", leak), "NO_REPLY", "AWS key"),
        ("gmail", token("gmail", json!({ "messages": [mail("m1", "Hello.")] })), "", "Mail from ada@example.com"),
    ];
    check_each(
        &cases,
        |(name, ..)| name.to_string(),
        |(name, request, reply, wanted)| {
            let options = "secret: '${GITHUB_SECRET}', channel: telegram, to: 7, batch: false";
            let rules = format!("use: [{{ preset: {name}, with: {{ {options} }} }}]");
            let gateway = new_gateway().env("GITHUB_SECRET", GITHUB_SECRET).rules(&rules).start();
            gateway.mock.model.always(Answer::says(*reply));
            gateway.send(request).assert_status(200);
            assert_has(gateway.mock.telegram.first().text(), &[wanted]);
        },
    );
    for preset in files_under(&in_repository("presets")).iter().map(|file| std::fs::read_to_string(file).unwrap()) {
        let rules = preset.split("\ntests:").next().unwrap();
        assert_eq!(rules.matches("      - agent:\n").count(), rules.matches("   fallback: ").count(), "{rules}");
    }
}

#[test]
fn an_empty_reply_in_a_chat_is_said_to_be_empty() {
    let gateway = new_gateway().start();
    gateway.mock.model.always(Answer::says(""));
    assert_has(&gateway.chat("Hello."), &["reply was empty"]);
}

#[test]
fn a_transform_that_switches_delivery_on_uses_the_mappings_channel() {
    let mapping = json!({
        "match": { "path": "in" }, "action": "agent", "messageTemplate": "news", "deliver": false, "channel": "telegram",
        "to": "7", "transform": { "module": "on.mjs" },
    });
    let gateway = new_gateway().file("hooks/transforms/on.mjs", "export default () => ({ deliver: true })");
    let gateway = gateway.config(json!({ "hooks": { "mappings": [mapping] } })).start();
    gateway.accept("in", "{}");
    assert_eq!(gateway.mock.telegram.first().chat(), "7");
}
