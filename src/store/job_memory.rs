//! The memory that large jobs share while they run. One that finds no room stays in the store, where it takes none.

use std::collections::HashMap;

use super::Party;
use crate::event::action::Queue;

/// The slots alone bound what jobs of up to this stored size take.
const SMALL_BYTES: usize = 64 << 10;
/// Up to this weight a job is middling. Those have a share of their own, so that they never wait behind heavy ones.
const MIDDLE_WEIGHT: usize = 4 << 20;
const MIDDLE_SHARE: usize = 32 << 20;
const HEAVY_SHARE: usize = 64 << 20;

/// What the running jobs take, and what the next ones need.
#[derive(Clone, Default)]
pub struct JobMemory {
    /// By target.
    middling: HashMap<String, usize>,
    heavy: HashMap<String, usize>,
    /// The weight of each party's next job, if that has found no room. It is not read again until there is some.
    pub wanted: HashMap<Party, usize>,
}

/// What a job of this stored size counts for: its copies, but never so much that it alone shuts out the others.
pub fn weight(party: &Party, bytes: usize) -> usize {
    let copies = if party.is_of(Queue::Agent) { 8 } else { 3 };
    if bytes <= SMALL_BYTES { 0 } else { (copies * bytes).min(HEAVY_SHARE * 2 / 3) }
}

impl JobMemory {
    /// Past its first job in a share, a target holds no more than it leaves free. The very largest ask for less, or a
    /// stream of lighter ones would keep them out.
    pub fn has_room(&self, party: &Party, weight: usize) -> bool {
        let (held, share) =
            if weight <= MIDDLE_WEIGHT { (&self.middling, MIDDLE_SHARE) } else { (&self.heavy, HEAVY_SHARE) };
        let needed = || held.get(party.target()).map_or(1, |held| held + (2 * weight).min(share * 3 / 4));
        weight == 0 || needed() <= share.saturating_sub(held.values().sum())
    }

    fn share(&mut self, weight: usize) -> &mut HashMap<String, usize> {
        if weight <= MIDDLE_WEIGHT { &mut self.middling } else { &mut self.heavy }
    }

    pub fn take(&mut self, party: &Party, weight: usize) {
        if weight > 0 {
            *self.share(weight).entry(party.target().into()).or_default() += weight;
        }
    }

    pub fn give_back(&mut self, party: &Party, weight: usize) {
        let share = self.share(weight);
        match share.get_mut(party.target()) {
            Some(held) if *held > weight => *held -= weight,
            _ => drop(share.remove(party.target())),
        }
    }
}
