//! Who may post where: the schemes `token`, `hmac` and `none`, their secrets, and what the log says of a refusal.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};

use crate::support::*;

/// `/hooks/in` behind this verification, with a rule that posts the payload to the sink.
fn guarded_by(verify: &str) -> Gateway {
    Gateway::new()
        .file("rules/door.yaml", &format!("endpoints: {{ in: {{ verify: {verify} }} }}"))
        .action(r#"http: { url: "<mock>/out", json: "{{payload}}" }"#)
}

fn request(body: &str) -> Request {
    Request::post("/hooks/in", body)
}

#[test]
fn a_token_is_taken_as_bearer_or_basic_and_the_hook_token_is_not() {
    let gateway = guarded_by("{ scheme: token, secret: sesame }").start();
    let basic = |pair: &str| request("{}").header("authorization", format!("Basic {}", STANDARD.encode(pair)));
    gateway.send(&request("{}").bearer("sesame")).assert_status(200);
    gateway.send(&basic("anyone:sesame")).assert_status(200);
    for refused in [request("{}"), request("{}").bearer("sesam"), request("{}").bearer(TOKEN), basic("sesame:other")] {
        gateway.send(&refused).assert_status(401);
    }
    gateway.settle();
    assert_eq!(gateway.mock.sink.count(), 2);
}

#[test]
fn a_token_in_a_named_header_is_hidden_from_templates() {
    let gateway = guarded_by("{ scheme: token, secret: sesame, header: X-Door }")
        .action("respond: { body: '[{{headers.x-door}}] [{{headers.x-other}}]' }")
        .start();
    gateway.send(&request("{}").bearer("sesame")).assert_status(401);
    assert_eq!(gateway.send(&request("{}").header("x-door", "sesame").header("x-other", "seen")).text, "[] [seen]");
}

#[test]
fn an_endpoints_secret_and_the_admin_token_open_no_other_path() {
    let gateway = guarded_by("{ scheme: token, secret: sesame }").start();
    for token in ["sesame", ADMIN_TOKEN] {
        gateway.send(&Request::post("/hooks/wake", json!({ "text": "hi" })).bearer(token)).assert_status(401);
    }
}

#[test]
fn a_body_signed_for_one_endpoint_is_refused_by_another() {
    let gateway = Gateway::new()
        .rules(
            "
            endpoints:
              a: { verify: { scheme: github, secret: secret-of-a } }
              b: { verify: { scheme: github, secret: secret-of-b } }
            rules: [{ match: { path: [a, b] }, actions: [] }]",
        )
        .start();
    gateway.send(&Request::post("/hooks/a", "{}").signed("secret-of-a")).assert_status(200);
    gateway.send(&Request::post("/hooks/b", "{}").signed("secret-of-a")).assert_status(401);
}

#[test]
fn the_signature_covers_the_bytes_as_sent() {
    let gateway = guarded_by("{ scheme: github, secret: sesame }").start();
    let body = r#"{"a": 1.0, "b": "\u003c"}"#;
    let signed = request(body).signed("sesame");
    gateway.send(&signed).assert_status(200);
    gateway.send(&signed.clone().body(body.replace("1.0", "1.1"))).assert_status(401);
    gateway.send(&signed.body(r#"{"a":1.0,"b":"<"}"#)).assert_status(401);
    assert_eq!(gateway.mock.sink.first().json["b"], "<");
}

#[test]
fn either_secret_is_accepted_during_a_rotation() {
    let gateway = guarded_by("{ scheme: github, secret: [old, new] }").start();
    for (secret, status) in [("new", 200), ("old", 200), ("older", 401)] {
        gateway.send(&request("{}").signed(secret)).assert_status(status);
    }
}

#[test]
fn a_secret_file_may_end_in_a_newline() {
    let gateway = guarded_by("{ scheme: github, secret: { file: keys/in } }").file("rules/keys/in", "sesame\n").start();
    gateway.send(&request("{}").signed("sesame")).assert_status(200);
}

#[test]
fn an_empty_or_unset_secret_authenticates_nobody_and_the_start_log_says_why() {
    let secrets = [
        ("{ file: keys/empty }", "keys/empty"),
        ("{ file: keys/absent }", "keys/absent"),
        ("'${UNSET_SECRET}'", "UNSET_SECRET"),
        ("'${EMPTY_SECRET}'", "EMPTY_SECRET"),
    ];
    for (secret, named) in secrets {
        let gateway = guarded_by(&format!("{{ scheme: github, secret: {secret} }}"))
            .file("rules/keys/empty", "\n")
            .env("EMPTY_SECRET", "")
            .start();
        gateway.wait_for_log(named);
        for guess in ["", "\n", "${UNSET_SECRET}", TOKEN] {
            gateway.send(&request("{}").signed(guess).bearer(TOKEN)).assert_status(503);
        }
        gateway.accept("wake", json!({ "text": "the other paths still serve" }));
    }
}

#[test]
fn a_hex_sha1_in_a_header_of_the_senders_naming_needs_only_config() {
    let gateway = guarded_by("{ scheme: hmac, secret: sesame, header: X-Acme-Sig, algorithm: sha1 }").start();
    let digest = Hmac::<sha1::Sha1>::new_from_slice(b"sesame").unwrap().chain_update("{}").finalize().into_bytes();
    gateway.send(&request("{}").header("x-acme-sig", hex::encode(digest))).assert_status(200);
    gateway.send(&request("{}").header("x-acme-sig", hex::encode(hmac_sha256("sesame", "{}")))).assert_status(401);
}

#[test]
fn a_base64_digest_after_a_prefix_matches_a_known_vector() {
    let gateway =
        guarded_by("{ scheme: hmac, secret: whsec_test, header: x-sig, encoding: base64, prefix: v1= }").start();
    let (unsigned, digest) = (request(r#"{"id":"evt_1"}"#), "Aw+jskE9GZPFUTZL1Tu5s+21wMNNVdumraYEEkVjKBE=");
    gateway.send(&unsigned.clone().header("x-sig", format!("v1={digest}"))).assert_status(200);
    gateway.send(&unsigned.header("x-sig", digest)).assert_status(401);
}

#[test]
fn refusals_look_alike_from_outside_and_differ_in_the_log() {
    let gateway = guarded_by("{ scheme: hmac, secret: sesame, header: x-sig, timestamp: { header: x-time } }").start();
    let now = jiff::Timestamp::now().as_second();
    let signed = |secret: &str, time: i64| {
        request("{}").header("x-time", time).header("x-sig", hex::encode(hmac_sha256(secret, format!("{time}.{{}}"))))
    };
    gateway.send(&signed("sesame", now)).assert_status(200);

    let refusals = [
        (request("{}").header("x-time", now), "`x-sig` is missing"),
        (signed("sesame", now - 3600), "from our clock"),
        (signed("other", now), "signature does not match"),
    ];
    let answers = refusals.map(|(request, reason)| {
        let answer = gateway.send(&request).assert_status(401);
        gateway.wait_for_log(reason);
        answer.text
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    gateway.send(&signed("sesame", now - 3600).header("x-time", now)).assert_status(401);
}

#[test]
fn the_scheme_none_lets_anyone_post_even_with_hooks_off() {
    let gateway = guarded_by("{ scheme: none }").config(json!({ "hooks": null })).start();
    gateway.send(&request(r#"{"n":1}"#)).assert_status(200);
    assert_eq!(gateway.mock.sink.first().json, json!({ "n": 1 }));
    gateway.post("wake", json!({ "text": "hi" })).assert_status(404);
}

#[test]
fn an_endpoints_requests_reach_only_rules_that_name_its_path() {
    let gateway = Gateway::new()
        .rules(
            "
            endpoints: { open: { verify: { scheme: none } } }
            rules:
              - { id: named, match: { path: open, payload: { wanted: true } }, actions: [] }
              - { id: anywhere, actions: [http: { url: '<mock>/{{path}}' }] }",
        )
        .start();
    gateway.send(&Request::post("/hooks/open", "{}")).assert_status(200);
    gateway.accept("closed", "{}");
    gateway.settle();
    assert_eq!(gateway.mock.sink.calls().iter().map(|call| &call.target).collect::<Vec<_>>(), ["/closed"]);
}

#[test]
fn wrong_tokens_are_throttled_but_never_lock_out_the_right_one() {
    let gateway = Gateway::new().action("respond: { body: welcome }").start();
    let answers: Vec<_> = (0..25).map(|_| gateway.send(&request("{}").bearer("wrong"))).collect();
    assert_eq!((answers[0].status, answers[24].status), (401, 429));
    assert!(answers[24].headers.contains_key("retry-after"));
    assert_eq!(gateway.accept("in", "{}").text, "welcome");
    gateway.send(&request("{}").bearer("wrong")).assert_status(401);
}

#[test]
fn wrong_signatures_never_lock_out_the_right_one() {
    let gateway = guarded_by("{ scheme: github, secret: sesame }").start();
    for _ in 0..25 {
        assert!(matches!(gateway.send(&request("{}").signed("wrong")).status, 401 | 429));
    }
    gateway.send(&request("{}").signed("sesame")).assert_status(200);
}

#[test]
fn the_log_stays_short_under_a_flood_of_refusals() {
    let mut gateway = Gateway::new().start();
    for n in 0..500 {
        gateway.send(&Request::post(&format!("/hooks/guess-{n}"), "{}").bearer("wrong"));
        gateway.post(&format!("unmapped-{n}"), "{}").assert_status(404);
    }
    gateway.stop();
    assert_has(&gateway.log(), &["guess-0", "unmapped-0"]);
    assert!(gateway.log().lines().count() < 500, "{} lines", gateway.log().lines().count());
}
