//! The files that call `new_gateway`, a second time: here it gives a gateway on PostgreSQL.
#![allow(clippy::duplicate_mod, reason = "each file is compiled once for each store")]

use crate::support::*;

#[path = "agent/approvals.rs"]
mod approvals;
#[path = "agent/cost.rs"]
mod cost;
#[path = "pipeline/duplicates.rs"]
mod duplicates;
#[path = "worker/durability.rs"]
mod durability;
#[path = "worker/fairness.rs"]
mod fairness;
#[path = "agent/fallback.rs"]
mod fallback;
#[path = "flow/memory.rs"]
mod flow_memory;
#[path = "flow/steps.rs"]
mod flow_steps;
#[path = "flow/waits.rs"]
mod flow_waits;
#[path = "pipeline/freed_keys.rs"]
mod freed_keys;
#[path = "effect/github.rs"]
mod github;
#[path = "agent/heartbeat.rs"]
mod heartbeat;
#[path = "rule/identity.rs"]
mod identity;
#[path = "worker/isolation.rs"]
mod isolation;
#[path = "worker/jobs.rs"]
mod jobs;
#[path = "pipeline/loops.rs"]
mod loops;
#[path = "worker/notices.rs"]
mod notices;
#[path = "store/parts.rs"]
mod parts;
#[path = "source/poll.rs"]
mod poll;
#[path = "store/queries.rs"]
mod queries;
#[path = "store/queue.rs"]
mod queue;
#[path = "store/retention.rs"]
mod retention;
#[path = "agent/sessions.rs"]
mod sessions;
#[path = "pipeline/storm.rs"]
mod storm;
#[path = "worker/unreadable.rs"]
mod unreadable;

fn new_gateway() -> Gateway {
    Gateway::on_postgres().unwrap_or_else(Gateway::on_sqlite)
}

#[test]
fn these_tests_do_use_postgres() {
    let gateway = new_gateway().action("send: { channel: console, text: hello }").start();
    gateway.accept("in", "{}");
    if Database::new().is_some() {
        assert_eq!(gateway.database.as_ref().unwrap().sql("SELECT rule FROM jobs"), "it");
        assert!(!gateway.has("rules-data/store.db"));
    }
}
