//! A firing that goes on later than its event came.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Event;
use super::plan::Item;

/// All that a rule's steps see of one event, kept for when they are rendered.
pub struct Frame {
    pub event: Event,
    /// As the rule saw it: under `forEach`, with the one item.
    pub payload: Arc<Value>,
    pub item: Option<Item>,
    pub bindings: Bindings,
}

/// The values that a rule had worked out when it matched.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bindings {
    pub vars: Value,
    /// What its transform returned.
    pub overrides: Option<Value>,
    /// That of the remembered values that it has read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recalled: Option<super::Provenance>,
}

/// A frame as the store keeps it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredFrame {
    pub event: super::EventId,
    pub item: Option<Item>,
    pub bindings: Bindings,
}
