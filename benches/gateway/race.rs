//! One flow here, in Node-RED and in n8n: a webhook that is answered at once, a GET, a condition and a POST.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::routing::{get, post};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::peers;
use crate::support::{Server, median, runtime, scratch, write_rules};

/// The peers' flows name it too.
const SERVICE: &str = "127.0.0.1:9900";
const CONNECTIONS: u32 = 16;
const PASSES: usize = 3;

struct Figures {
    per_second: f64,
    median_ms: f64,
}

pub fn run() -> Result<()> {
    let steps = json!([
        { "id": "lookup", "http": { "method": "GET", "url": format!("http://{SERVICE}/lookup?id={{{{id}}}}") } },
        { "when": "steps.lookup.ok", "http": { "url": format!("http://{SERVICE}/done"), "json": { "id": "{{id}}", "tier": "{{@steps.lookup.tier}}" } } },
    ]);
    let rules = json!({
        "endpoints": { "flow": { "verify": { "scheme": "none" } } },
        "rules": [{ "id": "flow", "match": { "path": "flow" }, "steps": steps }],
    });
    let (mut rates, mut latencies, mut own) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..PASSES {
        let state = scratch()?;
        write_rules(state.path(), &rules)?;
        let ours = measure("openclaw", Server::gateway(state.path())?, "/hooks/flow", 15_000)?;
        own.push(ours.per_second);
        let folder = scratch()?;
        let Some(server) = peers::node_red(folder.path())? else { continue };
        let theirs = measure("Node-RED", server, "/hook", 6000)?;
        rates.push(ours.per_second / theirs.per_second);
        latencies.push(ours.median_ms / theirs.median_ms);
    }
    if !rates.is_empty() {
        println!("=> {:.2} times Node-RED's flows, in {:.2} times its latency", median(rates), median(latencies));
    }
    let folder = scratch()?;
    if let Some(server) = peers::n8n(folder.path())? {
        println!("=> {:.0} times n8n's flows", median(own) / measure("n8n", server, "/webhook/flow", 480)?.per_second);
    }
    Ok(())
}

fn measure(name: &str, server: Server, path: &str, flows: u32) -> Result<Figures> {
    let figures = runtime()?.block_on(async {
        let (finished, mut count) = watch::channel(0);
        let lookup = async || axum::Json(json!({ "ok": true, "tier": "gold" }));
        let done = async move |_: bytes::Bytes| finished.send_modify(|count| *count += 1);
        let service = axum::Router::new().route("/lookup", get(lookup)).route("/done", post(done));
        tokio::spawn(axum::serve(TcpListener::bind(SERVICE).await?, service).into_future());
        let mut burst = async |connections: u32, each: u32| {
            let (began, goal) = (Instant::now(), *count.borrow() + connections * each);
            futures_util::future::try_join_all((0..connections).map(|_| send(server.port, path, each))).await?;
            tokio::time::timeout(Duration::from_secs(120), count.wait_for(|count| *count >= goal)).await??;
            anyhow::Ok(began.elapsed().as_secs_f64())
        };
        // A peer's compiler needs warming.
        burst(CONNECTIONS, flows / 4 / CONNECTIONS).await?;
        let mut latencies = Vec::new();
        for _ in 0..100 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            latencies.push(burst(1, 1).await? * 1e3);
        }
        let each = flows / CONNECTIONS;
        let per_second = f64::from(each * CONNECTIONS) / burst(CONNECTIONS, each).await?;
        anyhow::Ok(Figures { per_second, median_ms: median(latencies) })
    })?;
    let (Figures { per_second, median_ms }, peak) = (&figures, server.memory_mb("VmHWM")?);
    println!("{name:9} {per_second:6.0} flows/s; {median_ms:.2} ms from webhook to last POST; peak {peak:.0} MB");
    Ok(figures)
}

/// On one connection, each as soon as the last is answered.
async fn send(port: u16, path: &str, times: u32) -> Result<()> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    for _ in 0..times {
        let body = json!({ "id": rand::random::<u32>() }).to_string();
        let head = "host: 127.0.0.1\r\ncontent-type: application/json";
        let request = format!("POST {path} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).await?;
        let mut answer = Vec::new();
        while !(answer.ends_with(b"}") || answer.starts_with(b"HTTP/1.1 204") && answer.ends_with(b"\r\n\r\n")) {
            ensure!(stream.read_buf(&mut answer).await? > 0, "the connection was closed");
        }
        answer.starts_with(b"HTTP/1.1 20").then_some(()).context(String::from_utf8_lossy(&answer).into_owned())?;
    }
    Ok(())
}
