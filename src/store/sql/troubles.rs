//! One row for each kind of trouble and subject, so that a storm of failures takes no more room than one.

use std::time::Duration;

use jiff::Timestamp;

use super::{Db, Row, all, bounded, millis, params, run, time};
use crate::store::{Result, Trouble, TroubleTally};

pub fn note(db: &Db, Trouble { kind, subject, why, job, event }: &Trouble, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO troubles (kind, subject, untold, since, latest, job, event, why) VALUES (?1, ?2, 1, ?3, ?3, ?4, ?5, ?6)
               ON CONFLICT (kind, subject) DO UPDATE SET untold = troubles.untold + 1,
               since = CASE troubles.untold WHEN 0 THEN excluded.since ELSE troubles.since END,
               latest = excluded.latest, job = excluded.job, event = excluded.event, why = excluded.why";
    run(db, sql, params![<&str>::from(kind), bounded(subject.clone()), millis(now), job, event, why])
}

pub fn recent(db: &Db, since: Timestamp) -> Result<Vec<TroubleTally>> {
    let sql = "SELECT subject, why, job, event, kind, latest, untold, since, told, gap FROM troubles
               WHERE untold > 0 OR latest >= ?1 OR told >= ?1 ORDER BY since";
    all(db, sql, [millis(since)], |row: &Row| {
        let (subject, why, job, event, kind): (_, _, _, _, &str) = row.tuple()?;
        Ok(TroubleTally {
            latest: Trouble { kind: serde_json::from_value(kind.into())?, subject, why, job, event },
            latest_time: time(row.get(5)?),
            untold: row.get(6)?,
            since: time(row.get(7)?),
            told: time(row.get(8)?),
            gap: Duration::from_millis(row.get::<i64>(9)?.unsigned_abs()),
        })
    })
}

/// Cases that came after the tally was read stay untold.
pub fn mark_told(db: &Db, TroubleTally { latest, untold, told, gap, .. }: &TroubleTally) -> Result<()> {
    let sql = "UPDATE troubles SET untold = untold - ?1, since = latest, told = ?2, gap = ?3
               WHERE kind = ?4 AND subject = ?5 AND untold >= ?1";
    run(db, sql, params![untold, millis(*told), gap.as_millis() as i64, <&str>::from(latest.kind), latest.subject])
}
