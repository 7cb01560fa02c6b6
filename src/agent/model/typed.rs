//! Anthropic's Messages and OpenAI's Responses, through `genai`.

use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatResponse, ChatRole, ContentPart, JsonSpec, MessageContent,
    ReasoningEffort, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget, webc};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::refusal::{by_status, error_inside};
use super::{Answer, Request, reported_usage};
use crate::config::{Api, Model};
use crate::event::action::Thinking;
use crate::event::{JobError, Rejection};
use crate::remote;
use crate::store::{self, Message, Role};

pub async fn call(request: &Request<'_>) -> Result<Answer, JobError> {
    let Request { model, prompt, .. } = request;
    let is_anthropic = model.api == Api::Anthropic;
    // genai reads the end of `mistral-medium` as a thinking level. The true name goes in the extra body.
    let ends_like_level = ReasoningEffort::from_model_name(&model.id).0.is_some();
    let name = if ends_like_level { format!("{}-", model.id) } else { model.id.clone() };
    let target = ServiceTarget {
        endpoint: Endpoint::from_owned(model.provider.base_url.as_str()),
        auth: AuthData::Key(request.key.to_owned()),
        model: ModelIden::new(if is_anthropic { AdapterKind::Anthropic } else { AdapterKind::OpenAIResp }, name),
    };
    let mut chat = ChatRequest::new(messages(request));
    if is_anthropic {
        chat.messages.insert(0, cached(ChatMessage::system(&prompt.system)));
    } else {
        chat.system = Some(prompt.system.clone());
    }
    // Unless it is told, Responses makes every parameter required.
    let tools = prompt.tools.iter().map(|tool| Tool {
        strict: (!is_anthropic).then_some(false),
        ..Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone())
    });
    chat.tools = Some(Vec::from_iter(tools)).filter(|tools| !tools.is_empty());
    let client = Client::builder().with_reqwest(request.client.clone()).build();
    let client = client.map_err(|error| JobError::retry(error.to_string()))?;
    read(model, client.exec_chat(target, chat, Some(&options(request))).await.map_err(|error| job_error(model, error))?)
}

fn options(&Request { model, prompt, thinking, .. }: &Request) -> ChatOptions {
    let headers =
        Vec::from_iter(model.provider.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())));
    let mut options = ChatOptions::default()
        .with_capture_raw_body(true)
        .with_extra_headers(headers)
        .with_extra_body(json!({ "model": model.id }));
    // Anthropic needs a cap, and counts the thinking budget against it.
    let (effort, budget) = match thinking {
        None | Some(Thinking::Adaptive) => (None, 0),
        Some(Thinking::Off) => (Some(ReasoningEffort::Zero), 0),
        Some(Thinking::Minimal) => (Some(ReasoningEffort::Minimal), 1024),
        Some(Thinking::Low) => (Some(ReasoningEffort::Low), 1024),
        Some(Thinking::Medium) => (Some(ReasoningEffort::Medium), 8000),
        Some(Thinking::High) => (Some(ReasoningEffort::High), 24_000),
        Some(Thinking::Xhigh) => (Some(ReasoningEffort::XHigh), 24_000),
        Some(Thinking::Max) => (Some(ReasoningEffort::Max), 24_000),
    };
    options.max_tokens = match model.api {
        Api::Anthropic => Some(model.reply_tokens().max(budget + 1024 * u32::from(budget > 0))),
        _ => model.max_tokens.map(|_| model.reply_tokens()),
    };
    options.reasoning_effort = effort;
    options.response_format = prompt.form.map(|form| JsonSpec::new("output", form.schema()).into());
    // It leads the prompts that start alike to the same cache.
    let start = || Sha256::new_with_prefix(&prompt.system).chain_update(&prompt.user[..prompt.fixed_length]).finalize();
    options.prompt_cache_key = (model.provider.id == "openai").then(|| hex::encode(&start()[..16]));
    options
}

/// The prompt up to its end is kept for later calls.
fn cached(message: ChatMessage) -> ChatMessage {
    message.with_options(CacheControl::Ephemeral)
}

/// With at most three marks for the cache: after the history, after the fixed words, and after the latest result.
fn messages(Request { model, prompt, verbatim, .. }: &Request) -> Vec<ChatMessage> {
    let mark_last = |messages: &mut Vec<ChatMessage>| {
        let last = messages.pop().map(cached);
        messages.extend(last);
    };
    let mut messages = Vec::new();
    prompt.history.iter().for_each(|message| push(&mut messages, message, None));
    mark_last(&mut messages);
    match prompt.cacheable_task(model) {
        None => messages.push(ChatMessage::user(&prompt.user)),
        Some((fixed, rest)) if model.api == Api::Anthropic => {
            let block = json!({ "type": "text", "text": fixed, "cache_control": { "type": "ephemeral" } });
            messages.push(ChatMessage::user(vec![ContentPart::from_custom(block, None), ContentPart::from_text(rest)]));
        }
        Some((fixed, rest)) => messages.extend([cached(ChatMessage::user(fixed)), ChatMessage::user(rest)]),
    }
    prompt.steps.iter().zip(*verbatim).for_each(|(step, verbatim)| push(&mut messages, step, *verbatim));
    if !prompt.steps.is_empty() {
        mark_last(&mut messages);
    }
    messages
}

fn push(messages: &mut Vec<ChatMessage>, message: &Message, verbatim: Option<&Value>) {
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
                    fn_arguments: call.arguments(),
                    thought_signatures: None,
                })
            };
            let text = Some(message.text.as_str()).filter(|text| !text.is_empty()).map(ContentPart::from_text);
            let parts = text.into_iter().chain(message.calls.iter().map(call));
            let verbatim = verbatim.and_then(|content| serde_json::from_value(content.clone()).ok());
            let content = verbatim.unwrap_or_else(|| MessageContent::from_parts(Vec::from_iter(parts)));
            messages.push(ChatMessage::assistant(content));
        }
    }
}

fn read(model: &Model, response: ChatResponse) -> Result<Answer, JobError> {
    error_inside(model, &response.captured_raw_body.unwrap_or_default()).map_or(Ok(()), Err)?;
    let call = |call: &ToolCall| store::ToolCall {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        params: call.fn_arguments.clone(),
    };
    let count = |count: Option<i32>| count.map_or(0, |count| u64::from(count.unsigned_abs()));
    let details = response.usage.prompt_tokens_details.unwrap_or_default();
    let usage = reported_usage(
        count(response.usage.prompt_tokens),
        count(response.usage.completion_tokens),
        count(details.cached_tokens),
        count(details.cache_creation_tokens),
    );
    Ok(Answer {
        text: response.content.texts().join("\n"),
        calls: response.content.tool_calls().into_iter().map(call).collect(),
        verbatim: json!(response.content),
        stop: response.stop_reason,
        usage,
    })
}

fn job_error(model: &Model, error: genai::Error) -> JobError {
    match error {
        genai::Error::WebModelCall { webc_error, .. } => match webc_error {
            webc::Error::ResponseFailedStatus { status, body, headers } => {
                by_status(model, status.as_u16(), &body, &headers)
            }
            webc::Error::Reqwest(error) => JobError::retry(format!("cannot be reached: {}", remote::describe(error))),
            _ => JobError::retry("did not answer with JSON; check `baseUrl`"),
        },
        genai::Error::ChatResponseGeneration { cause, .. } if cause.contains("tool call arguments") => {
            JobError::Rejected(Rejection::Content, "gave a tool call that is not whole; raise its `maxTokens`".into())
        }
        // Its text quotes the whole prompt.
        genai::Error::ChatResponseGeneration { response_body, cause, .. } => error_inside(model, &response_body)
            .unwrap_or_else(|| JobError::retry(format!("sent an answer that cannot be read: {cause}"))),
        other => JobError::Failed(other.to_string()),
    }
}
