//! What only the leading node does, and how the lead moves.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const TICKS: &str = "workspace/ticks.jsonl";
const DUTIES: &str = "
rules:
  - { id: tick, match: { schedule: '* * * * * *' }, actions: [append: { file: ticks.jsonl, json: '{{payload}}' }] }
  - { id: call, match: { path: in }, actions: [http: { url: '<mock>/out' }] }";

/// A schedule, heartbeats, the Telegram poller, and a Gmail watcher that notes its start in its node's home.
fn with_duties() -> Option<[Gateway; 2]> {
    let gmail = json!({ "account": "me@example.com", "topic": "projects/shop/topics/mail", "pushToken": "push-5e1d" });
    let gog = "#!/bin/sh\n[ $3 = serve ] || exit 0\necho watching >> \"$HOME/.openclaw/watcher\"\n\
        while kill -0 $PPID; do sleep 0.2; done\n";
    let first = Gateway::on_postgres()?
        .with_owner()
        .rules(DUTIES)
        .file("workspace/HEARTBEAT.md", "- Check the kiln")
        .config(json!({ "hooks": { "presets": ["gmail"], "gmail": gmail } }))
        .config(json!({ "agents": { "defaults": { "heartbeat": { "every": "1s" } } } }))
        .file("bin/gog", gog);
    std::fs::set_permissions(first.path("bin/gog"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", first.path("bin").display(), std::env::var("PATH").unwrap());
    let second = first.peer().env("PATH", &path);
    let first = first.env("PATH", &path).start();
    first.wait_to_lead();
    Some([first, second.start()])
}

#[track_caller]
fn assert_does_the_duties(node: &Gateway) {
    assert_eq!(node.wait_for_file("watcher", "watching"), "watching\n");
    until("two ticks", || node.json_lines(TICKS).len() >= 2);
    node.mock.heartbeat.wait_for(node.mock.heartbeat.count() + 1);
    assert_eq!(node.text_bot("hello"), Mock::REPLY);
}

#[track_caller]
fn assert_no_time_struck_twice(gateway: &Gateway) {
    let fired = gateway.events(&["--event", "schedule", "--outcome", "fired"]);
    let time = |event: &Value| gateway.story(event["id"].as_str().unwrap())["payload"]["scheduled"].to_string();
    assert_eq!(BTreeSet::from_iter(fired.iter().map(time)).len(), fired.len());
}

#[test]
fn only_the_leader_does_the_duties_and_it_hands_them_over_when_it_stops() {
    let Some([mut first, mut second]) = with_duties() else { return };
    assert_does_the_duties(&first);
    assert!(!second.has("watcher") && !second.has(TICKS));
    assert_eq!(first.events(&["--outcome", "duplicate"]), [json!(null); 0], "two nodes heard or struck the same");
    assert_has(&second.cli(&["chat", "-m", "hello"]).assert_failure().text(), &["the node that leads"]);

    first.stop();
    assert_eq!(first.sql("SELECT count(*) FROM nodes"), "1");
    assert_does_the_duties(&second);
    second.stop();
    assert_no_time_struck_twice(&second);
    assert_eq!(second.mock.telegram.count(), 2);
}

#[test]
fn a_dead_leaders_duties_and_its_running_job_move_to_another_node() {
    let Some([mut first, mut second]) = with_duties() else { return };
    second.stop();
    first.mock.sink.hold();
    let id = first.accept("in", "{}").run_id();
    first.mock.sink.first();
    first.kill();
    first.mock.sink.release();

    second.launch();
    second.wait_to_lead();
    assert_does_the_duties(&second);
    let status = second.status();
    let roles = status["nodes"].as_array().unwrap().iter().map(|it| (it["alive"] == true, it["leader"] == true));
    assert_eq!(sorted(roles), [(false, false), (true, true)]);
    let calls = second.mock.sink.wait_for(2);
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.header("idempotency-key"))), [&id; 2]);
    second.stop();
    assert_no_time_struck_twice(&second);
}

#[test]
fn jobs_that_touch_a_disk_wait_for_a_leader_and_run_there() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let actions = "exec: { command: [touch, ran] }, write: { file: note, text: hello }, http: { url: '<mock>' },
        send: { channel: last, text: greetings }";
    let gateway = gateway.rules(&format!("rules: [{{ match: {{ path: in }}, actions: [{actions}] }}]"));
    let helper = gateway.peer().never_leading().start();
    helper.accept("in", "{}");
    assert_eq!(helper.wait_for_job("done").action, "http");
    assert_eq!((helper.jobs_in("queued").len(), helper.status()["leader"].take()), (3, json!(false)));

    let leader = gateway.start();
    leader.settle();
    assert!(leader.has("workspace/ran") && leader.has("workspace/note"));
    assert_has(&leader.console(), &["greetings"]);
}

#[test]
fn status_lists_every_node_with_its_rules() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let [first, second] = gateway.rules("rules: []").start_nodes();
    second.reload_rules(DUTIES);
    let hashes = [&first, &second].map(|node| node.status()["rulesHash"].as_str().unwrap().to_owned());
    assert_ne!(hashes[0], hashes[1]);
    let listed = |node: &Gateway, hash: &str| {
        let wanted = json!({ "rulesHash": hash, "alive": true, "leader": node.port() == first.port() });
        let is_named = |it: &Value| it["name"].as_str().unwrap().ends_with(&format!(":{}", node.port()));
        first.status()["nodes"].as_array().unwrap().iter().any(|it| is_named(it) && holds(&wanted, it))
    };
    until("both to be listed", || listed(&first, &hashes[0]) && listed(&second, &hashes[1]));
    assert_has(&first.cli(&["gateway", "status"]).stdout, &["leader", "follower", &hashes[0], &hashes[1]]);
}

#[test]
fn nodes_that_start_together_on_an_empty_database_migrate_once_and_one_leads() {
    let Some(gateway) = Gateway::on_postgres() else { return };
    let peers = [(); 4].map(|()| gateway.peer());
    let nodes = std::thread::scope(|it| peers.map(|peer| it.spawn(|| peer.start())).map(|peer| peer.join().unwrap()));
    until("all to attend", || gateway.sql("SELECT count(*) FROM nodes") == "4");
    until("one to lead", || nodes.iter().any(|node| node.log_count("leads now") > 0));
    assert_eq!(nodes.iter().map(|node| node.log_count("leads now")).sum::<usize>(), 1);
    nodes.iter().for_each(|node| assert_lacks(&node.log(), &["ERROR"]));
}
