//! Requests that spell out their action: the built-in paths `wake` and `agent`, and those of the command line.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::action::{ChatMessage, LAST, SessionMode};
use crate::event::plan::{Fault, Finding, Firing, Verdict};
use crate::event::{Action, Event, Lineage, Plan, RuleId, Text, names};
use crate::rule::policy::{AgentDraft, Policy, SessionChoice, WakeDraft};

pub const DIRECT_PATHS: [&str; 2] = ["wake", "agent"];

pub fn plan(event: &Event, policy: &Policy) -> Option<Plan> {
    let fields = || Fields(event.payload.tree());
    let path = if event.name == names::REQUEST { "command" } else { event.path()? };
    let action = match path {
        _ if event.name == names::REQUEST => from_command_line(&fields(), &event.lineage, policy),
        "wake" => wake(&fields(), policy),
        "agent" => agent(&fields(), policy),
        _ => return None,
    };
    let rule = RuleId::from(format!("/{path}"));
    let mut plan = Plan::default();
    match action {
        Ok(action) => plan.firings.push(Firing {
            actions: vec![action],
            parts: vec![crate::event::plan::StepPart { step: 0, members: 0..1 }],
            ..Firing::new(rule.clone(), rule.clone(), event.lineage_through(&rule))
        }),
        Err(why) => plan.rejection = Some(Fault::Refused(why)),
    }
    let finding = plan.rejection.clone().map_or(Finding::Fired, Finding::Fault);
    plan.verdicts.push(Verdict { rule, item: None, emitted: None, finding });
    Some(plan)
}

/// A request's body, or what a transform returned.
pub struct Fields<'a>(pub &'a Value);

impl Fields<'_> {
    fn text(&self, name: &str) -> Result<Option<String>, String> {
        match &self.0[name] {
            Value::Null => Ok(None),
            Value::String(text) if !text.trim().is_empty() => Ok(Some(text.trim().to_owned())),
            _ => Err(format!("`{name}` must be text that is not blank")),
        }
    }

    fn required(&self, name: &str) -> Result<Text, String> {
        self.text(name)?.map(Text::outside).ok_or_else(|| format!("`{name}` is required"))
    }

    fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        match &self.0[name] {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            _ => Err(format!("`{name}` must be true or false")),
        }
    }

    /// For the fields whose bad values OpenClaw ignores.
    pub fn if_valid<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(&self.0[name]).ok()
    }

    pub fn timeout_seconds(&self) -> Option<u64> {
        self.if_valid::<f64>("timeoutSeconds").filter(|seconds| *seconds >= 1.0).map(|seconds| seconds as u64)
    }

    fn session(&self) -> Result<SessionChoice, String> {
        Ok(self.text("sessionKey")?.map_or(SessionChoice::Default, SessionChoice::Callers))
    }
}

fn with_account(channel: String, account: Option<String>) -> String {
    match account {
        Some(id) if id != "default" => format!("{channel}:{id}"),
        _ => channel,
    }
}

fn from_command_line(fields: &Fields, lineage: &Lineage, policy: &Policy) -> Result<Action, String> {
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

fn wake(fields: &Fields, policy: &Policy) -> Result<Action, String> {
    let draft = WakeDraft {
        text: fields.required("text")?,
        mode: fields.if_valid("mode").unwrap_or_default(),
        agent_id: fields.text("agentId")?.map(Text::outside),
        session: fields.session()?,
    };
    policy.wake(true, draft)
}

fn agent(fields: &Fields, policy: &Policy) -> Result<Action, String> {
    let message = fields.required("message")?;
    let deliver = fields.flag("deliver")?.unwrap_or(true);
    fields.flag("waitForCompletion")?;
    let (channel, to) = if deliver { destination(fields, policy)?.unzip() } else { (None, None) };
    let session = fields.session()?;
    let session_mode = match fields.text("sessionMode")?.as_deref() {
        None | Some("isolated") => SessionMode::Isolated,
        Some("persistent") if matches!(session, SessionChoice::Default) => {
            return Err("a persistent session needs a `sessionKey`".into());
        }
        Some("persistent") if policy.session_prefixes.is_empty() => {
            return Err("a persistent session needs hooks.allowedSessionKeyPrefixes".into());
        }
        Some("persistent") => SessionMode::Persistent,
        Some(_) => return Err("`sessionMode` must be isolated or persistent".into()),
    };
    let draft = AgentDraft {
        name: fields.if_valid("name"),
        agent_id: fields.text("agentId")?.map(Text::outside),
        message,
        session,
        session_mode,
        model: fields.text("model")?,
        thinking: fields.text("thinking")?.and_then(|level| level.parse().ok()),
        timeout_seconds: fields.timeout_seconds(),
        is_silent: !deliver,
        channel,
        to: to.map(Text::outside),
        wake_mode: fields.if_valid("wakeMode").unwrap_or_default(),
        ..AgentDraft::default()
    };
    policy.agent_run(true, draft)
}

fn destination(fields: &Fields, policy: &Policy) -> Result<Option<(String, String)>, String> {
    match (fields.text("channel")?.map(|name| name.to_lowercase()), fields.text("to")?, fields.text("accountId")?) {
        (None, None, None) => Ok(None),
        (Some(channel), _, _) if channel == LAST => Err("`channel` must name a channel, not `last`".into()),
        (Some(channel), Some(to), account) => {
            let channel = with_account(channel, account);
            if !policy.has_upstream && policy.channels.get(&channel).is_some_and(|info| info.is_unconfigured) {
                return Err(format!("the channel `{channel}` is not configured"));
            }
            Ok(Some((channel, to)))
        }
        _ => Err("`channel` and `to` must be given together".into()),
    }
}
