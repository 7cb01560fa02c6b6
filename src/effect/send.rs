//! Sends one message to one chat. No gate sees it here.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::JobContext;
use super::chats::{is_guests, is_heard};
use crate::channel::{Channel, Message, Sending};
use crate::config::Snapshot;
use crate::event::action::{CONSOLE, ChatMessage, TERMINAL, plain_recipient};
use crate::event::{JobError, Secret};
use crate::lang::value::truncate;
use crate::store::DedupeKey;

/// How long a thread may be idle before its key starts another.
const THREAD_MEMORY: std::time::Duration = std::time::Duration::from_secs(7 * 86_400);

/// How far a long message has got, so that a retry skips the parts that arrived.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    parts: usize,
    /// A digest of that message and its chat, since one job may also send a gate's question, or go to another chat.
    parts_of: Option<String>,
}

/// Whether a press of its buttons would be heard.
pub fn takes_buttons(snapshot: &Snapshot, message: &ChatMessage) -> bool {
    is_heard(snapshot, &message.destination) || message.question.is_some() && is_guests(snapshot, &message.destination)
}

/// To a destination from [`resolve`](super::chats::resolve). Gives the id of its last part. The buttons show only where they would be heard.
pub async fn send(ctx: JobContext<'_>, message: &ChatMessage, buttons: &[(String, String)]) -> Result<Value, JobError> {
    let ChatMessage { destination, text, is_markdown, .. } = message;
    let buttons = if takes_buttons(ctx.snapshot, message) { buttons } else { &[] };
    let (env, mut name) = (&ctx.snapshot.env, destination.channel.as_str());
    let to = destination.to.as_ref().map(|to| env.require(to)).transpose().map_err(|why| ctx.unset(why))?;
    let text = env.fill_in(text);
    if name == TERMINAL {
        if ctx.services.terminal.send(text.to_string()).is_ok() {
            return Ok(Value::Null);
        }
        name = CONSOLE;
    }
    let resource = format!("the channel `{name}`");
    let channel = ctx.snapshot.channels.get(name).ok_or_else(|| JobError::paused(&resource, "it is not declared"))?;
    let mut message = if *is_markdown { Message::of_markdown(text) } else { Message::plain(text) };
    let pings = |id: &String| channel.service.check_mention(id).is_ok();
    let (pinged, others): (Vec<_>, Vec<_>) = destination.mention.iter().cloned().partition(pings);
    // An id of another service shows as text.
    message.mention = others;
    let message = Message { mention: pinged, ..message.headed(|id| format!("({id})")) };
    let to = plain_recipient(to.as_deref().or(channel.default_chat.as_deref()).unwrap_or_default());
    let thread = destination.thread.as_ref().map(|key| DedupeKey::new(&["thread", name, to, key], THREAD_MEMORY));
    let posting = post(ctx, (name, channel), (to, thread), &message, buttons, &resource);
    ctx.services.unless_refused(&[&resource], posting).await
}

async fn post(
    ctx: JobContext<'_>,
    (name, channel): (&str, &Channel),
    (to, thread): (&str, Option<DedupeKey>),
    message: &Message,
    buttons: &[(String, String)],
    resource: &str,
) -> Result<Value, JobError> {
    let credential = channel.credential.as_ref().map_err(|why| JobError::paused(resource, why))?;
    let digest = || hex::encode(DedupeKey::digest(&[name, to, &message.text.to_string()]));
    let earlier = ctx.job.progress::<Progress>();
    let mut sending = Sending {
        client: &|| ctx.services.client(),
        expand: &|text| ctx.snapshot.env.expand(text),
        api_root: &channel.api_root,
        credential: credential.as_ref().map_or("", Secret::expose),
        to,
        thread: if let Some(key) = &thread { ctx.store.remote_id(key).await? } else { None },
        mention: &message.mention,
        resource,
        job: ctx.job.id,
        position: if earlier.parts_of.is_none_or(|other| other == digest()) { earlier.parts } else { 0 },
        buttons: &[],
    };
    let (parts, mut id) = (channel.service.parts(message), Value::Null);
    while let Some(part) = parts.get(sending.position) {
        sending.buttons = if sending.position + 1 == parts.len() { buttons } else { &[] };
        ctx.services.pace.wait(name, channel, to).await;
        let mut posted = channel.service.post(&sending, part).await;
        if matches!(posted, Err(JobError::Retry { after: Some(_), .. })) {
            ctx.services.pace.slow_down(name);
        }
        // The thread's first message may be gone, which must not cost this one.
        if matches!(posted, Err(JobError::Failed(_))) && sending.thread.take().is_some() {
            posted = channel.service.post(&sending, part).await;
        }
        id = posted.map_err(|error| error.reworded(|why| truncate(&ctx.snapshot.scrub(why), 400).into_owned()))?;
        if let Some(key) = thread.as_ref().filter(|_| !id.is_null()) {
            let first = sending.thread.get_or_insert_with(|| id.clone());
            ctx.store.note_remote_id(key, first.clone()).await?;
        }
        sending.position += 1;
        if sending.position < parts.len() {
            ctx.checkpoint(Progress { parts: sending.position, parts_of: Some(digest()) }).await?;
        }
    }
    Ok(id)
}
