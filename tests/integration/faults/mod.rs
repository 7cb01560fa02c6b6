//! Seeded faults on real processes, and a checker that compares what was acknowledged with what arrived.
//! `docs/durability.md` says what is checked, and how to start the long run.

mod checker;
mod checker_cases;
mod driver;
mod flows;
mod mocks;
mod node;
mod plan;
mod promise;
mod record;
mod senders;
mod soak;
mod summary;
mod traffic;

use crate::support::{Gateway, Postgres, json, until};
use checker::{Complaint, Kind};
use driver::Run;
use plan::Settings;
use record::{Outcome, Service};

/// Does nothing when the store is PostgreSQL and that is not installed.
fn survives(settings: &Settings, is_shared: bool) {
    let database = is_shared.then(Postgres::private).flatten().map(|server| server.database());
    if is_shared && database.is_none() {
        return;
    }
    let mut run = Run::start(settings, database);
    run.send_through(&plan::steps(settings, is_shared));
    let record = run.drain();
    let verdict = checker::check(&record);
    println!("{}", summary::describe(settings, is_shared, &record, &verdict));

    let first: Vec<_> = verdict.complaints.iter().take(20).map(Complaint::to_string).collect();
    assert!(first.is_empty(), "with seed {}:\n{}", settings.seed, first.join("\n"));
    for service in Service::ALL {
        let was_troubled = record.calls.iter().any(|call| call.service == service && call.outcome != Outcome::Taken);
        assert!(was_troubled, "{service:?} never failed, so the run says too little");
    }
}

#[test]
fn one_node_on_sqlite_keeps_its_promises_through_every_fault() {
    survives(&Settings::SHORT, false);
}

#[test]
fn three_nodes_on_postgres_keep_their_promises_through_every_fault() {
    survives(&Settings::SHORT, true);
}

#[test]
#[ignore = "takes many minutes"]
fn long_run_on_sqlite() {
    survives(&Settings::long(), false);
}

#[test]
#[ignore = "takes many minutes"]
fn long_run_on_postgres() {
    survives(&Settings::long(), true);
}

#[test]
fn the_checker_names_the_event_whose_job_was_deleted_from_the_store() {
    let mut run = Run::start(&Settings { events: 30, ..Settings::SHORT }, None);
    run.mocks.hold(true);
    run.send_through(&[]);

    run.kill(0);
    let store = rusqlite::Connection::open(run.nodes[0].home.path("rules-data/store.db")).unwrap();
    let sql = "DELETE FROM jobs WHERE seq = (SELECT max(seq) FROM jobs WHERE rule = 'plain') RETURNING spec";
    let deleted: String = store.query_row(sql, [], |row| row.get(0)).unwrap();
    drop(store);
    until("the dead node's calls to end", || !run.mocks.has_call_from(run.nodes[0].process()));
    run.mocks.hold(false);
    run.nodes[0].launch();

    let complaints = checker::check(&run.drain()).complaints;
    let [Complaint { kind: Kind::Lost, event, .. }] = complaints[..] else { panic!("{complaints:#?}") };
    assert_eq!(traffic::marked_in(&deleted), [event]);
}

/// A run meets this only by chance.
#[test]
fn an_event_that_comes_during_a_failover_does_not_overtake_those_that_wait_under_a_limit() {
    let Some(leader) = Gateway::on_postgres() else { return };
    let send = "send: { channel: telegram, to: 7, text: '{{name}}' }";
    let leader = leader.rules(&format!("rules: [{{ limit: {{ runs: 1, per: 2s }}, actions: [{{ {send} }}] }}]"));
    let other = leader.peer().args(&["gateway", "run", "--port", "0", "--never-lead"]).start();
    let mut leader = leader.start();
    let has_hold =
        |that: &str| !other.database.as_ref().unwrap().sql(&format!("SELECT 1 FROM holds WHERE {that}")).is_empty();
    other.accept("in", json!({ "name": "first" }));
    other.accept("in", json!({ "name": "second" }));
    until("the second to meet the limit", || has_hold("state = 'limited'") || other.mock.telegram.count() == 2);

    leader.kill();
    other.accept("in", json!({ "name": "third" }));
    until("the limit to have room", || {
        has_hold("state = 'limited' AND due <= extract(epoch FROM now()) * 1000") || other.mock.telegram.count() >= 2
    });
    leader.launch();

    // The kill may have cut a message off.
    let arrived = || {
        let mut texts = other.mock.telegram.texts();
        texts.dedup();
        texts
    };
    until("all three messages", || arrived().len() >= 3);
    assert_eq!(arrived(), ["first", "second", "third"]);
}
