//! Keeps the store within its bounds. A job that is pending or dead is never pruned, nor is its event; and so for a flow.

use jiff::Timestamp;

use super::{Db, ToCell, all, exists, first, millis, params, run, value};
use crate::event::EventId;
use crate::store::{Result, Retention, Trouble, TroubleKind};

const STEP: u32 = 200;
const MIN_LOG_BYTES: u64 = 4 << 20;
const MAX_LOG_BYTES: u64 = 48 << 20;

/// What a row takes besides its large columns, its indexes included.
pub const ROW_BYTES: i64 = 400;
/// Where the counts keep the size: before any hour that is asked for.
const SIZE_HOUR: i64 = i64::MIN;

/// PostgreSQL's files do not shrink when rows go, so its size is counted as they come and go.
pub fn grow(db: &Db, bytes: i64) {
    db.growth.update(|before| before + bytes);
    if db.is_postgres() {
        *db.counts.borrow_mut().entry((SIZE_HOUR, String::new(), "bytes")).or_default() += bytes;
    }
}

/// For a store that was filled by a copy.
pub fn measure(db: &Db) -> Result<()> {
    run(db, "DELETE FROM counts WHERE hour = ?", [SIZE_HOUR])?;
    let sql = "SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM (
        SELECT octet_length(details) + octet_length(body) + ?1 AS size FROM events WHERE details != ''
                UNION ALL SELECT octet_length(spec) + coalesce(octet_length(output), 0) + ?1 FROM jobs UNION ALL SELECT octet_length(value) + ?1 FROM memory UNION ALL SELECT octet_length(message) + ?1 FROM messages
        UNION ALL SELECT octet_length(spec) + ?1 FROM members WHERE spec IS NOT NULL
        UNION ALL SELECT octet_length(spec) + ?2 FROM flows) AS sizes";
    value(db, sql, [ROW_BYTES, super::flows::FLOW_BYTES]).map(|bytes| grow(db, bytes.unwrap_or(0)))
}

pub fn used_bytes(db: &Db) -> Result<u64> {
    let of_file = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    let bytes = if db.is_postgres() {
        first(db, "SELECT value FROM counts WHERE hour = ?", [SIZE_HOUR], |row| row.get::<i64>(0))
    } else {
        value(db, of_file, params![])
    };
    Ok(bytes?.unwrap_or(0).max(0) as u64)
}

/// One step of giving SQLite's free pages back to the disk. Some stay, as a store at its cap soon needs them. Whether
/// there are more to give.
pub fn shrink(db: &Db) -> Result<bool> {
    const PAGES: u32 = 1000;
    let sql = "SELECT 1 FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum
        WHERE auto_vacuum = 2 AND freelist_count > ? + page_count / 5";
    let has_spare = exists(db, sql, [PAGES])?;
    if has_spare {
        all(db, &format!("PRAGMA incremental_vacuum({PAGES})"), params![], |_| Ok(()))?;
    }
    Ok(has_spare)
}

/// Keeps SQLite's log in proportion to the cap. A long one makes for fewer checkpoints, but it is on the disk too.
pub fn limit_log(db: &Db, max_bytes: u64) -> Result<()> {
    let bytes = (max_bytes / 8).clamp(MIN_LOG_BYTES, MAX_LOG_BYTES);
    db.script(&format!("PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}", bytes / 4096, bytes / 3 * 4))
}

/// For a `DELETE` that returns each row's size.
pub fn delete_counted<const N: usize>(db: &Db, sql: &str, params: [impl ToCell; N]) -> Result<()> {
    all(db, sql, params, |row| row.get::<i64>(0))
        .map(|sizes| grow(db, -sizes.iter().filter(|size| **size > 0).map(|size| size + ROW_BYTES).sum::<i64>()))
}

fn cutoff(retention: Retention, now: Timestamp) -> i64 {
    millis(now) - retention.max_age.as_millis() as i64
}

/// One step over the events after `seq`. Gives where the next step starts, if one is needed.
pub fn events(db: &Db, seq: i64, retention: Retention, now: Timestamp) -> Result<Option<i64>> {
    // Some room is made beyond the need, so that a store at its limit is not pruned on every event.
    let is_too_large = used_bytes(db)? > retention.max_bytes / 20 * 19;
    let sql = "SELECT seq, id, time FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
    let oldest: Vec<(i64, EventId, i64)> = all(db, sql, params![seq, STEP], |row| row.tuple())?;
    for (seq, id, time) in &oldest {
        if !is_too_large && *time >= cutoff(retention, now) {
            return Ok(None);
        }
        let needed = "SELECT 1 FROM jobs WHERE event = ?1 AND state NOT IN ('done', 'cancelled')
                      UNION ALL SELECT 1 FROM members INDEXED BY members_of_event WHERE event = ?1 AND hold IS NOT NULL
                      UNION ALL SELECT 1 FROM watches WHERE event = ?1
                      UNION ALL SELECT 1 FROM flow_events JOIN flows ON flows.id = flow
                      WHERE flow_events.event = ?1 AND state NOT IN ('done', 'cancelled')";
        if !exists(db, needed, [id])? {
            flows_of(db, *id, *seq)?;
            run(db, "DELETE FROM members WHERE event = ?", [id])?;
            delete_counted(
                db,
                "DELETE FROM jobs WHERE event = ? RETURNING octet_length(spec) + coalesce(octet_length(output), 0)",
                [id],
            )?;
            let sql = "DELETE FROM events WHERE seq = ? RETURNING octet_length(details) + octet_length(body)";
            delete_counted(db, sql, [seq])?;
        }
    }
    Ok(oldest.last().map(|(seq, ..)| *seq))
}

/// A flow that is over goes with the latest of its events.
fn flows_of(db: &Db, event: EventId, seq: i64) -> Result<()> {
    let sql = "DELETE FROM flow_events WHERE event = ? RETURNING flow";
    for flow in all(db, sql, [event], |row| row.get::<String>(0))? {
        let sql = "DELETE FROM flows WHERE id = ? AND event = ? RETURNING octet_length(spec)";
        let size: Option<i64> = value(db, sql, params![flow, event])?;
        size.iter().for_each(|size| grow(db, -size - super::flows::FLOW_BYTES));
    }
    run(db, "DELETE FROM signals WHERE seq = ?", [seq])
}

/// When no history is left to go: some of the sessions that have been idle longest, if that can make room. Whether any went.
pub fn sessions(db: &Db, retention: Retention, now: Timestamp) -> Result<bool> {
    // With less than half of the room, it is not they that fill it.
    let sizes = "SELECT CAST(coalesce(sum(octet_length(message) + ?), 0) AS BIGINT) FROM messages";
    if value::<i64, _>(db, sizes, [ROW_BYTES])?.unwrap_or(0) as u64 <= retention.max_bytes / 2 {
        return Ok(false);
    }
    let sql = "DELETE FROM sessions WHERE key IN (SELECT key FROM sessions WHERE key NOT LIKE 'agent:%:main'
               AND NOT EXISTS (SELECT 1 FROM jobs WHERE lane = key AND finished IS NULL) ORDER BY updated LIMIT 20) RETURNING key";
    let keys = all(db, sql, params![], |row| row.get::<String>(0))?;
    for key in &keys {
        delete_counted(db, "DELETE FROM messages WHERE session = ? RETURNING octet_length(message)", [key])?;
        let why = format!("the history of {key} was dropped; raise settings.retention.maxBytes to keep more");
        super::troubles::note(db, &Trouble::new(TroubleKind::Full, "the store", &why, None), now)?;
    }
    Ok(!keys.is_empty())
}

/// One step over the keys after `key`.
pub fn dedupe_keys(db: &Db, key: &[u8], now: Timestamp) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT key FROM dedupe WHERE key > ? ORDER BY key LIMIT ?";
    let last = all(db, sql, params![key, STEP * 10], |row| row.get::<Vec<u8>>(0))?.pop();
    run(db, "DELETE FROM dedupe WHERE key > ? AND key <= ? AND expires <= ?", params![key, last, millis(now)])?;
    Ok(last)
}

/// Finished jobs that belong to no event, and sessions that nothing has touched. A main session is kept.
pub fn leftovers(db: &Db, retention: Retention, now: Timestamp) -> Result<()> {
    let before = [cutoff(retention, now)];
    let sql = "DELETE FROM jobs WHERE event IS NULL AND state IN ('done', 'cancelled') AND finished < ? RETURNING octet_length(spec) + coalesce(octet_length(output), 0)";
    delete_counted(db, sql, before)?;
    delete_counted(db, "DELETE FROM memory WHERE expires <= ? RETURNING octet_length(value)", [millis(now)])?;
    run(db, "DELETE FROM counts WHERE hour < ? AND hour >= 0", before)?;
    run(db, "DELETE FROM troubles WHERE latest < ? AND untold = 0", before)?;
    run(db, "DELETE FROM questions WHERE expires < ?", before)?;
    run(db, "DELETE FROM remote_ids WHERE expires < ?", [millis(now)])?;
    run(db, "DELETE FROM spending WHERE expires < ?", [millis(now)])?;
    let sql = "DELETE FROM sessions WHERE updated < ? AND key NOT LIKE 'agent:%:main' RETURNING key";
    for key in all(db, sql, before, |row| row.get::<String>(0))? {
        delete_counted(db, "DELETE FROM messages WHERE session = ? RETURNING octet_length(message)", [key])?;
    }
    Ok(())
}

/// The bytes in use, or what is wrong.
pub fn check(db: &Db) -> Result<Result<u64, String>> {
    let verdict: Option<String> = value(db, db.pick("PRAGMA quick_check(1)", "SELECT 'ok'"), params![])?;
    verdict.filter(|verdict| verdict != "ok").map_or_else(|| used_bytes(db).map(Ok), |damage| Ok(Err(damage)))
}

/// But for those that hold the results of a flow under way.
pub fn all_jobs(db: &Db) -> Result<()> {
    run(
        db,
        "DELETE FROM jobs WHERE flow IS NULL OR flow NOT IN (SELECT id FROM flows WHERE finished IS NULL)",
        params![],
    )
}
