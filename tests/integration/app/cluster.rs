//! Several nodes on one PostgreSQL database act as one gateway.

use std::time::Duration;

use crate::support::*;

const SEND: &str = "send: { channel: telegram, to: 7, text: '{{#each @batch}}{{n}};{{/each}}' }";

/// A leader and two others, with one rule for `/hooks/in`.
fn three(control: &str, action: &str) -> Option<[Gateway; 3]> {
    let rules = format!("rules: [{{ id: it, match: {{ path: in }}, {control} actions: [{action}] }}]");
    Some(Gateway::on_postgres()?.rules(&rules).start_nodes())
}

/// A leader that runs no agent jobs, as its one slot is taken, and the node that does.
fn with_agents_elsewhere(gateway: Gateway) -> [Gateway; 2] {
    let other = gateway.peer().never_leading();
    let leader = gateway.file("rules/slots.yaml", "settings: { concurrency: { agent: 1 } }").start();
    leader.mock.heartbeat.hold();
    leader.accept("agent", json!({ "message": "take the slot", "model": "mock/mh", "deliver": false }));
    leader.mock.heartbeat.first();
    [leader, other.start()]
}

/// Each node gets these numbers, all at the same time.
fn post_together(nodes: &[Gateway], numbers: impl Fn(usize) -> std::ops::Range<usize> + Sync) {
    std::thread::scope(|scope| {
        for (place, node) in nodes.iter().enumerate() {
            let numbers = numbers(place);
            scope.spawn(move || numbers.for_each(|n| drop(node.accept("in", json!({ "n": n, "node": place })))));
        }
    });
}

fn numbers_sent(gateway: &Gateway) -> Vec<usize> {
    gateway.mock.telegram.texts().concat().split_terminator(';').map(|n| n.parse().unwrap()).collect()
}

#[test]
fn a_key_that_reaches_all_nodes_at_once_fires_once() {
    let Some(nodes) = three("dedupe: { key: '{{n}}' },", "http: { url: '<mock>/{{n}}' }") else { return };
    post_together(&nodes, |_| 10..50);
    nodes[0].settle();
    let called = sorted(nodes[0].mock.sink.calls().into_iter().map(|call| call.target));
    assert_eq!(called, Vec::from_iter((10..50).map(|n| format!("/{n}"))));
    assert_eq!(nodes[2].events(&["--outcome", "duplicate"]).len(), 80);
}

#[test]
fn a_request_sent_again_to_another_node_gets_the_same_run() {
    let Some(nodes) = three("", "http: { url: '<mock>' }") else { return };
    let request = Request::post("/hooks/in", "{}").bearer(TOKEN).header("idempotency-key", "one");
    let ids = nodes.each_ref().map(|node| node.send(&request).assert_status(200).run_id());
    assert_eq!(ids.each_ref(), [&nodes[1].wait_for_job("done").id; 3]);
    assert_eq!(nodes[0].mock.sink.count(), 1);
}

#[test]
fn a_lane_runs_one_job_at_a_time_in_order_whichever_node_took_them() {
    let Some(nodes) = three("", "send: { channel: telegram, to: 7, text: '{{n}};' }") else { return };
    for n in 0..30 {
        nodes[n % 3].accept("in", json!({ "n": n }));
    }
    post_together(&nodes, |place| 100 * (place + 1)..100 * (place + 1) + 30);
    nodes[0].settle();
    let sent = numbers_sent(&nodes[0]);
    assert_eq!((&sent[..30], sent.len()), (&Vec::from_iter(0..30)[..], 120));
    assert!((1..=3).all(|sender| sent.iter().filter(|n| *n / 100 == sender).is_sorted()), "{sent:?}");
    assert_eq!(nodes[0].mock.telegram.high_water(), 1);
}

#[test]
fn a_rules_concurrency_counts_all_nodes() {
    let Some(nodes) = three("concurrency: 2,", "http: { url: '<mock>/{{n}}' }") else { return };
    let sink = &nodes[0].mock.sink;
    sink.always(Answer::ok().after(Duration::from_millis(5)));
    sink.hold();
    post_together(&nodes, |_| 0..20);
    sink.wait_for(2);
    sink.release();
    nodes[0].settle();
    assert_eq!((sink.count(), sink.high_water()), (60, 2));
}

#[test]
fn each_node_brings_its_own_slots() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let nodes = gateway.rules("settings: { concurrency: { agent: 2 } }").start_nodes::<3>();
    nodes[0].mock.model.hold();
    for _ in 0..8 {
        nodes[0].accept("agent", json!({ "message": "think", "deliver": false }));
    }
    nodes[0].mock.model.wait_for(6);
    let status = nodes[1].status();
    assert_eq!(Vec::from_iter(status["nodes"].as_array().unwrap().iter().map(|node| &node["running"])), [2; 3]);
}

#[test]
fn a_batch_collects_from_all_nodes_and_never_exceeds_its_size() {
    let Some(nodes) = three("batch: { window: 1h, max: 10 },", SEND) else { return };
    post_together(&nodes, |place| 20 * place..20 * place + 20);
    nodes[0].wait_for_outcome("held", 0);
    nodes[0].settle();
    let sizes = Vec::from_iter(nodes[0].mock.telegram.texts().iter().map(|text| text.matches(';').count()));
    assert_eq!((sizes, sorted(numbers_sent(&nodes[0]))), (vec![10; 6], Vec::from_iter(0..60)));
}

#[test]
fn a_limit_counts_all_nodes() {
    let Some(nodes) = three("limit: { runs: 5, per: 1h, overflow: drop },", SEND) else { return };
    post_together(&nodes, |_| 0..10);
    nodes[1].wait_for_outcome("dropped", 25);
    nodes[1].settle();
    assert_eq!(nodes[0].mock.telegram.count(), 5);
}

#[test]
fn a_session_its_wakes_and_the_history_go_on_at_another_node() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let [mut first, second] = gateway.start_nodes();
    first.chat("fire the kiln");
    first.accept("wake", json!({ "text": "the ferry is late", "mode": "next-heartbeat" }));
    first.stop();

    second.accept("wake", json!({ "text": "the train is early" }));
    assert_has(&second.mock.heartbeat.first().turn(), &["the ferry is late", "the train is early"]);
    second.wait_to_lead();
    second.chat("is it hot?");
    assert_has(&second.mock.model.last().prompt(), &["fire the kiln"]);
    let story = second.story(&second.event_id(&["--path", "wake", "--event", "webhook", "--text", "ferry"]));
    assert_eq!(story["jobs"][0]["state"], "done");
}

#[test]
fn tail_shows_an_event_that_commits_after_a_later_one() {
    let Some([first, second, _]) = three("", "http: { url: '<mock>/{{n}}' }") else { return };
    first.accept("in", json!({ "n": 0 }));
    let tail = first.spawn(&["events", "tail", "--json"]);
    tail.wait_for("webhook");
    // A number that is taken now and used later, as by a transaction that is slow to commit.
    let early = first.sql("SELECT nextval(pg_get_serial_sequence('events', 'seq'))");
    second.accept("in", json!({ "n": 1 }));
    tail.wait_for(&second.event_id(&["--path", "in"]));
    first.sql(&format!(
        "INSERT INTO events SELECT {early}, uuid_send(gen_random_uuid()), time, name, 'straggler', status, outcome,
            root, parent, rules, reason, details, body FROM events ORDER BY seq DESC LIMIT 1"
    ));
    tail.wait_for("straggler");
}

#[test]
fn a_sender_that_waits_hears_of_a_run_on_another_node() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let [leader, _other] = with_agents_elsewhere(gateway);
    let answer = leader.accept("agent", json!({ "message": "hello", "waitForCompletion": true, "deliver": false }));
    assert_eq!(answer.json()["completion"]["status"], "ok");
}

#[test]
fn the_owner_approves_at_the_leader_what_a_turn_on_another_node_asks() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let rules = "
        rules:
          - { match: { event: before_tool_call }, actions: [ask: 'Run {{params.command}}?'] }
          - { match: { path: in }, actions: [agent: { message: go, tools: [exec], deliver: false }] }";
    let [leader, other] = with_agents_elsewhere(gateway.with_owner().with_exec().rules(rules));
    leader.text_bot("hello");
    leader.mock.model.script([Answer::calls("exec", json!({ "command": "echo yes > ran" }))]);
    leader.accept("in", "{}");
    let id = leader.approval_id();
    assert!(!other.has("workspace/ran"));
    leader.text_bot(&format!("/approve {id}"));
    other.wait_for_file("workspace/ran", "yes");
}

#[test]
fn a_job_cancelled_at_one_node_is_cut_off_at_the_one_that_runs_it() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let [leader, _other] = with_agents_elsewhere(gateway);
    leader.mock.model.hold();
    let id = leader.accept("agent", json!({ "message": "think hard", "deliver": false })).run_id();
    leader.mock.model.wait_for_text("think hard");
    leader.cli(&["jobs", "cancel", &id]).assert_code(0);
    until("the call to be dropped", || leader.mock.model.in_flight() == 0);
}
