//! Small things that outlive a restart: what each hook has done, and named values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::Value;

use super::{all, first, millis, run, time};
use crate::store::{Activity, Result, Tally};

pub fn count(db: &Connection, Activity { owner, is_run, error }: &Activity, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO activity VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET runs = runs + ?2, last_run = iif(?2, ?3, last_run), last_error = coalesce(?4, last_error)";
    run(db, sql, params![&**owner, is_run, millis(now), error]).map(drop)
}

pub fn tallies(db: &Connection) -> Result<BTreeMap<String, Tally>> {
    let read = |row: &rusqlite::Row| {
        Ok((row.get(0)?, Tally { runs: row.get(1)?, last_run: Some(time(row.get(2)?)), last_error: row.get(3)? }))
    };
    Ok(all(db, "SELECT owner, runs, last_run, last_error FROM activity", [], read)?.into_iter().collect())
}

pub fn get(db: &Connection, name: &str) -> Result<Option<Value>> {
    let text: Option<String> = first(db, "SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?;
    Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
}

pub fn set(db: &Connection, name: &str, value: &Value) -> Result<()> {
    run(
        db,
        "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2",
        params![name, value.to_string()],
    )
    .map(drop)
}
