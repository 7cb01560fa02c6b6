//! A stored job that this version cannot read.

use super::new_gateway;
use crate::support::*;

/// Two jobs for one chat, of which the first is then stored as `spec`.
fn with_first_job_as(spec: &str) -> Gateway {
    let mut gateway = new_gateway().action("send: { channel: telegram, to: 7, text: '{{text}}' }").start();
    gateway.mock.telegram.script([Answer::error(401, "Unauthorized")]);
    gateway.accept("in", json!({ "text": "first" }));
    gateway.accept("in", json!({ "text": "second" }));
    gateway.wait_for_job("paused");
    gateway.stop();
    assert_has(&gateway.sql("SELECT spec FROM jobs WHERE state = 'paused'"), &[r#""version":1"#]);
    gateway.sql(&format!("UPDATE jobs SET spec = {spec} WHERE state = 'paused'"));
    gateway.start()
}

#[test]
fn a_damaged_job_fails_alone_and_breaks_no_command() {
    let gateway = with_first_job_as("'{\"rule\": 7'");
    gateway.mock.telegram.wait_for_text("second");
    let job = gateway.wait_for_job("failed");
    assert_eq!((&*job.rule, &*job.action), ("it", "unreadable"));
    assert_has(job.error(), &["damaged"]);
    let event = gateway.event_id(&["--text", "first"]);
    for command in [
        &["jobs", "show", &job.id][..],
        &["events", "show", &event],
        &["rules", "backtest"],
        &["jobs", "cancel", &job.id],
    ] {
        gateway.cli(command).assert_code(0);
    }
}

#[test]
fn a_newer_versions_job_waits_whole_for_a_node_that_can_read_it() {
    let mut gateway = with_first_job_as(r#"replace(spec, '"version":1', '"version":99')"#);
    until("the job to wait", || gateway.jobs_in("paused").iter().any(|job| job.error().contains("newer openclaw")));
    gateway.stop();
    gateway.sql(r#"UPDATE jobs SET spec = replace(spec, '"version":99', '"version":1')"#);
    gateway.launch();
    gateway.mock.telegram.wait_for(3);
    assert_eq!(gateway.mock.telegram.texts(), ["first", "first", "second"]);
}

#[test]
fn a_silence_whose_last_event_is_damaged_is_told_with_a_notice() {
    let rules = "rules: [{ match: { path: in }, absent: { for: 1h, key: '{{name}}' }, actions: [send: { channel: telegram, to: 7, text: '{{@absent.key}} is silent' }] }]";
    let gateway = Gateway::on_sqlite().rules(rules).start();
    gateway.accept("in", json!({ "name": "backup" }));
    gateway.sql("UPDATE watches SET frame = '{', due = 0");
    gateway.mock.telegram.wait_for_text("backup is silent");
    gateway.wait_for_console("without its last event");
}
