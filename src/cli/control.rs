//! `gateway status`, `stop` and `restart`, `logs` and `dashboard`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, call_if_running};
use super::output::{exit_code, inert, items, local_time, print_json, print_table, say};
use crate::config::Snapshot;
use crate::lang::value::{count, entries, text};
use crate::server::inspector::token;

const POLL: Duration = Duration::from_millis(100);
/// A safe restart's five minutes, and the hooks around it.
const MAX_WAIT: Duration = Duration::from_secs(360);

pub async fn status(snapshot: &Snapshot, json: bool) -> anyhow::Result<ExitCode> {
    let mut status =
        call_if_running(snapshot, Method::GET, "/api/status").await?.unwrap_or(json!({ "running": false }));
    let is_running = status["running"] == true;
    status["url"] = if is_running { Client::find(snapshot).ok().map(|client| client.url).into() } else { Value::Null };
    if json {
        print_json(&status)?;
    } else if is_running {
        sentences(&status).iter().try_for_each(|sentence| say!("{}", inert(sentence)))?;
        let (nodes, sources) = (status["nodes"].take(), status["sources"].take());
        if items(&nodes).len() > 0 {
            print_table(["NODE", "ROLE", "RULES", "JOBS", "VERSION"], items(&nodes).map(node_row))?;
        }
        if items(&sources).len() > 0 {
            super::sources::print_statuses(&sources)?;
        }
    } else {
        say!("the gateway is not running")?;
    }
    Ok(exit_code(is_running))
}

fn sentences(status: &Value) -> Vec<String> {
    let [url, version, pid] = ["url", "version", "pid"].map(|name| text(&status[name]));
    let since = text(&status["started"]).parse().map(local_time).unwrap_or_default();
    let rules = count(&status["rules"], "rule");
    let mut all = vec![format!(
        "The gateway has been running at {url} since {since}, with {rules} (version {version}, process {pid})."
    )];
    let (mut work, mut dead) = (Vec::new(), 0);
    for (state, jobs) in entries(&status["jobs"]) {
        match state.as_str() {
            "queued" | "running" | "paused" => work.push(format!("{} {state}", count(jobs, "job"))),
            "waiting" => work.push(format!("{} for the next heartbeat", count(jobs, "note"))),
            _ => dead += jobs.as_u64().unwrap_or(0),
        }
    }
    let flows = |state: &str| status["flows"][state].as_u64().unwrap_or(0);
    let open = flows("running") + flows("waiting");
    work.extend((open > 0).then(|| format!("{} under way", count(open, "flow"))));
    work.extend((status["held"] != 0).then(|| format!("{} held", count(&status["held"], "event"))));
    all.push(if work.is_empty() { "Nothing is waiting.".into() } else { format!("It has {}.", work.join(", ")) });
    all.extend(
        (dead > 0).then(|| format!("{} failed for good: see `openclaw jobs list --state dead`.", count(dead, "job"))),
    );
    let dead = flows("dead");
    all.extend((dead > 0).then(|| format!("{} died: see `openclaw flows list --state dead`.", count(dead, "flow"))));
    all.extend(
        (status["ready"] != true).then(|| "It cannot store events, so senders get 503: see `openclaw doctor`.".into()),
    );
    all.extend(
        status["reloadRefused"].as_str().map(|why| format!("It serves older rules, as a reload was refused: {why}")),
    );
    all.extend(status["refused"].as_str().map(str::to_owned));
    let failing = items(&status["loops"]).filter(|it| it["error"].is_string());
    all.extend(failing.map(|it| format!("It cannot {}: {}", text(&it["task"]), text(&it["error"]))));
    all
}

fn node_row(node: &Value) -> [String; 5] {
    let field = |name: &str| text(&node[name]).into_owned();
    let role = if node["leader"] == true { "leader" } else { "follower" };
    let role = if node["alive"] == true { role } else { "gone" };
    [field("name"), role.into(), field("rulesHash"), field("running"), field("version")]
}

async fn until(what: &str, mut is_done: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
    let waiting = async {
        while !is_done().await {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(MAX_WAIT, waiting).await.with_context(|| format!("the gateway has not {what} yet"))
}

pub async fn stop(snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    if call_if_running(snapshot, Method::POST, "/api/stop").await?.is_none() {
        say!("the gateway is not running")?;
        return Ok(ExitCode::SUCCESS);
    }
    // The lock goes last, and the next gateway needs it.
    let lock = snapshot.paths.data().join("gateway.lock");
    let is_free = || std::fs::File::open(&lock).map_or(true, |file| file.try_lock_shared().is_ok());
    until("stopped", async || snapshot.gateway.remote.is_some() || is_free()).await?;
    say!("stopped")?;
    Ok(ExitCode::SUCCESS)
}

pub async fn restart(snapshot: &Snapshot, is_safe: bool) -> anyhow::Result<ExitCode> {
    let client = Client::find(snapshot)?;
    let before = client.call(Method::GET, "/api/status").await?;
    client.call(Method::POST, &format!("/api/restart?safe={is_safe}")).await?;
    let mut has_died = false;
    until("come back", async || {
        has_died = !client.is_remote && !before["pid"].as_i64().is_some_and(super::client::is_running);
        has_died || matches!(call_if_running(snapshot, Method::GET, "/api/status").await, Ok(Some(now)) if now["started"] != before["started"])
    })
    .await?;
    anyhow::ensure!(!has_died, "the gateway did not come back; see `openclaw logs`");
    say!("restarted")?;
    Ok(ExitCode::SUCCESS)
}

/// The arguments of `logs`.
#[derive(Args)]
#[command(after_help = "Example: openclaw logs --follow")]
pub struct Logs {
    /// Keep printing new lines
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest lines to start with
    #[arg(long, default_value_t = 200)]
    limit: usize,
}

pub async fn logs(snapshot: &Snapshot, Logs { follow, limit }: Logs) -> anyhow::Result<ExitCode> {
    let remote = snapshot.gateway.remote.as_ref().map(|_| Client::find(snapshot)).transpose()?;
    let (path, mut after) = (snapshot.paths.log(), None);
    loop {
        let (text, next) = match &remote {
            Some(client) => {
                let query = after.map(|offset| format!("?after={offset}")).unwrap_or_default();
                let answer = client.call(Method::GET, &format!("/api/logs{query}")).await?;
                (answer["text"].as_str().unwrap_or_default().to_owned(), answer["next"].as_u64().unwrap_or(0))
            }
            None if follow && !path.exists() => (String::new(), 0),
            None => crate::log::read(&path, after)
                .with_context(|| format!("cannot read {}; has the gateway run yet?", path.display()))?,
        };
        let skipped = if after.replace(next).is_none() { text.lines().count().saturating_sub(limit) } else { 0 };
        text.lines().skip(skipped).try_for_each(|line| say!("{}", inert(line)))?;
        if !follow {
            return Ok(ExitCode::SUCCESS);
        }
        tokio::time::sleep(2 * POLL).await;
    }
}

pub async fn dashboard(snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    let client = Client::find(snapshot)?;
    client.call(Method::GET, "/api/status").await?;
    say!("{}/inspector?code={}", client.url, token::issue(&client.token, token::Kind::Link))?;
    Ok(ExitCode::SUCCESS)
}
