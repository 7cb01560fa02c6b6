//! What has gone wrong, kept until the owner has been told.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EventCommit, LockSet, Result, Store, sql};
use crate::event::{EventId, JobId};
use crate::lang::value::truncate;

const MAX_WHY: usize = 240;

/// One case of something going wrong.
#[derive(Clone, Serialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// A rule, what is paused, or what is wrong with a source.
    pub subject: String,
    pub why: String,
    pub job: Option<JobId>,
    pub event: Option<EventId>,
}

/// A way in which work can fail to reach its end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TroubleKind {
    /// A job is not tried again.
    Dead,
    /// A run is not tried again, but its fallback goes out.
    Fallback,
    /// A message is not tried again.
    Undelivered,
    /// A flow has died, other than by its job.
    Flow,
    /// Jobs wait for the operator.
    Paused,
    /// A job has been failing for some time, and is still tried.
    Failing,
    /// A rule erred on an event.
    Error,
    /// A job is done, but not all that it was given has been passed on.
    Incomplete,
    /// Events were given up, though no setting says so.
    Dropped,
    /// Events found no room under a limit that has `notice`.
    Limit,
    /// Sessions were dropped to make room.
    Full,
    /// A plugin that is enabled has not loaded.
    Plugin,
    /// A source does not fetch its events.
    Down,
    /// A source has passed over an item, or may have missed some.
    Unreadable,
}

/// The cases of one kind with one subject.
#[derive(Clone)]
pub struct TroubleTally {
    pub latest: Trouble,
    pub latest_time: Timestamp,
    pub untold: u32,
    /// When the first of the untold ones was.
    pub since: Timestamp,
    pub told: Timestamp,
    /// How long after `told` it may be told again.
    pub gap: Duration,
}

impl Trouble {
    pub fn new(kind: TroubleKind, subject: &str, why: &str, event: Option<EventId>) -> Self {
        let why = truncate(why, MAX_WHY).replace(char::is_control, " ");
        Self { kind, subject: subject.to_owned(), why, job: None, event }
    }
}

impl Store {
    pub async fn note_trouble(&self, trouble: Trouble, now: Timestamp) -> Result<()> {
        self.write(LockSet::default(), move |db| sql::troubles::note(db, &trouble, now)).await
    }

    /// Those that are untold, or were seen or told since then. Oldest first.
    pub async fn troubles(&self, since: Timestamp) -> Result<Vec<TroubleTally>> {
        self.read(move |db| sql::troubles::recent(db, since)).await
    }

    /// Commits the notice with the record of what it tells, each with its new `told` and `gap`. A full store takes it too.
    pub async fn tell(&self, notice: Option<EventCommit>, told: Vec<TroubleTally>) -> Result<()> {
        let locks = self.locks(|locks| notice.iter().for_each(|commit| locks.add_commit(commit)));
        self.write(locks, move |db| {
            notice.iter().try_for_each(|commit| sql::events::accept(db, commit).map(drop))?;
            told.iter().try_for_each(|tally| sql::troubles::mark_told(db, tally))
        })
        .await
    }
}
