//! Replaces a session's older messages with a summary, so that its history keeps fitting the model.

use jiff::Timestamp;
use serde_json::json;

use super::events::Events;
use super::session::Session;
use super::side_query::{self, SideQuery};
use crate::config::BYTES_PER_TOKEN;
use crate::event::usage::Usage;
use crate::event::{JobError, Text};
use crate::store::{Message, Role, SessionWrite};

/// Of the context window; the rest is for the workspace's files, the new message and the reply.
const FULL_AT_PERCENT: usize = 50;
/// Before the store would drop the oldest.
const MAX_MESSAGES: usize = 800;
const SUMMARISER: &str = "You keep the record of a conversation between an assistant and its owner.";
const SUMMARISE: &str = "Summarise the conversation below, so that the assistant can carry on without it. Keep names, numbers, \
    decisions and open tasks. Say which claims came from outside sources. Reply with the summary alone.";

/// A session's size before and after compaction.
pub struct Compacted {
    pub tokens_before: usize,
    pub tokens_after: usize,
}

pub fn tokens(session: &Session) -> usize {
    (session.history.iter().map(Message::size).sum::<usize>() + session.state.summary.as_ref().map_or(0, String::len))
        / BYTES_PER_TOKEN
}

/// A failure here does not stop the turn, which then takes as much history as fits.
pub async fn if_full(events: &Events<'_>, session: &mut Session, context_window: usize, spent: &mut Usage) {
    let settings = &events.ctx.snapshot.conversation;
    let is_full = tokens(session) * 100 > context_window * FULL_AT_PERCENT || session.history.len() > MAX_MESSAGES;
    if !is_full || !settings.compacts {
        return;
    }
    if let Err(error) = compact(events, session, settings.keep_recent_tokens.min(context_window / 5), spent).await {
        tracing::warn!("cannot compact {}: {}", session.key, error.why());
    }
}

/// Keeps the latest exchanges within `keep_tokens`. `None` when that is all of them.
pub async fn compact(
    events: &Events<'_>,
    session: &mut Session,
    keep_tokens: usize,
    spent: &mut Usage,
) -> Result<Option<Compacted>, JobError> {
    let recent = &session.history[session.history.len().saturating_sub(MAX_MESSAGES / 4)..];
    let kept = super::prompt::latest(recent, keep_tokens * BYTES_PER_TOKEN);
    let (count, older) = (session.history.len(), session.history.len() - kept.len());
    if older == 0 {
        return Ok(None);
    }
    let (events, tokens_before) = (session.scope(events), tokens(session));
    let before = || json!({ "sessionId": session.state.id, "messageCount": count, "tokenCount": tokens_before });
    events.announce("session:compact:before", before).await?;
    events.notify("before_compaction", before).await?;

    let lines = session.history[..older]
        .iter()
        .map(|message| format!("{}: {}", json!(message.role).as_str().unwrap_or_default(), shortened(message)));
    let earlier = session.state.summary.iter().map(|summary| format!("summary so far: {summary}"));
    let material = Text::outside(earlier.chain(lines).collect::<Vec<_>>().join("\n\n"));
    let query = SideQuery { preamble: SUMMARISER, task: Text::own(SUMMARISE), evidence: &material, must_fit: false };
    let summary =
        side_query::ask(events.ctx, events.agent_id.as_deref(), session.state.model.as_deref(), query, spent).await?;
    if super::reply::read(&summary, false).0 != super::reply::Disposition::Visible {
        return Err(JobError::Failed("the model gave no summary".into()));
    }
    let summary_length = summary.chars().count();
    session.state.summary = Some(summary);
    session.keep_last_words(older);
    let write = SessionWrite { drop_oldest: older, ..session.write(Vec::new()) };
    events.ctx.store.write_session(write, Timestamp::now()).await?;
    session.history.drain(..older);

    let tokens_after = tokens(session);
    let after = || {
        json!({
            "sessionId": session.state.id, "messageCount": session.history.len(), "tokenCount": tokens_after, "compactedCount": older,
            "summaryLength": summary_length, "tokensBefore": tokens_before, "tokensAfter": tokens_after,
        })
    };
    events.announce("session:compact:after", after).await?;
    events.notify("after_compaction", after).await?;
    Ok(Some(Compacted { tokens_before, tokens_after }))
}

fn shortened(message: &Message) -> std::borrow::Cow<'_, str> {
    crate::lang::value::truncate(&message.text, if message.role == Role::Tool { 1000 } else { usize::MAX })
}
