//! Promise jobs and `process.nextTick`, each run on behalf of the call that scheduled it.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use boa_engine::builtins::promise::{OperationType, Promise};
use boa_engine::context::HostHooks;
use boa_engine::job::{Job, JobCallback, JobExecutor, NativeAsyncJob, PromiseJob};
use boa_engine::object::builtins::{JsFunction, JsPromise};
use boa_engine::{Context, JsData, JsObject, JsResult, JsValue};
use boa_gc::{Finalize, Trace};
use futures_util::FutureExt;
use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::state::State;
use crate::js::error::ErrorKind;
use crate::js::protocol::CallId;

/// The microtasks that wait to run.
#[derive(Default)]
pub struct Queues {
    pub ticks: RefCell<VecDeque<(CallId, JsObject)>>,
    promise_jobs: RefCell<VecDeque<PromiseJob>>,
    /// Boa loads imports through async jobs. Ours never wait, which is what lets `require` load an ES module.
    import_jobs: RefCell<VecDeque<NativeAsyncJob>>,
    unhandled: RefCell<IndexMap<JsObject, CallId>>,
}

impl Queues {
    /// Counts every promise that was rejected with `reason` as handled.
    pub fn forget_rejections_with(&self, reason: &JsValue) {
        self.unhandled.borrow_mut().retain(|promise, _| rejection(promise).as_ref() != Some(reason));
    }
}

fn rejection(promise: &JsObject) -> Option<JsValue> {
    JsPromise::from_object(promise.clone()).ok()?.state().as_rejected().cloned()
}

fn pop<T>(queue: &RefCell<VecDeque<T>>) -> Option<T> {
    queue.borrow_mut().pop_front()
}

pub fn run_import_jobs(state: &State, context: &mut Context) -> JsResult<()> {
    while let Some(job) = pop(&state.queues.import_jobs) {
        job.call(&RefCell::new(&mut *context)).now_or_never().transpose()?;
    }
    Ok(())
}

/// Runs everything that is due before the next timer or event.
pub fn run_microtasks(state: &State, context: &mut Context) {
    let Queues { ticks, promise_jobs, import_jobs, unhandled } = &state.queues;
    loop {
        while let Some((call, callback)) = pop(ticks) {
            state.process.status.set_call(call);
            report_uncaught(state, callback.call(&JsValue::undefined(), &[], context), context);
        }
        while let Some(job) = pop(promise_jobs) {
            report_uncaught(state, job.call(context), context);
        }
        if !import_jobs.borrow().is_empty() {
            report_uncaught(state, run_import_jobs(state, context), context);
        } else if ticks.borrow().is_empty() {
            if unhandled.borrow().is_empty() {
                return;
            }
            for (promise, call) in unhandled.take() {
                state.process.status.set_call(call);
                let arguments = [rejection(&promise).unwrap_or_default(), promise.into()];
                report_uncaught(state, state.invoke("unhandledRejection", &arguments, context), context);
            }
        }
    }
}

pub fn report_uncaught<T>(state: &State, result: JsResult<T>, context: &mut Context) {
    let Err(error) = result else { return };
    let handled = error.into_opaque(context).and_then(|thrown| state.invoke("uncaughtException", &[thrown], context));
    let Err(error) = handled else { return };
    let text = error.to_string();
    let (kind, what) = match error.as_engine() {
        Some(engine) if *engine == super::ops::exit_signal() => return,
        Some(boa_engine::error::EngineError::RuntimeLimit(_)) => {
            (ErrorKind::StackOverflow, "stack overflow: calls are nested too deeply")
        }
        Some(_) => (ErrorKind::Exited, text.lines().next().unwrap_or_default()),
        None => (ErrorKind::Threw, text.lines().next().unwrap_or_default()),
    };
    state.fail(state.current_call(), kind, what, &state.modules.map_stack(&text, None));
}

#[derive(Trace, Finalize, JsData)]
struct Owner(CallId);

/// The hooks that connect Boa to the worker's state.
pub struct Host {
    state: &'static State,
    zone: OnceCell<TimeZone>,
}

impl Host {
    pub fn new(state: &'static State) -> Self {
        Self { state, zone: OnceCell::new() }
    }
}

impl JobExecutor for Host {
    fn enqueue_job(self: Rc<Self>, job: Job, _: &mut Context) {
        let Queues { promise_jobs, import_jobs, .. } = &self.state.queues;
        match job {
            Job::PromiseJob(job) => promise_jobs.borrow_mut().push_back(job),
            Job::GenericJob(job) => promise_jobs.borrow_mut().push_back(PromiseJob::new(|context| job.call(context))),
            Job::AsyncJob(job) => import_jobs.borrow_mut().push_back(job),
            // The rest serve `Atomics.waitAsync` and `FinalizationRegistry`, whose callbacks need never run.
            _ => {}
        }
    }

    fn run_jobs(self: Rc<Self>, context: &mut Context) -> JsResult<()> {
        run_microtasks(self.state, context);
        Ok(())
    }
}

impl HostHooks for Host {
    fn make_job_callback(&self, callback: JsFunction, _: &mut Context) -> JobCallback {
        JobCallback::new(callback, Owner(self.state.current_call()))
    }

    fn call_job_callback(
        &self,
        job: &JobCallback,
        this: &JsValue,
        arguments: &[JsValue],
        context: &mut Context,
    ) -> JsResult<JsValue> {
        if let Some(Owner(call)) = job.host_defined().downcast_ref() {
            self.state.process.status.set_call(*call);
        }
        job.callback().call(this, arguments, context)
    }

    fn promise_rejection_tracker(&self, promise: &JsObject<Promise>, operation: OperationType, _: &mut Context) {
        let mut unhandled = self.state.queues.unhandled.borrow_mut();
        let promise = promise.clone().upcast();
        match operation {
            OperationType::Reject => unhandled.insert(promise, self.state.current_call()),
            OperationType::Handle => unhandled.swap_remove(&promise),
        };
    }

    fn local_timezone_offset_seconds(&self, unix_time_seconds: i64) -> i32 {
        let zone = self.zone.get_or_init(TimeZone::system);
        Timestamp::from_second(unix_time_seconds).map_or(0, |time| zone.to_offset(time).seconds())
    }
}
