//! Keeps the store within its bounds. A job that is pending or dead is never pruned, nor is its event.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::{all, exists, first, millis, run};
use crate::event::EventId;
use crate::store::{Result, Retention};

const STEP: u32 = 200;

pub fn used_bytes(db: &Connection) -> Result<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(first(db, sql, [], |row| row.get::<_, i64>(0))?.unwrap_or(0) as u64)
}

fn cutoff(retention: Retention, now: Timestamp) -> i64 {
    millis(now) - retention.max_age.as_millis() as i64
}

/// One step over the events after `seq`. Gives where the next step starts, if one is needed.
pub fn events(db: &Connection, seq: i64, retention: Retention, now: Timestamp) -> Result<Option<i64>> {
    // Some room is made beyond the need, so that a store at its limit is not pruned on every event.
    let is_too_large = used_bytes(db)? > retention.max_bytes / 20 * 19;
    let sql = "SELECT seq, id, time FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
    let oldest: Vec<(i64, EventId, i64)> = all(db, sql, params![seq, STEP], |row| Ok(row.try_into()?))?;
    for (seq, id, time) in &oldest {
        if !is_too_large && *time >= cutoff(retention, now) {
            return Ok(None);
        }
        let needed = "SELECT 1 FROM jobs WHERE event = ?1 AND state NOT IN ('done', 'cancelled')
                      UNION ALL SELECT 1 FROM members INDEXED BY members_of_event WHERE event = ?1 AND hold IS NOT NULL";
        if !exists(db, needed, [id])? {
            run(db, "DELETE FROM members WHERE event = ?", [id])?;
            run(db, "DELETE FROM jobs WHERE event = ?", [id])?;
            run(db, "DELETE FROM events WHERE seq = ?", [seq])?;
        }
    }
    Ok(oldest.last().map(|(seq, ..)| *seq))
}

/// One step over the keys after `key`.
pub fn dedupe_keys(db: &Connection, key: &[u8], now: Timestamp) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT max(key) FROM (SELECT key FROM dedupe WHERE key > ? ORDER BY key LIMIT ?)";
    let last: Option<Vec<u8>> = first(db, sql, params![key, STEP * 10], |row| row.get(0))?.flatten();
    run(db, "DELETE FROM dedupe WHERE key > ? AND key <= ? AND expires <= ?", params![key, last, millis(now)])?;
    Ok(last)
}

/// Finished jobs that belong to no event, and sessions that nothing has touched. A main session is kept.
pub fn leftovers(db: &Connection, retention: Retention, now: Timestamp) -> Result<()> {
    let before = [cutoff(retention, now)];
    run(db, "DELETE FROM jobs WHERE event IS NULL AND state IN ('done', 'cancelled') AND finished < ?", before)?;
    run(db, "DELETE FROM counts WHERE hour < ?", before)?;
    run(db, "DELETE FROM questions WHERE expires < ?", before)?;
    run(db, "DELETE FROM spending WHERE expires < ?", [millis(now)])?;
    let sql = "DELETE FROM sessions WHERE updated < ? AND key NOT GLOB 'agent:*:main' RETURNING key";
    for key in all(db, sql, before, |row| Ok(row.get::<_, String>(0)?))? {
        run(db, "DELETE FROM messages WHERE session = ?", [key])?;
    }
    Ok(())
}

/// The bytes in use, or what is wrong.
pub fn check(db: &Connection) -> Result<std::result::Result<u64, String>> {
    let verdict: Option<String> = first(db, "PRAGMA quick_check(1)", [], |row| row.get(0))?;
    verdict.filter(|verdict| verdict != "ok").map_or_else(|| used_bytes(db).map(Ok), |damage| Ok(Err(damage)))
}

pub fn all_jobs(db: &Connection) -> Result<()> {
    run(db, "DELETE FROM jobs", []).map(drop)
}
