//! Hears Telegram by long polling. An update is confirmed, by the next poll, only after it is stored.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Retries, Source, SourceContext};
use crate::channel::telegram::call;
use crate::chat::Incoming;
use crate::config::Snapshot;
use crate::effect::chats::is_chat_on;
use crate::event::action::{ChatTurn, Destination, session_name, without_nulls};
use crate::event::{JobError, Secret, Text};
use crate::lang::value::{text, truncate};
use crate::pattern;

const CHANNEL: &str = "telegram";
const POLL_SECONDS: u64 = 20;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Against a server that answers an empty poll at once.
const MIN_POLL: Duration = Duration::from_millis(200);
const MAX_STRANGERS: usize = 100;

/// The bot that is heard, and whose messages.
#[derive(PartialEq)]
pub struct Poller {
    token: Secret,
    api_root: String,
    owners: Vec<String>,
}

/// What the polls so far have found out.
#[derive(Default)]
struct State {
    offset: Option<i64>,
    username: Option<String>,
    strangers: HashSet<String>,
}

impl Source for Poller {
    const NAME: &'static str = "Telegram's polling";

    fn configured(snapshot: &Snapshot, _: std::net::SocketAddr) -> Option<Result<Self, String>> {
        let bot = snapshot.channels.get(CHANNEL)?;
        let poller = Self { token: bot.secret()?.clone(), api_root: bot.api_root.clone(), owners: bot.owners.clone()? };
        is_chat_on(snapshot).then_some(Ok(poller))
    }

    async fn run(&self, context: &SourceContext<'_>) {
        let (mut state, mut retries) = (State::default(), Retries::new(MAX_PAUSE));
        loop {
            let (outcome, ()) = tokio::join!(self.poll(context, &mut state), tokio::time::sleep(MIN_POLL));
            retries.pause_after(Some(context), "Telegram cannot be heard", outcome).await;
        }
    }
}

impl Poller {
    async fn poll(&self, context: &SourceContext<'_>, state: &mut State) -> Result<(), JobError> {
        let (client, root, token) = (&context.services.client()?, &self.api_root, self.token.expose());
        let request = json!({ "timeout": POLL_SECONDS, "allowed_updates": ["message", "callback_query"], "offset": state.offset });
        let answer = call(client, root, token, "getUpdates", &without_nulls(request)).await?;
        if answer.body["ok"] != true {
            let conflict = "; another program reads this bot's messages: stop it, or set `settings: { chat: false }`";
            let (said, advice) = (text(&answer.body["description"]), if answer.status == 409 { conflict } else { "" });
            let why = format!("it answered {}: {}{advice}", answer.status, self.token.scrub(&said));
            return Err(JobError::Retry { why, after: answer.retry_after });
        }
        for update in answer.body["result"].as_array().into_iter().flatten() {
            if state.username.is_none() && text(&update["message"]["text"]).contains('@') {
                let bot = call(client, root, token, "getMe", &json!({})).await?;
                state.username = bot.body["result"]["username"].as_str().map(str::to_owned);
            }
            let pressed = update.get("callback_query").map(|press| as_message(update, press));
            let (press, mut told) = (&update["callback_query"], None);
            let presser = press["from"]["id"].as_i64().map(|id| id.to_string());
            if let Some(guest) = presser.filter(|id| !self.owners.contains(id)) {
                told = Some(crate::chat::guest::answer(context.pipeline, &guest, &text(&press["data"])).await?);
            } else if let Some(incoming) =
                state.read(&context.pipeline.snapshot(), self, pressed.as_ref().unwrap_or(update))
            {
                crate::chat::receive(context.pipeline, incoming).await?;
            }
            if let Some(id) = press.get("id") {
                // It only stops the button's spinner, and shows a guest what came of it.
                let request = without_nulls(json!({ "callback_query_id": id, "text": told }));
                drop(call(client, root, token, "answerCallbackQuery", &request).await);
            }
            state.offset = update["update_id"].as_i64().map(|id| id + 1).or(state.offset);
        }
        Ok(())
    }
}

/// A button's press, as the message that its command would be. Buttons only ever answer a question.
fn as_message(update: &Value, press: &Value) -> Value {
    let command = press["data"].as_str().filter(|data| pattern!(r"^/(answer|approve|deny) ").is_match(data));
    let shown = &press["message"];
    let message = json!({
        "from": press["from"], "chat": shown["chat"], "message_id": shown["message_id"], "text": command,
        "message_thread_id": shown["message_thread_id"], "is_topic_message": shown["is_topic_message"],
    });
    json!({ "update_id": update["update_id"], "message": message })
}

impl State {
    fn read(&mut self, snapshot: &Snapshot, bot: &Poller, update: &Value) -> Option<Incoming> {
        let message = update.get("message")?;
        let (sender, chat) = (message["from"]["id"].as_i64()?.to_string(), message["chat"]["id"].as_i64()?);
        // Ids only: a username can pass to someone else, and `*` would hand the agent to anyone.
        if !bot.owners.contains(&sender) {
            if self.strangers.len() < MAX_STRANGERS && self.strangers.insert(sender.clone()) {
                let name = truncate(&text(&message["from"]["username"]), 40).replace(char::is_control, " ");
                tracing::warn!(
                    "ignored a Telegram message from {sender} ({name}); if that is you, add \"{sender}\" to channels.telegram.allowFrom, which gives them your session, memory and tools"
                );
            }
            return None;
        }
        let mut words = text(message.get("text").unwrap_or(&message["caption"])).into_owned();
        if let Some(addressed) = pattern!(r"^/\w+(@(\w+))").captures(&words) {
            let mention = addressed.get(1)?.range();
            let is_ours = self.username.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&addressed[2]));
            is_ours.then(|| words.replace_range(mention, ""))?;
        }
        let voice = message.get("voice").unwrap_or(&message["audio"])["file_id"].as_str().map(str::to_owned);
        if words.trim().is_empty() && voice.is_none() {
            return None;
        }
        let topic = message["message_thread_id"].as_i64().filter(|_| message["is_topic_message"] == true);
        let to = topic.map_or(chat.to_string(), |topic| format!("{chat}:topic:{topic}"));
        let is_group = matches!(message["chat"]["type"].as_str(), Some("group" | "supergroup"));
        let agent_id = snapshot.agents.default.clone();
        let turn = ChatTurn {
            session: session_name(&agent_id, &if is_group { format!("{CHANNEL}:group:{to}") } else { "main".into() }),
            agent_id,
            chat: Destination::new(CHANNEL, Some(Text::own(to))),
            sender_id: sender,
            message_id: text(&message["message_id"]).into_owned(),
            text: if message.get("forward_origin").is_some() { Text::outside(words) } else { Text::own(words) },
            voice,
            is_urgent: false,
            sender_name: text(&message["from"]["first_name"]).into_owned(),
            twin: None,
        };
        let delivery = Some(format!("{}:{}", bot.token.expose().split(':').next()?, update["update_id"]));
        Some(Incoming { turn, delivery })
    }
}
