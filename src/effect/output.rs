//! What a job that has succeeded leaves behind.

use serde_json::Value;

use crate::event::{Action, Event, Lineage, Trust};
use crate::store::{AttemptOutcome, Job, SessionWrite};

/// A job's result with all that follows from it. It commits as one, so a failed delivery never calls the model again.
pub struct JobOutput {
    /// An object whose `output` is the part that a `job:done` rule most likely wants.
    pub result: Value,
    /// `External` when a server, a program, a script or a model wrote any of the result.
    pub trust: Trust,
    /// That of the history and the wakes that a turn has read.
    pub read: Option<Lineage>,
    /// What the owner must be told though the job is done.
    pub shortfall: Option<String>,
    pub follow_ups: Vec<Action>,
    pub events: Vec<Event>,
    pub session: Option<String>,
    pub exchange: Option<SessionWrite>,
    /// The wakes that it settled.
    pub wakes: Vec<(Job, AttemptOutcome)>,
}

impl JobOutput {
    pub fn new(result: Value, trust: Trust) -> Self {
        let (follow_ups, events, wakes) = Default::default();
        Self { result, trust, read: None, shortfall: None, follow_ups, events, session: None, exchange: None, wakes }
    }
}
