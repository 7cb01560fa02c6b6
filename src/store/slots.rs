//! The workers' slots: who shares them, which are taken, and claiming jobs for those that are free.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::db::{Db, LockSet, pool};
use super::job_memory::JobMemory;
use super::{Claimed, JobSpec, LeaseToken, Result, Store, sql};
use crate::event::action::Queue;
use crate::lang::value::truncate;

/// How many parties are remembered as served lately.
const MAX_SERVED: usize = 256;

/// The jobs of one rule for one target: a queue, the target and the rule, a line each.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Party(pub(super) Arc<str>);

impl Party {
    pub fn is_of(&self, queue: Queue) -> bool {
        self.0.split('\n').next() == Some(queue.name())
    }

    /// Its queue and its rule.
    pub(super) fn owner(&self) -> (&str, &str) {
        let mut lines = self.0.split('\n');
        (lines.next().unwrap_or_default(), lines.next_back().unwrap_or_default())
    }

    /// With its queue.
    pub(super) fn target(&self) -> &str {
        self.0.rsplit_once('\n').unwrap_or_default().0
    }
}

impl JobSpec {
    pub(super) fn party(&self) -> Party {
        let target = self.action.target();
        Party(format!("{}\n{}\n{}", self.action.queue().name(), truncate(&target, 200), self.rule).into())
    }
}

/// How many jobs of one queue a node runs at once.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub queue: Queue,
    pub total: usize,
    /// How many of them may be for one target.
    pub per_target: usize,
}

/// A node's slots.
#[derive(Clone, Default)]
pub(super) struct Slots {
    pub capacity: Vec<Capacity>,
    /// How many each party has.
    pub taken: HashMap<Party, usize>,
    /// The leases of the attempts that have them.
    pub leases: HashSet<LeaseToken>,
    /// Those that it has served lately, the latest last.
    pub served: IndexSet<Party>,
    pub memory: JobMemory,
}

impl Slots {
    fn give_back(&mut self, party: &Party, weight: usize) {
        self.memory.give_back(party, weight);
        match self.taken.get_mut(party) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.taken.remove(party)),
        }
    }
}

/// A slot, until it is freed or dropped.
pub(super) struct Slot {
    slots: Arc<Mutex<Slots>>,
    party: Mutex<Option<Party>>,
    lease: Option<LeaseToken>,
    weight: usize,
}

impl Slot {
    fn take(slots: &Arc<Mutex<Slots>>, party: Party, lease: Option<LeaseToken>, weight: usize) -> Self {
        let mut known = slots.lock();
        *known.taken.entry(party.clone()).or_default() += 1;
        known.leases.extend(lease);
        known.memory.take(&party, weight);
        Self { slots: slots.clone(), party: Some(party).into(), lease, weight }
    }

    pub fn free(&self) {
        let Some(party) = self.party.lock().take() else { return };
        let mut slots = self.slots.lock();
        slots.give_back(&party, self.weight);
        if let Some(lease) = &self.lease {
            slots.leases.remove(lease);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free();
    }
}

fn claim(db: &Db, node: &str, slots: &Arc<Mutex<Slots>>, now: Timestamp) -> Result<Claimed> {
    // So that a node that has just closed its slots is not idle while this may still fill one.
    let _claiming = Slot::take(slots, Party::default(), None, 0);
    let mut known = slots.lock().clone();
    for slot in db.ended.borrow().iter() {
        slot.party.lock().iter().for_each(|party| known.give_back(party, slot.weight));
    }
    let mut claimed = sql::claim::claim(db, node, &mut known, now)?;
    slots.lock().memory.wanted = known.memory.wanted;
    for (_, lease) in &mut claimed.jobs {
        lease.slot = Some(Arc::new(Slot::take(slots, lease.party.clone(), Some(lease.token), lease.weight)));
        let served = &mut slots.lock().served;
        served.shift_remove(&lease.party);
        served.insert(lease.party.clone());
        served.drain(..served.len().saturating_sub(MAX_SERVED));
    }
    Ok(claimed)
}

impl Store {
    /// What later claims may fill. A queue that is not named gets no job.
    pub fn set_capacity(&self, capacity: Vec<Capacity>) {
        self.slots.lock().capacity = capacity;
    }

    /// Whether a job has been claimed, or may be just now, and has not ended.
    pub fn has_taken_slots(&self) -> bool {
        !self.slots.lock().taken.is_empty()
    }

    /// Leases due jobs.
    pub async fn claim(&self, now: Timestamp) -> Result<Claimed> {
        let (node, slots) = (self.node.clone(), self.slots.clone());
        self.write(LockSet::default(), move |db| claim(db, &node, &slots, now)).await
    }

    /// Has each commit from now on claim what it has made ready, so that no job waits for a second one. `None` on a
    /// shared store, whose transactions run side by side and do not see each other's jobs.
    pub fn claim_with_each_commit(&self) -> Option<mpsc::UnboundedReceiver<Claimed>> {
        let (sender, claims) = mpsc::unbounded_channel();
        let (node, slots) = (self.node.clone(), self.slots.clone());
        let make = move || {
            let (node, slots, sender) = (node.clone(), slots.clone(), sender.clone());
            let deliver = move |claimed: Result<Claimed>| {
                claimed
                    .into_iter()
                    .filter(|it| !it.jobs.is_empty() || it.next_due.is_some())
                    .for_each(|it| drop(sender.send(it)))
            };
            pool::call(LockSet::default(), move |db| claim(db, &node, &slots, Timestamp::now()), deliver)
        };
        (!self.is_shared && self.signals.last_call.set(Box::new(make)).is_ok()).then_some(claims)
    }
}
