//! A fault fails one call, and a worker lives exactly as long as it should.

use std::time::Duration;

use nix::unistd::{Pid, getpgid};
use openclaw::js::ErrorKind;
use serde_json::json;

use super::{PATIENT, Sandbox, assert_mentions, event, eventually};

const BRIEF: Duration = Duration::from_secs(2);

/// A process that nobody has reaped yet is over too.
fn is_over(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or_default();
    stat.contains(") Z ") || pid.trim().parse().is_ok_and(|pid| getpgid(Some(Pid::from_raw(pid))).is_err())
}

#[tokio::test]
async fn a_throw_gives_its_typescript_line_and_keeps_the_worker() {
    let sandbox = Sandbox::new("faults.ts");
    sandbox.value("probe").await;
    let error = sandbox.error("throws").await;
    assert_eq!((error.kind, &error.messages[..]), (ErrorKind::Threw, &["before".to_owned()][..]));
    assert_mentions(&error, "faults.ts:14:9: RangeError: too far");
    assert_mentions(&sandbox.error("misspells").await, "faults.ts:20:18: ReferenceError: totl is not defined");
    assert_mentions(&sandbox.error("throwsInTimer").await, "faults.ts:23:");
    assert_eq!(sandbox.value("probe").await["calls"], 2);
}

#[tokio::test]
async fn each_fault_fails_its_call_and_the_worker_is_replaced() {
    let sandbox = Sandbox::new("faults.ts");
    for (export, deadline, kind, text) in [
        ("spins", BRIEF, ErrorKind::Deadline, "did not finish within 2s"),
        ("chainsPromises", BRIEF, ErrorKind::Deadline, "did not finish"),
        ("backtracks", BRIEF, ErrorKind::Deadline, "did not finish"),
        ("waitsForTimer", BRIEF, ErrorKind::Deadline, "did not finish"),
        ("hoards", PATIENT, ErrorKind::Memory, "more than 256 MiB"),
        ("recurses", PATIENT, ErrorKind::StackOverflow, "faults.ts:39:"),
        ("exits", PATIENT, ErrorKind::Exited, "called process.exit(3)"),
        ("killsItself", PATIENT, ErrorKind::Exited, "SIGKILL"),
        ("neverSettles", PATIENT, ErrorKind::NeverSettles, "never settles"),
    ] {
        let before = sandbox.value("probe").await;
        assert_eq!(before["calls"], 1, "before {export}");
        let error = sandbox.start(export, deadline).await.unwrap().unwrap_err();
        assert_eq!(error.kind, kind, "{export}: {error}");
        assert_mentions(&error, "faults.ts");
        assert_mentions(&error, text);
        eventually(|| is_over(&before["pid"].to_string())).await;
    }
    assert_eq!(sandbox.value("probe").await["calls"], 1);
}

#[tokio::test]
async fn overflowing_the_native_stack_is_contained() {
    let sandbox = Sandbox::with("faults.ts", |spec| spec.memory_bytes *= 4);
    assert_eq!(sandbox.error("nestsData").await.kind, ErrorKind::StackOverflow);
    assert_eq!(sandbox.value("probe").await["calls"], 1);
}

#[tokio::test]
async fn other_calls_are_answered_while_one_spins() {
    let sandbox = Sandbox::new("faults.ts");
    let spinning = sandbox.start("spins", PATIENT);
    let pid = sandbox.wait_for("started").await;
    let (first, second) = tokio::join!(sandbox.value("probe"), sandbox.value("probe"));
    assert_eq!(first["pid"], second["pid"]);
    assert_ne!(first["pid"].to_string(), pid);
    assert!(!spinning.is_finished());

    nix::sys::signal::kill(Pid::from_raw(pid.parse().unwrap()), nix::sys::signal::SIGKILL).unwrap();
    let error = spinning.await.unwrap().unwrap_err();
    assert_eq!((error.kind, error.messages), (ErrorKind::Exited, vec!["before".to_owned()]));
}

#[tokio::test]
async fn calls_queued_behind_a_fatal_one_run_on_a_new_worker() {
    let sandbox = Sandbox::new("faults.ts");
    for fatal in ["killsItself", "exits", "hoards"] {
        sandbox.value("probe").await;
        let (_, first, second) =
            tokio::join!(biased; sandbox.error(fatal), sandbox.value("probe"), sandbox.value("probe"));
        assert_eq!(first["calls"].as_u64().unwrap() + second["calls"].as_u64().unwrap(), 3, "behind {fatal}");
    }
}

#[tokio::test]
async fn a_deadline_ends_the_command_that_the_script_waits_for() {
    let sandbox = Sandbox::new("faults.ts");
    sandbox.value("probe").await;
    assert_eq!(sandbox.start("waitsForCommand", BRIEF).await.unwrap().unwrap_err().kind, ErrorKind::Deadline);
    let pid = sandbox.wait_for("started").await;
    eventually(|| is_over(&pid)).await;
}

#[tokio::test]
async fn a_loop_that_outlives_its_call_is_stopped() {
    let sandbox = Sandbox::new("faults.ts");
    sandbox.script.handle(Some("spinsLater"), event(json!({})), BRIEF * 3).await.unwrap();
    let pid = sandbox.wait_for("started").await;
    eventually(|| is_over(&pid)).await;
    assert_eq!(sandbox.value("probe").await["calls"], 1);
}

#[tokio::test]
async fn a_worker_has_its_own_process_group_and_ends_with_its_script_even_while_spinning() {
    let sandbox = Sandbox::new("faults.ts");
    sandbox.handle("spinsLater", json!({})).await.unwrap();
    let pid = sandbox.wait_for("started").await;
    assert_eq!(getpgid(Some(Pid::from_raw(pid.parse().unwrap()))).unwrap().to_string(), pid);
    drop(sandbox.script);
    eventually(|| is_over(&pid)).await;
}

#[tokio::test]
async fn a_worker_outlives_the_thread_that_started_it() {
    let sandbox = Sandbox::new("lifetime.mjs");
    let (script, runtime) = (sandbox.script.clone(), tokio::runtime::Handle::current());
    let starter = std::thread::spawn(move || runtime.block_on(script.handle(Some("count"), event(json!({})), PATIENT)));
    eventually(|| starter.is_finished()).await;
    assert_eq!(starter.join().unwrap().unwrap().value, Some(json!(1)));
    assert_eq!(sandbox.value("count").await, 2);
}

#[tokio::test]
async fn async_calls_interleave_in_one_worker() {
    let sandbox = Sandbox::new("lifetime.mjs");
    let waiting = sandbox.start("waits", PATIENT);
    sandbox.wait_for("started").await;
    sandbox.handle("releases", json!({})).await.unwrap();
    assert_eq!(waiting.await.unwrap().unwrap().value, Some(json!("released")));
}

#[tokio::test]
async fn work_goes_on_after_a_call_and_its_errors_harm_nothing() {
    let sandbox = Sandbox::new("lifetime.mjs");
    assert_eq!(sandbox.value("count").await, 1);
    sandbox.handle("worksOn", json!({})).await.unwrap();
    assert_eq!(sandbox.wait_for("later").await, "done");
    assert_eq!(sandbox.value("count").await, 2);
}

#[tokio::test]
async fn more_data_than_the_memory_limit_passes_through_one_worker() {
    let sandbox = Sandbox::with("lifetime.mjs", |spec| spec.memory_bytes = 96 * 1024 * 1024);
    assert_eq!(sandbox.value("count").await, 1);
    for call in 0..100 {
        let payload = format!(r#"{{"call":{call}}}"#);
        let input =
            openclaw::js::TransformInput { payload_json: payload, raw_body: "x".repeat(2 << 20), ..Default::default() };
        let reply = sandbox.script.transform(Some("keepsCycle"), input, PATIENT).await.unwrap();
        assert_eq!(reply.value, Some(json!(call)));
    }
    assert_eq!(sandbox.value("count").await, 2);
}

#[tokio::test]
async fn a_lexer_that_slices_its_text_stays_within_the_memory_limit() {
    let sandbox = Sandbox::new("styles/lexer.mjs");
    assert_eq!(sandbox.value("default").await, json!(20_000));
}
