//! The loop that gives calls, timers and finished I/O to the script, one turn at a time.

use std::rc::Rc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use boa_engine::{Context, JsResult, JsString, JsValue};
use boa_gc::{Finalize, Gc, Trace};

use super::jobs::{self, Host};
use super::loader::Loader;
use super::mailbox::{Data, Event, TaskId};
use super::state::State;
use super::{Process, builtins, long_strings, ops};
use crate::js::error::ErrorKind;
use crate::js::protocol::{CallId, Method, Report, Request};

/// About what Node allows. Boa's own limit of 512 is too low for ordinary code.
const MAX_CALL_DEPTH: usize = 10_000;
const HEAP_FLOOR_BYTES: usize = 4 * 1024 * 1024;
const MAX_STACK_VALUES: usize = 1 << 21;
const MAX_CAUSES: usize = 1024;
/// A promise with nothing to wait for may yet be settled by the next call, so it is given a moment.
const SETTLE_GRACE: Duration = Duration::from_secs(1);

struct EventLoop<'a> {
    state: &'static State,
    context: Context,
    watchdog: &'a Thread,
}

/// Returns only if the runtime cannot start.
pub fn run(process: &'static Process, watchdog: &Thread) -> JsResult<()> {
    let state: &State = Box::leak(Box::new(State::new(process)));
    raise_collection_threshold();
    let host = Rc::new(Host::new(state));
    let mut context = Context::builder()
        .job_executor(Rc::clone(&host))
        .host_hooks(host)
        .module_loader(Rc::new(Loader(state)))
        .can_block(true)
        .build()?;
    context.runtime_limits_mut().set_recursion_limit(MAX_CALL_DEPTH);
    context.runtime_limits_mut().set_stack_size_limit(MAX_STACK_VALUES);
    long_strings::install(&mut context)?;
    let runtime = builtins::require(state, "internal/main", &mut context)?.to_object(&mut context)?;
    state.runtime.get_or_init(|| runtime);

    let mut event_loop = EventLoop { state, context, watchdog };
    loop {
        event_loop.step();
    }
}

#[derive(Trace, Finalize)]
struct Filler {
    #[unsafe_ignore_trace]
    _bytes: [u8; 16 * 1024],
}

/// Boa marks its whole heap whenever that outgrows a threshold, which starts near the size of an empty realm and so
/// is met every few calls. There is no setting for it, but it never comes down once live data has pushed it up.
fn raise_collection_threshold() {
    let filler: Vec<_> =
        (0..HEAP_FLOOR_BYTES / size_of::<Filler>()).map(|_| Gc::new(Filler { _bytes: [0; _] })).collect();
    drop(filler);
    boa_gc::force_collect();
}

impl EventLoop<'_> {
    /// Takes one event and then the timers that were due, so that neither can starve the other.
    fn step(&mut self) {
        let state = self.state;
        let next_timer = state.timers.borrow().first().map(|(due, _)| *due);
        let stuck = self.call_with_nothing_to_wait_for();
        match state.process.mailbox.next(next_timer.or(stuck.map(|(_, at)| at))) {
            Some(Event::Call(id, request)) => self.begin(id, request),
            Some(Event::Progress(task, name, data)) => self.deliver(task, name, data),
            Some(Event::Done(task)) => drop(state.remove_task(task)),
            None => {
                if let Some((id, _)) = stuck {
                    let what = "its promise never settles: nothing is left for it to wait for \
                                (a stack overflow after an `await` also ends this way)";
                    state.fail(id, ErrorKind::NeverSettles, what, "");
                }
            }
        }
        let now = Instant::now();
        while let Some(task) = self.timer_due_at(now).and_then(|id| state.remove_task(id)) {
            self.turn(task.call, |context| task.callback.call(&JsValue::undefined(), &[], context));
        }
    }

    fn timer_due_at(&self, now: Instant) -> Option<TaskId> {
        self.state.timers.borrow().first().filter(|(due, _)| *due <= now).map(|(_, id)| *id)
    }

    fn call_with_nothing_to_wait_for(&self) -> Option<(CallId, Instant)> {
        let calls = self.state.calls.borrow();
        let (id, began) = calls.first_key_value()?;
        self.state.tasks.borrow().is_empty().then(|| (*id, *began + SETTLE_GRACE))
    }

    fn begin(&mut self, id: CallId, request: Request) {
        let state = self.state;
        if state.retiring.get() {
            state.report(&Report::Retiring);
            return state.report(&Report::Returned(id));
        }
        state.process.status.note_deadline(request.deadline);
        state.calls.borrow_mut().insert(id, Instant::now());
        state.causes.borrow_mut().insert(id, request.cause);
        if state.causes.borrow().len() > MAX_CAUSES {
            state.causes.borrow_mut().pop_first();
        }
        state.report(&Report::Begun(id));
        let name = match request.method {
            Method::Load => "load",
            Method::Transform => "transform",
            Method::Handle => "handle",
            Method::Plugin => "plugin",
        };
        self.turn(id, |context| {
            state.count_bytes(request.arguments.iter().map(String::len).sum());
            let texts = request.arguments.into_iter().map(|text| JsString::from(text.as_str()).into());
            let arguments: Vec<JsValue> = std::iter::once(id.into()).chain(texts).collect();
            state.invoke(name, &arguments, context)
        });
    }

    fn deliver(&mut self, task: TaskId, name: &str, data: Data) {
        let state = self.state;
        let listener = state.tasks.borrow().get(&task).map(|task| (task.call, task.callback.clone()));
        let Some((call, callback)) = listener else { return };
        self.turn(call, |context| {
            let value = match &data {
                Data::Json(json) => JsValue::from_json(json, context)?,
                Data::Bytes(bytes, _permit) => ops::array_buffer(state, bytes, context)?,
            };
            callback.call(&JsValue::undefined(), &[JsString::from(name).into(), value], context)
        });
    }

    fn turn(&mut self, call: CallId, work: impl FnOnce(&mut Context) -> JsResult<JsValue>) {
        let status = &self.state.process.status;
        status.set_call(call);
        status.set_busy(true);
        self.watchdog.unpark();
        jobs::report_uncaught(self.state, work(&mut self.context), &mut self.context);
        jobs::run_microtasks(self.state, &mut self.context);
        self.context.clear_kept_objects();
        self.state.count_bytes(0);
        status.set_busy(false);
    }
}
