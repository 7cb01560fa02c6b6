//! The one road: an event is evaluated, and its plan is committed. Nothing here performs an action.

mod admission;
mod answer;
mod report;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::config::Snapshot;
use crate::event::{Event, Plan};
use crate::rule::RuleSet;
use crate::store::{self, Admission, Receipt, Store};

pub use answer::{Answer, Body};
pub use report::{Report, ReportedAction, ReportedMiss};

/// Beyond this, evaluating a payload could hold up the other tasks on its thread.
pub const LARGE_PAYLOAD: usize = 256 << 10;

/// The store, and the snapshot that is in force.
pub struct Pipeline {
    pub store: Store,
    current: ArcSwap<Snapshot>,
    reloads: watch::Sender<()>,
}

/// An event that is safely stored, with what became of it.
pub struct Admitted {
    pub event: Event,
    pub plan: Plan,
    pub status: u16,
    pub receipt: Receipt,
}

impl Pipeline {
    pub fn new(store: Store, snapshot: Snapshot) -> Self {
        Self { store, current: ArcSwap::from_pointee(snapshot), reloads: watch::Sender::new(()) }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    pub fn swap(&self, snapshot: Snapshot) {
        self.current.store(Arc::new(snapshot));
        self.reloads.send_replace(());
    }

    pub fn reloads(&self) -> watch::Receiver<()> {
        self.reloads.subscribe()
    }
}

/// The gateway passes its store; a dry run passes one in memory.
pub async fn admit(rules: &RuleSet, store: &Store, event: Event) -> store::Result<Admitted> {
    let (plan, status, admission) = off_the_runtime_if(event.payload.json().len() > LARGE_PAYLOAD, || {
        let plan = rules.evaluate(&event);
        let status = answer::status(rules, &event, &plan);
        admission::build(&event, &plan, Some(status)).map(|admission| (plan, status, admission))
    })?;
    let receipt = store.accept(admission).await?;
    Ok(Admitted { event, plan, status, receipt })
}

/// For an event that must commit together with something else, such as the end of the job that it tells of.
pub fn prepare(rules: &RuleSet, event: &Event) -> store::Result<Admission> {
    let plan = rules.evaluate(event);
    for (verdict, fault) in plan.faults() {
        tracing::warn!("{}: rule `{}`: {fault}", event.name, verdict.rule);
    }
    Ok(admission::build(event, &plan, None)?)
}

/// Runs work that may take long without stalling other tasks.
pub fn off_the_runtime_if<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    let can_hand_over =
        || tokio::runtime::Handle::current().runtime_flavor() == tokio::runtime::RuntimeFlavor::MultiThread;
    if is_heavy && can_hand_over() { tokio::task::block_in_place(work) } else { work() }
}
