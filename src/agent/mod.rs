//! Agent turns: a run that a rule or a caller asked for, and the heartbeat that reads a session's wakes.

mod context;
pub mod fence;
mod heartbeat;
mod model;
mod prompt;
mod reply;
mod run;
mod turn;

use serde_json::Value;

use crate::event::{Action, Provenance};
use crate::store::{Ending, Exchange, Job};

pub use heartbeat::beat;
pub use run::{failure_note, run};

/// A finished turn. All of it commits together, so a failed delivery never calls the model again.
#[derive(Default)]
pub struct Turn {
    pub output: Value,
    pub follow_ups: Vec<Action>,
    /// Whose text the turn saw, its history included.
    pub provenance: Provenance,
    pub exchange: Option<Exchange>,
    /// The wakes that it settled.
    pub wakes: Vec<(Job, Ending)>,
}
