//! Child processes.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use boa_engine::{JsResult, JsValue, js_error, js_string};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::mpsc;

use super::tasks::{self, Progress};
use super::{NOTHING, Op, Table};
use crate::js::worker::mailbox::TaskId;

const CHUNK_BYTES: usize = 64 * 1024;

pub const TABLE: Table = &[
    ("spawn", spawn),
    ("spawnSync", spawn_sync),
    ("writeStdin", write_stdin),
    ("closeStdin", close_stdin),
    ("kill", kill),
];

#[derive(Deserialize)]
struct Launch {
    file: String,
    args: Vec<String>,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
    stdio: [Stream; 3],
    detached: bool,
    /// The command as the script wrote it.
    line: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stream {
    Pipe,
    Ignore,
    Inherit,
    #[serde(untagged)]
    File(i32),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    timeout: Option<f64>,
    max_buffer: Option<f64>,
    kill_signal: SignalName,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SignalName {
    Number(i32),
    Name(String),
}

impl SignalName {
    /// `None` is signal 0, which only asks whether the process exists.
    fn signal(&self) -> JsResult<Option<Signal>> {
        match self {
            Self::Number(0) => Ok(None),
            Self::Number(number) => Signal::try_from(*number).map(Some),
            Self::Name(name) => name.parse().map(Some),
        }
        .map_err(|_| js_error!(TypeError: "Unknown signal"))
    }
}

fn launch(op: &mut Op) -> JsResult<Child> {
    let launch: Launch = op.parsed(0)?;
    op.forbid_in_dry_run(|| format!("run {}", launch.line))?;
    let [stdin, stdout, stderr] = launch.stdio.map(|stream| match stream {
        Stream::Pipe => Ok(Stdio::piped()),
        Stream::Ignore => Ok(Stdio::null()),
        Stream::Inherit => Ok(Stdio::inherit()),
        Stream::File(descriptor) => op.state.resources.files.with(descriptor, |file| file.try_clone()).map(Stdio::from),
    });
    let mut command = Command::new(&launch.file);
    command.args(&launch.args).env_clear().envs(&launch.env);
    let cause = op.state.causes.borrow().get(&op.state.current_call()).cloned();
    command.env(crate::js::CAUSE_VARIABLE, cause.unwrap_or_default());
    if let Some(cwd) = &launch.cwd {
        command.current_dir(cwd);
    }
    if launch.detached {
        command.process_group(0);
    }
    let _inside_runtime = tasks::runtime(op)?.enter();
    let start = || command.stdin(stdin?).stdout(stdout?).stderr(stderr?).spawn();
    op.check(start(), "spawn", &[&launch.file])
}

fn describe_exit(status: io::Result<ExitStatus>) -> Value {
    let status = status.ok();
    let signal = status.and_then(|status| Signal::try_from(status.signal()?).ok());
    json!({ "status": status.and_then(|status| status.code()), "signal": signal.map(Signal::as_str) })
}

fn spawn(op: &mut Op) -> JsResult<JsValue> {
    let callback = op.function(1)?;
    let mut child = launch(op)?;
    let pid = child.id();
    let (input, queue) = mpsc::unbounded_channel();
    let stdin = child.stdin.take();
    let task = tasks::start(op, callback, |progress| async move {
        let feeding = tokio::spawn(feed(stdin, queue));
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let exit = async { progress.json("exit", describe_exit(child.wait().await)) };
        tokio::join!(relay(stdout, "stdout", &progress), relay(stderr, "stderr", &progress), exit);
        feeding.abort();
        progress.json("close", Value::Null);
    })?;
    op.state.resources.stdins.borrow_mut().insert(task, input);
    op.give_json(&json!({ "task": task, "pid": pid }))
}

async fn feed(stdin: Option<ChildStdin>, mut queue: mpsc::UnboundedReceiver<Vec<u8>>) {
    let Some(mut stdin) = stdin else { return };
    while let Some(bytes) = queue.recv().await
        && stdin.write_all(&bytes).await.is_ok()
    {}
}

async fn relay(stream: Option<impl AsyncRead + Unpin>, name: &'static str, progress: &Progress) {
    let Some(mut stream) = stream else { return };
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        progress.bytes(name, chunk[..length].to_vec()).await;
    }
    progress.json(name, Value::Null);
}

fn write_stdin(op: &mut Op) -> JsResult<JsValue> {
    let (task, bytes) = (op.number(0)? as TaskId, op.bytes(1)?);
    if let Some(input) = op.state.resources.stdins.borrow().get(&task) {
        // A command is free not to read its input.
        let _ = input.send(bytes);
    }
    NOTHING
}

fn close_stdin(op: &mut Op) -> JsResult<JsValue> {
    op.state.resources.stdins.borrow_mut().remove(&(op.number(0)? as TaskId));
    NOTHING
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>, limit: usize) -> Result<(), &'static str> {
    let Some(mut stream) = stream else { return Ok(()) };
    while let Ok(1..) = stream.read_buf(into).await {
        if into.len() > limit {
            return Err("ENOBUFS");
        }
    }
    Ok(())
}

fn spawn_sync(op: &mut Op) -> JsResult<JsValue> {
    let (limits, input): (Limits, _) = (op.parsed(1)?, op.bytes(2)?);
    let kill_signal = limits.kill_signal.signal()?;
    let timeout = limits.timeout.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok()).unwrap_or(Duration::MAX);
    let max_buffer = limits.max_buffer.map_or(usize::MAX, |bytes| bytes as usize);
    let runtime = tasks::runtime(op)?;
    let mut child = launch(op)?;
    let pid = child.id();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());

    op.state.process.status.blocked.store(true, Relaxed);
    let (failure, status) = runtime.block_on(async {
        let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feeding = tokio::spawn(async move { stdin?.write_all(&input).await.ok() });
        let run = async {
            let exit = async { child.wait().await.map_err(|_| "ECHILD") };
            tokio::try_join!(collect(out, &mut stdout, max_buffer), collect(err, &mut stderr, max_buffer), exit)
        };
        let failure = tokio::time::timeout(timeout, run).await.unwrap_or(Err("ETIMEDOUT")).err();
        feeding.abort();
        if let Some(pid) = child.id() {
            let _ = signal::kill(Pid::from_raw(pid.cast_signed()), kill_signal);
        }
        (failure, child.wait().await)
    });
    op.state.process.status.blocked.store(false, Relaxed);

    let result = op.give_json(&json!({ "pid": pid, "exit": describe_exit(status), "failure": failure }))?;
    let object = result.to_object(op.context)?;
    object.create_data_property(js_string!("stdout"), op.give_bytes(&stdout)?, op.context)?;
    object.create_data_property(js_string!("stderr"), op.give_bytes(&stderr)?, op.context)?;
    Ok(result)
}

fn kill(op: &mut Op) -> JsResult<JsValue> {
    let (pid, signal) = (op.parsed::<i32>(0)?, op.parsed::<SignalName>(1)?.signal()?);
    if let Some(signal) = signal {
        op.forbid_in_dry_run(|| format!("send {signal} to process {pid}"))?;
    }
    op.check(signal::kill(Pid::from_raw(pid), signal).map_err(io::Error::from), "kill", &[])?;
    NOTHING
}
