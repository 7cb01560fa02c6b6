//! One call to one model, and what its failure means.

use genai::adapter::AdapterKind;
use genai::chat::{
    ChatMessage, ChatOptions, ChatRequest, ChatResponse, ChatRole, ContentPart, MessageContent, ReasoningEffort,
    StopReason, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget, webc};
use http::HeaderMap;
use serde_json::{Value, json};

use super::prompt::Prompt;
use crate::config::{Api, Model};
use crate::effect::Services;
use crate::event::action::Thinking;
use crate::event::{JobError, Rejection};
use crate::lang::value::truncate;
use crate::store::{self, Message, Role};
use crate::{pattern, remote};

/// A model's answer to one call.
pub struct Reply {
    pub text: String,
    /// The reply as a step of the turn, when it calls tools.
    pub calling: Option<Message>,
    /// What stopped it before its end.
    pub cut_by: Option<&'static str>,
    /// The model takes no tools, and was asked without them.
    pub lacked_tools: bool,
    pub input_tokens: i64,
    pub output_tokens: i64,
}

pub async fn ask(
    services: &Services,
    model: &Model,
    prompt: &Prompt<'_>,
    thinking: Option<Thinking>,
) -> Result<Reply, JobError> {
    let calling = async {
        match call(services, model, prompt, effort(model, thinking)).await {
            Err(JobError::Rejected(Rejection::ThinkingWithTools, _)) if !prompt.tools.is_empty() => {
                call(services, model, prompt, Some(ReasoningEffort::Zero)).await
            }
            // Each model takes its own subset of levels, and a wish for one must not cost the turn.
            Err(JobError::Rejected(Rejection::Thinking | Rejection::ThinkingWithTools, _)) if thinking.is_some() => {
                call(services, model, prompt, None).await
            }
            Err(JobError::Rejected(Rejection::Tools, _)) if !prompt.tools.is_empty() && prompt.steps.is_empty() => {
                let reply =
                    call(services, model, &Prompt { tools: &[], ..prompt.clone() }, effort(model, thinking)).await;
                reply.map(|reply| Reply { lacked_tools: true, ..reply })
            }
            // The prompt describes the form too, and the reply is checked either way.
            Err(JobError::Rejected(Rejection::Form, _)) if prompt.form.is_some() => {
                call(services, model, &Prompt { form: None, ..prompt.clone() }, effort(model, thinking)).await
            }
            outcome => outcome,
        }
    };
    services.unless_refused(&[&resource(model), &own_resource(model)], calling).await
}

fn resource(model: &Model) -> String {
    format!("the provider `{}`", model.provider.id)
}

fn own_resource(model: &Model) -> String {
    format!("the model {}", model.name())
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
        Api::Anthropic => Some(model.reply_tokens().max(budget + 1024 * u32::from(budget > 0))),
        _ => model.max_tokens.map(|_| model.reply_tokens()),
    };
    options.reasoning_effort = effort;
    options
}

async fn call(
    services: &Services,
    model: &Model,
    prompt: &Prompt<'_>,
    effort: Option<ReasoningEffort>,
) -> Result<Reply, JobError> {
    let provider = &model.provider;
    let key = provider.key.clone().map_err(|why| JobError::paused(resource(model), format!("it has no key: {why}")))?;
    let adapter = match provider.api {
        Api::Completions => AdapterKind::OpenAI,
        Api::Responses => AdapterKind::OpenAIResp,
        Api::Anthropic => AdapterKind::Anthropic,
    };
    // genai reads the end of `mistral-medium` as a thinking level. The true name goes in the extra body.
    let ends_like_level = ReasoningEffort::from_model_name(&model.id).0.is_some();
    let name = if ends_like_level { format!("{}-", model.id) } else { model.id.clone() };
    let target = ServiceTarget {
        endpoint: Endpoint::from_owned(provider.base_url.as_str()),
        auth: AuthData::Key(key.as_ref().map_or("none", |key| key.expose()).to_owned()),
        model: ModelIden::new(adapter, name),
    };
    let user = Message::new(Role::User, prompt.user.as_str());
    let mut request = ChatRequest::new(messages(prompt.history.iter().chain([&user]).chain(&prompt.steps)))
        .with_system(&prompt.system);
    let tools = prompt.tools.iter().map(|tool| {
        Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone())
    });
    request.tools = Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
    let client = Client::builder().with_reqwest(services.client()?.clone()).build();
    let client = client.map_err(|error| JobError::retry(error.to_string()))?;
    let mut options = options(model, effort);
    options.response_format = prompt.form.map(|form| genai::chat::JsonSpec::new("output", form.schema()).into());
    let outcome = match client.exec_chat(target, request, Some(&options)).await {
        Ok(response) => read(model, response),
        Err(error) => Err(sort(model, error)),
    };
    let secrets = key.iter().chain(provider.headers.iter().map(|(_, value)| value));
    let scrub = |why: &str| secrets.fold(why.to_owned(), |why, secret| secret.scrub(&why));
    outcome
        .map_err(|error| error.reworded(|why| format!("{}/{} {}", provider.id, model.id, truncate(&scrub(why), 600))))
}

fn messages<'a>(stored: impl Iterator<Item = &'a Message>) -> Vec<ChatMessage> {
    let mut messages: Vec<ChatMessage> = Vec::new();
    for message in stored {
        let result = || ToolResponse::new(message.answers.clone().unwrap_or_default(), &message.text);
        match (message.role, messages.last_mut()) {
            (Role::User, _) => messages.push(ChatMessage::user(message.text.as_str())),
            // Anthropic wants all of a reply's results in one message.
            (Role::Tool, Some(last)) if last.role == ChatRole::Tool => last.content.push(result()),
            (Role::Tool, _) => messages.push(result().into()),
            (Role::Assistant, _) => {
                let call = |call: &store::ToolCall| {
                    ContentPart::from(ToolCall {
                        call_id: call.id.clone(),
                        fn_name: call.name.clone(),
                        fn_arguments: call.params.clone(),
                        thought_signatures: None,
                    })
                };
                let text = Some(message.text.as_str()).filter(|text| !text.is_empty()).map(ContentPart::from_text);
                let parts = text.into_iter().chain(message.calls.iter().map(call));
                let verbatim = message.verbatim.clone().and_then(|content| serde_json::from_value(content).ok());
                let content = verbatim.unwrap_or_else(|| MessageContent::from_parts(Vec::from_iter(parts)));
                messages.push(ChatMessage::assistant(content));
            }
        }
    }
    messages
}

fn read(model: &Model, response: ChatResponse) -> Result<Reply, JobError> {
    let body = response.captured_raw_body.unwrap_or_default();
    if let Some(error) = error_inside(model, &body) {
        return Err(error);
    }
    // Small models echo the fence, and run out of tokens in the middle of a thought.
    let scaffolding = pattern!(r"(?s)<<<(END_)?EXTERNAL_UNTRUSTED_CONTENT[^>]*>>>\n?|^\s*<think>.*?(</think>|$)");
    let text = scaffolding.replace_all(&response.content.texts().join("\n"), "").trim().to_owned();
    let call = |call: &ToolCall| store::ToolCall {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        params: call.fn_arguments.clone(),
    };
    let calls: Vec<_> = response.content.tool_calls().into_iter().map(call).collect();
    let calling = (!calls.is_empty()).then(|| Message {
        calls,
        verbatim: Some(json!(response.content)),
        ..Message::new(Role::Assistant, &text)
    });
    let tokens = |count: Option<i32>| count.map_or(0, i64::from);
    let has_no_reply = [&body["choices"][0], &body["content"], &body["output"]].iter().all(|part| part.is_null());
    let rejected = |why: String| Err(JobError::Rejected(Rejection::Content, why));
    let cut_by = match response.stop_reason {
        Some(StopReason::MaxTokens(_)) => Some("the model reached its token limit"),
        Some(StopReason::ContentFilter(_)) => Some("the provider's filter stopped the model"),
        _ => None,
    };
    match response.stop_reason.filter(|_| text.is_empty() && calling.is_none()) {
        Some(StopReason::MaxTokens(_)) => {
            rejected("used all its tokens before it replied; raise its `maxTokens`".into())
        }
        Some(StopReason::ContentFilter(reason) | StopReason::Other(reason)) => {
            rejected(format!("gave no reply: {reason}"))
        }
        None if text.is_empty() && has_no_reply => Err(JobError::retry("answered 200 with no reply in it")),
        _ => Ok(Reply {
            text,
            calling,
            cut_by,
            lacked_tools: false,
            input_tokens: tokens(response.usage.prompt_tokens),
            output_tokens: tokens(response.usage.completion_tokens),
        }),
    }
}

/// OpenRouter has sent its 200 by the time that a generation fails.
fn error_inside(model: &Model, body: &Value) -> Option<JobError> {
    let choice = &body["choices"][0];
    let error = [&body["error"], &choice["error"]].into_iter().find(|error| !error.is_null());
    let error = error.or((choice["finish_reason"] == "error").then_some(&Value::Null))?;
    let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).map_or(502, |code| code as u16);
    Some(by_status(model, status, &json!({ "error": error }).to_string(), &HeaderMap::new()))
}

fn sort(model: &Model, error: genai::Error) -> JobError {
    match error {
        genai::Error::WebModelCall { webc_error, .. } => match webc_error {
            webc::Error::ResponseFailedStatus { status, body, headers } => {
                by_status(model, status.as_u16(), &body, &headers)
            }
            webc::Error::Reqwest(error) => JobError::retry(format!("cannot be reached: {}", remote::describe(error))),
            _ => JobError::retry("did not answer with JSON; check `baseUrl`"),
        },
        // Its text quotes the whole prompt.
        genai::Error::ChatResponseGeneration { response_body, cause, .. } => error_inside(model, &response_body)
            .unwrap_or_else(|| JobError::retry(format!("sent an answer that cannot be read: {cause}"))),
        other => JobError::Failed(other.to_string()),
    }
}

fn by_status(model: &Model, status: u16, body: &str, headers: &HeaderMap) -> JobError {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &parsed["error"];
    let labels = [&error["type"], &error["code"], &error["details"]["error_code"], &error["metadata"]["error_type"]];
    let labels = labels.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).trim();
    let labelled = if labels.is_empty() { String::new() } else { format!(" ({labels})") };
    let why = format!("answered {status}{labelled}: {message}");
    let is_spent = pattern!(r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_error")
        .is_match(&labels)
        || message.contains("credit balance is too low");
    let is_moderated = pattern!(r"(?i)moderat|guardrail|flagged").is_match(body);
    let (advice, after) = (headers.get("x-should-retry"), remote::retry_after(headers));
    let error = match (status, advice.map(|advice| advice == "true")) {
        _ if is_spent || matches!(status, 401 | 402) => JobError::paused(resource(model), why),
        // The key may well be good for the provider's other models.
        (403, _) if !is_moderated => JobError::paused(own_resource(model), why),
        (_, Some(true)) | (409, None) => JobError::Retry { why, after },
        (_, Some(false)) => JobError::Failed(why),
        (_, None) => remote::error_of_status(status, why, after),
    };
    match (error, rejection(status, &format!("{labels} {message}"))) {
        (JobError::Failed(why), Some(part)) => JobError::Rejected(part, why),
        (error, _) => error,
    }
}

/// Providers have no common codes for these, so their own words must tell.
fn rejection(status: u16, said: &str) -> Option<Rejection> {
    let overflow =
        pattern!(r"(?i)context[ _](length|size|window)|prompt is too long|too many tokens|request_too_large");
    let is_about_thinking = status < 500 && pattern!(r"(?i)reasoning|think|effort").is_match(said);
    Some(match status {
        _ if status == 413 || overflow.is_match(said) => Rejection::Size,
        400..500
            if pattern!(r"(?i)response_format|json_schema|output_config\.format|output.format|structured.output|schemas? .*too (many|complex)")
                .is_match(said) =>
        {
            Rejection::Form
        }
        _ if is_about_thinking && said.contains("tools") => Rejection::ThinkingWithTools,
        _ if is_about_thinking => Rejection::Thinking,
        _ if pattern!(r"(?i)not support tool|tools param requires").is_match(said) => Rejection::Tools,
        400 | 403 | 422 => Rejection::Content,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_sorted_by_what_the_provider_said() {
        for (status, said, part) in [
            (413, "", Some(Rejection::Size)),
            (400, "context_length_exceeded", Some(Rejection::Size)),
            (400, "Unsupported value: reasoning_effort", Some(Rejection::Thinking)),
            (400, "Function tools with reasoning_effort are not supported", Some(Rejection::ThinkingWithTools)),
            (400, "gemma does not support tools", Some(Rejection::Tools)),
            (403, "flagged by moderation", Some(Rejection::Content)),
            (404, "no such model; it answered 400 rounds", None),
        ] {
            assert_eq!(rejection(status, said), part, "{said}");
        }
    }
}
