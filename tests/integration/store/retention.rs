//! `settings.retention`, on either store.

use super::new_gateway;
use crate::support::*;

const CALL: &str = "http: { url: '<mock>/out' }";

fn restart_with(gateway: &mut Gateway, bound: &str) {
    gateway.settle();
    gateway.stop();
    gateway.write("rules/settings.yaml", &format!("settings: {{ retention: {{ {bound} }} }}"));
    gateway.launch();
}

#[test]
fn history_past_its_age_or_size_is_pruned_but_a_dead_job_is_kept() {
    for bound in ["maxAge: 1ms", "maxBytes: 1MiB"] {
        let mut gateway = new_gateway().action(CALL).start();
        gateway.mock.sink.script([Answer::error(404, "no such thing")]);
        for _ in 0..5 {
            gateway.accept("in", json!({ "filler": incompressible(400_000) }));
        }
        restart_with(&mut gateway, bound);
        until("finished jobs to be pruned", || gateway.jobs_in("done").len() < 2);
        assert_eq!(gateway.jobs_in("failed").len(), 1, "{bound}");
    }
}

#[test]
fn a_store_full_of_dead_jobs_gives_503_until_they_are_cancelled() {
    let mut gateway = new_gateway().action(CALL).start();
    gateway.mock.sink.always(Answer::error(404, "no such thing"));
    let ids = [(); 4].map(|()| gateway.accept("in", json!({ "filler": incompressible(400_000) })).run_id());
    gateway.settle();
    gateway.reload_rules("settings: { retention: { maxBytes: 1MiB } }\nrules: [{ match: { path: in }, actions: [] }]");
    until("it to be full", || gateway.send(&Request::get("/readyz")).status == 503);
    gateway.post("wake", json!({ "text": "no room" })).assert_status(503);
    assert_eq!(gateway.jobs_in("failed").len(), 4);

    ids.iter().for_each(|id| drop(gateway.cli(&["jobs", "cancel", id]).assert_code(0)));
    gateway.crash_and_restart();
    until("the jobs to be pruned", || gateway.jobs().len() < 3);
    gateway.accept("wake", json!({ "text": "room again" }));
}

#[test]
fn all_that_is_old_goes_but_a_held_event_a_live_key_and_the_main_session() {
    let rules = "
        rules:
          - match: { path: run }
            dedupe: { for: 1ms }
            limit: { runs: 9, per: 1s }
            actions: [agent: { message: hello, sessionKey: 'hook:old', sessionMode: persistent, deliver: false }]
          - { match: { path: once }, dedupe: { for: 1h }, actions: [http: { url: '<mock>/once' }] }
          - { match: { path: later }, batch: { window: 1h }, actions: [http: { url: '<mock>/later' }] }";
    let mut gateway = new_gateway().rules(rules).start();
    for path in ["run", "once", "later"] {
        gateway.accept(path, "{}");
    }
    gateway.wait_for_outcome("held", 1);
    gateway.chat("hello");
    gateway.settle();
    assert_eq!(gateway.sql("SELECT count(DISTINCT session) FROM messages"), "2");
    gateway.sql("UPDATE spending SET expires = 0");

    restart_with(&mut gateway, "maxAge: 1ms");
    until("the sweep", || gateway.sql("SELECT DISTINCT session FROM messages") == "agent:main:main");
    let left = ["dedupe", "spending", "members"].map(|it| gateway.sql(&format!("SELECT count(*) FROM {it}")));
    assert_eq!(left, ["1", "0", "1"]);
    let kept = gateway.events(&["--event", "webhook"]);
    assert_eq!(Vec::from_iter(kept.iter().map(|event| &event["path"])), ["later"]);
    gateway.accept("once", "{}");
    gateway.wait_for_outcome("duplicate", 1);
}

#[test]
fn sessions_that_fill_the_store_make_room_and_the_owner_is_told() {
    let run = "agent: { message: '{{text}}', sessionKey: 'hook:t:{{n}}', sessionMode: persistent, deliver: false }";
    let mut gateway = new_gateway().action(run).start();
    (0..100).for_each(|n| drop(gateway.accept("in", json!({ "n": n, "text": incompressible(15_000) }))));
    restart_with(&mut gateway, "maxBytes: 1MiB");
    gateway.wait_for_console("Sessions have filled the store");
    until("it to have room", || gateway.send(&Request::get("/readyz")).status == 200);
    assert_ne!(gateway.sql("SELECT count(*) FROM sessions").trim(), "0");
}
