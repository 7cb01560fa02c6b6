//! No script can take the gateway down.

use std::fs;

use crate::support::*;

/// `/hooks/bad` runs this code when the payload says `fail`; `/hooks/good` has another script, `/hooks/plain` none.
fn with_fault(code: &str, timeout: &str) -> Gateway {
    let rules = format!(
        "
        settings: {{ scripts: {{ transformTimeout: {timeout}, maxMemory: 128MiB }} }}
        rules:
          - id: faulty
            match: {{ path: bad }}
            transform: {{ module: lib/bad.mjs }}
            actions: [wake: {{ text: a }}]
          - {{ match: {{ path: good }}, transform: {{ module: lib/good.mjs }}, actions: [wake: {{ text: b }}] }}
          - {{ match: {{ path: plain }}, actions: [respond: {{ body: plain }}] }}"
    );
    let source = format!(
        "import fs from 'fs';
        export default ({{ payload }}) => {{
            if (!payload.fail) return;
            fs.writeFileSync('<state>/started', `${{process.pid}}\\n`);
            {code}
        }};"
    );
    Gateway::new()
        .rules(&rules)
        .file("rules/lib/bad.mjs", &source)
        .file("rules/lib/good.mjs", "export default () => {};")
}

#[track_caller]
fn assert_fails_alone(code: &str, timeout: &str, reason: &str) {
    let gateway = with_fault(code, timeout).start();
    std::thread::scope(|scope| {
        let failing = scope.spawn(|| gateway.post("bad", json!({ "fail": true })));
        gateway.wait_for_file("started", "\n");
        gateway.accept("good", "{}");
        gateway.accept("plain", "{}");
        failing.join().unwrap().assert_status(500);
    });
    assert_has(&gateway.wait_for_log(reason), &["faulty", "bad.mjs"]);
    for path in ["bad", "good", "plain"] {
        gateway.accept(path, "{}");
    }
}

/// The process that runs the faulty script, which is left spinning.
fn start_spinning(gateway: &Gateway) -> (std::net::TcpStream, String) {
    let request = Request::post("/hooks/bad", json!({ "fail": true })).bearer(TOKEN);
    (gateway.connect_and_write(&request.to_bytes()), gateway.wait_for_file("started", "\n").trim().to_owned())
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn an_endless_loop_fails_one_event() {
    assert_fails_alone("for (;;);", "5s", "did not finish within 5s");
}

#[test]
fn a_catastrophic_regex_fails_one_event() {
    assert_fails_alone("/^(a+)+$/.test('a'.repeat(64) + '!');", "5s", "did not finish within 5s");
}

#[test]
fn a_memory_bomb_fails_one_event() {
    let code = "const hoard = []; for (let text = 'x'.repeat(1024); ; text += text) hoard.push(text);";
    assert_fails_alone(code, "1m", "more than 128 MiB");
}

#[test]
fn a_stack_overflow_fails_one_event() {
    assert_fails_alone("const deeper = () => deeper() + 1; deeper();", "1m", "stack");
}

#[test]
fn process_exit_fails_one_event() {
    assert_fails_alone("process.exit(3);", "1m", "process.exit(3)");
}

#[test]
fn a_promise_that_never_settles_fails_one_event() {
    assert_fails_alone("return new Promise(() => {});", "1m", "never settles");
}

#[test]
fn every_webhook_is_answered_while_a_script_is_still_spinning() {
    let gateway = with_fault("for (;;);", "10m").start();
    let (_request, pid) = start_spinning(&gateway);
    for path in ["good", "plain", "bad"] {
        gateway.accept(path, "{}");
    }
    assert!(is_running(&pid));
}

#[test]
fn a_spinning_script_ends_when_the_gateway_is_killed() {
    let mut gateway = with_fault("for (;;);", "10m").start();
    let (_request, pid) = start_spinning(&gateway);
    assert!(is_running(&pid));
    gateway.kill();
    until("the script's process to end", || !is_running(&pid));
}

#[test]
fn another_process_is_started_only_for_a_script() {
    let has_children = |gateway: Gateway| {
        let gateway = gateway.enable("command-logger").enable("session-memory").start();
        gateway.chat("/new");
        gateway.settle();
        let stats =
            fs::read_dir("/proc").unwrap().filter_map(|it| fs::read_to_string(it.ok()?.path().join("stat")).ok());
        let mut parents = stats.filter_map(|stat| stat.rsplit(") ").next()?.split(' ').nth(1)?.parse::<u32>().ok());
        parents.any(|parent| parent == gateway.pid())
    };
    assert!(!has_children(Gateway::new().hook_in("hooks/unselected", &["command"], &pushing("hi"))));
    assert!(has_children(Gateway::new().hook("it", &["command"], &pushing("hi"))));
}

#[test]
fn a_handler_past_its_deadline_is_stopped_and_the_next_one_runs() {
    let gateway = Gateway::new()
        .rules("settings: { scripts: { handlerTimeout: 5s } }")
        .hook("a-spinner", &["command:new"], "export default () => { for (;;); };")
        .hook("b-greeter", &["command:new"], &pushing("still here"))
        .start();
    assert_has(&gateway.chat("/new"), &["still here"]);
    assert_has(&gateway.wait_for_log("did not finish within 5s"), &["a-spinner"]);
}
