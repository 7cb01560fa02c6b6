//! Discord: a bot, or a webhook.

use std::time::Duration;

use async_trait::async_trait;
use http::header::{AUTHORIZATION, USER_AGENT};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::markdown::Style;
use super::message::single_marks;
use super::split::{self, Spot};
use super::{Credential, Message, Part, Recipient, Sending, Service};
use crate::document::SecretSpec;
use crate::event::JobError;
use crate::lang::value::text;

const MAX_UNITS: usize = 2000;
const NO_EMBEDS: u32 = 4;
const ROLE: &str = "role:";
const UNKNOWN_WEBHOOK: u64 = 10_015;
const BAD_WEBHOOK_TOKEN: u64 = 50_027;
const FORUM_NEEDS_THREAD: u64 = 220_001;
/// Direct messages opened too fast, sending switched off for a while, and a block by Cloudflare.
const TRANSIENT: [u64; 3] = [40_003, 40_004, 40_333];
/// Discord may block a client that does not name itself in this form.
const AGENT: &str = concat!("DiscordBot (openclaw-rules, ", env!("CARGO_PKG_VERSION"), ")");

/// The keys of a channel of this type.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Discord {
    /// The bot's token. Give this or `webhookUrl`.
    bot_token: Option<SecretSpec>,
    /// In place of `botToken`.
    webhook_url: Option<SecretSpec>,
}

#[async_trait]
impl Service for Discord {
    fn rates(&self, _to: &str) -> super::Rates {
        super::Rates { of_chat: None, overall: super::Rate::new(21, 2) }
    }

    fn api_root(&self) -> &'static str {
        "https://discord.com/api/v10"
    }

    fn credential(&self) -> Result<Option<Credential<'_>>, String> {
        Credential::bot_or_webhook(&self.bot_token, &self.webhook_url)
    }

    fn recipient(&self) -> Recipient {
        if self.webhook_url.is_some() { Recipient::Optional } else { Recipient::Required }
    }

    fn starter_keys(has_recipient: bool) -> super::StarterKeys {
        if has_recipient { &[("botToken", "DISCORD_BOT_TOKEN")] } else { &[("webhookUrl", "DISCORD_WEBHOOK_URL")] }
    }

    fn is_webhook(&self) -> bool {
        self.webhook_url.is_some()
    }

    fn check_mention(&self, id: &str) -> Result<(), &'static str> {
        self::id(id.strip_prefix(ROLE).unwrap_or(id)).map(drop).map_err(|_| "a user's id, or `role:` and a role's id")
    }

    fn parts(&self, message: &Message) -> Vec<Part> {
        let tag = |id: &str| format!("<@{}>", id.replace(ROLE, "&"));
        let mark = |style| match style {
            Style::Bold => "**",
            Style::Italic => "*",
            Style::Struck => "~~",
            code => single_marks(code),
        };
        let escape = |character, spot| match spot {
            Spot::Free => None,
            // Nothing is unescaped in code, and only a backtick could end it.
            Spot::Code => (character == '`').then(|| "'".into()),
            Spot::Word | Spot::Value => r"\*_~|><#-[]`".contains(character).then(|| format!("\\{character}")),
        };
        let texts = message.headed(tag).marked(MAX_UNITS, mark);
        texts.iter().flat_map(|text| split::escaped_parts(text, MAX_UNITS, escape)).collect()
    }

    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError> {
        let mut message = json!({ "content": part.text, "allowed_mentions": { "parse": [] }, "flags": NO_EMBEDS });
        let (roles, users): (Vec<_>, Vec<_>) = sending.mention.iter().partition(|id| id.starts_with(ROLE));
        for (kind, ids) in [("users", users), ("roles", roles)].into_iter().filter(|(_, ids)| !ids.is_empty()) {
            message["allowed_mentions"][kind] = ids.iter().map(|id| id.trim_start_matches(ROLE)).collect();
        }
        if self.webhook_url.is_some() {
            // Without `wait`, a message that was not saved is a 204 too.
            let thread = Some(sending.to).filter(|to| !to.is_empty()).map(id).transpose()?.map(|id| ("thread_id", id));
            let mut url = url::Url::parse(sending.credential).map_err(|error| sending.paused(error.to_string()))?;
            url.query_pairs_mut().append_pair("wait", "true").extend_pairs(thread);
            return call(sending, sending.request_to(url.as_str())?, &message).await;
        }
        let channel = match sending.to.strip_prefix("user:") {
            Some(user) => {
                let request = bot_request(sending, "/users/@me/channels")?;
                text(&call(sending, request, &json!({ "recipient_id": id(user)? })).await?).into_owned()
            }
            None => sending.to.to_owned(),
        };
        if let Some(first) = &sending.thread {
            message["message_reference"] = json!({ "message_id": first, "fail_if_not_exists": false });
        }
        // A retry after a lost answer then posts nothing new.
        let nonce = Sha256::digest(format!("{} {} {}", sending.job, sending.position, part.text));
        (message["nonce"], message["enforce_nonce"]) = (hex::encode(&nonce[..12]).into(), true.into());
        call(sending, bot_request(sending, &format!("/channels/{}/messages", id(&channel)?))?, &message).await
    }
}

/// It goes into a URL, and may come from a payload.
fn id(written: &str) -> Result<&str, JobError> {
    let why = "`to` must be a Discord channel's id, or `user:` and a user's id";
    let is_id = written.parse::<u64>().is_ok() && !written.starts_with('+');
    is_id.then_some(written).ok_or_else(|| JobError::Failed(why.into()))
}

fn bot_request(sending: &Sending<'_>, path: &str) -> Result<reqwest::RequestBuilder, JobError> {
    Ok(sending.request(path)?.header(AUTHORIZATION, format!("Bot {}", sending.credential)))
}

/// Gives the id of what was made.
async fn call(sending: &Sending<'_>, request: reqwest::RequestBuilder, body: &Value) -> Result<Value, JobError> {
    let answer = sending.exchange(request.header(USER_AGENT, AGENT).json(body)).await?;
    let why =
        format!("Discord answered {}: {}", answer.status, text(answer.body.get("message").unwrap_or(&answer.body)));
    match (answer.status, answer.body["code"].as_u64()) {
        (200..=299, _) => Ok(answer.body["id"].clone()),
        (_, Some(UNKNOWN_WEBHOOK | BAD_WEBHOOK_TOKEN)) => Err(sending.paused(why)),
        (_, Some(FORUM_NEEDS_THREAD)) => {
            Err(JobError::Failed(format!("{why}; set `to` to the id of one of its posts")))
        }
        (status, code) if status == 429 || code.is_some_and(|code| TRANSIENT.contains(&code)) => {
            let after =
                answer.body["retry_after"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            Err(JobError::Retry { why, after: after.or(answer.retry_after) })
        }
        _ => Err(answer.by_status(sending, why)),
    }
}
