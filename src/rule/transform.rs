//! Lays what a transform returned over a rule's own action.

use super::eval::direct::Fields;
use super::policy::{AgentDraft, SessionChoice, WakeDraft};
use super::render::Renderer;
use crate::event::action::{LAST, Task};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::lang::value;

/// An action before the policy has seen it.
pub enum Draft {
    Agent(Box<AgentDraft>),
    Wake(WakeDraft),
}

impl Draft {
    /// For a rule whose transform is all there is.
    pub fn blank() -> Self {
        Self::Agent(Box::new(AgentDraft { channel: Some(LAST.into()), ..AgentDraft::default() }))
    }

    pub fn finish(self, renderer: &Renderer) -> Result<Action, Fault> {
        let overrides = renderer.overrides.map(Fields);
        let draft =
            if let Some(overrides) = &overrides { self.overridden(overrides).map_err(Fault::Refused)? } else { self };
        let is_bound = |agent: &Option<Text>, session: &SessionChoice| {
            let is_callers = matches!(session, SessionChoice::Callers(_));
            renderer.is_bound_by_hooks(is_callers || agent.as_ref().is_some_and(Text::has_values))
        };
        let action = match draft {
            Self::Agent(draft) => renderer.policy.agent_run(is_bound(&draft.agent_id, &draft.session), *draft),
            Self::Wake(draft) => renderer.policy.wake(is_bound(&draft.agent_id, &draft.session), draft),
        };
        let confuses_kind =
            overrides.is_some_and(|overrides| overrides.0["kind"].is_null() && overrides.0["action"].is_string());
        let hint =
            if confuses_kind { "; the transform returned `action`, but the key that is read is `kind`" } else { "" };
        action.map_err(|why| Fault::Refused(why + hint))
    }

    fn overridden(self, overrides: &Fields) -> Result<Self, String> {
        let draft = match (self, overrides.0["kind"].as_str()) {
            (Self::Agent(base), Some("wake")) => Self::Wake(WakeDraft {
                text: Text::default(),
                mode: base.wake_mode,
                agent_id: base.agent_id,
                session: SessionChoice::Default,
            }),
            (Self::Wake(WakeDraft { agent_id, session, mode: wake_mode, .. }), Some("agent")) => {
                let channel = Some(LAST.into());
                Self::Agent(Box::new(AgentDraft { agent_id, session, wake_mode, channel, ..AgentDraft::default() }))
            }
            (same, None | Some("agent" | "wake")) => same,
            (_, Some(other)) => {
                let kind = value::truncate(other, 40);
                return Err(format!("the transform returned the kind `{kind}`, not agent or wake"));
            }
        };
        let word = |name| scalar(overrides, name);
        let is_static = overrides.0["sessionKeySource"] == "static";
        let session = word("sessionKey").map(if is_static { SessionChoice::Fixed } else { SessionChoice::Callers });
        Ok(match draft {
            Self::Wake(base) => Self::Wake(WakeDraft {
                text: text(overrides, "text").unwrap_or(base.text),
                mode: overrides.if_valid("mode").or(overrides.if_valid("wakeMode")).unwrap_or(base.mode),
                agent_id: word("agentId").map(Text::outside).or(base.agent_id),
                session: session.unwrap_or(base.session),
            }),
            Self::Agent(base) => Self::Agent(Box::new(AgentDraft {
                task: match base.task {
                    Task::Template(_) if overrides.0["message"].is_string() => Task::CallersRequest,
                    kept => kept,
                },
                message: text(overrides, "message").unwrap_or(base.message),
                name: word("name").or(base.name),
                agent_id: word("agentId").map(Text::outside).or(base.agent_id),
                is_unfenced: overrides.if_valid("allowUnsafeExternalContent").unwrap_or(base.is_unfenced),
                session: session.unwrap_or(base.session),
                session_mode: overrides.if_valid("sessionMode").unwrap_or(base.session_mode),
                model: word("model").or(base.model),
                thinking: word("thinking").and_then(|level| level.parse().ok()).or(base.thinking),
                timeout_seconds: overrides.timeout_seconds().or(base.timeout_seconds),
                is_silent: overrides.if_valid("deliver").map_or(base.is_silent, |deliver: bool| !deliver),
                channel: word("channel").or(base.channel),
                to: word("to").map(Text::outside).or(base.to),
                wake_mode: overrides.if_valid("wakeMode").unwrap_or(base.wake_mode),
                ..*base
            })),
        })
    }
}

pub fn text(overrides: &Fields, name: &str) -> Option<Text> {
    overrides.0[name].as_str().map(Text::outside)
}

pub fn scalar(overrides: &Fields, name: &str) -> Option<String> {
    let field = &overrides.0[name];
    Some(value::text(field).trim().to_owned())
        .filter(|word| !word.is_empty() && (field.is_string() || field.is_number()))
}
