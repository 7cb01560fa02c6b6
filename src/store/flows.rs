//! Flows as the store keeps them. One that waits is a row, and holds nothing else.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Extent;
use super::{AttemptOutcome, Claim, EventCommit, Job, LockSet, Receipt, Result, Store, Trouble, sql};
use crate::event::flow::{FlowProgress, FlowStart, FlowState, FlowTurn, Signal, SingletonMode};
use crate::event::frame::StoredFrame;
use crate::event::plan::Item;
use crate::event::{Event, EventId, JobId, Lineage, RuleId};

/// A flow to be started.
pub struct NewFlow {
    pub id: String,
    pub rule: RuleId,
    pub spec: FlowSpec,
    pub start: FlowStart,
    /// That of its events' payloads.
    pub weight: usize,
}

/// A flow that has a time for its next turn.
pub struct DueFlow {
    pub id: String,
    pub due: Timestamp,
    /// That of the events and results that the turn will read.
    pub weight: usize,
    pub event: EventId,
}

/// A flow's fixed part.
#[derive(Clone, Serialize, Deserialize)]
pub struct FlowSpec {
    /// Oldest first. Never empty.
    pub frames: Vec<StoredFrame>,
    pub lineage: Lineage,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
}

/// A stored flow.
pub struct Flow {
    pub seq: i64,
    pub id: String,
    pub rule: RuleId,
    /// The latest of its events.
    pub event: EventId,
    pub state: FlowState,
    pub version: i64,
    pub created: Timestamp,
    pub due: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub listeners: String,
    pub error: Option<String>,
    /// `{ value }` or `{ error }`, for its present step.
    pub inbox: Value,
    pub progress: FlowProgress,
    pub spec: FlowSpec,
    /// That of the events and results that its next turn will read.
    pub weight: usize,
}

impl NewFlow {
    /// As it will be read back before its first turn.
    pub fn as_started(&self, event: EventId, now: Timestamp) -> Flow {
        Flow {
            seq: 0,
            id: self.id.clone(),
            rule: self.rule.clone(),
            event,
            state: FlowState::Running,
            version: 0,
            created: now,
            due: Some(now),
            finished: None,
            listeners: self.start.listeners.clone(),
            error: None,
            inbox: Value::Null,
            progress: self.start.progress.clone(),
            spec: self.spec.clone(),
            weight: self.weight,
        }
    }

    /// A time and then a count from a random start. Ids that are near each other share their pages in the indexes.
    pub fn fresh_id() -> String {
        static LATEST: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
        let (tick, mut latest) = ((Timestamp::now().as_millisecond() as u64) >> 3 << 32, LATEST.lock());
        *latest = if *latest >> 32 == tick >> 32 { *latest + 1 } else { tick | u64::from(rand::random::<u32>() >> 1) };
        format!("{:016x}", *latest)
    }
}

/// A flow with the jobs of its steps.
pub struct FlowDetail {
    pub flow: Flow,
    pub jobs: Vec<Job>,
}

/// The flow whose step a job is.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowStep {
    pub flow: String,
    /// The flow goes on if the job dies, so that is no trouble.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tolerant: bool,
    /// For a script, the results so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub results: Option<Value>,
}

/// One turn of a flow, with all that follows from it.
pub struct TurnCommit {
    pub flow: String,
    /// The one that was read.
    pub version: i64,
    pub turn: FlowTurn,
    pub listeners: String,
    /// The event that its wait has used up.
    pub used: Option<(EventId, Option<Item>)>,
    pub commit: Option<EventCommit>,
    pub freed: Vec<Claim>,
    pub trouble: Option<Trouble>,
}

/// A search of the flows.
#[derive(Clone, Default)]
pub struct FlowFilter {
    /// Empty is any.
    pub states: Vec<FlowState>,
    pub rule: Option<String>,
    /// A bound on `seq`, exclusive.
    pub before: Option<i64>,
    pub limit: Option<u32>,
}

/// An answer to a flow's question.
#[derive(Clone)]
pub enum Answer {
    Text(String),
    /// The question's number, and the choice's position.
    Button(u32, usize),
}

/// What was done to a flow, or why it was not.
pub type FlowChange = std::result::Result<String, String>;

impl LockSet {
    /// Ending a flow cancels a job in a lane that is not known beforehand.
    pub(super) fn add_flows(&mut self, commit: &EventCommit) {
        let starts = || commit.firings.iter().filter_map(|firing| Some(&firing.flow.as_ref()?.start));
        let restarts = |start: &FlowStart| matches!(start.singleton, Some((_, SingletonMode::Restart)));
        if commit.signals.iter().any(|(_, signal)| signal.is_cancel) || starts().any(restarts) {
            *self = Self::Everything;
        }
        starts()
            .flat_map(|start| start.singleton.iter().map(|(key, _)| key).chain(&start.cancel_keys))
            .for_each(|key| self.add(key));
        commit.signals.iter().for_each(|(_, Signal { key, .. })| self.add(key));
    }

    pub(super) fn add_turn(&mut self, TurnCommit { commit, turn, .. }: &TurnCommit) {
        commit.iter().for_each(|commit| self.add_commit(commit));
        sql::flow_turns::awaited_key(turn).into_iter().for_each(|key| self.add(key));
        // A question that was settled before its message went out has that job cancelled.
        if turn.cancel_keys.is_some() || turn.unasked.is_some() {
            *self = Self::Everything;
        }
    }
}

impl Flow {
    /// The keys that its death frees. None once it has acted, as a repeat of its event would do that again.
    pub fn claims_to_free(&self) -> &[super::Claim] {
        let has_acted =
            self.progress.steps.iter().any(|step| step.awaits.is_none() && step.action != "wait" && !step.is_skipped);
        if has_acted { &[] } else { &self.spec.claims }
    }
}

impl Store {
    /// The one whose turn comes first, whenever that is.
    pub async fn next_flow(&self) -> Result<Option<DueFlow>> {
        self.read(sql::flows::next).await
    }

    /// Those of this rule that are due, longest first.
    pub async fn due_flows(&self, rule: RuleId, most: u32, now: Timestamp) -> Result<Vec<DueFlow>> {
        self.read(move |db| sql::flows::due(db, &rule, most, now)).await
    }

    /// For each rule, when its next flow is due.
    pub async fn flow_times(&self) -> Result<Vec<(String, Timestamp)>> {
        self.read(sql::flows::times).await
    }

    pub async fn flow(&self, id: String) -> Result<Option<Flow>> {
        self.read(move |db| sql::flows::find(db, &id)).await
    }

    pub async fn flow_detail(&self, id: String, extent: Extent) -> Result<Option<FlowDetail>> {
        self.read(move |db| sql::flows::find(db, &id)?.map(|flow| sql::flows::detail(db, flow, extent)).transpose())
            .await
    }

    /// With its latest event, unless its turn would read more than this weight.
    pub async fn light_flow(&self, id: String, most: usize) -> Result<Option<(FlowDetail, Event)>> {
        let read = move |db: &super::Db| {
            let Some(flow) = sql::flows::find(db, &id)?.filter(|flow| flow.weight <= most) else { return Ok(None) };
            let event = sql::events::find(db, flow.event)?;
            Ok(Some(sql::flows::detail(db, flow, Extent::Whole)?).zip(event))
        };
        self.read(read).await
    }

    /// Newest first, and in brief.
    pub async fn flows(&self, filter: FlowFilter) -> Result<Vec<FlowDetail>> {
        self.search(move |db| {
            sql::flows::list(db, &filter)?.into_iter().map(|flow| sql::flows::detail(db, flow, Extent::Brief)).collect()
        })
        .await
    }

    /// How many are running, waiting and dead.
    pub async fn open_flows(&self) -> Result<BTreeMap<String, u32>> {
        self.search(sql::flows::counts).await
    }

    /// The first event with this key that came after the flow's own, by then, and that it has not used.
    pub async fn signal_for(
        &self,
        flow: String,
        key: String,
        until: Timestamp,
    ) -> Result<Option<(EventId, Option<Item>)>> {
        self.read(move |db| sql::signals::first_unused(db, &flow, &key, until)).await
    }

    /// `None` if the flow has changed since it was read, and nothing was written.
    pub async fn take_turn(&self, turn: TurnCommit, now: Timestamp) -> Result<Option<Receipt>> {
        let locks = self.locks(|locks| locks.add_turn(&turn));
        self.write(locks, move |db| sql::flow_turns::commit(db, &turn, now)).await
    }

    /// For one that cannot be read.
    pub async fn give_up_flow(&self, id: String, why: String, now: Timestamp) -> Result<()> {
        self.write(LockSet::default(), move |db| sql::flow_turns::give_up(db, &id, &why, now)).await
    }

    /// Gives a turn to each flow whose keys were made under other listeners than these of its rule.
    pub async fn review_flows(&self, listeners: Vec<(RuleId, String)>, now: Timestamp) -> Result<()> {
        let review = move |db: &super::Db| {
            listeners.iter().try_for_each(|(rule, now_has)| sql::flows::review(db, rule, now_has, now))
        };
        self.write(LockSet::Everything, review).await
    }

    pub async fn answer_flow(&self, id: String, answer: Answer, now: Timestamp) -> Result<FlowChange> {
        self.write(LockSet::Everything, move |db| sql::flows::answer(db, &id, &answer, now)).await
    }

    pub async fn cancel_flow(&self, id: String, now: Timestamp) -> Result<FlowChange> {
        self.write(LockSet::Everything, move |db| sql::flows::cancel_by_hand(db, &id, now)).await
    }

    /// Lets a dead flow go on from the step that failed, which is rendered anew.
    pub async fn retry_flow(&self, id: String, now: Timestamp) -> Result<FlowChange> {
        self.write(LockSet::Everything, move |db| sql::flows::retry(db, &id, now)).await
    }

    /// For a dry run, in place of a worker's checkpoint.
    pub async fn note_on_job(&self, id: JobId, progress: Value) -> Result<()> {
        self.write(LockSet::Everything, move |db| sql::jobs::set_progress(db, id, &progress)).await
    }

    /// For a dry run, where no worker ends a step's job.
    pub async fn pretend_job_ended(&self, id: JobId, outcome: AttemptOutcome, now: Timestamp) -> Result<()> {
        self.write(LockSet::Everything, move |db| sql::lease::close(db, id, &outcome, now)).await
    }

    pub async fn flows_started_by(&self, event: EventId) -> Result<Vec<FlowDetail>> {
        let (linked, _) =
            self.read(move |db| sql::flows::of_event(db, event, u32::MAX as usize, Extent::Whole)).await?;
        Ok(linked.into_iter().filter(|(role, _)| role == "started").map(|(_, flow)| flow).collect())
    }

    /// For a dry run that really performs this job.
    pub async fn claim_job(&self, id: JobId) -> Result<Option<(Job, super::Lease)>> {
        self.write(LockSet::Everything, move |db| sql::lease::claim_one(db, id, Timestamp::now())).await
    }
}
