//! The memory that all work on payloads shares: requests, fetched items, groups that fire, flows' turns and jobs' events.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tokio::sync::{Semaphore, SemaphorePermit};

/// Up to this weight, work is light. It has a share of its own, so that it never waits behind heavy work.
const LIGHT_WEIGHT: usize = 4 << 20;
/// The same holds for middling work.
const MIDDLE_WEIGHT: usize = 16 << 20;
const OWNERS: usize = 256;

static LIGHT: Share = Share::new(64 << 20);
static MIDDLE: Share = Share::new(32 << 20);
static HEAVY: Share = Share::new(128 << 20);
/// For large answers and outputs, from their last byte until they are read or stored.
static ANSWERS: Share = Share::new(64 << 20);
/// For agents' turns, while they wait for their model.
static TURNS: Share = Share::new(96 << 20);

struct Share {
    bytes: usize,
    all: Semaphore,
    /// Half of it for each path, script, rule or provider, so that one that hangs leaves room for the others.
    by_owner: [Semaphore; OWNERS],
}

impl Share {
    const fn new(bytes: usize) -> Self {
        Self { bytes, all: Semaphore::const_new(bytes), by_owner: [const { Semaphore::const_new(HALF) }; OWNERS] }
    }

    async fn reserve(&'static self, owner: &str, bytes: usize) -> Reserved {
        let own = &self.by_owner[BuildHasherDefault::<DefaultHasher>::default().hash_one(owner) as usize % OWNERS];
        let of_owner = own.acquire_many((bytes / (self.bytes / 2 / HALF)).min(HALF) as u32).await.ok();
        Reserved { of_owner, of_all: self.all.acquire_many(bytes.min(self.bytes) as u32).await.ok() }
    }
}

/// An owner's half, in thousandths of it.
const HALF: usize = 1000;

/// A part of the budget, until it is dropped.
pub struct Reserved {
    of_owner: Option<SemaphorePermit<'static>>,
    of_all: Option<SemaphorePermit<'static>>,
}

/// Waits for room for work of this [weight](crate::event::weight_of). The heaviest runs alone. Whoever holds a part must
/// not wait for another.
pub async fn reserve(owner: &str, weight: usize) -> Reserved {
    let share = match weight {
        _ if weight <= LIGHT_WEIGHT => &LIGHT,
        _ if weight <= MIDDLE_WEIGHT => &MIDDLE,
        _ => &HEAVY,
    };
    share.reserve(owner, weight).await
}

/// Waits for room for an answer that has arrived. Its holder may go on to [`reserve`].
pub async fn reserve_for_answer(owner: &str, bytes: usize) -> Reserved {
    ANSWERS.reserve(owner, bytes).await
}

/// Waits for room for one round of a turn. Its holder may go on to [`reserve_for_answer`].
pub async fn reserve_for_turn(provider: &str, bytes: usize) -> Reserved {
    TURNS.reserve(provider, bytes).await
}

impl Reserved {
    /// For work that was taken to be the heaviest, and has turned out to weigh only this much.
    pub fn shrink_to(&mut self, weight: usize) {
        if weight <= LIGHT_WEIGHT / 16 {
            (self.of_owner, self.of_all) = (None, None);
        } else if let Some(permit) = &mut self.of_all {
            drop(permit.split(permit.num_permits().saturating_sub(weight)));
        }
    }
}
