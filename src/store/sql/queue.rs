//! Who is next: lanes, a rule's places, and paused resources.

use jiff::Timestamp;

use super::{Db, bounded, exists, millis, params, prune, run, turns};
use crate::event::Action;
use crate::store::{JobSpec, NewJob, Queued, Result};

pub fn enqueue(db: &Db, job: &NewJob, now: Timestamp) -> Result<Queued> {
    if let Some(id) = turns::twin_of(db, &job.spec.action, now)? {
        return Ok(Queued { position: 0, id, is_coalesced: true });
    }
    let JobSpec { rule, action, pacing, event, .. } = &job.spec;
    let (lane, state) = place(db, &job.spec)?;
    let spec = serde_json::to_string(&job.spec)?;
    prune::grow(db, spec.len() as i64 + prune::ROW_BYTES);
    let expires = pacing.max_age_ms.map(|age| millis(now) + age as i64);
    let sql =
        "INSERT INTO jobs (id, event, rule, action, kind, lane, concurrency, state, created, due, expires, spec, flow, party)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9, ?10, ?11, ?12, ?13)";
    let flow = job.spec.step.as_ref().map(|step| &step.flow);
    let (name, queue) = (action.name(), action.queue().name());
    let party = bounded(job.spec.party().0.to_string());
    let row = params![
        job.id,
        event,
        &**rule,
        name,
        queue,
        lane,
        pacing.concurrency,
        state,
        millis(now),
        expires,
        spec,
        flow,
        party
    ];
    run(db, sql, row)?;
    if let (Action::Chat(_), Some(lane)) = (action, &lane) {
        turns::let_owner_pass(db, lane)?;
    }
    Ok(Queued { position: 0, id: job.id, is_coalesced: false })
}

/// For a wake, its session's. A notice has none, so that it never waits behind the messages that it tells of.
pub fn lane_of(spec: &JobSpec) -> Option<String> {
    spec.action.lane(spec.event).filter(|_| !spec.is_notice()).map(bounded)
}

/// The lane and the state in which an action joins the queue.
pub fn place(db: &Db, spec: &JobSpec) -> Result<(Option<String>, &'static str)> {
    Ok(match (&spec.action, lane_of(spec)) {
        (Action::Wake(wake), _) => (Some(turns::wake_lane(&wake.session())), "waiting"),
        (_, Some(lane)) if exists(db, "SELECT 1 FROM jobs WHERE lane = ? AND finished IS NULL LIMIT 1", [&lane])? => {
            (Some(lane), "behind")
        }
        (_, lane) => (lane, "ready"),
    })
}

/// Called when a lane's head has left it. The next is due no sooner than `now`, so that lanes take turns.
pub fn advance_lane(db: &Db, lane: &str, now: Timestamp) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready', due = CASE WHEN due < ?2 THEN ?2 ELSE due END WHERE state = 'behind'
               AND seq = (SELECT seq FROM jobs WHERE lane = ?1 AND finished IS NULL ORDER BY seq LIMIT 1)
               AND NOT EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_running WHERE state = 'running' AND lane = ?1)";
    run(db, sql, params![lane, millis(now)])
}

/// Called when one of a rule's places has come free.
pub fn release_held(db: &Db, rule: &str) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready' WHERE seq = (SELECT seq FROM jobs WHERE state = 'held'
               AND rule = ? ORDER BY seq LIMIT 1)";
    run(db, sql, [rule])
}

/// Takes the job that was tried longest ago, so that one job that is always refused cannot hold up the rest.
pub fn probe_paused(db: &Db) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'ready' WHERE seq IN (SELECT seq FROM (
                   SELECT seq, row_number() OVER (PARTITION BY paused_on ORDER BY lease_until) AS place
                   FROM jobs WHERE state = 'paused'
               ) AS paused WHERE place = 1)";
    run(db, sql, params![])
}

pub fn has_expired_paused(db: &Db, now: Timestamp) -> Result<bool> {
    exists(db, "SELECT 1 FROM jobs WHERE state = 'paused' AND expires <= ? LIMIT 1", [millis(now)])
}

/// A worker ends them, without a try and so without resuming the others.
pub fn ready_expired_paused(db: &Db, now: Timestamp) -> Result<()> {
    run(db, "UPDATE jobs SET state = 'ready', paused_on = NULL WHERE state = 'paused' AND expires <= ?", [millis(now)])
}

pub fn resume(db: &Db, resource: &str) -> Result<()> {
    run(db, "UPDATE jobs SET state = 'ready', paused_on = NULL WHERE state = 'paused' AND paused_on = ?", [resource])
}
