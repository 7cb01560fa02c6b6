//! Reading the history, and noting the requests that never became events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};

use super::jobs::{self, select_jobs};
use super::{Db, Row, ToCell, all, events, exists, first, millis, params, run, storm, time, value};
use crate::event::usage::Usage;
use crate::event::{EventId, names};
use crate::lang::value::entries;
use crate::store::{
    BatchJobs, Chunk, ENDINGS, EventDetail, EventFilter, EventSummary, Extent, JobSpec, Listed, Recorded, RecordedRun,
    Result,
};

const MAX_REFUSALS: u32 = 1000;
const PAGE_BYTES: usize = 256 << 10;
const PAGE: u32 = 500;
const MAX_FLOWS: usize = 100;
const MAX_CHILDREN: u32 = 200;
/// Past so many, the [`BatchJobs`] are forgotten.
const MAX_BATCHES: usize = 50;
/// The two columns after a summary's.
const DETAILS: usize = 10;
const BODY: usize = 11;

/// A statement that selects what [`summary`] wants, and then two more columns.
macro_rules! select_events {
    ($more:literal, $rest:literal) => {
        concat!(
            "SELECT seq, id, time, name, path, status, outcome, rules, CASE outcome WHEN 'held' THEN coalesce((
                SELECT holds.reason FROM members JOIN holds ON holds.id = hold
                WHERE event IN (SELECT events.id UNION ALL SELECT id FROM events AS made WHERE root = coalesce(events.root, events.id)) LIMIT 1
            ), reason) ELSE reason END,
             CASE WHEN root IS NOT NULL AND details LIKE '%\"isReplay\":true%' THEN 1 ELSE 0 END, ", $more, " FROM events ", $rest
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
        rules: row.get::<String>(7)?.lines().map(str::to_owned).collect(),
        reason: row.get(8)?,
        is_replay: row.get::<i64>(9)? == 1,
    })
}

/// The bounds on `seq` for a span of time, so that the rest is never read.
fn between(db: &Db, since: Option<Timestamp>, until: Option<Timestamp>) -> Result<(i64, i64)> {
    let sql = "SELECT seq FROM events WHERE time >= ? ORDER BY time LIMIT 1";
    let first_at = |time: Timestamp| value::<i64, _>(db, sql, [millis(time)]);
    // Events that arrive together are not stored in quite the order of their times.
    const SLACK: i64 = 2000;
    let after = since.map(first_at).transpose()?.map_or(0, |seq| seq.map_or(i64::MAX, |seq| seq - SLACK));
    Ok((after, until.map(first_at).transpose()?.flatten().map_or(i64::MAX, |seq| seq + SLACK)))
}

/// Newest first. It reads a page at a time, so that a long search holds no old snapshot open.
pub fn list(db: &Db, filter: &EventFilter) -> Result<Vec<EventSummary>> {
    let (after, before) = between(db, filter.since, filter.until)?;
    let (after, mut before) = (after.max(filter.after.unwrap_or(0)), before.min(filter.before.unwrap_or(i64::MAX)));
    let (since, until) = (filter.since.map_or(i64::MIN, millis), filter.until.map_or(i64::MAX, millis));
    let search = |text: &String| RegexBuilder::new(&spellings(text)).case_insensitive(true).build();
    let url_path = filter.text.as_deref().filter(|text| text.starts_with('/'));
    let search = filter.text.as_ref().map(search).transpose().map_err(std::io::Error::other)?;
    let with_error = search.as_ref().map(|search| with_error(db, search)).transpose()?.unwrap_or_default();
    let mut found = Vec::new();
    let holds = |row: &Row, event: &EventSummary, search: &Regex| -> Result<bool> {
        let body = row.get::<Option<&[u8]>>(BODY)?.unwrap_or_default();
        let is_in_body = events::unpack(body).is_ok_and(|body| search.is_match(&body));
        let details: serde_json::Value = serde_json::from_str(row.get(DETAILS)?).unwrap_or_default();
        let request = details.get("request").unwrap_or(&serde_json::Value::Null);
        let sent = [&request["headers"], &request["query"]].into_iter().flat_map(entries).map(|(_, value)| value);
        let sent = sent.chain([&request["deliveryId"], &request["idempotencyKey"]]).filter_map(|value| value.as_str());
        let id = event.id.to_string();
        let is_its_path =
            url_path.zip(event.path.as_ref()).is_some_and(|(whole, path)| whole.ends_with(&format!("/{path}")));
        Ok(is_in_body
            || is_its_path
            || with_error.contains(&event.id)
            || sent.chain(event.reason.as_deref()).chain([&*id]).any(|text| search.is_match(text.as_bytes())))
    };
    // A rule that failed has not fired, but its name leads the reason.
    let is_of = |event: &EventSummary, rule: &String| {
        event.rules.contains(rule)
            || matches!(&*event.outcome, "error" | "refused")
                && event.reason.as_ref().is_some_and(|reason| reason.starts_with(&format!("`{rule}`:")))
    };
    let sql = select_events!(
        "CASE WHEN ?9 = 1 THEN details END, CASE WHEN ?9 = 1 THEN body END",
        "WHERE seq > ?1 AND seq < ?2 AND +time >= ?3 AND +time <= ?4 AND (path = ?5 OR ?5 IS NULL)
         AND (name = ?6 OR substr(name, 1, length(?6) + 1) = ?6 || ':' OR ?6 IS NULL)
         AND (rules LIKE ?7 OR outcome IN ('error', 'refused') AND reason LIKE ?7 OR ?7 IS NULL)
         AND (?8 LIKE '%' || outcome || '%' OR ?8 = '' OR ?8 LIKE '%error%' AND outcome = 'fired' AND reason LIKE '`%'
           OR ?12 = 1 AND id IN (
             WITH ended (event) AS (
               SELECT event FROM jobs WHERE state != 'done' AND state != 'cancelled'
                 AND ?8 LIKE CASE WHEN state IN ('failed', 'expired', 'unknown') THEN '%failed%' ELSE '%waiting%' END
               UNION SELECT event FROM jobs WHERE ?8 LIKE '%silent%'
                 AND (state = 'cancelled' OR output LIKE '%\"silent\"%' OR output LIKE '%\"shortfall\"%')
               UNION SELECT event FROM flows
                 WHERE ?8 LIKE CASE WHEN state = 'dead' THEN '%failed%' WHEN finished IS NULL THEN '%waiting%' ELSE '%silent%' END
             ), chains (event) AS (SELECT event FROM ended UNION SELECT root FROM ended JOIN events AS later ON later.id = event)
             SELECT CASE WHEN cause.details LIKE '%\"isReplay\":true%' THEN cause.id ELSE coalesce(cause.root, cause.id) END
             FROM events AS cause WHERE cause.id IN (
               SELECT event FROM ended UNION SELECT event FROM members WHERE fired_with IN (SELECT event FROM chains)
                 OR ?8 LIKE '%' || state || '%' OR ?8 LIKE '%silent%' AND members.reason LIKE '% is skipped%')))
         AND (?11 = 0 OR parent IS NULL AND (?11 = 1 OR root IS NULL OR details LIKE '%\"isReplay\":true%')) ORDER BY seq DESC LIMIT ?10"
    );
    let like_rule = filter.rule.as_ref().map(|rule| format!("%{}%", rule.replace('\\', "_")));
    let outcomes = filter.outcomes.join(",");
    let is_by_ending =
        filter.outcomes.iter().any(|outcome| ENDINGS.iter().chain(&["held", "dropped"]).any(|it| it == outcome));
    // What an event emits is in its own row. What follows later is found by its own rule, text or outcome.
    let is_picking = filter.rule.is_some() || filter.text.is_some() || !filter.outcomes.is_empty();
    let hidden = if !filter.only_first || filter.name.is_some() { 0_i64 } else { 2 - i64::from(is_picking) };
    while found.len() < filter.limit {
        let page = if search.is_some() { PAGE } else { filter.limit.min(PAGE as usize) as u32 };
        let given = params![
            after,
            before,
            since,
            until,
            filter.path,
            filter.name,
            like_rule,
            outcomes,
            search.is_some(),
            page,
            hidden,
            is_by_ending
        ];
        let rows = all(db, sql, given, |row| {
            let event = summary(row)?;
            let is_wanted = filter.rule.as_ref().is_none_or(|rule| is_of(&event, rule))
                && search.as_ref().map_or(Ok(true), |search| holds(row, &event, search))?;
            Ok((event.seq, is_wanted.then_some(event)))
        })?;
        let is_last = rows.len() < page as usize;
        before = rows.last().map_or(before, |(seq, _)| *seq);
        found.extend(rows.into_iter().filter_map(|(_, event)| event));
        if is_last {
            break;
        }
    }
    found.truncate(filter.limit);
    Ok(found)
}

/// The events that have an open job, or a dead flow, whose error holds the text. For an emitted one, its emitter.
fn with_error(db: &Db, search: &Regex) -> Result<HashSet<EventId>> {
    let sql = "WITH errors AS (
                   SELECT event, error FROM jobs WHERE state != 'done' AND state != 'cancelled' AND error IS NOT NULL
                   UNION ALL SELECT event, error FROM flows WHERE state = 'dead' AND error IS NOT NULL
               ) SELECT coalesce(parent, events.id), error FROM (
                   SELECT event, error FROM errors
                   UNION ALL SELECT members.event, error FROM members JOIN errors ON errors.event = fired_with
               ) AS of_events JOIN events ON events.id = of_events.event";
    let found = all(db, sql, params![], |row| {
        Ok(search.is_match(row.get::<&str>(1)?.as_bytes()).then_some(row.get::<EventId>(0)?))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// Those that no rule saw, newest first.
pub fn refusals(db: &Db, since: Option<Timestamp>, most: usize) -> Result<Vec<EventSummary>> {
    let sql = select_events!(
        "NULL, NULL",
        "INDEXED BY events_refused WHERE details = '' AND time >= ? ORDER BY seq DESC LIMIT ?"
    );
    all(db, sql, params![since.map_or(i64::MIN, millis), most as i64], summary)
}

/// A pattern for the text as it is, and as JSON may escape it.
fn spellings(text: &str) -> String {
    let of_letter = |letter: char| {
        let cases = [letter].into_iter().chain(letter.to_lowercase()).chain(letter.to_uppercase());
        let escaped = |case: char| {
            case.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect::<String>()
        };
        match letter {
            '/' | '"' | '\\' => format!(r"\\?{}", regex::escape(&letter.to_string())),
            ' ' | '0'..='9' | 'a'..='z' | 'A'..='Z' => letter.into(),
            _ => format!("(?:{}|{})", regex::escape(&letter.to_string()), Vec::from_iter(cases.map(escaped)).join("|")),
        }
    };
    text.chars().map(of_letter).collect()
}

pub fn ids_like(db: &Db, kind: Listed, part: &str) -> Result<Vec<String>> {
    let sql = match (kind, part == "last") {
        (Listed::Flow, _) => "SELECT id FROM flows ORDER BY seq DESC",
        (Listed::Job, _) => "SELECT id FROM jobs ORDER BY seq DESC",
        (_, false) => "SELECT id FROM events ORDER BY seq DESC",
        _ => "SELECT id FROM events WHERE root IS NULL OR details LIKE '%\"isReplay\":true%' ORDER BY seq DESC LIMIT 1",
    };
    let mut found = Vec::new();
    db.each(sql, &[], &mut |row| {
        let id = if let Listed::Flow = kind { row.get(0)? } else { row.get::<EventId>(0)?.to_string() };
        found.extend((part == "last" || id.starts_with(part) || id.ends_with(part)).then_some(id));
        Ok(found.len() < if part == "last" { 1 } else { 2 })
    })?;
    Ok(found)
}

/// The events that followed from one, and whether there are more. Then it takes those with dead work first, and next
/// those with unfinished work.
fn children(db: &Db, id: EventId) -> Result<(Vec<EventSummary>, bool)> {
    let sql = select_events!("NULL, NULL", "WHERE root = ? ORDER BY seq LIMIT ?");
    let first = all(db, sql, params![id, MAX_CHILDREN + 1], summary)?;
    if first.len() <= MAX_CHILDREN as usize {
        return Ok((first, false));
    }
    let sql = select_events!(
        "NULL, NULL",
        "WHERE seq IN (SELECT seq FROM events AS child WHERE root = ? ORDER BY CASE
           WHEN outcome = 'error'
             OR EXISTS (SELECT 1 FROM jobs WHERE event = child.id AND state IN ('failed', 'expired', 'unknown'))
             OR EXISTS (SELECT 1 FROM flow_events AS link JOIN flows ON flows.id = flow WHERE link.event = child.id AND state = 'dead')
           THEN 0
           WHEN outcome IN ('held', 'dropped')
             OR EXISTS (SELECT 1 FROM jobs WHERE event = child.id AND finished IS NULL)
             OR EXISTS (SELECT 1 FROM flow_events AS link JOIN flows ON flows.id = flow WHERE link.event = child.id AND finished IS NULL)
           THEN 1 ELSE 2 END, seq LIMIT ?) ORDER BY seq"
    );
    Ok((all(db, sql, params![id, MAX_CHILDREN], summary)?, true))
}

/// Of each of its events it takes `most_jobs` jobs: the dead first, and then the unfinished.
pub fn detail(
    db: &Db,
    id: EventId,
    most_jobs: u32,
    extent: Extent,
    batches: &mut BatchJobs,
) -> Result<Option<EventDetail>> {
    let read = |row: &Row| {
        let summary = summary(row)?;
        let kept = (!row.get::<&[u8]>(BODY)?.is_empty())
            .then(|| events::decode(id, summary.time, summary.name.clone(), row.get(DETAILS)?, row.get(BODY)?))
            .transpose()?;
        Ok((summary, kept))
    };
    let find = |id: EventId| first(db, select_events!("details, body", "WHERE id = ?"), [id], read);
    let Some((summary, kept)) = find(id)? else {
        return Ok(None);
    };
    let (event, mut verdicts) = kept.map(|(event, verdicts)| (Some(event), verdicts)).unwrap_or_default();
    let (children, mut has_more) = children(db, id)?;
    // What it emitted is part of its own detail.
    let mut own = vec![id];
    for child in children.iter().filter(|child| names::is_custom(&child.name) && !child.is_replay) {
        own.push(child.id);
        if let Some((_, Some((_, own_verdicts)))) = find(child.id)? {
            verdicts.extend(own_verdicts);
        }
    }
    let holds = own.iter().map(|id| storm::notes(db, *id)).collect::<Result<Vec<_>>>()?.concat();
    let mut flows = Vec::new();
    for id in &own {
        let (found, has_more_flows) = super::flows::of_event(db, *id, MAX_FLOWS, extent)?;
        flows.extend(found);
        has_more |= has_more_flows;
    }
    let with_jobs: indexmap::IndexSet<_> = own
        .into_iter()
        .chain(holds.iter().filter_map(|hold| hold.fired_with))
        .chain(children.iter().filter(|child| !child.is_replay).map(|child| child.id))
        .collect();
    let sql = select_jobs!(
        "WHERE event = ?1 AND seq IN (
           SELECT seq FROM jobs WHERE event = ?1
           ORDER BY CASE WHEN state IN ('failed', 'expired', 'unknown') THEN 0 WHEN state = 'done' THEN 2 ELSE 1 END, seq LIMIT ?2
         ) ORDER BY seq"
    );
    let fired_with: HashSet<_> = holds.iter().filter_map(|hold| hold.fired_with).collect();
    let mut jobs = Vec::new();
    for id in with_jobs {
        let read = || all(db, sql, params![id, most_jobs], |row| jobs::read_to(extent, row).map(Arc::new));
        let found = batches.get(&id).cloned().map_or_else(read, Ok)?;
        let beyond = "SELECT 1 FROM jobs WHERE event = ? LIMIT 1 OFFSET ?";
        has_more |= found.len() == most_jobs as usize && exists(db, beyond, params![id, most_jobs])?;
        jobs.extend_from_slice(&found);
        if fired_with.contains(&id) {
            if batches.len() > MAX_BATCHES {
                batches.clear();
            }
            batches.insert(id, found);
        }
    }
    Ok(Some(EventDetail { summary, event, verdicts, holds, jobs, flows, children, has_more }))
}

/// Gives the events since a time, oldest first and without those that rules emitted, until `take` says no more.
pub fn scan(db: &Db, since: Option<Timestamp>, take: impl Fn(Chunk) -> bool) -> Result<()> {
    let start = value(db, "SELECT coalesce(min(seq), 1) - 1 FROM events", params![])?.unwrap_or(0);
    let after = between(db, since, None)?.0.max(start);
    let last: i64 = value(db, "SELECT coalesce(max(seq), 0) FROM events", params![])?.unwrap_or(0);
    let events = select_events!(
        "details, body",
        "WHERE seq > ? AND seq <= ? AND +time >= ? AND parent IS NULL AND details != '' ORDER BY seq LIMIT ?"
    );
    let runs = "SELECT coalesce(parent, events.id), spec, rule, coalesce(output, progress) FROM events CROSS JOIN jobs
        WHERE jobs.event = events.id AND action = 'agent' AND events.seq > ? AND events.seq <= ?";
    let mut done = after;
    while done < last {
        // Its bodies may be large, so a page also ends with its bytes.
        let (mut page, mut bytes) = (Vec::new(), 0);
        db.each(events, &params![done, last, since.map_or(i64::MIN, millis), PAGE].map(ToCell::cell), &mut |row| {
            let summary = summary(row)?;
            let event =
                events::decode_event(summary.id, summary.time, summary.name.clone(), row.get(DETAILS)?, row.get(BODY)?)
                    .ok();
            bytes += event.as_ref().map_or(0, |event| event.payload.json().len());
            page.push(Recorded { summary, event, runs: Vec::new() });
            Ok(bytes < PAGE_BYTES)
        })?;
        let Some(end) = page.last().map(|recorded| recorded.summary.seq) else { break };
        // What the last event emitted follows it.
        let sql = "SELECT seq FROM events WHERE seq > ? AND parent IS NULL ORDER BY seq LIMIT 1";
        let next: Option<i64> = value(db, sql, [end])?;
        let read = |row: &Row| {
            let result: serde_json::Value =
                row.get::<Option<&str>>(3)?.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
            let model = || result.get("model").and_then(|model| model.as_str()).unwrap_or_default().to_owned();
            let reported = Usage::read(&result)
                .or_else(|| serde::Deserialize::deserialize(&result).ok())
                .filter(|usage| usage.tokens() > 0)
                .map(|usage| (model(), usage));
            let spec = JobSpec::read(row.get(1)?, row.get(2)?);
            let bytes = if let crate::event::Action::Agent(run) = &spec.action { run.text_bytes() } else { 0 };
            Ok((row.get::<EventId>(0)?, RecordedRun { rule: spec.rule.to_string(), bytes, reported }))
        };
        let mut by_event: HashMap<EventId, Vec<RecordedRun>> = HashMap::new();
        for (event, run) in all(db, runs, [done, next.map_or(i64::MAX, |next| next - 1)], read)? {
            by_event.entry(event).or_default().push(run);
        }
        page.iter_mut().for_each(|recorded| recorded.runs = by_event.remove(&recorded.summary.id).unwrap_or_default());
        done = end;
        if !take((page, (done - after) as f64 / (last - after) as f64)) {
            break;
        }
    }
    Ok(())
}

pub fn note_refusal(db: &Db, path: &str, status: u16, reason: &str, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO events (id, time, name, path, status, outcome, rules, reason, details, body)
               VALUES (?, ?, ?, ?, ?, 'refused', '', ?, '', ?)";
    run(db, sql, params![EventId::fresh(), millis(now), names::WEBHOOK, path, status, reason, Vec::new()])?;
    let sql = "DELETE FROM events WHERE seq IN (SELECT seq FROM events INDEXED BY events_refused
               WHERE details = '' ORDER BY seq DESC LIMIT 1000 OFFSET ?)";
    run(db, sql, [MAX_REFUSALS])
}

pub fn note_status(db: &Db, event: EventId, status: u16) -> Result<()> {
    run(db, "UPDATE events SET status = ? WHERE id = ?", params![status, event])
}
