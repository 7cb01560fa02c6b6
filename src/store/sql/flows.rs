//! Starting, reading and ending flows, and what the owner may do to one.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::first_due_by;
use super::{Db, Row, all, bounded, exists, first, jobs, keys, millis, params, prune, run, signals, time, value};
use crate::event::action::offered;
use crate::event::flow::{Awaited, FlowState, SingletonMode};
use crate::event::{EventId, JobId};
use crate::store::{Answer, DueFlow, Extent, Flow, FlowChange, FlowDetail, FlowFilter, NewFlow, Result};

const COLUMNS: &str =
    "seq, id, event, version, listeners, rule, state, created, due, finished, error, inbox, progress, spec, weight";
/// What a flow is counted as, besides its spec: its row, its progress and its links.
pub const FLOW_BYTES: i64 = 3 * prune::ROW_BYTES;
pub const SKIPPED: &str = "a flow with its `singleton` key is under way";

fn read(row: &Row) -> Result<Flow> {
    let (seq, id, event, version, listeners) = row.tuple()?;
    let moment = |column| row.get::<Option<i64>>(column).map(|millis| millis.map(time));
    Ok(Flow {
        seq,
        id,
        event,
        version,
        listeners,
        rule: row.get::<&str>(5)?.into(),
        state: serde_json::from_value(row.get::<&str>(6)?.into())?,
        created: time(row.get(7)?),
        due: moment(8)?,
        finished: moment(9)?,
        error: row.get(10)?,
        inbox: serde_json::from_str(row.get::<Option<&str>>(11)?.unwrap_or("null"))?,
        progress: serde_json::from_str(row.get(12)?)?,
        spec: serde_json::from_str(row.get(13)?)?,
        weight: row.get::<i64>(14)? as usize,
    })
}

pub fn find(db: &Db, id: &str) -> Result<Option<Flow>> {
    first(db, &format!("SELECT {COLUMNS} FROM flows WHERE id = ?"), [id], read)
}

pub fn detail(db: &Db, flow: Flow, extent: Extent) -> Result<FlowDetail> {
    let jobs = flow.progress.steps.iter().filter_map(|step| jobs::find_to(extent, db, step.job?).transpose());
    let jobs = jobs.collect::<Result<_>>()?;
    Ok(FlowDetail { flow, jobs })
}

pub fn list(db: &Db, FlowFilter { states, rule, before, limit }: &FlowFilter) -> Result<Vec<Flow>> {
    let names = Vec::from_iter(states.iter().map(<&str>::from)).join("', '");
    let of_state = if states.is_empty() { "TRUE".into() } else { format!("state IN ('{names}')") };
    let sql = format!(
        "SELECT {COLUMNS} FROM flows WHERE {of_state} AND (rule = ?1 OR ?1 IS NULL) AND seq < ?2 ORDER BY seq DESC LIMIT ?3"
    );
    let rows = all(db, &sql, params![rule, before.unwrap_or(i64::MAX), limit.map_or(i64::MAX, i64::from)], |row| {
        Ok(read(row))
    })?;
    // One that is damaged has been reported, and must not hide the others.
    Ok(rows.into_iter().flatten().collect())
}

/// The flows that an event has started, resumed or ended, each with that word, and whether there are more than `most`.
/// Then it takes the dead first, and next the unfinished.
pub fn of_event(db: &Db, event: EventId, most: usize, extent: Extent) -> Result<(Vec<(String, FlowDetail)>, bool)> {
    let links = |sql| all(db, sql, params![event, most as i64 + 1], |row| row.tuple::<(String, String)>());
    let mut linked = links("SELECT DISTINCT role, flow FROM flow_events WHERE event = ? LIMIT ?")?;
    let has_more = linked.len() > most;
    if has_more {
        linked = links(
            "SELECT role, id FROM (SELECT DISTINCT role, flow FROM flow_events WHERE event = ?) AS links JOIN flows ON id = flow
             ORDER BY CASE state WHEN 'dead' THEN 0 WHEN 'cancelled' THEN 2 WHEN 'done' THEN 3 ELSE 1 END, seq LIMIT ?",
        )?;
    }
    let mut found = Vec::new();
    for (role, id) in linked.into_iter().take(most) {
        found.extend(find(db, &id)?.map(|flow| detail(db, flow, extent)).transpose()?.map(|detail| (role, detail)));
    }
    Ok((found, has_more))
}

fn read_due(row: &Row) -> Result<DueFlow> {
    Ok(DueFlow { id: row.get(0)?, due: time(row.get(1)?), weight: row.get::<i64>(2)? as usize, event: row.get(3)? })
}

pub fn next(db: &Db) -> Result<Option<DueFlow>> {
    first(
        db,
        "SELECT id, due, weight, event FROM flows WHERE due IS NOT NULL ORDER BY due, seq LIMIT 1",
        params![],
        read_due,
    )
}

pub fn due(db: &Db, rule: &str, most: u32, now: Timestamp) -> Result<Vec<DueFlow>> {
    let sql = "SELECT id, due, weight, event FROM flows INDEXED BY flows_due_by_rule WHERE rule = ? AND due <= ? ORDER BY due, seq LIMIT ?";
    all(db, sql, params![rule, millis(now), most], read_due)
}

pub fn times(db: &Db) -> Result<Vec<(String, Timestamp)>> {
    super::times(db, first_due_by!("rule", "flows INDEXED BY flows_due_by_rule", "due IS NOT NULL"))
}

pub fn counts(db: &Db) -> Result<BTreeMap<String, u32>> {
    let sql = "SELECT state, count(*) FROM flows WHERE state != 'done' AND state != 'cancelled' GROUP BY state";
    Ok(all(db, sql, params![], |row| row.tuple::<(String, u32)>())?.into_iter().collect())
}

pub fn link(db: &Db, flow: &str, event: EventId, item: Option<usize>, role: &str) -> Result<()> {
    let sql = "INSERT INTO flow_events VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
    run(db, sql, params![flow, event, item.map_or(-1, |index| index as i64), role])
}

fn holder_of(db: &Db, singleton: &str) -> Result<Option<String>> {
    value(db, "SELECT id FROM flows WHERE singleton = ? AND finished IS NULL", [singleton])
}

/// Whether a flow with its `singleton` key is under way, and stays. `cancels` are the signals that are about to be sent.
pub fn is_skipped(db: &Db, NewFlow { spec, start, .. }: &NewFlow, cancels: &HashSet<(EventId, &str)>) -> Result<bool> {
    let (Some((key, SingletonMode::Skip)), Some(latest)) = (&start.singleton, spec.frames.last()) else {
        return Ok(false);
    };
    let Some(holder) = holder_of(db, &bounded(key.clone()))? else { return Ok(false) };
    let sql = "SELECT key FROM cancel_keys JOIN flows ON id = flow WHERE flow = ? AND event != ?";
    let ends = all(db, sql, params![holder, latest.event], |row| row.get::<String>(0))?;
    Ok(!ends.iter().any(|key| cancels.contains(&(latest.event, key.as_str()))))
}

/// It replaces a flow that has its `singleton` key.
pub fn start(db: &Db, NewFlow { id, rule, spec, start, weight }: &NewFlow, now: Timestamp) -> Result<()> {
    let Some(latest) = spec.frames.last() else { return Ok(()) };
    let singleton = start.singleton.as_ref().map(|(key, _)| bounded(key.clone()));
    if let Some(holder) = singleton.as_ref().map(|key| holder_of(db, key)).transpose()?.flatten() {
        cancel(db, &holder, &format!("the flow {id} has replaced it"), Some(latest.event), now)?;
    }
    let (stored, progress) = (serde_json::to_string(spec)?, serde_json::to_string(&start.progress)?);
    prune::grow(db, stored.len() as i64 + FLOW_BYTES);
    let sql = "INSERT INTO flows (id, rule, event, state, created, due, singleton, listeners, progress, spec, weight)
               VALUES (?1, ?2, ?3, 'running', ?4, ?4, ?5, ?6, ?8, ?7, ?9)";
    run(
        db,
        sql,
        params![id, &**rule, latest.event, millis(now), singleton, start.listeners, stored, progress, *weight as i64],
    )?;
    spec.frames.iter().try_for_each(|frame| link(db, id, frame.event, None, "started"))?;
    signals::set_cancel_keys(db, id, &start.cancel_keys, now)
}

/// Ends a flow that is live or dead. A program or a call that is under way runs to its end; a model's turn does not.
pub fn cancel(db: &Db, id: &str, why: &str, by: Option<EventId>, now: Timestamp) -> Result<()> {
    // A write, so that no turn on another connection can give it a new job meanwhile.
    let sql = "UPDATE flows SET version = version + 1 WHERE id = ? RETURNING job";
    let job = all(db, sql, [id], |row| row.get::<Option<JobId>>(0))?.pop().flatten();
    let sql = "UPDATE flows SET state = 'cancelled', error = ?, finished = coalesce(finished, ?),
               due = NULL, job = NULL, signal = NULL WHERE id = ?";
    run(db, sql, params![why, millis(now), id])?;
    run(db, "DELETE FROM cancel_keys WHERE flow = ?", [id])?;
    release_estimate(db, id)?;
    by.iter().try_for_each(|event| link(db, id, *event, None, "ended"))?;
    job.iter().try_for_each(|job| drop_job(db, *job, now))
}

/// A flow that ends before its run would otherwise hold its rule's limit of tokens for the whole period.
pub fn release_estimate(db: &Db, id: &str) -> Result<()> {
    let own = first(db, "SELECT rule, event FROM flows WHERE id = ?", [id], |row| row.tuple::<(String, EventId)>())?;
    own.iter().try_for_each(|(rule, event)| super::limits::report_usage(db, rule, Some(*event), Default::default()))
}

/// Cancels a job that no flow waits for any more.
pub fn drop_job(db: &Db, job: JobId, now: Timestamp) -> Result<()> {
    let sql = "SELECT 1 FROM jobs WHERE id = ? AND state != 'done' AND (state != 'running' OR action = 'agent')";
    if exists(db, sql, [job])? { jobs::cancel(db, job, now).map(drop) } else { Ok(()) }
}

/// A job that was left to end its attempt gets no other.
pub fn drop_if_left(db: &Db, job: JobId, now: Timestamp) -> Result<()> {
    let sql =
        "SELECT 1 FROM jobs JOIN flows ON flows.id = jobs.flow WHERE jobs.id = ?1 AND flows.job IS DISTINCT FROM ?1";
    if exists(db, sql, [job])? { drop_job(db, job, now) } else { Ok(()) }
}

pub fn is_at_job(db: &Db, flow: &str, job: JobId) -> Result<bool> {
    exists(db, "SELECT 1 FROM flows WHERE id = ? AND job = ? AND finished IS NULL", params![flow, job])
}

/// Gives a flow its turn when its job has ended with a result of this weight.
pub fn job_ended(db: &Db, flow: &str, job: JobId, weight: usize, now: Timestamp) -> Result<()> {
    let sql = "UPDATE flows SET due = ?, version = version + 1, weight = weight + ? WHERE id = ? AND job = ? AND finished IS NULL";
    run(db, sql, params![millis(now), weight as i64, flow, job])
}

/// Whether the job may be retried: its flow, which this revives, must still be at it.
pub fn job_retried(db: &Db, id: &str, job: JobId, now: Timestamp) -> Result<bool> {
    if !exists(db, "SELECT 1 FROM flows WHERE id = ? AND job = ?", params![id, job])? {
        return Ok(false);
    }
    find(db, id)?.filter(|flow| flow.state == FlowState::Dead).map_or(Ok(true), |flow| revive(db, &flow, now))
}

/// A dead flow goes with its job.
pub fn job_dismissed(db: &Db, id: &str, job: JobId, now: Timestamp) -> Result<()> {
    let sql = "SELECT 1 FROM flows WHERE id = ? AND job = ? AND state = 'dead'";
    if exists(db, sql, params![id, job])? { cancel(db, id, "its dead job was cancelled", None, now) } else { Ok(()) }
}

/// False if another flow has its `singleton` key by now.
fn revive(db: &Db, flow: &Flow, now: Timestamp) -> Result<bool> {
    let key = first(db, "SELECT singleton FROM flows WHERE id = ?", [&flow.id], |row| row.get::<Option<String>>(0))?;
    if key.flatten().map(|key| holder_of(db, &key)).transpose()?.flatten().is_some() {
        return Ok(false);
    }
    keys::reclaim(db, &flow.spec.claims)?;
    let sql = "UPDATE flows SET state = 'running', version = version + 1, error = NULL, finished = NULL, due = ? WHERE id = ?";
    run(db, sql, params![millis(now), flow.id]).map(|()| true)
}

pub fn review(db: &Db, rule: &str, listeners: &str, now: Timestamp) -> Result<()> {
    let sql = "UPDATE flows SET due = ?1, version = version + 1 WHERE state != 'done' AND state != 'cancelled'
               AND rule = ?2 AND (listeners < ?3 OR listeners > ?3) AND finished IS NULL";
    run(db, sql, params![millis(now), rule, listeners])
}

/// Finds the flow, or says that there is none.
fn change(db: &Db, id: &str, work: impl FnOnce(Flow) -> Result<FlowChange>) -> Result<FlowChange> {
    find(db, id)?.map_or_else(|| Ok(Err(format!("there is no flow {id}"))), work)
}

fn refused(flow: &Flow) -> Result<FlowChange> {
    Ok(Err(format!("the flow {} is {}", flow.id, <&str>::from(flow.state))))
}

pub fn cancel_by_hand(db: &Db, id: &str, now: Timestamp) -> Result<FlowChange> {
    let sql = "SELECT state FROM flows WHERE id = ?";
    match value::<String, 1>(db, sql, [id])?.as_deref() {
        None => Ok(Err(format!("there is no flow {id}"))),
        Some(state @ ("done" | "cancelled")) => Ok(Err(format!("the flow {id} is {state}"))),
        Some(_) => cancel(db, id, "cancelled by the operator", None, now).map(|()| Ok("cancelled".into())),
    }
}

pub fn retry(db: &Db, id: &str, now: Timestamp) -> Result<FlowChange> {
    change(db, id, |mut flow| {
        if flow.state != FlowState::Dead {
            return refused(&flow);
        }
        if !revive(db, &flow, now)? {
            return Ok(Err("another flow has its `singleton` key by now".into()));
        }
        if let Some(mut failed) = flow.progress.steps.pop_if(|step| step.error.is_some() && step.awaits.is_some()) {
            run(db, "UPDATE flows SET job = NULL, inbox = NULL WHERE id = ?", [id])?;
            failed.job.iter().try_for_each(|job| drop_job(db, *job, now))?;
            if failed.rounds > 1 {
                (failed.rounds, failed.awaits, failed.job) =
                    (failed.rounds - 1, Some(Awaited::Repeat { until: now }), None);
                flow.progress.steps.push(failed);
            }
        }
        run(db, "UPDATE flows SET progress = ? WHERE id = ?", params![serde_json::to_string(&flow.progress)?, id])?;
        Ok(Ok("goes on".into()))
    })
}

pub fn answer(db: &Db, id: &str, answer: &Answer, now: Timestamp) -> Result<FlowChange> {
    change(db, id, |flow| {
        let open = flow.progress.steps.last().and_then(|step| step.awaits.as_ref()).filter(|_| flow.state.is_live());
        let closed = || {
            Ok(Err(match flow.state {
                FlowState::Cancelled => format!("the flow {id} was cancelled, so its question needs no answer"),
                _ => format!("the flow {id} has no open question: it was answered, or its time ran out"),
            }))
        };
        let Some(Awaited::Answer { choices, until }) = open.filter(|_| flow.inbox.is_null()) else { return closed() };
        let offered = offered(choices);
        let position = match answer {
            _ if now > *until => return closed(),
            Answer::Button(question, _) if *question != flow.progress.questions => {
                return Ok(Err("that question is closed: it was answered, or its time ran out".into()));
            }
            Answer::Button(_, position) => Some(*position),
            Answer::Text(text) => offered.iter().position(|choice| choice.to_lowercase() == text.trim().to_lowercase()),
        };
        let Some(choice) = position.and_then(|position| offered.get(position)) else {
            return Ok(Err(format!("the choices are: {}", offered.join(", "))));
        };
        let result = if choices.is_empty() { Value::from(*choice == "yes") } else { Value::from(*choice) };
        deliver(db, id, &json!({ "value": result }), now).map(|()| Ok((*choice).to_owned()))
    })
}

/// Gives a flow the store's word on its step's change to the memory.
pub fn deliver_memory(db: &Db, id: &str, outcome: &crate::store::MemoryOutcome, now: Timestamp) -> Result<()> {
    let inbox = outcome.as_ref().map_or_else(|error| json!({ "error": error }), |value| json!({ "value": value }));
    deliver(db, id, &inbox, now)
}

/// Gives a flow what its present step waits for.
pub fn deliver(db: &Db, id: &str, inbox: &Value, now: Timestamp) -> Result<()> {
    let sql = "UPDATE flows SET inbox = ?, due = ?, version = version + 1 WHERE id = ?";
    run(db, sql, params![inbox.to_string(), millis(now), id])
}
