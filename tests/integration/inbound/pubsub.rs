//! Google Pub/Sub's pushes: a token in the URL, or a JWT that the `openssl` program signs in Google's stead.

use std::io::Write;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use tempfile::NamedTempFile;

use crate::support::*;

const ACCOUNT: &str = "push@shop.iam.gserviceaccount.com";
const AUDIENCE: &str = "https://example.com/hooks/in";
const RECORD: &str = "append: { file: seen.jsonl, json: '{{payload}}' }";

fn openssl(args: &[&str], input: &str) -> Vec<u8> {
    let mut command = Command::new("openssl");
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("these tests need the `openssl` program");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

struct Key(NamedTempFile);

impl Key {
    fn new() -> Self {
        let key = Self(NamedTempFile::new().unwrap());
        openssl(&["genrsa", "-out", key.path(), "2048"], "");
        key
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// As Google publishes its keys.
    fn published(&self) -> Answer {
        let line = String::from_utf8(openssl(&["rsa", "-in", self.path(), "-noout", "-modulus"], "")).unwrap();
        let modulus = URL_SAFE_NO_PAD.encode(hex::decode(line.trim().trim_start_matches("Modulus=")).unwrap());
        let key = json!({ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": "k1", "n": modulus, "e": "AQAB" });
        Answer::json(200, json!({ "keys": [key] }))
    }

    fn token(&self, key_id: &str, changes: Value) -> String {
        let signed = unsigned(json!({ "alg": "RS256", "kid": key_id, "typ": "JWT" }), changes);
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(openssl(&["dgst", "-sha256", "-sign", self.path()], &signed)))
    }
}

/// A token's first two parts. In `changes` to the claims, null removes one.
fn unsigned(header: Value, changes: Value) -> String {
    let now = jiff::Timestamp::now().as_second();
    let mut claims = json!({
        "iss": "https://accounts.google.com", "aud": AUDIENCE, "email": ACCOUNT, "email_verified": true,
        "iat": now - 60, "exp": now + 3540,
    });
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

fn guarded_by(verify: &str) -> Gateway {
    let endpoints = format!("endpoints: {{ in: {{ verify: {{ scheme: pubsub, {verify} }} }} }}");
    Gateway::new().file("rules/door.yaml", &endpoints).action(RECORD)
}

/// The sink is Google's key server.
fn trusting(key: &Key) -> Gateway {
    let gateway = guarded_by(&format!("serviceAccount: {ACCOUNT}, audience: '{AUDIENCE}', keysUrl: '<mock>/certs'"));
    gateway.mock.sink.always(key.published());
    gateway
}

fn push(query: &str, id: &str, data: &str) -> Request {
    let message = json!({ "data": data, "messageId": id, "message_id": id });
    Request::post(
        &format!("/hooks/in{query}"),
        json!({ "message": message, "subscription": "projects/p/subscriptions/s" }),
    )
}

fn seen(gateway: &Gateway, field: &str) -> Vec<Value> {
    gateway.settle();
    gateway.json_lines("workspace/seen.jsonl").iter().map(|payload| payload["message"][field].clone()).collect()
}

#[test]
fn a_token_in_the_url_lets_each_message_in_once_and_is_kept_nowhere() {
    let mut gateway = guarded_by("secret: ['${PUSH_TOKEN}', older]").env("PUSH_TOKEN", "sesame-7f3a").start();
    for refused in [push("", "1", ""), push("?token=sesame", "1", ""), push("", "1", "").bearer(TOKEN)] {
        gateway.send(&refused).assert_status(401);
    }
    for (query, id) in [("?token=sesame-7f3a", "1"), ("?token=sesame-7f3a", "1"), ("?a=b&token=older", "2")] {
        gateway.send(&push(query, id, "")).assert_status(200);
    }
    assert_eq!(seen(&gateway, "messageId"), ["1", "2"]);
    assert_eq!(gateway.places_that_hold("sesame-7f3a"), [""; 0]);
}

#[test]
fn rules_get_the_data_decoded_from_either_alphabet() {
    let gateway = guarded_by("secret: sesame").start();
    let data = [STANDARD.encode(r#"{"historyId":7}"#), URL_SAFE_NO_PAD.encode("why???>>>!"), "not base64!".into()];
    for (id, data) in data.iter().enumerate() {
        gateway.send(&push("?token=sesame", &id.to_string(), data)).assert_status(200);
    }
    assert_eq!(seen(&gateway, "decoded"), [json!({ "historyId": 7 }), json!("why???>>>!"), Value::Null]);
}

#[test]
fn only_googles_token_for_our_account_and_audience_is_taken() {
    let key = Key::new();
    let gateway = trusting(&key).start();
    gateway.send(&push("", "1", "").bearer(&key.token("k1", json!({})))).assert_status(200);

    let changes = [
        json!({ "email": "push@other.iam.gserviceaccount.com" }),
        json!({ "email": null }),
        json!({ "email_verified": false }),
        json!({ "aud": "https://example.org/hooks/in" }),
        json!({ "aud": null }),
        json!({ "iss": "https://example.org" }),
        json!({ "exp": jiff::Timestamp::now().as_second() - 600 }),
        json!({ "exp": null }),
    ];
    let with_algorithm = |name| unsigned(json!({ "alg": name, "kid": "k1" }), json!({}));
    let symmetric = with_algorithm("HS256");
    let others = [
        Key::new().token("k1", json!({})),
        key.token("unknown", json!({})),
        format!("{}.", with_algorithm("none")),
        format!("{symmetric}.{}", URL_SAFE_NO_PAD.encode(hmac_sha256("", &symmetric))),
        TOKEN.into(),
    ];
    for (position, token) in changes.map(|changes| key.token("k1", changes)).iter().chain(&others).enumerate() {
        assert_eq!(gateway.send(&push("", "2", "").bearer(token)).status, 401, "token {position}");
    }
    gateway.send(&push("", "2", "")).assert_status(401);
    assert_eq!(seen(&gateway, "messageId"), ["1"]);
}

#[test]
fn the_keys_are_fetched_once_for_many_pushes() {
    let key = Key::new();
    let (gateway, token) = (trusting(&key).start(), key.token("k1", json!({})));
    for id in ["1", "2", "1"] {
        gateway.send(&push("", id, "").bearer(&token)).assert_status(200);
    }
    assert_eq!(seen(&gateway, "messageId"), ["1", "2"]);
    assert_eq!(gateway.mock.sink.calls().iter().map(|call| &call.target).collect::<Vec<_>>(), ["/certs"]);
}

#[test]
fn without_googles_keys_a_push_is_asked_for_again() {
    let key = Key::new();
    let gateway = trusting(&key).start();
    gateway.mock.sink.always(Answer::error(500, "down"));
    gateway.send(&push("", "1", "").bearer(&key.token("k1", json!({})))).assert_status(503);
    gateway.wait_for_log("cannot fetch Google's keys");
    assert!(seen(&gateway, "messageId").is_empty());
}

#[test]
fn the_account_and_the_audience_may_be_variables() {
    let key = Key::new();
    let gateway = guarded_by("serviceAccount: '${PUSHER}', audience: '${PUBLIC_URL}', keysUrl: '<mock>/certs'")
        .env("PUSHER", ACCOUNT)
        .env("PUBLIC_URL", AUDIENCE)
        .start();
    gateway.mock.sink.always(key.published());
    gateway.send(&push("", "1", "").bearer(&key.token("k1", json!({})))).assert_status(200);
}

#[test]
fn the_commands_do_not_pretend_to_be_google() {
    let gateway = guarded_by(&format!("serviceAccount: {ACCOUNT}, audience: '{AUDIENCE}', keysUrl: '<mock>/certs'"));
    let sent = gateway.cli_with_input(&["webhooks", "send", "in", "--payload", "-"], "{}").assert_failure();
    assert_has(&sent.stderr, &["only Google"]);
    let tried = gateway.cli(&["rules", "test", "--path", "in", "--verify", "--json"]);
    assert_holds(&tried.json(), json!({ "status": 401, "actions": [] }));
}
