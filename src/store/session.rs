//! A conversation as it is stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Job;
use crate::agent::privacy::Access;
use crate::event::Provenance;
use crate::event::json::memory_of;

/// All of a session but its messages.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionState {
    /// A reset gives the key a new one.
    pub id: String,
    pub started: Timestamp,
    /// Heartbeats do not count.
    pub last_used: Timestamp,
    /// Chosen with `/model`.
    pub model: Option<String>,
    pub provenance: Provenance,
    /// The most that any of its turns could see of the private files.
    #[serde(default)]
    pub access: Access,
    /// Stands for the messages that compaction removed.
    pub summary: Option<String>,
    /// The last words spoken among them, for the transcript.
    #[serde(default)]
    pub compacted: Vec<(Role, String)>,
}

impl SessionState {
    pub fn fresh(now: Timestamp) -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            started: now,
            last_used: now,
            model: None,
            provenance: Provenance::OWNER,
            access: Access::Nothing,
            summary: None,
            compacted: Vec::new(),
        }
    }
}

/// A session as a turn opens it.
#[derive(Default)]
pub struct StoredSession {
    /// `None` until its first turn.
    pub state: Option<SessionState>,
    /// Oldest first.
    pub history: Vec<Message>,
    pub wakes: Vec<Job>,
}

/// A change to a session.
pub struct SessionWrite {
    pub key: String,
    pub state: SessionState,
    pub drop_oldest: usize,
    pub append: Vec<Message>,
}

/// One message of a session.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Message {
    pub role: Role,
    /// As the model gets it.
    pub text: String,
    /// A user's own words, without what the prompt added. `None` when nobody spoke.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The call that a tool's result answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
    /// The provider's own form of a reply with calls, which it wants back untouched within the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verbatim: Option<Value>,
}

impl ToolCall {
    /// As a provider takes them back, also if the model's were broken.
    pub fn arguments(&self) -> Value {
        Value::Object(self.params.as_object().cloned().unwrap_or_default())
    }
}

/// The author of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    User,
    Assistant,
    Tool,
}

/// A model's call of a tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub params: Value,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    /// Of a tool's result.
    pub fn is_failure(&self) -> bool {
        self.text.starts_with("Error: ")
    }

    /// About how many bytes of memory it takes.
    pub fn memory(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.id.len() + call.name.len() + memory_of(&call.params));
        self.text.len() + calls.chain(self.verbatim.iter().map(memory_of)).sum::<usize>()
    }

    /// About how many bytes of a prompt it takes.
    pub fn size(&self) -> usize {
        16 + self.text.len() + self.calls.iter().map(|call| call.params.to_string().len() + 64).sum::<usize>()
    }
}
