//! Every statement, in the SQL that SQLite and PostgreSQL share.

pub mod approvals;
pub mod claim;
pub mod copy;
pub mod events;
pub mod flow_turns;
pub mod flows;
pub mod history;
pub mod jobs;
pub mod keys;
pub mod kv;
pub mod lease;
pub mod limits;
pub mod memory;
pub mod nodes;
pub mod prune;
pub mod queue;
pub mod remote_ids;
pub mod sessions;
pub mod signals;
pub mod sources;
pub mod stats;
pub mod storm;
pub mod troubles;
pub mod turns;
pub mod watches;

use std::time::Duration;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Result;
use super::db::{Db, FromCell, Row, ToCell, params};

/// A statement that gives each value of a column with its earliest `due`. It hops along an index on the two, so its
/// cost does not grow with the rows behind each value.
macro_rules! first_due_by {
    ($column:literal, $table:literal, $rows:literal) => {
        concat!(
            "SELECT * FROM (WITH RECURSIVE found (name) AS (SELECT min(",
            $column,
            ") FROM ",
            $table,
            " WHERE ",
            $rows,
            " UNION ALL SELECT (SELECT min(",
            $column,
            ") FROM ",
            $table,
            " WHERE ",
            $rows,
            " AND ",
            $column,
            " > found.name)",
            " FROM found WHERE found.name IS NOT NULL) SELECT found.name, (SELECT min(due) FROM ",
            $table,
            " WHERE ",
            $rows,
            " AND ",
            $column,
            " = found.name) FROM found WHERE found.name IS NOT NULL) AS times"
        )
    };
}
use first_due_by;

/// For a statement of `first_due_by`.
fn times(db: &Db, sql: &str) -> Result<Vec<(String, Timestamp)>> {
    all(db, sql, params![], |row| Ok((row.get(0)?, time(row.get(1)?))))
}

fn run<const N: usize>(db: &Db, sql: &str, params: [impl ToCell; N]) -> Result<()> {
    changed(db, sql, params).map(drop)
}

/// Gives the number of rows changed.
fn changed<const N: usize>(db: &Db, sql: &str, params: [impl ToCell; N]) -> Result<usize> {
    db.run(sql, &params.each_ref().map(ToCell::cell))
}

fn first<T, const N: usize>(
    db: &Db,
    sql: &str,
    params: [impl ToCell; N],
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Option<T>> {
    let mut found = None;
    db.each(sql, &params.each_ref().map(ToCell::cell), &mut |row| {
        read(row).map(|value| found = Some(value)).map(|()| false)
    })?;
    Ok(found)
}

fn all<T, const N: usize>(
    db: &Db,
    sql: &str,
    params: [impl ToCell; N],
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    db.each(sql, &params.each_ref().map(ToCell::cell), &mut |row| {
        read(row).map(|value| found.push(value)).map(|()| true)
    })?;
    Ok(found)
}

/// The first column of the first row.
fn value<T: for<'a> FromCell<'a>, const N: usize>(db: &Db, sql: &str, params: [impl ToCell; N]) -> Result<Option<T>> {
    first(db, sql, params, |row| row.get(0))
}

fn exists<const N: usize>(db: &Db, sql: &str, params: [impl ToCell; N]) -> Result<bool> {
    Ok(first(db, sql, params, |_| Ok(()))?.is_some())
}

/// A key that a sender had a hand in, as any index can hold it and give it back.
pub fn bounded(mut key: String) -> String {
    const MAX_BYTES: usize = 1500;
    if key.contains('\0') {
        key = key.replace('\0', "\u{2400}");
    }
    if key.len() > MAX_BYTES {
        let digest = hex::encode(Sha256::digest(&key));
        key.replace_range(key.floor_char_boundary(MAX_BYTES - digest.len()).., &digest);
    }
    key
}

fn millis(time: Timestamp) -> i64 {
    time.as_millisecond()
}

fn later(time: Timestamp, by: Duration) -> i64 {
    millis(time).saturating_add(by.as_millis() as i64)
}

fn time(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}
