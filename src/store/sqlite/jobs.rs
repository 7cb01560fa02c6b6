//! Reading jobs, and what an operator may do to one.

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde_json::Value;

use super::{all, exists, lease, millis, queue, run, time};
use crate::event::{Action, EventId, JobId};
use crate::store::{Change, Ending, Job, JobFilter, Result, State};

/// A statement that selects what [`read`] wants.
macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, attempts, created, due, failing_since, expires, finished, progress, output, error, spec, setbacks FROM jobs ",
            $rest
        )
    };
}
pub(super) use select_jobs;

pub fn read(row: &Row) -> Result<Job> {
    let moment = |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<i64>>(column)?.map(time));
    let json = |column| -> Result<Value> {
        Ok(row.get::<_, Option<String>>(column)?.map_or(Ok(Value::Null), |text| serde_json::from_str(&text))?)
    };
    let state = match row.get::<_, String>(1)?.as_str() {
        "behind" | "held" | "ready" => State::Queued,
        other => serde_json::from_value(other.into())?,
    };
    Ok(Job {
        id: row.get(0)?,
        state,
        attempts: row.get(2)?,
        created: time(row.get(3)?),
        due: time(row.get(4)?),
        failing_since: moment(5)?,
        expires: moment(6)?,
        finished: moment(7)?,
        progress: json(8)?,
        output: json(9)?,
        error: row.get(10)?,
        setbacks: json(12)?.as_array().cloned().unwrap_or_default(),
        spec: serde_json::from_str(&row.get::<_, String>(11)?)?,
    })
}

pub fn find(db: &Connection, id: JobId) -> Result<Option<Job>> {
    Ok(all(db, select_jobs!("WHERE id = ?"), [id], read)?.pop())
}

pub fn list(db: &Connection, filter: &JobFilter) -> Result<Vec<Job>> {
    let stored =
        |state: &State| if *state == State::Queued { vec!["behind", "held", "ready"] } else { vec![state.name()] };
    let states = Value::from_iter(filter.states.iter().flat_map(stored)).to_string();
    // Pending and dead jobs are few among the finished, and have an index that holds only them.
    let are_open =
        !filter.states.is_empty() && filter.states.iter().all(|state| !matches!(state, State::Done | State::Cancelled));
    let sql = format!(
        "{} WHERE {} AND (?2 IS NULL OR rule = ?2) AND created >= ?4 AND created <= ?5
         AND (?6 IS NULL OR EXISTS (SELECT 1 FROM json_each(spec, '$.lineage.provenance.origins') WHERE value = ?6))
         AND (?7 IS NULL OR instr(lower(spec || coalesce(error, '') || coalesce(output, '')), lower(?7))) ORDER BY seq DESC LIMIT ?3",
        select_jobs!(""),
        if are_open {
            "seq IN (SELECT seq FROM jobs WHERE state != 'done' AND state != 'cancelled' AND state IN (SELECT value FROM json_each(?1)))"
        } else {
            "(?1 = '[]' OR state IN (SELECT value FROM json_each(?1)))"
        }
    );
    let (since, until) = (filter.since.map_or(i64::MIN, millis), filter.until.map_or(i64::MAX, millis));
    all(
        db,
        &sql,
        params![states, filter.rule, filter.limit.map_or(-1, i64::from), since, until, filter.path, filter.text],
        read,
    )
}

pub fn retry(db: &Connection, id: JobId, now: Timestamp) -> Result<Change> {
    let Some(job) = find(db, id)? else { return Ok(Change::NoSuchJob) };
    match job.state {
        State::Running | State::Done | State::Waiting => return Ok(Change::NotWhile(job.state)),
        State::Queued | State::Paused => {
            let sql = "UPDATE jobs SET due = min(due, ?), state = iif(state = 'paused', 'ready', state) WHERE id = ?";
            run(db, sql, params![millis(now), id])?;
        }
        State::Failed | State::Expired | State::Unknown | State::Cancelled => {
            let (_, state) = queue::place(db, &job.spec.action, None)?;
            let sql = "UPDATE jobs SET state = ?, due = ?, attempts = 0, failing_since = NULL, expires = NULL, finished = NULL,
                       progress = json_remove(progress, '$.unsafeToRepeat', '$.timeouts') WHERE id = ?";
            run(db, sql, params![state, millis(now), id])?;
            if let Action::Wake(wake) = &job.spec.action {
                queue::ask_for_turn(db, wake, now)?;
            }
        }
    }
    Ok(Change::Made)
}

/// Cancelling a dead job says that it has been seen, so that it may be pruned.
pub fn cancel(db: &Connection, id: JobId, now: Timestamp) -> Result<Change> {
    let Some(job) = find(db, id)? else { return Ok(Change::NoSuchJob) };
    let ending =
        Ending::Dead { state: State::Cancelled, why: job.error.unwrap_or_else(|| "cancelled by the operator".into()) };
    match job.state {
        State::Done | State::Cancelled => return Ok(Change::NotWhile(job.state)),
        State::Failed | State::Expired | State::Unknown => {
            run(db, "UPDATE jobs SET state = 'cancelled' WHERE id = ?", [id]).map(drop)?
        }
        _ if exists(db, "SELECT 1 FROM jobs WHERE id = ? AND state IN ('behind', 'waiting')", [id])? => {
            lease::close(db, id, &ending, now)?
        }
        _ => lease::end(db, id, &ending, now)?,
    }
    Ok(Change::Made)
}

pub fn busy(db: &Connection, event: EventId, rule: Option<&str>) -> Result<u32> {
    let sql = "SELECT count(*) FROM jobs WHERE event = ?1 AND (?2 IS NULL OR rule = ?2) AND action != 'heartbeat'
               AND state IN ('behind', 'held', 'ready', 'running')";
    Ok(super::first(db, sql, params![event, rule], |row| row.get(0))?.unwrap_or(0))
}

pub fn backlog(db: &Connection) -> Result<std::collections::BTreeMap<String, u32>> {
    let sql = "SELECT iif(state IN ('behind', 'held', 'ready'), 'queued', state) AS shown, count(*) FROM jobs
               WHERE state != 'done' AND state != 'cancelled' GROUP BY shown";
    Ok(all(db, sql, [], |row| Ok(<(String, u32)>::try_from(row)?))?.into_iter().collect())
}

pub fn stop_session(db: &Connection, session: &str, now: Timestamp) -> Result<Vec<JobId>> {
    // A command that waits there is no turn. Newest first, so that none becomes the head on the way.
    let sql = "SELECT id FROM jobs WHERE lane = ? AND finished IS NULL
               AND (state = 'running' OR action = 'chat' AND coalesce(spec ->> '$.action.chat.text[0]', '') NOT LIKE '/%') ORDER BY seq DESC";
    let ids: Vec<JobId> = all(db, sql, [session], |row| Ok(row.get(0)?))?;
    ids.iter().try_for_each(|id| cancel(db, *id, now).map(drop))?;
    Ok(ids)
}
