//! Resuming one flow among a hundred that wait, and among a hundred thousand.

use std::cell::Cell;
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::load::{self, SECRET};
use crate::support::{Server, count, median, scratch, wait_until, write_rules};

const RESUMED: u32 = 50;

pub fn run() -> Result<()> {
    let (few, many) = (resume_among(100)?, resume_among(100_000)?);
    println!("=> {:.2} times", many / few);
    Ok(())
}

/// The median in ms, from sending the event until the flow's next step is stored.
fn resume_among(flows: u32) -> Result<f64> {
    let state = scratch()?;
    let awaited = json!({ "path": "github", "payload": { "ended": "{{started}}" } });
    let rules = json!({
        "endpoints": { "github": { "verify": { "scheme": "github", "secret": SECRET } } },
        "rules": [{
            "id": "deploy",
            "match": { "path": "github", "payload": { "started": { "exists": true } } },
            "steps": [{ "wait": { "for": awaited } }, { "remember": { "key": "ended:{{started}}", "value": true } }],
        }],
    });
    write_rules(state.path(), &rules)?;
    let gateway = Server::gateway(state.path())?;
    let (next, began) = (Cell::new(0), Instant::now());
    load::paced(gateway.port, || json!({ "started": next.replace(next.get() + 1) }).to_string(), flows, 1e9)?;
    wait_until(|| Ok(count(state.path(), "flows WHERE state = 'waiting'")? == f64::from(flows)))?;
    let per_second = f64::from(flows) / began.elapsed().as_secs_f64();

    let store = rusqlite::Connection::open(state.path().join("rules-data/store.db"))?;
    let mut is_ended = store.prepare("SELECT 1 FROM memory WHERE key = ?")?;
    let mut costs = Vec::new();
    for number in (0..flows).step_by((flows / RESUMED) as usize) {
        let (mut stream, request) =
            (TcpStream::connect(("127.0.0.1", gateway.port))?, load::request(&json!({ "ended": number }).to_string()));
        let began = Instant::now();
        stream.write_all(request.as_bytes())?;
        while !is_ended.exists([format!("ended:{number}")])? {
            ensure!(began.elapsed() < Duration::from_secs(30), "the flow did not go on");
            std::thread::sleep(Duration::from_micros(50));
        }
        costs.push(began.elapsed().as_secs_f64() * 1e3);
        std::thread::sleep(Duration::from_millis(20));
    }
    let (cost, memory, peak) = (median(costs), gateway.memory_mb("VmRSS")?, gateway.memory_mb("VmHWM")?);
    println!(
        "{flows} flows: {per_second:.0} begun a second; {cost:.2} ms to resume one; {memory:.0} MB, peak {peak:.0} MB"
    );
    Ok(cost)
}
