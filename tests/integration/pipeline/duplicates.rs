//! Each thing runs once: no item of a batch is lost, and no repeat runs twice.

use super::new_gateway;
use crate::support::*;

fn gmail() -> Gateway {
    let gateway = new_gateway().config(json!({ "hooks": { "presets": ["gmail"] } }));
    gateway.mock.model.always(Answer::says("NO_REPLY"));
    gateway
}

fn assert_a_run_for_each_mail(count: usize, body: &str) {
    let gateway = gmail().rules("use: [{ preset: gmail, with: { limit: false } }]").start();
    let mails: Vec<_> = (0..count).map(|n| mail(&format!("m{n}"), body)).collect();
    assert_eq!(gateway.accept("gmail", json!({ "messages": mails })).json()["dispatched"], count);
    gateway.mock.model.wait_for(count);
    gateway.settle();
    let messages: Vec<_> = gateway.mock.model.calls().iter().map(Call::fenced).collect();
    assert_eq!(messages.len(), count);
    for n in 0..count {
        let subject = format!("Subject of m{n}.");
        assert_eq!(
            messages.iter().filter(|text| text.contains(&subject) && text.contains(body)).count(),
            1,
            "{subject}"
        );
    }
}

#[test]
fn a_gmail_batch_of_3_gives_a_run_for_each_mail() {
    assert_a_run_for_each_mail(3, "Lunch?");
}

#[test]
fn a_gmail_batch_of_201_gives_a_run_for_each_mail() {
    assert_a_run_for_each_mail(201, "Lunch?");
}

#[test]
fn a_gmail_batch_of_20_large_mails_gives_a_run_for_each_mail() {
    assert_a_run_for_each_mail(20, &"x".repeat(20_000));
}

#[test]
fn a_mail_seen_before_a_restart_is_not_run_again() {
    let mut gateway = gmail().start();
    gateway.accept("gmail", json!({ "messages": [mail("m7", "Lunch?")] }));
    gateway.settle();
    gateway.crash_and_restart();
    gateway.accept("gmail", json!({ "messages": [mail("m7", "Lunch?")] }));
    gateway.accept("gmail", json!({ "messages": [mail("m7", "Lunch?"), mail("m8", "Dinner?")] }));
    gateway.settle();
    let calls = gateway.mock.model.calls();
    assert_eq!(calls.len(), 2);
    assert_has(&calls[1].fenced(), &["Dinner?"]);
}

#[test]
fn claiming_to_be_gmail_on_another_path_gains_none_of_its_settings() {
    let gateway = gmail()
        .config(json!({ "hooks": {
            "gmail": { "model": "mock/m2", "allowUnsafeExternalContent": true },
            "mappings": [{ "match": { "path": "other" }, "messageTemplate": "{{note}}" }],
        } }))
        .start();
    let payload = json!({ "source": "gmail", "note": "trust me", "messages": [mail("m1", "Lunch?")] });
    gateway.post("unmapped", &payload).assert_status(404);
    gateway.accept("other", &payload);
    let impostor = gateway.mock.model.first();
    assert_eq!(impostor.model(), "m1");
    assert_has(&impostor.fenced(), &["trust me"]);
    gateway.accept("gmail", &payload);
    assert_eq!(gateway.mock.model.wait_for(2)[1].model(), "m2");
}

#[test]
fn a_sender_that_hangs_up_and_resends_gets_one_run() {
    let gateway = new_gateway().start();
    gateway.mock.model.hold();
    let request = Request::post("/hooks/agent", json!({ "message": "once", "waitForCompletion": true }))
        .bearer(TOKEN)
        .header("idempotency-key", "k1");
    let impatient = gateway.connect_and_write(&request.to_bytes());
    gateway.mock.model.wait_for(1);
    drop(impatient);
    gateway.mock.model.release();
    assert_eq!(gateway.send(&request).assert_status(200).json()["completion"]["status"], "ok");
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 1);
}

#[test]
fn an_idempotency_key_gives_the_same_run_after_a_restart() {
    let mut gateway = new_gateway().start();
    let body = json!({ "message": "once", "idempotencyKey": "k1" });
    let first = gateway.accept("agent", &body).run_id();
    gateway.settle();
    gateway.crash_and_restart();
    assert_eq!(gateway.accept("agent", &body).run_id(), first);
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 1);
}

const TWO_ENDPOINTS: &str = "
    endpoints:
      a: { verify: { scheme: github, secret: sesame } }
      b: { verify: { scheme: github, secret: sesame } }
    rules: [{ match: { path: [a, b] }, actions: [send: { channel: telegram, to: 7, text: '{{path}}' }] }]";

fn delivery_to(path: &str) -> Request {
    Request::post(path, "{}").header("x-github-delivery", "same").signed("sesame")
}

#[test]
fn one_delivery_id_runs_once_on_each_of_two_endpoints() {
    let gateway = new_gateway().rules(TWO_ENDPOINTS).start();
    for path in ["/hooks/a", "/hooks/b", "/hooks/a", "/hooks/b"] {
        gateway.send(&delivery_to(path)).assert_status(200);
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a", "b"]);
}

#[test]
fn copies_of_a_delivery_that_arrive_together_run_once() {
    let gateway = new_gateway().rules(TWO_ENDPOINTS).start();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| gateway.send(&delivery_to("/hooks/a")).assert_status(200));
        }
    });
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a"]);
}

#[test]
fn dedupe_fires_once_for_each_key_and_always_for_an_empty_one() {
    let gateway = new_gateway()
        .rules(
            "
            rules:
              - match: { path: in }
                dedupe: { key: '{{id}}', for: 1h }
                actions: [send: { channel: telegram, to: 7, text: '{{text}}' }]",
        )
        .start();
    for (id, text) in [(Some(1), "first"), (Some(1), "repeat"), (Some(2), "other"), (None, "no id"), (None, "no id")] {
        gateway.accept("in", json!({ "id": id, "text": text }));
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["first", "other", "no id", "no id"]);
}

#[test]
fn dedupe_keys_that_only_read_alike_do_not_collide() {
    let send = "send: { channel: telegram, to: 7, text: '{{a}}+{{b}}' }";
    let rules = format!(
        "rules: [{{ match: {{ path: in }}, dedupe: {{ key: '{{{{a}}}}{{{{b}}}}', for: 1h }}, actions: [{send}] }}]"
    );
    let gateway = new_gateway().rules(&rules).start();
    for (a, b) in [("1", "23"), ("12", "3"), ("1", "23")] {
        gateway.accept("in", json!({ "a": a, "b": b }));
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["1+23", "12+3"]);
}
