//! Agent turns, with the events that they emit and the gates that they pass.

mod approval;
mod bootstrap;
pub mod compaction;
mod consult;
mod context;

pub mod events;
pub mod external;
pub mod fallback;
pub mod fence;
pub mod heartbeat;
pub(crate) mod model;
mod model_chain;
mod model_events;
pub mod privacy;
mod prompt;
pub mod reply;
mod run;
pub mod session;
mod side_query;
mod tools;
pub mod turn;
pub mod upstream;

pub use bootstrap::entry as bootstrap_entry;

pub use prompt::Note;
pub use run::{failure_note, run};
pub use tools::{granted_tools, lobster};

/// The full name of a model that this agent may use.
pub fn check_model(
    snapshot: &crate::config::Snapshot,
    agent_id: &str,
    written: &str,
) -> Result<String, crate::event::JobError> {
    Ok(model_chain::ModelChain::new(snapshot, snapshot.agents.get(agent_id)?, Some(written))?.models[0].name())
}
