//! What goes into the store and what comes out.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::event::plan::{Item, Pacing, Verdict};
use crate::event::{Action, Event, EventId, JobId, Lineage, Request, RuleId, TurnInfo};

/// One event with all that follows from it.
pub struct Admission {
    pub event: EventRecord,
    /// The sender's id for the delivery. A repeat of it adds no job.
    pub delivery: Option<Mark>,
    /// Each with the position of the firing that emitted it.
    pub emitted: Vec<(EventRecord, Option<usize>)>,
    pub firings: Vec<FiringRecord>,
    pub activity: Vec<Activity>,
}

#[derive(Default)]
pub struct FiringRecord {
    /// The rule whose count of firings it adds to.
    pub counts_for: Option<RuleId>,
    pub hold: Option<super::HoldRecord>,
    /// Position in [`Admission::emitted`].
    pub emitted: Option<usize>,
    /// If any was seen before, the firing is a duplicate.
    pub marks: Vec<Mark>,
    pub jobs: Vec<NewJob>,
}

/// A dedupe key. Only its digest is stored.
pub struct Mark {
    pub key: [u8; 16],
    /// A sighting with another value is no repeat, and replaces it.
    pub value: Option<[u8; 16]>,
    pub lifetime: Duration,
    /// Each sighting starts the lifetime again.
    pub is_sliding: bool,
}

impl Mark {
    pub fn new(parts: &[&str], lifetime: Duration, is_sliding: bool) -> Self {
        Self { key: Self::digest(parts), value: None, lifetime, is_sliding }
    }

    pub fn digest(parts: &[&str]) -> [u8; 16] {
        let digest = parts
            .iter()
            .fold(Sha256::new(), |hash, part| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part));
        let mut key = [0; 16];
        key.copy_from_slice(&digest.finalize()[..16]);
        key
    }
}

/// An event, encoded by the caller so that the one writer does as little as it can.
pub struct EventRecord {
    pub id: EventId,
    pub time: Timestamp,
    pub name: String,
    pub path: Option<String>,
    pub status: Option<u16>,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub root: Option<EventId>,
    /// For an emitted event, the one that was being evaluated.
    pub parent: Option<EventId>,
    /// Those that matched, one a line.
    pub rules: String,
    pub faulty_rules: Vec<RuleId>,
    /// JSON
    pub details: String,
    /// LZ4
    pub body: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Fired,
    /// A rule matched, and has no actions.
    Ignored,
    Unmatched,
    Held,
    Duplicate,
    Refused,
    Error,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fired => "fired",
            Self::Ignored => "ignored",
            Self::Unmatched => "unmatched",
            Self::Held => "held",
            Self::Duplicate => "duplicate",
            Self::Refused => "refused",
            Self::Error => "error",
        }
    }
}

/// All of a stored event that has no column of its own.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Details<'a, Verdicts> {
    pub request: Cow<'a, Option<Request>>,
    pub lineage: Cow<'a, Lineage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnInfo>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    pub verdicts: Verdicts,
}

/// A hook or a plugin ran, or failed.
pub struct Activity {
    pub owner: RuleId,
    /// False for the failure of a run that was counted when its job was queued.
    pub is_run: bool,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub runs: u32,
    pub last_run: Option<Timestamp>,
    pub last_error: Option<String>,
}

impl EventRecord {
    pub fn new(
        event: &Event,
        status: Option<u16>,
        outcome: Outcome,
        verdicts: Vec<&Verdict>,
    ) -> serde_json::Result<Self> {
        let Event { id, name, time, payload, request, lineage, agent_id, session_key, turn, is_replay } = event;
        let details = Details {
            request: Cow::Borrowed(request),
            lineage: Cow::Borrowed(lineage),
            agent_id: agent_id.clone(),
            session_key: session_key.clone(),
            turn: turn.clone(),
            is_replay: *is_replay,
            verdicts,
        };
        Ok(Self {
            id: *id,
            time: *time,
            name: name.clone(),
            path: event.path().map(str::to_owned),
            status,
            outcome,
            reason: None,
            root: lineage.root,
            parent: None,
            rules: String::new(),
            faulty_rules: Vec::new(),
            details: serde_json::to_string(&details)?,
            body: lz4_flex::block::compress_prepend_size(payload.json()),
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Receipt {
    /// The earlier event with this delivery id.
    pub repeats: Option<EventId>,
    /// One for each firing, unless the whole delivery is a repeat.
    pub firings: Vec<FiringReceipt>,
}

#[derive(Debug, Clone, Default)]
pub struct FiringReceipt {
    pub is_duplicate: bool,
    /// The group that holds it.
    pub group: Option<i64>,
    /// Its limit dropped it at once.
    pub is_dropped: bool,
    /// For a duplicate, those of the first firing.
    pub jobs: Vec<Queued>,
}

impl FiringReceipt {
    pub fn is_held(&self) -> bool {
        self.group.is_some()
    }
}

impl Receipt {
    pub fn dropped(&self) -> u32 {
        self.firings.iter().filter(|firing| firing.is_dropped).count() as u32
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Queued {
    pub id: JobId,
    /// An equal job was pending already, and this is its id.
    pub is_coalesced: bool,
}

/// A job's fixed part.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    pub rule: RuleId,
    pub action: Action,
    pub pacing: Pacing,
    pub lineage: Lineage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Item>,
    /// The session that a message belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Another job's delivery or summary, or a heartbeat: only its failure is an event.
    #[serde(default)]
    pub is_follow_up: bool,
}

#[derive(Debug, Clone)]
pub struct NewJob {
    pub id: JobId,
    pub spec: JobSpec,
}

impl From<JobSpec> for NewJob {
    fn from(spec: JobSpec) -> Self {
        Self { id: JobId::fresh(), spec }
    }
}

impl JobSpec {
    /// The turn that reads a session's wakes.
    pub fn heartbeat(turn: crate::event::action::Heartbeat) -> Self {
        let (rule, action) = ("/heartbeat".into(), Action::Heartbeat(turn));
        Self {
            rule,
            action,
            pacing: Pacing::default(),
            lineage: Lineage::default(),
            event: None,
            item: None,
            session: None,
            is_follow_up: true,
        }
    }

    /// The rule's limits were about its action; a reply that has been paid for gets every chance.
    pub fn follow_up(&self, action: Action, lineage: Lineage) -> Self {
        let (rule, item, session) = (self.rule.clone(), self.item.clone(), self.session.clone());
        Self { rule, action, pacing: Pacing::default(), lineage, event: self.event, item, session, is_follow_up: true }
    }
}

#[derive(Debug, Clone)]
pub struct Job {
    pub id: JobId,
    pub spec: JobSpec,
    pub state: State,
    pub attempts: u32,
    pub created: Timestamp,
    /// When it may next be tried.
    pub due: Timestamp,
    /// When its present run of failures began.
    pub failing_since: Option<Timestamp>,
    /// When `maxAge` runs out.
    pub expires: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub progress: Value,
    pub output: Value,
    pub error: Option<String>,
    /// The latest attempts that failed, each `{ time, why }`.
    pub setbacks: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    /// A wake that no turn has read yet.
    Waiting,
    /// Its model provider or channel needs the operator.
    Paused,
    Done,
    Failed,
    /// It outlived its `maxAge`.
    Expired,
    /// It was cut off, and may have happened.
    Unknown,
    Cancelled,
}

impl State {
    pub const DEAD: [Self; 3] = [Self::Failed, Self::Expired, Self::Unknown];

    /// A state, or one of the groups `pending` and `dead`.
    pub fn named(name: &str) -> Result<Vec<Self>, String> {
        let all = <Self as clap::ValueEnum>::value_variants();
        match (name, all.iter().find(|state| state.name() == name)) {
            ("dead", _) => Ok(Self::DEAD.into()),
            ("pending", _) => Ok(vec![Self::Queued, Self::Running, Self::Waiting, Self::Paused]),
            (_, Some(state)) => Ok(vec![*state]),
            _ => Err(crate::diag::did_you_mean(name, all.iter().map(|state| state.name()).chain(["dead", "pending"]))
                .unwrap_or_default()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Unknown => "unknown",
            Self::Cancelled => "cancelled",
        }
    }
}

pub type LeaseToken = i64;

/// The right to finish one job. It cannot be copied, so no job is settled twice.
#[derive(Debug)]
pub struct Lease {
    pub(super) job: JobId,
    pub(super) token: LeaseToken,
    /// The names of what its end changes for other jobs: its lane, and its rule's places.
    pub(super) guarded: Vec<String>,
}

impl Lease {
    pub fn token(&self) -> LeaseToken {
        self.token
    }
}

pub struct Claimed {
    pub jobs: Vec<(Job, Lease)>,
    /// When the next job of a kind that had slots to spare comes due.
    pub next_due: Option<Timestamp>,
}

/// How an attempt ended, and all that must be written with it.
pub struct Completion {
    pub time: Timestamp,
    pub ending: Ending,
    pub follow_ups: Vec<NewJob>,
    pub events: Vec<Admission>,
    pub exchange: Option<super::SessionWrite>,
    pub activity: Option<Activity>,
    pub cost: Option<Cost>,
    /// Wakes that the turn has read, and how that went for each.
    pub wakes: Vec<(JobId, Ending)>,
}

/// What a job that has ended adds to its rule's counts.
pub struct Cost {
    pub rule: RuleId,
    pub event: Option<EventId>,
    /// `None` when it is no agent turn.
    pub tokens: Option<i64>,
    pub has_failed: bool,
}

#[derive(Debug, Clone)]
pub enum Ending {
    Done(Value),
    /// `counts` is false when the gateway itself cut the attempt short.
    Retry {
        due: Timestamp,
        why: String,
        counts: bool,
    },
    Paused {
        resource: String,
        why: String,
    },
    Dead {
        state: State,
        why: String,
    },
}

impl Ending {
    pub fn expired() -> Self {
        Self::Dead { state: State::Expired, why: "it outlived its rule's `maxAge`".into() }
    }
}

/// The key in a job's progress that names the tool it is running, if repeating that could do harm.
pub const UNSAFE_TO_REPEAT: &str = "unsafeToRepeat";

impl Job {
    /// Stands in where a gate consults a program or a model and no job is running. Its lease can write nothing.
    pub fn outside_the_queue(event: &Event) -> (Self, Lease) {
        let turn = crate::event::action::Heartbeat { agent_id: String::new(), session: String::new(), periodic: false };
        let job = Self {
            id: JobId(event.id.0),
            spec: JobSpec { rule: "/guest".into(), lineage: event.lineage.clone(), ..JobSpec::heartbeat(turn) },
            state: State::Running,
            attempts: 1,
            created: event.time,
            due: event.time,
            failing_since: None,
            expires: None,
            finished: None,
            progress: Value::Null,
            output: Value::Null,
            error: None,
            setbacks: Vec::new(),
        };
        (job, Lease { job: JobId(event.id.0), token: 0, guarded: Vec::new() })
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

#[derive(Debug, Clone, Default)]
pub struct JobFilter {
    /// Empty is any.
    pub states: Vec<State>,
    pub rule: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Of the webhook that led to it.
    pub path: Option<String>,
    /// In its action, output or error, ignoring case.
    pub text: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Made,
    NoSuchJob,
    NotWhile(State),
}

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub max_age: Duration,
    pub max_bytes: u64,
}
