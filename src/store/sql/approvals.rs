use jiff::Timestamp;
use serde_json::Value;

use super::{Db, first, millis, params, run};
use crate::event::JobId;
use crate::store::{LeaseToken, Result};

pub fn ask(
    db: &Db,
    id: &str,
    lease: Option<(JobId, LeaseToken)>,
    paused: Option<&str>,
    expires: Timestamp,
) -> Result<()> {
    let (job, token) = lease.unzip();
    run(
        db,
        "INSERT INTO questions (id, job, lease, expires, paused) VALUES (?, ?, ?, ?, ?)",
        params![id, job, token, millis(expires), paused],
    )
    .map(drop)
}

pub fn answer(db: &Db, id: &str, approves: bool, now: Timestamp) -> Result<Option<Value>> {
    let sql = "UPDATE questions SET answer = ? WHERE id = ? AND answer IS NULL AND expires > ?
        AND (job IS NULL OR EXISTS (SELECT 1 FROM jobs WHERE jobs.id = questions.job AND jobs.lease = questions.lease))
        RETURNING coalesce(paused, 'null')";
    let paused: Option<String> = first(db, sql, params![approves, id, millis(now)], |row| row.get(0))?;
    Ok(paused.map(|text| serde_json::from_str(&text)).transpose()?)
}

pub fn answer_to(db: &Db, id: &str) -> Result<Option<bool>> {
    first(db, "SELECT answer FROM questions WHERE id = ? AND answer IS NOT NULL", params![id], |row| row.get(0))
}
