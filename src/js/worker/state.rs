//! What the script's thread keeps outside the JavaScript heap.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use boa_engine::{Context, JsObject, JsResult, JsString, JsValue, js_error};
use tokio::task::AbortHandle;

use super::Process;
use super::jobs::Queues;
use super::loader::Modules;
use super::mailbox::TaskId;
use super::ops::Resources;
use crate::js::error::ErrorKind;
use crate::js::log::{self, Level};
use crate::js::protocol::{CallId, Report};

/// Boa collects by the size of its objects and ignores strings and buffers, so those are counted here.
const BYTES_BETWEEN_COLLECTIONS: usize = 16 * 1024 * 1024;

/// A timer, a command or an HTTP request under way.
pub struct Task {
    pub callback: JsObject,
    pub call: CallId,
    pub due: Option<Instant>,
    pub abort: Option<AbortHandle>,
}

/// The state of the script's thread.
pub struct State {
    pub process: &'static Process,
    /// Each built-in `module` object, entered before its code runs so that cycles end.
    pub builtins: RefCell<HashMap<String, JsObject>>,
    pub modules: Modules,
    pub queues: Queues,
    pub resources: Resources,
    /// The exports of `internal/main.js`.
    pub runtime: OnceCell<JsObject>,
    /// The calls that have not been answered, and when each began.
    pub calls: RefCell<BTreeMap<CallId, Instant>>,
    /// The causes of the latest calls, which may start a command after they have returned.
    pub causes: RefCell<BTreeMap<CallId, String>>,
    pub tasks: RefCell<HashMap<TaskId, Task>>,
    pub timers: RefCell<BTreeSet<(Instant, TaskId)>>,
    pub retiring: Cell<bool>,
    last_task: Cell<TaskId>,
    uncounted_bytes: Cell<usize>,
    log_budget: RefCell<log::Budget>,
}

impl State {
    pub fn new(process: &'static Process) -> Self {
        Self {
            process,
            builtins: RefCell::default(),
            modules: Modules::default(),
            queues: Queues::default(),
            resources: Resources::default(),
            runtime: OnceCell::new(),
            calls: RefCell::default(),
            causes: RefCell::default(),
            tasks: RefCell::default(),
            timers: RefCell::default(),
            retiring: Cell::new(false),
            last_task: Cell::new(0),
            uncounted_bytes: Cell::new(0),
            log_budget: RefCell::new(log::Budget::new()),
        }
    }

    pub fn current_call(&self) -> CallId {
        self.process.status.call()
    }

    pub fn report(&self, report: &Report) {
        self.process.mailbox.report(report);
    }

    /// Calls a function that `internal/main.js` exports.
    pub fn invoke(&self, name: &str, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
        let runtime = self.runtime.get().ok_or_else(|| js_error!("the runtime has not started"))?;
        let function = runtime.get(JsString::from(name), context)?;
        let function = function.as_callable().ok_or_else(|| js_error!("the runtime does not export {}", name))?;
        function.call(&JsValue::undefined(), arguments, context)
    }

    pub fn add_task(&self, callback: JsObject, due: Option<Instant>) -> TaskId {
        let id = self.last_task.get() + 1;
        self.last_task.set(id);
        self.tasks.borrow_mut().insert(id, Task { callback, call: self.current_call(), due, abort: None });
        self.timers.borrow_mut().extend(due.map(|due| (due, id)));
        id
    }

    pub fn remove_task(&self, id: TaskId) -> Option<Task> {
        let task = self.tasks.borrow_mut().remove(&id)?;
        if let Some(due) = task.due {
            self.timers.borrow_mut().remove(&(due, id));
        }
        Some(task)
    }

    pub fn log(&self, level: Level, text: String) {
        if let Some(text) = self.log_budget.borrow_mut().admit(text) {
            self.report(&Report::Output { id: self.current_call(), level, text });
        }
    }

    /// Fails a call, at the first of the script's own frames in `stack`. A call that is over gets a line in the log.
    pub fn fail(&self, id: CallId, kind: ErrorKind, what: &str, stack: &str) {
        let module = self.process.setup.module.to_string_lossy();
        let mut places = stack.lines().filter_map(|frame| {
            let place = frame.strip_prefix("    at ")?.split_once(" (")?.1.strip_suffix(')')?;
            place.starts_with('/').then_some(place)
        });
        let place = places.clone().find(|place| !place.contains("/node_modules/")).or_else(|| places.next());
        let message = log::shorten(format!("{}: {what}", place.unwrap_or(&module)));
        let waiting = self.calls.borrow_mut().remove(&id).is_some();
        if kind.retires_worker() {
            self.retiring.set(true);
        } else if !waiting {
            return self.log(Level::Error, message);
        }
        self.report(&Report::Failed { id, kind, message });
    }

    /// Whether I/O is refused. If so, the attempt is reported.
    pub fn refuses(&self, describe: impl FnOnce() -> String) -> bool {
        let refused = self.process.setup.refuse_io;
        if refused {
            self.report(&Report::Refused { id: self.current_call(), what: log::shorten(describe()) });
        }
        refused
    }

    /// Notes that a string or a buffer is about to enter the heap, and collects garbage if it is time.
    pub fn count_bytes(&self, bytes: usize) {
        self.uncounted_bytes.set(self.uncounted_bytes.get() + bytes);
        let wanted = self.process.status.wants_collection.swap(false, Relaxed);
        if wanted || self.uncounted_bytes.get() > BYTES_BETWEEN_COLLECTIONS {
            self.uncounted_bytes.set(0);
            boa_gc::force_collect();
        }
    }
}
