//! Telegram's Bot API.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::markdown::{Span, Style};
use super::message::at_name;
use super::{Credential, Message, Part, Sending, Service, ServiceResponse, split};
use crate::document::SecretSpec;
use crate::event::JobError;
use crate::event::action::without_nulls;
use crate::{pattern, remote};

const MAX_UNITS: usize = 4096;
/// Telegram drops those past the hundredth.
const MAX_ENTITIES: usize = 90;
const BUTTONS_IN_A_ROW: usize = 3;
const GENERAL_TOPIC: u64 = 1;

/// The keys of a channel of this type.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Telegram {
    /// The token from BotFather.
    bot_token: Option<SecretSpec>,
}

#[async_trait]
impl Service for Telegram {
    /// One a second to a person, 20 a minute to a group, 30 a second in all.
    fn rates(&self, to: &str) -> super::Rates {
        let every_ms = if to.starts_with(['-', '@']) { 3500 } else { 1000 };
        super::Rates { of_chat: super::Rate::new(every_ms, 3), overall: super::Rate::new(35, 2) }
    }

    fn api_root(&self) -> &'static str {
        "https://api.telegram.org"
    }

    fn credential(&self) -> Result<Option<Credential<'_>>, String> {
        let token = self.bot_token.as_ref().map(|token| Credential::Token("botToken", token));
        Ok(token.or(Some(Credential::Missing("botToken"))))
    }

    fn starter_keys(_: bool) -> super::StarterKeys {
        &[("botToken", "TELEGRAM_BOT_TOKEN")]
    }

    fn check_mention(&self, id: &str) -> Result<(), &'static str> {
        pattern!(r"^@?[A-Za-z0-9_]+$").is_match(id).then_some(()).ok_or("a user's id or name")
    }

    fn parts(&self, message: &Message) -> Vec<Part> {
        let Message { text, spans, .. } = message.headed(at_name);
        let (whole, values) = split::with_value_ranges(&text);
        let part = |cut: Range<usize>| {
            let mut markup = if cut.start == 0 { mention_entities(&message.mention) } else { Vec::new() };
            markup.extend(entities(&whole, &cut, &values, &spans));
            Part { markup, ..Part::plain(whole[cut].to_owned()) }
        };
        split::parts(&whole, MAX_UNITS, |_, character| character.len_utf16()).into_iter().map(part).collect()
    }

    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError> {
        if sending.to.is_empty() {
            return Err(JobError::Failed("there is no `to`, and no one owner in `allowFrom`".into()));
        }
        let (chat, topic) = address(sending.to);
        let mut message = without_nulls(json!({
            "chat_id": chat, "message_thread_id": topic, "text": part.text,
            "entities": (!part.markup.is_empty()).then_some(&part.markup), "link_preview_options": { "is_disabled": true },
            "reply_parameters": sending.thread.as_ref().map(|id| json!({ "message_id": id, "allow_sending_without_reply": true })),
        }));
        if !sending.buttons.is_empty() {
            let button = |(label, command): &(String, String)| json!({ "text": label, "callback_data": command });
            let rows = sending.buttons.chunks(BUTTONS_IN_A_ROW).map(|row| Vec::from_iter(row.iter().map(button)));
            message.insert("reply_markup".into(), json!({ "inline_keyboard": Vec::from_iter(rows) }));
        }
        let (client, root) = ((sending.client)()?, sending.api_root);
        let mut answer = call(&client, root, sending.credential, "sendMessage", &message).await?;
        if let Some(supergroup) = answer.body["parameters"]["migrate_to_chat_id"].as_i64() {
            tracing::warn!("the Telegram group {chat} has become {supergroup}: change `to`");
            message.insert("chat_id".into(), supergroup.to_string().into());
            answer = call(&client, root, sending.credential, "sendMessage", &message).await?;
        }
        let said = answer.body["description"].as_str().unwrap_or("no reason given");
        let why = format!("Telegram answered {}: {said}", answer.status);
        match answer.status {
            200 if answer.body["ok"] == true => Ok(answer.body["result"]["message_id"].clone()),
            401 | 404 => Err(sending.paused(format!("{why}; check the bot token"))),
            // Something in between has answered.
            ..=399 => Err(JobError::retry(why)),
            _ => Err(answer.by_status(sending, why)),
        }
    }
}

/// Calls a method, and takes the status and the wait from the answer's body where it has them.
pub async fn call(
    client: &reqwest::Client,
    root: &str,
    token: &str,
    method: &str,
    parameters: &(impl serde::Serialize + Sync),
) -> Result<ServiceResponse, JobError> {
    let sent = client.post(format!("{root}/bot{token}/{method}")).timeout(super::TIMEOUT).json(parameters).send().await;
    let mut response =
        sent.map_err(|error| JobError::retry(format!("cannot reach Telegram: {}", remote::describe(error))))?;
    let (status, retry_after) = (response.status().as_u16(), remote::retry_after(response.headers()));
    let body: Value = match remote::read_whole(&mut response, remote::MAX_ANSWER_BYTES, "Telegram").await {
        Ok(body) => crate::event::json::parse(body).unwrap_or_default(),
        // The status still says what became of the call.
        Err(remote::ReadError::Broken(_)) => Value::Null,
        Err(error) => return Err(JobError::retry(format!("Telegram cannot be heard: {error}"))),
    };
    let wait = body["parameters"]["retry_after"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let status = body["error_code"].as_u64().map_or(status, |code| code as u16);
    Ok(ServiceResponse { status, retry_after: wait.or(retry_after), body })
}

/// `CHAT` or `CHAT:topic:N`.
fn address(to: &str) -> (&str, Option<u64>) {
    match to.split_once(":topic:").and_then(|(chat, topic)| Some((chat, topic.parse().ok()?))) {
        // Telegram does not take the general topic by its number.
        Some((chat, topic)) => (chat, Some(topic).filter(|topic| *topic != GENERAL_TOPIC)),
        None => (to, None),
    }
}

/// A name is live by itself, and a number needs an entity.
fn mention_entities(ids: &[String]) -> Vec<Value> {
    let mut end = 0;
    let entity = |id: &String| {
        let (offset, length) = (end, at_name(id).len());
        end += length + 1;
        let user = json!({ "id": id.parse::<u64>().ok()?, "is_bot": false, "first_name": id });
        Some(json!({ "type": "text_mention", "offset": offset, "length": length, "user": user }))
    };
    ids.iter().filter_map(entity).collect()
}

/// Formatting gives way to the code that keeps values inert.
fn entities(whole: &str, part: &Range<usize>, values: &[Range<usize>], spans: &[Span]) -> Vec<Value> {
    let (text, mut inert) = (&whole[part.clone()], live_words(whole, part, values));
    let place = |at: usize| at.clamp(part.start, part.end) - part.start;
    let clipped = spans.iter().map(|span| Span { range: place(span.range.start)..place(span.range.end), ..*span });
    let mut styled = Vec::from_iter(clipped.filter(|span| !span.range.is_empty()));
    styled.truncate(MAX_ENTITIES.saturating_sub(inert.len()));
    let holds = |outer: &Range<usize>, inner: &Range<usize>| outer.start <= inner.start && inner.end <= outer.end;
    let is_code = |span: &Span| matches!(span.style, Style::Code | Style::Block);
    inert.retain(|word| !styled.iter().any(|span| is_code(span) && holds(&span.range, word)));
    let is_apart = |span: &Span, word: &Range<usize>| span.range.end <= word.start || word.end <= span.range.start;
    styled.retain(|span| inert.iter().all(|word| is_apart(span, word) || holds(&span.range, word)));
    styled.extend(inert.into_iter().map(|range| Span { range, style: Style::Code }));
    styled.sort_by_key(|span| (span.range.start, std::cmp::Reverse(span.range.end)));
    let units = |text: &str| text.encode_utf16().count();
    let entity = |Span { range, style }| {
        let kind = match style {
            Style::Bold => "bold",
            Style::Italic => "italic",
            Style::Struck => "strikethrough",
            Style::Code => "code",
            Style::Block => "pre",
        };
        json!({ "type": kind, "offset": units(&text[..range.start]), "length": units(&text[range]) })
    };
    styled.into_iter().map(entity).collect()
}

/// Telegram makes `@name` and `/command` live even in plain text, but not inside code. These are a value's.
fn live_words(whole: &str, part: &Range<usize>, values: &[Range<usize>]) -> Vec<Range<usize>> {
    let text = &whole[part.clone()];
    let live = pattern!(r"https?://\S+|(?:^|[^\w/])(@[A-Za-z0-9_]+|/[A-Za-z0-9_]+(?:@\w+)?)")
        .captures_iter(text)
        .filter_map(|found| found.get(1));
    let in_values = live.filter(|word| {
        values.iter().any(|value| value.start < part.start + word.end() && part.start + word.start() < value.end)
    });
    let mut spans: Vec<Range<usize>> = in_values.map(|word| word.range()).collect();
    // The rest share one.
    if let (Some(first), Some(last)) = (spans.get(MAX_ENTITIES).cloned(), spans.last().cloned()) {
        spans.splice(MAX_ENTITIES.., std::iter::once(first.start..last.end));
    }
    spans
}
