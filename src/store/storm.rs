//! Held firings as the store keeps them: groups of events that will fire as one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EventCommit, JobSpec, LockSet, Receipt, Result, Store, sql};
use crate::event::frame::Bindings;
use crate::event::plan::Item;
use crate::event::storm::{Batching, Limit};
use crate::event::{Event, EventId, RuleId};

/// A firing to be held.
pub struct HoldRecord {
    pub rule: RuleId,
    pub event: EventId,
    pub batch: Option<(String, Batching)>,
    pub threshold: Option<(String, crate::event::storm::Threshold)>,
    pub limit_key: String,
    pub only_limit: Option<Limit>,
    /// Its own jobs are then not all that it does.
    pub emits: bool,
    pub estimate: crate::event::usage::Usage,
    /// False in a dry run, where no run will report.
    pub will_report: bool,
    pub member: MemberSpec,
}

/// What is kept of a held firing.
#[derive(Serialize, Deserialize)]
pub struct MemberSpec {
    pub item: Option<Item>,
    pub bindings: Bindings,
    /// What the event would have done alone. They run if the rule is gone, or fails, when the group is due.
    pub own_jobs: Vec<JobSpec>,
    /// For each of those, the position of its action in the rule.
    #[serde(default)]
    pub steps: Vec<usize>,
    /// Those of the firing as a whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<super::Claim>,
}

impl MemberSpec {
    /// The claims that pass to the job that this step makes of its batch. Of several actions, each has its own.
    pub fn claims_for(&self, step: usize) -> &[super::Claim] {
        let own = self.steps.iter().position(|own| *own == step).filter(|_| self.own_jobs.len() > 1);
        own.and_then(|position| self.own_jobs.get(position)).map_or(&self.claims, |job| &job.claims)
    }
}

/// A set of held firings that fire as one.
#[derive(Clone, Serialize)]
pub struct Group {
    #[serde(skip)]
    pub id: i64,
    pub rule: RuleId,
    pub key: String,
    #[serde(skip)]
    pub limit_key: String,
    pub events: u32,
    pub due: Timestamp,
    pub reason: String,
    /// When its latest event came, if it waits for room under its limit.
    #[serde(skip)]
    pub limited_since: Option<Timestamp>,
    /// It has not reached its `threshold`, and is due only to be forgotten.
    #[serde(skip)]
    pub is_counting: bool,
}

/// A held firing, with its event.
pub struct StoredMember {
    pub seq: i64,
    pub event: Event,
    pub spec: MemberSpec,
}

/// A group's one firing.
pub struct Release {
    pub group: Group,
    /// The last member that it covers. One that joined since stays held.
    pub through: i64,
    /// How many that is.
    pub members: u32,
    pub limit: Option<Limit>,
    /// Counted against the limit until the runs have reported theirs.
    pub estimate: crate::event::usage::Usage,
    /// False in a dry run, where no run will report.
    pub will_report: bool,
    /// For the history of its events.
    pub reason: String,
    /// Its event is stored already, and is not again.
    pub commit: EventCommit,
}

/// What became of a group that came due.
#[derive(PartialEq)]
pub enum ReleaseOutcome {
    Fired,
    Held,
    Dropped,
}

/// What became of one event under one rule's storm control.
#[derive(Clone, Serialize)]
pub struct HoldNote {
    pub rule: String,
    /// `held`, `released` or `dropped`.
    pub state: String,
    pub reason: String,
    pub due: Option<Timestamp>,
    /// The event whose jobs stand for the whole group.
    #[serde(skip)]
    pub fired_with: Option<EventId>,
}

impl Group {
    /// A group that is not stored. The simulated clock reports a schedule, a flow's turn or an `absent` as one.
    pub fn empty(rule: RuleId, due: Timestamp) -> Self {
        let (key, limit_key, reason) = Default::default();
        Self { id: 0, rule, key, limit_key, events: 0, due, reason, limited_since: None, is_counting: false }
    }
}

impl Store {
    /// The group that is due first, whenever that is. With `skip_limited`, not one that waits for room or for more events.
    pub async fn next_group(&self, skip_limited: bool) -> Result<Option<Group>> {
        self.read(move |db| sql::storm::next(db, skip_limited)).await
    }

    /// The group of this rule that has been due longest.
    pub async fn due_group(&self, rule: RuleId, now: Timestamp) -> Result<Option<Group>> {
        self.read(move |db| sql::storm::due(db, &rule, now)).await
    }

    /// For each rule, when its next group is due.
    pub async fn group_times(&self) -> Result<Vec<(String, Timestamp)>> {
        self.read(sql::storm::times).await
    }

    pub async fn groups(&self, limit: u32) -> Result<Vec<Group>> {
        self.search(move |db| sql::storm::list(db, limit)).await
    }

    pub async fn held_events(&self) -> Result<u32> {
        self.search(sql::storm::held_events).await
    }

    /// Oldest first, up to the event that takes them past so many bytes.
    pub async fn members(&self, group: i64, max_bytes: usize) -> Result<Vec<StoredMember>> {
        let store = self.clone();
        self.search(move |db| sql::storm::members(db, group, max_bytes, |id| store.find_event(db, id))).await
    }

    pub async fn discard(&self, group: Group, reason: &'static str, now: Timestamp) -> Result<()> {
        self.discard_through(group, i64::MAX, reason, now).await
    }

    /// Drops a group's members up to this one. The later ones stay held.
    pub async fn discard_through(
        &self,
        group: Group,
        through: i64,
        reason: &'static str,
        now: Timestamp,
    ) -> Result<()> {
        let locks = self.locks(|locks| locks.add_holds(&group.rule));
        self.write(locks, move |db| sql::storm::discard(db, &group, through, reason, now)).await
    }

    pub async fn discard_unreadable(&self, group: Group) -> Result<usize> {
        let locks = self.locks(|locks| locks.add_holds(&group.rule));
        self.write(locks, move |db| sql::storm::discard_unreadable(db, &group)).await
    }

    /// Drops what is held, of one event or one rule if that is given. Gives how many firings that was.
    pub async fn discard_held(&self, event: Option<EventId>, rule: Option<RuleId>, now: Timestamp) -> Result<usize> {
        let mut total = 0;
        loop {
            let rule = rule.clone();
            match self
                .write(LockSet::Everything, move |db| sql::storm::discard_by_hand(db, event, rule.as_deref(), now))
                .await?
            {
                0 => return Ok(total),
                dropped => total += dropped,
            }
        }
    }

    /// Forgets a count that no event has joined for its whole period.
    pub async fn end_count(&self, group: Group, now: Timestamp) -> Result<()> {
        let locks = self.locks(|locks| locks.add_holds(&group.rule));
        self.write(locks, move |db| sql::storm::end_count(db, &group, now)).await
    }

    pub async fn postpone(&self, group: Group, due: Timestamp, reason: String) -> Result<()> {
        let locks = self.locks(|locks| locks.add_holds(&group.rule));
        self.write(locks, move |db| sql::storm::postpone(db, group.id, due, &reason)).await
    }

    /// Makes what waits for a limit or for `during` due, so that it is judged by the rules as they are now.
    pub async fn review_holds(&self, now: Timestamp) -> Result<()> {
        self.write(LockSet::Everything, move |db| sql::storm::review(db, now)).await
    }

    /// `None` when the limit has room for the group. Otherwise its `overflow` is applied.
    pub async fn check_limit(&self, group: Group, limit: Limit, now: Timestamp) -> Result<Option<ReleaseOutcome>> {
        let locks = self.locks(|locks| locks.add_holds(&group.rule));
        self.write(locks, move |db| sql::limits::check_limit(db, &group, &limit, now)).await
    }

    /// The group's end, its count against the limit and its jobs commit together.
    pub async fn release(&self, release: Release, now: Timestamp) -> Result<(ReleaseOutcome, Receipt)> {
        let locks = self.locks(|locks| {
            locks.add_holds(&release.group.rule);
            locks.add_commit(&release.commit);
        });
        self.write(locks, move |db| sql::storm::release(db, &release, now)).await
    }
}
