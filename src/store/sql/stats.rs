//! Counts of what each hook and rule has done.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Db, all, millis, params, run, time};
use crate::store::{Activity, Counts, Result, Tally};

pub fn note_activity(db: &Db, Activity { owner, is_run, error }: &Activity, now: Timestamp) -> Result<()> {
    let sql = "INSERT INTO activity VALUES (?, ?, ?, ?) ON CONFLICT (owner) DO UPDATE SET runs = activity.runs + excluded.runs,
        last_run = CASE excluded.runs WHEN 0 THEN activity.last_run ELSE excluded.last_run END,
        last_error = coalesce(excluded.last_error, activity.last_error)";
    run(db, sql, params![&**owner, is_run, millis(now), error])
}

pub fn tallies(db: &Db) -> Result<BTreeMap<String, Tally>> {
    let read = |row: &super::Row| {
        Ok((row.get(0)?, Tally { runs: row.get(1)?, last_run: Some(time(row.get(2)?)), last_error: row.get(3)? }))
    };
    Ok(all(db, "SELECT owner, runs, last_run, last_error FROM activity", params![], read)?.into_iter().collect())
}

const HOUR_MS: i64 = 3_600_000;

pub fn add(db: &Db, now: Timestamp, rule: &str, name: &'static str, amount: i64) {
    if amount != 0 {
        *db.counts.borrow_mut().entry((millis(now) / HOUR_MS * HOUR_MS, rule.to_owned(), name)).or_default() += amount;
    }
}

fn grouped<K: Ord>(rows: Vec<(K, String, i64)>) -> BTreeMap<K, Counts> {
    rows.into_iter().fold(BTreeMap::new(), |mut groups, (key, name, value)| {
        groups.entry(key).or_insert_with(Counts::new).insert(name, value);
        groups
    })
}

pub fn counts_by_rule(db: &Db) -> Result<BTreeMap<String, Counts>> {
    let sql = "SELECT rule, name, CAST(sum(value) AS BIGINT) FROM counts WHERE rule != '' GROUP BY rule, name";
    all(db, sql, params![], |row| row.tuple()).map(grouped)
}

pub fn counts_by_hour(db: &Db, since: Timestamp) -> Result<BTreeMap<Timestamp, Counts>> {
    let sql = "SELECT hour, name, CAST(sum(value) AS BIGINT) FROM counts WHERE hour > ? GROUP BY hour, name";
    all(db, sql, [millis(since) - HOUR_MS], |row| Ok((time(row.get(0)?), row.get(1)?, row.get(2)?))).map(grouped)
}
