//! WhatsApp's Cloud API. A 200 means accepted; whether it arrived comes later, by webhook.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::{at_name, single_marks};
use super::split;
use super::{Credential, Message, Part, Sending, Service};
use crate::document::{SecretSpec, TextOrNumber};
use crate::event::JobError;
use crate::lang::value::text;

const MAX_UNITS: usize = 4096;
/// WhatsApp names no wait, and takes about one message in six seconds for one recipient.
const THROTTLED_WAIT: Duration = Duration::from_secs(6);

/// The keys of a channel of this type.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Whatsapp {
    /// A token for the Cloud API.
    access_token: Option<SecretSpec>,
    /// The id of the number that sends.
    #[schemars(with = "Option<TextOrNumber>")]
    phone_number_id: Option<String>,
}

#[async_trait]
impl Service for Whatsapp {
    fn api_root(&self) -> &'static str {
        "https://graph.facebook.com/v25.0"
    }

    fn credential(&self) -> Result<Option<Credential<'_>>, String> {
        match (&self.access_token, &self.phone_number_id) {
            (Some(token), Some(_)) => Ok(Some(Credential::Token("accessToken", token))),
            _ => Err("WhatsApp needs `accessToken` and `phoneNumberId`".into()),
        }
    }

    fn starter_keys(_: bool) -> super::StarterKeys {
        &[("accessToken", "WHATSAPP_ACCESS_TOKEN"), ("phoneNumberId", "WHATSAPP_PHONE_NUMBER_ID")]
    }

    fn parts(&self, message: &Message) -> Vec<Part> {
        let texts = message.headed(at_name).marked(MAX_UNITS, single_marks);
        texts.iter().flat_map(|text| split::escaped_parts(text, MAX_UNITS, split::spaced_mark)).collect()
    }

    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError> {
        let mut message = json!({
            "messaging_product": "whatsapp", "recipient_type": "individual", "to": sending.to,
            "type": "text", "text": { "body": part.text, "preview_url": false },
        });
        if let Some(first) = &sending.thread {
            message["context"] = json!({ "message_id": first });
        }
        let path = format!("/{}/messages", (sending.expand)(self.phone_number_id.as_deref().unwrap_or_default()));
        let answer = sending.exchange(sending.request(&path)?.bearer_auth(sending.credential).json(&message)).await?;
        let (id, error) = (&answer.body["messages"][0]["id"], &answer.body["error"]);
        if answer.status == 200 && id.is_string() {
            return Ok(id.clone());
        }
        let said = error["error_data"].get("details").or(error.get("message")).unwrap_or(&answer.body);
        let why = format!("WhatsApp answered {} with code {}: {}", answer.status, error["code"], text(said));
        Err(match error["code"].as_u64() {
            Some(4 | 80_007 | 130_429 | 131_056) => {
                JobError::Retry { why, after: Some(answer.retry_after.unwrap_or(THROTTLED_WAIT)) }
            }
            Some(1 | 2 | 131_000 | 131_016 | 131_057 | 133_004) => JobError::retry(why),
            // The token, the account or the sending number, so no message would pass.
            Some(
                0 | 3 | 10 | 33 | 190 | 200..=299 | 368 | 131_005 | 131_031 | 131_042 | 131_045 | 131_048 | 133_010,
            ) => sending.paused(why),
            Some(100) if error["error_subcode"] == 33 => sending.paused(why),
            Some(131_047) => {
                JobError::Failed(format!("{why}; the recipient must have written within the last 24 hours"))
            }
            _ => answer.by_status(sending, why),
        })
    }
}
