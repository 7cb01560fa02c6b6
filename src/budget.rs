//! The memory that all work on payloads shares: requests, fetched items, groups that fire, flows' turns and jobs' events.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use mimalloc::sys::mi_option_purge_delay as PURGE_DELAY;
use tokio::sync::{Mutex, Notify, Semaphore};

/// Up to this weight, work is light. It has a share of its own, so that it never waits behind heavy work.
const LIGHT_WEIGHT: usize = 4 << 20;
/// The same holds for middling work.
const MIDDLE_WEIGHT: usize = 16 << 20;

static LIGHT: Share = Share::new(64 << 20);
static MIDDLE: Share = Share::new(32 << 20);
static HEAVY: Share = Share::new(128 << 20);
/// For light and middling events that may wait for a transform, so that transforms that hang hold up no others.
static LIGHT_SCRIPTED: Share = Share::new(32 << 20);
static MIDDLE_SCRIPTED: Share = Share::new(32 << 20);
/// For large answers and outputs, from their last byte until they are read or stored.
static ANSWERS: Share = Share::new(64 << 20);
/// For what a job has gathered, while it waits for its model or its script.
static CALLS: Share = Share::new(64 << 20);

/// How many parts are heavy, in any share.
static HEAVY_PARTS: AtomicUsize = AtomicUsize::new(0);
/// How long the allocator keeps freed memory for reuse, while no work is heavy.
static USUAL_DELAY: LazyLock<std::ffi::c_long> = LazyLock::new(|| mimalloc::option_get(PURGE_DELAY));

struct Share {
    bytes: usize,
    free: Semaphore,
    released: Notify,
    owners: parking_lot::Mutex<BTreeMap<String, Arc<Owner>>>,
}

/// A path, script, rule or provider.
#[derive(Default)]
struct Owner {
    /// Only its first waits for the share, so that owners take turns.
    line: Mutex<()>,
    held: AtomicUsize,
}

impl Share {
    const fn new(bytes: usize) -> Self {
        let owners = parking_lot::Mutex::new(BTreeMap::new());
        Self { bytes, free: Semaphore::const_new(bytes), released: Notify::const_new(), owners }
    }

    fn owner(&self, name: &str) -> Arc<Owner> {
        let mut owners = self.owners.lock();
        owners.get(name).cloned().unwrap_or_else(|| owners.entry(name.into()).or_default().clone())
    }

    /// Past its first part, an owner holds no more than it leaves free. So several that hang still leave room.
    async fn reserve(&'static self, owner: &str, bytes: usize) -> Reserved {
        let (owner, bytes) = (self.owner(owner), bytes.min(self.bytes));
        let _first = owner.line.lock().await;
        loop {
            let (released, held) = (self.released.notified(), owner.held.load(SeqCst));
            if held == 0 || held + 2 * bytes <= self.free.available_permits() {
                break;
            }
            released.await;
        }
        self.free.acquire_many(bytes as u32).await.into_iter().for_each(|permit| permit.forget());
        owner.held.fetch_add(bytes, SeqCst);
        let is_heavy = bytes > MIDDLE_WEIGHT;
        if is_heavy {
            HEAVY_PARTS.fetch_add(1, SeqCst);
            set_purge_delay();
        }
        Reserved { share: self, owner: owner.clone(), bytes, is_heavy }
    }
}

/// A part of the budget, until it is dropped.
pub struct Reserved {
    share: &'static Share,
    owner: Arc<Owner>,
    bytes: usize,
    is_heavy: bool,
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

/// As [`reserve`], for an event on a path. Paths that may wait for one transform are one owner.
pub async fn reserve_for_event(path: &str, transform: Option<&str>, weight: usize) -> Reserved {
    match transform {
        Some(transform) if weight <= LIGHT_WEIGHT => LIGHT_SCRIPTED.reserve(transform, weight).await,
        Some(transform) if weight <= MIDDLE_WEIGHT => MIDDLE_SCRIPTED.reserve(transform, weight).await,
        _ => reserve(transform.unwrap_or(path), weight).await,
    }
}

/// Waits for room for an answer that has arrived. Its holder may go on to [`reserve`].
pub async fn reserve_for_answer(owner: &str, bytes: usize) -> Reserved {
    ANSWERS.reserve(owner, bytes).await
}

/// Waits for room for one call of a model or a script. Its holder may go on to [`reserve_for_answer`].
pub async fn reserve_for_call(owner: &str, bytes: usize) -> Reserved {
    CALLS.reserve(owner, bytes).await
}

/// Gives freed memory back to the system. The allocator does that only as it is used, which after a burst it may not be.
pub fn give_back() {
    for share in [&LIGHT, &MIDDLE, &HEAVY, &LIGHT_SCRIPTED, &MIDDLE_SCRIPTED, &ANSWERS, &CALLS] {
        share.owners.lock().retain(|_, owner| Arc::strong_count(owner) > 1);
    }
    set_purge_delay();
    mimalloc::collect(true);
}

/// Beside heavy work, freed memory goes back at once. Kept for reuse, it would add half to the peak.
fn set_purge_delay() {
    let usual = *USUAL_DELAY;
    mimalloc::option_set(PURGE_DELAY, if HEAVY_PARTS.load(SeqCst) > 0 { 0 } else { usual });
}

impl Reserved {
    /// For work that was taken to be the heaviest, and has turned out to weigh only this much.
    pub fn shrink_to(&mut self, weight: usize) {
        let surplus = if weight <= LIGHT_WEIGHT / 16 { self.bytes } else { self.bytes.saturating_sub(weight) };
        self.bytes -= surplus;
        if self.is_heavy && self.bytes <= MIDDLE_WEIGHT {
            self.is_heavy = false;
            HEAVY_PARTS.fetch_sub(1, SeqCst);
        }
        self.owner.held.fetch_sub(surplus, SeqCst);
        self.share.free.add_permits(surplus);
        self.share.released.notify_waiters();
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn owners_that_keep_all_that_they_get_leave_room_for_another() {
        static SHARE: Share = Share::new(64 << 10);
        let take = |owner: &str, bytes| tokio::task::unconstrained(SHARE.reserve(owner, bytes)).now_or_never();
        let greedy = |owner| Vec::from_iter(std::iter::from_fn(|| take(owner, 256)));
        let held = ["a", "b", "c", "d", "e", "f"].map(greedy);
        assert_eq!(held.each_ref().map(Vec::len), [128, 64, 32, 16, 8, 4]);
        assert!((0..1000).all(|other| take(&other.to_string(), 512).is_some()));
        drop(held);
        assert_eq!(greedy("f").len(), 128);
        assert!(take("heaviest", usize::MAX).is_some());
    }
}
