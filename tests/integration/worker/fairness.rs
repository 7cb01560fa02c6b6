//! No host, chat, script or rule starves the others.

use super::new_gateway;
use crate::support::*;

#[test]
fn another_rules_job_gets_the_next_slot_of_a_backlog() {
    let rules = "
settings: { concurrency: { http: 1 } }
rules:
  - { id: slow, match: { path: slow }, actions: [http: { url: '<mock>/slow' }] }
  - { id: page, match: { path: page }, actions: [http: { url: '<mock>/page' }] }";
    let gateway = new_gateway().rules(rules).start();
    gateway.mock.sink.hold();
    (0..10).for_each(|_| drop(gateway.accept("slow", "{}")));
    gateway.mock.sink.first();
    gateway.accept("page", "{}");
    gateway.mock.sink.release();
    assert_eq!(gateway.mock.sink.wait_for(11)[1].target, "/page");
}

#[test]
fn a_host_that_hangs_holds_only_its_own_slots() {
    let hanging = Mock::start();
    hanging.sink.hold();
    let actions = format!("[http: {{ url: '{}/crm' }}, http: {{ url: '<mock>/page' }}]", hanging.url);
    let gateway = new_gateway().rules(&format!("rules: [{{ match: {{ path: in }}, actions: {actions} }}]")).start();
    (0..60).for_each(|_| drop(gateway.accept("in", "{}")));
    gateway.mock.sink.wait_for(60);
    hanging.sink.wait_for(16);
    assert_eq!(hanging.sink.count(), 16);
}

#[test]
fn a_new_chat_takes_its_turn_beside_the_backlog_of_another() {
    let rules = "settings: { concurrency: { send: 1 } }\nrules: [{ match: { path: in }, actions: [send: { channel: telegram, to: '{{chat}}', text: Hi }] }]";
    let gateway = new_gateway().rules(rules).start();
    gateway.mock.telegram.hold();
    for chat in [1, 1, 1, 1, 1, 2] {
        gateway.accept("in", json!({ "chat": chat }));
    }
    gateway.mock.telegram.release();
    assert_eq!(gateway.mock.telegram.wait_for(6)[1].chat(), "2");
}

#[test]
fn a_retry_after_holds_all_jobs_of_its_model_or_host_but_not_one_retried_by_hand() {
    for action in ["agent: { message: Hi }", "http: { url: '<mock>/out' }"] {
        let rules = format!(
            "settings: {{ concurrency: {{ agent: 1, http: 1 }} }}\nrules: [{{ match: {{ path: in }}, retry: {{ attempts: 2 }}, actions: [{action}] }}]"
        );
        let gateway = new_gateway().rules(&rules).start();
        let service = if action.starts_with("agent") { &gateway.mock.model } else { &gateway.mock.sink };
        service.script([Answer::error(429, "slow down").header("retry-after", 3600)]);
        let ids = [(); 5].map(|()| gateway.accept("in", "{}").run_id());
        until("all to have been tried", || gateway.log_count("is tried again") == 5);
        until("four to be held untried", || gateway.jobs().iter().filter(|job| job.attempts == 0).count() == 4);
        assert_eq!(service.count(), 1);
        gateway.cli(&["jobs", "retry", &ids[4]]).assert_code(0);
        until("it to be done", || gateway.job(&ids[4])["state"] == "done");
    }
}

#[test]
fn a_script_that_hangs_in_one_rules_batch_holds_up_no_other_rules() {
    let rules = "
settings: { scripts: { transformTimeout: 5m } }
rules:
  - { id: stuck, match: { path: stuck }, batch: { max: 1 }, actions: [emit: { event: 'custom:x' }] }
  - { match: { event: 'custom:x' }, transform: { module: hang.js }, actions: [agent: { message: Hi }] }
  - { id: sound, match: { path: sound }, batch: { max: 1 }, actions: [send: { channel: telegram, to: 7, text: sound }] }";
    let hang = "export default async () => { await fetch('<mock>/hang'); };";
    let gateway = new_gateway().rules(rules).file("rules/hang.js", hang).start();
    gateway.mock.sink.hold();
    gateway.accept("stuck", "{}");
    gateway.mock.sink.first();
    gateway.accept("sound", "{}");
    gateway.mock.telegram.wait_for_text("sound");
}

#[test]
fn calls_that_wait_behind_a_blocking_script_keep_their_own_time() {
    let rules = "settings: { scripts: { transformTimeout: 4s } }\nrules: [{ match: { path: in }, transform: { module: slow.js }, actions: [agent: { message: Hi }] }]";
    let slow =
        "import { execSync } from 'node:child_process';\nexport default () => { execSync('sleep 0.6'); return null; };";
    let gateway = new_gateway().rules(rules).file("rules/slow.js", slow).start();
    std::thread::scope(|scope| {
        let posts = Vec::from_iter((0..40).map(|_| scope.spawn(|| gateway.post("in", "{}").status)));
        assert_eq!(Vec::from_iter(posts.into_iter().map(|post| post.join().unwrap())), [204; 40]);
    });
}

#[test]
fn many_hosts_that_hang_leave_slots_for_another_rule() {
    for (rules, hosts) in [(5, 1), (1, 60)] {
        let hanging = Vec::from_iter((0..rules * hosts).map(|_| Mock::start()));
        hanging.iter().for_each(|mock| mock.sink.hold());
        let rule = |(number, mocks): (usize, &[Mock])| {
            let actions =
                Vec::from_iter(mocks.iter().map(|mock| json!({ "http": { "url": mock.url, "timeout": "5m" } })));
            json!({ "match": { "path": format!("stuck{number}") }, "actions": actions })
        };
        let sound = json!({ "match": { "path": "in" }, "actions": [{ "http": { "url": "<mock>/page" } }] });
        let all = Vec::from_iter(hanging.chunks(hosts).enumerate().map(rule).chain([sound]));
        let gateway = new_gateway().rules(&json!({ "rules": all }).to_string()).start();
        for rule in 0..rules {
            (0..20usize.div_ceil(hosts)).for_each(|_| drop(gateway.accept(&format!("stuck{rule}"), "{}")));
        }
        until("the slots to fill", || hanging.iter().map(|mock| mock.sink.count()).sum::<usize>() >= 32);
        (0..3).for_each(|_| drop(gateway.accept("in", "{}")));
        gateway.mock.sink.wait_for(3);
    }
}

#[test]
fn a_rule_with_nothing_running_gets_a_slot_though_its_host_or_its_queue_is_full() {
    let stuck = |path: &str, url: &str| json!({ "match": { "path": path }, "actions": [{ "http": { "url": url, "timeout": "5m" } }] });
    let shared = Mock::start();
    shared.sink.answer_with(|call| match &*call.target {
        "/hang" => Answer::ok().after(std::time::Duration::from_secs(300)),
        _ => Answer::ok(),
    });
    let others = Vec::from_iter((0..12).map(|_| Mock::start()));
    others.iter().for_each(|mock| mock.sink.hold());
    let own = [stuck("stuck", &format!("{}/hang", shared.url)), stuck("in", &format!("{}/page", shared.url))];
    let rules = others.iter().enumerate().map(|(number, mock)| stuck(&format!("stuck{number}"), &mock.url));
    let gateway = new_gateway().rules(&json!({ "rules": Vec::from_iter(rules.chain(own)) }).to_string()).start();
    let sound_ones_pass = |total| {
        (0..3).for_each(|_| drop(gateway.accept("in", "{}")));
        shared.sink.wait_for(total);
    };
    (0..20).for_each(|_| drop(gateway.accept("stuck", "{}")));
    shared.sink.wait_for(16);
    sound_ones_pass(19);
    for (number, mock) in others.iter().enumerate() {
        (0..20).for_each(|_| drop(gateway.accept(&format!("stuck{number}"), "{}")));
        mock.sink.first();
    }
    sound_ones_pass(22);
    assert_eq!(shared.sink.calls().iter().filter(|call| call.target == "/hang").count(), 16);
}

#[test]
fn servers_that_stall_within_large_answers_hold_up_no_other() {
    use std::io::Write;
    let stalling = Vec::from_iter((0..6).map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap()));
    let poll = |url: String| json!({ "poll": { "url": url, "items": "$.data", "every": "1s" } });
    let mut sources = serde_json::Map::from_iter([("in".into(), poll("<mock>/list".into()))]);
    for (number, server) in stalling.iter().enumerate() {
        sources.insert(format!("stuck{number}"), poll(format!("http://{}", server.local_addr().unwrap())));
    }
    let gateway = new_gateway().rules(&format!("sources: {}\n{TELL_ITEM}", json!(sources)));
    gateway.mock.sink.always(Answer::json(200, json!({ "data": [] })));
    let gateway = gateway.start_source();
    let _open = Vec::from_iter(stalling.iter().map(|server| {
        let mut connection = server.accept().unwrap().0;
        write!(connection, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}", " ".repeat(12 << 20)).unwrap();
        connection
    }));
    gateway.mock.sink.always(Answer::json(200, json!({ "data": [{ "id": 1, "text": "x".repeat(2 << 20) }] })));
    assert_eq!(gateway.mock.telegram.first().text(), "1");
    assert!(gateway.mock.sink.count() < 30);
}

#[test]
fn heavy_items_that_wait_for_a_hanging_script_hold_up_no_other_source() {
    let rules = "
settings: { scripts: { transformTimeout: 5m } }
sources:
  in: { poll: { url: '<mock>/sound', items: $.data, every: 1s } }
  a: { poll: { url: '<mock>/dense', items: $.data }, backfill: 1h }
  b: { poll: { url: '<mock>/dense', items: $.data }, backfill: 1h }
  c: { poll: { url: '<mock>/dense', items: $.data }, backfill: 1h }
rules:
  - { match: { path: [a, b, c] }, transform: { module: hang.js }, actions: [agent: { message: Hi }] }
  - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: '{{id}}' }] }";
    let hang = "export default async () => { console.log('it hangs'); await new Promise((done) => setTimeout(done, 300000)); };";
    let gateway = new_gateway().rules(rules).file("rules/hang.js", hang);
    let dense = json!({ "data": [{ "id": 1, "rows": vec![1; 270_000] }] });
    let first = move |call: &Call| Answer::json(200, if call.target == "/dense" { dense.clone() } else { json!({}) });
    gateway.mock.sink.answer_with(first);
    let gateway = gateway.start();
    gateway.wait_for_log("it hangs");
    until("the sound source's first run", || {
        gateway.sql("SELECT count(*) FROM sources WHERE name = 'in' AND cursor IS NOT NULL") == "1"
    });
    gateway.mock.sink.always(Answer::json(200, json!({ "data": [{ "id": 2, "text": "x".repeat(2 << 20) }] })));
    assert_eq!(gateway.mock.telegram.first().text(), "2");
}

#[test]
fn large_jobs_for_a_host_that_hangs_wait_in_the_store_and_leave_room() {
    let hanging = Mock::start();
    hanging.sink.hold();
    let call = |url: &str| json!({ "http": { "url": url, "body": "{{text}}", "timeout": "5m" } });
    let rules =
        json!({ "rules": [{ "match": { "path": "in" }, "actions": [call(&hanging.url), call("<mock>/page")] }] });
    let gateway = new_gateway().rules(&rules.to_string()).start();
    (0..8).for_each(|_| drop(gateway.accept("in", json!({ "text": "x".repeat(3 << 20) }))));
    gateway.mock.sink.wait_for(8);
    hanging.sink.wait_for(3);
    assert_eq!(hanging.sink.count(), 3);
    hanging.sink.release();
    assert!(hanging.sink.wait_for(8).iter().all(|call| call.body.len() == 3 << 20));
}

#[test]
fn transforms_that_hang_on_large_bodies_hold_up_no_rule_without_one() {
    let rules = "
settings: { scripts: { transformTimeout: 5m } }
rules:
  - { match: { path: a }, transform: { module: a.js }, actions: [agent: { message: Hi }] }
  - { match: { path: b }, transform: { module: b.js }, actions: [agent: { message: Hi }] }
  - { match: { path: in }, actions: [send: { channel: telegram, to: 7, text: sound }] }";
    let hang = "export default async () => { await fetch('<mock>/hang'); return null; };";
    let gateway = new_gateway().rules(rules).file("rules/a.js", hang).file("rules/b.js", hang).start();
    let body = json!({ "rows": vec![1; 55_000] });
    gateway.mock.sink.hold();
    std::thread::scope(|scope| {
        scope.spawn(|| gateway.post("a", &body));
        scope.spawn(|| gateway.post("b", &body));
        gateway.mock.sink.wait_for(2);
        gateway.accept("in", &body);
        gateway.mock.telegram.wait_for_text("sound");
        gateway.mock.sink.release();
    });
}
