//! Batches and limits.

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use super::facts::add;
use super::{all, events, first, later, millis, run, time};
use crate::event::EventId;
use crate::event::storm::{Limit, Overflow};
use crate::store::{Fate, Group, HoldNote, HoldRecord, Receipt, Release, Result, StoredMember};

/// A digest is rendered in memory, so a larger overflow becomes several.
const LARGEST_DIGEST: u32 = 5000;
/// How soon to look again when only the estimates of unfinished runs fill a token limit.
const ESTIMATE_WAIT_MS: i64 = 500;

macro_rules! select_groups {
    ($rest:literal) => {
        concat!(
            "SELECT id, rule, coalesce(key, limit_key), limit_key, events, due, reason, state = 'limited' FROM holds ",
            $rest
        )
    };
}

fn read_group(row: &Row) -> Result<Group> {
    let (id, rule, key, limit_key, events, due, reason, is_over_limit): (_, String, _, _, _, _, _, _) =
        row.try_into()?;
    Ok(Group { id, rule: rule.into(), key, limit_key, events, due: time(due), reason, is_over_limit })
}

pub fn hold(
    db: &Connection,
    HoldRecord { rule, event, batch, limit_key, member }: &HoldRecord,
    now: Timestamp,
) -> Result<()> {
    let sql = "SELECT id, started, events FROM holds WHERE state = 'open' AND rule = ? AND key = ?";
    let key = batch.as_ref().map(|(key, _)| key);
    let open: Option<(i64, i64, u32)> = first(db, sql, params![&**rule, key], |row| row.try_into())?;
    let (started, count) = open.map_or((now, 1), |(_, started, events)| (time(started), events + 1));
    let collecting = batch.as_ref().map(|(_, batching)| batching).filter(|batching| count < batching.max);
    let (state, due) = collecting.map_or(("closed", now), |batching| ("open", batching.closes(started, now)));
    let reason = if collecting.is_some() { "its batch is still collecting" } else { "it is about to fire" };
    let sql = "INSERT INTO holds (id, rule, key, limit_key, state, started, events, due, reason) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
               ON CONFLICT DO UPDATE SET limit_key = ?4, state = ?5, events = ?7, due = ?8, reason = ?9 RETURNING id";
    let given =
        params![open.map(|(id, ..)| id), &**rule, key, limit_key, state, millis(started), count, millis(due), reason];
    let id: Option<i64> = first(db, sql, given, |row| row.get(0))?;
    run(
        db,
        "INSERT INTO members (hold, event, rule, spec) VALUES (?, ?, ?, ?)",
        params![id, event, &**rule, serde_json::to_string(member)?],
    )
    .map(drop)
}

/// The group that is due first, whenever that is. With `skip_limited`, not one that waits for room.
pub fn next(db: &Connection, skip_limited: bool) -> Result<Option<Group>> {
    Ok(all(
        db,
        select_groups!("WHERE NOT (? AND state = 'limited') ORDER BY due, id LIMIT 1"),
        [skip_limited],
        read_group,
    )?
    .pop())
}

pub fn list(db: &Connection, limit: u32) -> Result<Vec<Group>> {
    all(db, select_groups!("ORDER BY due, id LIMIT ?"), [limit], read_group)
}

pub fn held_events(db: &Connection) -> Result<u32> {
    Ok(first(db, "SELECT coalesce(sum(events), 0) FROM holds", [], |row| row.get(0))?.unwrap_or(0))
}

pub fn members(db: &Connection, group: i64) -> Result<Vec<StoredMember>> {
    let rows: Vec<(i64, EventId, String)> = all(
        db,
        "SELECT seq, event, spec FROM members WHERE hold = ? ORDER BY seq",
        [group],
        |row| Ok(row.try_into()?),
    )?;
    let mut members: Vec<StoredMember> = Vec::new();
    for (seq, id, spec) in rows {
        // The items of one `forEach` share their event.
        let known = members.last().map(|last| &last.event).filter(|event| event.id == id).cloned();
        let Some(event) = known.map_or_else(|| events::find(db, id), |event| Ok(Some(event)))? else { continue };
        members.push(StoredMember { seq, event, spec: serde_json::from_str(&spec)? });
    }
    Ok(members)
}

/// A batch goes on collecting meanwhile.
pub fn postpone(db: &Connection, group: i64, due: Timestamp, reason: &str) -> Result<()> {
    run(db, "UPDATE holds SET due = ?, reason = ? WHERE id = ?", params![millis(due), reason, group]).map(drop)
}

/// After a reload, which may have raised a limit or changed the hours.
pub fn review(db: &Connection, now: Timestamp) -> Result<()> {
    run(db, "UPDATE holds SET due = min(due, ?) WHERE state = 'limited' OR reason LIKE '%`during`%'", [millis(now)])
        .map(drop)
}

/// `None` when the limit has room for the group. Otherwise its `overflow` is applied.
pub fn check_limit(db: &Connection, group: &Group, limit: &Limit, now: Timestamp) -> Result<Option<Fate>> {
    let Some((room_at, is_certain)) = full_until(db, group, limit, now)? else { return Ok(None) };
    let (rule, reason) = (&*group.rule, format!("it is over {limit}"));
    if limit.overflow == Overflow::Drop && is_certain {
        let saved = settle(db, group, i64::MAX, "dropped", &reason, None)?;
        add(db, now, rule, "saved", saved)?;
        return Ok(Some(Fate::Dropped));
    }
    let sql = "SELECT id FROM holds WHERE state = 'limited' AND rule = ? AND limit_key = ? AND id != ? AND events + ? <= ? ORDER BY id DESC LIMIT 1";
    let digest: Option<i64> =
        first(db, sql, params![rule, group.limit_key, group.id, group.events, LARGEST_DIGEST], |row| row.get(0))?;
    if let Some(digest) = digest.filter(|_| limit.overflow == Overflow::Digest) {
        let moved = run(db, "UPDATE members SET hold = ? WHERE hold = ?", [digest, group.id])?;
        run(db, "UPDATE holds SET events = events + ? WHERE id = ?", [moved as i64, digest])?;
        run(db, "DELETE FROM holds WHERE id = ?", [group.id])?;
    }
    // All that wait under this key move together, which keeps their order.
    let sql = "UPDATE holds SET state = 'limited', due = ?1, reason = ?2
               WHERE id = ?3 OR id IN (SELECT id FROM holds WHERE state = 'limited' AND rule = ?4 AND limit_key = ?5 AND due < ?1)";
    run(db, sql, params![room_at, reason, group.id, rule, group.limit_key])?;
    Ok(Some(Fate::Held))
}

/// When there will be room, and whether it is certain that there is none now.
fn full_until(db: &Connection, group: &Group, limit: &Limit, now: Timestamp) -> Result<Option<(i64, bool)>> {
    let per = limit.per.as_millis() as i64;
    let sql = "SELECT time, tokens, estimate FROM spending WHERE rule = ? AND key = ? AND time > ? ORDER BY time DESC";
    let spent: Vec<(i64, i64, i64)> =
        all(db, sql, params![&*group.rule, group.limit_key, millis(now) - per], |row| Ok(row.try_into()?))?;
    // Newest first: the firing that fills the limit is the one that must leave the period.
    let filled_by = |most: Option<i64>, cost: fn(&(i64, i64, i64)) -> i64| {
        let mut sum = 0;
        let filling = spent.iter().find(|firing| {
            sum += cost(firing);
            most.is_some_and(|most| sum >= most)
        });
        filling.map(|(time, ..)| time + per)
    };
    let tokens = limit.tokens.map(|tokens| tokens as i64);
    let certain = filled_by(limit.runs.map(i64::from), |_| 1).max(filled_by(tokens, |firing| firing.1));
    let estimated = || filled_by(tokens, |firing| firing.1 + firing.2).map(|_| (millis(now) + ESTIMATE_WAIT_MS, false));
    Ok(certain.map(|time| (time, true)).or_else(estimated))
}

pub fn release(db: &Connection, release: &Release, now: Timestamp) -> Result<(Fate, Receipt)> {
    let Release { group, through, limit, estimated_tokens, will_report, admission } = release;
    if !super::exists(db, "SELECT 1 FROM members WHERE seq = ? AND hold = ?", [through, &group.id])? {
        return Ok((Fate::Held, Receipt::default()));
    }
    if let Some(limit) = limit {
        if let Some(fate) = check_limit(db, group, limit, now)? {
            return Ok((fate, Receipt::default()));
        }
        let (tokens, estimate) =
            if *will_report { (0, *estimated_tokens as i64) } else { (*estimated_tokens as i64, 0) };
        let sql =
            "INSERT INTO spending (rule, key, time, expires, event, tokens, estimate) VALUES (?, ?, ?, ?, ?, ?, ?)";
        run(
            db,
            sql,
            params![
                &*group.rule,
                group.limit_key,
                millis(now),
                later(now, limit.per),
                admission.event.id,
                tokens,
                estimate
            ],
        )?;
    }
    let reason = if group.events > 1 { format!("it fired in a batch of {}", group.events) } else { "it fired".into() };
    let own_runs = settle(db, group, *through, "released", &reason, Some(admission.event.id))?;
    let runs = admission
        .firings
        .iter()
        .flat_map(|firing| &firing.jobs)
        .filter(|job| job.spec.action.name() == "agent")
        .count();
    add(db, now, &group.rule, "saved", (own_runs - runs as i64).max(0))?;
    Ok((Fate::Fired, events::follow(db, admission, now)?))
}

/// Ends the hold on the members up to `through`, and gives how many agent runs they would have made alone.
fn settle(
    db: &Connection,
    group: &Group,
    through: i64,
    state: &str,
    reason: &str,
    fired_with: Option<EventId>,
) -> Result<i64> {
    let sql = "SELECT count(*) FROM members, json_each(spec, '$.own_jobs') WHERE hold = ? AND seq <= ? AND value -> '$.action.agent' IS NOT NULL";
    let own_runs = first(db, sql, [group.id, through], |row| row.get(0))?.unwrap_or(0);
    let sql = "UPDATE members SET hold = NULL, spec = NULL, state = ?, reason = ?, fired_with = ? WHERE hold = ? AND seq <= ? RETURNING event";
    let ended: Vec<EventId> =
        all(db, sql, params![state, reason, fired_with, group.id, through], |row| Ok(row.get(0)?))?;
    let sql = "UPDATE events SET outcome = iif(?1 = 'dropped', ?1, 'fired'), reason = ?2
               WHERE id IN (?3, (SELECT parent FROM events WHERE id = ?3)) AND outcome IN ('held', 'dropped')";
    ended.iter().try_for_each(|event| run(db, sql, params![state, reason, event]).map(drop))?;
    run(db, "UPDATE holds SET events = events - ? WHERE id = ?", [ended.len() as i64, group.id])?;
    run(db, "DELETE FROM holds WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM members WHERE hold = ?1)", [group.id])?;
    Ok(own_runs)
}

/// Replaces a firing's estimate with what its run has used.
pub fn report_tokens(db: &Connection, rule: &str, event: Option<EventId>, tokens: i64) -> Result<()> {
    let sql = "UPDATE spending SET tokens = tokens + ?3, estimate = 0
               WHERE rowid = (SELECT rowid FROM spending WHERE event = ?2 AND rule = ?1 ORDER BY estimate = 0 LIMIT 1)";
    run(db, sql, params![rule, event, tokens]).map(drop)
}

pub fn notes(db: &Connection, event: EventId) -> Result<Vec<HoldNote>> {
    let sql = "SELECT members.rule, members.state, coalesce(holds.reason, members.reason), due, fired_with
               FROM members LEFT JOIN holds ON holds.id = hold WHERE event = ? ORDER BY seq";
    all(db, sql, [event], |row| {
        let (rule, state, reason, due, fired_with): (_, _, _, Option<i64>, _) = row.try_into()?;
        Ok(HoldNote { rule, state, reason, due: due.map(time), fired_with })
    })
}
