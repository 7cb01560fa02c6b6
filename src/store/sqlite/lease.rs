//! A job's time with a worker: claim, renew, finish. A write with a stale token changes nothing.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::Value;

use super::{all, events, facts, first, jobs, later, millis, queue, run, sessions, storm, time};
use crate::event::JobId;
use crate::event::action::Kind;
use crate::store::{Claimed, Completion, Cost, Ending, Job, LEASE, Lease, LeaseToken, Result, State, StoreError};

pub fn claim(db: &Connection, wanted: &[(Kind, usize)], now: Timestamp) -> Result<Claimed> {
    let mut claimed = Claimed { jobs: Vec::new(), next_due: None };
    for &(kind, slots) in wanted {
        let enough = claimed.jobs.len() + slots;
        while claimed.jobs.len() < enough {
            let sql = "SELECT id, due, rule, concurrency FROM jobs WHERE state = 'ready' AND kind = ? ORDER BY due, seq LIMIT 1";
            let next: Option<(JobId, i64, String, Option<u32>)> = first(db, sql, [kind.name()], |row| row.try_into())?;
            let Some((id, due, rule, concurrency)) = next else { break };
            if due > millis(now) {
                claimed.next_due = claimed.next_due.into_iter().chain([time(due)]).min();
                break;
            }
            if concurrency.map(|most| running(db, &rule).map(|running| running >= most)).transpose()? == Some(true) {
                run(db, "UPDATE jobs SET state = 'held' WHERE id = ?", [id])?;
            } else {
                claimed.jobs.extend(lease(db, id, 1, now)?);
            }
        }
    }
    Ok(claimed)
}

fn running(db: &Connection, rule: &str) -> Result<u32> {
    let sql = "SELECT count(*) FROM jobs WHERE state = 'running' AND rule = ? AND concurrency IS NOT NULL";
    Ok(first(db, sql, [rule], |row| row.get(0))?.unwrap_or(0))
}

fn lease(db: &Connection, id: JobId, more_attempts: u32, now: Timestamp) -> Result<Option<(Job, Lease)>> {
    let token: LeaseToken = rand::random();
    let sql = "UPDATE jobs SET state = 'running', attempts = attempts + ?, lease = ?, lease_until = ? WHERE id = ?";
    run(db, sql, params![more_attempts, token, later(now, LEASE), id])?;
    match jobs::find(db, id) {
        // One job that cannot be read must not stop the queue.
        Err(error @ StoreError::Unreadable(_)) => {
            end(db, id, &Ending::Dead { state: State::Failed, why: error.to_string() }, now).map(|()| None)
        }
        found => Ok(found?.map(|job| (job, Lease { job: id, token }))),
    }
}

pub fn renew(db: &Connection, held: &[(JobId, LeaseToken)], now: Timestamp) -> Result<Vec<JobId>> {
    let mut lost = Vec::new();
    for (id, token) in held {
        if run(db, "UPDATE jobs SET lease_until = ? WHERE id = ? AND lease = ?", params![later(now, LEASE), id, token])?
            == 0
        {
            lost.push(*id);
        }
    }
    Ok(lost)
}

pub fn take_abandoned(db: &Connection, deadline: Timestamp, now: Timestamp) -> Result<Vec<(Job, Lease)>> {
    let sql = "SELECT id FROM jobs WHERE state = 'running' AND lease_until < ?";
    let ids = all(db, sql, [millis(deadline)], |row| Ok(row.get(0)?))?;
    ids.into_iter().filter_map(|id| lease(db, id, 0, now).transpose()).collect()
}

pub fn checkpoint(db: &Connection, id: JobId, token: LeaseToken, progress: &Value) -> Result<bool> {
    let sql = "UPDATE jobs SET progress = json_patch(coalesce(progress, '{}'), ?) WHERE id = ? AND lease = ?";
    Ok(run(db, sql, params![progress.to_string(), id, token])? > 0)
}

pub fn finish(db: &Connection, id: JobId, token: LeaseToken, completion: &Completion) -> Result<bool> {
    if !super::exists(db, "SELECT 1 FROM jobs WHERE id = ? AND lease = ?", params![id, token])? {
        return Ok(false);
    }
    let now = completion.time;
    end(db, id, &completion.ending, now)?;
    account(db, id, completion)?;
    for (wake, ending) in &completion.wakes {
        end_wake(db, *wake, ending, now)?;
    }
    completion.exchange.iter().try_for_each(|exchange| sessions::write(db, exchange, now))?;
    completion.activity.iter().try_for_each(|activity| facts::count(db, activity, now))?;
    completion.follow_ups.iter().try_for_each(|job| queue::enqueue(db, job, now).map(drop))?;
    completion.events.iter().try_for_each(|event| events::accept(db, event).map(drop))?;
    Ok(true)
}

/// Keeps the latest setbacks, and counts what the job has cost.
fn account(db: &Connection, id: JobId, Completion { time: now, ending, cost, .. }: &Completion) -> Result<()> {
    if let Ending::Retry { why, counts: true, .. } | Ending::Dead { why, .. } = ending {
        let sql = "UPDATE jobs SET setbacks = json_insert(iif(json_array_length(setbacks) >= 10, json_remove(setbacks, '$[0]'), coalesce(setbacks, '[]')),
                                                          '$[#]', json_object('time', ?, 'why', ?)) WHERE id = ?";
        run(db, sql, params![now.to_string(), why, id])?;
    }
    let Some(Cost { rule, event, tokens, has_failed }) = cost else { return Ok(()) };
    facts::add(db, *now, rule, "errors", i64::from(*has_failed))?;
    tokens.iter().try_for_each(|tokens| {
        facts::add(db, *now, rule, "runs", i64::from(!has_failed))?;
        facts::add(db, *now, rule, "tokens", *tokens)?;
        storm::report_tokens(db, rule, *event, *tokens)
    })
}

/// Writes the ending of a job that was at the head of its lane, and lets those behind it move up.
pub fn end(db: &Connection, id: JobId, ending: &Ending, now: Timestamp) -> Result<()> {
    let sql = "SELECT lane, rule, concurrency IS NOT NULL, paused_on FROM jobs WHERE id = ?";
    let row: Option<(Option<String>, String, bool, Option<String>)> = first(db, sql, [id], |row| row.try_into())?;
    let Some((lane, rule, is_pooled, was_paused_on)) = row else { return Ok(()) };
    match ending {
        Ending::Retry { due, why, counts } => run(
            db,
            "UPDATE jobs SET state = 'ready', lease = NULL, paused_on = NULL, due = ?1, error = ?2, attempts = attempts - NOT ?3,
                             failing_since = coalesce(failing_since, iif(?3, ?4, NULL)) WHERE id = ?5",
            params![millis(*due), why, counts, millis(now), id],
        )?,
        Ending::Paused { resource, why } => run(
            db,
            "UPDATE jobs SET state = 'paused', lease = NULL, paused_on = ?, error = ?, attempts = attempts - 1, failing_since = NULL
             WHERE id = ?",
            params![resource, why, id],
        )?,
        Ending::Done(_) | Ending::Dead { .. } => {
            close(db, id, ending, now)?;
            lane.iter().try_for_each(|lane| queue::advance_lane(db, lane))?;
            1
        }
    };
    if matches!(ending, Ending::Retry { .. } | Ending::Paused { .. }) {
        lane.iter().try_for_each(|lane| queue::let_owner_pass(db, lane))?;
    }
    if is_pooled {
        queue::release_held(db, &rule)?;
    }
    let is_still_paused =
        |resource: &String| matches!(ending, Ending::Paused { resource: again, .. } if again == resource);
    was_paused_on.filter(|resource| !is_still_paused(resource)).map_or(Ok(()), |resource| queue::resume(db, &resource))
}

/// A wake that is to be tried again stays where it is, with one more failure to its name.
fn end_wake(db: &Connection, id: JobId, ending: &Ending, now: Timestamp) -> Result<()> {
    match ending {
        Ending::Done(_) | Ending::Dead { .. } => close(db, id, ending, now),
        Ending::Retry { why, .. } | Ending::Paused { why, .. } => {
            run(db, "UPDATE jobs SET attempts = attempts + 1, error = ? WHERE id = ?", params![why, id]).map(drop)
        }
    }
}

pub fn close(db: &Connection, id: JobId, ending: &Ending, now: Timestamp) -> Result<()> {
    let (state, output, error) = match ending {
        Ending::Dead { state, why } => (*state, None, Some(why)),
        Ending::Done(output) => (State::Done, Some(output.to_string()), None),
        Ending::Retry { .. } | Ending::Paused { .. } => return Ok(()),
    };
    let sql = "UPDATE jobs SET state = ?, output = ?, error = ?, finished = ?, lease = NULL, paused_on = NULL WHERE id = ? AND finished IS NULL";
    run(db, sql, params![state.name(), output, error, millis(now), id]).map(drop)
}
