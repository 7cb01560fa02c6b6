//! The `send` action: every outgoing message passes `message_sending`, and ends in `message:sent`.

use serde_json::{Value, json};

use crate::agent::JobOutput;
use crate::agent::events::{Events, outgoing};
use crate::channel;
use crate::effect::JobContext;
use crate::event::action::{ChatMessage, Destination};
use crate::event::{Event, JobError, Text, names};

pub async fn deliver(ctx: JobContext<'_>, message: &ChatMessage) -> Result<JobOutput, JobError> {
    let (events, destination) = (Events::new(ctx), channel::resolve(ctx, &message.destination).await?);
    // A retry does not ask again, and goes on with the text whose first parts may be out already.
    let mut passed = ctx.job.progress["passed"].as_str().map(str::to_owned);
    if passed.is_none()
        && let Some(decision) = events.gate(names::MESSAGE_SENDING, || outgoing(&destination, &message.text)).await?
    {
        match decision.denial {
            Some(denial) => return Err((&denial).into()),
            None => passed = Some(crate::lang::value::text(&decision.payload["content"]).into_owned()),
        }
        ctx.checkpoint(json!({ "passed": passed })).await?;
    }
    let text =
        passed.filter(|passed| *passed != message.text.to_string()).map_or_else(|| message.text.clone(), Text::outside);
    if text.is_blank() {
        return Err(JobError::Cancelled("a gate left nothing of the message".into()));
    }
    let output = channel::send(ctx, &destination, &text).await?;
    Ok(JobOutput {
        events: sent(&events, &destination, &text, Ok(&output["messageId"])),
        output,
        ..JobOutput::default()
    })
}

/// For a message that has failed for good.
pub fn undelivered(ctx: JobContext, message: &ChatMessage, why: &str) -> Vec<Event> {
    let text = ctx.job.progress["passed"].as_str().map_or_else(|| message.text.clone(), Text::outside);
    sent(&Events::new(ctx), &message.destination, &text, Err(why))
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
