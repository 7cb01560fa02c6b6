//! Lays what a transform returned over a rule's own action.

use serde_json::Value;

use super::eval::direct::Fields;
use super::policy::{AgentDraft, Policy, SessionChoice, WakeDraft};
use super::render::Renderer;
use crate::event::action::{ChatMessage, LAST, Task};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::lang::value;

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
            renderer.is_bound_by_hooks(
                agent.as_ref().is_some_and(Text::has_values) || matches!(session, SessionChoice::Callers(_)),
            )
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
            (Self::Wake(base), Some("agent")) => {
                let draft = AgentDraft {
                    agent_id: base.agent_id,
                    session: base.session,
                    wake_mode: base.mode,
                    ..AgentDraft::default()
                };
                Self::Agent(Box::new(AgentDraft { channel: Some(LAST.into()), ..draft }))
            }
            (same, None | Some("agent" | "wake")) => same,
            (_, Some(other)) => {
                return Err(format!(
                    "the transform returned the kind `{}`, not agent or wake",
                    value::truncate(other, 40)
                ));
            }
        };
        let word = |name| scalar(overrides, name);
        let session = word("sessionKey").map(|key| {
            if overrides.0["sessionKeySource"] == "static" {
                SessionChoice::Fixed(key)
            } else {
                SessionChoice::Callers(key)
            }
        });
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
                fenced: overrides
                    .if_valid::<bool>("allowUnsafeExternalContent")
                    .map_or(base.fenced, |is_unsafe| !is_unsafe),
                session: session.unwrap_or(base.session),
                session_mode: overrides.if_valid("sessionMode").unwrap_or(base.session_mode),
                model: word("model").or(base.model),
                thinking: word("thinking").and_then(|level| level.parse().ok()).or(base.thinking),
                timeout_seconds: overrides.timeout_seconds().or(base.timeout_seconds),
                deliver: overrides.if_valid("deliver").unwrap_or(base.deliver),
                channel: word("channel").or(base.channel),
                to: word("to").map(Text::outside).or(base.to),
                wake_mode: overrides.if_valid("wakeMode").unwrap_or(base.wake_mode),
                ..*base
            })),
        })
    }
}

/// A `send` takes `text` or `message`, `channel` and `to`.
pub fn chat_message(
    policy: &Policy,
    (text_of_rule, channel, to): (Text, Option<String>, Option<Text>),
    overrides: Option<&Value>,
) -> Result<ChatMessage, String> {
    let overrides = Fields(overrides.unwrap_or(&Value::Null));
    let text = text(&overrides, "text").or_else(|| text(&overrides, "message")).unwrap_or(text_of_rule);
    if text.is_blank() {
        return Err("the text is empty".into());
    }
    let (channel, to) = (scalar(&overrides, "channel").or(channel), scalar(&overrides, "to").map(Text::outside).or(to));
    Ok(ChatMessage { destination: policy.destination(channel.as_deref().unwrap_or(LAST), to)?, text: text.trimmed() })
}

fn text(overrides: &Fields, name: &str) -> Option<Text> {
    overrides.0[name].as_str().map(Text::outside)
}

fn scalar(overrides: &Fields, name: &str) -> Option<String> {
    let field = &overrides.0[name];
    Some(value::text(field).trim().to_owned())
        .filter(|word| !word.is_empty() && (field.is_string() || field.is_number()))
}
