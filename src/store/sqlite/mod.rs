//! The SQLite backend: one file, one writing thread, a sync for each group of calls.

pub mod events;
pub mod facts;
pub mod history;
pub mod jobs;
pub mod lease;
pub mod prune;
pub mod questions;
pub mod queue;
pub mod sessions;
pub mod storm;
mod writer;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql, TransactionBehavior};
use uuid::Uuid;

use super::{Result, StoreError};
use crate::event::{EventId, JobId};

pub use writer::Writer;

/// The schema's version is how many of these have run. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("0001_initial.sql")];

pub fn open(path: &Path) -> Result<Connection> {
    // SQLite gives its journal files the mode of this one.
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
    let mut db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(5))?;
    // Before anything that would write: a newer store is left as it is.
    version(&db)?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -8000;",
    )?;
    migrate(&mut db)?;
    Ok(db)
}

pub fn open_in_memory() -> Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    migrate(&mut db)?;
    Ok(db)
}

/// Spills to a temporary file, so that its memory stays flat however much it holds.
pub fn open_scratch() -> Result<Connection> {
    let mut db = Connection::open("")?;
    migrate(&mut db)?;
    db.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;")?;
    Ok(db)
}

/// For reading beside the writer, which a long search must not hold up.
pub fn open_reader(path: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(Duration::from_secs(5))?;
    Ok(db)
}

fn version(db: &Connection) -> Result<usize> {
    let (found, known) = (db.pragma_query_value(None, "user_version", |row| row.get(0))?, MIGRATIONS.len() as u32);
    if found > known { Err(StoreError::Newer { found, known }) } else { Ok(found as usize) }
}

fn migrate(db: &mut Connection) -> Result<()> {
    db.set_prepared_statement_cache_capacity(64);
    if version(db)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

/// Gives the number of rows changed.
fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(db.prepare_cached(sql)?.query_row(params, read).optional()?)
}

fn all<T>(db: &Connection, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

fn exists(db: &Connection, sql: &str, params: impl Params) -> Result<bool> {
    Ok(db.prepare_cached(sql)?.exists(params)?)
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

macro_rules! stored_as_bytes {
    ($($id:ident),*) => {$(
        impl ToSql for $id {
            fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
                self.0.as_bytes().to_sql(slot)
            }
        }

        impl FromSql for $id {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                <[u8; 16]>::column_result(value).map(|bytes| Self(Uuid::from_bytes(bytes)))
            }
        }
    )*};
}

stored_as_bytes!(EventId, JobId);
