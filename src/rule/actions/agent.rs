//! `agent` and `wake`, which choose an agent and a session alike.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::{Diagnostic, Span};
use crate::document::{List, Period, Switchable};
use crate::event::action::{Fallback, LAST, SessionMode, Task, Thinking, WakeMode};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::inline_schema;
use crate::lang::script;
use crate::lang::template::Template;
use crate::pattern;
use crate::rule::compile::Compiler;
use crate::rule::matcher::{Matcher, Stage};
use crate::rule::outline::Outline;
use crate::rule::policy::{AgentDraft, WakeDraft};
use crate::rule::render::Renderer;
use crate::rule::spec::{Name, TextOrNumber};
use crate::rule::target::{Chat, Run, Target, Written};
use crate::rule::transform::Draft;

const FALLBACK_AFTER_MS: u64 = 300_000;

/// Stands for `alarm` in the schema.
struct FlagOrText;

inline_schema!(FlagOrText, |_| json_schema!({ "type": ["boolean", "string"] }));

/// An agent turn.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentSpec {
    /// What happened. The model gets it inside the external-content fence.
    pub message: Option<Name>,
    /// What to do about it. Stands outside the fence, so it may hold nothing from the event.
    pub instructions: Option<Name>,
    /// Workspace globs, read as the operator's text. If none has content, there is no turn.
    pub files: Option<List<Name>>,
    /// The tools of this run. Without it, a run that outside text started has none.
    pub tools: Option<List<Name>>,
    /// A form for the reply. Each field is `text`, `number`, `boolean`, a list of choices, or `{ type, optional, list, about }`.
    pub output: Option<crate::document::Node>,
    /// Labels the run's summary.
    pub name: Option<Name>,
    /// The agent that runs.
    pub agent_id: Option<Name>,
    /// Runs that share a key take turns.
    pub session_key: Option<Name>,
    /// `persistent` keeps the session's history.
    pub session_mode: Option<SessionMode>,
    /// `provider/model`, or an alias.
    pub model: Option<Name>,
    /// off, minimal, low, medium or high.
    pub thinking: Option<Name>,
    /// How long the run may take.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// `false` sends the reply nowhere.
    pub deliver: Option<bool>,
    /// Default `last`, the owner's latest chat.
    pub channel: Option<Name>,
    /// The chat on that channel.
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Name>,
    /// The first message with this key starts a thread, and later ones join it.
    pub thread: Option<Switchable<Name>>,
    /// The ids of people to ping.
    #[schemars(with = "Option<List<TextOrNumber>>")]
    pub mention: Option<List<Name>>,
    /// Sent in place of the reply when the run dies, cannot run, or replies with nothing.
    pub fallback: Option<Name>,
    /// How long the run may be unable to run before its `fallback` is sent. Default 5m.
    pub fallback_after: Option<Period>,
    /// `true`, or a Rhai expression. For an alarm, the reply NO_REPLY takes the `fallback` too.
    #[schemars(with = "Option<FlagOrText>")]
    pub alarm: Option<Name>,
    /// When the main session reads the run's summary. Default `next-heartbeat`; `now` costs a second model call.
    pub wake_mode: Option<WakeMode>,
    /// Drops the fence.
    pub allow_unsafe_external_content: Option<bool>,
}

/// A note for the agent.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WakeSpec {
    /// What the agent reads at its next heartbeat.
    pub text: Name,
    /// `now` asks for a heartbeat turn.
    pub mode: Option<WakeMode>,
    /// The agent that is told.
    pub agent_id: Option<Name>,
    /// Another session than the main one; only with `now`.
    pub session_key: Option<Name>,
}

/// A compiled `agent`.
pub struct AgentTemplate {
    /// The fields that are no templates.
    pub fixed: AgentDraft,
    message: Option<Template>,
    instructions: Option<Template>,
    name: Option<Template>,
    agent_id: Option<Template>,
    session_key: Option<Template>,
    model: Option<Template>,
    thinking: Option<Template>,
    channel: Option<Template>,
    to: Option<Template>,
    audience: super::send::Audience,
    fallback: Option<Template>,
    fallback_after_ms: u64,
    /// With whether it reads `batch`.
    alarm: Option<(Matcher, bool)>,
}

/// A compiled `wake`.
pub struct WakeTemplate {
    text: Template,
    mode: WakeMode,
    agent_id: Option<Template>,
    session_key: Option<Template>,
}

impl Compiler<'_> {
    pub(super) fn agent(&mut self, spec: AgentSpec, span: &Span) -> AgentTemplate {
        if spec.message.is_none() && spec.instructions.is_none() && spec.files.is_none() {
            self.problems.error_at(span, "missing-key", "`agent` needs `message`, `instructions` or `files`");
        }
        for tool in spec.tools.iter().flat_map(|tools| tools.iter()).filter(|tool| !tool.contains([':', '*'])) {
            let known = &self.context.sources.tools;
            if !known.contains(tool) && !known.is_empty() {
                let warning = Diagnostic::warning("unknown-name", format!("there is no tool `{}`", **tool));
                self.problems.push(warning.at(&tool.span).suggest(tool, known.iter().map(String::as_str)));
            }
        }
        let is_unfenced = spec.allow_unsafe_external_content == Some(true);
        let unenforceable = [
            (spec.tools.is_some(), "tools", "name an `agentId` whose tools OpenClaw restricts"),
            (spec.files.is_some(), "files", "put their text in `instructions`"),
            (is_unfenced, "allowUnsafeExternalContent", "OpenClaw fences every request"),
            (matches!(spec.thread, Some(Switchable(Some(_)))), "thread", "OpenClaw delivers the reply itself"),
            (spec.mention.is_some(), "mention", "OpenClaw delivers the reply itself"),
        ];
        for (_, key, help) in unenforceable.into_iter().filter(|(is_given, ..)| *is_given) {
            self.refuse_with_upstream(key, help, span);
        }
        let instructions = self.optional(&spec.instructions);
        if let Some(written) = &spec.instructions
            && instructions.as_ref().is_some_and(Template::reads_event)
        {
            let problem =
                Diagnostic::error("outside-text", "`instructions` may hold nothing from the event").at(&written.span);
            self.problems.push(problem.help("move the placeholders to `message`, which the model gets as data"));
        }
        let files = self.workspace_globs(&spec.files);
        let thinking = self.optional_word(&spec.thinking);
        if let (Some(written), Some(level)) = (&spec.thinking, thinking.as_ref().filter(|level| level.is_fixed()))
            && let Err(why) = level.source.parse::<Thinking>()
        {
            self.report(Diagnostic::error("bad-value", why).at(&written.span));
        }
        let session_mode = spec.session_mode.unwrap_or_default();
        if session_mode == SessionMode::Persistent
            && spec.session_key.is_none()
            && self.context.policy.default_session_key.is_none()
        {
            self.report(Diagnostic::error("missing-key", "a persistent session needs a `sessionKey`").at(span));
        }
        let is_step = self.earlier.is_some();
        let deliver = spec.deliver.unwrap_or(!is_step || spec.channel.is_some() || spec.to.is_some());
        // Without delivery they need not be right, but a transform may switch it on.
        let (channel, to) = if deliver {
            self.destination(&spec.channel, &spec.to, true)
        } else {
            (self.optional_word(&spec.channel), self.optional(&spec.to))
        };
        if spec.fallback.is_none() && (spec.alarm.is_some() || spec.fallback_after.is_some()) {
            self.problems.error_at(span, "missing-key", "`alarm` and `fallbackAfter` need a `fallback`");
        }
        if let Some(fallback) = spec.fallback.as_ref().filter(|_| !deliver) {
            self.problems.warn_at(
                &fallback.span,
                "unreachable",
                "with `deliver: false`, the `fallback` is sent nowhere",
            );
        }
        let fixed = AgentDraft {
            files,
            tools: spec.tools.map(|tools| tools.0.into_iter().map(|tool| tool.value).collect()),
            session_mode,
            timeout_seconds: spec.timeout_seconds.map(|seconds| seconds.get().into()),
            is_silent: !deliver,
            is_step,
            is_public: self.is_public,
            form: spec.output.map(|form| self.form(&form)),
            wake_mode: spec.wake_mode.unwrap_or(WakeMode::NextHeartbeat),
            is_unfenced,
            ..AgentDraft::default()
        };
        let agent_id = self.agent_id(&spec.agent_id, span);
        let session_key = self.session_key(&spec.session_key);
        let lasting = session_key.iter().filter(|_| session_mode == SessionMode::Persistent);
        self.picks_recipient |= agent_id.iter().chain(lasting).any(|name| !name.is_fixed());
        let agent = AgentTemplate {
            fixed,
            message: self.optional(&spec.message),
            instructions,
            name: self.optional_word(&spec.name),
            agent_id,
            session_key,
            model: self.optional_word(&spec.model),
            thinking,
            audience: self.audience(&channel, spec.thread, spec.mention),
            channel,
            to,
            fallback: self.optional(&spec.fallback),
            fallback_after_ms: spec.fallback_after.map_or(FALLBACK_AFTER_MS, |after| after.millis()),
            alarm: spec
                .alarm
                .map(|alarm| (Matcher(self.when(&alarm).into_iter().collect()), script::reads_batch(&alarm))),
        };
        self.check_prices(agent.agent_id.as_ref(), agent.model.as_ref());
        agent
    }

    pub(super) fn wake(&mut self, spec: WakeSpec, span: &Span) -> Option<WakeTemplate> {
        let (agent_id, session_key) = (self.agent_id(&spec.agent_id, span), self.session_key(&spec.session_key));
        if let Some(key) = &spec.session_key
            && spec.mode == Some(WakeMode::NextHeartbeat)
        {
            self.report(Diagnostic::error("bad-value", "a wake with a `sessionKey` needs mode `now`").at(&key.span));
        }
        self.picks_recipient |= agent_id.iter().chain(&session_key).any(|name| !name.is_fixed());
        let text = self.template(&spec.text)?;
        Some(WakeTemplate { text, mode: spec.mode.unwrap_or_default(), agent_id, session_key })
    }

    pub(super) fn agent_id(&mut self, written: &Option<Name>, action: &Span) -> Option<Template> {
        let policy = self.context.policy;
        let template = self.optional_word(written);
        let span = written.as_ref().map_or(action, |written| &written.span);
        let id = template.as_ref().map_or_else(|| policy.default_agent.clone(), |id| id.source.trim().to_lowercase());
        let problem = match &template {
            Some(chosen) if chosen.shape.has_values() && self.hears_webhooks && policy.allowed_agents.is_none() => {
                Diagnostic::broken("unknown-agent", "an `agentId` from a request needs hooks.allowedAgentIds")
                    .help("list there the agents that a sender may choose")
            }
            Some(chosen) if !chosen.is_fixed() => return template,
            _ if !policy.knows_agent(&id) => Diagnostic::broken("unknown-agent", format!("there is no agent `{id}`"))
                .suggest(&id, policy.agents.iter().map(String::as_str)),
            _ if self.hears_webhooks && !policy.allows_agent(&id) => Diagnostic::warning(
                "policy",
                format!("the agent `{id}` is not in hooks.allowedAgentIds, so webhooks get 400"),
            ),
            _ => return template,
        };
        self.problems.push(problem.at(span));
        template
    }

    pub(super) fn session_key(&mut self, written: &Option<Name>) -> Option<Template> {
        let (written, policy) = (written.as_ref()?, self.context.policy);
        let template = self.word(written)?;
        let fixed = template.shape.fixed_start().to_string();
        let is_callers = template.shape.has_values() && !pattern!(r"(?i)^hook:[^:\s]+:").is_match(&fixed);
        let could_have_prefix = !template.is_fixed()
            && policy.session_prefixes.iter().any(|prefix| prefix.starts_with(&fixed.to_lowercase()));
        let warning = |message| Diagnostic::warning("policy", message).at(&written.span);
        if self.hears_webhooks && is_callers && !policy.allow_request_session_key {
            let help = "start it with `hook:NAME:`, or set hooks.allowRequestSessionKey";
            self.problems.push(warning("a sender could choose this `sessionKey`, so webhooks get 400").help(help));
        } else if self.hears_webhooks && !policy.has_allowed_prefix(&fixed) && !could_have_prefix {
            self.problems
                .push(warning("this `sessionKey` is outside hooks.allowedSessionKeyPrefixes, so webhooks get 400"));
        }
        Some(template)
    }
}

impl AgentTemplate {
    pub fn fixed_agent(&self) -> Option<&str> {
        self.agent_id.as_ref().filter(|id| id.is_fixed()).map(|id| id.source.as_str())
    }

    pub fn fixed_model(&self) -> Option<&str> {
        self.model.as_ref().filter(|model| model.is_fixed()).map(|model| model.source.as_str())
    }

    fn fallback(&self, renderer: &mut Renderer) -> Result<Option<Fallback>, Fault> {
        let Some(text) = renderer.optional(&self.fallback)?.map(Text::trimmed) else { return Ok(None) };
        let mut is_alarm = false;
        // A batch is an alarm if any of its events is.
        if let Some((alarm, reads_batch)) = &self.alarm {
            let scope = renderer.scope;
            for member in if *reads_batch || scope.batch.len() < 2 { std::slice::from_ref(scope) } else { scope.batch }
            {
                let miss = alarm.test(Stage::Script, &scope.for_member(member), renderer.library, &mut Vec::new());
                is_alarm |= miss.map_err(|why| Fault::Error(format!("`alarm`: {why}")))?.is_none();
            }
        }
        Ok(Some(Fallback { text, after_ms: self.fallback_after_ms, is_alarm }))
    }
}

impl JobTemplate for AgentTemplate {
    fn target(&self) -> Target {
        let AgentDraft { tools, files, is_silent, form, session_mode, is_step, .. } = &self.fixed;
        Target::Run(Box::new(Run {
            agent: self.agent_id.as_ref().map(Written::of),
            model: self.model.as_ref().map(Written::of),
            tools: tools.clone(),
            files: files.clone(),
            reply: (!is_silent).then(|| Chat::of(&self.channel, &self.to)),
            has_form: form.is_some(),
            is_persistent: *session_mode == SessionMode::Persistent,
            session: self.session_key.as_ref().map(Written::of),
            is_summed_up: !is_step,
        }))
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let written =
            || Task::Template(self.message.as_ref().map(|message| message.source.clone()).unwrap_or_default());
        let instructed = |text: Text| Task::Instructions(text.trimmed());
        let draft = AgentDraft {
            message: renderer.optional(&self.message)?.unwrap_or_default(),
            task: renderer.optional(&self.instructions)?.map_or_else(written, instructed),
            name: renderer.word(&self.name)?,
            agent_id: chosen_agent(&self.agent_id, renderer)?,
            session: renderer.session(&self.session_key)?,
            model: renderer.word(&self.model)?,
            thinking: renderer.word(&self.thinking)?.and_then(|level| level.parse().ok()),
            fallback: self.fallback(renderer)?,
            channel: Some(renderer.word(&self.channel)?.unwrap_or_else(|| LAST.into())),
            to: renderer.optional(&self.to)?,
            ..self.fixed.clone()
        };
        let mut action = Draft::Agent(Box::new(draft)).finish(renderer)?;
        if let Action::Agent(run) = &mut action {
            run.destination.iter_mut().try_for_each(|destination| self.audience.add_to(destination, renderer))?;
        }
        Ok(action)
    }

    fn outline(&self) -> Option<Outline<'_>> {
        let channel = self.channel.as_ref().filter(|_| self.fixed.files.is_empty())?;
        Some(Outline::Reply { channel: &channel.source, to: self.to.as_ref().map(|to| &to.shape) })
    }
}

impl JobTemplate for WakeTemplate {
    fn target(&self) -> Target {
        Target::Wake(self.agent_id.as_ref().map(Written::of))
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let (text, agent_id) = (renderer.text(&self.text)?, chosen_agent(&self.agent_id, renderer)?);
        Draft::Wake(WakeDraft { text, mode: self.mode, agent_id, session: renderer.session(&self.session_key)? })
            .finish(renderer)
    }
}

fn chosen_agent(written: &Option<Template>, renderer: &mut Renderer) -> Result<Option<Text>, Fault> {
    Ok(renderer.optional(written)?.filter(|id| !id.is_blank()).or_else(|| renderer.events_agent().map(Text::own)))
}
