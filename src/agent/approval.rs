//! Puts a gate's questions to the owner, and waits for the answer.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::events::Events;
use crate::effect::{chats, send};
use crate::event::action::ChatMessage;
use crate::event::action::Destination;
use crate::event::decision::{Ask, Decision, Denial};
use crate::event::{JobError, Piece, Text, names};
use crate::lang::value::truncate;
use crate::store::Asker;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// The owner should see all that they approve, but not in dozens of messages.
const MAX_SHOWN: usize = 12_000;
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

impl Events<'_> {
    /// A gate's decision once the owner has answered its questions. Silence is a denial.
    pub async fn gate(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<Option<Decision>, JobError> {
        self.settle(name, self.decide(name, payload).await?).await
    }

    /// A gate that the turn must pass: a denial ends the job.
    pub async fn pass(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<Decision, JobError> {
        let decision = self.gate(name, payload).await?.unwrap_or_default();
        if let Some(denial) = &decision.denial { Err(denial.into()) } else { Ok(decision) }
    }

    /// Puts a decision's questions to the owner.
    pub async fn settle(&self, name: &str, decision: Option<Decision>) -> Result<Option<Decision>, JobError> {
        let Some(mut decision) = decision else { return Ok(None) };
        for Ask { rule, question, timeout } in std::mem::take(&mut decision.asks) {
            if decision.denial.is_none() {
                let refusal = self.ask_owner(question, subject(name, &decision.payload), timeout).await?;
                decision.denial = refusal.map(|reason| Denial { rule, reason, is_error: false });
            }
        }
        Ok(Some(decision))
    }

    /// Gives the reason, unless the owner approved.
    pub async fn ask_owner(
        &self,
        mut question: Text,
        subject: String,
        timeout: Option<Duration>,
    ) -> Result<Option<String>, JobError> {
        let ctx = self.ctx;
        let timeout =
            timeout.or(ctx.snapshot.settings.approval_timeout.map(|timeout| timeout.0)).unwrap_or(APPROVAL_TIMEOUT);
        let expires = Timestamp::now().checked_add(timeout).unwrap_or(Timestamp::MAX);
        let id = ctx.store.ask(Asker::Attempt(ctx.lease), expires).await?;
        question.extend([Piece::Own("\n".into()), Piece::Value(subject)]);
        let whole = question.to_string();
        let unseen = whole.trim().chars().count().checked_sub(MAX_SHOWN + 1);
        let warning =
            unseen.map(|more| format!("\nYou would also approve {} characters that are not shown.", more + 2));
        let asked = Text::outside(truncate(whole.trim(), MAX_SHOWN) + warning.as_deref().unwrap_or_default());
        let chat = self.chat.clone().unwrap_or_else(Destination::last);
        let chat = chats::resolve(ctx, &chat).await?;
        // The question is an outgoing message too, and may be redacted; asking about it would never end.
        let guarded = self.decide(names::MESSAGE_SENDING, || chat.outgoing(&asked)).await?;
        let mut text = match &guarded {
            Some(decision) if decision.denial.is_some() => {
                Text::own("Something needs your approval; a gate withheld the details.")
            }
            Some(decision) => Text::outside(decision.payload["content"].as_str().unwrap_or_default()),
            None => asked,
        };
        text.push_own(&format!("\n/approve {id} or /deny {id}"));
        // Straight to the channel: the queue's lane for this chat may be held by the very job that asks.
        let buttons = [("Approve".into(), format!("/approve {id}")), ("Deny".into(), format!("/deny {id}"))];
        if let Err(error) = send::send(ctx, &ChatMessage::new(chat.clone(), text.clone()), &buttons).await {
            return Ok(Some(format!("the owner could not be asked: {}", error.why())));
        }
        let mut changes = ctx.store.changes();
        loop {
            // Read before the look, so that an answer that came in time is never missed.
            let is_over = Timestamp::now() > expires;
            match ctx.store.answer_to(id.clone()).await? {
                Some(approves) => return Ok((!approves).then(|| "the owner said no".into())),
                None if is_over => {
                    let waited = humantime::format_duration(timeout);
                    return Ok(Some(format!("the owner did not answer within {waited}")));
                }
                None => drop(tokio::join!(
                    tokio::time::timeout(10 * POLL_INTERVAL, changes.changed()),
                    tokio::time::sleep(POLL_INTERVAL)
                )),
            }
        }
    }
}

/// What the owner is being asked about.
fn subject(gate: &str, payload: &Arc<Value>) -> String {
    let field = |name: &str| payload[name].as_str().unwrap_or_default();
    match gate {
        names::BEFORE_TOOL_CALL => format!("{} {}", field("toolName"), payload["params"]),
        names::MESSAGE_SENDING => format!("To {}: {}", field("to"), field("content")),
        names::REPLY_PAYLOAD_SENDING => {
            format!("To {}: {}", field("to"), crate::lang::value::text(&payload["payload"]["text"]))
        }
        _ => String::new(),
    }
}
