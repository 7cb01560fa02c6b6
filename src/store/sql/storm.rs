//! Groups of held events: batches, thresholds, and their firing.

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::limits::{self, IN_LINE};
use super::stats::add;
use super::{
    Db, Row, all, bounded, events, exists, first, first_due_by, flows, later, millis, params, prune, run, time, value,
};
use crate::event::EventId;
use crate::event::storm::Threshold;
use crate::store::{
    Group, HoldNote, HoldRecord, MemberSpec, Receipt, Release, ReleaseOutcome, Result, StoreError, StoredMember,
    TOO_FEW,
};

/// A group's time. For one that waits in a line, that of the line's head.
macro_rules! due_time {
    () => {
        "CASE holds.state WHEN 'limited' THEN (SELECT min(line.due) FROM holds line INDEXED BY holds_limited
            WHERE line.state = 'limited' AND line.rule = holds.rule AND line.limit_key = holds.limit_key) ELSE holds.due END"
    };
}

macro_rules! select_groups {
    ($rest:literal) => {
        concat!(
            "SELECT id, rule, coalesce(key, limit_key), limit_key, events, ",
            due_time!(),
            ", reason, CASE state WHEN 'limited' THEN latest END, state FROM holds ",
            $rest
        )
    };
}

fn read_group(row: &Row) -> Result<Group> {
    let (id, rule, key, limit_key, events): (_, &str, _, _, _) = row.tuple()?;
    Ok(Group {
        id,
        rule: rule.into(),
        key,
        limit_key,
        events,
        due: time(row.get(5)?),
        reason: row.get(6)?,
        limited_since: row.get::<Option<i64>>(7)?.map(time),
        is_counting: row.get::<&str>(8)? == "counting",
    })
}

/// Gives its group.
pub fn hold(db: &Db, record: &HoldRecord, now: Timestamp) -> Result<Option<i64>> {
    let HoldRecord { rule, event, member, .. } = record;
    let (id, counted) = match &record.threshold {
        Some((key, threshold)) => count(db, record, &bounded(key.clone()), threshold, now)?,
        None => (join(db, record, 1, now)?, None),
    };
    let runs = member.own_jobs.iter().filter(|job| job.action.name() == "agent").count() as i64;
    let sql = "INSERT INTO members (hold, event, rule, runs, spec) VALUES (?, ?, ?, ?, ?)";
    let spec = serde_json::to_string(member)?;
    prune::grow(db, spec.len() as i64 + prune::ROW_BYTES);
    run(db, sql, params![id, event, &**rule, runs, spec])?;
    let Some(events) = counted else { return Ok(id) };
    let next = join(db, record, events, now)?;
    run(db, "UPDATE members SET hold = ? WHERE hold = ?", [next, id])?;
    run(db, "DELETE FROM holds WHERE id = ?", [id]).map(|()| next)
}

/// Counts one more event towards a threshold. Gives the group, and if that is now full, how many it has.
fn count(
    db: &Db,
    record: &HoldRecord,
    key: &str,
    threshold: &Threshold,
    now: Timestamp,
) -> Result<(Option<i64>, Option<u32>)> {
    let sql = select_groups!("WHERE state = 'counting' AND rule = ? AND key = ?");
    if let Some(group) = first(db, sql, params![&*record.rule, key], read_group)? {
        // In the order of their coming, so that this stops at the first that still counts.
        let sql = "SELECT members.seq FROM members LEFT JOIN events ON events.id = event
                   WHERE hold = ? AND (time IS NULL OR time >= ?) ORDER BY members.seq LIMIT 1";
        let oldest: Option<i64> = value(db, sql, [group.id, millis(now) - threshold.per.as_millis() as i64])?;
        settle(db, &group, 0..=oldest.map_or(i64::MAX, |seq| seq - 1), "ignored", TOO_FEW, None)?;
    }
    let (due, reason) =
        (later(now, threshold.per) + 1, format!("it counts towards a `threshold` of {}", threshold.count));
    let sql =
        "UPDATE holds SET events = events + 1, latest = ?, due = ? WHERE state = 'counting' AND rule = ? AND key = ?
               RETURNING id, events";
    let mut counted: Vec<(i64, u32)> = all(db, sql, params![millis(now), due, &*record.rule, key], |row| row.tuple())?;
    if counted.is_empty() {
        let sql = "INSERT INTO holds (rule, key, limit_key, state, started, latest, events, due, reason)
                   VALUES (?1, ?2, '', 'counting', ?3, ?3, 1, ?4, ?5) RETURNING id, events";
        counted = all(db, sql, params![&*record.rule, key, millis(now), due, reason], |row| row.tuple())?;
    }
    let (id, events) = counted.pop().unzip();
    Ok((id, events.filter(|events| *events >= threshold.count)))
}

pub fn end_count(db: &Db, group: &Group, now: Timestamp) -> Result<()> {
    if exists(db, "SELECT 1 FROM holds WHERE id = ? AND due <= ?", [group.id, millis(now)])? {
        settle(db, group, 0..=i64::MAX, "ignored", TOO_FEW, None)?;
    }
    Ok(())
}

/// Makes room for so many more events in the record's batch, or in a group of their own. Gives that group.
fn join(
    db: &Db,
    HoldRecord { rule, batch, limit_key, .. }: &HoldRecord,
    more: u32,
    now: Timestamp,
) -> Result<Option<i64>> {
    let sql = "SELECT id, started, events, due, postponed FROM holds WHERE state = 'open' AND rule = ? AND key = ?";
    let (key, limit_key) = (batch.as_ref().map(|(key, _)| bounded(key.clone())), bounded(limit_key.clone()));
    let open: Option<(i64, i64, u32, i64, bool)> = first(db, sql, params![&**rule, key], |row| row.tuple())?;
    let (started, count) = open.map_or((now, more), |(_, started, events, ..)| (time(started), events + more));
    let collecting = batch.as_ref().map(|(_, batching)| batching).filter(|batching| count < batching.max);
    let (state, due) = collecting.map_or(("closed", now), |batching| {
        ("open", batching.closes(started, now, open.map(|(.., due, _)| time(due))))
    });
    let reason = if collecting.is_some() { "its batch is still collecting" } else { "it is about to fire" };
    Ok(match open {
        // It has had its quiet, and a latecomer must not make it miss its hour.
        Some((id, .., true)) => {
            let sql = "UPDATE holds SET state = ?, latest = ?, events = ? WHERE id = ?";
            run(db, sql, params![state, millis(now), count, id]).map(|_| Some(id))?
        }
        Some((id, ..)) => {
            let sql =
                "UPDATE holds SET limit_key = ?, state = ?, latest = ?, events = ?, due = ?, reason = ? WHERE id = ?";
            run(db, sql, params![limit_key, state, millis(now), count, millis(due), reason, id]).map(|_| Some(id))?
        }
        None => {
            let sql = "INSERT INTO holds (rule, key, limit_key, state, started, latest, events, due, reason)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?8, ?6, ?7) RETURNING id";
            value(db, sql, params![&**rule, key, limit_key, state, millis(now), millis(due), reason, count])?
        }
    })
}

/// The group that is due first, whenever that is. With `skip_limited`, not one that waits for room or for more events.
pub fn next(db: &Db, skip_limited: bool) -> Result<Option<Group>> {
    let sql = select_groups!("WHERE NOT (? = 1 AND state IN ('limited', 'counting')) ORDER BY holds.due, id LIMIT 1");
    first(db, sql, [skip_limited], read_group)
}

pub fn due(db: &Db, rule: &str, now: Timestamp) -> Result<Option<Group>> {
    let sql = select_groups!("INDEXED BY holds_due_by_rule WHERE rule = ? AND due <= ? ORDER BY holds.due, id LIMIT 1");
    first(db, sql, params![rule, millis(now)], read_group)
}

pub fn times(db: &Db) -> Result<Vec<(String, Timestamp)>> {
    super::times(db, first_due_by!("rule", "holds INDEXED BY holds_due_by_rule", "TRUE"))
}

pub fn list(db: &Db, limit: u32) -> Result<Vec<Group>> {
    all(db, select_groups!("ORDER BY holds.due, id LIMIT ?"), [limit], read_group)
}

pub fn held_events(db: &Db) -> Result<u32> {
    Ok(value(db, "SELECT CAST(coalesce(sum(events), 0) AS BIGINT) FROM holds WHERE state != 'counting'", params![])?
        .unwrap_or(0))
}

pub fn members(
    db: &Db,
    group: i64,
    max_bytes: usize,
    find: impl Fn(EventId) -> Result<Option<crate::event::Event>>,
) -> Result<Vec<StoredMember>> {
    let sql = "SELECT seq, event, octet_length(spec) FROM members WHERE hold = ? ORDER BY seq";
    let rows: Vec<(i64, EventId, i64)> = all(db, sql, [group], |row| row.tuple())?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    // The items of one `forEach` share their event.
    for items in rows.chunk_by(|one, next| one.1 == next.1) {
        let Some((_, id, _)) = items.first().filter(|_| bytes <= max_bytes) else { break };
        let event = find(*id)?.ok_or(StoreError::Gone(*id))?;
        bytes += event.payload.json().len() + items.iter().map(|(.., size)| *size as usize).sum::<usize>();
        events.extend(items.iter().map(|(seq, ..)| (*seq, event.clone())));
    }
    let sql = "SELECT seq, spec FROM members WHERE hold = ? AND seq <= ? ORDER BY seq";
    let through = events.last().map_or(0, |(seq, _)| *seq);
    let specs = all(db, sql, [group, through], |row| Ok((row.get::<i64>(0)?, serde_json::from_str(row.get(1)?)?)))?;
    // Some may have left meanwhile.
    let mut events = events.into_iter();
    let member =
        |(seq, spec)| events.find(|(known, _)| *known == seq).map(|(_, event)| StoredMember { seq, event, spec });
    Ok(specs.into_iter().map_while(member).collect())
}

/// A batch goes on collecting meanwhile.
pub fn postpone(db: &Db, group: i64, due: Timestamp, reason: &str) -> Result<()> {
    run(db, "UPDATE holds SET due = ?, reason = ?, postponed = 1 WHERE id = ?", params![millis(due), reason, group])
}

/// After a reload, which may have raised a limit or changed the hours.
pub fn review(db: &Db, now: Timestamp) -> Result<()> {
    let sql = "UPDATE holds SET due = ?1 WHERE due > ?1 AND due < ?2 AND (state = 'limited' OR postponed = 1)";
    run(db, sql, [millis(now), IN_LINE])
}

pub fn discard(db: &Db, group: &Group, through: i64, reason: &str, now: Timestamp) -> Result<()> {
    settle(db, group, 0..=through, "dropped", reason, None).map(|saved| add(db, now, &group.rule, "saved", saved))
}

/// Drops the members that cannot be read back, so that the others can fire. Gives how many that was.
pub fn discard_unreadable(db: &Db, group: &Group) -> Result<usize> {
    let is_bad =
        |read: Result<()>| read.map(|()| false).or_else(|error| error.is_bad_record().then_some(true).ok_or(error));
    let sql = "SELECT seq, event FROM members WHERE hold = ? ORDER BY seq";
    let (members, mut dropped): (Vec<(i64, EventId)>, _) = (all(db, sql, [group.id], |row| row.tuple())?, 0);
    for items in members.chunk_by(|one, next| one.1 == next.1) {
        let Some((_, id)) = items.first() else { continue };
        let has_bad_event =
            is_bad(events::find(db, *id).and_then(|event| event.map(drop).ok_or(StoreError::Gone(*id))))?;
        for (seq, _) in items {
            let read = |row: &Row| Ok(serde_json::from_str::<MemberSpec>(row.get(0)?)?);
            if has_bad_event || is_bad(first(db, "SELECT spec FROM members WHERE seq = ?", [seq], read).map(drop))? {
                settle(db, group, *seq..=*seq, "dropped", "it could not be read back", None)?;
                dropped += 1;
            }
        }
    }
    Ok(dropped)
}

/// One step. Gives how many firings it has dropped.
pub fn discard_by_hand(db: &Db, event: Option<EventId>, rule: Option<&str>, now: Timestamp) -> Result<usize> {
    let members: Vec<(i64, i64)> = match event {
        Some(event) => {
            all(db, "SELECT hold, seq FROM members WHERE event = ? AND hold IS NOT NULL LIMIT 500", [event], |row| {
                row.tuple()
            })?
        }
        None => {
            let sql = "SELECT hold, seq FROM members WHERE hold IS NOT NULL AND (rule = ?1 OR ?1 IS NULL) LIMIT 500";
            all(db, sql, [rule], |row| row.tuple())?
        }
    };
    for (hold, seq) in &members {
        let Some(group) = first(db, select_groups!("WHERE id = ?"), [hold], read_group)? else { return Ok(0) };
        let saved = settle(db, &group, *seq..=*seq, "dropped", "it was discarded by the operator", None)?;
        add(db, now, &group.rule, "saved", saved);
    }
    Ok(members.len())
}

pub fn release(db: &Db, release: &Release, now: Timestamp) -> Result<(ReleaseOutcome, Receipt)> {
    let Release { group, through, members, limit, estimate, will_report, reason, commit } = release;
    // Another node may have let some of them fire since they were read.
    if value(db, "SELECT count(*) FROM members WHERE hold = ? AND seq <= ?", [&group.id, through])? != Some(*members) {
        return Ok((ReleaseOutcome::Held, Receipt::default()));
    }
    if let Some(flow) = commit.firings.first().and_then(|own| own.flow.as_ref())
        && flows::is_skipped(db, flow, &Default::default())?
    {
        settle(db, group, 0..=*through, "dropped", flows::SKIPPED, None)?;
        return Ok((ReleaseOutcome::Held, Receipt::default()));
    }
    if let Some(limit) = limit {
        if let Some(outcome) = limits::check_limit(db, group, limit, now)? {
            return Ok((outcome, Receipt::default()));
        }
        limits::spend(db, group, limit, commit.event.id, (*estimate, *will_report), now)?;
    }
    let own_runs = settle(db, group, 0..=*through, "released", reason, Some(commit.event.id))?;
    let runs =
        commit.firings.iter().flat_map(|firing| &firing.jobs).filter(|job| job.spec.action.name() == "agent").count();
    add(db, now, &group.rule, "saved", (own_runs - runs as i64).max(0));
    Ok((ReleaseOutcome::Fired, events::follow(db, commit, now)?))
}

/// Ends the hold on these members, and gives how many agent runs they would have made alone.
fn settle(
    db: &Db,
    group: &Group,
    members: RangeInclusive<i64>,
    state: &str,
    reason: &str,
    fired_with: Option<EventId>,
) -> Result<i64> {
    let (from, through) = members.into_inner();
    let sql =
        "SELECT event, parent, runs, coalesce(octet_length(spec), 0) FROM members LEFT JOIN events ON events.id = event
        WHERE hold = ? AND members.seq >= ? AND members.seq <= ?";
    let ended: Vec<(EventId, Option<EventId>, i64, i64)> = all(db, sql, [group.id, from, through], |row| row.tuple())?;
    prune::grow(db, -ended.iter().map(|(.., bytes)| bytes + prune::ROW_BYTES).sum::<i64>());
    let sql = "UPDATE members SET hold = NULL, spec = NULL, state = ?, reason = ?, fired_with = ?
        WHERE hold = ? AND seq >= ? AND seq <= ?";
    run(db, sql, params![state, reason, fired_with, group.id, from, through])?;
    let sql = "UPDATE events SET outcome = ?, reason = ? WHERE id = ? AND outcome IN ('held', 'dropped')";
    let outcome = if fired_with.is_some() { "fired" } else { state };
    let events: IndexSet<_> = ended.iter().flat_map(|(event, parent, ..)| [Some(*event), *parent]).flatten().collect();
    events.iter().try_for_each(|event| run(db, sql, params![outcome, reason, event]))?;
    run(db, "UPDATE holds SET events = events - ? WHERE id = ?", [ended.len() as i64, group.id])?;
    run(db, "DELETE FROM holds WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM members WHERE hold = ?1)", [group.id])?;
    if group.limited_since.is_some() {
        limits::advance_line(db, group, millis(group.due))?;
    }
    Ok(ended.iter().map(|(_, _, runs, _)| runs).sum())
}

pub fn notes(db: &Db, event: EventId) -> Result<Vec<HoldNote>> {
    let sql = concat!(
        "SELECT members.rule, members.state, coalesce(holds.reason, members.reason), ",
        due_time!(),
        ", fired_with FROM members LEFT JOIN holds ON holds.id = hold WHERE event = ? ORDER BY seq"
    );
    all(db, sql, [event], |row| {
        let (rule, state, reason, due, fired_with): (_, _, _, Option<i64>, _) = row.tuple()?;
        Ok(HoldNote { rule, state, reason, due: due.map(time), fired_with })
    })
}
