//! Questions that wait for the owner's `/approve` or `/deny`, which may reach another node than the one that asked.

use jiff::Timestamp;
use serde_json::Value;

use super::{Lease, LockSet, Result, Store, sql};

/// The one who waits for an answer.
pub enum Asker<'a> {
    /// A running attempt. Its question closes with it, so that a late answer approves nothing.
    Attempt(&'a Lease),
    /// Nobody waits: whoever gets the answer goes on from this.
    Paused(Value),
}

impl Store {
    /// Gives the question's id.
    pub async fn ask(&self, asker: Asker<'_>, expires: Timestamp) -> Result<String> {
        let id = hex::encode(rand::random::<[u8; 4]>());
        let (lease, paused) = match asker {
            Asker::Attempt(lease) => (Some((lease.job, lease.token)), None),
            Asker::Paused(state) => (None, Some(state.to_string())),
        };
        let own = id.clone();
        self.write(LockSet::default(), move |db| sql::approvals::ask(db, &own, lease, paused.as_deref(), expires))
            .await?;
        Ok(id)
    }

    /// `None` when no such question is open. Otherwise it gives what was paused, or null.
    pub async fn answer(&self, id: String, approves: bool, now: Timestamp) -> Result<Option<Value>> {
        self.write(LockSet::default(), move |db| sql::approvals::answer(db, &id, approves, now)).await
    }

    pub async fn answer_to(&self, id: String) -> Result<Option<bool>> {
        self.read(move |db| sql::approvals::answer_to(db, &id)).await
    }
}
