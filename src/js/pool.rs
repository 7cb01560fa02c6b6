//! Chooses the worker for a call, and replaces workers that fail.
//!
//! Calls share the oldest worker, so that they share its module state. Another is started only while every
//! existing one is stalled.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::error::{ErrorKind, ScriptError};
use super::process::{CallLog, Health, Outcome, Worker};
use super::protocol::Request;
use super::script::ScriptSpec;
use super::sources::Sources;

const MAX_WORKERS: usize = 4;
const SPARE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(120);
/// How many workers may die before they begin a call until the call gives up.
const MAX_LOST_WORKERS: u32 = 5;

/// The state that a pool shares with the tasks that follow its workers.
pub struct Shared {
    pub spec: ScriptSpec,
    pub sources: Mutex<Sources>,
    /// Signalled when a worker resumes, retires or ends.
    pub health_changed: Notify,
}

impl Shared {
    pub fn about_module(&self, what: impl Display) -> String {
        format!("{}: {what}", self.spec.module.display())
    }
}

struct Member {
    worker: Arc<Worker>,
    last_chosen: Instant,
}

/// The workers of one script.
pub struct Pool {
    pub shared: Arc<Shared>,
    members: Mutex<Vec<Member>>,
    last_finished: Mutex<Instant>,
    /// No second worker is started beside one that is held up.
    pub is_single: AtomicBool,
}

impl Pool {
    pub fn new(spec: ScriptSpec) -> Self {
        let shared = Shared { spec, sources: Mutex::default(), health_changed: Notify::new() };
        Self {
            shared: Arc::new(shared),
            members: Mutex::default(),
            last_finished: Instant::now().into(),
            is_single: false.into(),
        }
    }

    /// Runs the request once, and gives its result as JSON.
    pub async fn call(&self, request: &Request) -> Result<(String, CallLog), ScriptError> {
        let came = Instant::now();
        // Waiting behind calls that finish is not this call's fault.
        let started = || (*self.last_finished.lock()).clamp(came, came + MAX_QUEUE_WAIT);
        let time_left = || request.deadline.saturating_sub(started().elapsed());
        let mut lost_workers = 0;
        loop {
            let worker = match tokio::time::timeout(time_left(), self.ready_worker()).await {
                Ok(worker) => worker?,
                Err(_) if !time_left().is_zero() => continue,
                Err(_) => {
                    let what =
                        format_args!("not started within {:?}: earlier calls hold every worker", request.deadline);
                    return Err(CallLog::default().into_error(ErrorKind::Deadline, self.shared.about_module(what)));
                }
            };
            match worker.call(request, time_left()).await {
                (Outcome::Finished(json), log) => {
                    *self.last_finished.lock() = Instant::now();
                    return Ok((json, log));
                }
                (Outcome::Returned, _) => {}
                (Outcome::Lost(_), _) if lost_workers < MAX_LOST_WORKERS => lost_workers += 1,
                (Outcome::Lost(message), log) => return Err(log.into_error(ErrorKind::Exited, message)),
                (Outcome::Failed(kind, message), log) => return Err(log.into_error(kind, message)),
            }
        }
    }

    async fn ready_worker(&self) -> Result<Arc<Worker>, ScriptError> {
        loop {
            let health_changed = self.shared.health_changed.notified();
            match self.choose() {
                Ok(Some(worker)) => return Ok(worker),
                Ok(None) => health_changed.await,
                Err(error) => {
                    let ScriptSpec { program, cwd, .. } = &self.shared.spec;
                    let what = format_args!("cannot start {} in {}: {error}", program.display(), cwd.display());
                    return Err(CallLog::default().into_error(ErrorKind::Load, self.shared.about_module(what)));
                }
            }
        }
    }

    fn choose(&self) -> std::io::Result<Option<Arc<Worker>>> {
        let mut members = self.members.lock();
        let mut chosen = None;
        members.retain_mut(|member| match member.worker.health() {
            Health::Retired => false,
            Health::Stalled => true,
            Health::Ready if chosen.is_some() => member.last_chosen.elapsed() < SPARE_LIFETIME,
            Health::Ready => {
                member.last_chosen = Instant::now();
                chosen = Some(Arc::clone(&member.worker));
                true
            }
        });
        if chosen.is_none() && members.len() < if self.is_single.load(Relaxed) { 1 } else { MAX_WORKERS } {
            let worker = Arc::new(Worker::start(&self.shared)?);
            members.push(Member { worker: Arc::clone(&worker), last_chosen: Instant::now() });
            chosen = Some(worker);
        }
        Ok(chosen)
    }
}
