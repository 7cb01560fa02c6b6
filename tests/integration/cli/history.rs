//! `openclaw events`, and the filters that it shares with `openclaw jobs`.

use crate::support::*;

const RULES: &str = "
endpoints: { github: { verify: { scheme: github, secret: github-secret-5f1d9c3b7a } } }
rules:
  - id: deploy
    match: { path: github, headers: { x-github-event: push }, payload: { ref: main } }
    dedupe: { key: '{{sha}}' }
    actions: [agent: { message: 'Pushed {{sha}}', channel: telegram, to: 7, wakeMode: next-heartbeat }]
  - { id: note, match: { path: note }, actions: [send: { channel: console, text: '{{text}}' }] }
  - { id: ping, match: { path: ping }, actions: [] }
  - { id: broken, match: { path: broken, when: 'throw \"no luck\"' }, actions: [] }
  - { id: later, match: { path: later }, batch: { window: 1h }, actions: [send: { channel: console, text: later }] }
  - { id: relay, match: { path: relay }, actions: [emit: { event: 'custom:relayed' }] }
  - id: relayed
    match: { event: 'custom:relayed' }
    dedupe: { for: 1h }
    actions: [send: { channel: telegram, to: 8, text: relayed }]
";

fn push(gateway: &Gateway, delivery: &str, branch: &str) {
    gateway.send(&github_delivery("push", delivery, json!({ "ref": branch, "sha": "c0ffee" }))).assert_status(200);
}

/// One request of each outcome but `dropped`.
fn with_traffic() -> Gateway {
    let gateway = Gateway::new().rules(RULES).start();
    push(&gateway, "d1", "main");
    push(&gateway, "d2", "main");
    push(&gateway, "d3", "dev");
    gateway.accept("note", json!({ "text": "Buy Teapots" }));
    gateway.post("ping", "{}").assert_status(204);
    gateway.post("broken", "{}").assert_status(500);
    gateway.accept("later", "{}");
    gateway.send(&Request::post("/hooks/note", "{}").bearer("wrong")).assert_status(401);
    gateway.settle();
    gateway
}

fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

#[test]
fn list_gives_each_outcome_and_narrows_by_each_filter_without_a_gateway() {
    let mut gateway = with_traffic();
    gateway.stop();
    let outcomes = |filters: &[&str]| column(&gateway.events(&[&["--event", "webhook"], filters].concat()), "outcome");
    let all = ["fired", "duplicate", "unmatched", "fired", "ignored", "error", "held", "refused"];
    assert_eq!(outcomes(&[]), all);
    assert_eq!(outcomes(&["--path", "/note"]), ["fired", "refused"]);
    assert_eq!(outcomes(&["--rule", "deploy"]), ["fired", "duplicate"]);
    assert_eq!(outcomes(&["--rule", "broken"]), ["error"]);
    assert_eq!(outcomes(&["--outcome", "error,held"]), ["error", "held"]);
    assert_eq!(outcomes(&["--text", "buy teapots"]), ["fired"]);
    assert_eq!(outcomes(&["--text", "no luck"]), ["error"]);
    assert_eq!(outcomes(&["--path", "github", "--text", "dev"]), ["unmatched"]);
    assert_eq!(outcomes(&["--since", "1h"]), all);
    assert_eq!(outcomes(&["--since", "2020-01-01", "--until", "2999-01-01T09:00"]), all);
    assert_eq!(outcomes(&["--until", "1h"]), [""; 0]);
    assert_eq!(outcomes(&["--since", "2999-01-01"]), [""; 0]);

    let table = gateway.cli(&["events", "list", "--path", "github", "--limit", "1"]).assert_code(0).stdout;
    assert_has(&table, &["/github", "unmatched", "deploy", "main", "dev"]);
    assert_eq!(table.lines().filter(|line| line.contains("/github")).count(), 1);
}

#[test]
fn jobs_take_the_same_filters() {
    let gateway = with_traffic();
    let rules = |filters: &[&str]| {
        let listed = gateway.cli(&[&["jobs", "list", "--json"], filters].concat()).assert_code(0).json();
        let mut rules = sorted(column(listed.as_array().unwrap(), "rule"));
        rules.dedup();
        rules
    };
    assert_eq!(rules(&["--path", "github"]), ["deploy"]);
    assert_eq!(rules(&["--path", "/note"]), ["note"]);
    assert_eq!(rules(&["--rule", "note", "--since", "1h", "--outcome", "done"]), ["note"]);
    assert_eq!(rules(&["--text", "buy teapots"]), ["note"]);
    assert_eq!(rules(&["--text", Mock::REPLY]), ["deploy"]);
    assert_eq!(rules(&["--until", "1h"]), [""; 0]);
}

#[test]
fn a_new_installation_has_no_events_and_bad_arguments_are_named() {
    let gateway = Gateway::new();
    assert_eq!(gateway.cli(&["events", "list"]).assert_code(0).stdout, "no events\n");
    let unknown = "01900000-0000-7000-8000-000000000000";
    for arguments in
        [&["show", unknown][..], &["replay", unknown], &["list", "--outcome", "fried"], &["list", "--since", "teatime"]]
    {
        let output = gateway.cli(&[&["events"], arguments].concat()).assert_failure();
        assert_has(&output.stderr, &[arguments.last().unwrap()]);
    }
}

#[test]
fn show_tells_the_story_from_the_request_to_the_delivery() {
    let gateway = Gateway::new().rules(RULES).start();
    gateway.mock.model.script([Answer::error(503, "overloaded").header("retry-after", 0)]);
    push(&gateway, "d1", "main");
    gateway.mock.telegram.first();
    gateway.settle();
    let id = gateway.event_id(&["--path", "github"]);
    let told = gateway.cli(&["events", "show", &id]).assert_code(0).stdout;
    assert_has(&told, &["x-github-event", "scheme `github`", "✓ deploy", "Pushed c0ffee", "overloaded"]);
    assert_has(&told, &[Mock::REPLY, "tokens", "telegram"]);
    assert_lacks(&told, &[GITHUB_SECRET]);

    let story = gateway.story(&id);
    assert_holds(&story, json!({ "status": 200, "trust": "external", "payload": { "ref": "main" } }));
    let result = json!({ "output": Mock::REPLY, "tokens": { "input": 10, "output": 2 } });
    assert_holds(&story["jobs"][0], json!({ "action": "agent", "attempts": 2, "result": result }));
    let delivery = story["jobs"].as_array().unwrap().iter().find(|job| job["action"] == "send").unwrap();
    assert_holds(delivery, json!({ "state": "done", "fields": { "channel": "telegram" } }));
}

#[test]
fn show_says_which_field_missed_and_which_was_meant() {
    let rules = "rules: [{ id: typo, match: { path: in, payload: { brnach: main } }, actions: [] },
                         { id: other, match: { path: in, payload: { branch: main } }, actions: [] }]";
    let gateway = Gateway::new().rules(rules).start();
    gateway.post("in", json!({ "branch": "dev" })).assert_status(204);
    let verdicts = gateway.story(&gateway.event_id(&["--path", "in"]))["verdicts"].take();
    assert_holds(&verdicts[1], json!({ "field": "payload.branch", "wanted": "main", "found": "dev" }));
    assert_holds(&verdicts[0], json!({ "result": "missed", "found": null, "nearest": "payload.branch" }));
}

#[test]
fn a_senders_control_characters_never_reach_the_terminal() {
    let gateway = Gateway::new().rules(RULES).start();
    let text = "\u{1b}[2J\u{9b}2J";
    gateway.accept("note?q=%1b[2J&%1b[2J=1", json!({ "text": text }));
    gateway.send(&github_delivery("push", "d1", json!({ "ref": text }))).assert_status(200);
    for id in column(&gateway.events(&["--event", "webhook"]), "id") {
        let mut command = gateway.openclaw();
        let shown = command.env("CLICOLOR_FORCE", "1").args(["events", "show", &id]).output().unwrap().stdout;
        let shown = String::from_utf8(shown).unwrap();
        assert_has(&shown, &["2J"]);
        assert_lacks(&shown, &["\u{1b}[2J", "\u{9b}"]);
    }
}

#[test]
fn tail_prints_the_latest_and_then_each_new_event_once() {
    let gateway = Gateway::new().rules(RULES).start();
    gateway.accept("note", json!({ "text": "old" }));
    let tail = gateway.spawn(&["events", "tail", "--json", "--path", "note"]);
    tail.wait_for("note");
    gateway.post("ping", "{}").assert_status(204);
    for n in 0..20 {
        gateway.accept("note", json!({ "text": n }));
    }
    let ids = column(&gateway.events(&["--path", "note"]), "id");
    until("the last line", || tail.text().contains(ids.last().unwrap()) && tail.text().ends_with('\n'));
    let lines: Vec<Value> = tail.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(column(&lines, "id"), ids);
}

#[test]
fn an_event_replayed_twice_runs_twice_whatever_its_keys() {
    let mut gateway = Gateway::new().rules(RULES).start();
    push(&gateway, "d1", "main");
    let id = gateway.event_id(&["--path", "github"]);
    let replayed = gateway.cli(&["events", "replay", &id, "--json"]).assert_code(0).json();
    let story = gateway.story(replayed["eventId"].as_str().unwrap());
    assert_holds(&story, json!({ "cause": id, "outcome": "fired", "trust": "external" }));
    gateway.mock.telegram.wait_for(2);
    gateway.stop();

    gateway.cli(&["events", "replay", &id]).assert_code(0);
    gateway.launch();
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 3);
}

#[test]
fn a_replay_meets_the_rules_of_today() {
    let gateway = Gateway::new().rules(RULES).start();
    push(&gateway, "d1", "dev");
    gateway.reload_rules(&RULES.replace("ref: main", "ref: dev"));
    gateway
        .cli(&["events", "replay", &gateway.event_id(&["--outcome", "unmatched", "--path", "github"])])
        .assert_code(0);
    assert_has(&gateway.mock.model.first().fenced(), &["Pushed c0ffee"]);
}

#[test]
fn a_replay_of_an_event_that_is_no_webhook_passes_dedupe_too() {
    let gateway = Gateway::new().rules(RULES).start();
    gateway.accept("relay", "{}");
    gateway.cli(&["events", "replay", &gateway.event_id(&["--event", "custom"])]).assert_code(0);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.count(), 2);
}

#[test]
fn the_test_made_from_any_kept_event_passes_until_the_rule_changes() {
    let mut gateway = with_traffic();
    let awkward = "${HOME} $${HOME} ${options.x} $${options.x} {{n}} # \"q\" \\ \n\t \u{7f}\u{85}\u{2028}\u{feff} 🦀";
    let payload = json!({ "text": awkward, "id": u64::MAX, "<<": { "a": 1 }, "list": [1e30, null] });
    gateway.accept("note?page=2", payload);
    gateway.post("note", "{}").assert_status(400);
    gateway.post("nowhere", "[1]");
    gateway.accept("relay", "{}");
    push(&gateway, "d1", "main");
    gateway.stop();
    let mut kept = [gateway.events(&["--event", "webhook"]), gateway.events(&["--event", "custom"])].concat();
    kept.retain(|event| !gateway.story(event["id"].as_str().unwrap())["payload"].is_null());
    assert!(kept.len() >= 12, "{kept:#?}");
    check_each(&kept, ToString::to_string, |event| {
        let id = event["id"].as_str().unwrap();
        let test = gateway.cli(&["events", "show", id, "--as-test"]).assert_code(0).stdout;
        let file = gateway.home().join(format!("{id}.yaml"));
        std::fs::write(&file, test).unwrap();
        let tried = ["rules", "test", "--rules", ".openclaw/rules", "--rules", file.to_str().unwrap()];
        assert_has(&gateway.cli(&tried).assert_code(0).stdout, &["1 passed"]);
    });

    gateway.write("rules/test.yaml", &RULES.replace("ref: main", "ref: dev"));
    let first = format!("{}.yaml", kept[0]["id"].as_str().unwrap());
    gateway.cli(&["rules", "test", "--rules", ".openclaw/rules", "--rules", &first]).assert_code(1);
}

#[test]
fn three_refusals_have_three_reasons_and_no_body() {
    let rules = "
        endpoints: { in: { verify: { scheme: hmac, secret: sesame, header: x-sig, timestamp: { header: x-time } } } }
        rules: [{ match: { path: in }, actions: [] }]";
    let mut gateway = Gateway::new().rules(rules).start();
    let (body, now) = (r#"{"text":"never-stored"}"#, jiff::Timestamp::now().as_second());
    let signed = |secret: &str, time: i64| {
        let digest = hex::encode(hmac_sha256(secret, format!("{time}.{body}")));
        Request::post("/hooks/in?token=never-stored", body).header("x-time", time).header("x-sig", digest)
    };
    let unsigned = Request::post("/hooks/in", body).header("x-time", now);
    for request in [unsigned, signed("sesame", now - 3600), signed("other", now)] {
        gateway.send(&request).assert_status(401);
    }
    let refused = gateway.events(&["--outcome", "refused"]);
    assert_eq!(refused.len(), 3);
    for (reason, wanted) in column(&refused, "reason").iter().zip(["is missing", "from our clock", "does not match"]) {
        assert_has(reason, &[wanted]);
    }
    let id = refused[2]["id"].as_str().unwrap();
    assert_holds(&gateway.story(id), json!({ "status": 401, "path": "in", "payload": null }));
    assert_has(&gateway.cli(&["events", "replay", id]).assert_failure().stderr, &["not kept"]);
    assert_has(&gateway.cli(&["events", "show", id, "--as-test"]).assert_failure().stderr, &["not kept"]);
    assert_eq!(gateway.places_that_hold("never-stored"), [""; 0]);
}

#[test]
fn refusals_are_bounded_and_push_out_only_each_other() {
    let mut gateway = Gateway::new().rules(RULES).start();
    gateway.accept("note", json!({ "text": "kept" }));
    let refuse = |gateway: &Gateway, path: &str| gateway.send(&Request::post(&format!("/hooks/{path}"), "{}"));
    refuse(&gateway, "oldest").assert_status(401);
    gateway.stop();
    // A flood is recorded only a few a second, so a long one is written in by hand.
    let copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
        INSERT INTO events (id, time, name, path, status, outcome, rules, reason, details, body)
        SELECT randomblob(16), time, name, 'copy', status, outcome, rules, reason, details, body
        FROM n, events WHERE path = 'oldest'";
    rusqlite::Connection::open(gateway.path("rules-data/store.db")).unwrap().execute(copies, []).unwrap();
    gateway.launch();
    refuse(&gateway, &"long".repeat(1000)).assert_status(401);

    let paths = column(&gateway.events(&["--outcome", "refused"]), "path");
    assert_eq!((paths.len(), paths[0].as_str()), (1000, "copy"));
    assert!(paths[999].starts_with("long") && paths[999].len() < 300, "{}", paths[999]);
    assert_eq!(gateway.events(&["--rule", "note"]).len(), 1);
}
