//! A job's time with a worker: claim, renew, finish. A write with a stale token changes nothing.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::jobs::select_jobs;
use super::{
    Db, Row, all, changed, events, first, jobs, keys, later, limits, millis, params, queue, run, sessions, stats,
    troubles, turns,
};
use crate::event::{JobId, weight_of};
use crate::store::{AttemptOutcome, Completion, Cost, Job, LEASE, Lease, LeaseToken, Party, Result, State, job_memory};

const MAX_KEPT_FAILURES: usize = 10;

/// A job as a worker would get it.
pub struct Candidate {
    pub seq: i64,
    lane: Option<String>,
    party: Party,
    pub weight: usize,
    pub job: Job,
}

/// See [`job_memory::weight`].
pub fn weight(party: &Party, row: &Row) -> Result<usize> {
    Ok(job_memory::weight(party, row.get::<&str>(jobs::SPEC_COLUMN)?.len()))
}

pub fn candidate(row: &Row) -> Result<Candidate> {
    let party = Party(row.get::<&str>(jobs::PARTY_COLUMN)?.into());
    let weight = weight(&party, row)?;
    Ok(Candidate {
        seq: row.get(jobs::SEQ_COLUMN)?,
        lane: row.get(jobs::LANE_COLUMN)?,
        party,
        weight,
        job: jobs::read(row)?,
    })
}

/// The name under which a rule's `concurrency` is decided.
pub fn pool_name(rule: &str) -> String {
    format!("pool:{rule}")
}

/// Takes this job, whether or not it is its turn.
pub fn claim_one(db: &Db, id: JobId, now: Timestamp) -> Result<Option<(Job, Lease)>> {
    first(db, select_jobs!("WHERE id = ?"), [id], candidate)?.map(|found| lease(db, "", found, 1, now)).transpose()
}

pub fn lease(
    db: &Db,
    node: &str,
    Candidate { seq, lane, party, weight, job }: Candidate,
    more_attempts: u32,
    now: Timestamp,
) -> Result<(Job, Lease)> {
    let job = Job { state: State::Running, attempts: job.attempts + more_attempts, ..job };
    let token: LeaseToken = rand::random();
    let sql = "UPDATE jobs SET state = 'running', attempts = ?, lease = ?, lease_until = ?, node = ? WHERE seq = ?";
    run(db, sql, params![job.attempts, token, later(now, LEASE), node, seq])?;
    let guarded = lane.into_iter().chain(job.spec.pacing.concurrency.map(|_| pool_name(&job.spec.rule))).collect();
    let lease = Lease { job: job.id, token, guarded, party, weight, slot: None };
    Ok((job, lease))
}

pub fn renew(db: &Db, held: &[(JobId, LeaseToken)], now: Timestamp) -> Result<Vec<JobId>> {
    let mut lost = Vec::new();
    for (id, token) in held {
        let sql = "UPDATE jobs SET lease_until = ? WHERE id = ? AND lease = ?";
        if changed(db, sql, params![later(now, LEASE), id, token])? == 0 {
            lost.push(*id);
        }
    }
    Ok(lost)
}

/// Those whose lease ran out before `deadline`, and those of a node that is starting again.
pub fn has_abandoned(db: &Db, deadline: Timestamp, restarted: Option<&str>) -> Result<bool> {
    super::exists(
        db,
        "SELECT 1 FROM jobs WHERE state = 'running' AND (lease_until < ? OR node = ?) LIMIT 1",
        params![millis(deadline), restarted],
    )
}

pub fn take_abandoned(
    db: &Db,
    node: &str,
    deadline: Timestamp,
    restarted: Option<&str>,
    live: &HashSet<LeaseToken>,
    now: Timestamp,
) -> Result<Vec<(Job, Lease)>> {
    let abandoned = all(
        db,
        select_jobs!("WHERE state = 'running' AND (lease_until < ? OR node = ?)"),
        params![millis(deadline), restarted],
        |row| {
            (!live.contains(&row.get::<Option<_>>(jobs::LEASE_COLUMN)?.unwrap_or(0)))
                .then(|| candidate(row))
                .transpose()
        },
    )?;
    abandoned.into_iter().flatten().map(|job| lease(db, node, job, 0, now)).collect()
}

pub fn checkpoint(db: &Db, id: JobId, token: LeaseToken, patch: &Value) -> Result<bool> {
    let sql = "SELECT coalesce(progress, 'null') FROM jobs WHERE id = ? AND lease = ?";
    let Some(progress) = first(db, sql, params![id, token], |row| Ok(serde_json::from_str(row.get(0)?)?))? else {
        return Ok(false);
    };
    run(db, "UPDATE jobs SET progress = ? WHERE id = ?", params![patched(progress, patch), id]).map(|_| true)
}

/// The keys given replace those there, and a null removes its key.
pub fn patched(progress: Value, patch: &Value) -> String {
    let mut fields = if let Value::Object(fields) = progress { fields } else { serde_json::Map::new() };
    fields.extend(patch.as_object().cloned().unwrap_or_default());
    fields.retain(|_, value| !value.is_null());
    Value::from(fields).to_string()
}

pub fn finish(db: &Db, id: JobId, token: LeaseToken, completion: &Completion) -> Result<bool> {
    let Some(slot) = first(
        db,
        "SELECT lane, rule, concurrency IS NOT NULL, paused_on FROM jobs WHERE id = ? AND lease = ?",
        params![id, token],
        |row| row.tuple(),
    )?
    else {
        return Ok(false);
    };
    let now = completion.time;
    if !completion.progress.is_null() {
        checkpoint(db, id, token, &completion.progress)?;
    }
    if let Some(expires) = completion.expires {
        run(db, "UPDATE jobs SET expires = ? WHERE id = ?", params![millis(expires), id])?;
    }
    leave(db, id, slot, &completion.outcome, now)?;
    if matches!(completion.outcome, AttemptOutcome::Retry { .. } | AttemptOutcome::Paused { .. }) {
        super::flows::drop_if_left(db, id, now)?;
    }
    completion.freed.iter().try_for_each(|(job, claim)| keys::free(db, claim, Some(*job), now))?;
    completion.troubles.iter().try_for_each(|trouble| troubles::note(db, trouble, now))?;
    account(db, id, completion)?;
    for (wake, outcome) in &completion.wakes {
        end_wake(db, *wake, outcome, now)?;
    }
    completion.exchange.iter().try_for_each(|exchange| sessions::write(db, exchange, now))?;
    completion.activity.iter().try_for_each(|activity| stats::note_activity(db, activity, now))?;
    completion.follow_ups.iter().try_for_each(|job| queue::enqueue(db, job, now).map(drop))?;
    completion.events.iter().try_for_each(|event| events::accept(db, event).map(drop))?;
    Ok(true)
}

/// Keeps the latest failures, and counts what the job has cost.
fn account(db: &Db, id: JobId, Completion { time: now, outcome, cost, .. }: &Completion) -> Result<()> {
    if let AttemptOutcome::Retry { why, counts: true, .. } | AttemptOutcome::Dead { why, .. } = outcome {
        let sql = "SELECT coalesce(setbacks, '[]') FROM jobs WHERE id = ?";
        let mut failures: Vec<Value> =
            first(db, sql, [id], |row| Ok(serde_json::from_str(row.get(0)?).ok()))?.flatten().unwrap_or_default();
        failures.push(serde_json::json!({ "time": now, "why": why }));
        failures.drain(..failures.len().saturating_sub(MAX_KEPT_FAILURES));
        run(db, "UPDATE jobs SET setbacks = ? WHERE id = ?", params![Value::from(failures).to_string(), id])?;
    }
    let Some(Cost { rule, rule_key, event, usage, has_failed }) = cost else { return Ok(()) };
    stats::add(db, *now, rule, "errors", i64::from(*has_failed));
    usage.iter().try_for_each(|usage| {
        stats::add(db, *now, rule, "runs", i64::from(!has_failed));
        stats::add(db, *now, rule, "tokens", usage.tokens() as i64);
        stats::add(db, *now, rule, "cached", usage.cache_read_tokens as i64);
        stats::add(db, *now, rule, "nanodollars", usage.nanodollars.unwrap_or(0) as i64);
        limits::report_usage(db, rule_key, *event, *usage)
    })
}

/// Writes the ending of a job that was at the head of its lane, and lets those behind it move up.
pub fn end(db: &Db, id: JobId, outcome: &AttemptOutcome, now: Timestamp) -> Result<()> {
    let sql = "SELECT lane, rule, concurrency IS NOT NULL, paused_on FROM jobs WHERE id = ?";
    first(db, sql, [id], |row| row.tuple())?.map_or(Ok(()), |slot| leave(db, id, slot, outcome, now))
}

/// A job's lane, its rule, whether that has a `concurrency`, and what it was paused on.
type QueueSlot = (Option<String>, String, bool, Option<String>);

fn leave(
    db: &Db,
    id: JobId,
    (lane, rule, is_pooled, was_paused_on): QueueSlot,
    outcome: &AttemptOutcome,
    now: Timestamp,
) -> Result<()> {
    match outcome {
        AttemptOutcome::Retry { due, why, counts } => {
            let sql = "UPDATE jobs SET state = 'ready', lease = NULL, paused_on = NULL, due = ?, error = ?,
             attempts = attempts - ?, failing_since = coalesce(failing_since, ?) WHERE id = ?";
            run(db, sql, params![millis(*due), why, !counts, counts.then_some(millis(now)), id])?;
        }
        AttemptOutcome::Paused { resource, why } => {
            let sql =
                "UPDATE jobs SET state = 'paused', lease = NULL, paused_on = ?, error = ?, attempts = attempts - 1,
             failing_since = NULL WHERE id = ?";
            run(db, sql, params![resource, why, id])?;
        }
        AttemptOutcome::Done(_) | AttemptOutcome::Dead { .. } => {
            close(db, id, outcome, now)?;
            lane.iter().try_for_each(|lane| queue::advance_lane(db, lane, now))?;
        }
    }
    if matches!(outcome, AttemptOutcome::Retry { .. } | AttemptOutcome::Paused { .. }) {
        lane.iter().try_for_each(|lane| turns::let_owner_pass(db, lane))?;
    }
    if is_pooled {
        queue::release_held(db, &rule)?;
    }
    let is_still_paused =
        |resource: &String| matches!(outcome, AttemptOutcome::Paused { resource: again, .. } if again == resource);
    was_paused_on.filter(|resource| !is_still_paused(resource)).map_or(Ok(()), |resource| queue::resume(db, &resource))
}

/// A wake that is to be tried again stays where it is, with one more failure to its name.
fn end_wake(db: &Db, id: JobId, outcome: &AttemptOutcome, now: Timestamp) -> Result<()> {
    match outcome {
        AttemptOutcome::Done(_) | AttemptOutcome::Dead { .. } => close(db, id, outcome, now),
        AttemptOutcome::Retry { why, .. } | AttemptOutcome::Paused { why, .. } => {
            run(db, "UPDATE jobs SET attempts = attempts + 1, error = ? WHERE id = ?", params![why, id])
        }
    }
}

pub fn close(db: &Db, id: JobId, outcome: &AttemptOutcome, now: Timestamp) -> Result<()> {
    let (state, output, error) = match outcome {
        AttemptOutcome::Dead { state, why } => (*state, None, Some(why)),
        AttemptOutcome::Done(output) => (State::Done, Some(output.to_string()), None),
        AttemptOutcome::Retry { .. } | AttemptOutcome::Paused { .. } => return Ok(()),
    };
    let sql = "UPDATE jobs SET state = ?, output = ?, error = ?, finished = ?, lease = NULL, paused_on = NULL
                              WHERE id = ? AND finished IS NULL";
    if changed(db, sql, params![state.name(), output, error, millis(now), id])? == 0 {
        return Ok(());
    }
    // Not by `RETURNING`, for which SQLite makes a table.
    let flow = first(db, "SELECT flow FROM jobs WHERE id = ?", [id], |row| row.get::<Option<String>>(0))?.flatten();
    let output = output.unwrap_or_default();
    super::prune::grow(db, output.len() as i64);
    flow.iter().try_for_each(|flow| super::flows::job_ended(db, flow, id, weight_of(output.as_bytes()), now))
}
