//! `openclaw store backup`, `restore` and `copy`, and the stores that released versions wrote.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const STORE: &str = "rules-data/store.db";

fn ruled(gateway: Gateway) -> Gateway {
    let read = |name| fs::read_to_string(in_repository("tests/fixtures/stores").join(name)).unwrap();
    gateway.file("rules/flows.yaml", &read("flows.yaml")).rules(&read("rules.yaml"))
}

/// A running gateway with a session, a wake, a dedupe key, a held event, a waiting flow, and done, dead and pending jobs.
fn filled(gateway: Gateway) -> Gateway {
    let gateway = ruled(gateway).start();
    let post = |path: &str, text: &str| gateway.accept(path, json!({ "text": text, "mode": "next-heartbeat" }));
    gateway.wait_to_lead();
    gateway.chat("fire the kiln");
    gateway.chat("/errand milk");
    gateway.wait_for_flows("waiting", 1);
    post("wake", "the ferry is late");
    ["a", "b", "held"].into_iter().for_each(|text| drop(post("digest", text)));
    gateway.mock.telegram.first();
    gateway.mock.telegram.script([Answer::error(400, "Bad Request: no")]);
    gateway.mock.telegram.always(Answer::error(401, "Unauthorized"));
    ["dead", "first", "second"].into_iter().for_each(|text| drop(post("note", text)));
    gateway.wait_for_job("paused");
    gateway
}

/// Starts a gateway on what [`filled`] left, and uses every part of it.
#[track_caller]
fn assert_whole(gateway: Gateway) {
    assert_whole_since(2, gateway);
}

/// The same for a store of this format, which may have had no flows.
#[track_caller]
fn assert_whole_since(format: usize, gateway: Gateway) {
    let gateway = ruled(gateway).start();
    let telegram = &gateway.mock.telegram;
    telegram.wait_for(2);
    assert_eq!(gateway.events(&["--event", "webhook"]).len(), 7);
    gateway.accept("note", json!({ "text": "first" }));
    gateway.cli(&["jobs", "retry", &gateway.wait_for_job("failed").id]).assert_code(0);
    telegram.wait_for(3);
    gateway.accept("digest", json!({ "text": "new" }));
    telegram.wait_for(4);
    assert_eq!(telegram.texts(), ["first", "second", "dead", "held;new;"]);

    gateway.accept("wake", json!({ "text": "now" }));
    assert_has(&gateway.mock.heartbeat.first().turn(), &["the ferry is late"]);
    gateway.chat("is it hot?");
    assert_has(&gateway.mock.model.last().prompt(), &["fire the kiln", Mock::REPLY]);
    assert_eq!(gateway.story(&gateway.event_id(&["--text", "second"]))["payload"]["text"], "second");
    if format >= 2 {
        gateway.accept("errand", json!({ "done": "milk" }));
        gateway.wait_for_flows("done", 1);
        assert_eq!(gateway.read("workspace/errands.log"), "1 fetched milk 1\n");
    }
}

fn back_up(gateway: &Gateway) -> String {
    let file = gateway.home().join("backup.db").display().to_string();
    let report = gateway.cli(&["store", "backup", &file, "--json"]).assert_code(0).json();
    assert_holds(&report["rows"], json!({ "sessions": 1, "holds": 1 }));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    file
}

fn assert_restores(source: Gateway, target: Gateway) {
    let source = filled(source);
    target.cli(&["store", "restore", &back_up(&source)]).assert_code(0);
    assert_whole(target);
}

#[test]
fn a_backup_of_a_running_gateway_restores_whole() {
    assert_restores(Gateway::on_sqlite(), Gateway::on_sqlite());
}

#[test]
fn a_backup_of_a_running_cluster_restores_whole_on_postgres() {
    let Some((source, target)) = Gateway::on_postgres().zip(Gateway::on_postgres()) else { return };
    assert_restores(source, target);
}

#[test]
fn nothing_is_overwritten_unasked_or_under_a_running_gateway() {
    for gateway in [Some(Gateway::on_sqlite()), Gateway::on_postgres()].into_iter().flatten() {
        let mut gateway = filled(gateway);
        let file = back_up(&gateway);
        let refusal = |gateway: &Gateway, args: &[&str]| gateway.cli(&[&["store"], args].concat()).assert_failure();
        assert_has(&refusal(&gateway, &["backup", &file]).stderr, &["exists"]);
        assert_has(&refusal(&gateway, &["restore", &file, "--force"]).stderr, &["running"]);
        if let Some(database) = &gateway.database {
            assert_has(&refusal(&gateway.peer(), &["restore", &file, "--force"]).stderr, &["running"]);
            let copy = ["copy", "--from", &database.url, "--to", "copy.db"];
            assert_has(&refusal(&gateway.peer(), &copy).stderr, &["running"]);
        }
        gateway.accept("note", json!({ "text": "after the backup" }));
        gateway.stop();

        gateway.write("empty.db", "");
        assert_has(&refusal(&gateway, &["restore", &file]).stderr, &["--force"]);
        assert_has(&refusal(&gateway, &["restore", "missing.db", "--force"]).stderr, &["missing.db"]);
        assert_has(&refusal(&gateway, &["restore", ".openclaw/empty.db", "--force"]).stderr, &["not an openclaw"]);
        assert_eq!(gateway.events(&["--text", "after the backup"]).len(), 1);

        gateway.cli(&["store", "restore", &file, "--force"]).assert_code(0);
        assert_eq!(gateway.events(&["--event", "webhook"]).len(), 7);
    }
}

#[test]
fn a_backup_replaces_a_damaged_file() {
    let gateway = Gateway::on_sqlite().file(STORE, &"not a database\n".repeat(500));
    let source = filled(Gateway::on_sqlite());
    gateway.cli(&["store", "restore", &back_up(&source), "--force"]).assert_code(0);
    assert_whole(gateway);
}

#[test]
fn a_crashed_gateway_moves_to_postgres_only_with_its_pending_work() {
    let Some(database) = Database::new() else { return };
    let mut old = filled(Gateway::on_sqlite());
    old.kill();
    let mut old = old.on(&database);
    assert!(!old.try_launch().unwrap_err().success());
    assert_has(&old.log(), &["pending work", "store copy"]);

    old.cli(&["store", "copy"]).assert_code(0);
    assert!(!old.has(STORE) && old.has("rules-data/store.db.copied"));
    assert_whole(Gateway::on_sqlite().on(&database));
    old.launch();
}

#[test]
fn a_cluster_moves_back_to_a_file() {
    let Some(source) = Gateway::on_postgres() else { return };
    let (mut source, target) = (filled(source), Gateway::on_sqlite());
    source.stop();
    target.cli(&["store", "copy", "--from", &source.database.as_ref().unwrap().url]).assert_code(0);
    assert_whole(target);
}

/// One for each schema version up to the one that a new store gets.
fn released(new: &Gateway, version: &str, name: impl Fn(u32) -> String) -> Vec<Vec<u8>> {
    let read = |version| {
        let file = in_repository("tests/fixtures/stores").join(name(version));
        fs::read(&file).unwrap_or_else(|_| panic!("{} is missing; see `keep_the_current_schemas`", file.display()))
    };
    (1..=new.sql(version).parse().unwrap()).map(read).collect()
}

#[test]
fn a_file_of_each_schema_version_opens_whole() {
    for (format, bytes) in
        (1..).zip(released(&Gateway::on_sqlite().start(), "PRAGMA user_version", |it| format!("sqlite_{it}.db")))
    {
        let gateway = Gateway::on_sqlite().file(STORE, "");
        fs::write(gateway.path(STORE), bytes).unwrap();
        assert_whole_since(format, gateway);
    }
}

#[test]
fn a_database_of_each_schema_version_opens_whole() {
    let Some(new) = Gateway::on_postgres() else { return };
    for (format, dump) in
        (1..).zip(released(&new.start(), "SELECT max(version) FROM migrations", |it| format!("postgres_{it}.sql")))
    {
        let gateway = Gateway::on_postgres().unwrap();
        gateway.sql(str::from_utf8(&dump).unwrap());
        assert_whole_since(format, gateway);
    }
}

#[test]
#[ignore = "run it once after adding a migration: it writes the missing files under tests/fixtures/stores"]
fn keep_the_current_schemas() {
    let [mut file, mut shared] = [Gateway::on_sqlite(), Gateway::on_postgres().unwrap()].map(filled);
    file.stop();
    shared.stop();
    let keep = |name: String, bytes: Vec<u8>| {
        let path = in_repository("tests/fixtures/stores").join(name);
        if !path.exists() {
            fs::write(path, bytes).unwrap();
        }
    };
    let small = file.path("small.db");
    file.sql(&format!("VACUUM INTO '{}'", small.display()));
    keep(format!("sqlite_{}.db", file.sql("PRAGMA user_version")), fs::read(small).unwrap());
    let dump = shared.database.as_ref().unwrap().dump();
    keep(format!("postgres_{}.sql", shared.sql("SELECT max(version) FROM migrations")), dump.into_bytes());
}
