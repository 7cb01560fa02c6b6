//! How a running job emits events and messages.

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::consult;
use crate::effect::Attempt;
use crate::event::action::{ChatMessage, Destination};
use crate::event::decision::Decision;
use crate::event::{Action, Event, Lineage, Provenance, Setback, Text, TurnInfo};
use crate::pipeline::Road;
use crate::store::JobSpec;

#[derive(Clone)]
pub struct Events<'a> {
    pub attempt: Attempt<'a>,
    pub lineage: Lineage,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub turn: Option<TurnInfo>,
    /// Where the owner is, when the job answers a chat.
    pub chat: Option<Destination>,
}

impl<'a> Events<'a> {
    pub fn new(attempt: Attempt<'a>) -> Self {
        let spec = &attempt.job.spec;
        Self {
            attempt,
            lineage: spec.lineage.clone(),
            agent_id: None,
            session_key: spec.session.clone(),
            turn: None,
            chat: None,
        }
    }

    pub fn in_session(attempt: Attempt<'a>, agent_id: &str, key: &str) -> Self {
        Self { agent_id: Some(agent_id.to_owned()), session_key: Some(key.to_owned()), ..Self::new(attempt) }
    }

    pub fn provenance(&self) -> &Provenance {
        &self.lineage.provenance
    }

    pub fn is_heard(&self, name: &str) -> bool {
        self.attempt.snapshot.rules.listens_for(name)
    }

    /// `None` when no rule listens, so that an event nobody wants costs nothing.
    pub fn event(&self, name: &str, payload: impl FnOnce() -> Value) -> Option<Event> {
        self.is_heard(name).then(|| Event {
            agent_id: self.agent_id.clone(),
            session_key: self.session_key.clone(),
            turn: self.turn.clone(),
            ..Event::new(name, Timestamp::now(), payload().into(), self.lineage.clone())
        })
    }

    /// Emits an event whose result does not matter here.
    pub async fn notify(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<(), Setback> {
        self.decide(name, payload).await.map(drop)
    }

    pub async fn decide(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<Option<Decision>, Setback> {
        let Some(event) = self.event(name, payload) else { return Ok(None) };
        let (attempt, agent_id) = (self.attempt, self.agent_id.as_deref());
        let consultant = move |consultation| consult::answer(attempt, agent_id, consultation).boxed();
        let road = Road { consultant: Some(&consultant), ..Road::new(attempt.snapshot, attempt.store) };
        Ok(Box::pin(road.admit(event)).await?.plan.decision)
    }

    /// Queues a message now, without waiting for the job's end.
    pub async fn send(&self, destination: Destination, text: Text) -> Result<(), Setback> {
        let spec = JobSpec {
            session: self.session_key.clone(),
            ..self.attempt.job.spec.follow_up(Action::Send(ChatMessage { destination, text }), self.lineage.clone())
        };
        Ok(self.attempt.store.enqueue(spec.into(), Timestamp::now()).await?)
    }

    /// Emits an awaited event, and passes on to the chat the lines that its hooks gave.
    pub async fn announce(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<(), Setback> {
        let lines = self.decide(name, payload).await?.map(|decision| decision.replies).unwrap_or_default();
        for (chat, (_, line)) in self.chat.iter().cycle().zip(lines).filter(|(_, (_, line))| !line.is_blank()) {
            self.send(chat.clone(), line).await?;
        }
        Ok(())
    }
}

/// The payload of `message_sending`.
pub fn outgoing(destination: &Destination, text: &Text) -> Value {
    let to = destination.to.as_ref().map_or(destination.channel.clone(), Text::to_string);
    json!({ "to": to, "content": text.to_string(), "metadata": { "channel": destination.channel } })
}
