//! `openclaw rules backtest`: stored traffic through other rules.

use crate::support::*;

fn rule(control: &str) -> String {
    let agent = "agent: { message: '{{#each @batch}}{{n}} {{/each}}', deliver: false }";
    format!("rules: [{{ id: it, match: {{ path: in }}, {control} actions: [{agent}] }}]")
}

/// Six requests, `n` from 0 to 5, which were recorded ten minutes apart from 09:00 on 5 January 2026.
fn recorded(rules: &str) -> Gateway {
    let mut gateway = Gateway::new().rules(rules).start();
    for n in 0..6 {
        gateway.post("in", json!({ "n": n }));
    }
    gateway.wait_for_outcome("held", 0);
    gateway.settle();
    gateway.stop();
    let start = "2026-01-05T09:00:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let spread = "DELETE FROM events WHERE name GLOB 'gateway:*';
        UPDATE events SET time = START + 600000 * (SELECT count(*) FROM events AS e WHERE e.seq < events.seq);
        UPDATE jobs SET created = coalesce((SELECT time FROM events WHERE id = event), START)";
    let store = rusqlite::Connection::open(gateway.path("rules-data/store.db")).unwrap();
    store.execute_batch(&spread.replace("START", &start.to_string())).unwrap();
    gateway
}

fn run(gateway: &Gateway, rules: &str, more: &[&str]) -> Output {
    gateway.write("new/rules.yaml", rules);
    gateway.cli(&[&["rules", "backtest", "--rules", ".openclaw/new"], more].concat())
}

#[track_caller]
fn backtest(gateway: &Gateway, rules: &str) -> Value {
    run(gateway, rules, &["--json"]).assert_code(0).json()
}

#[test]
fn the_same_rules_change_nothing() {
    let controls = ["", "dedupe: { for: 1d },", "batch: { max: 3, window: 1d },", "when: 'payload.n > 3',"];
    let limits = ["limit: { runs: 2, per: 1d, overflow: drop },"];
    check_each(&[&controls[..], &limits].concat(), ToString::to_string, |control| {
        let gateway = recorded(&rule(control));
        let report = backtest(&gateway, &rule(control));
        assert_holds(&report, json!({ "events": 6, "changedCount": 0 }));
        assert_eq!(report["rules"][0]["before"], report["rules"][0]["after"]);
        assert_eq!(report["rules"][0]["before"]["runs"], gateway.mock.model.count());
    });
}

#[test]
fn storm_control_and_schedules_run_on_the_recorded_clock() {
    let gateway = recorded(&rule(""));
    for (control, runs) in [
        ("batch: { quiet: 5m },", 6),
        ("batch: { quiet: 15m },", 1),
        ("batch: { window: 25m },", 2),
        ("dedupe: { for: 5m },", 6),
        ("dedupe: { for: 15m },", 1),
        ("limit: { runs: 1, per: 15m, overflow: drop },", 3),
        ("batch: {}, during: '25,55 * * * *',", 2),
    ] {
        let costs = backtest(&gateway, &rule(control))["rules"][0].take();
        let wanted = json!({ "before": { "matches": 6, "runs": 6 }, "after": { "matches": 6, "runs": runs } });
        assert!(holds(&wanted, &costs), "{control} {costs}");
        assert_eq!(costs["after"]["tokens"].as_u64() < costs["before"]["tokens"].as_u64(), runs < 6);
    }
    let ticking = "rules: [{ id: a, match: { schedule: '5,25,45 * * * *' }, actions: [agent: { instructions: Hi }] }]";
    assert_holds(&backtest(&gateway, ticking)["rules"][0], json!({ "rule": "a", "after": { "runs": 3 } }));
    assert_eq!(backtest(&gateway, &rule("limit: { runs: 2, per: 1d },"))["stillHeld"], 4);
}

#[test]
fn it_lists_the_events_whose_outcome_changed() {
    let gateway = recorded(&rule(""));
    let (narrower, ids) = (rule("when: 'payload.n < 4',"), gateway.events(&["--path", "in"]));
    let report = backtest(&gateway, &narrower);
    assert_eq!(report["changedCount"], 2);
    assert_holds(&report["changed"][0], json!({ "id": ids[4]["id"], "before": "fired it", "after": "unmatched" }));

    let told = run(&gateway, &narrower, &["--limit", "1"]).assert_code(0).stdout;
    assert_has(&told, &["6 events", "6 → 4", "changed for 2 events", ids[4]["id"].as_str().unwrap()]);
    assert_lacks(&told, &[ids[5]["id"].as_str().unwrap()]);
    let recent = run(&gateway, &narrower, &["--since", "2026-01-05T09:25:00Z", "--json"]).json();
    assert_holds(&recent, json!({ "events": 3, "changedCount": 2 }));
}

#[test]
fn it_says_how_many_events_a_new_limit_would_drop() {
    let gateway = recorded(&rule(""));
    let limited = rule("limit: { runs: 2, per: 1d, overflow: drop },");
    assert_eq!(backtest(&gateway, &limited)["dropped"], 4);
    assert_has(&run(&gateway, &limited, &[]).stdout, &["would drop 4 firings"]);
}

#[test]
fn it_calls_nobody_and_changes_nothing() {
    let script = "import fs from 'node:fs';
        export default async () => {
          try { fs.writeFileSync('<state>/ran', ''); } catch {}
          try { await fetch('<mock>/from-script'); } catch {}
        };";
    let gateway = recorded(&rule("")).file("new/scripts/it.mjs", script);
    let state = || (gateway.events(&[]), gateway.jobs().len(), gateway.mock.model.count());
    let before = state();
    let busy = "
        rules:
          - id: busy
            match: { path: in }
            transform: { module: scripts/it.mjs }
            actions: [agent: { message: hi }, http: { url: '<mock>/' }, exec: { command: [touch, '<state>/ran'] }]";
    assert_holds(&backtest(&gateway, busy)["rules"][0], json!({ "rule": "busy", "after": { "runs": 6 } }));
    assert_eq!(state(), before);
    assert_eq!((gateway.mock.sink.count(), gateway.has("ran")), (0, false));
}

#[test]
fn rules_that_do_not_load_are_an_error_and_an_empty_history_is_not() {
    let gateway = Gateway::new();
    assert_has(&run(&gateway, &rule("bacth: {},"), &[]).assert_failure().text(), &["bacth"]);
    assert_has(&run(&gateway, &rule(""), &[]).assert_code(0).stdout, &["no stored events"]);
}

#[test]
fn what_a_gate_changed_or_a_transform_fetched_is_not_judged() {
    let rules = "rules:
      - { id: fetching, match: { path: in }, transform: { module: '<state>/fetch.mjs' }, actions: [send: { channel: console, text: pin }] }
      - { id: mask, match: { event: message_sending, payload: { content: pin } }, actions: [set: { content: hidden }] }";
    let gateway = Gateway::new().file("fetch.mjs", "export default async () => { await fetch('<mock>/'); };");
    let gateway = gateway.rules(rules).start();
    gateway.accept("in", json!({}));
    gateway.wait_for_console("hidden");
    let result = gateway.cli(&["rules", "backtest", "--json"]).assert_code(0).json();
    assert_holds(&result, json!({ "changedCount": 0, "eventsNotJudged": 2 }));
    result["rules"].as_array().unwrap().iter().for_each(|rule| assert_eq!(rule["before"], rule["after"]));
}

#[test]
fn a_callback_for_a_flow_and_a_value_that_the_owner_set_are_no_change() {
    let rules = "rules:
      - { id: waits, match: { path: in }, steps: [wait: { for: { path: back } }, send: { channel: console, text: resumed }] }
      - { id: away, match: { path: mail }, when: 'recall(\"away\") == true', actions: [send: { channel: console, text: away }] }";
    let gateway = Gateway::new().rules(rules).start();
    gateway.post("mail", json!({}));
    gateway.cli(&["state", "set", "away", "true"]).assert_code(0);
    ["mail", "in", "back"].into_iter().for_each(|path| _ = gateway.post(path, json!({})));
    gateway.wait_for_console("resumed");
    assert_holds(
        &gateway.cli(&["rules", "backtest", "--json"]).json(),
        json!({ "changedCount": 0, "eventsNotJudged": 0 }),
    );
}

#[test]
fn what_a_limit_let_go_after_the_last_event_is_no_saving() {
    let gateway = Gateway::new().rules(&rule("limit: { runs: 1, per: 1s },")).start();
    (0..3).for_each(|n| _ = gateway.post("in", json!({ "n": n })));
    gateway.mock.model.wait_for(3);
    let result = gateway.cli(&["rules", "backtest", "--json"]).json();
    assert_holds(&result["rules"][0], json!({ "before": { "runs": 3 }, "after": { "runs": 3 } }));
}

#[test]
fn a_threshold_that_lapsed_and_a_silence_come_out_as_they_did() {
    let mut gateway = Gateway::new().rules(&rule("threshold: { count: 3, per: 1s },")).start();
    gateway.accept("in", json!({ "n": 1 }));
    gateway.wait_for_outcome("ignored", 1);
    gateway.stop();
    assert_eq!(backtest(&gateway, &rule("threshold: { count: 3, per: 1s },"))["changedCount"], 0);
    assert_holds(&backtest(&gateway, &rule(""))["changed"][0], json!({ "before": "ignored it", "after": "fired it" }));

    let rules = rule("absent: { for: 1s, key: '{{n}}' },");
    let gateway = Gateway::new().rules(&rules).start();
    gateway.accept("in", json!({ "n": 1 }));
    gateway.wait_for_job("done");
    let report = backtest(&gateway, &rules);
    assert_eq!(report["rules"][0]["before"], report["rules"][0]["after"]);
}

#[test]
fn each_of_an_events_many_flows_gets_its_own_recorded_result() {
    let rules = |when: &str| {
        let steps = format!(
            "[{{ id: got, http: {{ url: '<mock>/{{{{items[0]}}}}' }} }}, {{ when: '{when}', agent: {{ message: Hi, deliver: false }} }}]"
        );
        format!("rules: [{{ id: it, match: {{ path: in }}, forEach: items, steps: {steps} }}]")
    };
    let gateway = Gateway::new().rules(&rules("steps.got.n < 2")).start();
    gateway.mock.sink.answer_with(|call| Answer::json(200, json!({ "n": call.target[1..].parse::<u8>().unwrap() })));
    gateway.accept("in", json!({ "items": Vec::from_iter(0..9) }));
    gateway.wait_for_flows("done", 9);
    let report = backtest(&gateway, &rules("steps.got.n < 7"));
    assert_holds(&report["rules"][0], json!({ "before": { "runs": 2 }, "after": { "runs": 7 } }));
    assert_eq!(report["flowsNotJudged"], 0);
}
