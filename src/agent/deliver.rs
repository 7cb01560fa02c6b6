//! The `send` action: every outgoing message passes `message_sending`, and ends in `message:sent`.

use serde_json::{Value, json};

use super::Turn;
use super::events::{Events, outgoing};
use crate::channel;
use crate::effect::Attempt;
use crate::event::action::{ChatMessage, Destination};
use crate::event::{Event, Setback, Text, names};

pub async fn deliver(attempt: Attempt<'_>, message: &ChatMessage) -> Result<Turn, Setback> {
    let (events, destination) = (Events::new(attempt), channel::resolve(attempt, &message.destination).await?);
    // A retry does not ask again, and goes on with the text whose first parts may be out already.
    let mut passed = attempt.job.progress["passed"].as_str().map(str::to_owned);
    if passed.is_none()
        && let Some(decision) = events.gate(names::MESSAGE_SENDING, || outgoing(&destination, &message.text)).await?
    {
        match decision.denial {
            Some(denial) => return Err((&denial).into()),
            None => passed = Some(crate::lang::value::text(&decision.payload["content"]).into_owned()),
        }
        attempt.checkpoint(json!({ "passed": passed })).await?;
    }
    let text =
        passed.filter(|passed| *passed != message.text.to_string()).map_or_else(|| message.text.clone(), Text::outside);
    if text.is_blank() {
        return Err(Setback::Cancelled("a gate left nothing of the message".into()));
    }
    let output = channel::send(attempt, &destination, &text).await?;
    Ok(Turn { events: sent(&events, &destination, &text, Ok(&output["messageId"])), output, ..Turn::default() })
}

/// For a message that has failed for good.
pub fn undelivered(attempt: Attempt, message: &ChatMessage, why: &str) -> Vec<Event> {
    let text = attempt.job.progress["passed"].as_str().map_or_else(|| message.text.clone(), Text::outside);
    sent(&Events::new(attempt), &message.destination, &text, Err(why))
}

fn sent(events: &Events, destination: &Destination, text: &Text, outcome: Result<&Value, &str>) -> Vec<Event> {
    let payload = || {
        let id = outcome.ok().filter(|id| !id.is_null()).map(crate::lang::value::text);
        json!({
            "to": outgoing(destination, text)["to"], "content": text.to_string(), "success": outcome.is_ok(), "error": outcome.err(),
            "channelId": destination.channel, "messageId": id,
        })
    };
    ["message:sent", "message_sent"].into_iter().filter_map(|name| events.event(name, payload)).collect()
}
