//! The action that `openclaw message send`, `system event` or `agent` asks for.

use super::direct::{Fields, with_account};
use crate::event::action::{ChatMessage, LAST, SessionMode};
use crate::event::{Action, Lineage, Text};
use crate::rule::policy::{AgentDraft, Policy, SessionChoice, WakeDraft};

pub fn action(fields: &Fields, lineage: &Lineage, policy: &Policy) -> Result<Action, String> {
    let Lineage { provenance, rules, merged, .. } = lineage;
    // A gate's script runs at the end of a chain too.
    if let Some((asker, earlier)) = rules.split_last()
        && (earlier.len() >= super::MAX_CHAIN || earlier.contains(asker) || merged.contains(asker))
    {
        return Err(format!("`{asker}` starts no more work here: its event comes from its own work, or ends a chain"));
    }
    let is_outside = provenance.is_external();
    // The `hooks` section binds what a sender has caused, and not what a program does by itself.
    let is_bound = is_outside && !provenance.is_only_fetched() && *provenance.origins != ["command".into()];
    let words = |name| fields.required(name).map(|text| if is_outside { text } else { Text::own(text.to_string()) });
    let session = fields.text("sessionKey")?.map_or(SessionChoice::Default, SessionChoice::Fixed);
    let topic = fields.text("topic")?.map(|topic| format!(":topic:{topic}")).unwrap_or_default();
    let to = fields.text("to")?.map(|to| Text::outside(to + topic.as_str()));
    let channel = fields.text("channel")?.unwrap_or_else(|| if to.is_some() { "telegram" } else { LAST }.into());
    let channel = with_account(channel, fields.text("account")?);
    match fields.0["action"].as_str() {
        Some("send") => {
            Ok(Action::Send(ChatMessage::new(policy.destination(&channel, to)?, fields.required("message")?)))
        }
        Some("wake") => {
            let mode = fields.if_valid("mode").unwrap_or_default();
            policy.wake(is_bound, WakeDraft { text: words("text")?, mode, agent_id: None, session })
        }
        _ => {
            let thinking = fields
                .text("thinking")?
                .map(|level| level.parse().map_err(|_| format!("`{level}` is no level of thinking")));
            let draft = AgentDraft {
                agent_id: fields.text("agentId")?.map(Text::outside),
                message: words("message")?,
                is_unfenced: !is_outside,
                session_mode: if matches!(session, SessionChoice::Default) {
                    SessionMode::Isolated
                } else {
                    SessionMode::Persistent
                },
                session,
                model: fields.text("model")?,
                thinking: thinking.transpose()?,
                timeout_seconds: fields.timeout_seconds(),
                is_silent: fields.flag("deliver")? != Some(true),
                channel: Some(channel),
                to,
                ..AgentDraft::default()
            };
            policy.agent_run(is_bound, draft)
        }
    }
}
