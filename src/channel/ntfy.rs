//! ntfy, through its JSON form, where no text can become a header.

use std::time::Duration;

use serde_json::{Value, json};

use super::outlet::Sending;
use super::split;
use crate::event::{JobError, Text};
use crate::lang::value::{text, truncate};

/// At 4,096 bytes a text becomes an attachment. Counting them as JSON also keeps the request within its own limit.
const MAX_BYTES: usize = 4095;
const DAILY_QUOTA: u64 = 42_908;

pub fn parts(text: &Text) -> Vec<String> {
    let whole = text.to_string();
    split::parts(&whole, MAX_BYTES, |_, character| json!(character).to_string().len() - 2)
        .into_iter()
        .map(|cut| whole[cut].to_owned())
        .collect()
}

pub async fn post(
    sending: &Sending<'_>,
    title: Option<&str>,
    priority: Option<u8>,
    part: &str,
) -> Result<Value, JobError> {
    let mut message = json!({ "topic": sending.to, "message": part });
    title.into_iter().for_each(|title| message["title"] = truncate(title, 250).into());
    priority.into_iter().for_each(|priority| message["priority"] = priority.into());
    let request = sending.request("/")?.json(&message);
    let request = match (sending.credential, sending.credential.split_once(':')) {
        ("", _) => request,
        (_, Some((user, password))) => request.basic_auth(user, Some(password)),
        (token, None) => request.bearer_auth(token),
    };
    let answer = sending.exchange(request).await?;
    let why = format!("ntfy answered {}: {}", answer.status, text(answer.body.get("error").unwrap_or(&answer.body)));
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
