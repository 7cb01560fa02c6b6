//! What was acknowledged gets done, whatever happens to the process or to the services it calls.

use std::collections::HashSet;
use std::time::Duration;

use super::new_gateway;
use crate::support::*;

const ASK: &str = "agent: { message: '{{text}}', channel: telegram, to: 7 }";

/// So that each reply shows which event it answers.
fn echo(call: &Call) -> Answer {
    Answer::says(call.fenced().trim().lines().last().unwrap())
}

#[test]
fn every_acknowledged_delivery_reaches_telegram_after_a_sigkill() {
    let mut gateway = new_gateway()
        .env("GITHUB_WEBHOOK_SECRET", GITHUB_SECRET)
        .rules(
            "
            endpoints: { github: { verify: { scheme: github, secret: '${GITHUB_WEBHOOK_SECRET}' } } }
            rules: [{ match: { path: github }, actions: [agent: { message: '{{text}}', channel: telegram, to: 7 }] }]",
        )
        .start();
    gateway.mock.model.answer_with(echo);
    gateway.mock.model.hold();
    let texts: Vec<_> = (10..30).map(|n| format!("push {n}")).collect();
    for text in &texts {
        gateway.send(&github_delivery("push", text, json!({ "text": text }))).assert_status(200);
    }
    gateway.mock.model.wait_for(1);
    gateway.kill();
    assert_eq!(gateway.mock.telegram.count(), 0);

    gateway.mock.model.release();
    gateway.launch();
    gateway.mock.telegram.wait_for(texts.len());
    gateway.settle();
    assert_eq!(sorted(gateway.mock.telegram.texts()), texts);
}

#[test]
fn a_backlog_of_500_survives_a_sigkill_and_never_exceeds_its_concurrency() {
    let mut gateway = new_gateway()
        .rules("rules: [{ match: { path: in }, concurrency: 2, actions: [http: { url: '<mock>/{{n}}' }] }]")
        .start();
    let sink = gateway.mock.sink.clone();
    sink.always(Answer::ok().after(Duration::from_millis(2)));
    sink.hold_after(100);
    for n in 0..500 {
        gateway.accept("in", json!({ "n": n }));
    }
    sink.wait_for(102);
    gateway.kill();
    until("the cut-off calls to end", || sink.in_flight() == 0);

    sink.release();
    gateway.launch();
    sink.wait_for(502);
    gateway.settle();
    assert_eq!(sink.calls().into_iter().map(|call| call.target).collect::<HashSet<_>>().len(), 500);
    assert_eq!((sink.count(), sink.high_water()), (502, 2), "only the two calls in flight are repeated");
}

#[test]
fn one_chat_keeps_its_order_through_a_retry_and_a_crash_while_another_goes_on() {
    let mut gateway = new_gateway().action("send: { channel: telegram, to: '{{chat}}', text: '{{text}}' }").start();
    let telegram = gateway.mock.telegram.clone();
    telegram.answer_with(|call| if call.text() == "a" { Answer::error(502, "Bad Gateway") } else { Answer::ok() });
    for (chat, text) in [(1, "a"), (1, "b"), (1, "c"), (2, "elsewhere")] {
        gateway.accept("in", json!({ "chat": chat, "text": text }));
    }
    telegram.wait_for_text("elsewhere");
    telegram.wait_for(2);
    gateway.kill();

    telegram.always(Answer::ok());
    gateway.launch();
    gateway.settle();
    let mut texts = telegram.texts();
    texts.retain(|text| text != "elsewhere");
    assert!(texts.len() > 3, "`a` was never tried again: {texts:?}");
    texts.dedup();
    assert_eq!(texts, ["a", "b", "c"]);
}

#[test]
fn runs_that_share_a_session_key_take_turns_in_order() {
    let gateway = new_gateway()
        .action("agent: { message: '{{text}}', sessionKey: 'hook:one', channel: telegram, to: 7 }")
        .start();
    gateway.mock.model.answer_with(echo);
    gateway.mock.model.hold();
    let texts: Vec<_> = (0..8).map(|n| format!("turn {n}")).collect();
    for text in &texts {
        gateway.accept("in", json!({ "text": text }));
    }
    gateway.mock.model.release();
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), texts);
    assert_eq!(gateway.mock.model.high_water(), 1);
}

#[test]
fn a_dead_job_frees_its_lane() {
    let gateway = new_gateway().action("send: { channel: telegram, to: 7, text: '{{text}}' }").start();
    gateway.mock.telegram.script([Answer::error(400, "Bad Request: text is bad")]);
    gateway.accept("in", json!({ "text": "doomed" }));
    gateway.accept("in", json!({ "text": "next" }));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["doomed", "next"]);
    assert_eq!(gateway.jobs_in("failed").len(), 1);
}

#[test]
fn a_reply_is_paid_for_once_though_the_chat_is_down_and_the_gateway_crashes() {
    let mut gateway = new_gateway().action(ASK).start();
    gateway.mock.telegram.always(Answer::error(502, "Bad Gateway"));
    gateway.accept("in", json!({ "text": "hello" }));
    gateway.mock.telegram.wait_for(1);
    gateway.kill();

    gateway.mock.telegram.always(Answer::ok());
    gateway.launch();
    assert_eq!(gateway.mock.telegram.wait_for(2)[1].text(), Mock::REPLY);
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 1);
}

#[test]
fn slow_agent_turns_fill_their_own_slots_and_never_starve_a_send() {
    let gateway = new_gateway()
        .rules(
            "
            settings: { concurrency: { agent: 2 } }
            rules:
              - { match: { path: slow }, actions: [agent: { message: think, deliver: false }] }
              - { match: { path: quick }, actions: [send: { channel: telegram, to: 7, text: quick }] }",
        )
        .start();
    gateway.mock.model.hold();
    for _ in 0..6 {
        gateway.accept("slow", "{}");
    }
    gateway.mock.model.wait_for(2);
    gateway.accept("quick", "{}");
    assert_eq!(gateway.mock.telegram.first().text(), "quick");
    gateway.mock.model.release();
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.mock.model.high_water()), (6, 2));
}

/// Crashes the gateway while a program runs, and restarts it. Each run of the program adds a line to `runs`.
fn crash_during_exec(repeatable: bool) -> Gateway {
    let script = "echo run >> runs; while [ -e busy ]; do sleep 0.05; done";
    let mut gateway = new_gateway()
        .file("workspace/busy", "")
        .action(&format!("exec: {{ command: [sh, -c, '{script}'], repeatable: {repeatable} }}"))
        .start();
    gateway.accept("in", "{}");
    until("the program to start", || gateway.read("workspace/runs") == "run\n");
    gateway.kill();
    std::fs::remove_file(gateway.path("workspace/busy")).unwrap();
    gateway.launch();
    gateway.settle();
    gateway
}

#[test]
fn an_exec_cut_off_by_a_crash_ends_unknown_and_is_not_run_again() {
    let gateway = crash_during_exec(false);
    assert_eq!(gateway.wait_for_job("unknown").action, "exec");
    assert_eq!(gateway.read("workspace/runs"), "run\n");
}

#[test]
fn a_repeatable_exec_cut_off_by_a_crash_is_run_again() {
    let gateway = crash_during_exec(true);
    assert_eq!(gateway.wait_for_job("done").action, "exec");
    assert_eq!(gateway.read("workspace/runs"), "run\nrun\n");
}

/// Three requests pause until the config is mended; then each is answered once.
fn assert_backlog_waits_for(mut gateway: Gateway, logged: &str, mend: Value) {
    let texts = ["one", "three", "two"];
    for text in texts {
        gateway.accept("in", json!({ "text": text }));
    }
    gateway.wait_for_job("paused");
    gateway.wait_for_log(logged);
    assert_eq!((gateway.mock.telegram.count(), gateway.jobs_in("failed").len()), (0, 0));

    gateway.reload_config(mend);
    gateway.mock.telegram.wait_for(texts.len());
    gateway.settle();
    assert_eq!(sorted(gateway.mock.telegram.texts()), texts);
}

fn api_key(key: &str) -> Value {
    json!({ "models": { "providers": { "mock": { "apiKey": key } } } })
}

/// The model gives this answer to any key but `good`.
fn refusing_with(refusal: Answer) -> Gateway {
    let gateway = new_gateway().action(ASK);
    let answer =
        move |call: &Call| if call.header("authorization") == "Bearer good" { echo(call) } else { refusal.clone() };
    gateway.mock.model.answer_with(answer);
    gateway
}

#[test]
fn a_refused_key_pauses_the_backlog_until_it_is_replaced() {
    let gateway = refusing_with(Answer::error(401, "Incorrect API key provided")).start();
    assert_backlog_waits_for(gateway, "401", api_key("good"));
}

#[test]
fn spent_credit_pauses_the_backlog_until_the_key_is_replaced() {
    let error =
        json!({ "message": "You exceeded your quota", "type": "insufficient_quota", "code": "insufficient_quota" });
    let gateway = refusing_with(Answer::json(429, json!({ "error": error }))).start();
    assert_backlog_waits_for(gateway, "quota", api_key("good"));
}

#[test]
fn a_missing_key_pauses_the_backlog_until_it_is_set() {
    let gateway = refusing_with(Answer::error(401, "No key")).config(api_key("${UNSET_MODEL_KEY}")).start();
    assert_backlog_waits_for(gateway, "UNSET_MODEL_KEY", api_key("good"));
}

#[test]
fn with_no_model_configured_runs_wait_and_the_log_says_what_to_set() {
    let gateway = new_gateway().action(ASK).config(json!({ "agents": null })).start();
    gateway.mock.model.answer_with(echo);
    let mend = json!({ "agents": { "defaults": { "model": "mock/m1", "heartbeat": { "model": "mock/mh" } } } });
    assert_backlog_waits_for(gateway, "agents.defaults.model", mend);
}

#[test]
fn paused_jobs_resume_when_the_gateway_starts_with_the_key() {
    let mut gateway = new_gateway().action(ASK).config(api_key("${LATE_KEY}")).start();
    gateway.accept("in", json!({ "text": "hello" }));
    gateway.wait_for_job("paused");
    gateway.stop();
    let gateway = gateway.env("LATE_KEY", "late").start();
    assert_eq!(gateway.mock.telegram.first().text(), Mock::REPLY);
    assert_eq!(gateway.mock.model.first().header("authorization"), "Bearer late");
}

#[test]
fn sigterm_stops_taking_requests_and_lets_a_running_turn_finish() {
    let mut gateway = new_gateway().action(ASK).file("rules/settings.yaml", "settings: { drain: 5m }").start();
    gateway.mock.model.hold();
    gateway.accept("in", json!({ "text": "hello" }));
    gateway.mock.model.wait_for(1);
    gateway.terminate();
    until("it to stop being ready", || !gateway.try_send(&Request::get("/readyz")).is_ok_and(|it| it.status == 200));
    gateway.mock.model.release();
    assert_eq!(gateway.wait_for_exit().code(), Some(0));

    gateway.launch();
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), [Mock::REPLY]);
    assert_eq!(gateway.mock.model.count(), 1);
}

#[test]
fn a_turn_that_outlasts_the_drain_is_run_after_the_restart() {
    let mut gateway = new_gateway().action(ASK).file("rules/settings.yaml", "settings: { drain: 1s }").start();
    gateway.mock.model.hold();
    gateway.accept("in", json!({ "text": "hello" }));
    gateway.mock.model.wait_for(1);
    gateway.stop();

    gateway.mock.model.release();
    gateway.launch();
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), [Mock::REPLY]);
}

/// As when the gateway wakes from a freeze.
#[test]
fn a_job_whose_lease_looks_lapsed_is_not_taken_from_its_own_live_attempt() {
    let gateway = Gateway::on_sqlite().action("http: { url: '<mock>/out' }").start();
    gateway.sql("CREATE TABLE renewals (job INTEGER)");
    gateway.sql(
        "CREATE TRIGGER lapse AFTER UPDATE OF lease_until ON jobs BEGIN
         UPDATE jobs SET lease_until = 0 WHERE seq = new.seq; INSERT INTO renewals VALUES (new.seq); END",
    );
    gateway.mock.sink.hold();
    gateway.accept("in", "{}");
    until("three renewals", || gateway.sql("SELECT count(*) >= 4 FROM renewals") == "1");
    gateway.mock.sink.release();
    gateway.wait_for_job("done");
    assert_eq!((gateway.mock.sink.count(), &*gateway.sql("SELECT attempts FROM jobs")), (1, "1"));
}
