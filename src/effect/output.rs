//! What a job that has succeeded leaves behind.

use futures_util::FutureExt;
use serde_json::Value;

use crate::budget::{self, Reserved};
use crate::event::json::memory_of;
use crate::event::{Action, Event, Lineage, Trust};
use crate::store::{AttemptOutcome, Job, SessionWrite};

/// A result that takes no more memory than this needs no room in the budget.
const LIGHT_RESULT_BYTES: usize = 512 << 10;
/// How many copies of a result its commit may make.
const COPIES: usize = 4;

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
    /// A large result's part of the budget, until it is stored.
    pub room: Option<Reserved>,
}

impl JobOutput {
    pub fn new(result: Value, trust: Trust) -> Self {
        let (read, shortfall, follow_ups, events, session, exchange, wakes, room) = Default::default();
        Self { result, trust, read, shortfall, follow_ups, events, session, exchange, wakes, room }
    }

    /// Waits until a large result has its room. Meanwhile it is kept as text, since a tree can take fifty times that.
    pub async fn make_room(&mut self, rule: &str) {
        let memory = memory_of(&self.result);
        if self.room.is_some() || memory <= LIGHT_RESULT_BYTES {
            return;
        }
        let mut reserving = std::pin::pin!(budget::reserve_for_answer(rule, COPIES * memory));
        self.room = (&mut reserving).now_or_never();
        if self.room.is_none() {
            let text = self.result.take().to_string();
            self.room = Some(reserving.await);
            self.result = serde_json::from_str(&text).unwrap_or_else(|error| super::capture::lost(&error.to_string()));
        }
    }
}
