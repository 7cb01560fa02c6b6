//! How a running job emits events, waits for gates, and puts their questions to the owner.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::consult;
use crate::channel;
use crate::effect::Attempt;
use crate::event::action::{ChatMessage, Destination, LAST};
use crate::event::decision::{Ask, Decision};
use crate::event::{Action, Event, Lineage, Piece, Provenance, Setback, Text, TurnInfo, names};
use crate::lang::value::truncate;
use crate::pipeline::Road;
use crate::store::{Asker, JobSpec};

const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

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

    /// A gate's decision once the owner has answered its questions. Silence is a denial.
    pub async fn gate(&self, name: &str, payload: impl FnOnce() -> Value) -> Result<Option<Decision>, Setback> {
        self.settle(name, self.decide(name, payload).await?).await
    }

    /// Puts a decision's questions to the owner.
    pub async fn settle(&self, name: &str, decision: Option<Decision>) -> Result<Option<Decision>, Setback> {
        let Some(mut decision) = decision else { return Ok(None) };
        for Ask { rule, question, timeout } in std::mem::take(&mut decision.asks) {
            if decision.denial.is_none() {
                let refusal = self.ask_owner(question, subject(name, &decision.payload), timeout).await?;
                decision.denial =
                    refusal.map(|reason| crate::event::decision::Denial { rule, reason, is_error: false });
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
    ) -> Result<Option<String>, Setback> {
        let attempt = self.attempt;
        let patience =
            timeout.or(attempt.snapshot.settings.approval_timeout.map(|timeout| timeout.0)).unwrap_or(APPROVAL_TIMEOUT);
        let expires = Timestamp::now().checked_add(patience).unwrap_or(Timestamp::MAX);
        let id = attempt.store.ask(Asker::Attempt(attempt.lease), expires).await?;
        question.extend([Piece::Own("\n".into()), Piece::Value(truncate(&subject, 1500).into_owned())]);
        let asked = Text::outside(truncate(question.to_string().trim(), 3000));
        let chat = self.chat.clone().unwrap_or(Destination { channel: LAST.into(), to: None });
        let chat = channel::resolve(attempt, &chat).await?;
        // The question is an outgoing message too, and may be redacted; asking about it would never end.
        let guarded = self.decide(names::MESSAGE_SENDING, || outgoing(&chat, &asked)).await?;
        let mut text = match &guarded {
            Some(decision) if decision.denial.is_some() => {
                Text::own("Something needs your approval; a gate withheld the details.")
            }
            Some(decision) => Text::outside(decision.payload["content"].as_str().unwrap_or_default()),
            None => asked,
        };
        text.push_own(&format!("\n/approve {id} or /deny {id}"));
        // Straight to the channel: the queue's lane for this chat may be held by the very job that asks.
        if let Err(setback) = channel::send(attempt, &chat, &text).await {
            return Ok(Some(format!("the owner could not be asked: {}", setback.why())));
        }
        let mut changes = attempt.store.changes();
        loop {
            // Read before the look, so that an answer that came in time is never missed.
            let is_over = Timestamp::now() > expires;
            match attempt.store.answer_to(id.clone()).await? {
                Some(approves) => return Ok((!approves).then(|| "the owner said no".into())),
                None if is_over => {
                    return Ok(Some(format!(
                        "the owner did not answer within {}",
                        humantime::format_duration(patience)
                    )));
                }
                None => drop(tokio::join!(
                    tokio::time::timeout(10 * BETWEEN_LOOKS, changes.changed()),
                    tokio::time::sleep(BETWEEN_LOOKS)
                )),
            }
        }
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

/// What the owner is being asked about.
fn subject(gate: &str, payload: &Arc<Value>) -> String {
    match gate {
        names::BEFORE_TOOL_CALL => {
            format!("{} {}", payload["toolName"].as_str().unwrap_or_default(), payload["params"])
        }
        names::MESSAGE_SENDING => format!(
            "To {}: {}",
            payload["to"].as_str().unwrap_or_default(),
            payload["content"].as_str().unwrap_or_default()
        ),
        _ => String::new(),
    }
}
