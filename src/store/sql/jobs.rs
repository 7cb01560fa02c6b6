//! Reading jobs, and what an operator may do to one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Db, Row, all, exists, lease, millis, params, queue, run, time, turns, value};
use crate::event::{Action, EventId, JobId};
use crate::store::extent::{Extent, WHOLE_BYTES, shortened};
use crate::store::{AttemptOutcome, Change, Job, JobFilter, JobSpec, JobVerb, RETRIED_BY_HAND, Result, State};

/// A statement that selects what [`read`] wants.
macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, attempts, created, due, failing_since, expires, finished, progress, output, error, spec, setbacks, seq, lane, rule, party, lease FROM jobs ",
            $rest
        )
    };
}
pub(super) use select_jobs;

/// The output, the error and the action.
const TEXT_COLUMNS: [usize; 3] = [9, 10, SPEC_COLUMN];
pub const SPEC_COLUMN: usize = 11;
pub const SEQ_COLUMN: usize = 13;
pub const LANE_COLUMN: usize = 14;
pub const PARTY_COLUMN: usize = 16;
pub const LEASE_COLUMN: usize = 17;
const PAGE: usize = 5000;

pub fn read(row: &Row) -> Result<Job> {
    read_to(Extent::Whole, row)
}

pub fn read_to(extent: Extent, row: &Row) -> Result<Job> {
    let is_cut = |column| extent == Extent::Brief && row.get::<&str>(column).is_ok_and(|text| text.len() > WHOLE_BYTES);
    let moment = |column| row.get::<Option<i64>>(column).map(|millis| millis.map(time));
    // Damage to these must not hide the job.
    let json = |column| {
        let value = row.get(column).ok().and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default();
        if is_cut(column) { shortened(value) } else { value }
    };
    let brief_spec = is_cut(SPEC_COLUMN).then(|| json(SPEC_COLUMN).to_string());
    let state = match row.get(1)? {
        "running" => State::Running,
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
        progress: json(8),
        output: json(9),
        error: row.get(10)?,
        failures: json(12).as_array().cloned().unwrap_or_default(),
        spec: JobSpec::read(brief_spec.as_deref().unwrap_or(row.get(SPEC_COLUMN)?), row.get(15)?),
        is_cut: is_cut(9) || brief_spec.is_some(),
    })
}

pub fn scripts_of(db: &Db, event: EventId) -> Result<Vec<Job>> {
    all(db, select_jobs!("WHERE event = ? AND action = 'js' ORDER BY seq"), [event], read)
}

pub fn find(db: &Db, id: JobId) -> Result<Option<Job>> {
    find_to(Extent::Whole, db, id)
}

pub fn find_to(extent: Extent, db: &Db, id: JobId) -> Result<Option<Job>> {
    Ok(all(db, select_jobs!("WHERE id = ?"), [id], |row| read_to(extent, row))?.pop())
}

pub fn list(db: &Db, filter: &JobFilter) -> Result<Vec<Job>> {
    let stored =
        |state: &State| if *state == State::Queued { vec!["behind", "held", "ready"] } else { vec![state.name()] };
    let states: BTreeSet<_> = filter.states.iter().flat_map(stored).collect();
    // Pending and dead jobs are few among the finished, and have an index that holds only them.
    let are_open = !states.contains("done") && !states.contains("cancelled");
    let of_state = match Vec::from_iter(states).join("', '") {
        none if none.is_empty() => "TRUE".to_owned(),
        list if are_open => format!(
            "seq IN (SELECT seq FROM jobs WHERE state != 'done' AND state != 'cancelled' AND state IN ('{list}'))"
        ),
        list => format!("state IN ('{list}')"),
    };
    let sql = format!(
        "{} WHERE {of_state} AND seq < ?1 AND (rule = ?2 OR ?2 IS NULL) AND created >= ?3 AND created <= ?4 ORDER BY seq DESC LIMIT ?5",
        select_jobs!("")
    );
    let (since, until) = (filter.since.map_or(i64::MIN, millis), filter.until.map_or(i64::MAX, millis));
    let text = filter.text.as_ref().map(|text| text.to_lowercase());
    let limit = filter.limit.map_or(usize::MAX, |limit| limit as usize);
    let page = if text.is_some() || filter.path.is_some() { PAGE } else { limit.min(PAGE) };
    let wanted = |row: &Row| {
        let holds = |text: &String| {
            let mut stored = TEXT_COLUMNS.into_iter().filter_map(|column| row.get::<&str>(column).ok());
            stored.any(|stored| stored.to_lowercase().contains(text))
        };
        let job = text.as_ref().is_none_or(holds).then(|| read_to(filter.extent, row)).transpose()?;
        let origins_fit = |job: &Job| {
            filter
                .path
                .as_ref()
                .is_none_or(|path| job.spec.lineage.provenance.origins.iter().any(|origin| **origin == **path))
        };
        Ok((row.get::<i64>(SEQ_COLUMN)?, job.filter(origins_fit)))
    };
    let seq_of = |id| value(db, "SELECT seq FROM jobs WHERE id = ?", [id]);
    let (mut found, mut before) = (Vec::new(), filter.before.map_or(Ok(Some(i64::MAX)), seq_of)?);
    while let Some(seq) = before.filter(|_| found.len() < limit) {
        let rows = all(db, &sql, params![seq, filter.rule, since, until, page as i64], wanted)?;
        before = rows.last().filter(|_| rows.len() == page).map(|(seq, _)| *seq);
        found.extend(rows.into_iter().filter_map(|(_, job)| job));
    }
    found.truncate(limit);
    Ok(found)
}

/// Oldest first.
pub fn dead(db: &Db, rule: Option<&str>) -> Result<Vec<JobId>> {
    let sql = "SELECT id FROM jobs WHERE state != 'done' AND state != 'cancelled' AND state IN ('failed', 'expired', 'unknown')
               AND (rule = ?1 OR ?1 IS NULL) ORDER BY seq";
    all(db, sql, params![rule], |row| row.get(0))
}

pub fn change(db: &Db, verb: JobVerb, id: JobId, now: Timestamp) -> Result<Change> {
    match verb {
        JobVerb::Retry => retry(db, id, now),
        JobVerb::Cancel => cancel(db, id, now),
    }
}

pub fn retry(db: &Db, id: JobId, now: Timestamp) -> Result<Change> {
    let Some(job) = find(db, id)? else { return Ok(Change::NoSuchJob) };
    match job.state {
        State::Running | State::Done | State::Waiting => return Ok(Change::NotWhile(job.state)),
        State::Queued | State::Paused => {
            let sql = "UPDATE jobs SET due = ?, progress = ?, state = CASE state WHEN 'paused' THEN 'ready' ELSE state END WHERE id = ?";
            let progress = lease::patched(job.progress, &serde_json::json!({ RETRIED_BY_HAND: true }));
            run(db, sql, params![millis(now.min(job.due)), progress, id])?;
        }
        State::Failed | State::Expired | State::Unknown | State::Cancelled => {
            if let Some(step) = &job.spec.step
                && !super::flows::job_retried(db, &step.flow, id, now)?
            {
                return Ok(Change::FlowHasMovedOn);
            }
            // Its claims have passed to its fallback.
            if job.progress.get(crate::store::FALLBACK_IS_QUEUED).is_none_or(Value::is_null) {
                super::keys::reclaim(db, &job.spec.claims)?;
            }
            let (_, state) = queue::place(db, &job.spec)?;
            let sql = "UPDATE jobs SET state = ?, due = ?, attempts = 0, failing_since = NULL, expires = NULL, finished = NULL,
                       progress = ? WHERE id = ?";
            let forgotten =
                serde_json::json!({ crate::store::UNSAFE_TO_REPEAT: null, "timeouts": null, RETRIED_BY_HAND: true });
            run(db, sql, params![state, millis(now), lease::patched(job.progress, &forgotten), id])?;
            if let Action::Wake(wake) = &job.spec.action {
                turns::ask_for_turn(db, wake, now)?;
            }
        }
    }
    Ok(Change::Made)
}

/// Cancelling a dead job says that it has been seen, so that it may be pruned.
pub fn cancel(db: &Db, id: JobId, now: Timestamp) -> Result<Change> {
    let Some(job) = find(db, id)? else { return Ok(Change::NoSuchJob) };
    let why = match job.state {
        State::Running => "cancelled by the operator while it ran, so it may have gone through".into(),
        _ => job.error.unwrap_or_else(|| "cancelled by the operator".into()),
    };
    let outcome = AttemptOutcome::Dead { state: State::Cancelled, why };
    match job.state {
        State::Done | State::Cancelled => return Ok(Change::NotWhile(job.state)),
        State::Failed | State::Expired | State::Unknown => {
            run(db, "UPDATE jobs SET state = 'cancelled' WHERE id = ?", [id])?;
            job.spec.step.iter().try_for_each(|step| super::flows::job_dismissed(db, &step.flow, id, now))?
        }
        _ if exists(db, "SELECT 1 FROM jobs WHERE id = ? AND state IN ('behind', 'waiting')", [id])? => {
            lease::close(db, id, &outcome, now)?
        }
        _ => lease::end(db, id, &outcome, now)?,
    }
    // It will never report, and its estimate would hold its rule's limit for the whole period.
    if job.finished.is_none() && matches!(job.spec.action, Action::Agent(_)) {
        super::limits::report_usage(
            db,
            job.spec.rule_key(),
            job.spec.event,
            serde_json::from_value(job.progress).unwrap_or_default(),
        )?;
    }
    Ok(Change::Made)
}

pub fn set_progress(db: &Db, id: JobId, progress: &Value) -> Result<()> {
    run(db, "UPDATE jobs SET progress = ? WHERE id = ?", params![progress.to_string(), id])
}

pub fn busy(db: &Db, event: EventId, rule: Option<&str>) -> Result<u32> {
    let sql = "SELECT count(*) FROM jobs WHERE event = ?1 AND (rule = ?2 OR ?2 IS NULL) AND action != 'heartbeat'
               AND state IN ('behind', 'held', 'ready', 'running')";
    Ok(value(db, sql, params![event, rule])?.unwrap_or(0))
}

pub fn backlog(db: &Db) -> Result<std::collections::BTreeMap<String, u32>> {
    let sql = "SELECT CASE WHEN state IN ('behind', 'held', 'ready') THEN 'queued' ELSE state END AS shown, count(*) FROM jobs
               WHERE state != 'done' AND state != 'cancelled' GROUP BY shown";
    Ok(all(db, sql, params![], |row| row.tuple::<(String, u32)>())?.into_iter().collect())
}
