//! What workers and operators ask of the queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::db::{Db, LockSet};
use super::{
    Change, Completion, EventDetail, EventRecord, Job, JobFilter, JobVerb, Lease, LeaseToken, NewJob, Result, Store,
    StoreError, TurnCommit, sql,
};
use crate::event::{EventId, Evidence, JobId};

impl Store {
    /// Queues a job that no event asked for.
    pub async fn enqueue(&self, job: NewJob, now: Timestamp) -> Result<()> {
        self.write(self.locks(|locks| locks.add_job(&job.spec)), move |db| sql::queue::enqueue(db, &job, now).map(drop))
            .await
    }

    /// Queues another store's jobs under their own ids, with their events.
    pub async fn take_over(&self, other: &Self, jobs: Vec<Job>) -> Result<()> {
        let mut events = Vec::new();
        for id in jobs.iter().filter_map(|job| job.spec.event).collect::<indexmap::IndexSet<_>>() {
            let Some(EventDetail { event: Some(event), verdicts, summary, .. }) =
                other.detail(id, super::Extent::Brief).await?
            else {
                continue;
            };
            let evidence = Evidence { has_match: true, has_effect: true, has_new_jobs: true, ..Evidence::default() };
            events.push(EventRecord {
                rules: summary.rules.join("\n"),
                ..EventRecord::new(&event, None, evidence, verdicts.iter().collect())?
            });
        }
        let jobs = Vec::from_iter(jobs.into_iter().map(|Job { id, spec, .. }| NewJob { id, spec }));
        self.write(LockSet::Everything, move |db| {
            events.iter().try_for_each(|event| sql::events::insert(db, event, event.evidence, ""))?;
            jobs.iter().try_for_each(|job| sql::queue::enqueue(db, job, Timestamp::now()).map(drop))
        })
        .await
    }

    /// How many of an event's jobs, of this rule if one is given, are queued or running.
    pub async fn busy_jobs(&self, event: EventId, rule: Option<&'static str>) -> Result<u32> {
        self.read(move |db| sql::jobs::busy(db, event, rule)).await
    }

    /// An event's `js` jobs, in order.
    pub async fn scripts_of(&self, event: EventId) -> Result<Vec<Job>> {
        self.read(move |db| sql::jobs::scripts_of(db, event)).await
    }

    /// How many jobs are in each state, without those that are done or cancelled.
    pub async fn backlog(&self) -> Result<BTreeMap<String, u32>> {
        self.search(sql::jobs::backlog).await
    }

    /// Extends the leases, and gives the jobs whose lease is gone.
    pub async fn renew(&self, held: Vec<(JobId, LeaseToken)>, now: Timestamp) -> Result<Vec<JobId>> {
        self.upkeep.call(LockSet::Nothing, move |db| sql::lease::renew(db, &held, now)).await
    }

    /// Takes over the running jobs whose lease has run out. At a start, also those that this gateway held before.
    /// Its own live attempts are left alone: their leases look lapsed when it wakes from a freeze.
    pub async fn take_abandoned(&self, is_start: bool, now: Timestamp) -> Result<Vec<(Job, Lease)>> {
        // This process holds a lone store's lock, so every running job belongs to one that died.
        let deadline = if is_start && !self.is_shared { Timestamp::MAX } else { now };
        let (node, restarted) = (self.node.clone(), is_start.then(|| self.node.clone()));
        let own = restarted.clone();
        if !self.read(move |db| sql::lease::has_abandoned(db, deadline, own.as_deref())).await? {
            return Ok(Vec::new());
        }
        let slots = self.slots.clone();
        let take = move |db: &Db| {
            let live = slots.lock().leases.clone();
            sql::lease::take_abandoned(db, &node, deadline, restarted.as_deref(), &live, now)
        };
        self.write(LockSet::Everything, take).await
    }

    /// Remembers how far a job got, for its next attempt. The keys given replace those there. False if the lease is lost.
    pub async fn checkpoint(&self, lease: &Lease, progress: Value) -> Result<bool> {
        let (id, token) = (lease.job, lease.token);
        self.write(LockSet::default(), move |db| sql::lease::checkpoint(db, id, token, &progress)).await
    }

    /// Ends an attempt. It is false if the lease was lost and nothing was written; on an error the lease comes back.
    /// `turn` is the one that this end gives its flow.
    pub async fn finish(
        &self,
        lease: Lease,
        completion: Arc<Completion>,
        turn: Option<TurnCommit>,
    ) -> Result<bool, (Lease, StoreError)> {
        let (id, token, slot) = (lease.job, lease.token, lease.slot.clone());
        let locks = self.locks(|locks| {
            for name in lease.guarded.iter().chain(completion.exchange.iter().map(|write| &write.key)) {
                locks.add(name);
            }
            completion.follow_ups.iter().for_each(|job| locks.add_job(&job.spec));
            completion.events.iter().for_each(|event| locks.add_commit(event));
            turn.iter().for_each(|turn| locks.add_turn(turn));
        });
        let finish = move |db: &Db| {
            db.ended.borrow_mut().extend(slot.clone());
            let is_held = sql::lease::finish(db, id, token, &completion)?;
            // The turn counts on the job's end having been the flow's one change since; a cancel is one change too.
            if let Some(turn) = turn.as_ref().filter(|_| is_held)
                && sql::flows::is_at_job(db, &turn.flow, id)?
            {
                sql::flow_turns::commit(db, turn, completion.time)?;
            }
            Ok(is_held)
        };
        self.write(locks, finish).await.map_err(|error| (lease, error))
    }

    /// Lets one paused job of each resource try again; its success resumes the others.
    pub async fn probe_paused(&self) -> Result<()> {
        self.write(LockSet::Everything, sql::queue::probe_paused).await
    }

    /// Hands the paused jobs whose time is up to the workers, who end them.
    pub async fn expire_paused(&self, now: Timestamp) -> Result<()> {
        if !self.read(move |db| sql::queue::has_expired_paused(db, now)).await? {
            return Ok(());
        }
        self.write(LockSet::Everything, move |db| sql::queue::ready_expired_paused(db, now)).await
    }

    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.read(move |db| sql::jobs::find(db, id)).await
    }

    /// Newest first.
    pub async fn jobs(&self, filter: JobFilter) -> Result<Vec<Job>> {
        self.search(move |db| sql::jobs::list(db, &filter)).await
    }

    /// Oldest first, which is the order to retry them in.
    pub async fn dead_jobs(&self, rule: Option<String>) -> Result<Vec<JobId>> {
        self.search(move |db| sql::jobs::dead(db, rule.as_deref())).await
    }

    /// In order, and many in each transaction.
    pub async fn change_jobs(&self, verb: JobVerb, ids: &[JobId], now: Timestamp) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for some in ids.chunks(500).map(<[JobId]>::to_vec) {
            let change = move |db: &Db| some.iter().map(|id| sql::jobs::change(db, verb, *id, now)).collect();
            changes.append(&mut self.write(LockSet::Everything, change).await?);
        }
        Ok(changes)
    }
}
