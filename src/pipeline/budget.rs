//! The memory that all work on payloads shares: requests, groups that fire, flows' turns and jobs' events.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Up to this weight, work is light. It has a share of its own, so that it never waits behind heavy work.
const LIGHT_WEIGHT: usize = 4 << 20;
const LIGHT_BYTES: usize = 64 << 20;
pub const HEAVY_BYTES: usize = 128 << 20;

static LIGHT: Semaphore = Semaphore::const_new(LIGHT_BYTES);
static HEAVY: Semaphore = Semaphore::const_new(HEAVY_BYTES);

/// A part of the budget, until it is dropped.
pub struct Reserved {
    _permit: Option<SemaphorePermit<'static>>,
}

/// Waits for room for work of this [weight](crate::event::weight_of). The heaviest runs alone. Whoever holds a part must
/// not wait for another.
pub async fn reserve(weight: usize) -> Reserved {
    let share = if weight <= LIGHT_WEIGHT { &LIGHT } else { &HEAVY };
    Reserved { _permit: share.acquire_many(weight.min(HEAVY_BYTES) as u32).await.ok() }
}

impl Reserved {
    /// For work that has turned out to weigh only this much.
    pub fn shrink_to(&mut self, weight: usize) {
        if let Some(permit) = &mut self._permit {
            let kept = if weight <= LIGHT_WEIGHT / 16 { 0 } else { weight };
            drop(permit.split(permit.num_permits().saturating_sub(kept)));
        }
    }
}
