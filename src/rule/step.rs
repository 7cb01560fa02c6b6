//! A rule's actions, compiled, and what each renders to.

use serde_json::Value;

use super::guard;
use super::policy::{AgentDraft, WakeDraft};
use super::render::{ContentTemplate, JsonTemplate, Renderer};
use crate::event::action::{
    ChatMessage, Content, Exec, FileWrite, HttpCall, LAST, SecretSource, SessionMode, Task, WakeMode, WriteMode,
};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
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
}

pub enum Effect {
    Queue(Action),
    Emit(String, Value),
    Respond(u16, Option<Content>),
}

pub struct AgentStep {
    pub message: Option<Template>,
    pub instructions: Option<Template>,
    pub files: Vec<String>,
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
        }
    }

    pub fn model(&self) -> Option<&str> {
        let Self::Agent(step) = self else { return None };
        step.model.as_ref().filter(|model| model.is_fixed()).map(|model| model.source.as_str())
    }

    pub fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        let (site, trust) = (renderer.site, renderer.scope.event.lineage.provenance.trust);
        Ok(Effect::Queue(match self {
            Self::Agent(step) => site.agent_run(step.draft(renderer)?, trust).map_err(Fault::Refused)?,
            Self::Wake(step) => site.wake(step.draft(renderer)?, trust).map_err(Fault::Refused)?,
            Self::Send(step) => Action::Send(step.render(renderer)?),
            Self::Http(step) => Action::Http(step.render(renderer)?),
            Self::Exec(step) => Action::Exec(step.render(renderer)?),
            Self::File(step) => Action::File(step.render(renderer)?),
            Self::Emit(name, Some(payload)) => return Ok(Effect::Emit(name.clone(), renderer.value(payload)?)),
            Self::Emit(name, None) => return Ok(Effect::Emit(name.clone(), Value::clone(renderer.scope.payload))),
            Self::Respond(step) => return step.render(renderer),
        }))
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
            agent_id: renderer.word(&self.agent_id)?,
            fenced: self.fenced,
            files: self.files.clone(),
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
            agent_id: renderer.word(&self.agent_id)?,
            session: renderer.session(&self.session_key)?,
        })
    }
}

impl SendStep {
    fn render(&self, renderer: &mut Renderer) -> Result<ChatMessage, Fault> {
        let text = not_blank(renderer.text(&self.text)?)?.trimmed();
        let (channel, to) = (renderer.word(&self.channel)?, renderer.optional(&self.to)?);
        let destination = renderer.site.destination(channel.as_deref().unwrap_or(LAST), to).map_err(Fault::Refused)?;
        Ok(ChatMessage { destination, text })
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

fn not_blank(text: Text) -> Result<Text, Fault> {
    if text.is_blank() { Err(Fault::Refused("the text is empty".into())) } else { Ok(text) }
}

/// The agent whose workspace relative paths start at.
fn workspace_owner(renderer: &Renderer) -> String {
    renderer.scope.event.agent_id.clone().unwrap_or_else(|| renderer.site.default_agent.clone())
}
