//! The memory that large jobs share while they run. One that finds no room stays in the store, where it takes none.

use std::collections::HashMap;

use super::Party;
use crate::event::action::Queue;

const SHARED_BYTES: usize = 96 << 20;
/// The slots alone bound what jobs of up to this stored size take.
const SMALL_BYTES: usize = 64 << 10;

/// What the running jobs take, and what the next ones need.
#[derive(Clone, Default)]
pub struct JobMemory {
    /// By target.
    held: HashMap<String, usize>,
    /// The weight of each party's next job, if that has found no room. It is not read again until there is some.
    pub wanted: HashMap<Party, usize>,
}

/// What a job of this stored size counts for: its copies, but never so much that it alone shuts out the others.
pub fn weight(party: &Party, bytes: usize) -> usize {
    match bytes {
        ..=SMALL_BYTES => 0,
        _ => (if party.is_of(Queue::Agent) { 8 } else { 3 } * bytes).min(SHARED_BYTES * 2 / 3),
    }
}

impl JobMemory {
    /// Past its first large job, a target holds no more than it leaves free. The very largest ask for less, or a stream of
    /// lighter ones would keep them out.
    pub fn has_room(&self, party: &Party, weight: usize) -> bool {
        let free = || SHARED_BYTES.saturating_sub(self.held.values().sum());
        weight == 0
            || self.held.get(party.target()).map_or(1, |held| held + (2 * weight).min(SHARED_BYTES * 3 / 4)) <= free()
    }

    pub fn take(&mut self, party: &Party, weight: usize) {
        if weight > 0 {
            *self.held.entry(party.target().into()).or_default() += weight;
        }
    }

    pub fn give_back(&mut self, party: &Party, weight: usize) {
        match self.held.get_mut(party.target()) {
            Some(held) if *held > weight => *held -= weight,
            _ => drop(self.held.remove(party.target())),
        }
    }
}
