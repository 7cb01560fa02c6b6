//! The history as it is read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{Extent, HoldNote, Job, LockSet, Result, Store, sql};
use crate::event::plan::Verdict;
use crate::event::{Event, EventId};

pub const OUTCOMES: &[&str] = <crate::event::Outcome as strum::VariantNames>::VARIANTS;
/// Filters for how an event's jobs and flows have ended. They are not outcomes.
pub const ENDINGS: [&str; 3] = ["failed", "waiting", "silent"];
/// The reason of an event whose delivery id had been seen.
pub const REDELIVERY: &str = "the sender has delivered this before";
/// The reason of an event that was counted towards a `threshold` in vain.
pub const TOO_FEW: &str = "too few events came for its `threshold`";

/// One line of the history.
#[derive(Serialize)]
pub struct EventSummary {
    /// Grows with each event stored.
    pub seq: i64,
    pub id: EventId,
    pub time: Timestamp,
    pub name: String,
    pub path: Option<String>,
    pub status: Option<u16>,
    pub outcome: String,
    /// Those that matched.
    pub rules: Vec<String>,
    pub reason: Option<String>,
    #[serde(rename = "isReplay")]
    pub is_replay: bool,
}

/// What an id names.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Listed {
    Event,
    Job,
    Flow,
}

/// A search of the history.
#[derive(Clone, Default)]
pub struct EventFilter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Bounds on `seq`, both exclusive.
    pub before: Option<i64>,
    pub after: Option<i64>,
    pub path: Option<String>,
    /// A name, or a family.
    pub name: Option<String>,
    pub rule: Option<String>,
    /// Empty is any. With one of [`ENDINGS`], the store gives all that may have ended so.
    pub outcomes: Vec<String>,
    /// In the payload, the request, the id, the reason or the error of a job or flow that is still open, ignoring case.
    pub text: Option<String>,
    /// Leaves out the events that only follow from another, unless a filter picks them.
    pub only_first: bool,
    pub limit: usize,
}

/// An event with all that followed from it.
pub struct EventDetail {
    pub summary: EventSummary,
    /// `None` for a request that was refused before any rule: its body is not kept.
    pub event: Option<Event>,
    pub verdicts: Vec<Verdict>,
    pub holds: Vec<HoldNote>,
    pub jobs: Vec<Arc<Job>>,
    /// Each with `started`, `resumed` or `ended`.
    pub flows: Vec<(String, super::FlowDetail)>,
    pub children: Vec<EventSummary>,
    /// Whether it has led to more jobs, flows or events than these.
    pub has_more: bool,
}

/// The jobs of the batches that one listing has come upon, by the event with which each fired, so that their other
/// events need not read them again.
pub type BatchJobs = HashMap<EventId, Vec<Arc<Job>>>;

/// A stored event, with what it did then.
pub struct Recorded {
    pub summary: EventSummary,
    /// `None` if it cannot be read back.
    pub event: Option<Event>,
    pub runs: Vec<RecordedRun>,
}

/// An agent run that an event led to.
pub struct RecordedRun {
    pub rule: String,
    /// Of its message and its instructions.
    pub bytes: u64,
    /// The model that answered, and what it used, if that was reported.
    pub reported: Option<(String, crate::event::usage::Usage)>,
}

/// The counts of `events`, `fired`, `errors`, `runs`, `saved`, `tokens`, `cached` and `nanodollars`.
pub type Counts = BTreeMap<String, i64>;

/// A page of events, and how much of the scan is done with them.
pub type Chunk = (Vec<Recorded>, f64);

impl Store {
    /// Newest first.
    pub async fn events(&self, filter: EventFilter) -> Result<Vec<EventSummary>> {
        self.search(move |db| sql::history::list(db, &filter)).await
    }

    /// A line on the last hour's refused requests, if there were any.
    pub async fn recent_refusals(&self) -> Result<Option<String>> {
        const MAX_COUNTED: usize = 100;
        let since = Some(Timestamp::now() - jiff::SignedDuration::from_hours(1));
        let refused = self.search(move |db| sql::history::refusals(db, since, MAX_COUNTED)).await?;
        let number = if refused.len() < MAX_COUNTED { refused.len().to_string() } else { "many".into() };
        Ok(refused.first().map(|EventSummary { path, status, reason, .. }| {
            let (path, why) = (path.as_deref().unwrap_or_default(), reason.as_deref().unwrap_or_default());
            format!(
                "{} refused in the last hour, the latest on `{path}` with {}: {why}",
                crate::lang::value::count(number, "request"),
                status.unwrap_or(400)
            )
        }))
    }

    pub async fn detail(&self, id: EventId, extent: Extent) -> Result<Option<EventDetail>> {
        let most_jobs = if extent == Extent::Brief { 200 } else { u32::MAX };
        self.search(move |db| sql::history::detail(db, id, most_jobs, extent, &mut BatchJobs::default())).await
    }

    /// As [`Self::detail`], with only the jobs that say most of how it ended.
    pub async fn outline(&self, id: EventId, batches: Arc<Mutex<BatchJobs>>) -> Result<Option<EventDetail>> {
        self.search(move |db| sql::history::detail(db, id, 20, Extent::Brief, &mut batches.lock())).await
    }

    /// The newest two ids that start or end like this. `last` is the newest one.
    pub async fn ids_like(&self, kind: Listed, part: String) -> Result<Vec<String>> {
        self.search(move |db| sql::history::ids_like(db, kind, &part)).await
    }

    /// Streams the history, oldest first, from a thread of its own.
    pub fn scan(&self, since: Option<Timestamp>) -> (mpsc::Receiver<Chunk>, JoinHandle<Result<()>>) {
        let ((chunks, receiver), store) = (mpsc::channel(2), self.clone());
        let scanning = move |db: &super::Db| sql::history::scan(db, since, |chunk| chunks.blocking_send(chunk).is_ok());
        (receiver, tokio::spawn(async move { store.search(scanning).await }))
    }

    /// Only the latest are kept, and never a body.
    pub async fn note_refusal(&self, path: String, status: u16, reason: String, now: Timestamp) -> Result<()> {
        let locks = self.locks(|locks| locks.add("refusals"));
        self.write(locks, move |db| sql::history::note_refusal(db, &path, status, &reason, now)).await
    }

    /// For a sender that has waited for a flow.
    pub async fn note_status(&self, event: EventId, status: u16) -> Result<()> {
        self.write(Default::default(), move |db| sql::history::note_status(db, event, status)).await
    }

    pub async fn counts_by_rule(&self) -> Result<BTreeMap<String, Counts>> {
        self.search(sql::stats::counts_by_rule).await
    }

    pub async fn counts_by_hour(&self, since: Timestamp) -> Result<BTreeMap<Timestamp, Counts>> {
        self.search(move |db| sql::stats::counts_by_hour(db, since)).await
    }

    /// The bytes in use, or what is wrong with the file.
    pub async fn check(&self) -> Result<Result<u64, String>> {
        self.search(sql::prune::check).await
    }

    /// For a scratch store, whose jobs nobody will run.
    pub async fn forget_jobs(&self) -> Result<()> {
        self.write(LockSet::default(), sql::prune::all_jobs).await
    }
}
