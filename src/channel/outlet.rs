//! What the services that we only send to have in common.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{discord, ntfy, slack, whatsapp};
use crate::config::outlet::{Api, Outlet};
use crate::effect::{JobContext, http};
use crate::event::action::plain_recipient;
use crate::event::{JobError, Secret, Text};
use crate::lang::value::truncate;

const TIMEOUT: Duration = Duration::from_secs(30);

/// One message on its way to one recipient.
pub struct Sending<'a> {
    pub ctx: JobContext<'a>,
    pub outlet: &'a Outlet,
    /// Empty when there is none.
    pub credential: &'a str,
    pub to: &'a str,
    resource: &'a str,
}

pub struct Answer {
    pub status: u16,
    /// Its JSON, or else its text.
    pub body: Value,
    pub retry_after: Option<Duration>,
}

/// Gives the id of the last message. A long text goes in parts, and a retry skips those that arrived.
pub async fn send(
    ctx: JobContext<'_>,
    outlet: &Outlet,
    to: Option<&str>,
    text: &Text,
    resource: &str,
) -> Result<Option<Value>, JobError> {
    let credential =
        outlet.credential.as_ref().map_err(|why| JobError::Paused { resource: resource.into(), why: why.clone() })?;
    let to = plain_recipient(to.or(outlet.default_chat.as_deref()).unwrap_or_default());
    let sending = Sending { ctx, outlet, credential: credential.as_ref().map_or("", Secret::expose), to, resource };
    let parts = match outlet.api {
        Api::Slack => slack::parts(text),
        Api::Discord => discord::parts(text),
        Api::Whatsapp { .. } => whatsapp::parts(text),
        Api::Ntfy { .. } => ntfy::parts(text),
    };
    let mut message_id = None;
    for (position, part) in parts.iter().enumerate().skip(ctx.job.progress["parts"].as_u64().unwrap_or(0) as usize) {
        let posted = match &outlet.api {
            Api::Slack => slack::post(&sending, part).await,
            Api::Discord => discord::post(&sending, part, position).await,
            Api::Whatsapp { phone_number_id } => whatsapp::post(&sending, phone_number_id, part).await,
            Api::Ntfy { title, priority } => ntfy::post(&sending, title.as_deref(), *priority, part).await,
        };
        message_id =
            Some(posted.map_err(|error| error.reworded(|why| truncate(&ctx.snapshot.scrub(why), 400).into_owned()))?);
        if position + 1 < parts.len() {
            ctx.checkpoint(json!({ "parts": position + 1 })).await?;
        }
    }
    Ok(message_id)
}

impl Sending<'_> {
    /// To the webhook, if the channel is one, and else to this path of the API.
    pub fn request(&self, path: &str) -> Result<RequestBuilder, JobError> {
        self.request_to(if self.outlet.is_webhook {
            self.credential.to_owned()
        } else {
            format!("{}{path}", self.outlet.api_root)
        })
    }

    pub fn request_to(&self, url: String) -> Result<RequestBuilder, JobError> {
        Ok(self.ctx.services.client()?.post(url).timeout(TIMEOUT))
    }

    pub async fn exchange(&self, request: RequestBuilder) -> Result<Answer, JobError> {
        let response = request
            .send()
            .await
            .map_err(|error| JobError::retry(format!("cannot reach {}: {}", self.resource, http::describe(error))))?;
        let (status, retry_after) = (response.status().as_u16(), http::retry_after(response.headers()));
        let text = http::read_bounded(response).await;
        Ok(Answer { status, retry_after, body: serde_json::from_str(&text).unwrap_or_else(|_| text.trim().into()) })
    }

    /// Nothing gets through until the operator mends the channel.
    pub fn paused(&self, why: String) -> JobError {
        JobError::Paused { resource: self.resource.to_owned(), why }
    }
}

impl Answer {
    /// For an error that the service's own codes do not explain.
    pub fn by_status(&self, sending: &Sending, why: String) -> JobError {
        match self.status {
            401 => sending.paused(why),
            408 | 429 | 500.. => JobError::Retry { why, after: self.retry_after },
            _ => JobError::Failed(why),
        }
    }
}
