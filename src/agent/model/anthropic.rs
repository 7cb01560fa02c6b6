//! Anthropic's Messages.

use serde_json::{Value, json};

use super::wire::{self, cached_text, mark_last};
use super::{Answer, Request};
use crate::event::JobError;
use crate::event::action::{Thinking, without_nulls};
use crate::event::usage::Usage;
use crate::lang::value::items;
use crate::pattern;
use crate::store::{Message, Role, ToolCall};

/// The least that Anthropic takes as a budget for thoughts, and the least that is left for the reply.
const MIN_TOKENS: u32 = 1024;

pub async fn call(request: &Request<'_>) -> Result<Answer, JobError> {
    wire::post(request, body(request), read).await
}

fn body(request: &Request) -> Value {
    let Request { model, prompt, thinking, .. } = *request;
    let tools = (prompt.tools.iter())
        .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }));
    let (mut thoughts, effort) = thinking.map(|level| reasoning(&model.id, level)).unwrap_or_default();
    let max_tokens = model.reply_tokens();
    if let Some(wanted) = thoughts["budget_tokens"].as_u64() {
        // Thoughts count against the cap. And a turn cannot take them up once a reply of its has come without.
        let room = u64::from(max_tokens.saturating_sub(MIN_TOKENS.max(max_tokens / 4)));
        let latest_call = prompt.steps.iter().zip(request.verbatim).rfind(|(step, _)| !step.calls.is_empty());
        match room >= MIN_TOKENS.into() && latest_call.is_none_or(|(_, verbatim)| verbatim.is_some()) {
            true => thoughts["budget_tokens"] = wanted.min(room).into(),
            false => thoughts = Value::Null,
        }
    }
    let format = prompt.form.map(|form| json!({ "type": "json_schema", "schema": form.schema() }));
    let output = without_nulls(json!({ "effort": effort, "format": format }));
    without_nulls(json!({
        "model": model.id,
        "system": [cached_text(&prompt.system)],
        "tools": Some(Vec::from_iter(tools)).filter(|tools| !tools.is_empty()),
        "messages": messages(request),
        "thinking": thoughts,
        "output_config": Some(output).filter(|output| !output.is_empty()),
        "max_tokens": max_tokens,
    }))
    .into()
}

fn budget(level: Thinking) -> Option<u32> {
    match level {
        Thinking::Off | Thinking::Adaptive => None,
        Thinking::Minimal | Thinking::Low => Some(MIN_TOKENS),
        Thinking::Medium => Some(8000),
        Thinking::High | Thinking::Xhigh | Thinking::Max => Some(24_000),
    }
}

/// The request's `thinking` and its effort. Claude takes a budget up to 4.5, and chooses its own from 4.6 on.
fn reasoning(id: &str, level: Thinking) -> (Value, Option<&'static str>) {
    let always_thinks = pattern!(r"fable|mythos").is_match(id);
    let named = pattern!(r"claude-[a-z]+-([0-9]{1,2})(?:[-.]([0-9]{1,2}))?(?:[^0-9]|$)").captures(id);
    let number = |group| named.as_ref().and_then(|named| named.get(group)?.as_str().parse::<u8>().ok()).unwrap_or(0);
    let version = if always_thinks { (u8::MAX, 0) } else { (number(1), number(2)) };
    let effort = match level {
        Thinking::Off if version >= (5, 0) && !always_thinks => return (json!({ "type": "disabled" }), None),
        Thinking::Off | Thinking::Adaptive => return (Value::Null, None),
        Thinking::Minimal | Thinking::Low => "low",
        Thinking::Medium => "medium",
        Thinking::Xhigh if version >= (4, 7) => "xhigh",
        Thinking::Max => "max",
        Thinking::High | Thinking::Xhigh => "high",
    };
    match version >= (4, 6) {
        true => (json!({ "type": "adaptive" }), Some(effort)),
        false => (json!({ "type": "enabled", "budget_tokens": budget(level) }), None),
    }
}

/// With at most three marks for the cache: after the history, after the fixed words, and after the latest result.
fn messages(Request { model, prompt, verbatim, .. }: &Request) -> Vec<Value> {
    let mut messages = Vec::new();
    prompt.history.iter().for_each(|message| push(&mut messages, message, None));
    mark_last(&mut messages);
    let content = match prompt.cacheable_task(model) {
        Some((fixed, rest)) => json!([cached_text(fixed), { "type": "text", "text": rest }]),
        None => json!(prompt.user),
    };
    messages.push(json!({ "role": "user", "content": content }));
    prompt.steps.iter().zip(*verbatim).for_each(|(step, verbatim)| push(&mut messages, step, *verbatim));
    if !prompt.steps.is_empty() {
        mark_last(&mut messages);
    }
    messages
}

fn push(messages: &mut Vec<Value>, message: &Message, verbatim: Option<&Value>) {
    // Another provider's id may have characters that this one refuses.
    let id = |id: &str| pattern!(r"[^[:word:]-]").replace_all(id, "_").into_owned();
    let call =
        |call: &ToolCall| json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments() });
    match message.role {
        Role::Tool => {
            let result = Value::from(without_nulls(json!({
                "type": "tool_result", "tool_use_id": message.answers.as_deref().map(id), "content": message.text,
                "is_error": message.is_failure().then_some(true),
            })));
            // All of a reply's results go in one message.
            match messages.last_mut().and_then(|last| last["content"].as_array_mut()) {
                Some(results) if results.iter().any(|block| block["type"] == "tool_result") => results.push(result),
                _ => messages.push(json!({ "role": "user", "content": [result] })),
            }
        }
        _ if message.calls.is_empty() => messages.push(json!({ "role": message.role, "content": message.text })),
        _ => {
            let text = (!message.text.is_empty()).then(|| json!({ "type": "text", "text": message.text }));
            let blocks = || text.into_iter().chain(message.calls.iter().map(call)).collect();
            let mut content: Value = verbatim.cloned().unwrap_or_else(blocks);
            for block in content.as_array_mut().into_iter().flatten().filter(|block| block["type"] == "tool_use") {
                block["id"] = json!(block["id"].as_str().map(id));
            }
            messages.push(json!({ "role": message.role, "content": content }));
        }
    }
}

fn read(answer: &Value) -> Result<Answer, JobError> {
    let blocks = answer["content"].as_array().ok_or_else(wire::no_reply)?;
    let of = |kind: &'static str| items(&answer["content"]).filter(move |block| block["type"] == kind);
    // Claude writes blank texts, and refuses to read them.
    let is_taken_back = |block: &&Value| {
        block.is_object() && block.get("text").and_then(Value::as_str).is_none_or(|text| !text.trim().is_empty())
    };
    let count = |place| wire::tokens(answer, &[place]);
    Ok(Answer {
        text: Vec::from_iter(of("text").filter_map(|block| block["text"].as_str())).join("\n"),
        calls: of("tool_use").map(|call| wire::tool_call(&call["id"], &call["name"], &call["input"])).collect(),
        verbatim: blocks.iter().filter(is_taken_back).cloned().collect(),
        stop: answer["stop_reason"].as_str().map(str::to_owned),
        room: None,
        usage: Usage {
            input_tokens: count("/usage/input_tokens"),
            output_tokens: count("/usage/output_tokens"),
            cache_read_tokens: count("/usage/cache_read_input_tokens"),
            cache_write_tokens: count("/usage/cache_creation_input_tokens"),
            ..Usage::default()
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_of_claude_is_asked_to_think_in_the_form_that_it_takes() {
        for (id, level, form, effort) in [
            ("claude-3-7-sonnet-20250219", Thinking::High, Some("enabled"), None),
            ("claude-opus-4-20250514", Thinking::High, Some("enabled"), None),
            ("claude-haiku-4-5-20251001", Thinking::Low, Some("enabled"), None),
            ("MiniMax-M2", Thinking::Medium, Some("enabled"), None),
            ("claude-sonnet-4-6", Thinking::Xhigh, Some("adaptive"), Some("high")),
            ("anthropic/claude-opus-4.7", Thinking::Xhigh, Some("adaptive"), Some("xhigh")),
            ("us.anthropic.claude-sonnet-5-v1:0", Thinking::Max, Some("adaptive"), Some("max")),
            ("claude-mythos-preview", Thinking::Minimal, Some("adaptive"), Some("low")),
            ("claude-opus-4-7", Thinking::Off, None, None),
            ("claude-sonnet-5", Thinking::Off, Some("disabled"), None),
            ("claude-fable-5", Thinking::Off, None, None),
        ] {
            let (thinking, asked) = reasoning(id, level);
            assert_eq!((thinking["type"].as_str(), asked), (form, effort), "{id}");
        }
    }
}
