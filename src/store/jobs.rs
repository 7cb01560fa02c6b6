//! A job, from the queue to its end.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Activity, Claim, EventCommit, Trouble};
use crate::event::action::{Heartbeat, Unreadable};
use crate::event::plan::{Item, Pacing};
use crate::event::{Action, Event, EventId, JobId, Lineage, Provenance, RuleId};

/// The version of the jobs that this program writes. It goes up when an older program would misread one.
const JOB_VERSION: u32 = 1;

/// A job's fixed part.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    #[serde(default = "first_version")]
    pub version: u32,
    pub rule: RuleId,
    pub action: Action,
    pub pacing: Pacing,
    pub lineage: Lineage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<EventId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Item>,
    /// The session that a message belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Another job's delivery or summary, or a heartbeat: only its failure is an event.
    #[serde(default)]
    pub is_follow_up: bool,
    /// Its shares in the dedupe keys above it, which its death frees.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<super::FlowStep>,
}

/// A job to be queued.
pub struct NewJob {
    pub id: JobId,
    pub spec: JobSpec,
}

impl From<JobSpec> for NewJob {
    fn from(spec: JobSpec) -> Self {
        Self { id: JobId::fresh(), spec }
    }
}

fn first_version() -> u32 {
    1
}

impl JobSpec {
    /// A job that no rule's action asked for, and that gets every chance.
    pub fn new(rule: RuleId, action: Action, lineage: Lineage) -> Self {
        Self {
            version: JOB_VERSION,
            rule,
            action,
            pacing: Pacing::default(),
            lineage,
            event: None,
            item: None,
            session: None,
            is_follow_up: true,
            claims: Vec::new(),
            step: None,
        }
    }

    /// The turn that reads a session's wakes. It has no text of its own, and takes on their lineage as it runs.
    pub fn heartbeat(turn: Heartbeat) -> Self {
        Self::new("/heartbeat".into(), Action::Heartbeat(turn), Lineage::new(Provenance::OWNER))
    }

    /// The rule's limits were about its action, and do not bind a reply that has been paid for.
    pub fn follow_up(&self, action: Action, lineage: Lineage) -> Self {
        let (item, session) = (self.item.clone(), self.session.clone());
        Self { event: self.event, item, session, ..Self::new(self.rule.clone(), action, lineage) }
    }

    /// One that cannot be read becomes [`Action::Unreadable`], so that it breaks no list and stops no queue.
    pub(super) fn read(stored: &str, rule: &str) -> Self {
        let version = match serde_json::from_str::<Self>(stored) {
            Ok(spec) if spec.version <= JOB_VERSION => return spec,
            _ => serde_json::from_str::<Value>(stored).ok().and_then(|spec| spec.get("version")?.as_u64()),
        };
        let action = Unreadable { is_newer: version > Some(JOB_VERSION.into()) };
        Self::new(rule.into(), Action::Unreadable(action), Lineage::new(Provenance::external(rule.into())))
    }

    /// Whether it is a message that tells the owner of a trouble.
    pub fn is_notice(&self) -> bool {
        matches!(self.action, Action::Send(_)) && self.lineage.is_of_trouble()
    }

    /// What the store's limits know its rule by.
    pub fn rule_key(&self) -> &RuleId {
        self.lineage.rules.last().unwrap_or(&self.rule)
    }
}

/// A stored job.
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
    /// When `maxAge` runs out, or its fallback is due.
    pub expires: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub progress: Value,
    pub output: Value,
    pub error: Option<String>,
    /// The latest attempts that failed, each `{ time, why }`.
    pub failures: Vec<Value>,
    /// Whether it was read [in brief](super::Extent), and is too large for that.
    pub is_cut: bool,
}

/// A job's stage of life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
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

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A state, or one of the groups `pending` and `dead`.
    pub fn named(name: &str) -> Result<Vec<Self>, String> {
        let all = <Self as strum::VariantArray>::VARIANTS;
        match (name, all.iter().find(|state| state.name() == name)) {
            ("dead", _) => Ok(Self::DEAD.into()),
            ("pending", _) => Ok(vec![Self::Queued, Self::Running, Self::Waiting, Self::Paused]),
            (_, Some(state)) => Ok(vec![*state]),
            _ => Err(crate::diag::did_you_mean(name, all.iter().map(|state| state.name()).chain(["dead", "pending"]))
                .unwrap_or_default()),
        }
    }
}

/// The number of one claim on a job.
pub type LeaseToken = i64;

/// The right to finish one job. It cannot be copied, so no job is settled twice.
pub struct Lease {
    pub(super) job: JobId,
    pub(super) token: LeaseToken,
    /// The names of what its end changes for other jobs: its lane, and its rule's places.
    pub(super) guarded: Vec<String>,
    pub(super) party: super::Party,
    /// See [`super::job_memory::weight`].
    pub(super) weight: usize,
    pub(super) slot: Option<std::sync::Arc<super::slots::Slot>>,
}

impl Lease {
    pub fn token(&self) -> LeaseToken {
        self.token
    }
}

/// The result of a claim.
pub struct Claimed {
    pub jobs: Vec<(Job, Lease)>,
    /// When the next job of a kind that had slots to spare comes due.
    pub next_due: Option<Timestamp>,
}

/// How an attempt ended, and all that must be written with it.
pub struct Completion {
    pub time: Timestamp,
    pub outcome: AttemptOutcome,
    /// For a job that is to be tried again: when it is given up instead.
    pub expires: Option<Timestamp>,
    /// As for [`super::Store::checkpoint`], or null.
    pub progress: Value,
    /// Each with its dead job.
    pub freed: Vec<(JobId, Claim)>,
    pub troubles: Vec<Trouble>,
    pub follow_ups: Vec<NewJob>,
    pub events: Vec<EventCommit>,
    pub exchange: Option<super::SessionWrite>,
    pub activity: Option<Activity>,
    pub cost: Option<Cost>,
    /// Wakes that the turn has read, and how that went for each.
    pub wakes: Vec<(JobId, AttemptOutcome)>,
}

/// What a job that has ended adds to its rule's counts.
pub struct Cost {
    pub rule: RuleId,
    pub rule_key: RuleId,
    pub event: Option<EventId>,
    /// `None` when it is no agent turn.
    pub usage: Option<crate::event::usage::Usage>,
    pub has_failed: bool,
}

/// What an attempt means for its job.
pub enum AttemptOutcome {
    /// With its result.
    Done(Value),
    /// `counts` is false when the gateway itself cut the attempt short, or the job was held back untried.
    Retry { due: Timestamp, why: String, counts: bool },
    /// It waits until `resource` works again.
    Paused { resource: String, why: String },
    /// It is not tried again.
    Dead { state: State, why: String },
}

impl AttemptOutcome {
    pub fn expired() -> Self {
        Self::Dead { state: State::Expired, why: "it outlived its rule's `maxAge`".into() }
    }
}

/// The key in a job's progress that says that its fallback has been queued. A retry by hand does not queue another.
pub const FALLBACK_IS_QUEUED: &str = "isFallbackQueued";
/// The key in a job's progress that says that the operator has asked for a try.
pub const RETRIED_BY_HAND: &str = "isRetriedByHand";
/// The key in a job's progress that has the HTTP status with which it last failed.
pub const FAILED_STATUS: &str = "failedStatus";
/// The key in a job's progress that names the tool it is running, if repeating that could do harm.
pub const UNSAFE_TO_REPEAT: &str = "unsafeToRepeat";

impl Job {
    /// Stands in where a gate consults a program or a model and no job is running. Its lease can write nothing.
    pub fn outside_the_queue(event: &Event) -> (Self, Lease) {
        let turn = Heartbeat { agent_id: String::new(), session: String::new(), periodic: false };
        let job = Self {
            id: JobId(event.id.0),
            spec: JobSpec::new("/external".into(), Action::Heartbeat(turn), event.lineage.clone()),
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
            failures: Vec::new(),
            is_cut: false,
        };
        (
            job,
            Lease {
                job: JobId(event.id.0),
                token: 0,
                guarded: Vec::new(),
                party: super::Party::default(),
                weight: 0,
                slot: None,
            },
        )
    }

    /// What its earlier attempts noted with [`super::Store::checkpoint`].
    pub fn progress<T: serde::de::DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.progress).unwrap_or_default()
    }

    /// What it gave, or for a turn that has given nothing, what that has used so far.
    pub fn shown_result(&self) -> Value {
        let (mut result, usage) = (self.output.clone(), self.progress::<crate::event::usage::Usage>());
        if result.is_null() && usage.tokens() > 0 {
            usage.write(&mut result);
        }
        result
    }

    /// Whether it is worth a try whatever its other side has asked for.
    pub fn is_by_hand(&self) -> bool {
        self.progress.get(RETRIED_BY_HAND).is_some() || matches!(self.spec.action, Action::Chat(_))
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

/// A search of the jobs.
#[derive(Default)]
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
    /// Only those that were queued before this one.
    pub before: Option<JobId>,
    pub limit: Option<u32>,
    pub extent: super::Extent,
}

/// What an operator may do to a job.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobVerb {
    /// Runs a dead or cancelled job again, and a queued or paused one now.
    Retry,
    Cancel,
}

/// The result of a retry or a cancel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Made,
    NoSuchJob,
    NotWhile(State),
    /// It was a step of a flow that no longer waits for it.
    FlowHasMovedOn,
}

/// The bounds on the history.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub max_age: Duration,
    pub max_bytes: u64,
}
