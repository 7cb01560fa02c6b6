use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use openclaw::config::{self, Origin, Paths, Snapshot};
use serde_json::{Value, json};

pub const OPENCLAW: &str = env!("CARGO_BIN_EXE_openclaw");

/// A process that serves HTTP, and is killed when dropped.
pub struct Server {
    child: Child,
    pub port: u16,
    /// From its start to its first 200.
    pub start_time: Duration,
}

impl Server {
    pub fn start(command: impl FnOnce(u16) -> Command, ready_path: &str) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let began = Instant::now();
        let child = command(port).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        let mut server = Self { child, port, start_time: Duration::ZERO };
        while !get(port, ready_path, "").is_ok_and(|answer| answer.contains(" 200 ")) {
            ensure!(began.elapsed() < Duration::from_secs(120), "the server did not start");
            std::thread::sleep(Duration::from_micros(500));
        }
        server.start_time = began.elapsed();
        Ok(server)
    }

    pub fn gateway(state: &Path) -> Result<Self> {
        Self::start(|port| openclaw(state, &["gateway", "--port", &port.to_string()]), "/readyz")
    }

    /// With that of its script workers.
    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.child.id())
    }

    pub fn memory_mb(&self, field: &str) -> Result<f64> {
        memory_mb(self.child.id(), field)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(self.child.id() as i32), nix::sys::signal::SIGKILL);
        let _ = self.child.wait();
    }
}

fn cpu_seconds(process: u32) -> Result<f64> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process as i32))?;
    let mut seconds = Duration::from(clock.now()?).as_secs_f64();
    for thread in std::fs::read_dir(format!("/proc/{process}/task"))? {
        for child in std::fs::read_to_string(thread?.path().join("children")).unwrap_or_default().split_whitespace() {
            seconds += cpu_seconds(child.parse()?)?;
        }
    }
    Ok(seconds)
}

pub fn openclaw(state: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(OPENCLAW);
    command.args(arguments).env("OPENCLAW_STATE_DIR", state);
    command
}

pub fn get(port: u16, path: &str, token: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(
        format!("GET {path} HTTP/1.0\r\nhost: 127.0.0.1\r\nauthorization: Bearer {token}\r\n\r\n").as_bytes(),
    )?;
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

/// The median in ms, of a command whose output holds `expected`.
pub fn time_command(state: &Path, arguments: &[&str], input: &str, expected: &str) -> Result<f64> {
    let once = |_| {
        let began = Instant::now();
        let mut child = openclaw(state, arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().context("no input")?.write_all(input.as_bytes())?;
        let output = String::from_utf8(child.wait_with_output()?.stdout)?;
        ensure!(output.contains(expected), "`{expected}` is not in: {output}");
        Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..15).map(once).collect::<Result<_>>()?))
}

pub fn wait_until(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        ensure!(began.elapsed() < Duration::from_secs(300), "the work did not end");
        std::thread::sleep((began.elapsed() / 50).max(Duration::from_millis(1)));
    }
    Ok(())
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// Of a table, with a `WHERE` if any.
pub fn count(state: &Path, rows: &str) -> Result<f64> {
    Ok(rusqlite::Connection::open(state.join("rules-data/store.db"))?.query_row(
        &format!("SELECT count(*) FROM {rows}"),
        [],
        |row| row.get(0),
    )?)
}

pub fn write_rules(state: &Path, rules: &Value) -> Result<()> {
    std::fs::create_dir_all(state.join("rules"))?;
    Ok(std::fs::write(state.join("rules/bench.json"), format!("{rules:#}"))?)
}

pub fn snapshot(state: &Path, rules: &Value) -> Result<Snapshot> {
    write_rules(state, rules)?;
    let mut paths = Paths::discover(None)?;
    (paths.state, paths.config) = (state.into(), state.join("openclaw.json"));
    let snapshot = config::load(&Origin::new(paths));
    snapshot.rule_errors().next().map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem.one_line())))?;
    Ok(snapshot)
}

/// Verifies a push, matches it, and renders a message.
pub fn push_rules() -> Value {
    json!({
        "endpoints": { "github": { "verify": { "scheme": "github", "secret": crate::load::SECRET } } },
        "rules": [{
            "match": { "path": "github", "headers": { "x-github-event": "push" }, "payload": { "ref": "refs/heads/main" } },
            "actions": [{ "send": { "channel": "console", "text": "{{pusher.name}} pushed to {{repository.full_name}}: {{compare}}" } }],
        }],
    })
}

/// `VmRSS` is now, `VmHWM` the peak.
pub fn memory_mb(process: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
    Ok(line.split_whitespace().nth(1).context("no figure")?.parse::<f64>()? / 1024.0)
}

/// On the project's disk, because a temporary folder may be in memory, where a sync is free.
pub fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// A push of about so many bytes, with as many fields and as much repetition as GitHub's.
pub fn push(bytes: usize) -> Value {
    let sha = || hex::encode(rand::random::<[u8; 20]>());
    let person = json!({ "name": "Build User", "email": "build@example.com", "username": "build" });
    let mut repository =
        json!({ "id": 186_853_002, "name": "api", "full_name": "acme/api", "private": true, "default_branch": "main" });
    for number in 0..60 {
        repository[format!("resource_{number}_url")] =
            format!("https://api.example.com/repos/acme/api/resource-{number}{{/id}}").into();
    }
    let mut push = json!({
        "ref": "refs/heads/main", "before": sha(), "after": sha(), "created": false, "deleted": false, "forced": false,
        "compare": format!("https://example.com/acme/api/compare/{}", sha()), "repository": repository, "pusher": person,
        "sender": { "login": "build", "type": "User" },
    });
    let mut commits = Vec::new();
    while push.to_string().len() + 400 < bytes {
        let id = sha();
        commits.push(json!({
            "id": id, "tree_id": sha(), "distinct": true, "message": "Retry the upload when the lease is lost\n\nIt was dropped.",
            "timestamp": "2026-01-05T09:00:00Z", "url": format!("https://example.com/acme/api/commit/{id}"), "author": person,
            "committer": person, "added": [], "removed": [], "modified": ["src/upload.rs"],
        }));
        (push["head_commit"], push["commits"]) = (commits[0].clone(), json!(commits));
    }
    push
}
