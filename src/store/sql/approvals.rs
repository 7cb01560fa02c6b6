use jiff::Timestamp;
use serde_json::Value;

use super::{Db, millis, params, run, value};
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
    let sql = "INSERT INTO questions (id, job, lease, expires, paused) VALUES (?, ?, ?, ?, ?)";
    run(db, sql, params![id, job, token, millis(expires), paused])
}

pub fn answer(db: &Db, id: &str, approves: bool, now: Timestamp) -> Result<Option<Value>> {
    let sql = "UPDATE questions SET answer = ? WHERE id = ? AND answer IS NULL AND expires > ?
        AND (job IS NULL OR EXISTS (SELECT 1 FROM jobs WHERE jobs.id = questions.job AND jobs.lease = questions.lease))
        RETURNING coalesce(paused, 'null')";
    let paused: Option<String> = value(db, sql, params![approves, id, millis(now)])?;
    Ok(paused.map(|text| serde_json::from_str(&text)).transpose()?)
}

pub fn answer_to(db: &Db, id: &str) -> Result<Option<bool>> {
    value(db, "SELECT answer FROM questions WHERE id = ? AND answer IS NOT NULL", params![id])
}
