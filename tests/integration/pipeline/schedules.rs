//! `match.schedule` on the real clock. Daylight saving is in `fixtures/storms/schedule.yaml`.

use jiff::Timestamp;

use crate::support::*;

fn scheduled(line: &str) -> String {
    let append = "append: { file: ticks.jsonl, json: '{{payload}}' }";
    format!("rules: [{{ id: tick, match: {{ schedule: '{line}' }}, actions: [{append}] }}]")
}

fn strikes(gateway: &Gateway) -> Vec<Value> {
    let events = gateway.events(&["--event", "schedule"]);
    events.iter().map(|event| gateway.story(event["id"].as_str().unwrap())["payload"].take()).collect()
}

/// Rewrites the time up to which the stopped gateway has done this schedule.
fn pretend_done_until(gateway: &Gateway, line: &str, time: &str) {
    let store = rusqlite::Connection::open(gateway.path("rules-data/store.db")).unwrap();
    let marks = json!({ format!("tick {line}"): time }).to_string();
    store.execute("INSERT OR REPLACE INTO facts VALUES ('schedules', ?)", [marks]).unwrap();
}

#[test]
fn a_schedule_goes_on_after_a_crash_and_fires_no_time_twice() {
    let mut gateway = Gateway::new().rules(&scheduled("* * * * * *")).start();
    gateway.wait_for_file("workspace/ticks.jsonl", "scheduled");
    gateway.crash_and_restart();
    let restarted = Timestamp::now();
    let time = |fire_schedule: &Value| fire_schedule["scheduled"].as_str().unwrap().parse::<Timestamp>().unwrap();
    until("a later time", || gateway.json_lines("workspace/ticks.jsonl").iter().any(|it| time(it) > restarted));
    gateway.stop();
    let times: Vec<_> = strikes(&gateway).iter().map(time).collect();
    let fired = gateway.events(&["--event", "schedule", "--outcome", "fired"]).len();
    assert_eq!(std::collections::BTreeSet::from_iter(times).len(), fired);
}

#[test]
fn the_times_missed_while_it_was_down_are_made_up_once() {
    const YEARLY: &str = "0 0 1 7 *";
    let witness = "rules: [{ id: witness, match: { schedule: '* * * * * *' }, actions: [] }]";
    let mut gateway = Gateway::new().rules(&scheduled(YEARLY)).file("rules/witness.yaml", witness);
    let run_for_two_ticks = |gateway: &mut Gateway| {
        let before = gateway.events(&["--rule", "witness"]).len();
        gateway.launch();
        until("two ticks", || gateway.events(&["--rule", "witness"]).len() >= before + 2);
        gateway.settle();
        gateway.stop();
        gateway.json_lines("workspace/ticks.jsonl")
    };
    assert_eq!(run_for_two_ticks(&mut gateway), [json!(null); 0], "a new schedule owes nothing");

    pretend_done_until(&gateway, YEARLY, "2020-01-01T00:00:00Z");
    let made_up = run_for_two_ticks(&mut gateway);
    assert_eq!(made_up.len(), 1);
    assert_holds(&made_up[0], json!({ "rule": "tick", "missed": true }));
    assert_eq!(run_for_two_ticks(&mut gateway), made_up);
}

#[test]
fn a_schedule_that_a_reload_adds_runs_with_the_owners_trust() {
    let gateway = Gateway::new().rules("rules: []").start();
    gateway.reload_rules(&scheduled("* * * * * *"));
    let story = gateway.story(&gateway.event_id(&["--rule", "tick"]));
    assert_holds(&story, json!({ "name": "schedule", "trust": "owner", "outcome": "fired" }));
}
