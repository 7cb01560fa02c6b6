use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Name, SecretSpec};
use crate::document::{List, Node, Period, Spanned};
use crate::event::action::{SessionMode, WakeMode};

/// Handlebars text.
type Template = Spanned<String>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ActionSpec {
    /// Runs an agent turn and delivers its reply.
    Agent(Box<AgentSpec>),
    /// Leaves a note for the agent's main session.
    Wake(WakeSpec),
    /// Sends a chat message. No model is called.
    Send(SendSpec),
    /// Calls a URL.
    Http(Box<HttpSpec>),
    /// Runs a program, without a shell.
    Exec(ExecSpec),
    /// Adds a line to a file.
    Append(AppendSpec),
    /// Writes a whole file.
    Write(WriteSpec),
    /// Evaluates a custom event within the same plan.
    Emit(EmitSpec),
    /// Sets the HTTP answer.
    Respond(RespondSpec),
    /// Calls a JavaScript or TypeScript handler with the event.
    Js(ScriptSpec),
    /// Adds a line to the chat, on `/new`, `/reset` and compaction.
    Reply(Template),
    /// Adds to the agent's context, on `agent:bootstrap` and `before_prompt_build`.
    Inject(InjectSpec),
    /// On a gate: denies, with this reason.
    Block(Template),
    /// On a gate: asks the owner this first, and denies on silence.
    Ask(Template),
    /// On a gate: gives fields new values.
    Set(Node),
    /// On a gate: replaces in every text under a field.
    Redact(RedactSpec),
    /// On a gate: takes the verdict from a program, a URL or a model.
    Consult(Box<ConsultSpec>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptSpec {
    /// Found from this file; for `hooks.mappings`, inside `hooks.transformsDir`.
    pub module: Name,
    /// Default: the default export.
    pub export: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectSpec {
    pub text: Option<Template>,
    /// Workspace globs.
    pub files: Option<List<Name>>,
    /// Only files of these names.
    pub names: Option<List<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedactSpec {
    pub field: Name,
    pub regex: List<Name>,
    /// Default `[redacted]`. `$1` is the first group.
    pub with: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsultSpec {
    /// Gets the payload on standard input. Exit 0 allows; 1 or 2 denies.
    pub exec: Option<ExecSpec>,
    /// Gets the payload as JSON, and answers `{ allow, reason }`.
    pub http: Option<Box<HttpSpec>>,
    /// Tells a model when to allow.
    pub prompt: Option<Template>,
    pub model: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentSpec {
    /// What happened. The model gets it inside the external-content fence.
    pub message: Option<Template>,
    /// What to do about it. Stands outside the fence, so it may hold nothing from the event.
    pub instructions: Option<Template>,
    /// Workspace globs, read as the operator's text. If none has content, there is no turn.
    pub files: Option<List<Name>>,
    /// The tools of this run. Without it, a run that outside text started has none.
    pub tools: Option<List<Name>>,
    /// Labels the run's summary.
    pub name: Option<Template>,
    pub agent_id: Option<Template>,
    /// Runs that share a key take turns.
    pub session_key: Option<Template>,
    /// `persistent` keeps the session's history.
    pub session_mode: Option<SessionMode>,
    /// `provider/model`, or an alias.
    pub model: Option<Template>,
    /// off, minimal, low, medium or high.
    pub thinking: Option<Template>,
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// `false` sends the reply nowhere.
    pub deliver: Option<bool>,
    /// Default `last`, the owner's latest chat.
    pub channel: Option<Template>,
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Template>,
    /// When the main session reads the run's summary.
    pub wake_mode: Option<WakeMode>,
    /// Drops the fence.
    pub allow_unsafe_external_content: Option<bool>,
}

/// In the schema: a chat id or a status may be typed without quotes.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum TextOrNumber {
    Text(String),
    Number(i64),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WakeSpec {
    pub text: Template,
    /// `now` asks for a heartbeat turn.
    pub mode: Option<WakeMode>,
    pub agent_id: Option<Template>,
    /// Another session than the main one; only with `now`.
    pub session_key: Option<Template>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSpec {
    /// Default `last`, the owner's latest chat. `console` always exists.
    pub channel: Option<Template>,
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Template>,
    pub text: Template,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSpec {
    /// Values are percent-encoded, and cannot choose the host.
    pub url: Template,
    /// Default POST.
    pub method: Option<Name>,
    pub headers: Option<IndexMap<String, Template>>,
    /// Any value; its texts are templates.
    pub json: Option<Node>,
    pub body: Option<Template>,
    /// A Standard Webhooks secret, as `${NAME}` or `{ file: PATH }`.
    pub sign: Option<SecretSpec>,
    /// Default 30s.
    pub timeout: Option<Period>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecSpec {
    /// The program and its arguments, one item each.
    pub command: Spanned<List<Template>>,
    pub stdin: Option<Template>,
    pub env: Option<IndexMap<String, Template>>,
    /// Default: the workspace.
    pub cwd: Option<Template>,
    /// Default 5m.
    pub timeout: Option<Period>,
    /// Running it twice does no harm, so it is tried again after a failure or a crash.
    pub repeatable: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppendSpec {
    /// Relative to the workspace.
    pub file: Template,
    pub text: Option<Template>,
    /// Written as one compact line.
    pub json: Option<Node>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteSpec {
    /// Relative to the workspace.
    pub file: Template,
    pub text: Option<Template>,
    pub json: Option<Node>,
    pub if_exists: Option<IfExists>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    /// The default.
    Replace,
    /// Writes `NAME-2.EXT`, then `NAME-3.EXT`.
    Number,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmitSpec {
    /// `custom:NAME`
    pub event: Name,
    /// Default: the current payload.
    pub payload: Option<Node>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RespondSpec {
    /// Default 200.
    #[schemars(with = "Option<TextOrNumber>")]
    pub status: Option<Template>,
    pub body: Option<Template>,
    pub json: Option<Node>,
}
