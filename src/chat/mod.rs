//! The owner's messages: storing each as it comes, and answering it.

mod commands;

pub mod guest;
mod voice;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agent::Note;
use crate::agent::events::Events;
use crate::agent::heartbeat::{Inbox, MAX_WAKES};
use crate::agent::reply::Disposition;
use crate::agent::session::Session;
use crate::agent::turn::{self, TurnRequest, TurnResult};
use crate::effect::{JobContext, JobOutput, Performed, chats};
use crate::event::action::{ChatMessage, ChatTurn, plain_recipient};
use crate::event::{Action, Event, EventId, JobError, Lineage, Provenance, Text, Trust, names};
use crate::pipeline::{Engine, Pipeline, Submission};
use crate::store::{self, DedupeKey, Job, State};

const UPDATE_MEMORY: Duration = Duration::from_secs(2 * 86_400);
/// How long a turn waits for the handlers of its message's arrival.
const HOOK_WAIT: Duration = Duration::from_secs(3);
const WAKES_NOTE: &str = "\n\n(Notes that came in since your last turn follow. Mention them only where they matter.)";

/// A message from the owner.
pub struct Incoming {
    pub turn: ChatTurn,
    /// The service's id for the message, on which a repeat is dropped.
    pub delivery: Option<String>,
}

/// What every event about this message holds.
fn describe(turn: &ChatTurn, time: Timestamp) -> Value {
    let channel = &turn.chat.channel;
    json!({
        "from": format!("{channel}:{}", turn.sender_id), "content": turn.text.to_string(), "channelId": channel,
        "timestamp": time.as_millisecond(), "conversationId": turn.chat_id(), "messageId": turn.message_id,
        "senderId": turn.sender_id, "senderName": turn.sender_name, "isGroup": turn.is_in_group(),
    })
}

/// Returns once the message and its job are stored.
pub async fn receive(pipeline: &Pipeline, incoming: Incoming) -> store::Result<EventId> {
    let Incoming { mut turn, delivery } = incoming;
    let (snapshot, store, now) = (pipeline.snapshot(), &pipeline.store, Timestamp::now());
    turn.is_urgent = commands::parse(&turn.text).is_some_and(|(name, _)| commands::URGENT.contains(&name.as_str()));
    let channel = &turn.chat.channel;
    let mut payload = describe(&turn, now);
    payload["metadata"] = json!({ "senderId": turn.sender_id, "senderName": turn.sender_name, "provider": channel });
    let provenance =
        if turn.text.has_values() { Provenance::external(format!("{channel}:forwarded")) } else { Provenance::OWNER };
    let submission = |name, kind| Submission {
        step: None,
        event: Event {
            agent_id: Some(turn.agent_id.clone()),
            session_key: Some(turn.session.clone()),
            ..Event::new(name, now, payload.clone().into(), Lineage::new(provenance.clone()))
        },
        delivery: delivery.as_ref().map(|id| DedupeKey::new(&["chat", kind, id], UPDATE_MEMORY)),
        chat: None,
    };
    let engine = Engine::live(&snapshot, store);
    let mut twin = None;
    if snapshot.rules.listens_for("message_received") {
        twin = Some(engine.submit(submission("message_received", "twin")).await?.event.id);
    }
    // A group, or another person's chat, is no place for the owner's alerts.
    let default_chat = snapshot.channels.get(channel).and_then(|channel| channel.default_chat.as_deref());
    let is_owners = default_chat.is_none_or(|chat| plain_recipient(chat) == turn.sender_id);
    if is_owners && !turn.is_in_group() {
        chats::remember_chat(store, &turn.chat).await?;
    }
    if let Some((command, args)) = commands::parse(&turn.text).filter(|(name, _)| snapshot.rules.has_command(name)) {
        let to = turn.chat.to.as_ref().map(Text::to_string);
        let payload =
            json!({ "command": command, "args": args, "channelId": channel, "to": to, "senderId": turn.sender_id });
        let Submission { event, delivery, .. } = submission(names::CHAT_COMMAND, "message");
        let event = Event { payload: payload.into(), ..event };
        return Ok(engine.submit(Submission { delivery, ..event.into() }).await?.event.id);
    }
    let chat = Some(Action::Chat(Box::new(ChatTurn { twin, ..turn.clone() })));
    Ok(engine.submit(Submission { chat, ..submission("message:received", "message") }).await?.event.id)
}

pub fn reply(message: &ChatTurn, text: Text) -> Action {
    Action::Send(ChatMessage::new(message.chat.clone(), text))
}

fn replying(message: &ChatTurn, text: String) -> JobOutput {
    let follow_ups = vec![reply(message, Text::outside(&text))];
    JobOutput { follow_ups, ..JobOutput::new(json!({ "output": text }), Trust::External) }
}

/// Lets the hooks on its arrival run, and then asks `before_dispatch`. Gives the reply if that has taken the message.
async fn dispatch(events: &Events<'_>, message: &ChatTurn) -> Result<Option<String>, JobError> {
    let ctx = events.ctx;
    if message.is_urgent || ctx.job.progress::<Progress>().body.is_some() {
        return Ok(None);
    }
    let began = std::time::Instant::now();
    for event in message.twin.into_iter().chain(ctx.job.spec.event.filter(|_| events.is_heard("message:received"))) {
        let is_busy = |job: &Job| matches!(job.state, State::Queued | State::Running);
        while began.elapsed() < HOOK_WAIT && ctx.store.scripts_of(event).await?.iter().any(is_busy) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
    let payload = || {
        let mut fields = describe(message, ctx.job.created);
        (fields["body"], fields["channel"]) = (fields["content"].clone(), fields["channelId"].clone());
        fields
    };
    let denial = events.gate(names::BEFORE_DISPATCH, payload).await?.and_then(|decision| decision.denial);
    Ok(denial.map(|denial| if denial.is_error { format!("I cannot answer: {denial}") } else { denial.reason }))
}

pub async fn answer(ctx: JobContext<'_>, message: &ChatTurn) -> Performed {
    let events =
        Events { chat: Some(message.chat.clone()), ..Events::in_session(ctx, &message.agent_id, &message.session) };
    let handled = match dispatch(&events, message).await {
        Ok(None) => commands::run(&events, message).await,
        taken => taken,
    };
    let outcome = match handled {
        Ok(Some(said)) if said.trim().is_empty() => Ok(JobOutput::new(json!({}), Trust::Owner)),
        Ok(Some(said)) => Ok(replying(message, said)),
        Ok(None) => converse(events, message).await,
        Err(error) => Err(error),
    };
    match outcome {
        // Waiting would hold up the owner's next command.
        Err(JobError::Paused { why, .. } | JobError::Cancelled(why)) => {
            Ok(replying(message, format!("I cannot answer: {why}")))
        }
        other => other,
    }
}

async fn converse(mut events: Events<'_>, message: &ChatTurn) -> Performed {
    let ctx = events.ctx;
    let text = preprocess(&events, message).await?;
    let (mut session, has_started) =
        Session::open(&events, if ctx.snapshot.upstream.is_some() { 0 } else { MAX_WAKES }).await?;
    session.ready(&events, has_started).await?;
    let mut inbox = Inbox::take(&mut session, &mut events);
    let is_forwarded = text.has_values();
    let mut task = if is_forwarded { Text::own("The owner forwarded the message below.") } else { text.clone() };
    task.push_own(if inbox.pending.is_empty() { "" } else { WAKES_NOTE });
    let notes =
        is_forwarded.then_some(Note { text: &text, is_fenced: true }).into_iter().chain(inbox.notes()).collect();
    let request = TurnRequest { task, notes, said: Some(text.to_string()), ..TurnRequest::default() };
    let TurnResult { disposition, said, notes_taken, cuts, has_sent, mut turn } =
        turn::take(&events, session, request).await?;
    if disposition == Disposition::Empty && !has_sent {
        turn.follow_ups.push(reply(message, Text::own("The model's reply was empty.")));
    } else {
        inbox.consume(notes_taken.saturating_sub(usize::from(is_forwarded)), &said, &cuts, ctx);
    }
    turn.follow_ups.extend(
        (disposition == Disposition::Visible).then(|| Action::Send(ChatMessage::of_model(message.chat.clone(), &said))),
    );
    inbox.close(&mut turn, &message.agent_id, &message.session);
    Ok(turn)
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Progress {
    body: Option<String>,
}

/// The text for the agent, with a voice note transcribed. A retry neither pays nor tells the hooks again.
async fn preprocess(events: &Events<'_>, message: &ChatTurn) -> Result<Text, JobError> {
    let ctx = events.ctx;
    let as_given = |body: &str| if message.text.has_values() { Text::outside(body) } else { Text::own(body) };
    if let Progress { body: Some(body) } = ctx.job.progress() {
        return Ok(as_given(&body));
    }
    let transcript = match &message.voice {
        Some(file) => Some(voice::transcribe(ctx, &message.chat.channel, file).await?),
        None => None,
    };
    let body = format!("{}\n{}", message.text, transcript.as_deref().unwrap_or_default()).trim().to_owned();
    let payload = || -> Value {
        let mut fields = describe(message, ctx.job.created);
        (fields["body"], fields["bodyForAgent"], fields["transcript"]) =
            (fields["content"].clone(), json!(body), json!(transcript));
        fields
    };
    if transcript.is_some() {
        events.notify("message:transcribed", payload).await?;
    }
    events.notify("message:preprocessed", payload).await?;
    ctx.checkpoint(Progress { body: Some(body.clone()) }).await?;
    Ok(as_given(&body))
}
