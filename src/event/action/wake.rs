//! The `wake` job, and the heartbeat that reads it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{JobAction, Queue, session_name};
use crate::event::{EventId, Text};

/// A rendered `wake`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wake {
    pub text: Text,
    pub mode: WakeMode,
    pub agent_id: String,
    /// `None` is the agent's main session.
    pub session_key: Option<String>,
    /// As for a run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_agent_implied: bool,
    /// It goes to an upstream OpenClaw at once, whatever its mode: the next heartbeat is that one's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forwarded: bool,
}

/// The time at which a note is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WakeMode {
    #[default]
    Now,
    NextHeartbeat,
}

impl Wake {
    pub fn session(&self) -> String {
        session_name(&self.agent_id, self.session_key.as_deref().unwrap_or("main"))
    }
}

impl JobAction for Wake {
    fn name(&self) -> &'static str {
        "wake"
    }

    fn queue(&self) -> Queue {
        Queue::Agent
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        Some(self.session())
    }

    fn fields(&self) -> Value {
        json!({ "text": self.text.to_string(), "mode": self.mode, "agentId": self.agent_id, "sessionKey": self.session_key })
    }
}

/// A turn that reads a session's wakes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub agent_id: String,
    /// The full key, as from [`session_name`].
    pub session: String,
    /// The timer asked for it, so HEARTBEAT.md alone is reason enough for a turn.
    pub periodic: bool,
}

impl JobAction for Heartbeat {
    fn name(&self) -> &'static str {
        "heartbeat"
    }

    fn target(&self) -> String {
        self.agent_id.clone()
    }

    fn queue(&self) -> Queue {
        Queue::Agent
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        Some(self.session.clone())
    }

    fn fields(&self) -> Value {
        json!({ "sessionKey": self.session })
    }
}
