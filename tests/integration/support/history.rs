//! What `openclaw events` says of a [`Gateway`].

use serde_json::Value;

use super::{Gateway, until, until_some};

impl Gateway {
    /// Oldest first.
    #[track_caller]
    pub fn events(&self, filters: &[&str]) -> Vec<Value> {
        let listed =
            self.cli(&[&["events", "list", "--json", "--all", "--limit", "5000"], filters].concat()).assert_code(0);
        listed.json().as_array().unwrap().iter().rev().cloned().collect()
    }

    /// The id of the newest event that passes the filters, once there is one.
    #[track_caller]
    pub fn event_id(&self, filters: &[&str]) -> String {
        let event = until_some(&format!("an event with {filters:?}"), || self.events(filters).pop());
        event["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn story(&self, id: &str) -> Value {
        self.cli(&["events", "show", id, "--json"]).assert_code(0).json()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.cli(&["jobs", "show", id, "--json"]).assert_code(0).json()
    }

    /// Waits until the owner has been told of all troubles so far, and spares the pauses between notices.
    #[track_caller]
    pub fn hasten_notices(&self) {
        until("a trouble", || !self.sql("SELECT 1 FROM troubles").is_empty());
        self.sql("UPDATE troubles SET since = 0, told = 0");
        until("a notice", || self.sql("SELECT 1 FROM troubles WHERE untold > 0").is_empty());
        self.settle();
    }

    /// Waits until exactly so many events have this outcome.
    #[track_caller]
    pub fn wait_for_outcome(&self, outcome: &str, count: usize) {
        until(&format!("{count} events that are {outcome}"), || self.events(&["--outcome", outcome]).len() == count);
    }
}
