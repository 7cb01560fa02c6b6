//! One worker process, as the gateway sees it.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{Notify, mpsc, oneshot};

use super::error::{ErrorKind, ScriptError};
use super::log::{self, Level};
use super::pool::Shared;
use super::protocol::{CallId, NO_CALL, Report, Request, Setup, encode_line};
use super::script::Io;

const MAX_LOG_LINES: usize = 1100;
/// How long to wait for a dead worker's last output. A command that it started may hold the pipe open for ever.
const STDERR_WAIT: Duration = Duration::from_millis(250);

/// The record of a call so far. It is reported as it happens, so that it survives the worker.
#[derive(Default)]
pub struct CallLog {
    pub refused: Vec<String>,
    pub console: Vec<String>,
    pub messages: Vec<String>,
}

impl CallLog {
    pub fn into_error(self, kind: ErrorKind, message: String) -> ScriptError {
        ScriptError { kind, message, refused: self.refused, console: self.console, messages: self.messages }
    }
}

/// The end of a call.
pub enum Outcome {
    Finished(String),
    Failed(ErrorKind, String),
    /// The worker declined the call.
    Returned,
    /// The worker ended before the call began.
    Lost(String),
}

/// A worker's readiness for calls.
pub enum Health {
    Ready,
    Stalled,
    Retired,
}

struct Call {
    begun: bool,
    log: CallLog,
    answer: oneshot::Sender<(Outcome, CallLog)>,
}

#[derive(Default)]
struct WorkerState {
    calls: HashMap<CallId, Call>,
    last_id: CallId,
    stalled_by: Option<CallId>,
    retired: bool,
    /// A call ran out of time, so the commands that the worker started must end with it.
    overran: bool,
    /// Why the worker is ending, for the calls that it takes along.
    cause: Option<(ErrorKind, String)>,
}

impl WorkerState {
    fn settle(&mut self, id: CallId, outcome: Outcome) {
        if let Some(call) = self.calls.remove(&id) {
            // The caller may have gone.
            let _ = call.answer.send((outcome, call.log));
        }
    }

    fn record(&mut self, id: CallId, list: fn(&mut CallLog) -> &mut Vec<String>, line: String) {
        if let Some(lines) = self.calls.get_mut(&id).map(|call| list(&mut call.log))
            && lines.len() < MAX_LOG_LINES
        {
            lines.push(line);
        }
    }

    /// Whether a retired worker has no call left that could still finish.
    fn is_spent(&self) -> bool {
        let stuck = self.overran && self.stalled_by.is_some_and(|id| !self.calls.contains_key(&id));
        self.retired && (stuck || self.calls.is_empty())
    }
}

/// The part of a worker that outlives its handle, until the process is reaped.
struct Link {
    shared: Arc<Shared>,
    state: Mutex<WorkerState>,
    stop: Notify,
}

/// A handle to a worker. Dropping it closes the worker's input, at which it exits whatever it is doing.
pub struct Worker {
    link: Arc<Link>,
    frames: mpsc::UnboundedSender<Vec<u8>>,
}

impl Worker {
    pub fn start(shared: &Arc<Shared>) -> std::io::Result<Self> {
        let spec = &shared.spec;
        let mut child = Command::new(&spec.program)
            .arg(super::WORKER_ARGUMENT)
            .env_clear()
            .envs(&spec.env)
            .current_dir(&spec.cwd)
            // Out of reach of a Ctrl-C, so that shutdown hooks can still run.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(std::io::Error::other("the worker has no pipes"));
        };
        let setup =
            Setup { module: spec.module.clone(), memory_bytes: spec.memory_bytes, refuse_io: spec.io == Io::Refused };
        let link = Arc::new(Link { shared: Arc::clone(shared), state: Mutex::default(), stop: Notify::new() });
        let (frames, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_frames(stdin, encode_line(&setup), queue));
        tokio::spawn(Arc::clone(&link).supervise(child, stdout, stderr));
        Ok(Self { link, frames })
    }

    pub fn health(&self) -> Health {
        let state = self.link.state.lock();
        // The queue is closed too when the async runtime that started the worker has shut down.
        if state.retired || self.frames.is_closed() {
            Health::Retired
        } else {
            state.stalled_by.map_or(Health::Ready, |_| Health::Stalled)
        }
    }

    pub async fn call(&self, request: &Request, time_left: Duration) -> (Outcome, CallLog) {
        let (answer, mut answered) = oneshot::channel();
        let id = {
            let mut state = self.link.state.lock();
            if state.retired {
                return (Outcome::Returned, CallLog::default());
            }
            state.last_id += 1;
            let id = state.last_id;
            state.calls.insert(id, Call { begun: false, log: CallLog::default(), answer });
            id
        };
        // If the worker has just died, its supervisor settles the call.
        let _ = self.frames.send(request.encode(id));

        // A caller that stops waiting must not lift the deadline.
        let mut watch = DeadlineWatch { link: Some(&self.link), id, deadline: request.deadline };
        let result = match tokio::time::timeout(time_left, &mut answered).await {
            Ok(result) => result,
            Err(_) => {
                self.link.expire(id, request.deadline);
                answered.await
            }
        };
        watch.link = None;
        result.unwrap_or_else(|_| {
            (Outcome::Lost(self.link.shared.about_module("its worker is gone")), CallLog::default())
        })
    }
}

struct DeadlineWatch<'a> {
    link: Option<&'a Arc<Link>>,
    id: CallId,
    deadline: Duration,
}

impl Drop for DeadlineWatch<'_> {
    fn drop(&mut self) {
        if let (Some(link), Ok(runtime)) = (self.link.cloned(), tokio::runtime::Handle::try_current()) {
            let (id, deadline) = (self.id, self.deadline);
            runtime.spawn(async move {
                tokio::time::sleep(deadline).await;
                link.expire(id, deadline);
            });
        }
    }
}

async fn write_frames(mut stdin: ChildStdin, setup: Vec<u8>, mut queue: mpsc::UnboundedReceiver<Vec<u8>>) {
    let mut next = Some(setup);
    while let Some(frame) = next
        && stdin.write_all(&frame).await.is_ok()
    {
        next = queue.recv().await;
    }
}

impl Link {
    fn expire(&self, id: CallId, deadline: Duration) {
        let mut state = self.state.lock();
        if state.calls.contains_key(&id) {
            let message = self.shared.about_module(format_args!("did not finish within {deadline:?} and was stopped"));
            state.overran = true;
            self.fail(&mut state, id, ErrorKind::Deadline, message);
            self.stop_if_spent(&state);
        }
    }

    fn fail(&self, state: &mut WorkerState, id: CallId, kind: ErrorKind, message: String) {
        if kind.retires_worker() {
            state.cause = Some((ErrorKind::Exited, format!("its worker was stopped for other work: {message}")));
            self.retire(state);
        }
        if state.calls.contains_key(&id) {
            state.settle(id, Outcome::Failed(kind, message));
        } else {
            log::write(&self.shared.spec.label, Level::Error, &message);
        }
    }

    fn retire(&self, state: &mut WorkerState) {
        state.retired = true;
        self.shared.health_changed.notify_waiters();
    }

    fn stop_if_spent(&self, state: &WorkerState) {
        if state.is_spent() {
            self.stop.notify_one();
        }
    }

    fn receive(&self, report: Report) {
        let spec = &self.shared.spec;
        let mut state = self.state.lock();
        match report {
            Report::Begun(id) => {
                if let Some(call) = state.calls.get_mut(&id) {
                    call.begun = true;
                }
            }
            Report::Returned(id) => state.settle(id, Outcome::Returned),
            Report::Finished { id, json } => state.settle(id, Outcome::Finished(json)),
            Report::Failed { id, kind, message } => self.fail(&mut state, id, kind, message),
            Report::Output { id, level, text } => {
                log::write(&spec.label, level, &text);
                if spec.io == Io::Refused {
                    state.record(id, |log| &mut log.console, text);
                }
            }
            Report::Refused { id, what } => state.record(id, |log| &mut log.refused, what),
            Report::Message { id, text } => state.record(id, |log| &mut log.messages, text),
            Report::Source { path, fingerprint } => self.shared.sources.lock().record(path, fingerprint),
            Report::Stalled(id) => state.stalled_by = Some(id),
            Report::Resumed => {
                state.stalled_by = None;
                self.shared.health_changed.notify_waiters();
            }
            Report::Retiring => self.retire(&mut state),
        }
        self.stop_if_spent(&state);
    }

    async fn supervise(self: Arc<Self>, mut child: Child, stdout: ChildStdout, stderr: ChildStderr) {
        let relay = tokio::spawn(Arc::clone(&self).relay_stderr(stderr));
        let mut reports = BufReader::new(stdout).lines();
        loop {
            tokio::select! {
                line = reports.next_line() => match line {
                    Ok(Some(line)) => serde_json::from_str(&line).into_iter().for_each(|report| self.receive(report)),
                    Ok(None) | Err(_) => break,
                },
                // Reading goes on to the end, so that no call which began is taken for one that did not.
                () = self.stop.notified() => self.kill(&mut child),
            }
        }
        self.retire(&mut self.state.lock());
        self.kill(&mut child);
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let _ = tokio::time::timeout(STDERR_WAIT, relay).await;

        let mut state = self.state.lock();
        let (kind, message) = state.cause.take().unwrap_or_else(|| {
            (ErrorKind::Exited, self.shared.about_module(format_args!("its worker ended unexpectedly ({status})")))
        });
        for (_, call) in state.calls.drain() {
            let outcome =
                if call.begun { Outcome::Failed(kind, message.clone()) } else { Outcome::Lost(message.clone()) };
            let _ = call.answer.send((outcome, call.log));
        }
    }

    fn kill(&self, child: &mut Child) {
        // Either fails only if the processes are gone already.
        if self.state.lock().overran
            && let Some(pid) = child.id().and_then(|pid| i32::try_from(pid).ok())
        {
            let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
        }
        let _ = child.start_kill();
    }

    /// Logs what commands with inherited output print, and what Rust prints as it aborts.
    async fn relay_stderr(self: Arc<Self>, stderr: ChildStderr) {
        let mut stderr = BufReader::new(stderr);
        let mut budget = log::Budget::new();
        let mut bytes = Vec::new();
        while let Ok(1..) = (&mut stderr).take(log::MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes).await {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            bytes.clear();
            if let Some((kind, what)) = abort_reason(&line) {
                self.state.lock().cause = Some((kind, self.shared.about_module(what)));
            } else if !line.is_empty()
                && !line.starts_with("fatal runtime error")
                && let Some(text) = budget.admit(line)
            {
                self.receive(Report::Output { id: NO_CALL, level: Level::Info, text });
            }
        }
    }
}

fn abort_reason(line: &str) -> Option<(ErrorKind, &'static str)> {
    if line.starts_with("thread 'script'") && line.ends_with("has overflowed its stack") {
        Some((ErrorKind::StackOverflow, "stack overflow: calls or data are nested too deeply"))
    } else if line.starts_with("memory allocation of") {
        Some((ErrorKind::Memory, "asked for more memory than there is"))
    } else {
        None
    }
}
