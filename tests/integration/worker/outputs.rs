//! A job's output is whole, or cut as its action asks, or refused to the rules that would read it.

use crate::support::*;

fn chained(action: &str, next: &str) -> Gateway {
    Gateway::new().rules(&format!(
        "rules:
  - {{ id: first, match: {{ path: in }}, actions: [{action}] }}
  - {{ id: read, match: {{ event: 'job:done', payload: {{ rule: first }} }}, {next} }}
  - {{ id: note, match: {{ event: 'job:done', payload: {{ rule: first }} }}, actions: [send: {{ channel: console, text: Noted. }}] }}"
    ))
}

const FETCH: &str = "http: { url: '<mock>/page', method: GET }";
const TELL: &str = "actions: [send: { channel: console, text: 'Got {{output.last}}' }]";

fn page(bytes: usize) -> Answer {
    Answer::json(200, json!({ "filler": "x".repeat(bytes), "last": "the end" }))
}

#[test]
fn an_answer_of_900_kb_keeps_its_fields() {
    let gateway = chained(FETCH, TELL).start();
    gateway.mock.sink.always(page(900_000));
    gateway.accept("in", "{}");
    gateway.wait_for_console("Got the end");
}

#[test]
fn a_rule_that_needs_an_output_over_1_mib_fails_aloud_and_others_go_on() {
    let cases = [
        (FETCH, TELL),
        (FETCH, "when: payload.output.last == \"the end\", actions: [send: { channel: console, text: Got it }]"),
        ("exec: { command: [seq, '300000'] }", TELL),
        ("js: { module: big.mjs }", TELL),
    ];
    check_each(
        &cases,
        |case| format!("{case:?}"),
        |(action, next)| {
            let gateway =
                chained(action, next).file("rules/big.mjs", "export default () => 'x'.repeat(1100000)").start();
            gateway.mock.sink.always(page(1_100_000));
            let id = gateway.accept("in", "{}").run_id();
            gateway.wait_for_console("Noted.");
            gateway.hasten_notices();
            assert_has(&gateway.console(), &["`read` failed", "over 1 MiB"]);
            assert_lacks(&gateway.console(), &["Got"]);
            assert_holds(&gateway.job(&id), json!({ "state": "done", "result": { "output": null } }));
        },
    );
}

#[test]
fn keep_takes_either_end_and_marks_the_cut() {
    let cases = [
        ("exec: { command: [seq, '300000'], keep: { last: 14 } }", "[cut]\n299999\n300000"),
        ("exec: { command: [printf, 'aééé'], keep: { first: 4 } }", "aé\n[cut]"),
        ("http: { url: '<mock>/page', method: GET, keep: { last: 10 } }", "[cut]\n\"the end\"}"),
    ];
    for (action, wanted) in cases {
        let gateway = Gateway::new().action(action).start();
        gateway.mock.sink.always(page(1_100_000));
        let id = gateway.accept("in", "{}").run_id();
        gateway.wait_for_job("done");
        assert_holds(&gateway.job(&id)["result"], json!({ "output": wanted, "cut": ["output"] }));
    }
}

#[test]
fn an_output_that_would_swell_is_lost_aloud() {
    let values = format!("[{}1]", "1,".repeat(1_000_001));
    for (body, why) in [("\u{1}".repeat(6 << 20), "it is binary"), (values, "1000000 values")] {
        let gateway =
            Gateway::new().action("http: { url: '<mock>/page', method: GET, keep: { first: 16MiB } }").start();
        gateway.mock.sink.always(Answer::raw("text/plain", body));
        let id = gateway.accept("in", "{}").run_id();
        gateway.wait_for_job("done");
        assert_has(gateway.job(&id)["result"]["lost"].as_str().unwrap(), &[why]);
    }
}
