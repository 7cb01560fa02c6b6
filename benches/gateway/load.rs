//! Signed pushes, each one different, and the two ways to send them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use openclaw::inbound::signature::digest;
use openclaw::rule::spec::Algorithm;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{push, runtime};

pub const SECRET: &str = "a-secret-for-the-benchmark";
const CONNECTIONS: u32 = 32;
const BODIES: usize = 1000;

pub struct Load {
    pub requests: f64,
    pub per_second: f64,
    pub p99_ms: f64,
}

pub fn signature(body: &str) -> String {
    format!("sha256={}", hex::encode(digest(Algorithm::Sha256, SECRET.as_bytes(), &[body.as_bytes()])))
}

/// A file with a signature and a body on each line.
pub fn bodies(folder: &Path, bytes: usize) -> Result<PathBuf> {
    let line = |_| {
        let body = push(bytes).to_string();
        format!("{} {body}\n", signature(&body))
    };
    let path = folder.join(format!("bodies-{bytes}"));
    std::fs::write(&path, (0..BODIES).map(line).collect::<String>())?;
    Ok(path)
}

/// As fast as the server answers.
pub fn wrk(port: u16, bodies: &Path, seconds: u32) -> Result<Load> {
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        &format!("-c{CONNECTIONS}"),
        &format!("-d{seconds}s"),
        "--timeout",
        "30s",
        "-s",
        concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gateway/load.lua"),
    ]);
    let output = wrk
        .args([&format!("http://127.0.0.1:{port}/hooks/github"), "--"])
        .arg(bodies)
        .args([&uuid::Uuid::new_v4().to_string(), SECRET])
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

pub fn request(body: &str) -> String {
    let head =
        "POST /hooks/github HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nx-github-event: push";
    let (id, signature) = (uuid::Uuid::new_v4(), signature(body));
    format!(
        "{head}\r\nauthorization: Bearer {SECRET}\r\nx-github-delivery: {id}\r\nx-hub-signature-256: {signature}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Sends so many pushes at a fixed rate, and gives each one's latency in ms. A request that had to wait for its
/// connection counts from when it was due, so a stall is not hidden by the requests that it held back.
pub fn paced(port: u16, body: impl Fn() -> String, count: u32, per_second: f64) -> Result<Vec<f64>> {
    let requests: Vec<String> = (0..count).map(|_| request(&body())).collect();
    let start = Instant::now() + Duration::from_millis(100);
    let connection = async |first: u32| {
        let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
        let mut latencies = Vec::new();
        for number in (first..count).step_by(CONNECTIONS as usize) {
            let due = start + Duration::from_secs_f64(f64::from(number) / per_second);
            let is_late = Instant::now() > due;
            tokio::time::sleep_until(due.into()).await;
            let sent = if is_late { due } else { Instant::now() };
            stream.write_all(requests[number as usize].as_bytes()).await?;
            let mut answer = Vec::new();
            while !answer.ends_with(b"}") {
                ensure!(stream.read_buf(&mut answer).await? > 0, "the connection was closed");
            }
            ensure!(answer.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&answer));
            latencies.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        Ok(latencies)
    };
    Ok(runtime()?.block_on(futures_util::future::try_join_all((0..CONNECTIONS.min(count)).map(connection)))?.concat())
}
