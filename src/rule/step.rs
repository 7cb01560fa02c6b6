//! A rule's actions, compiled, and what each renders to.

use serde_json::Value;

use super::guard;
use super::policy::{AgentDraft, WakeDraft};
use super::render::{ContentTemplate, JsonTemplate, Renderer};
use super::transform::{self, Draft};
use crate::event::action::{
    ChatMessage, Content, Exec, FileWrite, HttpCall, LAST, SecretSource, SessionMode, Task, WakeMode, WriteMode,
};
use crate::event::call::{Consultation, ScriptCall};
use crate::event::decision::Injection;
use crate::event::plan::Fault;
use crate::event::{Action, Text, names};
use crate::lang::FieldPath;
use crate::lang::template::Template;

pub enum Step {
    Agent(Box<AgentStep>),
    Wake(Box<WakeStep>),
    Send(Box<SendStep>),
    Http(Box<HttpStep>),
    Exec(Box<ExecStep>),
    File(Box<FileStep>),
    Emit(String, Option<Box<JsonTemplate>>),
    Respond(Box<RespondStep>),
    /// A job, or a call that the event's source waits for.
    Script(ScriptCall),
    Change(Change),
    Reply(Box<Template>),
    Inject {
        text: Option<Box<Template>>,
        files: Vec<String>,
        names: Vec<String>,
    },
    Block(Box<Template>),
    Ask(Box<Template>),
    Consult(Box<ConsultStep>),
}

pub enum Change {
    Set(Vec<(FieldPath, JsonTemplate)>),
    Redact { field: FieldPath, patterns: Vec<std::sync::Arc<regex::Regex>>, with: String },
}

pub enum ConsultStep {
    Exec(ExecStep),
    Http(HttpStep),
    Model { prompt: Template, model: Option<String> },
}

pub enum Effect {
    Queue(Action),
    Emit(String, Value),
    Respond(u16, Option<Content>),
    Reply(Text),
    Inject(Injection),
    Block(String),
    Ask(Text),
    Consult(Consultation),
    /// It was done among the gate's changes.
    Nothing,
}

pub struct AgentStep {
    pub message: Option<Template>,
    pub instructions: Option<Template>,
    pub files: Vec<String>,
    pub tools: Option<Vec<String>>,
    pub name: Option<Template>,
    pub agent_id: Option<Template>,
    pub session_key: Option<Template>,
    pub session_mode: SessionMode,
    pub model: Option<Template>,
    pub thinking: Option<Template>,
    pub timeout_seconds: Option<u64>,
    pub deliver: bool,
    pub channel: Option<Template>,
    pub to: Option<Template>,
    pub wake_mode: WakeMode,
    pub fenced: bool,
}

pub struct WakeStep {
    pub text: Template,
    pub mode: WakeMode,
    pub agent_id: Option<Template>,
    pub session_key: Option<Template>,
}

pub struct SendStep {
    pub channel: Option<Template>,
    pub to: Option<Template>,
    pub text: Template,
}

pub struct HttpStep {
    pub method: String,
    pub url: Template,
    pub headers: Vec<(String, Template)>,
    pub body: Option<ContentTemplate>,
    pub is_form: bool,
    pub sign: Vec<SecretSource>,
    pub timeout_ms: u64,
}

pub struct ExecStep {
    pub command: Vec<Template>,
    pub stdin: Option<Template>,
    pub env: Vec<(String, Template)>,
    pub cwd: Option<Template>,
    pub timeout_ms: u64,
    pub repeatable: bool,
}

pub struct FileStep {
    pub file: Template,
    pub content: ContentTemplate,
    pub mode: WriteMode,
}

pub struct RespondStep {
    pub status: Option<Template>,
    pub content: Option<ContentTemplate>,
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Agent(_) => "agent",
            Self::Wake(_) => "wake",
            Self::Send(_) => "send",
            Self::Http(_) => "http",
            Self::Exec(_) => "exec",
            Self::File(step) if step.mode == WriteMode::Append => "append",
            Self::File(_) => "write",
            Self::Emit(..) => "emit",
            Self::Respond(_) => "respond",
            Self::Script(_) => "js",
            Self::Change(Change::Set(_)) => "set",
            Self::Change(Change::Redact { .. }) => "redact",
            Self::Reply(_) => "reply",
            Self::Inject { .. } => "inject",
            Self::Block(_) => "block",
            Self::Ask(_) => "ask",
            Self::Consult(_) => "consult",
        }
    }

    pub fn model(&self) -> Option<&str> {
        let Self::Agent(step) = self else { return None };
        step.model.as_ref().filter(|model| model.is_fixed()).map(|model| model.source.as_str())
    }

    pub fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        Ok(Effect::Queue(match self {
            Self::Agent(step) => finish(Draft::Agent(Box::new(step.draft(renderer)?)), renderer)?,
            Self::Wake(step) => finish(Draft::Wake(step.draft(renderer)?), renderer)?,
            Self::Send(step) => Action::Send(step.render(renderer)?),
            Self::Http(step) => Action::Http(step.render(renderer)?),
            Self::Exec(step) => Action::Exec(step.render(renderer)?),
            Self::File(step) => Action::File(step.render(renderer)?),
            Self::Emit(name, Some(payload)) => return Ok(Effect::Emit(name.clone(), renderer.value(payload)?)),
            Self::Emit(name, None) => return Ok(Effect::Emit(name.clone(), Value::clone(renderer.scope.payload))),
            Self::Respond(step) => return step.render(renderer),
            Self::Script(call) if !names::is_awaited(&renderer.scope.event.name) => Action::Js(call.clone()),
            Self::Script(_) | Self::Change(_) => return Ok(Effect::Nothing),
            Self::Reply(text) => return Ok(Effect::Reply(renderer.text(text)?.trimmed())),
            Self::Inject { text, files, names } => {
                let text = text.as_ref().map(|text| renderer.text(text)).transpose()?;
                return Ok(Effect::Inject(Injection { text, files: files.clone(), names: names.clone() }));
            }
            Self::Block(reason) => return Ok(Effect::Block(renderer.text(reason)?.trimmed().to_string())),
            Self::Ask(question) => return Ok(Effect::Ask(renderer.text(question)?.trimmed())),
            Self::Consult(step) => return step.render(renderer).map(Effect::Consult),
        }))
    }
}

pub fn finish(draft: Draft, renderer: &Renderer) -> Result<Action, Fault> {
    draft.finish(renderer.policy, renderer.overrides, renderer.from_webhook()).map_err(Fault::Refused)
}

impl ConsultStep {
    /// Unless the rule says what to send, the consultant gets the payload.
    fn render(&self, renderer: &mut Renderer) -> Result<Consultation, Fault> {
        let payload = renderer.scope.payload;
        let as_json = || Text::own(payload.to_string());
        Ok(match self {
            Self::Exec(step) => {
                let exec = step.render(renderer)?;
                Consultation::Exec(Exec { stdin: exec.stdin.or_else(|| Some(as_json())), ..exec })
            }
            Self::Http(step) => {
                let call = step.render(renderer)?;
                Consultation::Http(HttpCall {
                    body: call.body.or_else(|| (call.method != "GET").then(|| Content::Json(as_json()))),
                    ..call
                })
            }
            Self::Model { prompt, model } => {
                Consultation::Model { prompt: renderer.text(prompt)?, payload: payload.clone(), model: model.clone() }
            }
        })
    }
}

impl AgentStep {
    fn draft(&self, renderer: &mut Renderer) -> Result<AgentDraft, Fault> {
        let written =
            || Task::Template(self.message.as_ref().map(|message| message.source.clone()).unwrap_or_default());
        Ok(AgentDraft {
            message: renderer.optional(&self.message)?.unwrap_or_default(),
            task: renderer
                .optional(&self.instructions)?
                .map_or_else(written, |text| Task::Instructions(text.trimmed())),
            name: renderer.word(&self.name)?,
            agent_id: renderer.word(&self.agent_id)?.or_else(|| events_agent(renderer)),
            fenced: self.fenced,
            files: self.files.clone(),
            tools: self.tools.clone(),
            session: renderer.session(&self.session_key)?,
            session_mode: self.session_mode,
            model: renderer.word(&self.model)?,
            thinking: renderer.word(&self.thinking)?.and_then(|level| level.parse().ok()),
            timeout_seconds: self.timeout_seconds,
            deliver: self.deliver,
            channel: Some(renderer.word(&self.channel)?.unwrap_or_else(|| LAST.into())),
            to: renderer.optional(&self.to)?,
            wake_mode: self.wake_mode,
        })
    }
}

impl WakeStep {
    fn draft(&self, renderer: &mut Renderer) -> Result<WakeDraft, Fault> {
        Ok(WakeDraft {
            text: renderer.text(&self.text)?,
            mode: self.mode,
            agent_id: renderer.word(&self.agent_id)?.or_else(|| events_agent(renderer)),
            session: renderer.session(&self.session_key)?,
        })
    }
}

impl SendStep {
    fn render(&self, renderer: &mut Renderer) -> Result<ChatMessage, Fault> {
        let written = (renderer.text(&self.text)?, renderer.word(&self.channel)?, renderer.optional(&self.to)?);
        transform::chat_message(renderer.policy, written, renderer.overrides).map_err(Fault::Refused)
    }
}

impl HttpStep {
    fn render(&self, renderer: &mut Renderer) -> Result<HttpCall, Fault> {
        let one_line = |text: Text| text.map_values(|value| value.replace(char::is_control, " ")).trimmed();
        let headers = self.headers.iter().map(|(name, value)| Ok((name.clone(), one_line(renderer.text(value)?))));
        Ok(HttpCall {
            headers: headers.collect::<Result<_, _>>()?,
            method: self.method.clone(),
            url: guard::url::encode(renderer.text(&self.url)?).map_err(Fault::Refused)?,
            body: match self.body.as_ref().map(|body| renderer.content(body)).transpose()? {
                Some(Content::Text(form)) if self.is_form => Some(Content::Text(form.map_values(guard::url::escape))),
                other => other,
            },
            sign: self.sign.clone(),
            timeout_ms: self.timeout_ms,
        })
    }
}

impl ExecStep {
    fn render(&self, renderer: &mut Renderer) -> Result<Exec, Fault> {
        let env = self.env.iter().map(|(name, value)| Ok((name.clone(), renderer.text(value)?)));
        let exec = Exec {
            env: env.collect::<Result<_, _>>()?,
            agent_id: workspace_owner(renderer),
            command: self.command.iter().map(|argument| renderer.text(argument)).collect::<Result<_, _>>()?,
            stdin: renderer.optional(&self.stdin)?,
            cwd: renderer.optional(&self.cwd)?,
            timeout_ms: self.timeout_ms,
            repeatable: self.repeatable,
        };
        guard::command::check(&exec).map_err(Fault::Refused)?;
        Ok(exec)
    }
}

impl FileStep {
    fn render(&self, renderer: &mut Renderer) -> Result<FileWrite, Fault> {
        let file = renderer.text(&self.file)?;
        guard::file::check(&file).map_err(Fault::Refused)?;
        let content = renderer.content(&self.content)?;
        if content.text().has_values() && content.text().is_blank() {
            return Err(Fault::Refused("the text is empty".into()));
        }
        Ok(FileWrite { agent_id: workspace_owner(renderer), file, content, mode: self.mode })
    }
}

impl RespondStep {
    fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let status =
            renderer.word(&self.status)?.map_or(Ok(200), |status| parse_status(&status)).map_err(Fault::Error)?;
        Ok(Effect::Respond(status, self.content.as_ref().map(|content| renderer.content(content)).transpose()?))
    }
}

pub fn parse_status(text: &str) -> Result<u16, String> {
    text.parse()
        .ok()
        .filter(|status| (200..600).contains(status))
        .ok_or_else(|| "`status` must be from 200 to 599".into())
}

/// The agent whose workspace relative paths start at.
fn workspace_owner(renderer: &Renderer) -> String {
    events_agent(renderer)
        .filter(|id| renderer.policy.agents.contains(id))
        .unwrap_or_else(|| renderer.policy.default_agent.clone())
}

/// Another program's event may name an agent that we do not have.
fn events_agent(renderer: &Renderer) -> Option<String> {
    renderer.scope.event.agent_id.clone().filter(|id| renderer.policy.knows_agent(id))
}
