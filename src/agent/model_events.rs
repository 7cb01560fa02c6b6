//! The events around a turn's model calls.

use std::time::Duration;

use serde_json::{Value, json};

use super::events::Events;
use super::model_chain::ChainReply;
use super::prompt::PromptParts;
use super::session::for_hooks;
use crate::config::Model;
use crate::event::usage::Usage;
use crate::event::{JobError, names};
use crate::pipeline::Engine;
use crate::store::{Message, Role};

/// `more`, with the run and its model.
fn about(events: &Events, model: &str, mut more: Value) -> Value {
    let (provider, model) = model.split_once('/').unwrap_or_default();
    (more["runId"], more["sessionId"]) =
        (json!(events.ctx.job.id), json!(events.turn.as_ref().map(|turn| &turn.session_id)));
    (more["provider"], more["model"]) = (provider.into(), model.into());
    more
}

/// The gate `before_agent_run`, and then `llm_input`.
pub async fn before_run(
    events: &Events<'_>,
    model: &Model,
    parts: &PromptParts<'_>,
    asked: &str,
) -> Result<(), JobError> {
    let system = || events.ctx.snapshot.scrub(&format!("{}\n\n{}", parts.preamble, parts.context));
    let gate = || json!({ "prompt": asked, "systemPrompt": system(), "messages": for_hooks(&parts.history) });
    events.pass(names::BEFORE_AGENT_RUN, gate).await?;
    let input = || {
        let prompt = parts.fit(model, 0, &[], &events.ctx.snapshot.env);
        let fields = json!({
            "prompt": prompt.user_as_stored, "systemPrompt": system(), "historyMessages": for_hooks(prompt.history),
            "imagesCount": 0, "tools": parts.tools,
        });
        about(events, &model.name(), fields)
    };
    events.notify("llm_input", input).await
}

/// The payload of `llm_output`.
pub fn output(events: &Events, replied: &ChainReply, messages: &[Message], used: Usage) -> Value {
    let said = messages.iter().filter(|message| message.role == Role::Assistant && !message.text.is_empty());
    let usage = json!({
        "input": used.input_tokens, "output": used.output_tokens, "cacheRead": used.cache_read_tokens,
        "cacheWrite": used.cache_write_tokens, "total": used.tokens(), "cost": { "total": used.dollars().unwrap_or(0.0) },
    });
    let fields = json!({
        "resolvedRef": replied.model, "assistantTexts": said.map(|message| &message.text).collect::<Vec<_>>(),
        "lastAssistant": { "role": "assistant", "content": replied.reply.text }, "usage": usage,
    });
    about(events, &replied.model, fields)
}

/// One request to a model. Outside a turn it is no event, so that a gate's own question cannot cause one.
pub struct Call<'a> {
    events: &'a Events<'a>,
    model: &'a Model,
    id: uuid::Uuid,
}

impl<'a> Call<'a> {
    pub async fn start(events: &'a Events<'a>, model: &'a Model) -> Result<Self, JobError> {
        let call = Self { events, model, id: uuid::Uuid::now_v7() };
        call.tell("model_call_started", json!({})).await?;
        Ok(call)
    }

    pub async fn end(self, took: Duration, has_worked: bool) -> Result<(), JobError> {
        let outcome = if has_worked { "completed" } else { "error" };
        self.tell("model_call_ended", json!({ "durationMs": took.as_millis() as u64, "outcome": outcome })).await
    }

    async fn tell(&self, name: &str, mut fields: Value) -> Result<(), JobError> {
        if self.events.turn.is_none() {
            return Ok(());
        }
        (fields["callId"], fields["contextTokenBudget"]) = (json!(self.id), self.model.context_window.into());
        if let Some(event) = self.events.event(name, || about(self.events, &self.model.name(), fields)) {
            Box::pin(Engine::live(self.events.ctx.snapshot, self.events.ctx.store).submit(event)).await?;
        }
        Ok(())
    }
}
