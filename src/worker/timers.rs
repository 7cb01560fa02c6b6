//! What happens by the clock: heartbeats, notices, probes of paused jobs, and pruning. It starts the other loops too.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::loops::{self, pass};
use super::waiting::Waiting;
use super::{Workers, clock, notices};
use crate::event::action::{Heartbeat, session_name};
use crate::store::{JobSpec, Retention};

const PROBE_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const SWEEP_WHEN_FULL: Duration = Duration::from_secs(60);
const DEFAULT_RETENTION: Retention = Retention { max_age: Duration::from_secs(14 * 86_400), max_bytes: 2 << 30 };

/// Never returns.
pub async fn run(workers: &Workers) {
    let pipeline = &workers.pipeline;
    let alone = || async {
        tokio::join!(
            heartbeats(workers),
            troubles(workers),
            Waiting::Groups.serve(pipeline),
            Waiting::Flows.serve(pipeline),
            clock::fire_watches(pipeline),
            clock::fire_schedules(pipeline)
        )
    };
    let forgetting = async {
        let mut leads = pipeline.leads.subscribe();
        while leads.changed().await.is_ok() {
            loops::forget();
        }
    };
    tokio::join!(health(workers), probes(workers), pruning(workers), pipeline.while_leading(alone), forgetting);
}

async fn heartbeats(workers: &Workers) {
    let mut last_beats = HashMap::new();
    loop {
        let (snapshot, now) = (workers.pipeline.snapshot(), Timestamp::now());
        for (id, agent) in &snapshot.agents.all {
            let last = last_beats.entry(id.clone()).or_insert_with(Instant::now);
            if agent.heartbeat.every.is_some_and(|every| last.elapsed() >= every) && agent.heartbeat.is_active(now) {
                *last = Instant::now();
                let turn = Heartbeat { agent_id: id.clone(), session: session_name(id, "main"), periodic: true };
                pass("queue heartbeats", workers.pipeline.store.enqueue(JobSpec::heartbeat(turn).into(), now)).await;
            }
        }
        drop(snapshot);
        sleep(Duration::from_secs(1)).await;
    }
}

async fn troubles(Workers { pipeline, .. }: &Workers) {
    loop {
        sleep(Duration::from_secs(1)).await;
        pass("give up paused jobs", pipeline.store.expire_paused(Timestamp::now())).await;
        pass("tell the owner of troubles", notices::tell_due(pipeline, Timestamp::now())).await;
    }
}

async fn health(workers: &Workers) {
    loop {
        sleep(Duration::from_secs(2)).await;
        crate::budget::give_back();
        workers.pipeline.store.probe().await;
    }
}

/// At once after a start or a reload, which is how a key usually gets mended.
async fn probes(workers: &Workers) {
    let mut reloads = workers.pipeline.reloads();
    loop {
        workers.services.adopt(&workers.pipeline.snapshot());
        workers.services.forget_refusals();
        pass("resume paused jobs", workers.pipeline.store.probe_paused()).await;
        tokio::select! {
            _ = reloads.changed() => {
                workers.pause_notices.lock().clear();
                workers.services.forget_waits();
            }
            () = workers.services.pause_ended.notified() => {}
            () = sleep(PROBE_EVERY) => {}
        }
        workers.services.mcp.close_outdated(&workers.pipeline.snapshot());
    }
}

async fn pruning(workers: &Workers) {
    let mut last_sweep: Option<Instant> = None;
    loop {
        let written = workers.pipeline.snapshot().settings.retention.unwrap_or_default();
        let retention = Retention {
            max_age: written.max_age.map_or(DEFAULT_RETENTION.max_age, |age| age.0),
            max_bytes: written.max_bytes.map_or(DEFAULT_RETENTION.max_bytes, |size| size.0),
        };
        let store = &workers.pipeline.store;
        pass("prune the history", store.prune(retention, Timestamp::now())).await;
        let between_sweeps = if store.is_accepting() { SWEEP_EVERY } else { SWEEP_WHEN_FULL };
        if last_sweep.is_none_or(|last| last.elapsed() >= between_sweeps) {
            last_sweep = Some(Instant::now());
            prune_transcripts(&workers.pipeline.snapshot().paths.transcripts(), retention.max_age);
            pass("prune dedupe keys", store.sweep(retention, Timestamp::now())).await;
        }
        for _ in 0..20 {
            sleep(PRUNE_EVERY / 20).await;
            store.look_at_disk();
            if store.needs_pruning() {
                break;
            }
        }
    }
}

fn prune_transcripts(folder: &std::path::Path, max_age: Duration) {
    let is_old = |file: &std::fs::DirEntry| {
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age))
    };
    for file in folder.read_dir().into_iter().flatten().flatten().filter(is_old) {
        if let Err(error) = std::fs::remove_file(file.path()) {
            tracing::error!("cannot prune a transcript: {error}");
        }
    }
}
