//! Requests that spell out their action, as on the built-in paths `wake` and `agent`.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::action::{LAST, SessionMode};
use crate::event::plan::{Fault, Finding, Firing, Verdict};
use crate::event::{Action, Event, Plan, RuleId, Text, names};
use crate::rule::policy::{AgentDraft, Policy, SessionChoice, WakeDraft};

pub const DIRECT_PATHS: [&str; 2] = ["wake", "agent"];

pub fn plan(event: &Event, policy: &Policy) -> Option<Plan> {
    let fields = || Fields(event.payload.tree());
    let path = if event.name == names::REQUEST { "command" } else { event.path()? };
    let action = match path {
        _ if event.name == names::REQUEST => super::command_line::action(&fields(), &event.lineage, policy),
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
    pub(super) fn text(&self, name: &str) -> Result<Option<String>, String> {
        match &self.0[name] {
            Value::Null => Ok(None),
            Value::String(text) if !text.trim().is_empty() => Ok(Some(text.trim().to_owned())),
            _ => Err(format!("`{name}` must be text that is not blank")),
        }
    }

    pub(super) fn required(&self, name: &str) -> Result<Text, String> {
        self.text(name)?.map(Text::outside).ok_or_else(|| format!("`{name}` is required"))
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, String> {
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

pub(super) fn with_account(channel: String, account: Option<String>) -> String {
    match account {
        Some(id) if id != "default" => format!("{channel}:{id}"),
        _ => channel,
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
