//! Remembered values. A change is made inside its event's transaction, under its key's lock.

use jiff::Timestamp;
use serde_json::Value;

use super::{Db, Row, all, first, later, millis, params, prune, run, time};
use crate::event::Provenance;
use crate::event::flow::{MemoryChange, MemoryChangeKind};
use crate::lang::memory::sum;
use crate::store::{MemoryOutcome, Remembered, Result, StoreError};

fn read(row: &Row) -> Result<Remembered> {
    let (key, value, provenance, updated, expires): (_, &str, &str, _, Option<i64>) = row.tuple()?;
    let (value, provenance) = (serde_json::from_str(value)?, serde_json::from_str(provenance)?);
    Ok(Remembered { key, value, provenance, updated: time(updated), expires: expires.map(time) })
}

pub fn get(db: &Db, key: &str, now: Timestamp) -> Result<Option<Remembered>> {
    // No such key can be stored, and PostgreSQL would refuse the question.
    if key.contains('\0') {
        return Ok(None);
    }
    let sql = "SELECT key, value, provenance, updated, expires FROM memory WHERE key = ? AND (expires IS NULL OR expires > ?)";
    let named = |error| serde::de::Error::custom(format!("see `openclaw state list` for `{key}`: {error}"));
    first(db, sql, params![key, millis(now)], |row| read(row).map_err(|error| StoreError::Unreadable(named(error))))
}

/// Whether each key still has this value.
pub fn holds(db: &Db, recalled: &[(String, Option<Value>)], now: Timestamp) -> Result<bool> {
    for (key, value) in recalled {
        if get(db, key, now)?.map(|stored| stored.value) != *value {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn list(db: &Db, prefix: &str, now: Timestamp) -> Result<Vec<Remembered>> {
    let sql = "SELECT key, value, provenance, updated, expires FROM memory
               WHERE substr(key, 1, length(?1)) = ?1 AND (expires IS NULL OR expires > ?2) ORDER BY key";
    // One that is damaged must not hide the others, and its owner needs its key to delete it.
    let damaged = |row: &Row| {
        let (value, provenance) = ("[it cannot be read]".into(), Provenance::external("a damaged record".into()));
        Ok(Remembered { key: row.get(0)?, value, provenance, updated: time(row.get(3)?), expires: None })
    };
    all(db, sql, params![prefix, millis(now)], |row| read(row).or_else(|_| damaged(row)))
}

pub fn change(
    db: &Db,
    MemoryChange { key, kind, lifetime }: &MemoryChange,
    by: &Provenance,
    now: Timestamp,
) -> Result<MemoryOutcome> {
    let mut provenance = by.clone();
    let value = match kind {
        MemoryChangeKind::Forget => None,
        MemoryChangeKind::Set(value) => Some(value.clone()),
        MemoryChangeKind::Add(amount) => {
            let stored = get(db, key, now)?;
            stored.iter().for_each(|stored| provenance.absorb(&stored.provenance));
            match sum(stored.as_ref().map(|stored| &stored.value), amount) {
                Ok(sum) => Some(sum),
                Err(why) => return Ok(Err(format!("`{key}` {why}"))),
            }
        }
    };
    prune::delete_counted(db, "DELETE FROM memory WHERE key = ? RETURNING octet_length(value)", [key])?;
    let Some(value) = value else { return Ok(Ok(Value::Null)) };
    let (text, expires) = (value.to_string(), lifetime.map(|lifetime| later(now, lifetime)));
    prune::grow(db, text.len() as i64 + prune::ROW_BYTES);
    let row = params![key, millis(now), expires, serde_json::to_string(&provenance)?, text];
    run(db, "INSERT INTO memory VALUES (?, ?, ?, ?, ?)", row).map(|()| Ok(value))
}
