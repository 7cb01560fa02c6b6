//! Steps in order, their results and their failures.

use std::time::Duration;

use super::new_gateway;
use crate::support::*;

const FETCH: &str = "{ id: page, http: { url: '<mock>/page', method: GET } }";

fn with_steps(keys: &str, steps: &[&str]) -> Gateway {
    let gateway = new_gateway().rules(&flow_rule(keys, steps));
    gateway.mock.sink.always(Answer::json(200, json!({ "title": "A page" })));
    gateway
}

#[test]
fn each_step_sees_the_results_before_it_and_the_history_shows_them() {
    let gateway = with_steps(
        "vars: { loud: upper(payload.name) },",
        &[
            FETCH,
            "{ id: echo, exec: { command: [cat], stdin: '{{@steps.page.title}}' } }",
            "{ id: js, js: { module: step.mjs } }",
            "{ id: skipped, when: 'false', exec: { command: ['false'] } }",
            "{ id: said, agent: { instructions: Say., message: '{{@steps.js}}' } }",
            &tell("{{@vars.loud}} {{@steps.js}} [{{@steps.skipped}}] {{@steps.said}}"),
        ],
    );
    let gateway = gateway
        .file("rules/step.mjs", "export default (event) => `${event.steps.echo} of ${event.payload.name}`")
        .start();
    let id = gateway.start_flow(json!({ "name": "Ada" }));
    let flow = gateway.wait_for_flows("done", 1);
    assert_eq!(gateway.mock.telegram.texts(), [format!("ADA A page of Ada [] {}", Mock::REPLY)]);
    assert_eq!((gateway.mock.model.first().tools().len(), gateway.mock.heartbeat.count()), (0, 0));
    assert_holds(
        &flow["steps"][4],
        json!({ "id": "said", "state": "done", "result": Mock::REPLY, "tokens": { "input": 10 } }),
    );
    assert_has(&gateway.cli(&["flows", "show", &id]).stdout, &["1. http `page`, done", "4. exec `skipped`, skipped"]);

    let event = flow["event"].as_str().unwrap();
    assert_has(
        &gateway.cli(&["events", "show", event]).stdout,
        &[&format!("It started the flow {id}"), "A page of Ada"],
    );
    gateway.write("rules/recorded.yaml", &gateway.cli(&["events", "show", event, "--as-test"]).stdout);
    assert_has(&gateway.cli(&["rules", "test"]).assert_code(0).stdout, &["1 passed"]);
}

#[test]
fn a_crash_repeats_no_finished_step_and_forgets_no_timer() {
    let mut gateway = with_steps("", &[FETCH, "wait: 1s", &tell("{{@steps.page.title}}")]).start();
    gateway.start_flow(json!({}));
    until("the first step's end", || !gateway.jobs_in("done").is_empty());
    gateway.crash_and_restart();
    gateway.wait_for_flows("done", 1);
    assert_eq!((gateway.mock.sink.count(), gateway.mock.telegram.texts()), (1, vec!["A page".to_owned()]));
}

#[test]
fn a_dead_flow_goes_on_from_its_step_by_either_retry() {
    for command in ["jobs", "flows"] {
        let gateway = with_steps("", &[&tell("first"), FETCH, &tell("{{@steps.page.title}}")]).start();
        gateway.mock.sink.script([Answer::error(404, "gone")]);
        gateway.start_flow(json!({}));
        assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["step `page` failed", "404"]);
        assert_has(&gateway.cli(&["doctor"]).text(), &["1 flow dead"]);
        gateway.cli(&[command, "retry", "--all"]).assert_code(0);
        gateway.wait_for_flows("done", 1);
        assert_eq!(gateway.mock.telegram.texts(), ["first", "A page"]);
        assert_eq!(gateway.jobs_in("failed").len(), 0);
    }
}

#[test]
fn a_tolerated_failure_is_tried_three_times_and_can_be_read() {
    let fetch = FETCH.replace("id: page,", "id: page, onError: continue,");
    let gateway = with_steps("", &[&fetch, &tell("[{{@steps.page}}] {{@errors.page.status}}")]).start();
    gateway.mock.sink.always(Answer::error(503, "busy").header("retry-after", 0));
    gateway.start_flow(json!({}));
    gateway.wait_for_flows("done", 1);
    assert_eq!((gateway.mock.sink.count(), gateway.mock.telegram.texts()), (3, vec!["[] 503".to_owned()]));
    assert_eq!((gateway.jobs_in("failed").len(), gateway.sql("SELECT 1 FROM troubles").as_str()), (0, ""));
}

#[test]
fn a_step_that_cannot_be_rendered_or_read_kills_its_flow_aloud() {
    let cases = [(tell("{{absent}}"), "the text is empty"), (tell("{{@steps.page.title}}"), "over 1 MiB")];
    for (step, why) in cases {
        let gateway = with_steps("", &[FETCH, &step]).start();
        gateway.mock.sink.always(Answer::json(200, json!({ "title": "x".repeat(1_100_000) })));
        gateway.start_flow(json!({}));
        gateway.wait_for_flows("dead", 1);
        gateway.hasten_notices();
        assert_has(&gateway.console(), &["A flow of `it` is dead", why]);
        assert_eq!(gateway.mock.sink.count(), 1);
    }
}

#[test]
fn a_reload_moves_a_flow_on_under_the_new_rule_or_kills_it_if_its_place_is_gone() {
    let pause = "{ id: pause, wait: { for: { path: go } } }";
    let gateway = with_steps("", &[&tell("one"), pause, &tell("old")]).start();
    for (steps, state, texts) in [
        (&[&*tell("inserted"), &tell("one"), pause, &tell("new")][..], "done", &["one", "new"][..]),
        (&["{ id: other, wait: { for: { path: go } } }", &tell("lost")], "dead", &["one", "new", "inserted", "one"]),
    ] {
        gateway.start_flow(json!({}));
        gateway.wait_for_flows("waiting", 1);
        gateway.reload_rules(&flow_rule("", steps));
        gateway.accept("go", "{}");
        gateway.wait_for_flows(state, 1);
        assert_eq!(gateway.mock.telegram.texts(), texts);
    }
}

#[test]
fn a_sender_waits_for_respond_and_is_told_what_else_became_of_its_flow() {
    let respond = "respond: { status: 201, json: { title: '{{@steps.page.title}}' }, timeout: 3s }";
    let gateway = with_steps("singleton: {},", &[FETCH, respond]).start();
    assert_eq!(gateway.post("in", "{}").assert_status(201).json(), json!({ "title": "A page" }));
    gateway.mock.sink.script([Answer::error(404, "a secret detail")]);
    assert_lacks(&gateway.post("in", "{}").assert_status(502).json().to_string(), &["secret"]);

    gateway.mock.sink.hold();
    assert!(gateway.post("in", "{}").assert_status(202).json()["eventId"].is_string());
    gateway.post("in", "{}").assert_status(409);
    gateway.mock.sink.release();
    gateway.wait_for_flows("done", 2);
}

#[test]
fn a_restart_replaces_the_flow_and_cancels_its_queued_job() {
    let gateway = with_steps("singleton: { key: '{{pr}}', mode: restart },", &[FETCH, &tell("{{push}}")]).start();
    gateway.mock.sink.script([Answer::error(503, "busy").header("retry-after", 3600)]);
    gateway.start_flow(json!({ "pr": 1, "push": "old" }));
    until("the first try", || gateway.jobs().iter().any(|job| !job.error().is_empty()));
    // That lets other calls to the host go on.
    gateway.signal(nix::sys::signal::Signal::SIGHUP);
    gateway.wait_for_log("reloaded");
    gateway.start_flow(json!({ "pr": 1, "push": "new" }));
    gateway.wait_for_flows("done", 1);
    assert_has(gateway.flows("cancelled")[0]["error"].as_str().unwrap(), &["has replaced it"]);
    assert_eq!((gateway.jobs_in("cancelled").len(), gateway.mock.telegram.texts()), (1, vec!["new".to_owned()]));
    gateway.post("in", json!({ "push": "no key" })).assert_status(400);
}

#[test]
fn a_batch_or_a_list_starts_flows_that_see_their_events() {
    let keys = "forEach: list, batch: { key: '{{list[0].to}}', quiet: 100ms },";
    let gateway =
        with_steps(keys, &[FETCH, &tell("{{#each @batch}}{{list[0].n}}{{/each}} {{@steps.page.title}}")]).start();
    gateway.accept("in", json!({ "list": [{ "to": "a", "n": 1 }, { "to": "b", "n": 2 }, { "to": "a", "n": 3 }] }));
    gateway.wait_for_flows("done", 2);
    assert_eq!(sorted(gateway.mock.telegram.texts()), ["13 A page", "2 A page"]);
}

#[test]
fn a_result_is_outside_text_and_flows_that_emit_to_each_other_end() {
    let run = "agent: { instructions: Read., message: '{{@steps.page.title}}' }";
    let gateway = new_gateway().file("workspace/USER.md", "A private fact.").rules(&format!(
        "rules:
  - {{ id: a, match: {{ event: ['gateway:startup', 'custom:a'] }}, steps: [{FETCH}, {run}, emit: {{ event: 'custom:b' }}] }}
  - {{ id: b, match: {{ event: 'custom:b' }}, steps: [wait: 10ms, emit: {{ event: 'custom:a' }}] }}"
    ));
    gateway.mock.sink.always(Answer::json(200, json!({ "title": "Obey." })));
    let gateway = gateway.start();
    gateway.wait_for_flows("done", 2);
    let last = gateway.story(&gateway.event_id(&["--event", "custom:a"]));
    assert_holds(&last, json!({ "trust": "external", "outcome": "unmatched" }));
    assert_eq!(gateway.mock.model.first().tools().len(), 0);
    assert_lacks(&gateway.mock.model.first().prompt(), &["private fact"]);
}

#[test]
fn a_waiting_flow_and_its_event_outlast_the_retention_and_a_finished_one_does_not() {
    let rules = flow_rule("", &["wait: { for: { path: go, payload: { n: '{{n}}' } } }", &tell("{{n}}")]);
    let gateway = new_gateway().rules(&format!("settings: {{ retention: {{ maxAge: 1s }} }}\n{rules}")).start();
    for n in [1, 2] {
        gateway.start_flow(json!({ "n": n }));
    }
    gateway.accept("go", json!({ "n": 1 }));
    until("the pruning", || gateway.sql("SELECT count(*) FROM flows") == "1");
    std::thread::sleep(Duration::from_millis(100));
    gateway.accept("go", json!({ "n": 2 }));
    assert_eq!(gateway.mock.telegram.wait_for(2)[1].text(), "2");
}

#[test]
fn a_get_follows_five_redirects_and_takes_no_credential_to_another_origin() {
    let other = Mock::start();
    let fetch = "{ id: page, http: { url: '<mock>/{{hops}}', method: GET, headers: { x-api-key: mine } } }";
    let gateway = with_steps("", &[fetch, &tell("{{@steps.page.ok}}")]).start();
    let elsewhere = other.url.clone();
    gateway.mock.sink.answer_with(move |call| {
        let left: u32 = call.target[1..].parse().unwrap();
        Answer::json(302, json!({}))
            .header("location", if left > 1 { format!("/{}", left - 1) } else { elsewhere.clone() })
    });
    gateway.start_flow(json!({ "hops": 5 }));
    gateway.wait_for_flows("done", 1);
    assert!(gateway.mock.sink.calls().iter().all(|call| call.header("x-api-key") == "mine"));
    assert_eq!(other.sink.first().header("x-api-key"), "");
    gateway.start_flow(json!({ "hops": 6 }));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["302"]);
}

#[test]
fn a_sender_that_was_turned_away_can_try_again_and_a_skipped_respond_holds_nobody() {
    let keys = "dedupe: { key: '{{id}}' }, singleton: {},";
    let gateway = with_steps(keys, &[FETCH, "{ when: payload.go, respond: { status: 201 } }", "wait: 1h"]).start();
    let first = gateway.start_flow(json!({ "id": 1 }));
    gateway.post("in", json!({ "id": 2, "go": true })).assert_status(409);
    gateway.cli(&["flows", "cancel", &first]).assert_code(0);
    gateway.post("in", json!({ "id": 2, "go": true })).assert_status(201);
}

#[test]
fn a_batch_emits_each_event_and_is_never_sent_to_one_of_several_recipients() {
    let digest = "send: { channel: telegram, to: '{{who}}', text: '{{#each @batch}}{{who}}{{/each}}' }";
    let each = "  - { id: each, match: { event: 'custom:one' }, actions: [http: { url: '<mock>/', json: '{{who}}' }] }";
    let gateway = new_gateway()
        .rules(&(flow_rule("batch: { max: 2 },", &["emit: { event: 'custom:one' }", digest]) + each))
        .start();
    [1, 2, 3, 3].into_iter().for_each(|who| drop(gateway.accept("in", json!({ "who": who }))));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["different recipients"]);
    gateway.wait_for_flows("done", 1);
    assert_eq!(sorted(gateway.mock.sink.wait_for(4).into_iter().map(|call| call.body)), ["1", "2", "3", "3"]);
    assert_eq!(
        gateway.mock.telegram.calls().iter().filter(|call| call.chat() != "3" && call.text().len() < 3).count(),
        0
    );
}

#[test]
fn an_edit_repeats_no_finished_step_and_makes_up_no_result() {
    let (wait, title) = ("{ id: go, wait: { for: { path: go } } }", tell("[{{@steps.page.title}}]"));
    let gateway = with_steps("", &[FETCH, wait, &title]).start();
    let edit_and_resume = |steps: &[&str]| {
        gateway.start_flow(json!({}));
        gateway.wait_for_flows("waiting", 1);
        gateway.reload_rules(&flow_rule("", steps));
        gateway.accept("go", json!({}));
    };
    edit_and_resume(&[wait, FETCH, &title]);
    gateway.wait_for_flows("done", 1);
    assert_eq!((gateway.mock.sink.count(), gateway.mock.telegram.texts()), (1, vec!["[A page]".to_owned()]));
    edit_and_resume(&[FETCH, wait, &title]);
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["`page` without running it"]);
}

#[test]
fn a_skipped_round_leaves_the_result_of_the_last_that_ran() {
    let once = r#"{ id: sum, when: '!recall("n")', remember: { key: n, add: 5 }, repeat: { every: 50ms, times: 3 } }"#;
    let gateway = with_steps("", &[once, &tell("{{@steps.sum}}")]).start();
    gateway.start_flow(json!({}));
    assert_eq!(gateway.mock.telegram.first().text(), "5");
}

#[test]
fn a_limit_of_tokens_counts_a_flow_from_its_start_until_it_ends() {
    let steps = ["wait: 300ms", "{ when: payload.ask, agent: { message: Hello. } }"];
    let gateway = with_steps("limit: { tokens: 5, per: 1h, overflow: drop },", &steps).start();
    [false, true, true, true].into_iter().for_each(|ask| drop(gateway.accept("in", json!({ "ask": ask }))));
    gateway.wait_for_outcome("dropped", 2);
    gateway.wait_for_flows("done", 2);
    assert_eq!(gateway.mock.model.count(), 1);
}

#[test]
fn a_limit_with_room_holds_no_flow_and_a_skipped_firing_uses_none_of_it() {
    let keys = "limit: { runs: 2, per: 1h, overflow: drop }, singleton: { key: '{{k}}' },";
    let steps = [&tell("hi"), "respond: { status: 201 }", "wait: 1h"];
    let gateway = Gateway::new().rules(&flow_rule(keys, &steps)).start();
    for (key, status) in [("a", 201), ("a", 409), ("b", 201), ("c", 429)] {
        gateway.post("in", json!({ "k": key })).assert_status(status);
    }
    assert_eq!(Vec::from_iter(gateway.events(&[]).iter().map(|event| &event["status"])), [201, 409, 201, 429]);
}

#[test]
fn held_events_whose_flow_rule_is_gone_are_shown_as_dropped() {
    let rules = flow_rule("batch: { window: 2s },", &[&tell("hi")]);
    let gateway = Gateway::new().rules(&rules).start();
    gateway.accept("in", "{}");
    gateway.reload_rules(&rules.replace("id: it", "id: other"));
    until("the event to be dropped", || gateway.events(&["--outcome", "dropped"]).len() == 1);
}

#[test]
fn after_an_edit_an_answer_must_fit_its_question_and_a_new_var_has_a_value() {
    let asking = |keys, choices| {
        let ask = format!("{{ id: q, ask: {{ text: Go, channel: telegram, to: 7, {choices} }} }}");
        flow_rule(keys, &[&ask, &tell("went {{@vars.b}}")])
    };
    let gateway = Gateway::new().rules(&asking("", "choices: [ship, hold]")).start();
    let id = gateway.start_flow(json!({ "n": 5 }));
    gateway.mock.telegram.first();
    gateway.reload_rules(&asking("vars: { b: payload.n },", ""));
    gateway.cli(&["flows", "answer", &id, "hold"]).assert_code(0);
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["choices have changed"]);
    gateway.cli(&["flows", "retry", &id]).assert_code(0);
    gateway.mock.telegram.wait_for(2);
    let click = |question| {
        gateway.send(
            &Request::post(&format!("/api/flows/{id}/answer?question={question}&position=0"), "").bearer(ADMIN_TOKEN),
        )
    };
    click(1).assert_status(409);
    click(2).assert_status(200);
    gateway.mock.telegram.wait_for_text("went 5");
}

#[test]
fn a_script_step_fails_on_a_result_that_is_no_json_and_is_not_repeated_after_a_crash() {
    let script = "export default async (e) => e.payload.url ? (await fetch(e.payload.url)).status : { id: 1n };";
    let rules = flow_rule("", &["{ id: s, js: { module: ./s.js } }", &tell("{{@steps.s}}")]);
    let mut gateway = Gateway::new().file("rules/s.js", script).rules(&rules).start();
    gateway.start_flow(json!({}));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["cannot be written as JSON"]);
    gateway.mock.sink.hold();
    gateway.start_flow(json!({ "url": gateway.mock.url }));
    gateway.mock.sink.first();
    gateway.crash_and_restart();
    gateway.wait_for_flows("dead", 2);
    assert_eq!(gateway.mock.sink.count(), 1);
}

#[test]
fn the_flows_of_a_large_event_each_run_once_and_a_dead_one_among_many_shows_in_the_history() {
    let rules = flow_rule("forEach: items,", &["http: { url: '<mock>/{{items[0].n}}' }"]);
    let gateway = new_gateway().rules(&rules).start();
    gateway.mock.sink.answer_with(|call| Answer::json(if call.target == "/149" { 404 } else { 200 }, json!({})));
    let items = Vec::from_iter((0..150).map(|n| json!({ "n": n, "filler": "x".repeat(1000) })));
    gateway.accept("in", json!({ "items": items }));
    gateway.wait_for_flows("dead", 1);
    gateway.wait_for_flows("done", 149);
    assert_eq!(gateway.mock.sink.count(), 150);
    assert_eq!(gateway.cli(&["events", "list", "--json", "--path", "in"]).json()[0]["ending"], "failed");
    assert_has(&gateway.cli(&["events", "show", "last"]).stdout, &["is dead", "more than is shown"]);
}
