//! An event is evaluated, and its plan is committed. Nothing here performs an action.

mod commit;
mod early_turns;
mod engine;
pub mod flow_response;
pub mod flows;
mod forecast;
pub mod hook_view;
pub mod items;
mod keys;
mod response;
pub mod scripts;
mod simulated_clock;
mod stubs;
mod timers;
mod watches;

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::watch;

use crate::config::Snapshot;
use crate::store::Store;
pub use engine::{Engine, Mode, Processed, Submission, off_the_runtime_if};
pub use forecast::Forecast;

pub use response::{Body, WebhookResponse};
pub use stubs::{OutcomeSource, PendingStep, StepOutcome, Stubs};
pub use timers::ReleasedGroup;

/// What the jobs of a chat message have in place of a rule.
pub const CHAT_RULE: &str = "/chat";
/// Beyond this, evaluating a payload could hold up the other tasks on its thread.
pub const LARGE_PAYLOAD: usize = 256 << 10;

/// The store, and the snapshot that is in force.
pub struct Pipeline {
    pub store: Store,
    current: ArcSwap<Snapshot>,
    /// The latest load, while it is one that was refused.
    refused: ArcSwapOption<Snapshot>,
    reloads: watch::Sender<()>,
    /// Whether this is the one node that does what must be done only once. A lone one always is.
    pub leads: watch::Sender<bool>,
}

impl Pipeline {
    pub fn new(store: Store, snapshot: Snapshot) -> Self {
        Self {
            leads: watch::Sender::new(!store.is_shared()),
            store,
            current: ArcSwap::from_pointee(snapshot),
            refused: ArcSwapOption::empty(),
            reloads: watch::Sender::new(()),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    pub fn refused(&self) -> Option<Arc<Snapshot>> {
        self.refused.load_full()
    }

    pub fn swap(&self, snapshot: Snapshot) {
        self.current.store(Arc::new(snapshot));
        self.refused.store(None);
        self.reloads.send_replace(());
    }

    pub fn refuse(&self, snapshot: Snapshot) {
        self.refused.store(Some(Arc::new(snapshot)));
    }

    /// Starts `duty` each time this node takes the lead, and drops it when it loses it. Never returns.
    pub async fn while_leading<F: Future>(&self, duty: impl Fn() -> F) {
        let mut leads = self.leads.subscribe();
        loop {
            let _ = leads.wait_for(|leads| *leads).await;
            tokio::select! {
                biased;
                () = async { drop(leads.wait_for(|leads| !*leads).await) } => {}
                _ = duty() => {}
            }
        }
    }

    pub fn reloads(&self) -> watch::Receiver<()> {
        self.reloads.subscribe()
    }
}
