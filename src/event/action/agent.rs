//! The `agent` job, and the turn that answers a chat.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Destination, JobAction, Queue, WakeMode, session_name, shown};
use crate::event::{EventId, JobId, Text};

/// A rendered `agent`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRun {
    pub name: String,
    pub agent_id: String,
    pub task: Task,
    pub message: Text,
    pub fenced: bool,
    pub files: Vec<String>,
    /// `None` leaves the choice to the agent's settings.
    pub tools: Option<Vec<String>>,
    /// `None` is a fresh session, named after the job.
    pub session_key: Option<String>,
    pub session_mode: SessionMode,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub timeout_seconds: Option<u64>,
    /// Whether the reply goes anywhere: to `destination`, and as a summary to the main session.
    pub deliver: bool,
    pub destination: Option<Destination>,
    pub wake_mode: WakeMode,
    /// Nobody chose `agent_id`, so an upstream OpenClaw takes its own default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_agent_implied: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
    /// Its message stands for several events, so a cut would lose some whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_digest: bool,
    /// It is a step of a flow: it must read all of its text, and leaves no summary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
    /// Its reply may be posted in public, so it gets no workspace file that its rule does not name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_public: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<crate::event::form::Form>,
}

/// The message that is sent when a run gives no reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fallback {
    pub text: Text,
    /// How long the run may be unable to run.
    pub after_ms: u64,
    /// Whether it is also sent when the model chooses silence.
    pub is_alarm: bool,
}

impl Fallback {
    pub fn wait(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.after_ms)
    }
}

impl AgentRun {
    /// The size of its message and its instructions.
    pub fn text_bytes(&self) -> u64 {
        (self.message.to_string().len() + self.task.size()) as u64
    }

    pub fn session(&self, job: JobId) -> String {
        session_name(&self.agent_id, &self.session_key.clone().unwrap_or_else(|| format!("hook:{job}")))
    }
}

impl JobAction for AgentRun {
    fn name(&self) -> &'static str {
        "agent"
    }

    fn queue(&self) -> Queue {
        Queue::Agent
    }

    fn target(&self) -> String {
        self.model.as_ref().and_then(|model| model.split('/').next()).unwrap_or(&self.agent_id).into()
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        self.session_key.as_ref().map(|key| session_name(&self.agent_id, key))
    }

    fn fields(&self) -> Value {
        json!({
            "name": self.name,
            "agentId": self.agent_id,
            "instructions": if let Task::Instructions(text) = &self.task { Some(text.to_string()) } else { None },
            "message": self.message.to_string(),
            "files": Some(&self.files).filter(|files| !files.is_empty()),
            "tools": self.tools,
            "sessionKey": self.session_key,
            "sessionMode": self.session_mode,
            "model": self.model,
            "thinking": self.thinking,
            "timeoutSeconds": self.timeout_seconds,
            "deliver": self.deliver,
            "channel": self.destination.as_ref().map(|destination| &destination.channel),
            "to": self.destination.as_ref().and_then(|destination| shown(&destination.to)),
            "thread": self.destination.as_ref().and_then(|destination| destination.thread.as_ref()),
            "mention": self.destination.as_ref().and_then(Destination::shown_mention),
            "fallback": self.fallback.as_ref().map(|fallback| fallback.text.to_string()),
            "alarm": self.fallback.as_ref().and_then(|fallback| fallback.is_alarm.then_some(true)),
            "output": self.form.as_ref().map(|form| Vec::from_iter(form.0.iter().map(|field| &field.name))),
            "wakeMode": (!self.is_step).then_some(self.wake_mode),
            "allowUnsafeExternalContent": (!self.fenced).then_some(true),
        })
    }
}

/// What the model is asked to do with a run's message. It stands outside the fence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Instructions(Text),
    /// The message's template with its placeholders unfilled.
    Template(String),
    /// The message is itself the request of an authenticated caller.
    #[default]
    CallersRequest,
}

impl Task {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Instructions(text) => text.to_string().len(),
            Self::Template(template) => template.len(),
            Self::CallersRequest => 0,
        }
    }
}

/// A session's lifetime: one run, or many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionMode {
    #[default]
    Isolated,
    Persistent,
}

/// A model's level of reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
    /// The model's own choice.
    Adaptive,
}

impl std::str::FromStr for Thinking {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.trim().to_lowercase().into())
            .map_err(|_| "`thinking` must be off, minimal, low, medium or high".to_owned())
    }
}

/// A message from the owner, to be answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatTurn {
    pub agent_id: String,
    /// The full key, as from [`session_name`].
    pub session: String,
    pub chat: Destination,
    pub sender_id: String,
    pub message_id: String,
    /// A value in it is something that the owner passed on, not wrote.
    pub text: Text,
    /// The channel's id for a voice note.
    pub voice: Option<String>,
    /// A command that must not wait for the turn under way.
    pub is_urgent: bool,
    #[serde(default)]
    pub sender_name: String,
    /// Its `message_received` event, whose handlers come before the turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<EventId>,
}

impl ChatTurn {
    pub fn is_in_group(&self) -> bool {
        self.session.contains(":group:")
    }

    /// A channel with one chat names it.
    pub fn chat_id(&self) -> String {
        self.chat.to.as_ref().map_or(self.chat.channel.clone(), Text::to_string)
    }

    pub fn is_command(&self) -> bool {
        self.text.fixed_start().to_string().starts_with('/')
    }
}

impl JobAction for ChatTurn {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn queue(&self) -> Queue {
        Queue::Chat
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        (!self.is_urgent).then(|| self.session.clone())
    }

    fn fields(&self) -> Value {
        json!({ "channel": self.chat.channel, "sessionKey": self.session, "text": self.text.to_string() })
    }
}
