//! ntfy, through its JSON form, where no text can become a header.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::at_name;
use super::split;
use super::{Credential, Message, Part, Sending, Service};
use crate::document::SecretSpec;
use crate::event::JobError;
use crate::lang::value::{text, truncate};

/// At 4,096 bytes a text becomes an attachment. Counting them as JSON also keeps the request within its own limit.
const MAX_BYTES: usize = 4095;
const DAILY_QUOTA: u64 = 42_908;

/// The keys of a channel of this type.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ntfy {
    /// A token, or `user:password`.
    access_token: Option<SecretSpec>,
    /// Stands above each message.
    title: Option<String>,
    /// From 1 to 5.
    priority: Option<u8>,
}

#[async_trait]
impl Service for Ntfy {
    fn rates(&self, _to: &str) -> super::Rates {
        super::Rates { of_chat: None, overall: super::Rate::new(5000, 60) }
    }

    fn api_root(&self) -> &'static str {
        "https://ntfy.sh"
    }

    fn credential(&self) -> Result<Option<Credential<'_>>, String> {
        if self.priority.is_some_and(|priority| !(1..=5).contains(&priority)) {
            return Err("`priority` must be from 1 to 5".into());
        }
        Ok(self.access_token.as_ref().map(|token| Credential::Token("accessToken", token)))
    }

    fn parts(&self, message: &Message) -> Vec<Part> {
        let whole = message.headed(at_name).text.to_string();
        let cuts = split::parts(&whole, MAX_BYTES, |_, character| json!(character).to_string().len() - 2);
        cuts.into_iter().map(|cut| Part::plain(whole[cut].to_owned())).collect()
    }

    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError> {
        let title = self.title.as_deref().map(|title| truncate(&(sending.expand)(title), 250).into_owned());
        let message = json!({ "topic": sending.to, "message": part.text, "title": title, "priority": self.priority });
        let request = sending.request("/")?.json(&crate::event::action::without_nulls(message));
        let request = match (sending.credential, sending.credential.split_once(':')) {
            ("", _) => request,
            (_, Some((user, password))) => request.basic_auth(user, Some(password)),
            (token, None) => request.bearer_auth(token),
        };
        let answer = sending.exchange(request).await?;
        let why =
            format!("ntfy answered {}: {}", answer.status, text(answer.body.get("error").unwrap_or(&answer.body)));
        match answer.status {
            200..=299 => Ok(answer.body["id"].clone()),
            // It names no wait. Its allowance comes back at one request in five seconds.
            429 => {
                let default = Duration::from_secs(if answer.body["code"] == DAILY_QUOTA { 3600 } else { 5 });
                Err(JobError::Retry { why, after: Some(answer.retry_after.unwrap_or(default)) })
            }
            _ => Err(answer.by_status(sending, why)),
        }
    }
}
