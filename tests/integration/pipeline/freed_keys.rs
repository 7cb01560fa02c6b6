//! A repeat does again what died or erred, and nothing else.

use super::new_gateway;
use crate::support::*;

const ENDPOINT: &str = "endpoints: { github: { verify: { scheme: github, secret: '${GITHUB_SECRET}' } } }";

fn with_rules(rules: &str) -> Gateway {
    new_gateway().env("GITHUB_SECRET", GITHUB_SECRET).rules(&format!("{ENDPOINT}\nrules:\n{rules}")).start()
}

fn send(chat: u8, text: &str) -> String {
    format!("send: {{ channel: telegram, to: {chat}, text: '{text}' }}")
}

fn refuse_if(gateway: &Gateway, is_refused: fn(&Call) -> bool) {
    let answer = move |call: &Call| if is_refused(call) { Answer::error(400, "chat not found") } else { Answer::ok() };
    gateway.mock.telegram.answer_with(answer);
}

fn deliver(gateway: &Gateway, body: &Value) -> Value {
    let answer = gateway.send(&github_delivery("issues", "delivery-1", body)).assert_status(200).json();
    gateway.wait_for_outcome("held", 0);
    gateway.settle();
    answer
}

fn sent(gateway: &Gateway) -> Vec<String> {
    sorted(gateway.mock.telegram.calls().iter().map(|call| format!("{} {}", call.chat(), call.text())))
}

#[test]
fn a_redelivery_runs_only_the_action_that_died_and_only_once() {
    let gateway = with_rules(&format!(
        "  - {{ id: a, match: {{ path: github }}, continue: true, dedupe: {{ key: k }}, actions: [{}, {}] }}
  - {{ id: b, match: {{ path: github }}, actions: [{}] }}",
        send(1, "a"),
        send(2, "a"),
        send(3, "b")
    ));
    refuse_if(&gateway, |call| call.chat() == "2");
    deliver(&gateway, &json!({}));
    refuse_if(&gateway, |_| false);

    let again = deliver(&gateway, &json!({}));
    assert_holds(&gateway.job(again["runId"].as_str().unwrap()), json!({ "state": "done", "fields": { "to": "2" } }));
    assert_eq!(deliver(&gateway, &json!({}))["duplicate"], true);
    assert_eq!(sent(&gateway), ["1 a", "2 a", "2 a", "3 b"]);
}

#[test]
fn only_the_item_that_died_comes_again_through_an_emit_and_a_batch() {
    for storm in ["", "batch: { key: '{{name}}', quiet: 50ms },", "limit: { runs: 9, per: 1h },"] {
        let emit = "emit: { event: 'custom:it', payload: { name: '{{list[0]}}' } }";
        let gateway = with_rules(&format!(
            "  - {{ id: each, match: {{ path: in }}, forEach: list, dedupe: {{ key: '{{{{list[0]}}}}' }}, actions: [{emit}] }}
  - {{ id: tell, match: {{ event: 'custom:it' }}, {storm} actions: [{}] }}",
            send(1, "{{name}}")
        ));
        refuse_if(&gateway, |call| call.text() == "b");
        gateway.accept("in", json!({ "list": ["a", "b"] }));
        gateway.mock.telegram.wait_for(2);
        gateway.settle();
        refuse_if(&gateway, |_| false);

        assert_eq!(gateway.accept("in", json!({ "list": ["b", "a"] })).json()["duplicate"], Value::Null);
        gateway.mock.telegram.wait_for(3);
        assert_eq!(gateway.accept("in", json!({ "list": ["a", "b"] })).json()["duplicate"], true);
        gateway.settle();
        assert_eq!(sent(&gateway), ["1 a", "1 b", "1 b"], "{storm}");
    }
}

#[test]
fn a_reply_or_a_fallback_that_arrived_keeps_the_keys_and_one_that_died_frees_them() {
    let cases = [(200, 200, 1), (400, 200, 1), (200, 400, 2), (400, 400, 2)];
    check_each(
        &cases,
        |case| format!("{case:?}"),
        |(model, chat, runs)| {
            let run = "agent: { message: news, fallback: plain, channel: telegram, to: 1, wakeMode: next-heartbeat }";
            let gateway = with_rules(&format!("  - {{ id: it, match: {{ path: github }}, actions: [{run}] }}"));
            gateway.mock.model.script((*model == 400).then(|| Answer::error(400, "no")));
            gateway.mock.telegram.script((*chat == 400).then(|| Answer::error(400, "chat not found")));
            for _ in 0..3 {
                deliver(&gateway, &json!({}));
            }
            assert_eq!((gateway.mock.model.count(), gateway.mock.telegram.count()), (*runs, *runs));
        },
    );
}

#[test]
fn a_job_that_was_retried_by_hand_does_not_come_again() {
    let gateway = with_rules(&format!("  - {{ id: it, match: {{ path: github }}, actions: [{}] }}", send(1, "a")));
    gateway.mock.telegram.script([Answer::error(400, "chat not found")]);
    deliver(&gateway, &json!({}));
    gateway.cli(&["jobs", "retry", "--all"]).assert_code(0);
    assert_eq!(deliver(&gateway, &json!({}))["duplicate"], true);
    assert_eq!(gateway.mock.telegram.count(), 2);
}

#[test]
fn an_idempotency_key_is_never_freed() {
    let gateway = with_rules(&format!("  - {{ id: it, match: {{ path: in }}, actions: [{}] }}", send(1, "a")));
    refuse_if(&gateway, |_| true);
    let request = Request::post("/hooks/in", "{}").bearer(TOKEN).header("idempotency-key", "k");
    let first = gateway.send(&request).run_id();
    gateway.wait_for_job("failed");
    assert_holds(&gateway.send(&request).json(), json!({ "runId": first, "duplicate": true }));
}

#[test]
fn a_rule_that_errs_costs_no_other_rule_its_work_and_gets_a_redelivery_once_mended() {
    let rules = |text: &str| {
        let relay = "{ id: relay, match: { path: github }, continue: true, actions: [emit: { event: 'custom:it' }] }";
        format!(
            "  - {{ id: copy, match: {{ path: github }}, continue: true, actions: [{}] }}
  - {relay}
  - {{ id: echo, match: {{ event: 'custom:it' }}, actions: [{}] }}
  - {{ id: tell, match: {{ path: github }}, actions: [{}] }}",
            send(1, text),
            send(2, text),
            send(3, "told")
        )
    };
    let (gateway, body) = (with_rules(&rules("{{issue.body}}")), json!({ "issue": { "body": null } }));
    let first = deliver(&gateway, &body);
    assert_eq!(sent(&gateway), ["3 told"]);
    assert_has(&gateway.story(first["eventId"].as_str().unwrap()).to_string(), &["the text is empty"]);
    assert_has(&gateway.cli(&["doctor"]).text(), &["The rule `copy` failed", "The rule `echo` failed"]);

    gateway.reload_rules(&format!("{ENDPOINT}\nrules:\n{}", rules("mended")));
    deliver(&gateway, &body);
    assert_eq!(deliver(&gateway, &body)["duplicate"], true);
    assert_eq!(sent(&gateway), ["1 mended", "2 mended", "3 told"]);
}

#[test]
fn a_rule_that_errs_with_no_other_work_refuses_the_request_and_passes_it_to_nobody() {
    let gateway = with_rules(&format!(
        "  - {{ id: own, match: {{ path: [in, github] }}, actions: [{}] }}\n  - {{ id: rest, actions: [{}] }}",
        send(1, "{{absent}}"),
        send(2, "rest")
    ));
    gateway.post("in", "{}").assert_status(400);
    assert_eq!(gateway.jobs().len(), 0);
}

#[test]
fn a_repeat_redoes_only_the_action_of_a_batch_that_died_and_dismisses_its_job() {
    let storm = "batch: { max: 1 }, dedupe: { key: k }";
    let gateway = with_rules(&format!(
        "  - {{ id: it, match: {{ path: in }}, {storm}, actions: [{}, {}] }}",
        send(1, "a"),
        send(2, "a")
    ));
    refuse_if(&gateway, |call| call.chat() == "2");
    for calls in 2..=4 {
        gateway.accept("in", "{}");
        gateway.mock.telegram.wait_for(calls);
        gateway.settle();
    }
    assert_eq!(sent(&gateway), ["1 a", "2 a", "2 a", "2 a"]);
    assert_eq!(gateway.jobs_in("failed").len(), 1);
    assert_has(gateway.jobs_in("cancelled")[0].error(), &["a repeat of its event has taken its place"]);
}
