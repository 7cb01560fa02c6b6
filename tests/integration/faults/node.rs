//! One gateway, launched again and again in the same home.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::record::Process;
use super::senders::Address;
use crate::support::{Database, Gateway, until, until_some};

static LAUNCHES: AtomicU32 = AtomicU32::new(0);

pub struct Node {
    /// For its files and its environment. The binary may be another than the one that it would start.
    pub home: Gateway,
    pub address: Address,
    binary: String,
    child: Option<Child>,
    process: Process,
    port: u16,
}

impl Node {
    pub fn new(binary: &str, mocks: &str, database: Option<&Database>) -> Self {
        // The path tells the mocks which process is calling.
        let root = format!("{mocks}/${{PROCESS}}");
        let mut home = Gateway::on_sqlite().config(json!({
            "models": { "providers": { "mock": { "baseUrl": format!("{root}/v1") } } },
            "agents": { "defaults": { "heartbeat": { "every": "7d" } } },
            "channels": { "telegram": { "apiRoot": root } },
        }));
        if let Some(database) = database {
            home = home.env("DATABASE_URL", &database.url);
        }
        Self { home, address: Address::default(), binary: binary.into(), child: None, process: 0, port: 0 }
    }

    /// The latest launch.
    pub fn process(&self) -> Process {
        self.process
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the node is not running").id()
    }

    fn command(&self) -> Command {
        let mut command = self.home.command(&self.binary);
        command.env("PROCESS", self.process.to_string());
        command
    }

    pub fn spawn(&mut self) {
        self.process = LAUNCHES.fetch_add(1, Ordering::Relaxed);
        let (mut command, log) = (self.command(), File::create(self.log_path()).unwrap());
        command.args(["gateway", "run", "--port", "0"]).stdout(Stdio::null()).stderr(log);
        self.child = Some(command.spawn().unwrap());
    }

    pub fn launch(&mut self) {
        self.spawn();
        self.port = until_some("the node to listen", || {
            self.assert_alive();
            let log = self.log();
            log.split_once("listening on http://127.0.0.1:")?.1.split_once('\n')?.0.parse().ok()
        });
        self.set_in_service(true);
    }

    pub fn set_in_service(&self, is_in_service: bool) {
        self.address.store(if is_in_service { self.port } else { 0 }, Ordering::SeqCst);
    }

    pub fn kill(&mut self) {
        self.assert_alive();
        self.end();
    }

    fn end(&mut self) {
        // First, so that no sender goes to a port that has passed to another program.
        self.set_in_service(false);
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn assert_alive(&mut self) {
        let status = self.child.as_mut().expect("the node is not running").try_wait().unwrap();
        assert_eq!(status, None, "process {} ended by itself", self.process);
        let log = self.log();
        assert!(!log.contains("panicked at"), "process {} panicked:\n{log}", self.process);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().try_into().unwrap()), signal).unwrap();
    }

    pub fn write_rules(&self, yaml: &str) {
        self.home.write("rules/faults.yaml", yaml);
    }

    /// Saves the rules, and waits for the log to give this verdict on them.
    pub fn reload(&self, yaml: &str, verdict: &str) {
        let before = self.log().matches(verdict).count();
        self.write_rules(yaml);
        until(verdict, || self.log().matches(verdict).count() > before);
    }

    pub fn status(&self) -> Value {
        let output = self.command().args(["gateway", "status", "--json"]).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn log_path(&self) -> PathBuf {
        self.home.home().join(format!("process-{}.log", self.process))
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.end();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("INFO accepted")).collect();
            eprintln!("--- process {}\n{}", self.process, lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

/// Makes every write past so many bytes of a file fail for a running process, which needs no mount and no root.
/// False when the process is gone.
pub fn limit_files(pid: u32, bytes: Option<u64>) -> bool {
    let Ok(owner) = fs::metadata(format!("/proc/{pid}")) else { return false };
    let limit = bytes.map_or("unlimited".into(), |bytes| bytes.to_string());
    let mut prlimit = Command::new("prlimit");
    prlimit.args([format!("--pid={pid}"), format!("--fsize={limit}:")]).uid(owner.uid()).gid(owner.gid());
    prlimit.output().expect("prlimit, of util-linux").status.success()
}
