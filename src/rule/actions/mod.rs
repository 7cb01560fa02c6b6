//! The actions that a rule can take. Each file has one's written form, its compiling and its rendering.

mod agent;
pub mod change;
mod consult;
mod emit;
mod exec;
mod file;
mod form;
mod github;
mod http;
mod inject;
mod keep;
mod mail;
mod mcp;
pub mod memory;
mod respond;
mod send;
mod wait;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::agent::{AgentSpec, WakeSpec};
use super::compile::Compiler;
use super::outline::Outline;
use super::render::{JsonTemplate, Renderer};
use super::spec::{Name, ScriptSpec};
use super::target::Target;
use crate::diag::Span;
use crate::document::Node;
use crate::event::action::{HttpAnswer, ScriptCall};
use crate::event::call::Consultation;
use crate::event::decision::Injection;
use crate::event::plan::Fault;
use crate::event::{Action, Text, names};
use crate::lang::template::Template;

const REPLY_EVENTS: &[&str] = &["command:new", "command:reset", "session:compact:before", "session:compact:after"];

/// An action as it is written.
#[derive(Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ActionSpec {
    /// Runs an agent turn and delivers its reply.
    Agent(Box<AgentSpec>),
    /// Leaves a note for the agent's main session.
    Wake(WakeSpec),
    /// Sends a chat message. No model is called.
    Send(send::SendSpec),
    /// Calls a URL.
    Http(Box<http::HttpSpec>),
    /// Comments, labels, closes or reads on GitHub.
    Github(Box<github::GithubSpec>),
    /// Labels, moves or answers the event's mail. It never sends or deletes.
    Mail(mail::MailSpec),
    /// Calls one tool of an MCP server.
    Mcp(mcp::McpSpec),
    /// Runs a program, without a shell.
    Exec(exec::ExecSpec),
    /// Adds a line to a file.
    Append(file::AppendSpec),
    /// Writes a whole file.
    Write(file::WriteSpec),
    /// Evaluates a custom event within the same plan.
    Emit(emit::EmitSpec),
    /// Sets the HTTP answer.
    Respond(respond::RespondSpec),
    /// Calls a JavaScript or TypeScript handler with the event.
    Js(ScriptSpec),
    /// In a flow: waits for a period, a time or another event.
    Wait(wait::TextOr<wait::WaitSpec>),
    /// Stores a value, or adds to one.
    Remember(memory::RememberSpec),
    /// Removes a stored value.
    Forget(Name),
    /// Answers in the chat, on a `command`, `/new`, `/reset` and compaction.
    Reply(Name),
    /// Adds to the agent's context, on `agent:bootstrap` and `before_prompt_build`.
    Inject(inject::InjectSpec),
    /// On a gate: denies, with this reason.
    Block(Name),
    /// Asks the owner. In a flow the answer is the step's result; a gate denies on silence.
    Ask(wait::TextOr<wait::AskSpec>),
    /// On a gate: gives fields new values.
    Set(Node),
    /// On a gate: replaces in every text under a field.
    Redact(change::RedactSpec),
    /// On a gate: takes the verdict from a program, a URL or a model.
    Consult(Box<consult::ConsultSpec>),
}

/// A compiled action.
pub enum ActionTemplate {
    /// Any that only makes a job, and that nothing else needs to tell apart.
    Job(Box<dyn JobTemplate>),
    Agent(Box<agent::AgentTemplate>),
    Emit(String, Option<Box<JsonTemplate>>),
    Respond(Box<respond::RespondTemplate>),
    /// A job, or a call that the event's source waits for.
    Script(ScriptCall),
    Change(change::Change),
    Reply(Box<Template>),
    Inject(Box<inject::InjectTemplate>),
    Block(Box<Template>),
    Ask(Box<Template>),
    Consult(Box<consult::ConsultTemplate>),
    Wait(Box<wait::WaitTemplate>),
    Question(Box<wait::QuestionTemplate>),
    Memory(Box<memory::MemoryTemplate>),
}

/// A compiled action that renders to a job.
pub trait JobTemplate: Send + Sync {
    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault>;

    fn target(&self) -> Target;

    fn is_repeatable_program(&self) -> bool {
        false
    }

    fn outline(&self) -> Option<Outline<'_>> {
        None
    }
}

/// What one action adds to a plan.
pub enum Effect {
    Queue(Action),
    Emit(String, Value),
    Respond(HttpAnswer),
    Reply(Text),
    Inject(Injection),
    Block(String),
    Ask(Text),
    Consult(Consultation),
    /// With its fields as they are shown.
    Wait(crate::event::flow::Awaited, Value),
    /// The message, and the wait for its answer.
    Question(Action, crate::event::flow::Awaited),
    Memory(crate::event::flow::MemoryChange),
    /// It is skipped, or was done among the gate's changes.
    Nothing,
}

impl ActionSpec {
    /// `events` are those that its rule listens for.
    pub fn compile(self, compiler: &mut Compiler, events: &[String], span: &Span) -> Option<ActionTemplate> {
        use ActionTemplate::{Agent, Ask, Block, Change, Consult, Inject, Job, Reply, Respond, Script};
        let name = (&self).into();
        let action = match self {
            Self::Agent(spec) => Agent(Box::new(compiler.agent(*spec, span))),
            Self::Wake(spec) => Job(Box::new(compiler.wake(spec, span)?)),
            Self::Send(spec) => Job(Box::new(compiler.send(spec)?)),
            Self::Http(spec) => Job(Box::new(compiler.http(*spec, span)?)),
            Self::Github(spec) => Job(Box::new(compiler.github(*spec, span)?)),
            Self::Mail(spec) => Job(Box::new(compiler.mail(spec, events, span))),
            Self::Mcp(spec) => Job(Box::new(compiler.mcp(spec)?)),
            Self::Exec(spec) => Job(Box::new(compiler.exec(spec)?)),
            Self::Append(spec) => Job(Box::new(compiler.append(spec, span)?)),
            Self::Write(spec) => Job(Box::new(compiler.write(spec, span)?)),
            Self::Emit(spec) => compiler.emit(spec)?,
            Self::Respond(spec) => Respond(Box::new(compiler.respond(spec, events, span))),
            Self::Js(spec) => Script(ScriptCall::Handler(compiler.script(spec)?)),
            Self::Wait(spec) => ActionTemplate::Wait(Box::new(compiler.wait(spec, span)?)),
            Self::Remember(spec) => ActionTemplate::Memory(Box::new(compiler.remember(spec, span)?)),
            Self::Forget(key) => ActionTemplate::Memory(Box::new(compiler.forget(&key)?)),
            Self::Reply(line) if events == [names::CHAT_COMMAND] => {
                Job(Box::new(send::CommandReply(compiler.template(&line)?)))
            }
            Self::Reply(line) => Reply(Box::new(compiler.template(&line)?)),
            Self::Inject(spec) => Inject(Box::new(compiler.inject(spec, span))),
            Self::Block(reason) => Block(Box::new(compiler.template(&reason)?)),
            Self::Ask(spec) if compiler.earlier.is_some() => {
                ActionTemplate::Question(Box::new(compiler.question(spec, span)?))
            }
            Self::Ask(wait::TextOr::Text(question)) => Ask(Box::new(compiler.template(&question)?)),
            Self::Ask(wait::TextOr::Keys(_)) => {
                compiler.refuse_outside_flow("ask: { text }", span);
                return None;
            }
            Self::Set(fields) => Change(compiler.set(&fields, events)),
            Self::Redact(spec) => Change(compiler.redact(spec, events)?),
            Self::Consult(spec) => Consult(Box::new(compiler.consult(*spec, span)?)),
        };
        match action {
            Reply(_) => compiler.only_on(name, REPLY_EVENTS, events, span),
            Inject(_) => compiler.only_on(name, &[names::AGENT_BOOTSTRAP, names::BEFORE_PROMPT_BUILD], events, span),
            _ if action.decides() => compiler.only_on(name, names::GATES, events, span),
            _ => {}
        }
        Some(action)
    }
}

impl ActionTemplate {
    /// Whether it is part of a gate's verdict.
    pub fn decides(&self) -> bool {
        matches!(self, Self::Block(_) | Self::Ask(_) | Self::Change(_) | Self::Consult(_))
    }

    /// Whether a batch puts it off. The others take effect as each event comes.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Agent(_) | Self::Emit(..) | Self::Script(_) | Self::Memory(_))
    }

    pub fn is_repeatable_program(&self) -> bool {
        matches!(self, Self::Job(job) if job.is_repeatable_program())
    }

    /// Whether it passes one event on as it is, so that a batch takes it once for each.
    pub fn is_for_each_event(&self) -> bool {
        matches!(self, Self::Emit(_, None) | Self::Script(_))
    }

    /// Whether it can change the payload of an event that its source waits for.
    pub fn changes_payload(&self) -> bool {
        matches!(self, Self::Change(_) | Self::Script(_))
    }

    pub fn render(&self, renderer: &mut Renderer) -> Result<Effect, Fault> {
        Ok(match self {
            Self::Job(job) => Effect::Queue(job.job(renderer)?),
            Self::Agent(run) => Effect::Queue(run.job(renderer)?),
            Self::Emit(name, Some(payload)) => Effect::Emit(name.clone(), emit::check_depth(renderer.value(payload)?)?),
            Self::Emit(name, None) => Effect::Emit(name.clone(), Value::clone(renderer.scope.payload)),
            Self::Respond(response) => response.render(renderer)?,
            Self::Script(call) => Effect::Queue(Action::Js(call.clone())),
            Self::Change(_) => Effect::Nothing,
            Self::Wait(wait) => wait.render(renderer)?,
            Self::Question(question) => question.render(renderer)?,
            Self::Memory(change) => Effect::Memory(change.render(renderer)?),
            Self::Reply(text) => Effect::Reply(renderer.text(text)?.trimmed()),
            Self::Inject(injection) => Effect::Inject(injection.render(renderer)?),
            Self::Block(reason) => Effect::Block(renderer.text(reason)?.trimmed().to_string()),
            Self::Ask(question) => Effect::Ask(renderer.text(question)?.trimmed()),
            Self::Consult(consult) => Effect::Consult(consult.render(renderer)?),
        })
    }
}
