//! `openclaw jobs`, a job's ends, and the events that follow them.

use super::new_gateway;
use crate::support::*;

const CALL: &str = "http: { url: '<mock>/{{n}}' }";

/// Posts a request whose job the sink refuses for good.
fn fail_one(gateway: &Gateway, n: u32) -> String {
    gateway.mock.sink.script([Answer::error(404, "no such thing")]);
    let id = gateway.accept("in", json!({ "n": n })).run_id();
    gateway.settle();
    id
}

#[test]
fn list_and_show_tell_what_became_of_each_job_with_or_without_a_gateway() {
    let mut gateway = new_gateway().action(CALL).start();
    let failed = fail_one(&gateway, 1);
    let done = gateway.accept("in", json!({ "n": 2 })).run_id();
    gateway.settle();
    let check = |gateway: &Gateway| {
        let job = gateway.wait_for_job("failed");
        assert_eq!((&*job.id, &*job.rule, &*job.action, job.attempts), (&*failed, "it", "http", 1));
        assert_has(job.error(), &["404"]);

        let listed = gateway.cli(&["jobs", "list", "--state", "done", "--rule", "it", "--json"]).assert_code(0).stdout;
        assert_has(&listed, &[&done]);
        assert_lacks(&listed, &[&failed]);
        assert_has(&gateway.cli(&["jobs", "list"]).assert_code(0).stdout, &["failed", "http", "404"]);
        assert_has(
            &gateway.cli(&["jobs", "show", &failed]).assert_code(0).stdout,
            &["failed", "404", &gateway.mock.url],
        );
        assert_eq!(gateway.cli(&["jobs", "show", &done, "--json"]).assert_code(0).json()["state"], "done");
    };
    check(&gateway);
    gateway.stop();
    check(&gateway);
}

#[test]
fn a_new_installation_lists_no_jobs() {
    assert_eq!(new_gateway().cli(&["jobs", "list", "--json"]).assert_code(0).json(), json!([]));
}

#[test]
fn an_unknown_id_or_state_is_an_error_that_names_it() {
    let gateway = new_gateway().start();
    for verb in ["show", "retry", "cancel"] {
        assert_has(&gateway.cli(&["jobs", verb, "nonesuch"]).assert_failure().text(), &["nonesuch"]);
    }
    assert_has(&gateway.cli(&["jobs", "list", "--state", "faild"]).assert_failure().text(), &["failed"]);
}

#[test]
fn a_running_gateway_picks_up_a_retried_job_and_no_other() {
    let gateway = new_gateway().action(CALL).start();
    let (first, second) = (fail_one(&gateway, 1), fail_one(&gateway, 2));
    gateway.cli(&["jobs", "retry", &first]).assert_code(0);
    assert_eq!(gateway.wait_for_job("done").id, first);
    assert_eq!(gateway.wait_for_job("failed").id, second);
    assert_eq!(gateway.mock.sink.count(), 3);
}

#[test]
fn retry_all_revives_only_dead_jobs_for_the_next_start() {
    let mut gateway = new_gateway().action(CALL).start();
    fail_one(&gateway, 1);
    fail_one(&gateway, 2);
    gateway.accept("in", json!({ "n": 3 }));
    gateway.settle();
    gateway.stop();
    gateway.cli(&["jobs", "retry", "--all"]).assert_code(0);
    gateway.launch();
    gateway.settle();
    assert_eq!(sorted(gateway.mock.sink.calls().into_iter().map(|call| call.target)), ["/1", "/1", "/2", "/2", "/3"]);
    assert_eq!(gateway.jobs_in("done").len(), 3);
}

#[test]
fn a_cancelled_job_never_runs_and_those_behind_it_do() {
    let gateway = new_gateway().action("send: { channel: telegram, to: 7, text: '{{text}}' }").start();
    gateway.mock.telegram.hold();
    let ids = ["a", "b", "c"].map(|text| gateway.accept("in", json!({ "text": text })).run_id());
    gateway.cli(&["jobs", "cancel", &ids[1]]).assert_code(0);
    gateway.mock.telegram.release();
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["a", "c"]);
    assert_eq!(gateway.wait_for_job("cancelled").id, ids[1]);
}

#[test]
fn a_job_is_tried_as_often_as_its_rule_says() {
    for (retry, attempts) in [("false", 1), ("{ attempts: 2 }", 2)] {
        let rules = format!("rules: [{{ match: {{ path: in }}, retry: {retry}, actions: [{CALL}] }}]");
        let gateway = new_gateway().rules(&rules).start();
        gateway.mock.sink.always(Answer::error(503, "busy"));
        gateway.accept("in", json!({ "n": 1 }));
        assert_eq!(gateway.wait_for_job("failed").attempts, attempts);
        assert_eq!(gateway.mock.sink.count(), attempts as usize);
    }
}

const ALARM: &str = "
    rules:
      - id: alarm
        match: { event: 'job:failed' }
        actions:
          - send: { channel: telegram, to: 7, text: '{{rule}} {{action}} {{attempts}} {{cause.n}} {{id}}: {{error}}' }";

#[test]
fn a_dead_job_emits_job_failed_with_its_cause() {
    let gateway = new_gateway().action(CALL).file("rules/alarm.yaml", ALARM).start();
    let id = fail_one(&gateway, 41);
    assert_has(gateway.mock.telegram.first().text(), &[&format!("it http 1 41 {id}: "), "404"]);
}

#[test]
fn a_job_past_its_max_age_expires_and_emits_job_failed() {
    let gateway = new_gateway()
        .rules(&format!("rules: [{{ id: stale, match: {{ path: in }}, maxAge: 1s, actions: [{CALL}] }}]"))
        .file("rules/alarm.yaml", ALARM)
        .start();
    gateway.mock.sink.always(Answer::error(503, "busy"));
    gateway.accept("in", json!({ "n": 1 }));
    assert_eq!(gateway.wait_for_job("expired").rule, "stale");
    assert_has(gateway.mock.telegram.first().text(), &["stale http"]);
}

#[test]
fn an_alarm_that_fails_does_not_set_itself_off() {
    let gateway = new_gateway().action(CALL).file("rules/alarm.yaml", ALARM).start();
    gateway.mock.telegram.always(Answer::error(400, "Bad Request: chat not found"));
    fail_one(&gateway, 1);
    assert_eq!(sorted(gateway.jobs_in("failed").into_iter().map(|job| job.rule)), ["alarm", "it"]);
}

#[test]
fn job_done_hands_the_output_to_a_follow_up() {
    let gateway = new_gateway()
        .rules(
            "
            rules:
              - { id: ask, match: { path: in }, actions: [agent: { message: '{{question}}', deliver: false }] }
              - match: { event: 'job:done', payload: { rule: ask } }
                actions: [http: { url: '<mock>/answers', json: { q: '{{cause.question}}', a: '{{output}}' } }]",
        )
        .start();
    gateway.accept("in", json!({ "question": "Well?" }));
    assert_eq!(gateway.mock.sink.first().json, json!({ "q": "Well?", "a": Mock::REPLY }));
}

#[test]
fn rules_that_follow_each_others_jobs_come_to_an_end() {
    let gateway = new_gateway()
        .rules(
            "
            rules:
              - { id: start, match: { path: in }, actions: [http: { url: '<mock>/start' }] }
              - { id: ping, match: { event: 'job:done' }, actions: [http: { url: '<mock>/ping' }] }
              - { id: pong, match: { event: 'job:done' }, actions: [http: { url: '<mock>/pong' }] }",
        )
        .start();
    gateway.accept("in", "{}");
    gateway.settle();
    let targets = sorted(gateway.mock.sink.calls().into_iter().map(|call| call.target));
    assert_eq!(targets, ["/ping", "/ping", "/pong", "/pong", "/start"]);
}

#[test]
fn a_job_that_fails_for_the_last_of_many_emitted_events_shows_in_the_history() {
    let rules = "rules:
  - { match: { path: in }, forEach: items, actions: [emit: { event: 'custom:item', payload: { n: '{{items[0]}}' } }] }
  - { match: { event: 'custom:item' }, actions: [http: { url: '<mock>/{{n}}' }] }";
    let gateway = new_gateway().rules(rules).start();
    gateway.mock.sink.answer_with(|call| Answer::json(if call.target == "/229" { 404 } else { 200 }, json!({})));
    gateway.accept("in", json!({ "items": Vec::from_iter(0..230) }));
    gateway.wait_for_job("failed");
    assert_eq!(gateway.cli(&["events", "list", "--json", "--path", "in"]).json()[0]["ending"], "failed");
}
