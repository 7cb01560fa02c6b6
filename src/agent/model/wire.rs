//! What the protocols share: the HTTP call, and the parts of an answer that they write alike.

use serde_json::{Value, json};

use super::Request;
use super::refusal::{by_status, error_inside};
use crate::config::Api;
use crate::event::JobError;
use crate::lang::value::text;
use crate::remote;
use crate::store::ToolCall;

pub async fn post(Request { model, client, key, .. }: &Request<'_>, body: &Value) -> Result<Value, JobError> {
    let unreachable = |error| JobError::retry(format!("cannot be reached: {}", remote::describe(error)));
    let mut url = url::Url::parse(&model.provider.base_url).map_err(|error| JobError::Failed(error.to_string()))?;
    let root = url.path().trim_end_matches('/');
    url.set_path(&match model.api {
        Api::Anthropic => format!("{root}/messages"),
        Api::Completions => format!("{root}/chat/completions"),
        Api::Ollama => format!("{}/api/chat", root.trim_end_matches("/v1")),
        Api::Responses => format!("{root}/responses"),
    });
    let request = match model.api {
        Api::Anthropic => client.post(url).header("x-api-key", *key).header("anthropic-version", "2023-06-01"),
        _ => client.post(url).bearer_auth(key),
    };
    let own =
        model.provider.headers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.expose().parse().ok()));
    let mut response = request.json(body).headers(own.collect()).send().await.map_err(unreachable)?;
    let (status, headers) = (response.status(), response.headers().clone());
    if !status.is_success() {
        return Err(by_status(model, status.as_u16(), &remote::read_bounded(response).await, &headers));
    }
    let body = remote::read_whole(&mut response, remote::MAX_ANSWER_BYTES, &model.provider.id).await;
    let body = body.map_err(|error| JobError::retry(format!("cannot be heard: {error}")))?;
    let answer = crate::event::json::parse(body).map_err(|error| match error.is_data() {
        true => JobError::retry(format!("gave an answer that cannot be read: {error}")),
        false => JobError::retry("did not answer with JSON; check `baseUrl`"),
    })?;
    error_inside(model, &answer).map_or(Ok(answer), Err)
}

pub fn no_reply() -> JobError {
    JobError::retry("answered 200 with no reply in it")
}

/// Arguments that are not JSON stay a text, so that the model can be told.
pub fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let id = id.as_str().filter(|id| !id.is_empty());
    ToolCall {
        id: id.map_or_else(|| format!("{:09}", rand::random::<u32>() >> 3), str::to_owned),
        name: text(name).into_owned(),
        params: match arguments {
            none if text(none).trim().is_empty() => json!({}),
            Value::String(written) => crate::event::json::parse(written).unwrap_or_else(|_| written.as_str().into()),
            other => other.clone(),
        },
    }
}

/// The count at the first of these places that has one.
pub fn tokens(answer: &Value, places: &[&str]) -> u64 {
    places.iter().find_map(|place| answer.pointer(place)?.as_u64()).unwrap_or(0).min(u32::MAX.into())
}

/// A block of text, up to whose end Claude keeps the prompt for later calls.
pub fn cached_text(text: &str) -> Value {
    json!({ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } })
}

/// Has Claude keep the prompt up to the end of these messages.
pub fn mark_last(messages: &mut [Value]) {
    let Some(content) = messages.last_mut().map(|last| &mut last["content"]) else { return };
    match content {
        Value::String(text) if !text.is_empty() => *content = json!([cached_text(text)]),
        Value::Array(blocks) => {
            blocks.last_mut().into_iter().for_each(|last| last["cache_control"] = json!({ "type": "ephemeral" }));
        }
        _ => {}
    }
}
