//! The providers' schemes. Each request is signed here from the provider's description, not by the product's code.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

/// Base64 after `whsec_`, which suits every scheme.
const SECRET: &str = "whsec_Y3VycmVudC1zaWduaW5nLWtleS0wMTIzNDU2";
const OLD_SECRET: &str = "whsec_cHJldmlvdXMtc2lnbmluZy1rZXktMDEyMzQ1";
const WRONG_SECRET: &str = "whsec_c29tZW9uZS1lbHNlcy1rZXktMDEyMzQ1Njc4";

/// A path, and what its `verify` holds beside the secret.
const ENDPOINTS: [(&str, &str); 14] = [
    ("github", "scheme: github"),
    ("gitlab", "scheme: gitlab"),
    ("gitea", "scheme: gitea"),
    ("forgejo", "scheme: forgejo"),
    ("stripe", "scheme: stripe"),
    ("slack", "scheme: slack"),
    ("standard", "scheme: standard-webhooks"),
    ("svix", "scheme: svix"),
    ("shopify", "scheme: shopify"),
    ("linear", "scheme: linear"),
    ("sentry", "scheme: sentry"),
    ("grafana", "scheme: grafana"),
    ("grafana-timed", "scheme: grafana, header: X-Sig, timestamp: { header: X-Time }"),
    ("whatsapp", "scheme: whatsapp, verifyToken: knock-knock"),
];
const WITH_A_CLOCK: [&str; 7] = ["gitlab", "stripe", "slack", "standard", "svix", "linear", "grafana-timed"];

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// These endpoints, with a rule that posts each payload to the sink under its path.
fn serving(endpoints: &[(&str, &str)], secret: Value) -> Gateway {
    let lines =
        endpoints.iter().map(|(path, verify)| format!("{path}: {{ verify: {{ {verify}, secret: {secret} }} }}"));
    let paths: Vec<_> = endpoints.iter().map(|(path, _)| path).collect();
    let action = "http: { url: '<mock>/{{path}}', json: '{{payload}}' }";
    Gateway::new().rules(&format!(
        "endpoints: {{ {} }}\nrules: [{{ id: it, match: {{ path: {paths:?} }}, actions: [{action}] }}]",
        lines.collect::<Vec<_>>().join(", ")
    ))
}

fn every_scheme() -> Gateway {
    serving(&ENDPOINTS, json!([SECRET, OLD_SECRET])).start()
}

fn paths() -> [&'static str; 14] {
    ENDPOINTS.map(|(path, _)| path)
}

#[track_caller]
fn assert_runs(gateway: &Gateway, paths: &[&str]) {
    gateway.settle();
    let ran = gateway.mock.sink.calls().into_iter().map(|call| call.target[1..].to_owned());
    assert_eq!(sorted(ran), sorted(paths.iter().copied()));
}

#[track_caller]
fn assert_answer(gateway: &Gateway, request: &Request, status: u16) {
    let sent = String::from_utf8(request.to_bytes()).unwrap();
    assert_eq!(gateway.send(request).status, status, "for\n{sent}");
}

fn payload(path: &str, id: &str, time: i64) -> String {
    let mut payload = json!({ "id": id, "event_id": id, "amount": 10 });
    if path == "linear" {
        payload["webhookTimestamp"] = (time * 1000).into();
    }
    payload.to_string()
}

fn delivery(path: &str, secret: &str, id: &str, time: i64) -> Request {
    signed(path, secret, id, time, &payload(path, id, time))
}

fn signed(path: &str, secret: &str, id: &str, time: i64, body: &str) -> Request {
    let request = Request::post(&format!("/hooks/{path}"), body);
    let hex = |before: &str| hex::encode(hmac_sha256(secret, format!("{before}{body}")));
    match path {
        "github" => request.signed(secret).header("x-github-delivery", id),
        "whatsapp" => request.signed(secret),
        "gitea" | "forgejo" => {
            request.header(&format!("x-{path}-signature"), hex("")).header(&format!("x-{path}-delivery"), id)
        }
        "stripe" => request.header("stripe-signature", format!("t={time},v1={}", hex(&format!("{time}.")))),
        "slack" => request
            .header("x-slack-request-timestamp", time)
            .header("x-slack-signature", format!("v0={}", hex(&format!("v0:{time}:")))),
        "standard" | "svix" | "gitlab" => {
            let family = if path == "svix" { "svix" } else { "webhook" };
            request
                .header(&format!("{family}-id"), id)
                .header(&format!("{family}-timestamp"), time)
                .header(&format!("{family}-signature"), standard_item(secret, id, time, body))
        }
        "shopify" => request
            .header("x-shopify-hmac-sha256", STANDARD.encode(hmac_sha256(secret, body)))
            .header("x-shopify-webhook-id", id),
        "linear" => request.header("linear-signature", hex("")).header("linear-delivery", id),
        // Sentry makes a new request id for each try.
        "sentry" => request.header("sentry-hook-signature", hex("")).header("request-id", time),
        "grafana" => request.header("x-grafana-alerting-signature", hex("")),
        "grafana-timed" => request.header("x-time", time).header("x-sig", hex(&format!("{time}:"))),
        other => panic!("nothing signs for {other}"),
    }
}

fn standard_item(secret: &str, id: &str, time: i64, body: &str) -> String {
    let key = STANDARD.decode(secret.trim_start_matches("whsec_")).unwrap();
    format!("v1,{}", STANDARD.encode(hmac_sha256(key, format!("{id}.{time}.{body}"))))
}

#[test]
fn each_scheme_takes_its_providers_request_and_no_altered_or_unsigned_one() {
    let gateway = every_scheme();
    for path in paths() {
        let (time, target) = (now(), format!("/hooks/{path}"));
        let (genuine, body) = (delivery(path, SECRET, "d1", time), payload(path, "d1", time));
        assert_answer(&gateway, &genuine.clone().body(body.replace(r#""amount":10"#, r#""amount":99"#)), 401);
        assert_answer(&gateway, &Request::post(&target, &body), 401);
        assert_answer(&gateway, &Request::post(&target, &body).bearer(TOKEN), 401);
        assert_answer(&gateway, &genuine, 200);
    }
    assert_runs(&gateway, &paths());
    assert!(gateway.mock.sink.calls().iter().all(|call| call.json["amount"] == 10));
}

#[test]
fn each_scheme_takes_the_old_secret_until_it_is_removed() {
    let gateway = every_scheme();
    for path in paths() {
        assert_answer(&gateway, &delivery(path, WRONG_SECRET, "d1", now()), 401);
        assert_answer(&gateway, &delivery(path, OLD_SECRET, "d1", now()), 200);
    }
    gateway.reload_rules(&gateway.read("rules/test.yaml").replace(&format!(r#","{OLD_SECRET}""#), ""));
    for path in paths() {
        assert_answer(&gateway, &delivery(path, OLD_SECRET, "d2", now()), 401);
        assert_answer(&gateway, &delivery(path, SECRET, "d2", now()), 200);
    }
}

#[test]
fn a_resend_runs_nothing_even_when_signed_afresh_after_a_restart() {
    let mut gateway = every_scheme();
    // Grafana gives nothing to know a delivery by.
    let paths: Vec<_> = paths().into_iter().filter(|path| !path.starts_with("grafana")).collect();
    for path in &paths {
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() - 5), 200);
    }
    gateway.settle();
    gateway.crash_and_restart();
    for path in &paths {
        let resent = gateway.send(&delivery(path, SECRET, "d1", now())).assert_status(200);
        assert_eq!(resent.json()["duplicate"], true, "{path}");
        assert_answer(&gateway, &delivery(path, SECRET, "d2", now()), 200);
    }
    assert_runs(&gateway, &paths.repeat(2));
}

#[test]
fn a_signed_time_too_far_from_ours_is_refused_either_way() {
    let gateway = every_scheme();
    for path in WITH_A_CLOCK {
        let (within, beyond) = if path == "linear" { (20, 120) } else { (240, 360) };
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() - beyond), 401);
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() + beyond), 401);
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() - within), 200);
    }
    assert_runs(&gateway, &WITH_A_CLOCK);
    gateway.wait_for_log("from our clock");
}

#[test]
fn an_old_request_cannot_be_given_a_new_time_or_id() {
    let gateway = every_scheme();
    let old = |path| delivery(path, SECRET, "d1", now() - 3600);
    let forged = [
        old("slack").header("x-slack-request-timestamp", now()),
        old("standard").header("webhook-timestamp", now()),
        old("linear").header("linear-timestamp", now() * 1000),
        old("grafana-timed").header("x-time", now()),
        delivery("standard", SECRET, "d1", now()).header("webhook-id", "d2"),
        signed("linear", SECRET, "d1", now(), r#"{"no":"time"}"#),
    ];
    forged.iter().for_each(|request| assert_answer(&gateway, request, 401));
}

#[test]
fn tolerance_widens_the_window() {
    let endpoints = [("linear", "scheme: linear, tolerance: 8h"), ("stripe", "scheme: stripe, tolerance: 8h")];
    let gateway = serving(&endpoints, json!(SECRET)).start();
    for (path, _) in endpoints {
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() - 9 * 3600), 401);
        assert_answer(&gateway, &delivery(path, SECRET, "d1", now() - 7 * 3600), 200);
    }
}

#[test]
fn one_good_signature_among_several_will_do_unless_its_version_is_another() {
    let (gateway, time) = (every_scheme(), now());
    let stripe = |secret| hex::encode(hmac_sha256(secret, format!("{time}.{{}}")));
    let (good, bad) = (stripe(SECRET), stripe(WRONG_SECRET));
    for (items, status) in [(format!("v1={bad},v0={good}"), 401), (format!("v1={bad},v1={good},v0={bad}"), 200)] {
        let request = Request::post("/hooks/stripe", "{}").header("stripe-signature", format!("t={time},{items}"));
        assert_answer(&gateway, &request, status);
    }
    let [good, bad] = [SECRET, WRONG_SECRET].map(|secret| standard_item(secret, "d1", time, "{}"));
    for (items, status) in [(good.replace("v1,", "v1a,"), 401), (format!("v1a,AAAA {bad} {good}"), 200)] {
        let request = signed("standard", SECRET, "d1", time, "{}").header("webhook-signature", items);
        assert_answer(&gateway, &request, status);
    }
}

#[test]
fn the_published_vectors_pass_at_their_own_time_only() {
    let slack_body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
        &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=\
        https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let slack_headers = [
        "content-type: application/x-www-form-urlencoded",
        "x-slack-request-timestamp: 1531420618",
        "x-slack-signature: v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
    ];
    let standard_headers = [
        "webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp: 1614265330",
        "webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    ];
    let standard_body = r#"{"test": 2432232314}"#;
    let vectors = [
        ("scheme: slack", "8f742231b10e8888abcd99yyyzzz85a5", 1_531_420_618, slack_headers, slack_body),
        ("scheme: svix", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", 1_614_265_330, standard_headers, standard_body),
        ("scheme: svix", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", 1_614_265_330, standard_headers, standard_body),
    ];
    for (verify, secret, time, headers, body) in vectors {
        let gateway = serving(&[("in", verify)], json!(secret));
        let status = |seconds, body: &str| {
            let now = jiff::Timestamp::from_second(seconds).unwrap().to_string();
            let mut args = vec!["rules", "test", "--path", "in", "--payload", "-", "--json", "--verify", "--now", &now];
            args.extend(headers.iter().flat_map(|header| ["-H", header]));
            gateway.cli_with_input(&args, body).json()["status"].clone()
        };
        assert_eq!(status(time + 300, body), 200, "{verify}");
        assert_eq!(status(time + 301, body), 401, "{verify}");
        assert_eq!(status(time, &body.replace('2', "3")), 401, "{verify}");
    }
}

#[test]
fn gitlabs_plain_token_is_taken_and_a_resend_is_known_by_its_idempotency_key() {
    let gateway = serving(&[("gitlab", "scheme: gitlab")], json!("sesame")).start();
    let request = |token, key| {
        // With a signing token set too, GitLab signs with a key that we were not given.
        delivery("gitlab", WRONG_SECRET, key, now()).header("x-gitlab-token", token).header("idempotency-key", key)
    };
    let older =
        |key| Request::post("/hooks/gitlab", "{}").header("x-gitlab-token", "sesame").header("idempotency-key", key);
    assert_answer(&gateway, &request("sesam", "k1"), 401);
    assert_answer(&gateway, &request("sesame", "k1"), 200);
    assert_eq!(gateway.send(&older("k1")).json()["duplicate"], true);
    assert_answer(&gateway, &older("k2"), 200);
    assert_runs(&gateway, &["gitlab", "gitlab"]);
}

#[test]
fn a_gitea_form_is_refused_with_the_cure_in_the_log() {
    let gateway = every_scheme();
    let form = signed("gitea", SECRET, "d1", now(), "{}").body("payload=%7B%7D");
    assert_answer(&gateway, &form.header("content-type", "application/x-www-form-urlencoded"), 401);
    gateway.wait_for_log("application/json");
}

#[test]
fn slacks_challenge_is_echoed_only_when_signed_and_runs_no_rule() {
    let gateway = every_scheme();
    let body = json!({ "type": "url_verification", "challenge": "<b>3eZbrw1a</b> ${HOME}" }).to_string();
    assert_answer(&gateway, &signed("slack", WRONG_SECRET, "", now(), &body), 401);
    let answer = gateway.send(&signed("slack", SECRET, "", now(), &body)).assert_status(200);
    assert_eq!(answer.text, "<b>3eZbrw1a</b> ${HOME}");
    assert_has(&answer.headers["content-type"], &["text/plain"]);
    assert_runs(&gateway, &[]);
}

#[test]
fn whatsapps_challenge_is_echoed_only_for_the_verify_token() {
    let gateway = every_scheme();
    let greeting = |path, mode, token| {
        Request::get(&format!("/hooks/{path}?hub.mode={mode}&hub.verify_token={token}&hub.challenge=1158201444"))
    };
    assert_eq!(gateway.send(&greeting("whatsapp", "subscribe", "knock-knock")).assert_status(200).text, "1158201444");
    assert_answer(&gateway, &greeting("whatsapp", "subscribe", SECRET), 401);
    assert_answer(&gateway, &greeting("whatsapp", "unsubscribe", "knock-knock"), 401);
    assert_answer(&gateway, &greeting("github", "subscribe", "knock-knock"), 405);
    assert_answer(&gateway, &delivery("whatsapp", "knock-knock", "d1", now()), 401);
    assert_runs(&gateway, &[]);
    assert_lacks(&gateway.log(), &["knock-knock", SECRET]);
}

fn send(gateway: &Gateway, path: &str, extra: &[&str]) -> Output {
    let args = [&["webhooks", "send", path, "--payload", "-"], extra].concat();
    gateway.cli_with_input(&args, r#"{"amount":10}"#)
}

#[test]
fn webhooks_send_passes_every_scheme() {
    let others = [
        ("pubsub", "scheme: pubsub"),
        ("bearer", "scheme: token"),
        ("named", "scheme: token, header: x-door"),
        ("own", "scheme: hmac, header: x-sig, algorithm: sha512, prefix: 'v=', timestamp: { header: x-time }"),
    ];
    let endpoints = [&ENDPOINTS[..], &others].concat();
    let gateway = serving(&endpoints, json!(SECRET)).start();
    let paths: Vec<_> = endpoints.iter().map(|(path, _)| *path).collect();
    for path in &paths {
        let output = send(&gateway, path, &[]).assert_code(0).text();
        assert_has(&output, &["200", "eventId"]);
        assert_lacks(&output, &[SECRET]);
    }
    assert_runs(&gateway, &paths);
    assert!(gateway.mock.sink.calls().iter().all(|call| call.json["amount"] == 10));
}

#[test]
fn webhooks_send_makes_a_new_delivery_unless_it_is_given_the_id() {
    let gateway = every_scheme();
    for (path, id) in [("github", "x-github-delivery: d1"), ("svix", "svix-id: d1"), ("gitlab", "idempotency-key: d1")]
    {
        let is_repeat = |extra: &[&str]| {
            send(&gateway, path, &[extra, &["--json"]].concat()).assert_code(0).json()["body"]["duplicate"] == true
        };
        let repeats = [is_repeat(&[]), is_repeat(&[]), is_repeat(&["-H", id]), is_repeat(&["-H", id])];
        assert_eq!(repeats, [false, false, false, true], "{path}");
    }
}

#[test]
fn webhooks_send_uses_the_hook_token_where_there_is_no_other_secret() {
    let gateway = Gateway::new()
        .file("rules/presets.yaml", "use: [{ preset: gmail, with: { channel: console } }]")
        .action("respond: { body: '{{amount}} {{query.team}} {{headers.x-kind}}' }");
    assert_has(&send(&gateway, "in", &[]).assert_failure().stderr, &["not running"]);
    let gateway = gateway.start();
    let answer = send(&gateway, "/hooks/in?team=ops", &["-H", "X-Kind: test", "--json"]).assert_code(0);
    assert_eq!(answer.json(), json!({ "status": 200, "body": "10 ops test" }));
    send(&gateway, "gmail", &[]).assert_code(0);
    assert_has(&send(&gateway, "nowhere", &[]).assert_code(1).stdout, &["404"]);
}
