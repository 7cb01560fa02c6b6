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
