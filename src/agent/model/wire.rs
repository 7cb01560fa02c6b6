//! What the protocols share: the HTTP call, and the parts of an answer that they write alike.

use serde_json::{Value, json};

use super::refusal::{by_status, error_inside};
use super::{Answer, MAX_REPLY_BYTES, Request, too_large};
use crate::config::Api;
use crate::event::JobError;
use crate::event::json::least_memory_of;
use crate::lang::value::text;
use crate::store::ToolCall;
use crate::{budget, remote};

/// An answer whose tree takes more is not parsed. One below it is, so that the tokens of a reply that is too large count.
const MAX_TREE_BYTES: usize = 4 * MAX_REPLY_BYTES;
/// An answer of up to this weight needs no room in the budget.
const LIGHT_WEIGHT: usize = 1 << 20;

/// Sends the body, and has the protocol `read` the answer.
pub async fn post(
    Request { model, client, key, .. }: &Request<'_>,
    body: Value,
    read: impl FnOnce(&Value) -> Result<Answer, JobError>,
) -> Result<Answer, JobError> {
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
    let request = request.json(&body).headers(own.collect());
    drop(body);
    let mut response = request.send().await.map_err(unreachable)?;
    let (status, headers) = (response.status(), response.headers().clone());
    if !status.is_success() {
        return Err(by_status(model, status.as_u16(), &remote::read_bounded(response).await, &headers));
    }
    let body = remote::read_whole(&mut response, remote::MAX_ANSWER_BYTES, &model.provider.id).await;
    let body = body.map_err(|error| JobError::retry(format!("cannot be heard: {error}")))?;
    let tree = least_memory_of(&[&body.bytes]);
    if tree > MAX_TREE_BYTES {
        return Err(too_large());
    }
    // Its calls are copied out of it, and so is what goes back to the model.
    let weight = 4 * (tree + body.bytes.len());
    let room = if weight > LIGHT_WEIGHT { Some(budget::reserve(&model.provider.id, weight).await) } else { None };
    let answer: Value = serde_json::from_slice(&body.bytes)
        .map_err(|_| JobError::retry("did not answer with JSON; check `baseUrl`"))?;
    drop(body);
    error_inside(model, &answer).map_or_else(|| Ok(Answer { room, ..read(&answer)? }), Err)
}

pub fn no_reply() -> JobError {
    JobError::retry("answered 200 with no reply in it")
}

/// Its arguments are as they came, until [`parse_arguments`].
pub fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let id = id.as_str().filter(|id| !id.is_empty());
    ToolCall {
        id: id.map_or_else(|| format!("{:09}", rand::random::<u32>() >> 3), str::to_owned),
        name: text(name).into_owned(),
        params: arguments.clone(),
    }
}

/// Arguments that are not JSON stay a text, so that the model can be told.
pub fn parse_arguments(calls: &mut [ToolCall]) -> Result<(), JobError> {
    let written = Vec::from_iter(calls.iter().filter_map(|call| call.params.as_str()).map(str::as_bytes));
    if least_memory_of(&written) > MAX_REPLY_BYTES {
        return Err(too_large());
    }
    for ToolCall { params, .. } in calls {
        *params = match params.take() {
            Value::Null => json!({}),
            Value::String(written) if written.trim().is_empty() => json!({}),
            Value::String(written) => serde_json::from_str(&written).unwrap_or(Value::String(written)),
            other => other,
        };
    }
    Ok(())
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
