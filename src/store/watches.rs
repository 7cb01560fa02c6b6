//! The clocks of `absent`.

use std::time::Duration;

use jiff::Timestamp;

use super::{EventCommit, LockSet, Receipt, Result, Store, sql};
use crate::event::RuleId;
use crate::event::frame::StoredFrame;

/// A clock of `absent`.
#[derive(Clone)]
pub struct Watch {
    /// The rule's key.
    pub rule: RuleId,
    pub key: String,
    pub since: Timestamp,
    pub period: Duration,
    pub due: Timestamp,
    /// That of the last event, if one has come.
    pub frame: Option<StoredFrame>,
    /// Whether one has come, but its frame cannot be read.
    pub is_damaged: bool,
}

/// A rule's `absent`, as the store needs to know it.
pub struct WatchTerms {
    pub rule: RuleId,
    pub period: Duration,
    pub keys: Vec<String>,
}

impl Store {
    /// The clock that runs out first, whenever that is.
    pub async fn next_watch(&self) -> Result<Option<Watch>> {
        self.read(sql::watches::next).await
    }

    /// Starts the clocks that these rules name, gives all their rule's period, and drops those of other rules.
    pub async fn review_watches(&self, terms: Vec<WatchTerms>, now: Timestamp) -> Result<()> {
        self.write(LockSet::Everything, move |db| sql::watches::review(db, &terms, now)).await
    }

    /// Notes that a gateway runs. With `was_down`, the time since the last such note is added to the clocks.
    pub async fn keep_watching(&self, was_down: bool, now: Timestamp) -> Result<()> {
        let locks = if was_down { LockSet::Everything } else { LockSet::default() };
        self.write(locks, move |db| sql::watches::keep(db, was_down, now)).await
    }

    /// Stops the clock and commits its firing, unless an event has started it anew. A full store takes it too.
    pub async fn fire_watch(
        &self,
        watch: Watch,
        is_kept: bool,
        commit: Option<EventCommit>,
    ) -> Result<Option<Receipt>> {
        let locks = self.locks(|locks| {
            locks.add_holds(&watch.rule);
            commit.iter().for_each(|commit| locks.add_commit(commit));
        });
        self.write(locks, move |db| {
            if !sql::watches::stop(db, &watch, is_kept)? {
                return Ok(None);
            }
            commit.as_ref().map(|commit| sql::events::accept(db, commit)).transpose()
        })
        .await
    }
}
