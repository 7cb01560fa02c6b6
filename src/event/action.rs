//! Rendered actions. Their serialised form is what the store keeps, so it may only gain optional fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::call::ScriptCall;
use super::{JobId, Text};

pub const CONSOLE: &str = "console";
/// `openclaw chat`
pub const TERMINAL: &str = "terminal";
/// The owner's latest chat.
pub const LAST: &str = "last";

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
    /// Calls a handler with the job's event.
    Js(ScriptCall),
    /// Answers a message from the owner.
    Chat(Box<ChatTurn>),
}

/// Each kind has its own worker slots, so that a slow one never starves another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Queue {
    Agent,
    Send,
    Http,
    Exec,
    File,
    Js,
    Chat,
}

impl Queue {
    pub const ALL: [Self; 7] = [Self::Agent, Self::Send, Self::Http, Self::Exec, Self::File, Self::Js, Self::Chat];

    /// Of several nodes, only the leader has the disk that these have been using, and the terminal.
    pub fn is_leaders(self) -> bool {
        matches!(self, Self::Exec | Self::File | Self::Js | Self::Chat)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Send => "send",
            Self::Http => "http",
            Self::Exec => "exec",
            Self::File => "file",
            Self::Js => "js",
            Self::Chat => "chat",
        }
    }
}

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
}

/// What the model is asked to do with a run's message. It stands outside the fence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Instructions(Text),
    /// The message's template with its placeholders unfilled.
    Template(String),
    /// The message is itself the request of an authenticated caller.
    CallersRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub channel: String,
    pub to: Option<Text>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionMode {
    #[default]
    Isolated,
    Persistent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WakeMode {
    #[default]
    Now,
    NextHeartbeat,
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub agent_id: String,
    /// The full key, as from [`session_name`].
    pub session: String,
    /// The timer asked for it, so HEARTBEAT.md alone is reason enough for a turn.
    pub periodic: bool,
}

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

impl Wake {
    pub fn session(&self) -> String {
        session_name(&self.agent_id, self.session_key.as_deref().unwrap_or("main"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChatMessage {
    pub destination: Destination,
    pub text: Text,
}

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
}

/// JSON is kept as text, so that references inside its strings stay references.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Text(Text),
    Json(Text),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpCall {
    pub method: String,
    pub url: Text,
    pub headers: Vec<(String, Text)>,
    pub body: Option<Content>,
    pub sign: Vec<SecretSource>,
    pub timeout_ms: u64,
}

/// Where a secret can be read. A stored job holds this, never the secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Text(Text),
    File(Text),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    pub agent_id: String,
    pub command: Vec<Text>,
    pub stdin: Option<Text>,
    pub env: Vec<(String, Text)>,
    pub cwd: Option<Text>,
    pub timeout_ms: u64,
    pub repeatable: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileWrite {
    pub agent_id: String,
    pub file: Text,
    pub content: Content,
    pub mode: WriteMode,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Append,
    Replace,
    Number,
}

/// The key under which a session is stored. It always names its agent.
pub fn session_name(agent_id: &str, key: &str) -> String {
    format!("agent:{agent_id}:{key}")
}

/// Without the prefixes that OpenClaw allows in front of a chat's id.
pub fn plain_recipient(to: &str) -> &str {
    ["telegram:", "tg:", "group:", "slack:", "discord:", "channel:"]
        .iter()
        .fold(to.trim(), |to, prefix| to.strip_prefix(prefix).unwrap_or(to))
}

impl AgentRun {
    pub fn session(&self, job: JobId) -> String {
        session_name(&self.agent_id, &self.session_key.clone().unwrap_or_else(|| format!("hook:{job}")))
    }
}

impl Action {
    /// The name that rules and reports use.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Agent(_) => "agent",
            Self::Heartbeat(_) => "heartbeat",
            Self::Wake(_) => "wake",
            Self::Send(_) => "send",
            Self::Http(_) => "http",
            Self::Exec(_) => "exec",
            Self::File(write) if write.mode == WriteMode::Append => "append",
            Self::File(_) => "write",
            Self::Js(_) => "js",
            Self::Chat(_) => "chat",
        }
    }

    pub fn queue(&self) -> Queue {
        match self {
            Self::Agent(_) | Self::Heartbeat(_) | Self::Wake(_) => Queue::Agent,
            Self::Send(message) if [TERMINAL, LAST].contains(&message.destination.channel.as_str()) => Queue::Chat,
            Self::Send(_) => Queue::Send,
            Self::Http(_) => Queue::Http,
            Self::Exec(_) => Queue::Exec,
            Self::File(_) => Queue::File,
            Self::Js(_) => Queue::Js,
            Self::Chat(_) => Queue::Chat,
        }
    }

    /// Jobs that share a lane run one at a time, in the order they were accepted.
    pub fn lane(&self) -> Option<String> {
        match self {
            Self::Agent(run) => run.session_key.as_ref().map(|key| session_name(&run.agent_id, key)),
            Self::Heartbeat(turn) => Some(turn.session.clone()),
            Self::Wake(wake) => Some(wake.session()),
            Self::Send(ChatMessage { destination, .. }) => {
                let to = destination.to.as_ref().map(Text::to_string).unwrap_or_default();
                Some(format!("chat:{}:{}", destination.channel, plain_recipient(&to)))
            }
            Self::File(write) => Some(format!("file:{}", write.file.to_string().trim_start_matches("./"))),
            Self::Chat(turn) => (!turn.is_urgent).then(|| turn.session.clone()),
            Self::Http(_) | Self::Exec(_) | Self::Js(_) => None,
        }
    }

    /// What an agent run costs by its own text, at four bytes a token, with a share for the prompt and the reply.
    pub fn estimated_tokens(&self) -> u64 {
        const AROUND_THE_TEXT: u64 = 400;
        let Self::Agent(run) = self else { return 0 };
        let task = match &run.task {
            Task::Instructions(text) => text.to_string().len(),
            Task::Template(template) => template.len(),
            Task::CallersRequest => 0,
        };
        AROUND_THE_TEXT + (run.message.to_string().len() + task) as u64 / 4
    }

    /// Whether a try that was cut off may simply be made again.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Exec(exec) if !exec.repeatable)
    }

    /// The fields as a rule spells them, for dry runs, tests and job reports.
    pub fn describe(&self) -> Map<String, Value> {
        let shown = |text: &Option<Text>| text.as_ref().map(Text::to_string);
        let table = |pairs: &[(String, Text)]| {
            let pairs = pairs.iter().map(|(name, text)| (name.clone(), Value::from(text.to_string())));
            Some(pairs.collect::<Map<_, _>>()).filter(|table| !table.is_empty())
        };
        let fields = match self {
            Self::Agent(run) => json!({
                "name": run.name,
                "agentId": run.agent_id,
                "instructions": if let Task::Instructions(text) = &run.task { Some(text.to_string()) } else { None },
                "message": run.message.to_string(),
                "files": Some(&run.files).filter(|files| !files.is_empty()),
                "tools": run.tools,
                "sessionKey": run.session_key,
                "sessionMode": run.session_mode,
                "model": run.model,
                "thinking": run.thinking,
                "timeoutSeconds": run.timeout_seconds,
                "deliver": run.deliver,
                "channel": run.destination.as_ref().map(|destination| &destination.channel),
                "to": run.destination.as_ref().and_then(|destination| shown(&destination.to)),
                "wakeMode": run.wake_mode,
                "allowUnsafeExternalContent": (!run.fenced).then_some(true),
            }),
            Self::Js(ScriptCall::Handler(script)) => json!({ "module": script.module, "export": script.export }),
            Self::Js(ScriptCall::Plugin { id, .. }) => json!({ "plugin": id }),
            Self::Chat(turn) => {
                json!({ "channel": turn.chat.channel, "sessionKey": turn.session, "text": turn.text.to_string() })
            }
            Self::Heartbeat(turn) => json!({ "sessionKey": turn.session }),
            Self::Wake(wake) => json!({
                "text": wake.text.to_string(), "mode": wake.mode, "agentId": wake.agent_id, "sessionKey": wake.session_key,
            }),
            Self::Send(ChatMessage { destination, text }) => {
                json!({ "channel": destination.channel, "to": shown(&destination.to), "text": text.to_string() })
            }
            Self::Http(call) => json!({
                "method": call.method,
                "url": call.url.to_string(),
                "headers": table(&call.headers),
                "body": call.body.as_ref().and_then(Content::shown_text),
                "json": call.body.as_ref().and_then(Content::shown_json),
                "sign": (!call.sign.is_empty()).then_some(true),
            }),
            Self::Exec(exec) => json!({
                "command": exec.command.iter().map(Text::to_string).collect::<Vec<_>>(),
                "stdin": shown(&exec.stdin),
                "env": table(&exec.env),
                "cwd": shown(&exec.cwd),
                "repeatable": exec.repeatable.then_some(true),
            }),
            Self::File(write) => json!({
                "file": write.file.to_string(),
                "text": write.content.shown_text(),
                "json": write.content.shown_json(),
                "ifExists": (write.mode != WriteMode::Append).then_some(write.mode),
            }),
        };
        let Value::Object(mut fields) = fields else { return Map::new() };
        fields.retain(|_, value| !value.is_null());
        fields
    }
}

impl Content {
    pub fn text(&self) -> &Text {
        let (Self::Text(text) | Self::Json(text)) = self;
        text
    }

    pub fn shown_text(&self) -> Option<String> {
        matches!(self, Self::Text(_)).then(|| self.text().to_string())
    }

    pub fn shown_json(&self) -> Option<Value> {
        let Self::Json(text) = self else { return None };
        serde_json::from_str(&text.to_string()).ok()
    }

    /// The content with its references filled in, and escaped where they stand inside JSON.
    pub fn filled(&self, lookup: impl Fn(&str) -> Option<String>) -> String {
        let escaped = |value: String| {
            let quoted = Value::from(value).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        match self {
            Self::Text(text) => text.filled(lookup).to_string(),
            Self::Json(text) => text.filled(|name| lookup(name).map(escaped)).to_string(),
        }
    }
}
