//! The `send` action: every outgoing message passes `message_sending`, and ends in `message:sent`.

use serde_json::{Value, json};

use crate::agent::events::Events;
use crate::effect::{JobContext, JobOutput, chats, send};
use crate::event::action::{CONSOLE, ChatMessage, Destination, Question, TERMINAL, offered};
use crate::event::{Action, Event, JobError, Text, Trust, names};

/// The text as the gate passed it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Progress {
    passed: Option<String>,
}

/// How often a notice is tried on a channel whose trouble may pass.
const NOTICE_ATTEMPTS: u32 = 3;

pub async fn deliver(ctx: JobContext<'_>, message: &ChatMessage) -> Result<JobOutput, JobError> {
    match through_gate(ctx, message).await {
        Err(JobError::Retry { why, .. }) if ctx.job.spec.is_notice() && ctx.job.attempts < NOTICE_ATTEMPTS => {
            Err(JobError::retry(why))
        }
        Err(error) if ctx.job.spec.is_notice() && !matches!(error, JobError::Cancelled(_)) => {
            elsewhere(ctx, message, error.why()).await
        }
        outcome => outcome,
    }
}

/// A notice may be about its own channel, so it takes the first other way to the owner that works. The console needs
/// no gate, which may be what is broken.
async fn elsewhere(ctx: JobContext<'_>, message: &ChatMessage, why: &str) -> Result<JobOutput, JobError> {
    let failed = chats::resolve(ctx, &message.destination).await?;
    let others = chats::owners_chats(ctx.snapshot).filter(|other| *other != failed && other.channel != CONSOLE);
    for destination in others.collect::<Vec<_>>() {
        if let Ok(mut sent) = through_gate(ctx, &ChatMessage { destination, ..message.clone() }).await {
            sent.result["divertedBy"] = json!(why);
            return Ok(sent);
        }
    }
    send::send(ctx, &ChatMessage::new(Destination::console(), message.text.clone()), &[]).await?;
    let result = json!({ "output": message.text.to_string(), "channel": CONSOLE, "divertedBy": why });
    Ok(JobOutput::new(result, Trust::External))
}

/// The text as the gates leave it; `None` if there are none.
async fn pass_gates(events: &Events<'_>, destination: &Destination, text: &Text) -> Result<Option<String>, JobError> {
    let (ctx, mut passed) = (events.ctx, None::<String>);
    let is_reply = ctx.job.spec.is_follow_up && !ctx.job.spec.is_notice();
    let gates = [(names::REPLY_PAYLOAD_SENDING, "/payload/text"), (names::MESSAGE_SENDING, "/content")];
    for (gate, field) in gates.into_iter().skip(usize::from(!is_reply)) {
        let payload = || {
            let message = destination.outgoing(&passed.as_ref().map_or_else(|| text.clone(), Text::outside));
            let reply = || json!({ "payload": { "text": message["content"] }, "kind": "final", "channel": destination.channel, "to": message["to"] });
            if gate == names::MESSAGE_SENDING { message } else { reply() }
        };
        let Some(decision) = events.gate(gate, payload).await? else { continue };
        match decision.denial {
            // It will deny every message until it is mended. The owner must hear of that, in words that need no gate.
            Some(denial) if ctx.snapshot.rules.rule(&denial.rule).is_some_and(|rule| rule.broken.is_some()) => {
                if ctx.job.spec.is_notice() {
                    return Ok(Some(format!(
                        "`{}` is broken, so tools or messages are held back. Run `openclaw doctor`.",
                        denial.rule
                    )));
                }
                return Err(JobError::paused(format!("the gate `{}`", denial.rule), denial.to_string()));
            }
            Some(denial) => return Err((&denial).into()),
            None => {
                passed =
                    Some(decision.payload.pointer(field).map(crate::lang::value::text).unwrap_or_default().into_owned())
            }
        }
    }
    Ok(passed)
}

async fn through_gate(ctx: JobContext<'_>, message: &ChatMessage) -> Result<JobOutput, JobError> {
    let (events, destination) = (Events::new(ctx), chats::resolve(ctx, &message.destination).await?);
    // A retry does not ask again, and goes on with the text whose first parts may be out already.
    let Progress { mut passed } = ctx.job.progress();
    if passed.is_none() {
        passed = pass_gates(&events, &destination, &message.text).await?;
        if passed.is_some() {
            ctx.checkpoint(Progress { passed: passed.clone() }).await?;
        }
    }
    let text =
        passed.filter(|passed| *passed != message.text.to_string()).map_or_else(|| message.text.clone(), Text::outside);
    if text.is_blank() {
        return Err(JobError::Cancelled("a gate left nothing of the message".into()));
    }
    let passed = ChatMessage { destination: destination.clone(), text: text.clone(), ..message.clone() };
    let id = match &message.question {
        Some(question) => ask(ctx, passed, question).await?,
        None => send::send(ctx, &passed, &[]).await?,
    };
    let result = json!({ "output": text.to_string(), "channel": destination.channel, "messageId": id });
    // A gate's script may have fetched what it put in.
    let trust = if text == message.text { Trust::Owner } else { Trust::External };
    Ok(JobOutput { events: sent(&events, &destination, &text, Ok(&id)), ..JobOutput::new(result, trust) })
}

/// Sends a flow's question with its buttons, or where there are none, with how to answer.
async fn ask(ctx: JobContext<'_>, mut message: ChatMessage, question: &Question) -> Result<Value, JobError> {
    // What `last` leads to is for the owner alone.
    let is_for_guest =
        matches!(&ctx.job.spec.action, Action::Send(written) if chats::is_guests(ctx.snapshot, &written.destination));
    let ChatMessage { destination, text, .. } = &mut message;
    let (Question { flow, number, .. }, choices) = (question, offered(&question.choices));
    let button =
        |(position, choice): (usize, &&str)| ((*choice).to_owned(), format!("/answer {flow} #{number}.{position}"));
    let buttons: Vec<_> = choices.iter().enumerate().map(button).collect();
    let is_heard = is_for_guest || chats::is_heard(ctx.snapshot, destination);
    match (is_heard, destination.channel == TERMINAL) {
        (true, false) => {}
        (true, true) => text.push_own(&format!("\nAnswer with: /answer {flow} {}", choices.join(" | "))),
        (false, _) => text.push_own(&format!("\nAnswer with: openclaw flows answer {flow} {}", choices.join(" | "))),
    }
    send::send(ctx, &message, if is_heard { &buttons } else { &[] }).await
}

/// For a message that has failed for good.
pub fn undelivered(ctx: JobContext, message: &ChatMessage, why: &str) -> Vec<Event> {
    let text = ctx.job.progress::<Progress>().passed.map_or_else(|| message.text.clone(), Text::outside);
    sent(&Events::new(ctx), &message.destination, &text, Err(why))
}

fn sent(events: &Events, destination: &Destination, text: &Text, outcome: Result<&Value, &str>) -> Vec<Event> {
    let payload = || {
        let id = outcome.ok().filter(|id| !id.is_null()).map(crate::lang::value::text);
        json!({
            "to": destination.outgoing(text)["to"], "content": text.to_string(), "success": outcome.is_ok(), "error": outcome.err(),
            "channelId": destination.channel, "messageId": id,
        })
    };
    ["message:sent", "message_sent"].into_iter().filter_map(|name| events.event(name, payload)).collect()
}
