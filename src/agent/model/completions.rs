//! OpenAI's Chat Completions as other servers speak it, and Ollama's own API, which is close to it.
use serde_json::{Value, json};

use super::wire::{self, cached_text, post};
use super::{Answer, Request, reported_usage};
use crate::config::Api;
use crate::event::action::{Thinking, without_nulls};
use crate::event::usage::{Usage, nanodollars};
use crate::event::{JobError, Rejection};
use crate::lang::value::items;
use crate::pattern;
use crate::store::{Message, Role, ToolCall};

/// The fields of a reply that its server wants back. Those that send `reasoning` refuse it.
const THOUGHTS: [&str; 3] = ["reasoning_content", "reasoning_details", "thinking"];

pub async fn call(request: &Request<'_>) -> Result<Answer, JobError> {
    let read = |answer: &Value| read_unless_cut(request, answer);
    match post(request, body(request), read).await {
        // DeepSeek wants the field on the replies of earlier turns too, whose thoughts are not kept.
        Err(JobError::Rejected(_, why))
            if pattern!(r"reasoning_content.*passed back|(?i:missing).*reasoning_content").is_match(&why) =>
        {
            let mut body = body(request);
            let messages = body["messages"].as_array_mut().into_iter().flatten();
            for reply in messages.filter(|it| it["role"] == "assistant" && it["reasoning_content"].is_null()) {
                reply["reasoning_content"] = "".into();
            }
            post(request, body, read).await
        }
        other => other,
    }
}

/// Ollama's `/v1` takes no window, and drops what does not fit its own without a word.
fn read_unless_cut(request: &Request, answer: &Value) -> Result<Answer, JobError> {
    let read = read(answer)?;
    let (taken, sent) = (read.usage.prompt_tokens() as usize, request.prompt.size());
    let is_at_edge = taken > 2000 && (taken - 4..=taken + 1).any(usize::is_power_of_two);
    if answer["system_fingerprint"] == "fp_ollama" && taken > 0 && (sent > 8 * taken.max(1000) || is_at_edge) {
        let why = format!("read only {taken} tokens of the prompt; set its provider's `api` to \"ollama\"");
        return Err(JobError::Rejected(Rejection::Size, why));
    }
    Ok(read)
}

fn body(request: &Request) -> Value {
    let Request { model, prompt, thinking, .. } = *request;
    let tools = prompt.tools.iter().map(|tool| json!({ "type": "function", "function": tool }));
    let tools = Some(Vec::from_iter(tools)).filter(|tools| !tools.is_empty());
    let mut body = json!({ "model": model.id, "stream": false, "tools": tools, "messages": messages(request) });
    let most = model.max_tokens.map(|_| model.reply_tokens());
    if model.api == Api::Ollama {
        body["options"] = without_nulls(json!({ "num_ctx": model.context_window, "num_predict": most })).into();
        (body["truncate"], body["format"]) = (false.into(), json!(prompt.form.map(|form| form.schema())));
        body["think"] = match thinking {
            Some(Thinking::Off) => false.into(),
            Some(Thinking::Minimal) => "low".into(),
            Some(Thinking::Xhigh | Thinking::Max) => "high".into(),
            other => json!(other),
        };
    } else {
        body[if model.is_openai_reasoner() { "max_completion_tokens" } else { "max_tokens" }] = json!(most);
        body["reasoning_effort"] = if thinking == Some(Thinking::Off) { "none".into() } else { json!(thinking) };
        body["response_format"] = json!(prompt.form.map(|form| {
            let schema = form.schema();
            json!({ "type": "json_schema", "json_schema": { "name": "output", "strict": true, "schema": schema } })
        }));
    }
    without_nulls(body).into()
}

fn messages(&Request { model, prompt, verbatim, .. }: &Request) -> Vec<Value> {
    let is_ollama = model.api == Api::Ollama;
    // Other models cache unasked, and other servers refuse the mark.
    let is_marked = model.is_claude() && model.provider.is_openrouter();
    let mark_last = |messages: &mut [Value]| {
        if is_marked {
            wire::mark_last(messages);
        }
    };
    let shown = |message: &Message, verbatim: Option<&Value>| {
        let call = |(position, call): (usize, &ToolCall)| {
            let arguments = if is_ollama { call.arguments() } else { call.arguments().to_string().into() };
            let function = json!({ "name": call.name, "arguments": arguments });
            // Gemini signs each call.
            let extra = verbatim.map(|reply| &reply["tool_calls"][position]["extra_content"]);
            without_nulls(json!({ "id": call.id, "type": "function", "function": function, "extra_content": extra }))
        };
        let calls = Some(Vec::from_iter(message.calls.iter().enumerate().map(call))).filter(|calls| !calls.is_empty());
        let mut shown = json!({
            "role": message.role, "content": message.text, "tool_calls": calls, "tool_call_id": message.answers,
        });
        if let Some(reply) = verbatim {
            for field in THOUGHTS {
                shown[field] = reply[field].clone();
            }
        }
        if is_ollama && message.role == Role::Tool {
            let mut calls = prompt.history.iter().chain(&prompt.steps).flat_map(|it| &it.calls);
            shown["tool_name"] =
                json!(calls.rfind(|call| message.answers.as_ref() == Some(&call.id)).map(|it| &it.name));
        }
        Value::from(without_nulls(shown))
    };
    let mut messages = vec![json!({ "role": "system", "content": prompt.system })];
    mark_last(&mut messages);
    messages.extend(prompt.history.iter().map(|message| shown(message, None)));
    mark_last(&mut messages);
    let content = match prompt.cacheable_task(model).filter(|_| is_marked) {
        Some((fixed, rest)) => json!([cached_text(fixed), { "type": "text", "text": rest }]),
        None => json!(prompt.user),
    };
    messages.push(json!({ "role": "user", "content": content }));
    messages.extend(prompt.steps.iter().zip(verbatim).map(|(step, verbatim)| shown(step, *verbatim)));
    if !prompt.steps.is_empty() {
        mark_last(&mut messages);
    }
    messages
}

fn read(answer: &Value) -> Result<Answer, JobError> {
    let choice = answer["choices"].get(0).or(answer.get("message").and(Some(answer)));
    let choice = choice.ok_or_else(wire::no_reply)?;
    let message = &choice["message"];
    let call = |call: &Value| wire::tool_call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
    // Mistral gives a list, with its thoughts among the texts.
    let chunks = items(&message["content"]).filter_map(|chunk| chunk["text"].as_str());
    let stop = choice["finish_reason"].as_str().or(choice["done_reason"].as_str());
    Ok(Answer {
        text: message["content"].as_str().map_or_else(|| chunks.collect(), str::to_owned),
        calls: items(&message["tool_calls"]).map(call).collect(),
        verbatim: message.clone(),
        stop: stop.map(str::to_owned),
        usage: usage(answer),
        room: None,
    })
}

/// OpenRouter says what it has charged and, with a key of your own, what the provider has.
fn charged(usage: &Value) -> Option<f64> {
    let of_provider = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    Some(usage["cost"].as_f64()? + of_provider.unwrap_or(0.0))
}

fn usage(answer: &Value) -> Usage {
    let count = |places: &[&str]| wire::tokens(answer, places);
    let cache_read_tokens = count(&[
        "/usage/prompt_tokens_details/cached_tokens",
        "/usage/prompt_cache_hit_tokens",
        "/prompt_eval_cached_count",
    ]);
    let cache_write_tokens = count(&["/usage/prompt_tokens_details/cache_write_tokens"]);
    let prompt_tokens = count(&["/usage/prompt_tokens", "/prompt_eval_count"]);
    let output_tokens = count(&["/usage/completion_tokens", "/eval_count"]);
    Usage {
        nanodollars: charged(&answer["usage"]).filter(|cost| *cost > 0.0 && *cost < 1e6).map(nanodollars),
        ..reported_usage(prompt_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
    }
}
