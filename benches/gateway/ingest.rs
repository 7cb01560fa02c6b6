//! How fast requests are accepted, beside the peers.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::agents::Model;
use crate::load::{self, Load};
use crate::peers;
use crate::support::{Server, count, median, push, push_rules, scratch, wait_until, write_rules};

const PASSES: usize = 3;
const SECONDS: u32 = 6;

pub fn pushes() -> Result<()> {
    let folder = scratch()?;
    for kilobytes in [8, 25] {
        let bodies = load::bodies(folder.path(), kilobytes << 10)?;
        let (mut to_webhook, mut to_bare) = (Vec::new(), Vec::new());
        for _ in 0..PASSES {
            let ours = ours(&bodies)?;
            let rate = |name: &str, server: Server| {
                let Load { per_second, p99_ms, .. } = load::wrk(server.port, &bodies, SECONDS)?;
                println!("{name:9} {per_second:6.0} requests/s, p99 {p99_ms:5.1} ms");
                anyhow::Ok(per_second)
            };
            to_webhook.push(ours / rate("webhook", peers::webhook(folder.path())?)?);
            to_bare.push(ours / rate("bare axum", peers::bare()?)?);
        }
        println!(
            "=> {kilobytes} KB: {:.2} times webhook, {:.2} times bare axum\n",
            median(to_webhook),
            median(to_bare)
        );
    }
    Ok(())
}

fn ours(bodies: &Path) -> Result<f64> {
    let state = scratch()?;
    write_rules(state.path(), &push_rules())?;
    let gateway = Server::gateway(state.path())?;
    let Load { requests, per_second, p99_ms } = load::wrk(gateway.port, bodies, SECONDS)?;
    let peak = gateway.memory_mb("VmHWM")?;
    // Killed, not stopped: whatever was acknowledged must be on the disk already.
    drop(gateway);
    let (stored, pending) = (count(state.path(), "jobs")?, count(state.path(), "jobs WHERE state != 'done'")?);
    ensure!(stored >= requests, "{requests} were acknowledged, but only {stored} jobs are stored");
    println!(
        "openclaw  {per_second:6.0} requests/s, p99 {p99_ms:5.1} ms, peak {peak:.0} MB; {:.0} jobs/s done meanwhile",
        (stored - pending) / f64::from(SECONDS)
    );
    Ok(per_second)
}

/// One `hooks.mappings` entry, served by both from the same config.
pub fn wakes() -> Result<()> {
    let (folder, model) = (scratch()?, Model::start(std::time::Duration::ZERO)?);
    let bodies = load::bodies(folder.path(), 8 << 10)?;
    let mapping = json!({ "match": { "path": "github" }, "action": "wake", "wakeMode": "next-heartbeat", "textTemplate": "{{pusher.name}} pushed {{after}} to {{repository.full_name}}" });
    let theirs = scratch()?;
    model.write_config(theirs.path(), &mapping)?;
    let mut ratios = Vec::new();
    for _ in 0..PASSES {
        let state = scratch()?;
        model.write_config(state.path(), &mapping)?;
        let gateway = Server::gateway(state.path())?;
        let ours = load::wrk(gateway.port, &bodies, SECONDS)?.per_second;
        drop(gateway);
        println!("openclaw {ours:6.0} requests/s, {} wakes stored", count(state.path(), "jobs")?);
        let Some(peer) = peers::openclaw(theirs.path())? else { return Ok(()) };
        load::wrk(peer.port, &bodies, 2)?;
        let other = load::wrk(peer.port, &bodies, SECONDS)?.per_second;
        println!("OpenClaw {other:6.0} requests/s");
        ratios.push(ours / other);
    }
    println!("=> {:.2} times OpenClaw", median(ratios));
    Ok(())
}

pub fn latency() -> Result<()> {
    const RATE: u32 = 2000;
    let mut p99s = Vec::new();
    for _ in 0..PASSES {
        let state = scratch()?;
        write_rules(state.path(), &push_rules())?;
        let gateway = Server::gateway(state.path())?;
        let mut latencies = load::paced(gateway.port, || push(8 << 10).to_string(), 10 * RATE, RATE.into())?;
        let (ended, pending) =
            (Instant::now(), || count(state.path(), "jobs WHERE state != 'done' AND state != 'cancelled'"));
        let behind = pending()?;
        wait_until(|| Ok(pending()? == 0.0))?;
        latencies.sort_by(f64::total_cmp);
        let at = |share: f64| latencies[(latencies.len() as f64 * share) as usize];
        println!(
            "p50 {:.2} ms, p99 {:.2} ms, p99.9 {:.1} ms; {behind} jobs behind, done {:.1} s later",
            at(0.5),
            at(0.99),
            at(0.999),
            ended.elapsed().as_secs_f64()
        );
        p99s.push(at(0.99));
    }
    println!("=> p99 at {RATE} requests/s: {:.2} ms", median(p99s));
    Ok(())
}
