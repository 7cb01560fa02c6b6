//! One call to one model, and what its failure means.

use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatResponse, ReasoningEffort, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget, webc};
use http::HeaderMap;
use serde_json::{Value, json};

use super::prompt::{Prompt, reply_tokens};
use crate::config::{Api, Model};
use crate::effect::{Outside, http as remote};
use crate::event::Setback;
use crate::event::action::Thinking;
use crate::lang::value::truncate;
use crate::pattern;
use crate::store::Role;

pub struct Reply {
    pub text: String,
    pub input_tokens: Option<i32>,
    pub output_tokens: Option<i32>,
}

pub async fn ask(
    outside: &Outside,
    model: &Model,
    prompt: &Prompt<'_>,
    thinking: Option<Thinking>,
) -> Result<Reply, Setback> {
    let calling = async {
        match call(outside, model, prompt, effort(model, thinking)).await {
            // Each model takes its own subset of levels, and a wish for one must not cost the turn.
            Err(Setback::Failed(why))
                if thinking.is_some() && pattern!(r"(?i)reasoning|think|effort").is_match(&why) =>
            {
                call(outside, model, prompt, None).await
            }
            outcome => outcome,
        }
    };
    outside.unless_refused(&resource(model), calling).await
}

pub fn is_too_large(setback: &Setback) -> bool {
    let overflow = pattern!(
        r"(?i)context[ _](length|size|window)|prompt is too long|too many tokens|request_too_large|answered 413"
    );
    matches!(setback, Setback::Failed(why) if overflow.is_match(why))
}

fn resource(model: &Model) -> String {
    format!("the provider `{}`", model.provider.id)
}

fn effort(model: &Model, thinking: Option<Thinking>) -> Option<ReasoningEffort> {
    Some(match thinking? {
        // Some Anthropic models refuse to be told not to think.
        Thinking::Off if model.provider.api == Api::Anthropic => return None,
        Thinking::Adaptive => return None,
        Thinking::Off => ReasoningEffort::Zero,
        Thinking::Minimal => ReasoningEffort::Minimal,
        Thinking::Low => ReasoningEffort::Low,
        Thinking::Medium => ReasoningEffort::Medium,
        Thinking::High => ReasoningEffort::High,
        Thinking::Xhigh => ReasoningEffort::XHigh,
        Thinking::Max => ReasoningEffort::Max,
    })
}

fn options(model: &Model, effort: Option<ReasoningEffort>) -> ChatOptions {
    let headers: Vec<_> =
        model.provider.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect();
    let mut options = ChatOptions::default()
        .with_capture_raw_body(true)
        .with_normalize_reasoning_content(true)
        .with_extra_headers(headers)
        .with_extra_body(json!({ "model": model.id }));
    // Anthropic needs a cap, and counts the thinking budget against it.
    let budget = match &effort {
        None => 0,
        Some(ReasoningEffort::Minimal | ReasoningEffort::Low) => 1024,
        Some(ReasoningEffort::Medium) => 8000,
        Some(_) => 24_000,
    };
    options.max_tokens = match model.provider.api {
        Api::Anthropic => Some(reply_tokens(model).max(budget + 1024 * u32::from(budget > 0))),
        _ => model.max_tokens.map(|_| reply_tokens(model)),
    };
    options.reasoning_effort = effort;
    options
}

async fn call(
    outside: &Outside,
    model: &Model,
    prompt: &Prompt<'_>,
    effort: Option<ReasoningEffort>,
) -> Result<Reply, Setback> {
    let provider = &model.provider;
    let key = provider
        .key
        .clone()
        .map_err(|why| Setback::Paused { resource: resource(model), why: format!("it has no key: {why}") })?;
    let adapter = match provider.api {
        Api::Completions => AdapterKind::OpenAI,
        Api::Responses => AdapterKind::OpenAIResp,
        Api::Anthropic => AdapterKind::Anthropic,
    };
    // genai reads the end of `mistral-medium` as a thinking level. The true name goes in the extra body.
    let name = if ReasoningEffort::from_model_name(&model.id).0.is_some() {
        format!("{}-", model.id)
    } else {
        model.id.clone()
    };
    let target = ServiceTarget {
        endpoint: Endpoint::from_owned(provider.base_url.as_str()),
        auth: AuthData::Key(key.as_ref().map_or("none", |key| key.expose()).to_owned()),
        model: ModelIden::new(adapter, name),
    };
    let history = prompt.history.iter().map(|message| match message.role {
        Role::User => ChatMessage::user(message.text.as_str()),
        Role::Assistant => ChatMessage::assistant(message.text.as_str()),
    });
    let request = ChatRequest::new(history.chain([ChatMessage::user(prompt.user.as_str())]).collect())
        .with_system(&prompt.system);
    let client = Client::builder()
        .with_reqwest(outside.client()?.clone())
        .build()
        .map_err(|error| Setback::retry(error.to_string()))?;
    let outcome = match client.exec_chat(target, request, Some(&options(model, effort))).await {
        Ok(response) => read(model, response),
        Err(error) => Err(sort(model, error)),
    };
    let scrub = |why: &str| {
        key.iter()
            .chain(provider.headers.iter().map(|(_, value)| value))
            .fold(why.to_owned(), |why, secret| secret.scrub(&why))
    };
    outcome.map_err(|setback| {
        setback.reworded(|why| format!("{}/{} {}", provider.id, model.id, truncate(&scrub(why), 600)))
    })
}

fn read(model: &Model, response: ChatResponse) -> Result<Reply, Setback> {
    let body = response.captured_raw_body.unwrap_or_default();
    if let Some(setback) = error_inside(model, &body) {
        return Err(setback);
    }
    let text = response.content.texts().join("\n").trim().to_owned();
    match response.stop_reason.filter(|_| text.is_empty()) {
        Some(StopReason::MaxTokens(_)) => {
            Err(Setback::Failed("used all its tokens before it replied; raise its `maxTokens`".into()))
        }
        Some(StopReason::ContentFilter(reason) | StopReason::Other(reason)) => {
            Err(Setback::Failed(format!("gave no reply: {reason}")))
        }
        None if text.is_empty()
            && body["choices"][0].is_null()
            && body["content"].is_null()
            && body["output"].is_null() =>
        {
            Err(Setback::retry("answered 200 with no reply in it"))
        }
        _ => Ok(Reply {
            text,
            input_tokens: response.usage.prompt_tokens,
            output_tokens: response.usage.completion_tokens,
        }),
    }
}

/// OpenRouter has sent its 200 by the time that a generation fails.
fn error_inside(model: &Model, body: &Value) -> Option<Setback> {
    let choice = &body["choices"][0];
    let error = [&body["error"], &choice["error"]].into_iter().find(|error| !error.is_null());
    let error = error.or((choice["finish_reason"] == "error").then_some(&Value::Null))?;
    let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).map_or(502, |code| code as u16);
    Some(by_status(model, status, &json!({ "error": error }).to_string(), &HeaderMap::new()))
}

fn sort(model: &Model, error: genai::Error) -> Setback {
    match error {
        genai::Error::WebModelCall { webc_error, .. } => match webc_error {
            webc::Error::ResponseFailedStatus { status, body, headers } => {
                by_status(model, status.as_u16(), &body, &headers)
            }
            webc::Error::Reqwest(error) => Setback::retry(format!("cannot be reached: {}", remote::describe(error))),
            _ => Setback::retry("did not answer with JSON; check `baseUrl`"),
        },
        // Its text quotes the whole prompt.
        genai::Error::ChatResponseGeneration { response_body, cause, .. } => error_inside(model, &response_body)
            .unwrap_or_else(|| Setback::retry(format!("sent an answer that cannot be read: {cause}"))),
        other => Setback::Failed(other.to_string()),
    }
}

fn by_status(model: &Model, status: u16, body: &str, headers: &HeaderMap) -> Setback {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &parsed["error"];
    let labels = [&error["type"], &error["code"], &error["details"]["error_code"], &error["metadata"]["error_type"]];
    let labels = labels.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).trim();
    let why = format!(
        "answered {status}{}: {message}",
        if labels.is_empty() { String::new() } else { format!(" ({labels})") }
    );
    let is_spent = pattern!(r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_error")
        .is_match(&labels)
        || message.contains("credit balance is too low");
    let is_moderated = pattern!(r"(?i)moderat|guardrail|flagged").is_match(body);
    let advice = headers.get("x-should-retry").map(|advice| advice == "true");
    match status {
        _ if is_spent || matches!(status, 401 | 402) || status == 403 && !is_moderated => {
            Setback::Paused { resource: resource(model), why }
        }
        _ if advice.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)) => {
            Setback::Retry { why, after: remote::retry_after(headers) }
        }
        _ => Setback::Failed(why),
    }
}
