//! Trying flows against the real model, and against the history.

use crate::support::*;

fn rules(instructions: &str, last: &str) -> String {
    let verdict = format!(
        "{{ id: verdict, agent: {{ instructions: {instructions}, message: '{{{{@steps.page.title}}}}', output: {{ risk: [low, high], why: text }} }} }}"
    );
    let steps =
        ["{ id: page, http: { url: '<mock>/page', method: GET } }", &verdict, "http: { url: '<mock>/label' }", last];
    flow_rule("", &steps)
}

fn gateway(rules: &str) -> Gateway {
    let gateway = Gateway::on_sqlite().rules(rules);
    gateway.mock.sink.always(Answer::json(200, json!({ "title": "A page" })));
    gateway.mock.model.always(Answer::says(r#"{ "risk": "high", "why": "It drops a table." }"#));
    gateway
}

#[test]
fn a_live_dry_run_performs_only_what_reads() {
    let gateway = gateway(&rules("Judge.", &tell("Risk: {{@steps.verdict.risk}}")));
    let said = gateway.cli(&["rules", "test", "--path", "in", "--live"]).assert_code(0).stdout;
    assert_has(&said, &["Risk: high", "/label", "1 agent run (10 tokens in", "1 GET request"]);
    assert_eq!((gateway.mock.sink.count(), gateway.mock.sink.first().method), (1, "GET".into()));
    assert_has(&gateway.mock.model.first().fenced(), &["A page"]);
    assert_eq!(gateway.mock.telegram.count(), 0);
}

#[test]
fn a_live_dry_run_calls_no_model_that_has_tools() {
    let steps = ["{ id: said, agent: { message: x, tools: [exec] } }", &tell("{{@steps.said}}")];
    let gateway = gateway(&flow_rule("", &steps));
    assert_has(&gateway.cli(&["rules", "test", "--path", "in", "--live"]).text(), &["--result said=JSON"]);
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn live_tests_say_which_typed_answers_agree() {
    let test = |risk| {
        let results = format!("{{ page: {{ title: x }}, verdict: {{ risk: {risk}, why: Other words. }} }}");
        format!("  - {{ path: in, results: {results}, expect: {{ rules: [it] }} }}\n")
    };
    let gateway = gateway(&format!("{}tests:\n{}{}", rules("Judge.", &tell("x")), test("high"), test("low")));
    gateway.cli(&["rules", "test"]).assert_code(0);
    let said = gateway.cli(&["rules", "test", "--live"]).assert_code(1).stdout;
    assert_has(&said, &["1 of 2 typed answers agree", "the model's verdict.risk", "1 passed, 1 failed"]);
    assert_eq!((gateway.mock.model.count(), gateway.mock.sink.count()), (2, 0));
}

#[test]
fn a_backtest_reuses_the_results_of_steps_that_render_as_they_did() {
    let gateway = gateway(&rules("Judge.", &tell("x"))).start();
    for n in 0..3 {
        gateway.start_flow(json!({ "n": n }));
    }
    gateway.wait_for_flows("done", 3);
    let backtest = |instructions| {
        let more = r#"{ when: 'steps.verdict.risk == "high"', agent: { message: More. } }"#;
        gateway.write("trial/rules.yaml", &rules(instructions, more));
        let trial = gateway.home().join(".openclaw/trial");
        let report =
            gateway.cli(&["rules", "backtest", "--json", "--rules", trial.to_str().unwrap()]).assert_code(0).json();
        let runs = |side: &str| report["rules"][0][side]["runs"].as_u64().unwrap();
        (runs("before"), runs("after"), report["flowsNotJudged"].as_u64().unwrap())
    };
    assert_eq!(backtest("Judge."), (3, 6, 0));
    assert_eq!(backtest("Judge harder."), (3, 3, 3));
    assert_eq!(gateway.mock.model.count(), 3);
}

#[test]
fn a_test_gets_the_status_that_a_sender_would() {
    let steps =
        ["{ id: call, http: { url: '<mock>/' } }", "wait: '{{delay}}'", "respond: { status: 201, timeout: 5s }"];
    let tests = [
        "payload: { delay: 1s }, expect: { status: 201 }",
        "payload: { delay: 9s }, expect: { status: 202 }",
        "errors: { call: refused }, expect: { status: 502 }",
        "payload: { delay: 1s }, events: [{ expect: { status: 201 } }, { expect: { status: 409 } }]",
    ];
    let tests = String::from_iter(tests.map(|test| format!("  - {{ path: in, {test} }}\n")));
    let gateway = gateway(&format!("{}tests:\n{tests}", flow_rule("singleton: {},", &steps)));
    assert_has(&gateway.cli(&["rules", "test"]).text(), &["4 passed, 0 failed"]);
    let said = gateway.cli(&["rules", "test", "--path", "in"]).text();
    assert_lacks(&said, &["duplicate"]);
}
