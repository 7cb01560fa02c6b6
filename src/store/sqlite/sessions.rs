//! Sessions: their history, and the wakes that wait for them.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::jobs::{self, select_jobs};
use super::{all, first, millis, queue, run};
use crate::store::{Exchange, Result, Session};

/// Older ones are dropped. It is even, so that a history never begins with a reply.
const MAX_MESSAGES: u32 = 400;

pub fn open(db: &Connection, key: &str, most_wakes: usize) -> Result<Session> {
    let provenance = first(db, "SELECT provenance FROM sessions WHERE key = ?", [key], |row| row.get::<_, String>(0))?;
    let history = all(db, "SELECT message FROM messages WHERE session = ? ORDER BY seq", [key], |row| {
        Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
    })?;
    let oldest = params![queue::wake_lane(key), most_wakes as i64];
    let wakes = all(db, select_jobs!("WHERE lane = ? AND finished IS NULL ORDER BY seq LIMIT ?"), oldest, jobs::read)?;
    if let Some(newest) = wakes.last() {
        // Only the newest can take a twin, so only it needs the mark.
        run(db, "UPDATE jobs SET lease = 0 WHERE id = ?", [newest.id])?;
    }
    Ok(Session {
        history,
        provenance: provenance.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default(),
        wakes,
    })
}

pub fn record(db: &Connection, Exchange { session, messages, provenance }: &Exchange, now: Timestamp) -> Result<()> {
    run(
        db,
        "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)",
        params![session, millis(now), serde_json::to_string(provenance)?],
    )?;
    for message in messages {
        let sql = "INSERT INTO messages (session, time, message) VALUES (?, ?, ?)";
        run(db, sql, params![session, millis(now), serde_json::to_string(message)?])?;
    }
    let sql = "DELETE FROM messages WHERE seq IN (SELECT seq FROM messages WHERE session = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)";
    run(db, sql, params![session, MAX_MESSAGES]).map(drop)
}
