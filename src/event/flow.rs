//! A flow: one firing of a rule with `steps`, from turn to turn. A turn settles one step and begins the next.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::HttpAnswer;
use super::frame::{Bindings, Frame};
use super::plan::Item;
use super::{EventId, JobId, Lineage, Provenance};

/// A flow's stage of life.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FlowState {
    Running,
    /// For a time, an event or the owner.
    Waiting,
    Done,
    Cancelled,
    /// A step has failed. It goes on only if it is retried.
    Dead,
}

impl FlowState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

/// What a firing needs to become a flow.
#[derive(Debug, Clone)]
pub struct FlowStart {
    pub bindings: Bindings,
    pub singleton: Option<(String, SingletonMode)>,
    pub cancel_keys: Vec<String>,
    /// A digest of the rule's `wait.for` and `cancelOn`.
    pub listeners: String,
    /// Empty, unless its first step commits with its event.
    pub progress: FlowProgress,
}

/// What a new firing does when a flow with its key is under way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SingletonMode {
    #[default]
    Skip,
    Restart,
}

/// An event or item that fits a `wait.for` or a `cancelOn`. Its key is a digest of that match and of its values.
#[derive(Debug, Clone)]
pub struct Signal {
    pub key: String,
    pub is_cancel: bool,
    pub emitted: Option<usize>,
    pub item: Option<Item>,
}

/// How far a flow has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FlowProgress {
    /// One for each step that it has reached. Only the last can be under way.
    pub steps: Vec<StepRecord>,
    /// That of what it has learnt since it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learnt: Option<Provenance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<HttpAnswer>,
    /// When it answered its sender, or passed the last step that could.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered: Option<Timestamp>,
    /// How many questions it has asked, so that an old button answers no new one.
    pub questions: u32,
}

/// What one step has done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StepRecord {
    /// What finds the step in its rule again: its `id`, or a digest of its content.
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub action: String,
    /// Its position, and how many steps its rule had.
    pub place: (usize, usize),
    /// Above 1 only under `repeat`. The rest tells of the latest round.
    pub rounds: u32,
    pub began: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits: Option<Awaited>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_skipped: bool,
    /// Its result is this job's, or this event's payload, or else `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<(EventId, Option<Item>)>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
    /// For a step that has no job: what it was rendered to.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
}

impl StepRecord {
    /// Its id, or else its action.
    pub fn name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.action)
    }

    /// Whether its job, if it has one, gives its result.
    pub fn has_jobs_result(&self) -> bool {
        self.error.is_none() && self.action != "ask" && self.awaits != Some(Awaited::Job)
    }
}

/// Why a step failed, as `@errors.ID` shows it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepError {
    pub message: String,
    /// A server's, if one answered.
    pub status: Option<u16>,
}

impl From<String> for StepError {
    fn from(message: String) -> Self {
        Self { message, status: None }
    }
}

/// What a step that is under way waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "for")]
pub enum Awaited {
    Job,
    /// The store's word on a change to the memory.
    Memory,
    Time {
        until: Timestamp,
    },
    /// Its next round.
    Repeat {
        until: Timestamp,
    },
    Event {
        key: String,
        until: Timestamp,
    },
    /// With no choices, yes or no.
    Answer {
        choices: Vec<String>,
        until: Timestamp,
    },
}

impl Awaited {
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Job | Self::Memory => None,
            Self::Time { until } | Self::Repeat { until } | Self::Event { until, .. } | Self::Answer { until, .. } => {
                Some(*until)
            }
        }
    }
}

/// What has happened to the step that is under way.
#[derive(Debug, Clone)]
pub enum News {
    Nothing,
    Result(Value),
    /// Its job is done, but the output was not kept, for this reason.
    Lost(String),
    /// Its time is up, and its question has not gone out, for this reason.
    Unasked(String),
    Signal {
        event: EventId,
        item: Option<Item>,
        payload: Value,
        provenance: Provenance,
    },
    Failed(StepError),
    Cancelled,
}

/// All that a turn starts from.
pub struct FlowPosition {
    pub id: String,
    /// Oldest first.
    pub frames: Vec<Frame>,
    pub lineage: Lineage,
    pub progress: FlowProgress,
    /// Those of the finished steps, by id.
    pub results: Map<String, Value>,
    pub news: News,
    /// Whether the rule's `wait.for` or `cancelOn` have changed since the flow's keys were made.
    pub has_stale_keys: bool,
    pub now: Timestamp,
}

impl FlowPosition {
    /// In milliseconds, as the store makes a flow due.
    pub fn has_reached(&self, time: Timestamp) -> bool {
        time.as_millisecond() <= self.now.as_millisecond()
    }
}

/// What a turn makes of its flow. Its jobs and events are those of the plan's first firing.
#[derive(Debug, Clone)]
pub struct FlowTurn {
    pub state: FlowState,
    pub progress: FlowProgress,
    pub error: Option<String>,
    /// Whether the last job of the firing is the one that the flow now waits for.
    pub has_new_job: bool,
    /// Whether that step goes on after a failure.
    pub is_tolerant: bool,
    /// For a `js` step, the results so far.
    pub results: Option<Value>,
    /// A dead job that the flow has got over.
    pub dismissed: Option<JobId>,
    /// The job of a question that is settled. If it is still pending, it is cancelled.
    pub unasked: Option<JobId>,
    /// New ones, if the old were stale.
    pub cancel_keys: Option<Vec<String>>,
}

/// A change to the memory.
#[derive(Debug, Clone)]
pub struct MemoryChange {
    pub key: String,
    pub kind: MemoryChangeKind,
    /// `None` is for good.
    pub lifetime: Option<Duration>,
}

/// What becomes of a remembered value.
#[derive(Debug, Clone)]
pub enum MemoryChangeKind {
    Set(Value),
    Add(serde_json::Number),
    Forget,
}

impl MemoryChange {
    /// The action's name and fields, as a rule writes them.
    pub fn shown(&self) -> (&'static str, Value) {
        let key = &self.key;
        match &self.kind {
            MemoryChangeKind::Set(value) => ("remember", serde_json::json!({ "key": key, "value": value })),
            MemoryChangeKind::Add(amount) => ("remember", serde_json::json!({ "key": key, "add": amount })),
            MemoryChangeKind::Forget => ("forget", serde_json::json!({ "key": key })),
        }
    }
}

/// An event that starts a clock of `absent` anew.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub key: String,
    pub period: Duration,
    pub bindings: Bindings,
}
