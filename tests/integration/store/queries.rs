//! Reading either store: the history, its counts, and a backtest.

use super::new_gateway;
use crate::support::*;

const RULES: &str = "
rules:
  - { id: ask, match: { path: ask }, dedupe: { for: 1h }, actions: [agent: { message: '{{text}}', deliver: false }] }
  - { id: Ask_2, match: { path: relay }, actions: [emit: { event: 'custom:relayed' }] }
  - { id: later, match: { event: 'custom:relayed' }, batch: { window: 1h }, actions: [http: { url: '<mock>' }] }
  - { id: broken, match: { path: broken, when: 'throw \"no luck\"' }, actions: [] }
";

fn with_traffic() -> Gateway {
    let gateway = new_gateway().rules(RULES).start();
    gateway.accept("ask", json!({ "text": "Buy Teapots" }));
    gateway.accept("ask", json!({ "text": "again" }));
    gateway.accept("relay", "{}");
    gateway.post("broken", "{}").assert_status(500);
    gateway.send(&Request::post("/hooks/ask", "{}").bearer("wrong")).assert_status(401);
    gateway.settle();
    gateway
}

fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_filter_of_events_and_jobs_narrows_the_list() {
    let gateway = with_traffic();
    let all = ["fired", "duplicate", "held", "error", "refused"];
    for (filters, wanted) in [
        ("--since 1h --until 2999-01-01", &all[..]),
        ("--until 1h", &[]),
        ("--since 2999-01-01", &[]),
        ("--path ask", &["fired", "duplicate", "refused"]),
        ("--rule ask", &["fired", "duplicate"]),
        ("--rule Ask_2", &["held"]),
        ("--rule broken", &["error"]),
        ("--outcome error,held", &["held", "error"]),
        ("--text teapots", &["fired"]),
    ] {
        let filters = Vec::from_iter(["--event", "webhook"].into_iter().chain(filters.split(' ')));
        assert_eq!(column(&gateway.events(&filters), "outcome"), wanted, "{filters:?}");
    }
    assert_eq!(column(&gateway.events(&["--event", "custom"]), "name"), ["custom:relayed"]);

    for (filters, wanted) in [("--since 1h --path ask --text teapots", 1), ("--until 1h", 0), ("--state dead", 0)] {
        let command = format!("jobs list --json --rule ask {filters}");
        let listed = gateway.cli(&Vec::from_iter(command.split(' '))).assert_code(0).json();
        assert_eq!(listed.as_array().unwrap().iter().filter(|job| job["action"] == "agent").count(), wanted);
    }
}

#[test]
fn a_story_holds_what_its_event_emitted_and_the_event_can_be_replayed() {
    let gateway = with_traffic();
    let story = gateway.story(&gateway.event_id(&["--path", "relay", "--event", "webhook"]));
    assert_holds(&story["holds"][0], json!({ "rule": "later", "reason": "its batch is still collecting" }));
    gateway.cli(&["events", "replay", &gateway.event_id(&["--text", "again"])]).assert_code(0);
    gateway.mock.model.wait_for_text("again");
}

#[test]
fn the_counts_add_up_and_the_doctor_finds_the_store_sound() {
    let gateway = with_traffic();
    let get = |path: &str| gateway.send(&Request::get(path).bearer(ADMIN_TOKEN)).assert_status(200).json();
    let ask = get("/api/rules").as_array().unwrap().iter().find(|rule| rule["id"] == "ask").cloned().unwrap();
    assert_holds(&ask, json!({ "fired": 1, "runs": 1, "saved": 1, "tokens": 12 }));
    let hours = get("/api/stats?since=1h");
    assert_eq!(hours.as_array().unwrap().iter().map(|hour| hour["saved"].as_u64().unwrap()).sum::<u64>(), 1);
    assert_eq!(gateway.status()["held"], 1);
    assert_has(&get("/api/held").to_string(), &["later"]);
    assert_has(&gateway.cli(&["doctor"]).stdout, &["sound"]);
}

#[test]
fn a_hooks_runs_are_tallied() {
    let gateway = new_gateway().hook("it", &["command:new"], RECORDER).start();
    for _ in 0..2 {
        gateway.chat("/new");
    }
    gateway.settle();
    assert_holds(&gateway.hook_info("it"), json!({ "runs": 2, "lastError": null }));
}

#[test]
fn a_backtest_reads_the_recorded_events_and_their_runs() {
    let gateway = with_traffic();
    gateway.write("new/rules.yaml", &RULES.replace("dedupe: { for: 1h },", ""));
    let report = gateway.cli(&["rules", "backtest", "--rules", ".openclaw/new", "--since", "1h", "--json"]).json();
    let ask = report["rules"].as_array().unwrap().iter().find(|rule| rule["rule"] == "ask").unwrap();
    assert_holds(ask, json!({ "before": { "runs": 1 }, "after": { "runs": 2 } }));
    assert_eq!(report["changedCount"], 1);
}

#[test]
fn only_the_latest_1000_refusals_are_kept() {
    let gateway = with_traffic();
    // A flood is recorded only a few a second, so a long one is written in by hand.
    let id = if gateway.database.is_some() { "uuid_send(gen_random_uuid())" } else { "randomblob(16)" };
    gateway.sql(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
        INSERT INTO events (id, time, name, path, status, outcome, rules, reason, details, body)
        SELECT {id}, time, name, 'copy', status, outcome, rules, reason, details, body FROM n, events WHERE status = 401"
    ));
    gateway.send(&Request::post("/hooks/new%00est", "{}")).assert_status(401);
    let paths = column(&gateway.events(&["--outcome", "refused"]), "path");
    assert_eq!((paths.len(), &*paths[0], &paths[999][..3]), (1000, "copy", "new"));
    assert_eq!(gateway.events(&["--rule", "ask"]).len(), 2);
}
