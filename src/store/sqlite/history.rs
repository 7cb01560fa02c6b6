//! Reading the history, and noting the requests that never became events.

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use super::jobs::{self, select_jobs};
use super::{all, events, first, millis, run, storm, time};
use crate::event::{Action, EventId, names};
use crate::store::{EventFilter, EventSummary, JobSpec, Recorded, Result, Story};

const MOST_REFUSALS: u32 = 1000;
const MOST_CHILDREN: u32 = 200;

/// A statement that selects what [`summary`] wants, and then the details and the body.
macro_rules! select_events {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, time, name, path, status, outcome, rules, iif(outcome = 'held', coalesce((
                 SELECT holds.reason FROM members JOIN holds ON holds.id = hold
                 WHERE event = events.id OR event IN (SELECT id FROM events AS made WHERE root = coalesce(events.root, events.id))
             ), reason), reason), details, body FROM events ",
            $rest
        )
    };
}

fn summary(row: &Row) -> Result<EventSummary> {
    Ok(EventSummary {
        seq: row.get(0)?,
        id: row.get(1)?,
        time: time(row.get(2)?),
        name: row.get(3)?,
        path: row.get(4)?,
        status: row.get(5)?,
        outcome: row.get(6)?,
        rules: row.get::<_, String>(7)?.lines().map(str::to_owned).collect(),
        reason: row.get(8)?,
    })
}

fn body<'a>(row: &'a Row) -> Result<&'a [u8]> {
    Ok(row.get_ref(10)?.as_blob().map_err(rusqlite::Error::from)?)
}

fn details<'a>(row: &'a Row) -> Result<&'a str> {
    Ok(row.get_ref(9)?.as_str().map_err(rusqlite::Error::from)?)
}

/// The bounds on `seq` for a span of time, so that the rest is never read.
fn between(db: &Connection, since: Option<Timestamp>, until: Option<Timestamp>) -> Result<(i64, i64)> {
    let first_at = |time: Timestamp| {
        first(db, "SELECT seq FROM events WHERE time >= ? ORDER BY time LIMIT 1", [millis(time)], |row| {
            row.get::<_, i64>(0)
        })
    };
    // Events that arrive together are not stored in quite the order of their times.
    const SLACK: i64 = 2000;
    let after = since.map(first_at).transpose()?.map_or(0, |seq| seq.map_or(i64::MAX, |seq| seq - SLACK));
    Ok((after, until.map(first_at).transpose()?.flatten().map_or(i64::MAX, |seq| seq + SLACK)))
}

/// Newest first.
pub fn list(db: &Connection, filter: &EventFilter) -> Result<Vec<EventSummary>> {
    let (after, before) = between(db, filter.since, filter.until)?;
    let mut statement = db.prepare_cached(select_events!(
        "WHERE seq > ?1 AND seq < ?2 AND +time >= ?3 AND +time <= ?4 AND (?5 IS NULL OR path = ?5) AND (?6 IS NULL OR name = ?6 OR name LIKE ?6 || ':%')
         AND (?7 IS NULL OR instr(char(10) || rules || char(10), char(10) || ?7 || char(10)))
         AND (?8 = '' OR instr(?8, outcome)) ORDER BY seq DESC"
    ))?;
    let (since, until) = (filter.since.map_or(i64::MIN, millis), filter.until.map_or(i64::MAX, millis));
    let (after, before) = (after.max(filter.after.unwrap_or(0)), before.min(filter.before.unwrap_or(i64::MAX)));
    let mut rows = statement.query(params![
        after,
        before,
        since,
        until,
        filter.path,
        filter.name,
        filter.rule,
        filter.outcomes.join(",")
    ])?;
    let search = |text: &String| {
        regex::bytes::RegexBuilder::new(&regex::escape(text))
            .case_insensitive(true)
            .build()
            .map_err(std::io::Error::other)
    };
    let (search, mut found) = (filter.text.as_ref().map(search).transpose()?, Vec::new());
    while let Some(row) = rows.next()?.filter(|_| found.len() < filter.limit) {
        let event = summary(row)?;
        let holds = |search: &regex::bytes::Regex| -> Result<bool> {
            Ok(search.is_match(event.reason.as_deref().unwrap_or_default().as_bytes())
                || !body(row)?.is_empty() && search.is_match(&events::unpack(body(row)?)?))
        };
        if search.as_ref().map_or(Ok(true), holds)? {
            found.push(event);
        }
    }
    Ok(found)
}

pub fn story(db: &Connection, id: EventId) -> Result<Option<Story>> {
    let read = |row: &Row| {
        let summary = summary(row)?;
        let kept = (!body(row)?.is_empty())
            .then(|| events::decode(id, summary.time, summary.name.clone(), details(row)?, body(row)?))
            .transpose()?;
        Ok((summary, kept))
    };
    let Some((summary, kept)) = all(db, select_events!("WHERE id = ?"), [id], read)?.pop() else { return Ok(None) };
    let (event, mut verdicts) = kept.map(|(event, verdicts)| (Some(event), verdicts)).unwrap_or_default();
    let children =
        all(db, select_events!("WHERE root = ? ORDER BY seq LIMIT ?"), params![id, MOST_CHILDREN], self::summary)?;
    // What it emitted is part of its own story.
    let mut own = vec![id];
    for child in children.iter().filter(|child| names::is_custom(&child.name)) {
        own.push(child.id);
        verdicts.extend(
            all(db, select_events!("WHERE id = ?"), [child.id], read)?
                .pop()
                .and_then(|(_, kept)| kept)
                .into_iter()
                .flat_map(|(_, verdicts)| verdicts),
        );
    }
    let holds = own.iter().map(|id| storm::notes(db, *id)).collect::<Result<Vec<_>>>()?.concat();
    let with_jobs: indexmap::IndexSet<_> =
        own.into_iter().chain(holds.iter().filter_map(|hold| hold.fired_with)).collect();
    let jobs = with_jobs
        .iter()
        .map(|id| all(db, select_jobs!("WHERE event = ? ORDER BY seq"), [id], jobs::read))
        .collect::<Result<Vec<_>>>()?
        .concat();
    Ok(Some(Story { summary, event, verdicts, holds, jobs, children }))
}

/// Gives the events since a time, oldest first and without those that rules emitted, until `take` says no more.
pub fn scan(db: &Connection, since: Option<Timestamp>, mut take: impl FnMut(Recorded, f64) -> bool) -> Result<()> {
    let after = between(db, since, None)?
        .0
        .max(first(db, "SELECT coalesce(min(seq), 1) - 1 FROM events", [], |row| row.get(0))?.unwrap_or(0));
    let last: i64 = first(db, "SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?.unwrap_or(0);
    let mut statement = db.prepare(select_events!(
        "WHERE seq > ? AND seq <= ? AND +time >= ? AND parent IS NULL AND details != '' ORDER BY seq"
    ))?;
    let mut rows = statement.query(params![after, last, since.map_or(i64::MIN, millis)])?;
    while let Some(row) = rows.next()? {
        let summary = summary(row)?;
        let event = events::decode_event(summary.id, summary.time, summary.name.clone(), details(row)?, body(row)?)?;
        let sql = "SELECT spec FROM jobs WHERE action = 'agent' AND event IN (SELECT ?1 UNION ALL SELECT id FROM events WHERE root = ?1 AND parent IS NOT NULL)";
        let run = |row: &Row| {
            let spec: JobSpec = serde_json::from_str(&row.get::<_, String>(0)?)?;
            Ok((spec.rule.to_string(), Action::estimated_tokens(&spec.action)))
        };
        let runs = if summary.outcome == "fired" { all(db, sql, [summary.id], run)? } else { Vec::new() };
        let share = (summary.seq - after) as f64 / (last - after) as f64;
        if !take(Recorded { summary, event, runs }, share) {
            break;
        }
    }
    Ok(())
}

pub fn note_refusal(db: &Connection, path: &str, status: u16, reason: &str, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO events (id, time, name, path, status, outcome, rules, reason, details, body) VALUES (?, ?, ?, ?, ?, 'refused', '', ?, '', x'')";
    run(db, sql, params![EventId::fresh(), millis(now), names::WEBHOOK, path, status, reason])?;
    let sql = "DELETE FROM events WHERE seq IN (SELECT seq FROM events INDEXED BY events_refused WHERE details = '' ORDER BY seq DESC LIMIT -1 OFFSET ?)";
    run(db, sql, [MOST_REFUSALS]).map(drop)
}
