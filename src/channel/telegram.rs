//! Telegram's Bot API.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::split;
use crate::config::TelegramBot;
use crate::effect::{JobContext, Services, http};
use crate::event::{JobError, Secret, Text};
use crate::pattern;

const MAX_UNITS: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(30);
const GENERAL_TOPIC: u64 = 1;

/// Gives the id of the last message. A long text goes in parts, and a retry skips those that arrived.
pub async fn send(
    ctx: JobContext<'_>,
    bot: &TelegramBot,
    to: Option<&str>,
    text: Text,
    resource: &str,
) -> Result<Option<Value>, JobError> {
    let paused = |why: String| JobError::Paused { resource: resource.to_owned(), why };
    let token = bot.token.as_ref().map_err(|why| paused(why.clone()))?;
    let to = to
        .or(bot.default_chat.as_deref())
        .ok_or_else(|| JobError::Failed("there is no `to`, and no one owner in `allowFrom`".into()))?;
    let (chat, topic) = address(to);
    let mut chat = ctx.job.progress["chat"].as_str().unwrap_or(chat).to_owned();
    let (whole, values) = split::with_value_ranges(&text);
    let parts = split::parts(&whole, MAX_UNITS, |_, character| character.len_utf16());
    let mut next = ctx.job.progress["parts"].as_u64().unwrap_or(0) as usize;
    let (mut message_id, mut has_migrated) = (None, false);
    while let Some(part) = parts.get(next) {
        let mut message =
            json!({ "chat_id": chat, "text": whole[part.clone()], "link_preview_options": { "is_disabled": true } });
        if let Some(topic) = topic {
            message["message_thread_id"] = topic.into();
        }
        let entities = inert_entities(&whole, part, &values);
        if !entities.is_empty() {
            message["entities"] = entities.into();
        }
        let (status, answer) = call(ctx.services, bot, token, "sendMessage", &message).await?;
        let why = format!(
            "Telegram answered {status}: {}",
            token.scrub(answer["description"].as_str().unwrap_or("no reason given"))
        );
        match (status, answer["parameters"]["migrate_to_chat_id"].as_i64()) {
            (200, _) if answer["ok"] == true => {
                (message_id, next) = (Some(answer["result"]["message_id"].clone()), next + 1)
            }
            (_, Some(supergroup)) if !has_migrated => {
                tracing::warn!("the Telegram group {chat} has become {supergroup}: change `to`");
                (chat, has_migrated) = (supergroup.to_string(), true);
            }
            (401 | 404, _) => return Err(paused(format!("{why}; check the bot token"))),
            (400 | 403 | 413, _) => return Err(JobError::Failed(why)),
            _ => {
                let after = answer["parameters"]["retry_after"]
                    .as_f64()
                    .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                return Err(JobError::Retry { why, after });
            }
        }
        if next < parts.len() {
            ctx.checkpoint(json!({ "parts": next, "chat": chat })).await?;
        }
    }
    Ok(message_id)
}

/// The status, and the answer as an object.
pub async fn call(
    services: &Services,
    bot: &TelegramBot,
    token: &Secret,
    method: &str,
    message: &Value,
) -> Result<(u16, Value), JobError> {
    let url = format!("{}/bot{}/{method}", bot.api_root, token.expose());
    let sent = services.client()?.post(url).timeout(TIMEOUT).json(message).send().await;
    let response = sent
        .map_err(|error| JobError::retry(format!("cannot reach Telegram: {}", token.scrub(&http::describe(error)))))?;
    let (status, after) = (response.status().as_u16(), http::retry_after(response.headers()));
    let mut answer = response.json().await.ok().filter(Value::is_object).unwrap_or(json!({}));
    if let (Some(after), None) = (after, answer.get("parameters")) {
        answer["parameters"] = json!({ "retry_after": after.as_secs_f64() });
    }
    Ok((answer["error_code"].as_u64().map_or(status, |code| code as u16), answer))
}

/// `CHAT` or `CHAT:topic:N`, with or without OpenClaw's prefixes.
fn address(to: &str) -> (&str, Option<u64>) {
    let to = crate::event::action::plain_recipient(to);
    match to.split_once(":topic:").and_then(|(chat, topic)| Some((chat, topic.parse().ok()?))) {
        // Telegram does not take the general topic by its number.
        Some((chat, topic)) => (chat, Some(topic).filter(|topic| *topic != GENERAL_TOPIC)),
        None => (to, None),
    }
}

/// Telegram makes `@name` and `/command` live even in plain text, but not inside code. Only a value's are marked.
fn inert_entities(whole: &str, part: &Range<usize>, values: &[Range<usize>]) -> Vec<Value> {
    let text = &whole[part.clone()];
    let units = |text: &str| text.encode_utf16().count();
    let live = pattern!(r"https?://\S+|(?:^|[^\w/])(@[A-Za-z0-9_]+|/[A-Za-z0-9_]+(?:@\w+)?)")
        .captures_iter(text)
        .filter_map(|found| found.get(1));
    let in_values = live.filter(|word| {
        values.iter().any(|value| value.start < part.start + word.end() && part.start + word.start() < value.end)
    });
    let mut spans: Vec<Range<usize>> = in_values.map(|word| word.range()).collect();
    // Telegram drops entities past the hundredth, so the rest share one.
    if let (Some(first), Some(last)) = (spans.get(90).cloned(), spans.last().cloned()) {
        spans.splice(90.., std::iter::once(first.start..last.end));
    }
    spans
        .into_iter()
        .map(|span| json!({ "type": "code", "offset": units(&text[..span.start]), "length": units(&text[span]) }))
        .collect()
}
