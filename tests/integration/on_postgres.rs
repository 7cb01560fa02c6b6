//! The store suite, a second time. For a test under this module, [`Gateway::new`] gives a gateway on PostgreSQL.

#![allow(clippy::duplicate_mod, reason = "each file is compiled once for each store")]

use crate::support::*;

#[path = "approvals.rs"]
mod approvals;
#[path = "duplicates.rs"]
mod duplicates;
#[path = "durability.rs"]
mod durability;
#[path = "heartbeat.rs"]
mod heartbeat;
#[path = "jobs.rs"]
mod jobs;
#[path = "queries.rs"]
mod queries;
#[path = "queue.rs"]
mod queue;
#[path = "retention.rs"]
mod retention;
#[path = "sessions.rs"]
mod sessions;
#[path = "storm.rs"]
mod storm;

#[test]
fn these_tests_do_use_postgres_also_on_further_threads() {
    if Database::new().is_none() {
        return;
    }
    check_each(&["in"], ToString::to_string, |path| {
        let gateway = Gateway::new().action("send: { channel: console, text: hello }").start();
        gateway.accept(path, "{}");
        assert_eq!(gateway.database.as_ref().unwrap().sql("SELECT rule FROM jobs"), "it");
        assert!(!gateway.has("rules-data/store.db"));
    });
}
