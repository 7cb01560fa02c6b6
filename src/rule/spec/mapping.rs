//! OpenClaw's mappings, and the rule that each one means.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{MatchSpec, Name, RuleSpec, StepSpec};
use crate::diag::{Diagnostic, Problems, Span};
use crate::document::{List, Spanned};
use crate::event::action::{SessionMode, WakeMode};
use crate::rule::actions::{ActionSpec, AgentSpec, WakeSpec};

/// An OpenClaw mapping, as in `hooks.mappings`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MappingSpec {
    /// Names it in logs and in the history.
    pub id: Option<Name>,
    /// The requests that it takes.
    #[serde(rename = "match")]
    pub matcher: Option<MatchSpec>,
    /// Whether it wakes the agent or runs it.
    pub action: Option<MappingAction>,
    /// For `agent`: what the model reads.
    pub message_template: Option<Name>,
    /// For `wake`: what the agent is told.
    pub text_template: Option<Name>,
    /// A list in the payload; each item gets a firing.
    pub for_each: Option<Name>,
    /// A script that may change the action, or skip it.
    pub transform: Option<super::ScriptSpec>,
    /// Names the run in its summary.
    pub name: Option<Name>,
    /// The agent that runs.
    pub agent_id: Option<Name>,
    /// The session that it runs in.
    pub session_key: Option<Name>,
    /// Whether the session's history lasts.
    pub session_mode: Option<SessionMode>,
    /// The model for the run.
    pub model: Option<Name>,
    /// How much the model thinks.
    pub thinking: Option<Name>,
    /// How long the run may take.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// Whether the reply is sent.
    pub deliver: Option<bool>,
    /// Where the reply goes.
    pub channel: Option<Name>,
    /// The chat on that channel.
    #[schemars(with = "Option<super::TextOrNumber>")]
    pub to: Option<Name>,
    /// When the main session reads it.
    pub wake_mode: Option<WakeMode>,
    /// Leaves out the fence around outside text.
    pub allow_unsafe_external_content: Option<bool>,
}

/// What a mapping does.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MappingAction {
    Agent,
    Wake,
}

impl MappingSpec {
    pub fn into_rule(self, span: &Span, problems: &mut Problems) -> RuleSpec {
        let is_wake = self.action == Some(MappingAction::Wake);
        let (template, other) = if is_wake {
            (self.text_template, self.message_template)
        } else {
            (self.message_template, self.text_template)
        };
        if template.is_none() && self.transform.is_none() {
            let (kind, key) = if is_wake { ("wake", "textTemplate") } else { ("agent", "messageTemplate") };
            let message = format!("this {kind} mapping has no `{key}`, so it answers 400 to every request");
            let warning = Diagnostic::warning("no-template", message);
            problems.push(match &other {
                Some(other) => warning.at(&other.span).help(format!("rename this key to `{key}`")),
                None => warning.at(span).help(format!("add `{key}`, or an `actions` list")),
            });
        }
        let text = template.unwrap_or_else(|| Spanned { value: String::new(), span: span.clone() });
        let action = if is_wake {
            let Self { agent_id, session_key, wake_mode: mode, .. } = self;
            ActionSpec::Wake(WakeSpec { text, mode, agent_id, session_key })
        } else {
            ActionSpec::Agent(Box::new(AgentSpec {
                message: Some(text),
                name: self.name,
                agent_id: self.agent_id,
                session_key: self.session_key,
                session_mode: self.session_mode,
                model: self.model,
                thinking: self.thinking,
                timeout_seconds: self.timeout_seconds,
                deliver: self.deliver,
                channel: self.channel,
                to: self.to,
                wake_mode: Some(self.wake_mode.unwrap_or_default()),
                allow_unsafe_external_content: self.allow_unsafe_external_content,
                ..AgentSpec::default()
            }))
        };
        RuleSpec {
            id: self.id,
            matcher: self.matcher,
            for_each: self.for_each,
            transform: self.transform,
            actions: List(vec![StepSpec {
                keys: Default::default(),
                digest: String::new(),
                action: Spanned { value: action, span: span.clone() },
            }]),
            ..RuleSpec::default()
        }
    }
}
