//! Rendered actions. Their serialised form is what the store keeps, so it may only gain optional fields.

mod agent;
mod content;
mod exec;
mod file;
mod github;
mod http;
mod keep;
mod mail;
mod mcp;
mod script;
mod send;
mod wake;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{IntoStaticStr, VariantArray};

pub use self::{
    agent::*, content::*, exec::*, file::*, github::*, http::*, keep::*, mail::*, mcp::*, script::*, send::*, wake::*,
};
use super::{EventId, JobError, Text};

/// A job's work, with every template filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Agent(Box<AgentRun>),
    /// A turn that reads a session's pending wakes. The store and the timer queue it, never a rule.
    Heartbeat(Heartbeat),
    Wake(Wake),
    Send(ChatMessage),
    Http(HttpCall),
    Exec(Exec),
    File(FileWrite),
    Github(GithubCall),
    Mail(MailChange),
    Mcp(McpCall),
    /// Calls a handler with the job's event.
    Js(ScriptCall),
    /// Answers a message from the owner.
    Chat(Box<ChatTurn>),
    #[serde(skip)]
    Unreadable(Unreadable),
}

/// What the queue, the history and dry runs need to know of an action.
pub trait JobAction {
    /// As rules and reports spell it.
    fn name(&self) -> &'static str;

    fn queue(&self) -> Queue;

    /// The host, channel, model or program that it works on. One that hangs can hold only its own slots.
    fn target(&self) -> String {
        self.name().into()
    }

    /// Jobs that share a lane run one at a time, in the order they were accepted.
    fn lane(&self, _event: Option<EventId>) -> Option<String> {
        None
    }

    /// An object with the keys that a rule writes. Those that are null are not shown.
    fn fields(&self) -> Value;

    /// Whether a try that was cut off may simply be made again.
    fn is_repeatable(&self) -> bool {
        true
    }
}

impl std::ops::Deref for Action {
    type Target = dyn JobAction;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Agent(run) => &**run,
            Self::Heartbeat(turn) => turn,
            Self::Wake(wake) => wake,
            Self::Send(message) => message,
            Self::Http(call) => call,
            Self::Exec(exec) => exec,
            Self::File(write) => write,
            Self::Github(call) => call,
            Self::Mail(change) => change,
            Self::Mcp(call) => call,
            Self::Js(call) => call,
            Self::Chat(turn) => &**turn,
            Self::Unreadable(job) => job,
        }
    }
}

/// A stand-in for a stored job that this program cannot read.
#[derive(Debug, Clone, PartialEq)]
pub struct Unreadable {
    pub is_newer: bool,
}

impl Unreadable {
    /// A newer one's job waits for a node that can read it.
    pub fn error(&self) -> JobError {
        if self.is_newer {
            JobError::paused("a newer openclaw", "a newer openclaw wrote this job: upgrade this one")
        } else {
            JobError::Failed("the stored job is damaged, and cannot be read".into())
        }
    }
}

impl JobAction for Unreadable {
    fn name(&self) -> &'static str {
        "unreadable"
    }

    fn queue(&self) -> Queue {
        Queue::Http
    }

    fn fields(&self) -> Value {
        Value::Null
    }
}

/// A pool of worker slots. Each kind of job has its own, so that a slow one never starves another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, VariantArray, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Queue {
    Agent,
    Send,
    Http,
    Exec,
    File,
    Js,
    Chat,
    Mcp,
}

impl Queue {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Of several nodes, only the leader has the disk that these have been using, and the terminal.
    pub fn is_leaders(self) -> bool {
        match self {
            Self::Exec | Self::File | Self::Js | Self::Chat | Self::Mcp => true,
            Self::Agent | Self::Send | Self::Http => false,
        }
    }
}

/// The key under which a session is stored. It always names its agent.
pub fn session_name(agent_id: &str, key: &str) -> String {
    format!("agent:{agent_id}:{key}")
}

/// The fields of an object that have a value.
pub fn without_nulls(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

fn shown(text: &Option<Text>) -> Option<String> {
    text.as_ref().map(Text::to_string)
}

fn table(pairs: &[(String, Text)]) -> Option<Value> {
    (!pairs.is_empty()).then(|| pairs.iter().map(|(name, text)| (name.clone(), text.to_string())).collect())
}
