//! Hears Telegram by long polling. An update is confirmed, by the next poll, only after it is stored.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::channel::telegram::call;
use crate::chat::Incoming;
use crate::config::{Channel, Snapshot, TelegramBot};
use crate::effect::Services;
use crate::event::action::{ChatTurn, Destination, session_name};
use crate::event::{JobError, Secret, Text};
use crate::lang::value::{text, truncate};
use crate::pattern;
use crate::pipeline::Pipeline;

const CHANNEL: &str = "telegram";
const POLL_SECONDS: u64 = 20;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Against a server that answers an empty poll at once.
const MIN_POLL: Duration = Duration::from_millis(200);
const MAX_STRANGERS: usize = 100;

#[derive(Default)]
struct Poller {
    /// The bot that the rest is about.
    bot: String,
    offset: Option<i64>,
    username: Option<String>,
    strangers: HashSet<String>,
}

/// Never returns.
pub async fn listen(pipeline: &Pipeline, services: &Services) {
    let (mut poller, mut reloads, mut failures) = (Poller::default(), pipeline.reloads(), 0_u32);
    loop {
        reloads.mark_unchanged();
        let snapshot = pipeline.snapshot();
        let bot = match snapshot
            .channels
            .get(CHANNEL)
            .filter(|_| snapshot.settings.chat.unwrap_or(snapshot.upstream.is_none()))
        {
            Some(Channel::Telegram(bot @ TelegramBot { token: Ok(token), owners: Some(_), .. })) => {
                Some((bot.clone(), token.clone()))
            }
            _ => None,
        };
        // A long poll must not keep old scripts alive.
        drop(snapshot);
        let round = async {
            let Some((bot, token)) = &bot else { return std::future::pending().await };
            let Err(error) = tokio::join!(poller.poll(pipeline, services, bot, token), tokio::time::sleep(MIN_POLL)).0
            else {
                return failures = 0;
            };
            failures += 1;
            if failures.is_power_of_two() {
                tracing::warn!("cannot hear Telegram: {}", error.why());
            }
            let backoff = Duration::from_secs(1 << failures.min(6)).min(MAX_PAUSE) / 2;
            tokio::time::sleep(if let JobError::Retry { after: Some(wait), .. } = error { wait } else { backoff })
                .await;
        };
        // Whatever is cut off here comes again, and is dropped as a repeat if it was stored.
        tokio::select! { () = round => {} _ = reloads.changed() => {} }
    }
}

impl Poller {
    async fn poll(
        &mut self,
        pipeline: &Pipeline,
        services: &Services,
        bot: &TelegramBot,
        token: &Secret,
    ) -> Result<(), JobError> {
        let id = token.expose().split(':').next().unwrap_or_default();
        if self.bot != id {
            *self = Self { bot: id.to_owned(), ..Self::default() };
        }
        let mut request = json!({ "timeout": POLL_SECONDS, "allowed_updates": ["message"] });
        self.offset.into_iter().for_each(|offset| request["offset"] = offset.into());
        let (status, answer) = call(services, bot, token, "getUpdates", &request).await?;
        if answer["ok"] != true {
            let advice = if status == 409 {
                "; another program reads this bot's messages: stop it, or set `settings: { chat: false }`"
            } else {
                ""
            };
            let why = format!("it answered {status}: {}{advice}", token.scrub(&text(&answer["description"])));
            return Err(JobError::Retry {
                why,
                after: answer["parameters"]["retry_after"].as_u64().map(Duration::from_secs),
            });
        }
        for update in answer["result"].as_array().into_iter().flatten() {
            if self.username.is_none() && text(&update["message"]["text"]).contains('@') {
                self.username = call(services, bot, token, "getMe", &json!({})).await?.1["result"]["username"]
                    .as_str()
                    .map(str::to_owned);
            }
            if let Some(incoming) = self.read(&pipeline.snapshot(), bot, update) {
                crate::chat::receive(pipeline, incoming).await?;
            }
            self.offset = update["update_id"].as_i64().map(|id| id + 1).or(self.offset);
        }
        Ok(())
    }

    fn read(&mut self, snapshot: &Snapshot, bot: &TelegramBot, update: &Value) -> Option<Incoming> {
        let message = update.get("message")?;
        let (sender, chat) = (message["from"]["id"].as_i64()?.to_string(), message["chat"]["id"].as_i64()?);
        // Ids only: a username can pass to someone else, and `*` would hand the agent to anyone.
        if !bot.owners.iter().flatten().any(|owner| *owner == sender) {
            if self.strangers.len() < MAX_STRANGERS && self.strangers.insert(sender.clone()) {
                let name = truncate(&text(&message["from"]["username"]), 40).replace(char::is_control, " ");
                tracing::warn!(
                    "ignored a Telegram message from {sender} ({name}); to hear them, add \"{sender}\" to channels.telegram.allowFrom"
                );
            }
            return None;
        }
        let mut words = text(message.get("text").unwrap_or(&message["caption"])).into_owned();
        if let Some(addressed) = pattern!(r"^/\w+(@(\w+))").captures(&words) {
            let (mention, is_ours) = (
                addressed.get(1)?.range(),
                self.username.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&addressed[2])),
            );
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
            chat: Destination { channel: CHANNEL.into(), to: Some(Text::own(to)) },
            sender_id: sender,
            message_id: text(&message["message_id"]).into_owned(),
            text: if message.get("forward_origin").is_some() { Text::outside(words) } else { Text::own(words) },
            voice,
            is_urgent: false,
        };
        let delivery = Some(format!("{}:{}", self.bot, update["update_id"]));
        Some(Incoming { turn, sender_name: text(&message["from"]["first_name"]).into_owned(), delivery })
    }
}
