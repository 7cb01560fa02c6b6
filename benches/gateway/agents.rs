//! Agent jobs against a mock model: on one node beside OpenClaw, and on three nodes beside one.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::load::{self, SECRET};
use crate::peers;
use crate::support::{Server, count, median, openclaw, push, scratch, wait_until, write_rules};

/// The URL of a database that nothing else uses: its jobs are deleted.
pub const POSTGRES: &str = "BENCH_POSTGRES";

pub struct Model {
    port: u16,
    answered: Arc<AtomicU32>,
    _runtime: tokio::runtime::Runtime,
}

impl Model {
    pub fn start(delay: Duration) -> Result<Self> {
        let (runtime, answered) = (
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            Arc::<AtomicU32>::default(),
        );
        let (listener, counter) = (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?, answered.clone());
        let complete = async move |request: String| {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            counter.fetch_add(1, Ordering::Relaxed);
            let (message, usage) = (
                json!({ "role": "assistant", "content": "NO_REPLY" }),
                json!({ "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12 }),
            );
            let answer = |key: &str| json!({ "id": "1", "model": "m", "choices": [{ "index": 0, key: message, "finish_reason": "stop" }], "usage": usage });
            if request.contains(r#""stream":true"#) {
                ([("content-type", "text/event-stream")], format!("data: {}\n\ndata: [DONE]\n\n", answer("delta")))
                    .into_response()
            } else {
                axum::Json(answer("message")).into_response()
            }
        };
        let port = listener.local_addr()?.port();
        runtime.spawn(
            axum::serve(listener, axum::Router::new().route("/v1/chat/completions", axum::routing::post(complete)))
                .into_future(),
        );
        Ok(Self { port, answered, _runtime: runtime })
    }

    fn answered(&self) -> f64 {
        self.answered.load(Ordering::Relaxed).into()
    }

    /// One that OpenClaw takes too, with its own use of the network switched off.
    pub fn write_config(&self, state: &Path, mapping: &Value) -> Result<()> {
        let models = [json!({ "id": "m", "name": "m", "contextWindow": 200_000, "maxTokens": 1024 })];
        let provider = json!({ "baseUrl": format!("http://127.0.0.1:{}/v1", self.port), "apiKey": "none", "api": "openai-completions", "models": models });
        let config = json!({
            "update": { "checkOnStart": false }, "telemetry": { "enabled": false },
            "discovery": { "mdns": { "mode": "off" } }, "memory": { "search": { "enabled": false } },
            "gateway": { "mode": "local", "bind": "loopback", "auth": { "mode": "token", "token": "an-admin-token-for-the-benchmark" } },
            "models": { "catalogRefresh": { "enabled": false }, "providers": { "mock": provider } },
            "agents": { "defaults": { "model": { "primary": "mock/m" }, "heartbeat": { "every": "0m" } } },
            "hooks": { "enabled": true, "token": SECRET, "mappings": [mapping] },
        });
        Ok(std::fs::write(state.join("openclaw.json"), config.to_string())?)
    }
}

fn mapping() -> Value {
    json!({ "match": { "path": "github" }, "action": "agent", "deliver": false, "messageTemplate": "Summarise {{after}}: {{head_commit.message}}" })
}

fn send(port: u16, jobs: u32, per_second: f64) -> Result<()> {
    load::paced(port, || push(8 << 10).to_string(), jobs, per_second).map(drop)
}

/// From the first request to the last job's end, so accepting them is included.
pub fn one_node() -> Result<()> {
    const JOBS: u32 = 10_000;
    const THEIR_JOBS: u32 = 30;
    let model = Model::start(Duration::ZERO)?;
    let pass = |_| {
        let state = scratch()?;
        model.write_config(state.path(), &mapping())?;
        let (gateway, bodies) = (Server::gateway(state.path())?, load::bodies(state.path(), 8 << 10)?);
        let began = Instant::now();
        while count(state.path(), "jobs")? < JOBS.into() {
            load::wrk(gateway.port, &bodies, 1)?;
        }
        wait_until(|| Ok(count(state.path(), "jobs WHERE state != 'done' AND state != 'cancelled'")? == 0.0))?;
        let rate = count(state.path(), "jobs")? / began.elapsed().as_secs_f64();
        println!("openclaw {rate:6.0} jobs/s, peak {:.0} MB", gateway.memory_mb("VmHWM")?);
        Ok(rate)
    };
    let ours = median((0..3).map(pass).collect::<Result<_>>()?);

    let state = scratch()?;
    model.write_config(state.path(), &mapping())?;
    let Some(peer) = peers::openclaw(state.path())? else { return Ok(()) };
    let run = |jobs: u32| {
        let (before, began) = (model.answered(), Instant::now());
        // A few at a time: it cancels a run that has waited 15 s.
        (0..jobs / 5).try_for_each(|_| send(peer.port, 5, 1000.0))?;
        wait_until(|| Ok(model.answered() >= before + f64::from(jobs)))?;
        anyhow::Ok(f64::from(jobs) / began.elapsed().as_secs_f64())
    };
    let theirs = run(5).and_then(|_| run(THEIR_JOBS))?;
    println!("OpenClaw {theirs:6.1} jobs/s\n=> {:.0} times OpenClaw", ours / theirs);
    Ok(())
}

pub fn three_nodes() -> Result<()> {
    const JOBS: u32 = 480;
    let Ok(url) = std::env::var(POSTGRES) else {
        println!("left out: {POSTGRES} does not name a database");
        return Ok(());
    };
    let model = Model::start(Duration::from_millis(500))?;
    let states = [scratch()?, scratch()?, scratch()?];
    for state in &states {
        model.write_config(state.path(), &mapping())?;
        write_rules(state.path(), &json!({ "settings": { "store": url } }))?;
    }
    let start =
        |nodes: usize| states[..nodes].iter().map(|state| Server::gateway(state.path())).collect::<Result<Vec<_>>>();
    let is_idle = || {
        Ok(openclaw(states[0].path(), &["jobs", "list", "--state", "pending", "--limit", "1", "--json"])
            .output()?
            .stdout
            .trim_ascii()
            == b"[]")
    };
    let rate = |nodes: usize| {
        let (running, before, began) = (start(nodes)?, model.answered(), Instant::now());
        send(running[0].port, JOBS, 2000.0)?;
        wait_until(|| Ok(model.answered() >= before + f64::from(JOBS) && is_idle()?))?;
        let rate = f64::from(JOBS) / began.elapsed().as_secs_f64();
        println!("{nodes} node(s): {rate:.1} jobs/s");
        anyhow::Ok(rate)
    };
    let one = rate(1)?;
    println!("=> three nodes finish {:.2} times the jobs of one", rate(3)? / one);

    let mut running = start(3)?;
    send(running[0].port, 48, 2000.0)?;
    std::thread::sleep(Duration::from_millis(100));
    running.remove(0);
    let died = Instant::now();
    wait_until(is_idle)?;
    println!("=> a killed node's jobs were done elsewhere after {:.1} s", died.elapsed().as_secs_f64());
    Ok(())
}
