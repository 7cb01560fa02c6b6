//! Several gateways on one store. One of them leads, and does what must be done only once.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{LockSet, Result, Store, sql};

/// A leader that stops attending loses the lead after this long.
pub const LEAD: Duration = Duration::from_secs(12);

/// One gateway on a shared store.
#[derive(Serialize)]
pub struct Node {
    /// What it says of itself.
    #[serde(flatten)]
    pub about: serde_json::Map<String, Value>,
    pub seen: Timestamp,
    pub alive: bool,
    pub leader: bool,
    /// How many jobs it holds.
    pub running: u32,
}

impl Store {
    /// Says that this node is alive, and gives whether it leads.
    pub async fn attend(&self, about: Value, may_lead: bool, now: Timestamp) -> Result<bool> {
        let node = self.node.clone();
        self.upkeep.call(LockSet::Nodes, move |db| sql::nodes::attend(db, &node, &about, may_lead, now)).await
    }

    /// So that another node leads at once.
    pub async fn leave(&self) -> Result<()> {
        let node = self.node.clone();
        self.upkeep.call(LockSet::Nodes, move |db| sql::nodes::leave(db, &node)).await
    }

    /// None for a store that is not shared.
    pub async fn nodes(&self, now: Timestamp) -> Result<Vec<Node>> {
        self.read(move |db| sql::nodes::list(db, now)).await
    }
}
