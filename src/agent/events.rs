//! How a running job emits events and messages.

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::Value;

use super::consult;
use crate::effect::JobContext;
use crate::event::action::{ChatMessage, Destination};
use crate::event::decision::Decision;
use crate::event::{Action, Event, JobError, Lineage, Provenance, TurnInfo};
use crate::pipeline::{Engine, Mode};
use crate::store::JobSpec;

/// A job's emitter of events.
#[derive(Clone)]
pub struct Events<'a> {
    pub ctx: JobContext<'a>,
    pub lineage: Lineage,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub turn: Option<TurnInfo>,
    /// Where the owner is, when the job answers a chat.
    pub chat: Option<Destination>,
}

impl<'a> Events<'a> {
    pub fn new(ctx: JobContext<'a>) -> Self {
        let JobSpec { lineage, session, .. } = &ctx.job.spec;
        Self { ctx, lineage: lineage.clone(), agent_id: None, session_key: session.clone(), turn: None, chat: None }
    }

    pub fn in_session(ctx: JobContext<'a>, agent_id: &str, key: &str) -> Self {
        Self { agent_id: Some(agent_id.to_owned()), session_key: Some(key.to_owned()), ..Self::new(ctx) }
    }

    pub fn provenance(&self) -> &Provenance {
        &self.lineage.provenance
    }

    /// Whether outside text is in the turn, and no owner is there to be asked.
    pub fn is_untrusted(&self) -> bool {
        self.chat.is_none() && self.provenance().is_external()
    }

    pub fn set_model(&mut self, name: Option<String>) {
        if let Some(turn) = &mut self.turn {
            turn.model = name;
        }
    }

    pub fn is_heard(&self, name: &str) -> bool {
        self.ctx.snapshot.rules.listens_for(name)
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
    pub async fn notify(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<(), JobError> {
        self.decide(name, payload).await.map(drop)
    }

    pub async fn decide(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<Option<Decision>, JobError> {
        let Some(event) = self.event(name, payload) else { return Ok(None) };
        Ok(self.submit(event).await?)
    }

    pub(super) async fn submit(&self, event: Event) -> crate::store::Result<Option<Decision>> {
        let (ctx, agent_id) = (self.ctx, self.agent_id.as_deref());
        let consultant = move |consultation| consult::answer(ctx, agent_id, consultation).boxed();
        let engine = Engine::new(ctx.snapshot, ctx.store, Mode::Live(Some(&consultant)));
        Ok(Box::pin(engine.submit(event)).await?.plan.decision)
    }

    /// Queues a message now, without waiting for the job's end.
    pub async fn send(&self, message: ChatMessage) -> Result<(), JobError> {
        let mut spec = self.ctx.job.spec.follow_up(Action::Send(message), self.lineage.clone());
        spec.session = self.session_key.clone();
        Ok(self.ctx.store.enqueue(spec.into(), Timestamp::now()).await?)
    }

    /// Emits an awaited event, and passes on to the chat the lines that its hooks gave.
    pub async fn announce(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<(), JobError> {
        let lines = self.decide(name, payload).await?.map(|decision| decision.replies).unwrap_or_default();
        for (chat, (_, line)) in self.chat.iter().cycle().zip(lines).filter(|(_, (_, line))| !line.is_blank()) {
            self.send(ChatMessage::new(chat.clone(), line)).await?;
        }
        Ok(())
    }
}
