//! The admin API, and the commands that steer a running gateway.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const REPORTS: [&str; 3] = ["/api/status", "/api/hooks", "/api/plugins"];

#[test]
fn the_api_takes_the_admin_token_and_no_other_even_on_loopback() {
    let gateway = Gateway::new().start();
    for path in REPORTS {
        gateway.send(&Request::get(path)).assert_status(401);
        gateway.send(&Request::get(path).bearer(TOKEN)).assert_status(401);
        gateway.send(&Request::get(&format!("{path}?token={ADMIN_TOKEN}"))).assert_status(401);
        let report = gateway.send(&Request::get(path).bearer(ADMIN_TOKEN)).assert_status(200);
        assert!(!report.json().is_null(), "{report:?}");
        assert_lacks(&report.text, &[TOKEN, ADMIN_TOKEN, MODEL_KEY, BOT_TOKEN]);
    }
    gateway.send(&Request::post("/hooks/wake", json!({ "text": "hi" })).bearer(ADMIN_TOKEN)).assert_status(401);
}

#[test]
fn without_a_configured_token_one_is_generated_and_the_commands_find_it() {
    let gateway = Gateway::new().config(json!({ "gateway": null })).start();
    let token = gateway.read("rules-data/admin.token");
    assert!(token.trim().len() >= 32);
    gateway.send(&Request::get("/api/status").bearer("")).assert_status(401);
    gateway.send(&Request::get("/api/status").bearer(token.trim())).assert_status(200);
    assert_has(&gateway.chat("hello"), &[Mock::REPLY]);
    assert_lacks(&gateway.log(), &[token.trim()]);
}

#[test]
fn a_command_with_the_wrong_token_changes_nothing() {
    let gateway = Gateway::new().start();
    let url = format!("http://127.0.0.1:{}", gateway.port());
    let stranger = Gateway::bare().env("OPENCLAW_GATEWAY_URL", url).env("OPENCLAW_GATEWAY_TOKEN", TOKEN);
    for args in [&["gateway", "stop"][..], &["gateway", "restart"], &["chat", "-m", "hello"], &["hooks", "list"]] {
        assert_has(&stranger.cli(args).assert_failure().text(), &["token"]);
    }
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.log_count("listening on")), (0, 1));
    gateway.send(&Request::get("/readyz")).assert_status(200);
}

#[test]
fn status_tells_whether_the_gateway_runs_and_stop_ends_it_cleanly() {
    let mut gateway = Gateway::new().start();
    assert_has(&gateway.cli(&["gateway", "status"]).assert_code(0).stdout, &[&gateway.port().to_string()]);
    let stop = gateway.spawn(&["gateway", "stop"]);
    assert_eq!(gateway.wait_for_exit().code(), Some(0));
    stop.finish().assert_code(0);
    assert_has(&gateway.cli(&["gateway", "status"]).assert_failure().text(), &["running"]);
    assert_has(&gateway.cli(&["chat", "-m", "hello"]).assert_failure().text(), &["openclaw gateway"]);
}

#[test]
fn a_restart_refuses_no_connection_and_loses_no_request() {
    let gateway = Gateway::new().action("append: { file: log, text: '{{n}}' }").start();
    let is_over = AtomicBool::new(false);
    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let numbers = (0..5000).take_while(|_| !is_over.load(Ordering::SeqCst));
            numbers.inspect(|n| drop(gateway.accept("in", json!({ "n": n })))).collect::<Vec<u32>>()
        });
        gateway.wait_for_file("workspace/log", "\n");
        let restarts = [(); 2].map(|()| gateway.cli(&["gateway", "restart"]));
        is_over.store(true, Ordering::SeqCst);
        for restart in restarts {
            restart.assert_code(0);
        }
        sender.join().unwrap()
    });
    gateway.settle();
    assert_eq!(gateway.log_count("listening on"), 3);
    assert_eq!(gateway.json_lines("workspace/log"), sent);
}

#[test]
fn a_restart_reads_the_files_anew_even_with_reloading_off() {
    let gateway = Gateway::new().config(json!({ "gateway": { "reload": { "mode": "off" } } })).start();
    gateway.write("rules/test.yaml", "rules: [{ match: { path: in }, actions: [respond: { body: fresh }] }]");
    gateway.post("in", "{}").assert_status(404);
    gateway.cli(&["gateway", "restart"]).assert_code(0);
    assert_eq!(gateway.accept("in", "{}").text, "fresh");
}

#[test]
fn a_restart_onto_broken_rules_is_refused_and_the_gateway_goes_on() {
    let gateway = Gateway::new().action("respond: { body: old }").start();
    gateway.write("rules/test.yaml", "ruels: []");
    assert_has(&gateway.cli(&["gateway", "restart"]).assert_failure().text(), &["ruels"]);
    assert_eq!(gateway.accept("in", "{}").text, "old");
}

#[test]
fn a_safe_restart_lets_a_running_turn_finish_and_answers_webhooks_meanwhile() {
    let gateway = Gateway::new().action("respond: { body: here }").start();
    gateway.mock.model.hold();
    gateway.accept("agent", json!({ "message": "hello", "channel": "telegram", "to": "7" }));
    gateway.mock.model.wait_for(1);
    let restart = gateway.spawn(&["gateway", "restart", "--safe"]);
    gateway.wait_for_log("restart");
    assert_eq!(gateway.accept("in", "{}").text, "here");
    assert_eq!((gateway.mock.model.in_flight(), gateway.log_count("listening on")), (1, 1));

    gateway.mock.model.release();
    restart.finish().assert_code(0);
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.log_count("listening on")), (1, 2));
    assert_eq!(gateway.mock.telegram.texts(), [Mock::REPLY]);
}

#[test]
fn logs_prints_the_log_and_follows_it_when_asked() {
    let handler = "let calls = 0; export default () => console.log(`call number ${++calls}`);";
    let mut gateway = Gateway::new().hook("it", &["command:new"], handler).start();
    gateway.chat("/new");
    until("the first line", || gateway.cli(&["logs"]).assert_code(0).stdout.contains("call number 1"));

    let following = gateway.spawn(&["logs", "--follow"]);
    following.wait_for("call number 1");
    gateway.chat("/new");
    following.wait_for("call number 2");
    assert_eq!(following.text().matches("call number 1").count(), 1);

    gateway.stop();
    assert_has(&gateway.cli(&["logs"]).assert_code(0).stdout, &["listening on", "call number 2"]);
}
