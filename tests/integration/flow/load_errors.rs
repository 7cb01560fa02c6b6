//! A mistake in a flow is found at load, and a dry run says what it lacks.

use crate::support::*;

const VERDICT: &str = "{ id: verdict, agent: { message: x, output: { risk: [low, high], sure: ['yes', 'no'] } } }";

#[test]
fn each_mistake_is_named() {
    let after = |step: &str| flow_rule("", &[VERDICT, step]);
    let when = |when: &str| after(&format!("{{ when: '{when}', {} }}", tell("x")));
    let cases = [
        (after(&tell("{{@steps.verdikt.risk}}")), "did you mean `verdict`?"),
        (after(&tell("{{@steps.verdict.rsk}}")), "did you mean `risk`?"),
        (after(&tell("{{@errors.verdict.mesage}}")), "did you mean `message`?"),
        (after(&tell(r#"{{#if (eq @steps.verdict.risk "hihg")}}x{{/if}}"#)), "did you mean `high`?"),
        (after(&tell("{{#if @steps.verdict.sure}}x{{/if}}")), "counts as true"),
        (when(r#"steps.verdict.risk != "medium""#), "is never \"medium\""),
        (when("payload.a && !steps.verdict.sure"), "counts as true"),
        (flow_rule("", &[&tell("{{@steps.verdict}}"), VERDICT]), "has no result yet"),
        (when("steps.verdict.sure == true"), "is a text"),
        (flow_rule("", &["{ id: q, ask: Go? }", r#"{ when: 'steps.q == "yes"', wait: 1s }"#]), "`true` or `false`"),
        (after("remember: { key: a, value: 'Bearer ${TOKEN}' }"), "in clear"),
        (after("wait: { until: '0700' }"), "is not a time"),
        (after(VERDICT), "two steps have the id"),
        (after("agent: { instructions: '{{@steps.verdict.risk}}' }"), "may hold nothing from the event"),
        (flow_rule("", &["{ id: ls, exec: { command: [ls] } }", &tell("{{@steps.ls.files}}")]), "`fromJson`"),
        (after("wait: soon"), "is not a period"),
        (after("wait: { until: never }"), "is not a time"),
        (after("wait: { for: { path: ci, payload: { sha: { prefix: '{{sha}}' } } } }"), "whole value"),
        (after("wait: { for: { event: before_tool_call } }"), "cannot wait for"),
        (after("remember: { key: '{{id}}', value: 1 }"), "any key of the memory"),
        (after("{ onErorr: continue, wait: 1s }"), "did you mean `onError`?"),
        (flow_rule("", &["wait: 1s"; 101]), "from 1 to 100 steps"),
        (flow_rule("actions: [wake: { text: x }],", &["wait: 1s"]), "not both"),
        ("rules: [{ match: { path: in }, steps: [wait: 1s] }]".into(), "needs an `id`"),
        ("rules: [{ id: it, match: { event: before_tool_call }, steps: [wait: 1s] }]".into(), "cannot have `steps`"),
        ("rules: [{ id: it, actions: [wait: 1s] }]".into(), "only in a rule with `steps`"),
        ("rules: [{ id: it, singleton: {}, actions: [] }]".into(), "only in a rule with `steps`"),
    ];
    check_each(
        &cases,
        |(_, wanted)| wanted.to_string(),
        |(rules, wanted)| {
            assert_has(
                &Gateway::on_sqlite().rules(rules).cli(&["rules", "check"]).assert_failure().text(),
                &[wanted, "test.yaml:"],
            )
        },
    );
}

#[test]
fn a_dry_run_stops_at_the_first_result_that_it_needs() {
    let gateway =
        Gateway::on_sqlite().rules(&flow_rule("", &[VERDICT, "wait: 1d", &tell("Risk: {{@steps.verdict.risk}}")]));
    let run = |more: &[&str]| gateway.cli(&[&["rules", "test", "--path", "in"], more].concat()).text();
    assert_has(&run(&[]), &["--result verdict=JSON"]);
    assert_lacks(&run(&[]), &["Risk:"]);
    assert_has(&run(&["--result", r#"verdict={ "risk": "high", "sure": "no" }"#]), &["Risk: high"]);
    assert_has(&run(&["--result", r#"verdict={ "risk": "none" }"#]), &["does not fit its `output`"]);
    assert_has(&run(&["--result", "verdikt=1"]), &["did you mean `verdict`?"]);
}

#[test]
fn a_rule_that_is_switched_off_is_checked_but_leaves_its_events_to_the_next() {
    let rules = |text: &str| {
        format!("rules: [{{ id: off, enabled: false, actions: [{}] }}, {{ id: 'on', actions: [] }}]", tell(text))
    };
    Gateway::on_sqlite().rules(&rules("{{")).cli(&["rules", "check"]).assert_failure();
    let report = Gateway::on_sqlite().rules(&rules("x")).cli(&["rules", "test", "--path", "in", "--json"]).json();
    assert_eq!((&report["rules"], &report["skipped"][0]["rule"]), (&json!(["on"]), &json!("off")));
}
