//! Signed pushes, accepted by us and by Debian's `webhook`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use openclaw::inbound::signature::digest;
use openclaw::rule::spec::Algorithm;
use serde_json::json;

use crate::support::{Server, median, push, scratch};

const SECRET: &str = "a-secret-for-the-benchmark";
const PASSES: usize = 3;
const BODIES: usize = 1000;

struct Load {
    requests: f64,
    per_second: f64,
    p99_ms: f64,
}

pub fn run() -> Result<()> {
    let folder = scratch()?;
    let bodies = folder.path().join("bodies");
    let line = |_| {
        let body = push(8 << 10).to_string();
        format!("sha256={} {body}\n", hex::encode(digest(Algorithm::Sha256, SECRET.as_bytes(), &[body.as_bytes()])))
    };
    fs::write(&bodies, (0..BODIES).map(line).collect::<String>())?;
    let mut ratios = Vec::new();
    for pass in 0..PASSES {
        let ours = ours(&folder.path().join(format!("state-{pass}")), &bodies)?;
        ratios.push(ours / peer(folder.path(), &bodies)?);
    }
    println!("median ratio to webhook: {:.2}", median(ratios));
    start_and_idle(&folder.path().join("idle"))
}

fn prepare(state: &Path) -> Result<()> {
    let rules = json!({
        "endpoints": { "github": { "verify": { "scheme": "github", "secret": SECRET } } },
        "rules": [{
            "match": { "path": "github", "headers": { "x-github-event": "push" }, "payload": { "ref": "refs/heads/main" } },
            "actions": [{ "send": { "channel": "console", "text": "{{pusher.name}} pushed to {{repository.full_name}}: {{compare}}" } }],
        }],
    });
    fs::create_dir_all(state.join("rules"))?;
    Ok(fs::write(state.join("rules/push.json"), rules.to_string())?)
}

fn ours(state: &Path, bodies: &Path) -> Result<f64> {
    prepare(state)?;
    let gateway = Server::gateway(state)?;
    let load = wrk(gateway.port, bodies)?;
    let peak = gateway.memory_mb("VmHWM")?;
    // Killed, not stopped: whatever was acknowledged must be on the disk already.
    drop(gateway);
    let store = rusqlite::Connection::open(state.join("rules-data/store.db"))?;
    let (stored, done): (f64, f64) =
        store.query_row("SELECT count(*), total(state = 'done') FROM jobs", [], |row| row.try_into())?;
    ensure!(stored >= load.requests, "{} were acknowledged, but only {stored} jobs are stored", load.requests);
    println!(
        "openclaw: {:6.0} requests/s, p99 {:5.1} ms, peak {peak:.0} MB, {done} of {stored} jobs done meanwhile",
        load.per_second, load.p99_ms
    );
    drop(store);
    fs::remove_dir_all(state)?;
    Ok(load.per_second)
}

fn peer(folder: &Path, bodies: &Path) -> Result<f64> {
    let signature = json!({ "type": "payload-hmac-sha256", "secret": SECRET, "parameter": { "source": "header", "name": "X-Hub-Signature-256" } });
    let hooks = folder.join("hooks.json");
    fs::write(
        &hooks,
        json!([{ "id": "github", "execute-command": "/bin/true", "trigger-rule": { "match": signature } }]).to_string(),
    )?;
    let command = |port: u16| {
        let mut command = Command::new("webhook");
        command.args(["-ip", "127.0.0.1", "-port", &port.to_string(), "-hooks"]).arg(&hooks);
        command
    };
    let server = Server::start(command, "/").context("cannot run `webhook`")?;
    let load = wrk(server.port, bodies)?;
    println!("webhook:  {:6.0} requests/s, p99 {:5.1} ms", load.per_second, load.p99_ms);
    Ok(load.per_second)
}

fn wrk(port: u16, bodies: &Path) -> Result<Load> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gateway/load.lua");
    let url = format!("http://127.0.0.1:{port}/hooks/github");
    let mut wrk = Command::new("wrk");
    let output = wrk
        .args(["-t1", "-c32", "-d8s", "-s", script, &url, "--"])
        .arg(bodies)
        .arg(port.to_string())
        .output()
        .context("cannot run `wrk`")?;
    let report = String::from_utf8(output.stdout)?;
    let figures: Vec<f64> = report
        .lines()
        .last()
        .unwrap_or_default()
        .split(' ')
        .map(str::parse)
        .collect::<Result<_, _>>()
        .context(report.clone())?;
    let [requests, micros, p99_micros, failed] = figures[..] else { anyhow::bail!("{report}") };
    ensure!(failed == 0.0, "{failed} requests failed:\n{report}");
    Ok(Load { requests, per_second: requests / micros * 1e6, p99_ms: p99_micros / 1e3 })
}

fn start_and_idle(state: &Path) -> Result<()> {
    prepare(state)?;
    let starts =
        (0..9).map(|_| Ok(Server::gateway(state)?.start_time.as_secs_f64() * 1e3)).collect::<Result<Vec<_>>>()?;
    let gateway = Server::gateway(state)?;
    std::thread::sleep(Duration::from_secs(3));
    println!(
        "start to first 200: {:.1} ms (first start {:.1} ms); idle {:.1} MB",
        median(starts.clone()),
        starts[0],
        gateway.memory_mb("VmRSS")?
    );
    Ok(())
}
