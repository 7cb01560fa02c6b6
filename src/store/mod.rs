//! The durable queue and the history. Each call is one transaction, and all SQL lives here.

mod history;
mod questions;
mod records;
mod session;
mod sqlite;
mod storm;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::event::action::Kind;
use crate::event::{Event, EventId, JobId, Setback};

pub use history::*;
pub use questions::Asker;
pub use records::*;
pub use session::*;
pub use storm::*;

/// A worker that stops renewing loses its job after this long.
pub const LEASE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is at settings.retention.maxBytes with jobs that are pending or dead; see `openclaw jobs list`")]
    Full,
    #[error("the store has schema version {found}, and this openclaw knows only {known}: upgrade openclaw")]
    Newer { found: u32, known: u32 },
    #[error("the store has closed")]
    Closed,
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("a stored record cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("the store's file: {0}")]
    File(#[from] std::io::Error),
}

impl From<StoreError> for Setback {
    fn from(error: StoreError) -> Self {
        Self::retry(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    writer: sqlite::Writer,
    /// `None` when only the writer can see it.
    file: Option<Arc<Path>>,
    is_full: Arc<AtomicBool>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            writer: sqlite::Writer::start(sqlite::open(path)?)?,
            file: Some(path.into()),
            is_full: Arc::default(),
        })
    }

    /// For dry runs.
    pub fn in_memory() -> Result<Self> {
        Ok(Self { writer: sqlite::Writer::start(sqlite::open_in_memory()?)?, file: None, is_full: Arc::default() })
    }

    /// For a backtest, which may be too large for memory.
    pub fn scratch() -> Result<Self> {
        Ok(Self { writer: sqlite::Writer::start(sqlite::open_scratch()?)?, file: None, is_full: Arc::default() })
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&rusqlite::Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(file) = self.file.clone() else { return self.writer.call(work).await };
        tokio::task::spawn_blocking(move || work(&sqlite::open_reader(&file)?)).await.map_err(|_| StoreError::Closed)?
    }

    /// Signals each commit that changed something.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.writer.changes()
    }

    /// Whether new events can be stored, as far as the last attempt showed.
    pub fn is_accepting(&self) -> bool {
        !self.is_full.load(Ordering::Relaxed) && self.writer.is_healthy()
    }

    /// The event, its dedupe keys and its jobs commit together, even if the caller stops waiting.
    pub async fn accept(&self, admission: Admission) -> Result<Receipt> {
        if self.is_full.load(Ordering::Relaxed) {
            return Err(StoreError::Full);
        }
        self.writer.call(move |db| sqlite::events::accept(db, &admission)).await
    }

    /// Queues a job that no event asked for.
    pub async fn enqueue(&self, job: NewJob, now: Timestamp) -> Result<()> {
        self.writer.call(move |db| sqlite::queue::enqueue(db, &job, now).map(drop)).await
    }

    pub async fn event(&self, id: EventId) -> Result<Option<Event>> {
        self.writer.call(move |db| sqlite::events::find(db, id)).await
    }

    /// How many of an event's jobs, of this rule if one is given, are queued or running.
    pub async fn busy_jobs(&self, event: EventId, rule: Option<&'static str>) -> Result<u32> {
        self.writer.call(move |db| sqlite::jobs::busy(db, event, rule)).await
    }

    /// How many jobs are in each state, without those that are done or cancelled.
    pub async fn backlog(&self) -> Result<BTreeMap<String, u32>> {
        self.read(sqlite::jobs::backlog).await
    }

    /// By hook or plugin.
    pub async fn tallies(&self) -> Result<BTreeMap<String, Tally>> {
        self.writer.call(sqlite::facts::tallies).await
    }

    pub async fn fact(&self, name: &'static str) -> Result<Option<serde_json::Value>> {
        self.writer.call(move |db| sqlite::facts::get(db, name)).await
    }

    pub async fn set_fact(&self, name: &'static str, value: serde_json::Value) -> Result<()> {
        self.writer.call(move |db| sqlite::facts::set(db, name, &value)).await
    }

    pub async fn write_session(&self, write: SessionWrite, now: Timestamp) -> Result<()> {
        self.writer.call(move |db| sqlite::sessions::write(db, &write, now)).await
    }

    /// Cancels a session's running turn and the owner's messages behind it, and gives their jobs.
    pub async fn stop_session(&self, session: String, now: Timestamp) -> Result<Vec<JobId>> {
        self.writer.call(move |db| sqlite::jobs::stop_session(db, &session, now)).await
    }

    /// Leases up to so many due jobs of each kind.
    pub async fn claim(&self, wanted: Vec<(Kind, usize)>, now: Timestamp) -> Result<Claimed> {
        self.writer.call(move |db| sqlite::lease::claim(db, &wanted, now)).await
    }

    /// Extends the leases, and gives the jobs whose lease is gone.
    pub async fn renew(&self, held: Vec<(JobId, LeaseToken)>, now: Timestamp) -> Result<Vec<JobId>> {
        self.writer.call(move |db| sqlite::lease::renew(db, &held, now)).await
    }

    /// Takes over the running jobs whose lease ran out before `deadline`.
    pub async fn take_abandoned(&self, deadline: Timestamp, now: Timestamp) -> Result<Vec<(Job, Lease)>> {
        self.writer.call(move |db| sqlite::lease::take_abandoned(db, deadline, now)).await
    }

    /// Remembers how far a job got, for its next attempt. The keys given replace those there. False if the lease is lost.
    pub async fn checkpoint(&self, lease: &Lease, progress: serde_json::Value) -> Result<bool> {
        let (id, token) = (lease.job, lease.token);
        self.writer.call(move |db| sqlite::lease::checkpoint(db, id, token, &progress)).await
    }

    /// Ends an attempt. It is false if the lease was lost and nothing was written; on an error the lease comes back.
    pub async fn finish(
        &self,
        lease: Lease,
        completion: Arc<Completion>,
    ) -> std::result::Result<bool, (Lease, StoreError)> {
        let (id, token) = (lease.job, lease.token);
        self.writer
            .call(move |db| sqlite::lease::finish(db, id, token, &completion))
            .await
            .map_err(|error| (lease, error))
    }

    /// Lets one paused job of each resource try again; its success resumes the others.
    pub async fn probe_paused(&self) -> Result<()> {
        self.writer.call(sqlite::queue::probe_paused).await
    }

    /// A session's history and its oldest pending wakes, which are marked as being read.
    pub async fn open_session(&self, session: String, most_wakes: usize) -> Result<StoredSession> {
        self.writer.call(move |db| sqlite::sessions::open(db, &session, most_wakes)).await
    }

    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.writer.call(move |db| sqlite::jobs::find(db, id)).await
    }

    /// Newest first.
    pub async fn jobs(&self, filter: JobFilter) -> Result<Vec<Job>> {
        self.read(move |db| sqlite::jobs::list(db, &filter)).await
    }

    /// Runs a dead or cancelled job again, and a queued or paused one now.
    pub async fn retry(&self, id: JobId, now: Timestamp) -> Result<Change> {
        self.writer.call(move |db| sqlite::jobs::retry(db, id, now)).await
    }

    pub async fn cancel(&self, id: JobId, now: Timestamp) -> Result<Change> {
        self.writer.call(move |db| sqlite::jobs::cancel(db, id, now)).await
    }

    /// Drops old history in small steps, so that events keep being accepted meanwhile.
    pub async fn prune(&self, retention: Retention, now: Timestamp) -> Result<()> {
        let mut after = Some(0);
        while let Some(seq) = after {
            after = self.writer.call(move |db| sqlite::prune::events(db, seq, retention, now)).await?;
        }
        let used = self.writer.call(sqlite::prune::used_bytes).await?;
        self.is_full.store(used > retention.max_bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Drops expired dedupe keys and idle sessions. It reads every key, so it is done seldom.
    pub async fn sweep(&self, retention: Retention, now: Timestamp) -> Result<()> {
        let mut after = Some(Vec::new());
        while let Some(key) = after {
            after = self.writer.call(move |db| sqlite::prune::dedupe_keys(db, &key, now)).await?;
        }
        self.writer.call(move |db| sqlite::prune::leftovers(db, retention, now)).await
    }
}
