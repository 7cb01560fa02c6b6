//! Claiming a job from a queue of a thousand, and from one of a million, in this process.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use openclaw::event::Secret;
use openclaw::event::action::{Heartbeat, Queue};
use openclaw::store::{AttemptOutcome, Capacity, Completion, JobSpec, Location, Store};

use crate::agents::POSTGRES;
use crate::support::{median, memory_mb, runtime, scratch};

const CLAIMS: usize = 500;

pub fn run() -> Result<()> {
    let folder = scratch()?;
    let postgres = std::env::var(POSTGRES).ok().and_then(|url| Secret::new(&url)).map(Location::Postgres);
    for location in [Location::File(folder.path().join("store.db"))].into_iter().chain(postgres) {
        let name = if matches!(location, Location::File(_)) { "SQLite" } else { "PostgreSQL" };
        let ((few, memory), (many, more_memory)) = runtime()?.block_on(async {
            let store = Store::open(location.clone(), "bench").await?;
            anyhow::Ok((claim(&store, &location, 1000).await?, claim(&store, &location, 1_000_000).await?))
        })?;
        println!(
            "{name}: {few:.0} µs and {many:.0} µs a claim => {:.2} times; {memory:.0} MB and {more_memory:.0} MB",
            many / few
        );
    }
    Ok(())
}

/// The median in µs, and this process's memory.
async fn claim(store: &Store, location: &Location, backlog: u32) -> Result<(f64, f64)> {
    execute(location, "DELETE FROM jobs").await?;
    let turn = Heartbeat { agent_id: "main".into(), session: "agent:main:main".into(), periodic: false };
    store.enqueue(JobSpec::heartbeat(turn).into(), Timestamp::now()).await?;
    let id = if matches!(location, Location::File(_)) { "randomblob(16)" } else { "uuid_send(gen_random_uuid())" };
    let copy = format!(
        "WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {backlog})
         INSERT INTO jobs (id, rule, action, kind, party, lane, state, created, due, spec)
         SELECT {id}, rule, action, kind, party, lane || n, state, created, due, spec FROM jobs, copies"
    );
    execute(location, &copy).await?;
    store.set_capacity(vec![Capacity { queue: Queue::Agent, total: 1, per_target: 1 }]);
    let mut costs = Vec::new();
    for _ in 0..CLAIMS {
        let began = Instant::now();
        let mut claimed = store.claim(Timestamp::now()).await?;
        costs.push(began.elapsed().as_secs_f64() * 1e6);
        let (_, lease) = claimed.jobs.pop().context("no job was claimed")?;
        let done = Completion {
            time: Timestamp::now(),
            outcome: AttemptOutcome::Done(serde_json::Value::Null),
            expires: None,
            progress: serde_json::Value::Null,
            freed: Vec::new(),
            troubles: Vec::new(),
            follow_ups: Vec::new(),
            events: Vec::new(),
            exchange: None,
            activity: None,
            cost: None,
            wakes: Vec::new(),
        };
        ensure!(store.finish(lease, Arc::new(done), None).await.map_err(|(_, error)| error)?, "the lease was lost");
    }
    let memory = memory_mb(std::process::id(), "VmRSS")?;
    execute(location, if matches!(location, Location::File(_)) { "DELETE FROM jobs" } else { "TRUNCATE jobs" }).await?;
    Ok((median(costs), memory))
}

async fn execute(location: &Location, sql: &str) -> Result<()> {
    match location {
        Location::File(path) => rusqlite::Connection::open(path)?.execute_batch(sql)?,
        Location::Postgres(url) => {
            let (client, connection) = tokio_postgres::connect(url.expose(), tokio_postgres::NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute(&format!("SET search_path = openclaw; {sql}")).await?;
        }
    }
    Ok(())
}
