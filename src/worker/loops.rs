//! The health of the background loops, and telling one item's fault from the store's.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use crate::store::{self, Store, StoreError};

/// How often an item may fail while the store works, before it is set aside.
const TRIES: u32 = 3;

static LOOPS: Mutex<BTreeMap<&'static str, LoopHealth>> = Mutex::new(BTreeMap::new());

/// How one loop's latest passes went.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoopHealth {
    /// What it does, as a verb.
    task: &'static str,
    last_pass: Timestamp,
    failing_since: Option<Timestamp>,
    error: Option<String>,
}

pub fn health() -> Vec<LoopHealth> {
    LOOPS.lock().values().cloned().collect()
}

/// For a node that has lost the lead, and with it some of its loops.
pub(super) fn forget() {
    LOOPS.lock().clear();
}

/// Boxed, or each loop would hold the state of all its work on the stack.
fn caught<T>(work: impl Future<Output = store::Result<T>>) -> impl Future<Output = store::Result<T>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|outcome| outcome.unwrap_or(Err(StoreError::Panicked)))
}

/// One pass of a loop. Whatever goes wrong is noted, and the loop goes on.
pub(super) fn pass<T>(
    task: &'static str,
    work: impl Future<Output = store::Result<T>>,
) -> impl Future<Output = Option<T>> {
    caught(work).map(move |outcome| note(task, outcome))
}

fn note<T>(task: &'static str, outcome: store::Result<T>) -> Option<T> {
    let now = Timestamp::now();
    let error = outcome.as_ref().err().map(StoreError::to_string);
    error.iter().for_each(|error| tracing::error!("cannot {task}: {error}"));
    let mut loops = LOOPS.lock();
    let failing_since = error.as_ref().map(|_| loops.get(task).and_then(|before| before.failing_since).unwrap_or(now));
    loops.insert(task, LoopHealth { task, last_pass: now, failing_since, error });
    outcome.ok()
}

/// Works on one item of a loop. It gives the error if that is the item's own, and fails if the store does.
pub(super) async fn item_fault<T, F: Future<Output = store::Result<T>>>(
    store: &Store,
    work: impl Fn() -> F,
) -> store::Result<Option<StoreError>> {
    let mut tries = 0;
    loop {
        tries += 1;
        match caught(work()).await.err() {
            Some(error) if !error.is_bad_record() && tries < TRIES => store.try_writing().await?,
            fault => return Ok(fault),
        }
    }
}
