//! An installation in a temporary home, and the gateway process that serves it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Database, Mock, Request, Response, client, files_under, postgres, until, until_some};

/// The long runs name a release build.
static BINARY: LazyLock<String> =
    LazyLock::new(|| std::env::var("OPENCLAW_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_openclaw").into()));

pub const TOKEN: &str = "test-token-0123456789abcdef0123456789";
pub const ADMIN_TOKEN: &str = "admin-token-9876543210fedcba98765432";
pub const MODEL_KEY: &str = "model-key-4c8e1a7d";
pub const BOT_TOKEN: &str = "1234:bot-token-9b2f6e";

/// In any file that it writes, `<mock>` stands for the mock's URL and `<state>` for the state directory.
pub struct Gateway {
    pub mock: Arc<Mock>,
    /// `None` on SQLite.
    pub database: Option<Database>,
    home: TempDir,
    config: Value,
    env: BTreeMap<String, String>,
    args: Vec<String>,
    limits: Option<String>,
    process: Option<Child>,
    port: u16,
}

/// Setting up.
impl Gateway {
    /// An empty home: no config at all.
    pub fn bare() -> Self {
        Self::beside(Arc::new(Mock::start()))
    }

    fn beside(mock: Arc<Mock>) -> Self {
        let home = tempfile::Builder::new().prefix("openclaw-").tempdir().unwrap();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home.path().display().to_string()),
            ("TZ", "UTC".into()),
            // Should a fault send a call to a real service's address, it still ends at the mock.
            ("HTTPS_PROXY", mock.url.clone()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self {
            mock,
            database: None,
            home,
            config: json!({}),
            env,
            args: Vec::new(),
            limits: None,
            process: None,
            port: 0,
        }
    }

    /// Hooks on with [`TOKEN`]; the models `mock/m1` (default), `mock/m2` and `mock/mh` (heartbeats); Telegram.
    pub fn new() -> Self {
        postgres::is_wanted_everywhere().then(Self::on_postgres).flatten().unwrap_or_else(Self::on_sqlite)
    }

    /// [`Self::new`], with a database of its own. `None` when PostgreSQL is not installed.
    pub fn on_postgres() -> Option<Self> {
        Some(Self::on_sqlite().on(&Database::new()?))
    }

    pub fn on_sqlite() -> Self {
        let models = ["m1", "m2", "mh"].map(|id| json!({ "id": id, "contextWindow": 1_000_000, "maxTokens": 1024 }));
        Self::bare().config(json!({
            "gateway": { "auth": { "token": ADMIN_TOKEN } },
            "hooks": { "enabled": true, "token": TOKEN },
            "models": { "providers": {
                "mock": { "baseUrl": "<mock>/v1", "apiKey": MODEL_KEY, "api": "openai-completions", "models": models },
            } },
            "agents": { "defaults": {
                "model": { "primary": "mock/m1" },
                "heartbeat": { "every": "30m", "target": "none", "model": "mock/mh" },
            } },
            "channels": { "telegram": { "botToken": BOT_TOKEN, "apiRoot": "<mock>" } },
        }))
    }

    pub fn on(mut self, database: &Database) -> Self {
        self.database = Some(database.clone());
        self.name_the_store();
        self.env("DATABASE_URL", &database.url)
    }

    /// Another node, not yet started, with this one's database, mock, variables and files in a home of its own.
    pub fn peer(&self) -> Self {
        let mut peer = Self::beside(self.mock.clone());
        (peer.database, peer.config) = (self.database.clone(), self.config.clone());
        peer.env = self.env.clone().into_iter().chain(peer.env.clone()).collect();
        for file in files_under(&self.path("")) {
            let name = file.strip_prefix(self.path("")).unwrap().to_str().unwrap();
            if !name.starts_with("rules-data") {
                peer.write(name, &self.read(name));
            }
        }
        peer
    }

    /// Merges into `openclaw.json`; null removes a key.
    pub fn config(mut self, patch: Value) -> Self {
        self.write_config(patch);
        self
    }

    pub fn rules(self, yaml: &str) -> Self {
        self.file("rules/test.yaml", yaml)
    }

    /// One rule, `it`, that does this for every request to `/hooks/in`.
    pub fn action(self, yaml: &str) -> Self {
        self.rules(&format!("rules:\n  - id: it\n    match: {{ path: in }}\n    actions:\n      - {yaml}\n"))
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        self.write(name, text);
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    /// Replaces `gateway run --port 0`.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args = args.iter().map(ToString::to_string).collect();
        self
    }

    /// Options for `ulimit`, for the next launch only.
    pub fn limits(mut self, options: &str) -> Self {
        self.limits = Some(options.into());
        self
    }

    #[track_caller]
    pub fn start(mut self) -> Self {
        self.launch();
        self
    }
}

/// Files. Names start at the state directory.
impl Gateway {
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home().join(".openclaw").join(name)
    }

    /// Swaps the file in whole, so that a watching gateway never reads half of it.
    pub fn write(&self, name: &str, text: &str) {
        self.swap_in(name, text);
        if self.database.is_some() && name.starts_with("rules/") {
            self.name_the_store();
        }
    }

    /// `settings` may stand in one file only, so the store joins the test's own if it has any.
    fn name_the_store(&self) {
        const OWN_FILE: &str = "rules/store.yaml";
        const NAMED: &str = "settings: { store: '${DATABASE_URL}',";
        fs::create_dir_all(self.path("rules")).unwrap();
        let mut files = files_under(&self.path("rules")).into_iter().filter(|file| !file.ends_with(OWN_FILE));
        match files.find(|file| read_lossy(file).contains("settings:")) {
            Some(file) => {
                drop(fs::remove_file(self.path(OWN_FILE)));
                if !read_lossy(&file).contains("store:") {
                    self.swap_in(file.to_str().unwrap(), &read_lossy(&file).replace("settings: {", NAMED));
                }
            }
            None => self.swap_in(OWN_FILE, &format!("{NAMED} }}")),
        }
    }

    fn swap_in(&self, name: &str, text: &str) {
        let (draft, path) = (self.home().join("draft"), self.path(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let state = self.home().join(".openclaw");
        fs::write(&draft, text.replace("<mock>", &self.mock.url).replace("<state>", state.to_str().unwrap())).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Empty when the file is missing.
    pub fn read(&self, name: &str) -> String {
        read_lossy(&self.path(name))
    }

    pub fn write_config(&mut self, patch: Value) {
        merge(&mut self.config, patch);
        self.write("openclaw.json", &format!("{:#}", self.config));
    }

    /// Saves the rules, and waits until they are in force.
    #[track_caller]
    pub fn reload_rules(&self, yaml: &str) {
        let before = self.log_count("reloaded");
        self.write("rules/test.yaml", yaml);
        until("a reload", || self.log_count("reloaded") > before);
    }

    /// Saves the config, and waits until it is in force.
    #[track_caller]
    pub fn reload_config(&mut self, patch: Value) {
        let before = self.log_count("reloaded");
        self.write_config(patch);
        until("a reload", || self.log_count("reloaded") > before);
    }
}

/// The process.
impl Gateway {
    /// A program in this home, with nothing of the test's own environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.home()).stdin(Stdio::null());
        command
    }

    pub fn openclaw(&self) -> Command {
        self.command(&BINARY)
    }

    #[track_caller]
    pub fn launch(&mut self) {
        if let Err(status) = self.try_launch() {
            panic!("the gateway did not start: {status}");
        }
    }

    /// Gives the exit status when it refuses to start.
    #[track_caller]
    pub fn try_launch(&mut self) -> Result<(), ExitStatus> {
        assert!(self.process.is_none(), "the gateway is running already");
        let mut command = self.openclaw();
        if let Some(limits) = self.limits.take() {
            command = self.command("sh");
            command.args(["-c", &format!("ulimit {limits}; exec \"$0\" \"$@\""), &BINARY]);
        }
        if self.args.is_empty() {
            command.args(["gateway", "run", "--port", "0"]);
        }
        let append = |name| File::options().create(true).append(true).open(self.home().join(name)).unwrap();
        let old_log = self.log().len();
        self.process =
            Some(command.args(&self.args).stdout(append("stdout")).stderr(append("stderr")).spawn().unwrap());
        self.port = until_some("the gateway to listen", || {
            if let Some(status) = self.exit_status() {
                return Some(Err(status));
            }
            let log = self.log();
            let (_, rest) = log[old_log..].split_once("listening on http://127.0.0.1:")?;
            rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok().map(Ok)
        })?;
        until("/readyz", || self.try_send(&Request::get("/readyz")).is_ok_and(|answer| answer.status == 200));
        Ok(())
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// SIGTERM, without waiting.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().try_into().unwrap()), signal).unwrap();
    }

    /// `VmRSS` is now, `VmHWM` the peak.
    pub fn memory_mb(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the gateway is not running").id()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        until_some("the gateway to exit", || self.exit_status())
    }

    /// SIGTERM, and a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.terminate();
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }

    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.launch();
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut()?.try_wait().unwrap()?;
        self.process = None;
        Some(status)
    }

    /// Standard error, of every launch so far.
    pub fn log(&self) -> String {
        read_lossy(&self.home().join("stderr"))
    }

    /// Standard output, of every launch so far.
    pub fn console(&self) -> String {
        read_lossy(&self.home().join("stdout"))
    }

    pub fn log_count(&self, text: &str) -> usize {
        self.log().matches(text).count()
    }

    /// The first line of the log that holds this text, once there is one.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let find = || self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        until_some(&format!("{text:?} in the log"), find)
    }

    #[track_caller]
    pub fn wait_for_console(&self, text: &str) {
        until(&format!("{text:?} on the console"), || self.console().contains(text));
    }
}

/// Requests.
impl Gateway {
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn try_send(&self, request: &Request) -> io::Result<Response> {
        client::exchange(self.port, request)
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        self.try_send(request).expect("the gateway gave no answer")
    }

    /// Posts to `/hooks/PATH` with the hook token.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Response {
        self.send(&Request::post(&format!("/hooks/{path}"), body).bearer(TOKEN))
    }

    /// [`Self::post`], which must get 200.
    #[track_caller]
    pub fn accept(&self, path: &str, body: impl ToString) -> Response {
        self.post(path, body).assert_status(200)
    }

    /// A connection on which these bytes were sent, and nothing read.
    pub fn connect_and_write(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = client::connect(self.port).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of the gateway's log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.shift_remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}
