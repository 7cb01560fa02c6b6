//! Small things that outlive a restart: what each hook and rule has done, and named values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::Value;

use super::{all, first, millis, run, time};
use crate::store::{Activity, Counts, Result, Tally};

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

const HOUR_MS: i64 = 3_600_000;

pub fn add(db: &Connection, now: Timestamp, rule: &str, name: &str, amount: i64) -> Result<()> {
    let sql = "INSERT INTO counts VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET value = value + ?4";
    if amount == 0 {
        Ok(())
    } else {
        run(db, sql, params![millis(now) / HOUR_MS * HOUR_MS, rule, name, amount]).map(drop)
    }
}

fn grouped<K: Ord>(rows: Vec<(K, String, i64)>) -> BTreeMap<K, Counts> {
    rows.into_iter().fold(BTreeMap::new(), |mut groups, (key, name, value)| {
        groups.entry(key).or_insert_with(Counts::new).insert(name, value);
        groups
    })
}

pub fn counts_by_rule(db: &Connection) -> Result<BTreeMap<String, Counts>> {
    all(db, "SELECT rule, name, sum(value) FROM counts WHERE rule != '' GROUP BY rule, name", [], |row| {
        Ok(row.try_into()?)
    })
    .map(grouped)
}

pub fn counts_by_hour(db: &Connection, since: Timestamp) -> Result<BTreeMap<Timestamp, Counts>> {
    let sql = "SELECT hour, name, sum(value) FROM counts WHERE hour > ? GROUP BY hour, name";
    all(db, sql, [millis(since) - HOUR_MS], |row| Ok((time(row.get(0)?), row.get(1)?, row.get(2)?))).map(grouped)
}
