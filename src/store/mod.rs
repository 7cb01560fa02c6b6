//! The durable queue and the history. Each call is one transaction, and all SQL lives here.

mod approvals;
mod db;
mod events;
mod extent;
mod flows;
mod health;
mod history;
mod job_memory;
mod jobs;
mod large_events;
mod location;
mod memory;
mod nodes;
mod parts;
mod queue;
mod remote_ids;
mod session;
mod slots;
mod sources;
mod sql;
mod storm;
mod troubles;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;

use crate::event::{Event, EventId, JobError, JobId};

pub use approvals::Asker;
use db::pool::{Pool, Signals};
use db::{Db, LockSet};
pub use events::*;
pub use extent::Extent;
pub use flows::*;
pub use history::*;
pub use jobs::*;
pub use location::Location;
pub use memory::*;
pub use nodes::{LEAD, Node};
pub use session::*;
pub use slots::{Capacity, Party};
pub use sources::*;
pub use storm::*;
pub use troubles::*;
pub use watches::*;

/// A worker that stops renewing loses its job after this long.
pub const LEASE: Duration = Duration::from_secs(20);

/// Why a call to the store failed.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the store's disk is nearly full, or the store is at settings.retention.maxBytes with remembered values, or work that is pending, held or dead; see `openclaw jobs list`, `flows list` and `state list`"
    )]
    Full,
    #[error("the store has schema version {found}, and this openclaw knows only {known}: upgrade openclaw")]
    Newer { found: u32, known: u32 },
    #[error("the store has closed")]
    Closed,
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the store failed: {why}")]
    Postgres { why: String, is_deadlock: bool },
    #[error("{0}")]
    Refused(String),
    #[error("column {0} of a stored record has the wrong type")]
    Column(usize),
    #[error("a stored record cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("it met a fault in openclaw itself")]
    Panicked,
    #[error("the event {0} is gone")]
    Gone(EventId),
    #[error("the store's file: {0}")]
    File(#[from] std::io::Error),
}

impl StoreError {
    /// Whether it is one record's fault, which no further try will mend.
    pub fn is_bad_record(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::Column(_) | Self::Gone(_))
    }
}

impl From<StoreError> for JobError {
    fn from(error: StoreError) -> Self {
        Self::retry(error.to_string())
    }
}

/// The result of a call to the store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle to the database. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    writers: Pool,
    /// For quick reads, which a long search must not hold up.
    quick_reads: Pool,
    searches: Pool,
    /// For leases and the lead, which no other write may hold up.
    upkeep: Pool,
    signals: Arc<Signals>,
    is_shared: bool,
    keeps_history: bool,
    file: Option<Arc<std::path::Path>>,
    node: Arc<str>,
    health: Arc<health::Health>,
    slots: Arc<parking_lot::Mutex<slots::Slots>>,
    large_events: Arc<parking_lot::Mutex<large_events::LargeEvents>>,
}

impl LockSet {
    fn add_job(&mut self, spec: &JobSpec) {
        sql::queue::lane_of(spec).into_iter().for_each(|lane| self.add(lane));
    }

    fn add_holds(&mut self, rule: &str) {
        self.add(format!("holds:{rule}"));
    }

    fn add_commit(&mut self, commit: &EventCommit) {
        for key in commit.delivery.iter().chain(commit.firings.iter().flat_map(|firing| &firing.dedupe_keys)) {
            self.add(key.key);
        }
        for firing in &commit.firings {
            firing.specs().for_each(|spec| self.add_job(spec));
            firing.hold.iter().for_each(|hold| self.add_holds(&hold.rule));
            firing.watch.iter().for_each(|watch| self.add_holds(&watch.rule));
            firing.memory.iter().for_each(|(change, _)| self.add(&change.key));
        }
        commit.step.iter().for_each(|step| self.add_source(&step.name));
        self.add_flows(commit);
        commit.first_turns.iter().for_each(|turn| self.add_turn(turn));
    }
}

impl Store {
    /// What a write must have to itself. With one writer there is nothing to work out.
    fn locks(&self, gather: impl FnOnce(&mut LockSet)) -> LockSet {
        let mut locks = LockSet::default();
        if self.is_shared {
            gather(&mut locks);
        }
        locks
    }

    async fn write<T: Send + 'static>(
        &self,
        locks: LockSet,
        work: impl Fn(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writers.call(locks, work).await
    }

    async fn read<T: Send + 'static>(&self, work: impl Fn(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.quick_reads.call(LockSet::default(), work).await
    }

    async fn search<T: Send + 'static>(&self, work: impl Fn(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.searches.call(LockSet::default(), work).await
    }

    /// Whether other gateways may be using it too.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn keeps_history(&self) -> bool {
        self.keeps_history
    }

    /// Whether this process has stored no event, job or flow, and has not measured what others have.
    pub fn is_untouched(&self) -> bool {
        self.signals.size.load(std::sync::atomic::Ordering::Relaxed) == 0
    }

    /// How soon to look for what another process has written, of which [`Self::changes`] tells nothing.
    pub fn poll_interval(&self) -> Duration {
        Duration::from_millis(if self.is_shared { 200 } else { 1000 })
    }

    /// Signals each commit of this process that changed something.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.signals.changes.subscribe()
    }

    /// The event, its dedupe keys and its jobs commit together, even if the caller stops waiting.
    pub async fn accept(&self, commit: EventCommit) -> Result<Receipt> {
        // Only new outside work is refused. The gateway's own events are how a full store drains.
        let is_outside =
            commit.event.name == crate::event::names::WEBHOOK || commit.event.name == crate::event::names::SCHEDULE;
        if is_outside && self.is_full() {
            return Err(StoreError::Full);
        }
        if commit.needs_parts() { self.accept_in_parts(commit).await } else { self.accept_whole(commit).await }
    }

    async fn accept_whole(&self, commit: EventCommit) -> Result<Receipt> {
        let locks = self.locks(|locks| locks.add_commit(&commit));
        let accept = move |db: &Db| match sql::memory::holds(db, &commit.recalled, commit.event.time)? {
            true => sql::events::accept(db, &commit),
            false => Ok(Receipt { is_stale: true, ..Receipt::default() }),
        };
        self.write(locks, accept).await
    }

    pub async fn event(&self, id: EventId) -> Result<Option<Event>> {
        let store = self.clone();
        self.read(move |db| store.find_event(db, id)).await
    }

    fn find_event(&self, db: &Db, id: EventId) -> Result<Option<Event>> {
        if let Some(event) = self.large_events.lock().get(id) {
            return Ok(Some(event));
        }
        Ok(sql::events::find(db, id)?.inspect(|event| self.large_events.lock().note(event)))
    }

    /// By hook or plugin.
    pub async fn tallies(&self) -> Result<BTreeMap<String, Tally>> {
        self.read(sql::stats::tallies).await
    }

    pub async fn value(&self, name: &'static str) -> Result<Option<Value>> {
        self.read(move |db| sql::kv::get(db, name)).await
    }

    pub async fn set_value(&self, name: &'static str, value: Value) -> Result<()> {
        self.write(LockSet::default(), move |db| sql::kv::set(db, name, &value)).await
    }

    pub async fn write_session(&self, write: SessionWrite, now: Timestamp) -> Result<()> {
        self.write(self.locks(|locks| locks.add(&write.key)), move |db| sql::sessions::write(db, &write, now)).await
    }

    /// Cancels a session's running turn and the owner's messages behind it, and gives their jobs.
    pub async fn stop_session(&self, session: String, now: Timestamp) -> Result<Vec<JobId>> {
        self.write(LockSet::Everything, move |db| sql::turns::stop_session(db, &session, now)).await
    }

    /// A session's history and its oldest pending wakes, which are marked as being read.
    pub async fn open_session(&self, session: String, most_wakes: usize) -> Result<StoredSession> {
        self.write(self.locks(|locks| locks.add(&session)), move |db| sql::sessions::open(db, &session, most_wakes))
            .await
    }
}
