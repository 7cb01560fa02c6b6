//! Timers, and the thread on which commands and HTTP requests make progress.

use std::sync::Arc;
use std::time::{Duration, Instant};

use boa_engine::{JsObject, JsResult, JsValue};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::{NOTHING, Op, Table};
use crate::js::worker::mailbox::{Data, Event, Mailbox, TaskId};

const MAX_UNREAD_CHUNKS: usize = 16;

pub const TABLE: Table = &[("startTimer", start_timer), ("cancel", cancel), ("nextTick", next_tick)];

fn start_timer(op: &mut Op) -> JsResult<JsValue> {
    let delay = Duration::try_from_secs_f64(op.number(0)? / 1000.0).unwrap_or_default();
    Ok(op.state.add_task(op.function(1)?, Some(Instant::now() + delay)).into())
}

fn cancel(op: &mut Op) -> JsResult<JsValue> {
    if let Some(abort) = op.state.remove_task(op.number(0)? as TaskId).and_then(|task| task.abort) {
        abort.abort();
    }
    NOTHING
}

fn next_tick(op: &mut Op) -> JsResult<JsValue> {
    op.state.queues.ticks.borrow_mut().push_back((op.state.current_call(), op.function(0)?));
    NOTHING
}

pub(super) fn runtime(op: &mut Op) -> JsResult<&'static Runtime> {
    let cell = &op.state.resources.runtime;
    if let Some(runtime) = cell.get() {
        return Ok(runtime);
    }
    let runtime = op.check(Builder::new_multi_thread().worker_threads(1).enable_all().build(), "clone", &[])?;
    Ok(cell.get_or_init(|| runtime))
}

/// A channel from background work to the script's callback.
#[derive(Clone)]
pub struct Progress {
    mailbox: &'static Mailbox,
    task: TaskId,
    unread: Arc<Semaphore>,
}

impl Progress {
    pub fn json(&self, name: &'static str, json: Value) {
        self.mailbox.post(Event::Progress(self.task, name, Data::Json(json)));
    }

    pub async fn bytes(&self, name: &'static str, bytes: Vec<u8>) {
        if let Ok(permit) = Arc::clone(&self.unread).acquire_owned().await {
            self.mailbox.post(Event::Progress(self.task, name, Data::Bytes(bytes, permit)));
        }
    }
}

pub(super) fn start<F>(op: &mut Op, callback: JsObject, work: impl FnOnce(Progress) -> F) -> JsResult<TaskId>
where
    F: Future<Output = ()> + Send + 'static,
{
    let runtime = runtime(op)?;
    let mailbox = &op.state.process.mailbox;
    let task = op.state.add_task(callback, None);
    let work = work(Progress { mailbox, task, unread: Arc::new(Semaphore::new(MAX_UNREAD_CHUNKS)) });
    let running = runtime.spawn(async move {
        work.await;
        mailbox.post(Event::Done(task));
    });
    if let Some(task) = op.state.tasks.borrow_mut().get_mut(&task) {
        task.abort = Some(running.abort_handle());
    }
    Ok(task)
}
