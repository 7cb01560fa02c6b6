//! Slack: `chat.postMessage`, or an incoming webhook.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::single_marks;
use super::split::{self, Spot};
use super::{Credential, Message, Part, Recipient, Sending, Service};
use crate::document::SecretSpec;
use crate::event::JobError;
use crate::lang::value::text;

const MAX_UNITS: usize = 4000;
const TRANSIENT: [&str; 6] =
    ["ratelimited", "rate_limited", "service_unavailable", "request_timeout", "internal_error", "fatal_error"];
const BAD_CREDENTIAL: [&str; 11] = [
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "missing_scope",
    "invalid_token",
    "no_service",
    "no_active_hooks",
    "no_team",
    "team_disabled",
];

/// The keys of a channel of this type.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Slack {
    /// The app's bot token. Give this or `webhookUrl`.
    bot_token: Option<SecretSpec>,
    /// In place of `botToken`.
    webhook_url: Option<SecretSpec>,
}

#[async_trait]
impl Service for Slack {
    fn rates(&self, _to: &str) -> super::Rates {
        super::Rates { of_chat: super::Rate::new(1000, 3), overall: None }
    }

    fn api_root(&self) -> &'static str {
        "https://slack.com/api"
    }

    fn credential(&self) -> Result<Option<Credential<'_>>, String> {
        Credential::bot_or_webhook(&self.bot_token, &self.webhook_url)
    }

    fn recipient(&self) -> Recipient {
        if self.webhook_url.is_some() { Recipient::None } else { Recipient::Required }
    }

    fn starter_keys(has_recipient: bool) -> super::StarterKeys {
        if has_recipient { &[("botToken", "SLACK_BOT_TOKEN")] } else { &[("webhookUrl", "SLACK_WEBHOOK_URL")] }
    }

    fn is_webhook(&self) -> bool {
        self.webhook_url.is_some()
    }

    fn check_mention(&self, id: &str) -> Result<(), &'static str> {
        tag(id).map(drop).ok_or("a member's id such as U024BE7LH, a group's such as SAZ94GDB8, `here` or `channel`")
    }

    fn parts(&self, message: &Message) -> Vec<Part> {
        let has_marks = !message.spans.is_empty() || !message.mention.is_empty();
        let escape: fn(char, Spot) -> _ = match has_marks {
            true => |character, spot| entity(character).or_else(|| split::spaced_mark(character, spot)),
            false => |character, _| entity(character),
        };
        let texts = message.marked(MAX_UNITS, single_marks);
        let parts = texts.iter().flat_map(|text| split::escaped_parts(text, MAX_UNITS, escape));
        let mut parts = Vec::from_iter(parts.map(|part| Part { has_marks, ..part }));
        let head = String::from_iter(message.mention.iter().filter_map(|id| tag(id)).map(|tag| tag + " "));
        if let Some(first) = parts.first_mut() {
            first.text.insert_str(0, &head);
        }
        parts
    }

    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError> {
        let mut message = json!({
            "text": part.text, "mrkdwn": part.has_marks, "unfurl_links": false, "unfurl_media": false,
        });
        let request = if self.webhook_url.is_some() {
            sending.request_to(sending.credential)?
        } else {
            let (channel, thread) = sending.to.split_once(":thread:").unzip();
            message["channel"] = channel.unwrap_or(sending.to).trim_start_matches("user:").into();
            if let Some(thread) = thread.map(Value::from).or(sending.thread.clone()) {
                message["thread_ts"] = thread;
            }
            sending.request("/chat.postMessage")?.bearer_auth(sending.credential)
        };
        let answer = sending.exchange(request.json(&message)).await?;
        // The API reports a failure under 200, and a webhook answers with a bare word.
        if answer.status == 200 && (answer.body["ok"] == true || answer.body == "ok") {
            return Ok(answer.body["ts"].clone());
        }
        let error = text(answer.body.get("error").unwrap_or(&answer.body));
        let why = format!("Slack answered {}: {error}", answer.status);
        Err(match &*error {
            error if TRANSIENT.contains(&error) => JobError::Retry { why, after: answer.retry_after },
            error if BAD_CREDENTIAL.contains(&error) => sending.paused(why),
            // A webhook has one channel, so what is wrong with that is wrong for every message.
            _ if self.webhook_url.is_some() && matches!(answer.status, 403 | 404 | 410) => sending.paused(why),
            _ => answer.by_status(sending, why),
        })
    }
}

/// Every mention and every link with a label is written between `<` and `>`.
fn entity(character: char) -> Option<String> {
    match character {
        '&' => Some("&amp;".into()),
        '<' => Some("&lt;".into()),
        '>' => Some("&gt;".into()),
        _ => None,
    }
}

fn tag(id: &str) -> Option<String> {
    match id.trim_start_matches('@') {
        all @ ("here" | "channel" | "everyone") => Some(format!("<!{all}>")),
        id if !crate::pattern!(r"^[UWS][A-Z0-9]+$").is_match(id) => None,
        group if group.starts_with('S') => Some(format!("<!subteam^{group}>")),
        member => Some(format!("<@{member}>")),
    }
}
