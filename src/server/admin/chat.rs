//! The terminal's side of the chat. Answers are streams of JSON lines.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::{Failure, Shared, bad_request};
use crate::chat::{self, Incoming};
use crate::event::action::{ChatTurn, Destination, TERMINAL, session_name};
use crate::event::{EventId, Text};
use crate::server::Server;

const POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Writing now and then is how a reader that has gone is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// A message typed in the terminal.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    text: String,
    agent_id: Option<String>,
    /// Keep the answer open for this message's replies.
    #[serde(default)]
    wait: bool,
}

/// Everything that is sent to the terminal, for as long as the reader stays.
pub async fn follow(State(server): Shared) -> Result<Response, Failure> {
    require_lead(&server)?;
    Ok(stream(server.services.terminal.subscribe(), server, None))
}

/// The replies come out where the chat's jobs run.
fn require_lead(server: &Server) -> Result<(), Failure> {
    let why = "the terminal chat is on the node that leads; `openclaw gateway status` names it";
    if *server.pipeline.leads.borrow() { Ok(()) } else { Err(Failure(StatusCode::CONFLICT, why.into())) }
}

pub async fn say(State(server): Shared, Json(message): Json<Message>) -> Result<Response, Failure> {
    require_lead(&server)?;
    let snapshot = server.pipeline.snapshot();
    let agent_id = message.agent_id.map_or(snapshot.agents.default.clone(), |id| id.to_lowercase());
    if !snapshot.agents.all.contains_key(&agent_id) {
        return Err(bad_request(format!("there is no agent `{agent_id}`")));
    }
    if message.text.trim().is_empty() {
        return Err(bad_request("the message is empty"));
    }
    let turn = ChatTurn {
        session: session_name(&agent_id, "main"),
        agent_id,
        chat: Destination::new(TERMINAL, None),
        sender_id: "owner".into(),
        message_id: uuid::Uuid::now_v7().to_string(),
        text: Text::own(message.text.trim()),
        voice: None,
        is_urgent: false,
        sender_name: "owner".into(),
        twin: None,
    };
    let lines = server.services.terminal.subscribe();
    for plugin in snapshot.plugins.iter().filter(|plugin| plugin.failure().is_some()) {
        let _ = server
            .services
            .terminal
            .send(format!("(Replies wait, as the plugin `{}` has not loaded. Run `openclaw doctor`.)", plugin.id));
    }
    let event = chat::receive(&server.pipeline, Incoming { turn, delivery: None }).await?;
    Ok(if message.wait {
        stream(lines, server, Some(event))
    } else {
        Json(json!({ "ok": true, "eventId": event })).into_response()
    })
}

/// With `only`, it ends with `done` once that message's jobs have.
fn stream(lines: Receiver<String>, server: Arc<Server>, only: Option<EventId>) -> Response {
    let chunks = futures_util::stream::unfold(Some((lines, server)), move |state| async move {
        let (mut lines, server) = state?;
        let pause = if only.is_some() { POLL_INTERVAL } else { KEEP_ALIVE };
        let is_done = async |event| {
            server.pipeline.store.busy_jobs(event, Some(crate::pipeline::CHAT_RULE)).await.map(|busy| busy == 0)
        };
        let chunk = match server.stop.run_until_cancelled(tokio::time::timeout(pause, lines.recv())).await? {
            Ok(Ok(line)) => format!("{}\n", json!({ "text": line })),
            Ok(Err(RecvError::Lagged(count))) => {
                format!("{}\n", json!({ "text": format!("({count} messages were missed)") }))
            }
            Ok(Err(RecvError::Closed)) => return None,
            Err(_) => match only {
                Some(event) if is_done(event).await.ok()? && lines.is_empty() => {
                    return Some((Ok::<_, Infallible>("{\"done\":true}\n".to_owned()), None));
                }
                _ => "\n".to_owned(),
            },
        };
        Some((Ok(chunk), Some((lines, server))))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks)).into_response()
}
