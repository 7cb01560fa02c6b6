//! The presets for senders, from a signed request to the chat. Their messages are tested in `presets/`.

use crate::support::*;

const SECRET: &str = "whsec_sender-secret-7c1e";
const SENDERS: [&str; 8] = ["alertmanager", "github", "gitlab", "gmail", "grafana", "linear", "sentry", "stripe"];

fn using(preset: &str, options: &str) -> Gateway {
    let with = format!("secret: '${{SENDER_SECRET}}', channel: telegram, to: 7, {options}");
    Gateway::new().env("SENDER_SECRET", SECRET).rules(&format!("use: [{{ preset: {preset}, with: {{ {with} }} }}]"))
}

fn alert(name: &str, status: &str, since: &str) -> Value {
    json!({
        "status": status, "fingerprint": name, "startsAt": format!("2026-01-05T{since}:00Z"),
        "labels": { "alertname": name, "severity": "critical" }, "generatorURL": "https://sender.example/1",
    })
}

fn signature(secret: &str, signed: &str) -> String {
    hex::encode(hmac_sha256(secret, signed))
}

/// News with this title, sent and signed as the sender does.
fn news(sender: &str, title: &str, secret: &str) -> Request {
    news_with_text(sender, title, None, secret)
}

fn news_with_text(sender: &str, title: &str, text: Option<&str>, secret: &str) -> Request {
    let (now, url) = (jiff::Timestamp::now(), "https://sender.example/1");
    let body = match sender {
        "alertmanager" | "grafana" => {
            let mut alert = alert(title, "firing", "09:00");
            (alert["annotations"], alert["labels"]["path"]) = (json!({ "summary": text }), json!(text));
            json!({ "alerts": [alert] })
        }
        "github" => json!({
            "action": "opened", "repository": { "full_name": "acme/kiln" },
            "issue": { "number": 1, "title": title, "body": text, "html_url": url },
        }),
        "gitlab" => json!({
            "object_kind": "issue", "project": { "path_with_namespace": "acme/kiln" },
            "object_attributes": { "action": "open", "iid": 1, "title": title, "description": text, "url": url },
        }),
        "gmail" => json!({ "messages": [{ "id": title, "subject": title, "from": text, "snippet": text, "body": text }] }),
        "linear" => json!({
            "type": "Issue", "action": "create", "url": url, "webhookTimestamp": now.as_millisecond(),
            "data": { "identifier": "ENG-1", "title": title, "description": text, "team": { "key": "ENG" } },
        }),
        "sentry" => json!({
            "action": "created", "data": { "issue": { "title": title, "culprit": text, "project": { "slug": "kiln" }, "web_url": url } },
        }),
        "stripe" => json!({
            "id": title, "type": "charge.succeeded", "livemode": true,
            "data": { "object": { "id": hex::encode(title), "amount": 500, "currency": "jpy", "description": title, "customer": text } },
        }),
        other => panic!("{other} is no sender"),
    }
    .to_string();
    let request = Request::post(&format!("/hooks/{sender}"), &body);
    match sender {
        "github" => request.header("x-github-event", "issues").signed(secret),
        "gitlab" => request.header("x-gitlab-token", secret),
        "linear" => request.header("linear-signature", signature(secret, &body)),
        "sentry" => {
            request.header("sentry-hook-resource", "issue").header("sentry-hook-signature", signature(secret, &body))
        }
        "stripe" => {
            let time = now.as_second();
            request.header("stripe-signature", format!("t={time},v1={}", signature(secret, &format!("{time}.{body}"))))
        }
        _ => request.bearer(secret),
    }
}

fn for_each_sender(check: impl Fn(&str) + Sync) {
    check_each(&SENDERS, ToString::to_string, |sender| check(sender));
}

#[test]
fn with_its_defaults_each_preset_hands_its_senders_news_to_the_agent_and_nobody_elses() {
    for_each_sender(|sender| {
        let gateway = using(sender, "").start();
        gateway.send(&news(sender, "Unsigned", "another secret")).assert_status(401);
        gateway.send(&news(sender, "Cracked", SECRET)).assert_status(200);
        assert_has(gateway.mock.telegram.first().text(), &[Mock::REPLY]);
        let call = gateway.mock.model.first();
        assert_has(&call.fenced(), &["Cracked"]);
        assert_lacks(&call.unfenced(), &["Cracked"]);
        assert_lacks(&call.prompt(), &["Unsigned"]);
    });
}

#[test]
fn without_a_batch_each_event_is_a_message_of_its_own_and_no_default_limit_holds_it() {
    for_each_sender(|sender| {
        let gateway = using(sender, "agent: false, batch: false").start();
        let titles: Vec<_> = (10..25).map(|n| format!("Crack{n}")).collect();
        for title in &titles {
            gateway.send(&news(sender, title, SECRET)).assert_status(200);
        }
        for (message, title) in gateway.mock.telegram.wait_for(titles.len()).iter().zip(&titles) {
            assert_has(message.text(), &[title]);
        }
        assert_eq!(gateway.mock.model.count(), 0);
    });
}

#[test]
fn a_batch_of_ones_own_is_one_model_call_that_holds_every_event() {
    for_each_sender(|sender| {
        let gateway = using(sender, "batch: { max: 3, window: 1h }").start();
        let titles = ["Cracked", "Chipped", "Warped"];
        for title in titles {
            gateway.send(&news(sender, title, SECRET)).assert_status(200);
        }
        assert_has(&gateway.mock.model.first().fenced(), &titles);
    });
}

#[test]
fn a_strangers_text_never_starts_a_line_of_a_message_or_a_digest() {
    let forged = "Hello\n\nFORGED alert\rFORGED\u{2028}FORGED\r\nFORGED";
    for_each_sender(|sender| {
        for (options, count) in
            [("batch: false", 1), ("batch: { max: 2, window: 1h }", 2), ("agent: false, batch: false", 1)]
        {
            let gateway = using(sender, options).start();
            for n in 0..count {
                gateway
                    .send(&news_with_text(sender, &format!("{n} {forged}"), Some(forged), SECRET))
                    .assert_status(200);
            }
            let sent = gateway.mock.telegram.first().text().to_owned();
            let message = gateway.mock.model.calls().first().map_or(sent, Call::fenced);
            assert_has(&message, &["FORGED alert"]);
            // A lone mail's body is the declared end of its message.
            let message = message.split("All that follows is this one mail's text:").next().unwrap();
            assert_lacks(message, &["\nFORGED", "\rFORGED", "\u{2028}FORGED"]);
        }
    });
}

#[test]
fn a_very_large_digest_names_every_event_and_says_that_it_is_shortened() {
    let names: Vec<_> = (100..350).map(|n| format!("Crack{n}")).collect();
    let alerts: Vec<_> = names.iter().map(|name| alert(name, "firing", "09:00")).collect();
    let mails: Vec<_> = names.iter().map(|name| mail(name, "Lunch?")).collect();
    for (sender, body) in [("alertmanager", json!({ "alerts": alerts })), ("gmail", json!({ "messages": mails }))] {
        let gateway = using(sender, "batch: { max: 250, window: 1h }").start();
        gateway.send(&Request::post(&format!("/hooks/{sender}"), body).bearer(SECRET)).assert_status(200);
        let digest = gateway.mock.model.first().fenced();
        assert_has(&digest, &["250 ", "each cut to"]);
        names.iter().for_each(|name| assert_has(&digest, &[name]));
    }
}

#[test]
fn an_alert_is_reported_once_for_each_firing_even_across_a_restart() {
    let mut gateway = using("alertmanager", "agent: false, batch: false").start();
    let post = |status, since| {
        Request::post("/hooks/alertmanager", json!({ "alerts": [alert("DiskFull", status, since)] })).bearer(SECRET)
    };
    gateway.send(&post("firing", "09:00")).assert_status(200);
    gateway.mock.telegram.first();
    gateway.settle();
    gateway.crash_and_restart();
    for (status, since) in [("firing", "09:00"), ("resolved", "09:00"), ("firing", "09:30")] {
        gateway.send(&post(status, since)).assert_status(200);
    }
    let messages = gateway.mock.telegram.wait_for(3);
    let openings: Vec<_> = messages.iter().filter_map(|message| message.text().split(' ').next()).collect();
    assert_eq!(openings, ["FIRING", "RESOLVED", "FIRING"]);
    assert_has(messages[2].text(), &["Since 5 Jan 09:30 UTC", "https://sender.example/1"]);
}

#[test]
fn alertmanager_and_grafana_may_give_the_secret_as_a_basic_password() {
    for sender in ["alertmanager", "grafana"] {
        let gateway = using(sender, "agent: false, batch: false").env("SENDER_SECRET", "kiln").start();
        let with_basic = |pair: &str| news(sender, "Cracked", "").header("authorization", format!("Basic {pair}"));
        // "ops:oven", then "ops:kiln".
        gateway.send(&with_basic("b3BzOm92ZW4=")).assert_status(401);
        gateway.send(&with_basic("b3BzOmtpbG4=")).assert_status(200);
        assert_has(gateway.mock.telegram.first().text(), &["Cracked"]);
    }
}

#[test]
fn grafana_can_be_made_to_sign_with_or_without_a_timestamp() {
    let body = json!({ "alerts": [alert("Cracked", "firing", "09:00")] }).to_string();
    let time = jiff::Timestamp::now().as_second();
    let request = || Request::post("/hooks/grafana", &body);
    let plain = request().header("x-grafana-alerting-signature", signature(SECRET, &body));
    let timed = request().header("x-time", time).header("x-proof", signature(SECRET, &format!("{time}:{body}")));
    for (options, signed) in [("", plain), ("header: x-proof, timestamp: { header: x-time }", timed)] {
        let gateway = using("grafana", &format!("agent: false, batch: false, scheme: grafana, {options}")).start();
        gateway.send(&request().bearer(SECRET)).assert_status(401);
        gateway.send(&signed).assert_status(200);
        assert_has(gateway.mock.telegram.first().text(), &["Cracked"]);
    }
}

#[test]
fn all_presets_load_together_without_a_warning() {
    let uses = SENDERS.map(|sender| format!("{{ preset: {sender}, with: {{ secret: '${{SENDER_SECRET}}' }} }}"));
    let gateway = Gateway::new().env("SENDER_SECRET", SECRET).rules(&format!("use: [{}]", uses.join(", ")));
    gateway.cli(&["rules", "check", "--strict"]).assert_code(0);
    assert_has(&gateway.cli(&["doctor"]).text(), &["bots' merges and releases are reported by `github`, `gitlab`"]);
}

#[test]
fn only_senders_that_one_runs_oneself_borrow_the_hook_token() {
    for_each_sender(|sender| {
        let gateway = Gateway::new().rules(&format!("use: [{{ preset: {sender} }}]")).start();
        let borrows = ["alertmanager", "gmail"].contains(&sender);
        let status = if borrows { 200 } else { 503 };
        gateway.send(&news(sender, "Cracked", TOKEN)).assert_status(status);
        gateway.send(&news(sender, "Chipped", TOKEN).bearer(TOKEN)).assert_status(status);
        let advice = format!("${{{}_WEBHOOK_SECRET}}", sender.to_uppercase());
        assert_eq!(gateway.cli(&["doctor"]).stdout.contains(&advice), !borrows);
    });
}
