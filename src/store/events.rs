//! An event as it goes into the store, and what the store says of it.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{JobSpec, NewJob, Trouble};
use crate::event::plan::Verdict;
use crate::event::{Event, EventId, Evidence, Format, JobId, Lineage, Request, RuleId, TurnInfo};

/// One event with all that follows from it.
pub struct EventCommit {
    pub event: EventRecord,
    /// The sender's id for the delivery. A repeat of it adds no job.
    pub delivery: Option<DedupeKey>,
    pub part: Option<super::parts::Part>,
    /// The move of its source's cursor.
    pub step: Option<super::SourceStep>,
    /// Each with the position of the firing that emitted it.
    pub emitted: Vec<(EventRecord, Option<usize>)>,
    pub firings: Vec<FiringRecord>,
    pub activity: Vec<Activity>,
    /// Each with its event.
    pub signals: Vec<(EventId, crate::event::flow::Signal)>,
    /// What it takes the memory to hold. It is evaluated again if that is no longer so.
    pub recalled: Vec<(String, Option<serde_json::Value>)>,
    /// Those of the rules that erred.
    pub failed: std::sync::Arc<[Claim]>,
    pub troubles: Vec<Trouble>,
    /// Of the flows that it starts. One whose flow does not start, or has changed by then, is left out.
    pub first_turns: Vec<super::TurnCommit>,
}

/// A firing to be stored.
#[derive(Default)]
pub struct FiringRecord {
    /// The rule whose count of firings it adds to.
    pub counts_for: Option<RuleId>,
    pub hold: Option<Box<super::HoldRecord>>,
    /// Position in [`EventCommit::emitted`].
    pub emitted: Option<usize>,
    /// Its sender is told if it is dropped, and may then try again.
    pub is_awaited: bool,
    /// If any was seen before, the firing is a duplicate.
    pub dedupe_keys: Vec<DedupeKey>,
    /// Those of the firing as a whole.
    pub claims: Vec<Claim>,
    pub jobs: Vec<NewJob>,
    pub flow: Option<Box<super::NewFlow>>,
    pub memory: Vec<(crate::event::flow::MemoryChange, crate::event::Provenance)>,
    /// A clock of `absent` that it starts anew.
    pub watch: Option<Box<super::Watch>>,
}

impl FiringRecord {
    /// Its jobs, or if it is to be held, those that it would have alone.
    pub(super) fn specs(&self) -> impl Iterator<Item = &JobSpec> {
        self.jobs.iter().map(|job| &job.spec).chain(self.hold.iter().flat_map(|hold| &hold.member.own_jobs))
    }
}

/// One piece of work's share in a dedupe key above it. If the work dies its marker is stored, and lets one repeat by.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    pub marker: String,
    /// The key's lifetime.
    pub seconds: u64,
    /// Its work stands for other events too.
    #[serde(default, rename = "isOneOfMany", skip_serializing_if = "std::ops::Not::not")]
    pub is_one_of_many: bool,
    /// The key. Only the commit that makes the claim needs it.
    #[serde(skip)]
    pub under: Option<KeyDigest>,
}

/// The stored form of a dedupe key or of its value.
pub type KeyDigest = [u8; 16];

/// A dedupe key. Only its digest is stored.
#[derive(Clone)]
pub struct DedupeKey {
    pub key: KeyDigest,
    /// A sighting with another value is no repeat, and replaces it.
    pub value: Option<KeyDigest>,
    pub lifetime: Duration,
    /// Each sighting starts the lifetime again.
    pub is_sliding: bool,
}

impl DedupeKey {
    pub fn new(parts: &[&str], lifetime: Duration) -> Self {
        Self { key: Self::digest(parts), value: None, lifetime, is_sliding: false }
    }

    pub fn digest(parts: &[&str]) -> KeyDigest {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        hash.finalize().first_chunk().copied().unwrap_or_default()
    }
}

/// An event, encoded by the caller so that the one writer does as little as it can.
#[derive(Clone)]
pub struct EventRecord {
    pub id: EventId,
    pub time: Timestamp,
    pub name: String,
    pub path: Option<String>,
    pub status: Option<u16>,
    pub evidence: Evidence,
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
    pub body: bytes::Bytes,
    /// That of its payload.
    pub weight: usize,
}

/// All of a stored event that has no column of its own.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Details<'a, Verdicts> {
    pub request: Cow<'a, Option<Request>>,
    pub lineage: Cow<'a, Lineage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnInfo>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    #[serde(default, skip_serializing_if = "Format::is_json")]
    pub format: Format,
    pub verdicts: Verdicts,
}

/// A hook or a plugin ran, or failed.
pub struct Activity {
    pub owner: RuleId,
    /// False for the failure of a run that was counted when its job was queued.
    pub is_run: bool,
    pub error: Option<String>,
}

/// The runs of one hook or plugin.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub runs: u32,
    pub last_run: Option<Timestamp>,
    pub last_error: Option<String>,
}

impl EventRecord {
    /// The event as it will be read back.
    pub fn as_stored(&self) -> super::Result<Event> {
        super::sql::events::decode_event(self.id, self.time, self.name.clone(), &self.details, &self.body)
    }

    pub fn new(
        event: &Event,
        status: Option<u16>,
        evidence: Evidence,
        verdicts: Vec<&Verdict>,
    ) -> serde_json::Result<Self> {
        let body = lz4_flex::block::compress_prepend_size(event.payload.json()).into();
        Ok(Self { body, ..Self::without_body(event, status, evidence, verdicts)? })
    }

    /// For an event that is stored already. Each of its items may have many commits, which must not each pack it all.
    pub fn without_body(
        event: &Event,
        status: Option<u16>,
        evidence: Evidence,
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
            format: payload.format,
            verdicts,
        };
        Ok(Self {
            id: *id,
            time: *time,
            name: name.clone(),
            path: event.path().map(str::to_owned),
            status,
            evidence,
            reason: None,
            root: lineage.root,
            parent: None,
            rules: String::new(),
            faulty_rules: Vec::new(),
            details: serde_json::to_string(&details)?,
            body: Vec::new().into(),
            weight: payload.weight(),
        })
    }
}

/// What the store made of a commit.
#[derive(Default)]
pub struct Receipt {
    /// Nothing was stored, because what the commit had recalled has changed.
    pub is_stale: bool,
    /// The earlier event with this delivery id.
    pub repeats: Option<EventId>,
    /// One for each firing, unless the whole delivery is a repeat.
    pub firings: Vec<FiringReceipt>,
}

/// What the store made of one firing.
#[derive(Default)]
pub struct FiringReceipt {
    pub is_duplicate: bool,
    /// The group that holds it.
    pub group: Option<i64>,
    /// Its limit dropped it at once.
    pub is_dropped: bool,
    /// For a duplicate, those of the first firing.
    pub jobs: Vec<Queued>,
    /// The flow that it started.
    pub flow: Option<String>,
    /// A flow with its `singleton` key is under way.
    pub is_skipped: bool,
    /// One for each change to the memory.
    pub remembered: Vec<super::MemoryOutcome>,
    pub is_watched: bool,
}

impl FiringReceipt {
    pub fn is_held(&self) -> bool {
        self.group.is_some()
    }

    pub(super) fn has_work(&self) -> bool {
        !self.jobs.is_empty() || self.flow.is_some() || !self.remembered.is_empty() || self.is_watched
    }

    pub(super) fn add_to(&self, mut evidence: Evidence) -> Evidence {
        evidence.has_new_jobs |= !self.is_duplicate && self.has_work();
        evidence.is_skipped |= self.is_skipped;
        evidence.is_held |= self.is_held();
        evidence.is_duplicate |= self.is_duplicate;
        evidence
    }
}

impl Receipt {
    /// Adds what the store has found out to what the rules did.
    pub fn add_to(&self, planned: Evidence) -> Evidence {
        let evidence = Evidence { is_duplicate: self.repeats.is_some(), ..planned };
        self.firings.iter().fold(evidence, |evidence, firing| firing.add_to(evidence))
    }

    pub fn dropped(&self) -> u32 {
        self.firings.iter().filter(|firing| firing.is_dropped || firing.is_skipped).count() as u32
    }
}

/// A job that is in the queue.
#[derive(Debug, Clone, Copy)]
pub struct Queued {
    /// That of its action in its firing.
    pub position: usize,
    pub id: JobId,
    /// An equal job was pending already, and this is its id.
    pub is_coalesced: bool,
}
