//! What rules remember.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Result, Store, sql};
use crate::event::Provenance;
use crate::event::flow::MemoryChange;

/// A remembered value.
#[derive(Serialize)]
pub struct Remembered {
    pub key: String,
    pub value: Value,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub updated: Timestamp,
    pub expires: Option<Timestamp>,
}

/// The value that a change has left, or why it was not made.
pub type MemoryOutcome = std::result::Result<Value, String>;

impl Store {
    pub async fn recall(&self, keys: Vec<String>, now: Timestamp) -> Result<Vec<Remembered>> {
        self.read(move |db| keys.iter().filter_map(|key| sql::memory::get(db, key, now).transpose()).collect()).await
    }

    /// By key.
    pub async fn memory(&self, prefix: String, now: Timestamp) -> Result<Vec<Remembered>> {
        self.search(move |db| sql::memory::list(db, &prefix, now)).await
    }

    pub async fn change_memory(&self, change: MemoryChange, by: Provenance, now: Timestamp) -> Result<MemoryOutcome> {
        self.write(self.locks(|locks| locks.add(&change.key)), move |db| sql::memory::change(db, &change, &by, now))
            .await
    }
}
