//! Memory and the store's file stay within their bounds, and fall back.

use crate::support::*;

/// Held by each test that keeps a core busy for long. Side by side, they would run out of patience.
static HEAVY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// About 100 MB as a tree.
fn dense() -> String {
    json!({ "rows": vec![json!({ "a": 1, "b": [2] }); 120_000] }).to_string()
}

#[test]
fn large_bodies_take_turns_and_their_memory_is_given_back() {
    let _turn = HEAVY.lock();
    let gateway = Gateway::on_sqlite().action("send: { channel: console, text: '{{rows.length}}' }").start();
    let (idle, body) = (gateway.memory_mb("VmRSS"), dense());
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| gateway.accept("in", &body));
        }
    });
    assert!(gateway.memory_mb("VmHWM") < idle + 400, "{} MB", gateway.memory_mb("VmHWM"));
    until("the memory to be given back", || gateway.memory_mb("VmRSS") < idle + 60);
}

#[test]
fn a_body_with_too_many_values_is_refused_but_not_a_text_with_as_many_commas() {
    let gateway = Gateway::on_sqlite().action("send: { channel: console, text: Hi }").start();
    let many = "1,".repeat(1_000_001);
    assert_has(&gateway.post("in", format!("[{many}1]")).assert_status(413).text, &["1000000 values"]);
    gateway.accept("in", json!({ "text": many }));
}

#[test]
fn a_batch_too_large_for_one_firing_fires_in_several_with_every_event() {
    let _turn = HEAVY.lock();
    let action = "append: { file: out.txt, text: '{{#each @batch}}{{n}}:{{rows.length}} {{/each}}' }";
    let rules = format!("rules: [{{ match: {{ path: in }}, batch: {{ max: 4 }}, actions: [{action}] }}]");
    let gateway = Gateway::on_sqlite().rules(&rules).start();
    for n in 1..=4 {
        gateway.accept("in", dense().replacen('{', &format!("{{\"n\":{n},"), 1));
    }
    let written = gateway.wait_for_file("workspace/out.txt", "4:");
    assert_eq!(Vec::from_iter(written.split_whitespace()), ["1:120000", "2:120000", "3:120000", "4:120000"]);
    assert!(written.lines().count() > 1, "{written}");
}

#[test]
fn a_flood_is_refused_soon_after_the_cap_and_the_file_shrinks_when_it_has_drained() {
    let rules = "settings: { retention: { maxBytes: 4MiB } }\nrules: [{ match: { path: in }, actions: [http: { url: '<mock>/out' }] }]";
    let gateway = Gateway::on_sqlite().rules(&rules.replace("4MiB", "30MiB")).start();
    gateway.mock.sink.hold();
    let body = json!({ "filler": incompressible(1 << 20) }).to_string();
    let accepted = (0..60).filter(|_| gateway.post("in", &body).status == 200).count();
    assert!((29..=39).contains(&accepted), "{accepted}");
    gateway.wait_for_console("the store is full");
    gateway.reload_rules(rules);
    gateway.mock.sink.release();
    gateway.mock.sink.wait_for(accepted);
    until("the file to shrink", || gateway.store_mb() < 14);
}

#[test]
fn the_files_of_a_busy_store_stay_near_its_cap() {
    let rules = "settings: { retention: { maxBytes: 8MiB } }\nrules: [{ match: { path: in }, actions: [] }]";
    let gateway = Gateway::on_sqlite().rules(rules).start();
    let body = json!({ "filler": incompressible(100 << 10) }).to_string();
    let sizes = (0..400).map(|_| (gateway.post("in", &body), gateway.store_mb()).1);
    let largest = sizes.max().unwrap();
    assert!((8..=20).contains(&largest), "{largest}");
}

#[test]
fn a_waiting_line_moves_on_without_a_write_to_each_in_it() {
    let rules = "rules: [{ match: { path: in }, forEach: items, limit: { runs: 1, per: 1s }, actions: [http: { url: '<mock>/{{items[0]}}' }] }]";
    let gateway = Gateway::on_sqlite().rules(rules).start();
    gateway.accept("in", json!({ "items": Vec::from_iter(0..500) }));
    gateway.sql("CREATE TABLE writes (hold INTEGER)");
    gateway.sql("CREATE TRIGGER count_writes AFTER UPDATE ON holds BEGIN INSERT INTO writes VALUES (NEW.id); END");
    let calls = gateway.mock.sink.wait_for(3);
    assert_eq!(Vec::from_iter(calls.iter().take(3).map(|call| &call.target)), ["/0", "/1", "/2"]);
    assert!(gateway.sql("SELECT count(DISTINCT hold) FROM writes").parse::<u32>().unwrap() < 50);
}

#[test]
fn readiness_follows_a_server_that_goes_and_comes_with_no_traffic() {
    let Some(server) = Postgres::private() else { return };
    let gateway = Gateway::on_sqlite().on(&server.database()).start();
    let is = |status| gateway.send(&Request::get("/readyz")).status == status;
    server.stop();
    until("it to be unready", || is(503));
    server.start();
    until("it to be ready", || is(200));
}

#[test]
fn an_event_that_commits_in_parts_is_not_held_once_for_each() {
    let _turn = HEAVY.lock();
    let rules = r#"
rules: [{ id: each, match: { path: in }, forEach: rows, steps: [wait: 1h, append: { file: a.log, text: x }] }]
"#;
    let gateway = Gateway::on_sqlite().rules(rules).start();
    let idle = gateway.memory_mb("VmRSS");
    gateway.accept("in", json!({ "rows": vec![1; 70_000] }));
    let grown = gateway.memory_mb("VmHWM") - idle;
    assert!(grown < 290, "{grown} MB");
}

#[test]
fn an_event_whose_work_would_not_fit_in_memory_is_refused_whole() {
    let _turn = HEAVY.lock();
    let rules = r#"
rules:
  - match: { path: held }
    forEach: rows
    limit: { runs: 1, per: 1h }
    actions: [append: { file: a.log, text: '{{rows[0]}}' }, append: { file: b.log, text: '{{rows[0]}}' }]
  - match: { path: looped }
    forEach: rows
    actions: [append: { file: a.log, text: '{{#each lines}}LONG{{/each}}' }]
"#;
    let gateway = Gateway::on_sqlite().rules(&rules.replace("LONG", &"x".repeat(10_000))).start();
    let held = gateway.post("held", json!({ "rows": vec![1; 100_000] })).assert_status(400);
    assert_has(&held.text, &["400 MB", "fewer items"]);
    let looped = gateway.post("looped", json!({ "rows": vec![1; 1000], "lines": vec![1; 100] })).assert_status(400);
    assert_has(&looped.text, &["64 MiB"]);
    assert_eq!(gateway.sql("SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM holds)"), "0");
    assert_has(&gateway.cli(&["events", "show", "last"]).stdout, &["refused with 400: one event's actions"]);
}

#[test]
fn so_is_one_that_a_batch_or_a_flow_emits() {
    let _turn = HEAVY.lock();
    for emitter in ["batch: { max: 1 }, actions", "steps"] {
        let rules = format!(
            "rules:
              - {{ id: first, match: {{ path: in }}, {emitter}: [emit: {{ event: 'custom:a' }}] }}
              - {{ id: each, match: {{ event: 'custom:a' }}, forEach: rows, actions: [append: {{ file: a.log, text: '{{{{#each lines}}}}{}{{{{/each}}}}' }}] }}",
            "x".repeat(10_000)
        );
        let gateway = Gateway::on_sqlite().rules(&rules).start();
        gateway.post("in", json!({ "rows": vec![1; 1000], "lines": vec![1; 100] }));
        gateway.wait_for_console("64 MiB");
        assert_eq!(gateway.sql("SELECT count(*) FROM jobs WHERE rule = 'each'"), "0");
    }
}

#[test]
fn sources_with_large_pages_take_turns_and_keep_their_order() {
    let poll = json!({ "poll": { "url": "<mock>/list", "items": "$.data[*]" }, "backfill": "1h" });
    let sources = serde_json::Map::from_iter((0..8).map(|number| (format!("s{number}"), poll.clone())));
    let rule = json!({ "match": { "path": "s0" }, "actions": [{ "send": { "channel": "telegram", "to": 7, "text": "{{id}}" } }] });
    let mut gateway = Gateway::on_sqlite().rules(&json!({ "sources": sources, "rules": [rule] }).to_string());
    let item = |id| json!({ "id": id, "rows": vec![json!({ "a": 1, "b": [2] }); 10_000] });
    let page = json!({ "data": Vec::from_iter((1..=12).rev().map(item)) });
    gateway.mock.sink.always(Answer::raw("application/json", page.to_string()));
    gateway.launch();
    gateway.mock.telegram.wait_for(12);
    until("every item", || gateway.sql("SELECT count(*) FROM events WHERE path LIKE 's_'") == "96");
    assert_eq!(gateway.mock.telegram.texts(), Vec::from_iter((1..=12).map(|id| id.to_string())));
    assert!(gateway.memory_mb("VmHWM") < 400, "{} MB", gateway.memory_mb("VmHWM"));
}

#[test]
fn large_outputs_take_turns() {
    let _turn = HEAVY.lock();
    let dense = json!(vec![json!({ "a": 1 }); 120_000]).to_string();
    for (keep, body, jobs) in [("keep: { last: 16MiB }", "line\n".repeat(4 << 20), 16), ("", dense, 32)] {
        let action = format!("http: {{ url: '<mock>/log', method: GET, timeout: 5m, {keep} }}");
        let gateway = Gateway::on_sqlite().action(&action).start();
        let idle = gateway.memory_mb("VmRSS");
        gateway.mock.sink.always(Answer::raw("text/plain", body));
        gateway.mock.sink.hold();
        (0..jobs).for_each(|_| drop(gateway.accept("in", "{}")));
        gateway.mock.sink.wait_for(16);
        gateway.mock.sink.release();
        for done in 1..=jobs {
            until("a job", || {
                gateway.sql("SELECT count(*) FROM jobs WHERE state = 'done'").parse::<u32>().unwrap() >= done
            });
        }
        assert_eq!(gateway.sql("SELECT count(*) FROM jobs WHERE octet_length(output) > 900000"), jobs.to_string());
        let grown = gateway.memory_mb("VmHWM") - idle;
        assert!(grown < 300, "{grown} MB with {keep:?}");
    }
}

#[test]
fn a_turn_whose_tool_calls_keep_growing_is_stopped() {
    let gateway = Gateway::on_sqlite().action("agent: { message: Hi }").start();
    gateway.mock.model.always(Answer::calls("read", json!({ "path": "x".repeat(600_000) })));
    let id = gateway.accept("in", "{}").run_id();
    gateway.wait_for_job("failed");
    assert_has(gateway.job(&id)["error"].as_str().unwrap(), &["replies in this turn take more than 4 MiB"]);
    assert!((4..=7).contains(&gateway.mock.model.count()), "{}", gateway.mock.model.count());
}

#[test]
fn flows_with_dense_results_and_a_listener_stay_within_the_bound() {
    let _turn = HEAVY.lock();
    let rules = "
rules:
  - { id: flow, match: { path: in }, continue: true, steps: [{ id: x, GET }, { id: y, GET }, send: { channel: telegram, to: 7, text: '{{len @steps.x}}' }] }
  - { id: one, match: { path: in }, actions: [GET] }
  - { match: { event: 'job:done', payload: { rule: one } }, actions: [send: { channel: telegram, to: 8, text: '{{len output}}' }] }";
    let gateway = Gateway::on_sqlite().rules(&rules.replace("GET", "http: { url: '<mock>/d', method: GET }")).start();
    let idle = gateway.memory_mb("VmRSS");
    gateway.mock.sink.always(Answer::raw("application/json", json!(vec![json!({ "a": 1 }); 130_000]).to_string()));
    (0..4).for_each(|_| drop(gateway.accept("in", "{}")));
    (1..=8).for_each(|count| drop(gateway.mock.telegram.wait_for(count)));
    assert_eq!(gateway.mock.telegram.texts(), ["130000"; 8]);
    let grown = gateway.memory_mb("VmHWM") - idle;
    assert!(grown < 450, "{grown} MB");
}

#[test]
fn large_mails_in_many_mailboxes_take_turns_and_are_read_to_their_end() {
    let _turn = HEAVY.lock();
    let Some(server) = Dovecot::start("") else { return };
    let source = |n| server.source(&format!("box{n}")).replace("sources: { ", "").replace(" }\n", "");
    let text = "{{messages[0].attachments[0].size}} {{messages[0].body}}";
    let rules = format!(
        "sources: {{ {} }}\nrules: [{{ match: {{ path: [box0, box1, box2, box3, box4, box5, box6, box7] }}, actions: [send: {{ channel: telegram, to: 7, text: '{text}' }}] }}]",
        Vec::from_iter((0..8).map(source)).join(", ")
    );
    let gateway = Gateway::on_sqlite().env("MAIL", MAIL_PASSWORD).rules(&rules).start();
    until("the first fetches", || gateway.status()["sources"].as_array().unwrap().iter().all(|it| it["state"] == "ok"));
    let idle = gateway.memory_mb("VmRSS");
    let file = format!("{}\n", "QUJD".repeat(19)).repeat(250_000);
    server.deliver(format!(
        "Subject: scan\nContent-Type: multipart/mixed; boundary=a\n\n--a\nContent-Type: application/pdf
Content-Transfer-Encoding: base64\n\n{file}--a\nContent-Type: text/plain\n\nThe end.\n--a--\n"
    ));
    (1..=8).for_each(|count| drop(gateway.mock.telegram.wait_for(count)));
    assert_eq!(gateway.mock.telegram.texts(), ["14250000 The end."; 8]);
    let grown = gateway.memory_mb("VmHWM") - idle;
    assert!(grown < 200, "{grown} MB");
}
