//! The SQLite store, as files on a disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const STORE: &str = "rules-data/store.db";

#[test]
fn a_store_with_a_newer_schema_is_refused_untouched() {
    let mut gateway = Gateway::on_sqlite().start();
    gateway.stop();
    let store = rusqlite::Connection::open(gateway.path(STORE)).unwrap();
    store.pragma_update(None, "user_version", 9999).unwrap();
    store.close().unwrap();
    let before = fs::read(gateway.path(STORE)).unwrap();

    assert!(!gateway.try_launch().unwrap_err().success());
    assert_has(&gateway.log(), &["9999", "upgrade"]);
    assert_has(&gateway.cli(&["jobs", "list"]).assert_failure().text(), &["9999", "upgrade"]);
    assert!(fs::read(gateway.path(STORE)).unwrap() == before, "the store was changed");
}

#[test]
fn a_store_that_is_not_a_database_is_refused_untouched() {
    let garbage = "not a database\n".repeat(500);
    let mut gateway = Gateway::on_sqlite().file(STORE, &garbage);
    assert!(!gateway.try_launch().unwrap_err().success());
    assert_has(&gateway.log(), &["store.db"]);
    assert_eq!(gateway.read(STORE), garbage);
}

#[test]
fn a_second_gateway_on_the_same_store_is_refused() {
    let first = Gateway::on_sqlite().start();
    let mut second = Gateway::bare().env("OPENCLAW_STATE_DIR", first.path("").display());
    assert!(!second.try_launch().unwrap_err().success());
    first.accept("wake", json!({ "text": "still here" }));
}

#[test]
fn all_data_is_under_rules_data_and_for_its_owner_only() {
    let gateway = Gateway::on_sqlite().start();
    gateway.accept("agent", json!({ "message": "hello", "waitForCompletion": true }));
    gateway.settle();
    let mut files = files_under(&gateway.path(""));
    files.retain(|file| *file != gateway.path("openclaw.json"));
    assert!(files.contains(&gateway.path(STORE)));
    for file in files {
        assert!(file.starts_with(gateway.path("rules-data")), "{file:?}");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn no_secret_reaches_the_store_the_log_or_the_job_commands() {
    let mut gateway = Gateway::on_sqlite()
        .env("GITHUB_WEBHOOK_SECRET", GITHUB_SECRET)
        .env("SINK_KEY", "sink-key-77aa")
        .rules(
            "
            endpoints: { github: { verify: { scheme: github, secret: '${GITHUB_WEBHOOK_SECRET}' } } }
            rules:
              - match: { path: [in, github] }
                actions:
                  - agent: { message: '{{text}}', channel: telegram, to: 7 }
                  - http: { url: '<mock>/${SINK_KEY}', headers: { x-key: '${SINK_KEY}' } }
                  - exec: { command: [sh, -c, 'echo \"bad key $KEY\" >&2; exit 1'], env: { KEY: '${SINK_KEY}' } }",
        )
        .start();
    // Services like to quote what they were sent.
    let quote = |call: &Call| Answer::error(400, &format!("refused {} {}", call.target, call.header("authorization")));
    gateway.mock.sink.answer_with(quote);
    gateway.mock.telegram.answer_with(quote);
    gateway.mock.model.answer_with(quote);
    gateway.mock.model.script([Answer::says("fine")]);

    let body = json!({ "text": "an ordinary payload" });
    gateway
        .send(&Request::post("/hooks/in", &body).bearer(TOKEN).header("cookie", "id=cookie-31ff"))
        .assert_status(200);
    gateway.send(&github_delivery("push", "d1", &body)).assert_status(200);
    gateway.send(&Request::post(&format!("/hooks/in?token={TOKEN}"), &body)).assert_status(400);
    gateway.send(&Request::post("/hooks/in", &body).bearer("mistyped-token-58c1")).assert_status(401);
    gateway.settle();
    assert_eq!(gateway.mock.sink.first().header("x-key"), "sink-key-77aa");
    gateway.kill();

    let mut places = vec![("the log".to_owned(), gateway.log() + gateway.console().as_str())];
    for file in files_under(&gateway.path("rules-data")) {
        places.push((file.display().to_string(), String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned()));
    }
    for job in gateway.jobs() {
        places.push((format!("the {} job", job.action), gateway.cli(&["jobs", "show", &job.id, "--json"]).text()));
    }
    assert!(places.iter().any(|(_, text)| text.contains("${SINK_KEY}")), "jobs keep the reference");
    let secrets = [
        TOKEN,
        ADMIN_TOKEN,
        MODEL_KEY,
        BOT_TOKEN,
        GITHUB_SECRET,
        "sink-key-77aa",
        "cookie-31ff",
        "mistyped-token-58c1",
    ];
    for (place, text) in places {
        let leaked: Vec<_> = secrets.iter().filter(|secret| text.contains(**secret)).collect();
        assert!(leaked.is_empty(), "{place} holds {leaked:?}");
    }
}

#[test]
fn a_full_disk_gives_503_and_loses_nothing_that_got_200() {
    let mut gateway = Gateway::on_sqlite().action("http: { url: '<mock>/{{n}}' }").limits("-f 2048").start();
    let mut acknowledged = Vec::new();
    let refusal = (0..1000).find_map(|n| {
        let answer = gateway.post("in", json!({ "n": n, "filler": incompressible(32_000) }));
        acknowledged.extend((answer.status == 200).then(|| format!("/{n}")));
        (answer.status != 200).then_some(answer)
    });
    refusal.expect("the disk never filled").assert_status(503);
    assert!(!acknowledged.is_empty());
    gateway.send(&Request::get("/healthz")).assert_status(200);

    gateway.crash_and_restart();
    gateway.settle();
    let called: Vec<_> = gateway.mock.sink.calls().into_iter().map(|call| call.target).collect();
    acknowledged.retain(|target| !called.contains(target));
    assert!(acknowledged.is_empty(), "lost: {acknowledged:?}");
}
