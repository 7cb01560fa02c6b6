//! Events that resume or end flows.

use jiff::Timestamp;

use super::{Db, all, first, flows, millis, params, run, value};
use crate::event::EventId;
use crate::event::flow::Signal;
use crate::event::plan::Item;
use crate::store::Result;

/// For an event that is stored. One that never happened does nothing.
pub fn send(
    db: &Db,
    event: EventId,
    Signal { key, is_cancel, item, .. }: &Signal,
    weight: usize,
    now: Timestamp,
) -> Result<()> {
    let Some(seq) = value::<i64, 1>(db, "SELECT seq FROM events WHERE id = ?", [event])? else { return Ok(()) };
    let (index, field) = (item.as_ref().map_or(-1, |item| item.index as i64), item.as_ref().map(|item| &*item.field));
    run(db, "INSERT INTO signals VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", params![key, seq, index, field])?;
    if !is_cancel {
        let sql = "UPDATE flows SET due = ?1, version = version + 1, weight = weight + ?3 WHERE signal = ?2 AND finished IS NULL";
        return run(db, sql, params![millis(now), key, weight as i64]);
    }
    let sql = "SELECT flows.id FROM cancel_keys JOIN flows ON flows.id = flow JOIN events ON events.id = flows.event
               WHERE key = ? AND events.seq < ?";
    all(db, sql, params![key, seq], |row| row.get::<String>(0))?.iter().try_for_each(|flow| end(db, flow, event, now))
}

fn end(db: &Db, flow: &str, by: EventId, now: Timestamp) -> Result<()> {
    flows::cancel(db, flow, &format!("the event {by} fits its `cancelOn`"), Some(by), now)?;
    note_effect(db, by, "it ended a flow")
}

/// An event that no rule took has done something after all.
pub fn note_effect(db: &Db, event: EventId, reason: &str) -> Result<()> {
    let sql = "UPDATE events SET outcome = 'fired', reason = ? WHERE id = ? AND outcome IN ('unmatched', 'ignored')";
    run(db, sql, params![reason, event])
}

/// Replaces a flow's keys, and ends it if such an event has come since its own.
pub fn set_cancel_keys(db: &Db, flow: &str, keys: &[String], now: Timestamp) -> Result<()> {
    run(db, "DELETE FROM cancel_keys WHERE flow = ?", [flow])?;
    for key in keys {
        run(db, "INSERT INTO cancel_keys VALUES (?, ?) ON CONFLICT DO NOTHING", params![flow, key])?;
        if let Some((event, _)) = first_unused(db, flow, key, Timestamp::MAX)? {
            return end(db, flow, event, now);
        }
    }
    Ok(())
}

pub fn first_unused(db: &Db, flow: &str, key: &str, until: Timestamp) -> Result<Option<(EventId, Option<Item>)>> {
    let sql = "SELECT events.id, signals.item, field FROM signals JOIN events ON events.seq = signals.seq
               WHERE key = ?2 AND events.time <= ?3
               AND signals.seq > (SELECT own.seq FROM flows JOIN events own ON own.id = flows.event WHERE flows.id = ?1)
               AND NOT EXISTS (SELECT 1 FROM flow_events WHERE flow = ?1 AND event = events.id
                               AND flow_events.item = signals.item AND role = 'resumed')
               ORDER BY signals.seq, signals.item LIMIT 1";
    first(db, sql, params![flow, key, millis(until)], |row| {
        let (event, index, field): (_, i64, Option<&str>) = row.tuple()?;
        Ok((event, field.map(|field| Item { field: field.into(), index: index as usize })))
    })
}
