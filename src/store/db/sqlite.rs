//! The SQLite backend: one file, one writer, a sync for each commit.

use std::fs::{File, OpenOptions};
use std::mem::ManuallyDrop;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql, TransactionBehavior, params_from_iter};

use super::{Backend, Cell, Db, Row};
use crate::store::{Result, StoreError};

/// The schema's version is how many of these have run. A released one is never edited.
const MIGRATIONS: &[&str] =
    &[include_str!("../migrations/sqlite_0001.sql"), include_str!("../migrations/sqlite_0002.sql")];

/// After so long without a nudge the log is copied too, which lets the file shrink. Past this size it is also emptied.
const IDLE: Duration = Duration::from_secs(5);
const IDLE_LOG_BYTES: u64 = 2 << 20;

pub fn open(path: &Path) -> Result<Db> {
    // SQLite gives its journal files the mode of this one.
    // Only if it is new: closing a descriptor would drop the locks of this process's other connections.
    if !path.exists() {
        OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
    }
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(5))?;
    // Before anything that would write: a newer store is left as it is.
    if version(&db)? < MIGRATIONS.len() {
        // Only a file that is new or rewritten can learn to shrink. Without the room for that, it keeps its free pages.
        let _ = db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -8000;",
    )?;
    migrated(db)
}

pub fn open_in_memory() -> Result<Db> {
    migrated(Connection::open_in_memory()?)
}

/// Spills to a temporary file, so that its memory stays flat however much it holds. It is one transaction that is never
/// committed, as each commit would cost more than its work.
pub fn open_scratch() -> Result<Db> {
    let db = migrated(Connection::open("")?)?;
    db.script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; BEGIN")?;
    Ok(db)
}

/// For reading beside the writer, which a long search must not hold up.
pub fn open_reader(path: &Path) -> Result<Db> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(Duration::from_secs(5))?;
    if version(&db)? == 0 {
        return Err(StoreError::Refused("it is not an openclaw store".into()));
    }
    Ok(Db::new(Backend::Sqlite(db)))
}

fn version(db: &Connection) -> Result<usize> {
    let (found, known) = (db.pragma_query_value(None, "user_version", |row| row.get(0))?, MIGRATIONS.len() as u32);
    if found > known { Err(StoreError::Newer { found, known }) } else { Ok(found as usize) }
}

fn migrated(mut db: Connection) -> Result<Db> {
    db.set_prepared_statement_cache_capacity(96);
    if version(&db)? < MIGRATIONS.len() {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for migration in MIGRATIONS.iter().skip(version(&transaction)?) {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(Db::new(Backend::Sqlite(db)))
}

pub(super) fn run(db: &Connection, sql: &str, params: &[Cell]) -> Result<usize> {
    let before = db.total_changes();
    db.prepare_cached(sql)?.execute(params_from_iter(params))?;
    Ok((db.total_changes() - before) as usize)
}

pub(super) fn each(
    db: &Connection,
    sql: &str,
    params: &[Cell],
    take: &mut dyn FnMut(&Row) -> Result<bool>,
) -> Result<()> {
    let mut statement = db.prepare_cached(sql)?;
    let width = statement.column_count();
    let mut rows = statement.query(params_from_iter(params))?;
    while let Some(row) = rows.next()? {
        let cell = |column| {
            Ok(match row.get_ref(column)? {
                ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                ValueRef::Integer(number) => Cell::Int(number),
                ValueRef::Blob(bytes) => Cell::Bytes(bytes),
                // Damage to one row must not fail the query. No reader takes this for JSON.
                text => Cell::Text(text.as_str().unwrap_or("\u{fffd}")),
            })
        };
        if !take(&Row(&(0..width).map(cell).collect::<Result<Vec<_>>>()?))? {
            break;
        }
    }
    Ok(())
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(slot),
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Bytes(bytes) => bytes.to_sql(slot),
        }
    }
}

/// Copies the log into the file on a thread of its own, so that the writer finds little left when it does the same.
pub fn start_checkpoints(path: PathBuf) -> Result<mpsc::SyncSender<()>> {
    let (nudge, nudges) = mpsc::sync_channel(0);
    std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
        let (mut opened, mut copied) = (None, None);
        loop {
            let is_idle = match nudges.recv_timeout(IDLE) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                nudged => nudged.is_err(),
            };
            let Ok(log) = std::fs::metadata(format!("{}-wal", path.display())) else { continue };
            let is_large = log.len() > IDLE_LOG_BYTES;
            if std::mem::replace(&mut copied, log.modified().ok()) == copied && is_idle && !is_large {
                continue;
            }
            // Never closed, which would drop the locks of this process's connections.
            opened = opened.or_else(|| Some((open(&path).ok()?, ManuallyDrop::new(File::open(&path).ok()?))));
            // The writer's own checkpoint makes up for one that fails.
            let Some((db, file)) = &opened else { continue };
            let _ = db.script("PRAGMA wal_checkpoint(PASSIVE)");
            // SQLite syncs only once it has caught up, which under load leaves tens of MB for the writer to wait for.
            let _ = file.sync_data();
            if is_idle && is_large {
                // It would hold up the writer while it waits for a reader.
                let _ = db.script("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
            }
        }
    })?;
    Ok(nudge)
}
