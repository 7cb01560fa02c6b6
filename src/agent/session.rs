//! A session's life: its start, its end, and its transcript on disk.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::events::Events;
use super::privacy::Access;
use super::reply::{self, Disposition};
use crate::effect::file;
use crate::event::action::WriteMode;
use crate::event::{Action, JobError, Speaker, TurnInfo};
use crate::store::{Job, Message, Role, SessionState, SessionWrite};

/// A conversation, opened for a turn.
pub struct Session {
    pub key: String,
    pub state: SessionState,
    pub history: Vec<Message>,
    pub wakes: Vec<Job>,
    /// Whether its messages are stored. An isolated run's are not.
    pub is_kept: bool,
}

impl Session {
    pub fn isolated(key: String) -> Self {
        let state = SessionState::fresh(Timestamp::now());
        Self { key, state, history: Vec::new(), wakes: Vec::new(), is_kept: false }
    }

    /// The session as it is stored; if there is none, one that has not started.
    pub async fn open(events: &Events<'_>, most_wakes: usize) -> Result<(Self, bool), JobError> {
        let key = events.session_key.clone().unwrap_or_default();
        let stored = events.ctx.store.open_session(key.clone(), most_wakes).await?;
        let has_started = stored.state.is_some();
        let state = stored.state.unwrap_or_else(|| SessionState::fresh(Timestamp::now()));
        Ok((Self { key, state, history: stored.history, wakes: stored.wakes, is_kept: true }, has_started))
    }

    /// For a turn: starts the session, or replaces one whose day or idle time is over.
    pub async fn ready(&mut self, events: &Events<'_>, has_started: bool) -> Result<(), JobError> {
        let snapshot = events.ctx.snapshot;
        if !has_started {
            return self.begin(events, self.state.clone(), None).await;
        }
        let now = Timestamp::now();
        let Some(reason) = snapshot.conversation.reset_reason(self.state.last_used, now, &snapshot.agents.timezone)
        else {
            return Ok(());
        };
        let next = SessionState { model: self.state.model.clone(), ..SessionState::fresh(now) };
        let ending = self.scope(events);
        if ending.is_heard("session:auto-reset") {
            let more = json!({
                "action": "auto-reset",
                "sessionEntry": self.entry(events)?,
                "reason": reason,
                "nextSessionId": next.id,
            });
            ending.notify("session:auto-reset", || self.end_context(events, more)).await?;
        }
        self.replace(events, next, reason).await
    }

    /// Ends the session, and starts the next under the same key.
    pub async fn replace(&mut self, events: &Events<'_>, next: SessionState, reason: &str) -> Result<(), JobError> {
        let payload = || {
            json!({
                "sessionId": self.state.id,
                "sessionKey": self.key,
                "messageCount": self.history.len(),
                "reason": reason, "transcript": self.transcript(), "nextSessionId": next.id,
            })
        };
        let ending = self.scope(events);
        if ["new", "reset"].contains(&reason) && ending.is_heard("before_reset") {
            let file = self.entry(events)?["sessionFile"].take();
            ending
                .notify(
                    "before_reset",
                    || json!({ "reason": reason, "sessionFile": file, "messages": for_hooks(&self.history) }),
                )
                .await?;
        }
        ending.notify("session_end", payload).await?;
        self.begin(events, next, Some(self.state.id.clone())).await
    }

    /// `earlier` is the id of the session that has ended.
    pub async fn begin(
        &mut self,
        events: &Events<'_>,
        state: SessionState,
        earlier: Option<String>,
    ) -> Result<(), JobError> {
        let drop_oldest = std::mem::take(&mut self.history).len();
        self.state = state;
        let write = SessionWrite { drop_oldest, ..self.write(Vec::new()) };
        events.ctx.store.write_session(write, Timestamp::now()).await?;
        let payload = || json!({ "sessionId": self.state.id, "sessionKey": self.key, "resumedFrom": earlier });
        self.scope(events).notify("session_start", payload).await
    }

    /// For a turn that must see no outside text. Gives the state to store afterwards.
    pub fn set_history_aside(&mut self) -> SessionState {
        let state = self.state.clone();
        self.history.clear();
        (self.state.summary, self.state.provenance) = (None, crate::event::Provenance::OWNER);
        state
    }

    /// For a run with this access. If earlier turns had more, the history may quote what this one must not see, so it
    /// runs without it and adds nothing to it.
    pub fn admit(&mut self, access: Access) {
        if self.state.access > access {
            tracing::warn!("a run goes without the history of {}, which may hold private files", self.key);
            self.history.clear();
            self.state.compacted.clear();
            (self.state.summary, self.is_kept) = (None, false);
        }
        self.state.access = self.state.access.max(access);
    }

    pub fn write(&self, append: Vec<Message>) -> SessionWrite {
        SessionWrite { key: self.key.clone(), state: self.state.clone(), drop_oldest: 0, append }
    }

    /// The emitter for events that carry this session's text.
    pub fn scope<'a>(&self, events: &Events<'a>) -> Events<'a> {
        let mut events = events.clone();
        events.lineage.provenance.absorb(&self.state.provenance);
        let trigger = match (&events.chat, events.ctx.job.spec.action.name()) {
            (Some(_), _) => "user",
            (_, "heartbeat") => "heartbeat",
            _ => "hook",
        };
        let speaker = match &events.ctx.job.spec.action {
            Action::Chat(turn) => Some(Box::new(Speaker {
                id: turn.sender_id.clone(),
                channel: turn.chat.channel.clone(),
                chat: turn.chat_id(),
            })),
            _ => None,
        };
        let model = events.turn.take().and_then(|turn| turn.model);
        events.turn = Some(TurnInfo {
            session_id: self.state.id.clone(),
            run_id: events.ctx.job.id,
            trigger: trigger.into(),
            model,
            speaker,
        });
        events
    }

    /// The context of an event that ends the session, with the fields of `more`.
    pub fn end_context(&self, events: &Events, mut more: Value) -> Value {
        let agent = events.agent_id.as_ref().and_then(|id| events.ctx.snapshot.agents.all.get(id));
        let workspace = agent.map(|agent| &agent.workspace);
        (more["agentId"], more["workspaceDir"]) = (json!(events.agent_id), json!(workspace));
        (more["sessionKey"], more["transcript"]) = (json!(self.key), json!(self.transcript()));
        more
    }

    fn spoken(&self) -> impl Iterator<Item = (Role, &str)> {
        self.state.compacted.iter().map(|(role, text)| (*role, text.as_str())).chain(spoken(&self.history))
    }

    /// Keeps the last words of the `older` messages, which are about to go.
    pub fn keep_last_words(&mut self, older: usize) {
        const MAX_KEPT: usize = 50;
        let words = spoken(&self.history[..older])
            .map(|(role, text)| (role, crate::lang::value::truncate(text, 4000).into_owned()));
        self.state.compacted.extend(words);
        self.state.compacted.drain(..self.state.compacted.len().saturating_sub(MAX_KEPT));
    }

    fn transcript(&self) -> Vec<Value> {
        self.spoken().map(|(role, text)| json!({ "role": role, "text": text })).collect()
    }

    /// `sessionEntry`. Its `sessionFile` is written now, so that a handler finds it up to date.
    pub fn entry(&self, events: &Events) -> Result<Value, JobError> {
        let path: PathBuf = events.ctx.snapshot.paths.transcripts().join(format!("{}.jsonl", self.state.id));
        let head = json!({ "type": "session", "id": self.state.id, "timestamp": self.state.started });
        let lines = self.spoken().map(|(role, text)| transcript_line(role, text));
        let text: String = [head].into_iter().chain(lines).map(|line| format!("{line}\n")).collect();
        file::store(&path, text.as_bytes(), WriteMode::Replace).map_err(|error| file::job_error(&path, &error))?;
        Ok(json!({
            "sessionId": self.state.id,
            "sessionFile": path,
            "updatedAt": self.state.last_used.as_millisecond(),
            "model": self.state.model,
        }))
    }
}

/// What people said: no tool output, no heartbeat, no silence.
fn spoken(messages: &[Message]) -> impl Iterator<Item = (Role, &str)> {
    messages.iter().filter_map(|message| match message.role {
        Role::User => Some((Role::User, message.said.as_deref()?)),
        Role::Assistant if reply::read(&message.text, false).0 == Disposition::Visible => {
            Some((Role::Assistant, message.text.as_str()))
        }
        _ => None,
    })
}

/// The `messages` of an event's payload.
pub fn for_hooks(messages: &[Message]) -> Value {
    let mut calls: &[crate::store::ToolCall] = &[];
    let mut shown = Vec::new();
    for message in messages {
        let mut fields = json!({ "role": message.role, "content": message.text });
        if !message.calls.is_empty() {
            calls = &message.calls;
            fields["toolCalls"] =
                calls.iter().map(|call| json!({ "id": call.id, "name": call.name, "params": call.params })).collect();
        }
        if let Some(call) = calls.iter().find(|call| message.answers.as_ref() == Some(&call.id)) {
            (fields["toolCallId"], fields["toolName"]) = (json!(call.id), json!(call.name));
        }
        shown.push(fields);
    }
    shown.into()
}

/// As OpenClaw writes it, with the text in a block.
pub fn transcript_line(role: impl serde::Serialize, text: &str) -> Value {
    json!({ "type": "message", "message": { "role": role, "content": [{ "type": "text", "text": text }] } })
}
