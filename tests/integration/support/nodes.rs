//! Several [`Gateway`]s on one PostgreSQL database.

use serde_json::Value;

use super::{Gateway, until};

impl Gateway {
    /// Starts this gateway as the leader, and then its peers.
    #[track_caller]
    pub fn start_nodes<const N: usize>(self) -> [Self; N] {
        let mut nodes = vec![self];
        (1..N).for_each(|_| nodes.push(nodes[0].peer()));
        nodes[0].launch();
        nodes[0].wait_to_lead();
        nodes[1..].iter_mut().for_each(Self::launch);
        nodes.try_into().ok().unwrap()
    }

    pub fn never_leading(self) -> Self {
        self.args(&["gateway", "run", "--port", "0", "--never-lead"])
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.cli(&["gateway", "status", "--json"]).assert_code(0).json()
    }

    #[track_caller]
    pub fn wait_to_lead(&self) {
        until("the node to lead", || self.status()["leader"] == true);
    }
}
