//! Named values that outlive a restart, such as the owner's latest chat.

use serde_json::Value;

use super::{Db, first, params, run};
use crate::store::Result;

pub fn get(db: &Db, name: &str) -> Result<Option<Value>> {
    first(db, "SELECT value FROM facts WHERE name = ?", [name], |row| Ok(serde_json::from_str(row.get(0)?)?))
}

pub fn set(db: &Db, name: &str, value: &Value) -> Result<()> {
    let sql = "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2 WHERE facts.value != ?2";
    run(db, sql, params![name, value.to_string()])
}
