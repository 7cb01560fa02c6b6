//! Agent turns, with the events that they emit and the gates that they pass.

mod approval;
mod bootstrap;
pub mod compaction;
mod consult;
mod context;

pub mod events;
pub mod external;
pub mod fence;
pub mod heartbeat;
mod model;
mod model_chain;
mod prompt;
pub mod reply;
mod run;
pub mod session;
mod tools;
pub mod turn;
pub mod upstream;

use serde_json::Value;

use crate::event::{Action, Event, Provenance};
use crate::store::{AttemptOutcome, Job, SessionWrite};

pub use bootstrap::entry as bootstrap_entry;

pub use prompt::Note;
pub use run::{failure_note, run};
pub use tools::lobster;

/// A finished job. All of it commits together, so a failed delivery never calls the model again.
#[derive(Default)]
pub struct JobOutput {
    pub output: Value,
    pub follow_ups: Vec<Action>,
    pub events: Vec<Event>,
    /// Whose text the turn saw, its history included.
    pub provenance: Provenance,
    pub session: Option<String>,
    pub exchange: Option<SessionWrite>,
    /// The wakes that it settled.
    pub wakes: Vec<(Job, AttemptOutcome)>,
}

/// The full name of a model that this agent may use.
pub fn check_model(
    snapshot: &crate::config::Snapshot,
    agent_id: &str,
    written: &str,
) -> Result<String, crate::event::JobError> {
    Ok(model_chain::ModelChain::new(snapshot, snapshot.agents.get(agent_id)?, Some(written))?.models[0].name())
}
