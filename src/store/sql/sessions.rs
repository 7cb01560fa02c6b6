//! Sessions: their history, and the wakes that wait for them.

use jiff::Timestamp;

use super::jobs::{self, select_jobs};
use super::{Db, all, first, millis, params, prune, run, turns};
use crate::store::{Result, SessionWrite, StoredSession};

/// Older ones are dropped, which only happens with compaction off.
const MAX_MESSAGES: u32 = 1000;

pub fn open(db: &Db, key: &str, most_wakes: usize) -> Result<StoredSession> {
    let state = first(db, "SELECT state FROM sessions WHERE key = ?", [key], |row| row.get::<String>(0))?;
    let history = all(db, "SELECT message FROM messages WHERE session = ? ORDER BY seq", [key], |row| {
        Ok(serde_json::from_str(&row.get::<String>(0)?)?)
    })?;
    let oldest = params![turns::wake_lane(key), most_wakes as i64];
    let wakes = all(db, select_jobs!("WHERE lane = ? AND finished IS NULL ORDER BY seq LIMIT ?"), oldest, jobs::read)?;
    if let Some(newest) = wakes.last() {
        // Only the newest can take a twin, so only it needs the mark.
        run(db, "UPDATE jobs SET lease = 0 WHERE id = ?", [newest.id])?;
    }
    Ok(StoredSession { history, state: state.map(|text| serde_json::from_str(&text)).transpose()?, wakes })
}

pub fn write(db: &Db, SessionWrite { key, state, drop_oldest, append }: &SessionWrite, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET updated = excluded.updated, state = excluded.state";
    run(db, sql, params![key, millis(now), serde_json::to_string(state)?])?;
    let sql = "DELETE FROM messages WHERE seq IN (SELECT seq FROM messages WHERE session = ? ORDER BY seq LIMIT ?)
        RETURNING octet_length(message)";
    prune::delete_counted(db, sql, params![key, *drop_oldest as i64])?;
    for message in append {
        let sql = "INSERT INTO messages (session, time, message) VALUES (?, ?, ?)";
        let message = serde_json::to_string(message)?;
        prune::grow(db, message.len() as i64 + prune::ROW_BYTES);
        run(db, sql, params![key, millis(now), message])?;
    }
    let sql = "DELETE FROM messages WHERE seq IN (SELECT seq FROM messages WHERE session = ?
               ORDER BY seq DESC LIMIT 1000 OFFSET ?)
        RETURNING octet_length(message)";
    prune::delete_counted(db, sql, params![key, MAX_MESSAGES])
}
