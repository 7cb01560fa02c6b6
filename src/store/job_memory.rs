//! The memory that large jobs share while they run. One that finds no room stays in the store, where it takes none.

use std::collections::HashMap;

use super::Party;
use crate::event::action::Queue;

/// For middling jobs, and for heavy ones, so that the first never wait behind the second.
const SHARES: [usize; 2] = [32 << 20, 64 << 20];
const MIDDLE_WEIGHT: usize = 4 << 20;
/// The slots alone bound what jobs of up to this stored size take.
const SMALL_BYTES: usize = 64 << 10;

/// What the running jobs take, and what the next ones need.
#[derive(Clone, Default)]
pub struct JobMemory {
    /// In each share, by target.
    held: [HashMap<String, usize>; 2],
    /// The weight of each party's next job, if that has found no room. It is not read again until there is some.
    pub wanted: HashMap<Party, usize>,
}

/// What a job of this stored size counts for: its copies, but never so much that it alone shuts out the others.
pub fn weight(party: &Party, bytes: usize) -> usize {
    match bytes {
        ..=SMALL_BYTES => 0,
        _ => (if party.is_of(Queue::Agent) { 8 } else { 3 } * bytes).min(SHARES[1] * 2 / 3),
    }
}

fn share_of(weight: usize) -> usize {
    usize::from(weight > MIDDLE_WEIGHT)
}

impl JobMemory {
    /// Past its first large job, a target holds no more than it leaves free. The very largest ask for less, or a stream of
    /// lighter ones would keep them out.
    pub fn has_room(&self, party: &Party, weight: usize) -> bool {
        let (held, bytes) = (&self.held[share_of(weight)], SHARES[share_of(weight)]);
        let needed = || held.get(party.target()).map_or(1, |held| held + (2 * weight).min(bytes * 3 / 4));
        weight == 0 || needed() <= bytes.saturating_sub(held.values().sum())
    }

    pub fn take(&mut self, party: &Party, weight: usize) {
        if weight > 0 {
            *self.held[share_of(weight)].entry(party.target().into()).or_default() += weight;
        }
    }

    pub fn give_back(&mut self, party: &Party, weight: usize) {
        let share = &mut self.held[share_of(weight)];
        match share.get_mut(party.target()) {
            Some(held) if *held > weight => *held -= weight,
            _ => drop(share.remove(party.target())),
        }
    }
}
