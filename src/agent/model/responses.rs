//! OpenAI's Responses. Nothing is stored there, so each call carries the whole conversation.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Answer, Request, reported_usage, wire};
use crate::config::Model;
use crate::event::JobError;
use crate::event::action::{Thinking, without_nulls};
use crate::lang::value::items;
use crate::pattern;
use crate::store::{Message, Role};

/// What stands for a call among a reply's items.
const CALL: &str = "call";

pub async fn call(request: &Request<'_>) -> Result<Answer, JobError> {
    wire::post(request, body(request), read).await
}

fn body(&Request { model, prompt, thinking, verbatim, .. }: &Request) -> Value {
    // Unless `strict` is off, every parameter becomes required.
    let tools = prompt.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters,
            "strict": false,
        })
    });
    let marked = prompt.cacheable_task(model).filter(|_| takes_cache_marks(model));
    let content = marked.map_or_else(
        || json!(prompt.user),
        |(fixed, rest)| {
            let fixed =
                json!({ "type": "input_text", "text": fixed, "prompt_cache_breakpoint": { "mode": "explicit" } });
            json!([fixed, { "type": "input_text", "text": rest }])
        },
    );
    let history = prompt.history.iter().flat_map(|message| input(message, None));
    let steps = prompt.steps.iter().zip(verbatim).flat_map(|(step, verbatim)| input(step, *verbatim));
    // Writing to the cache costs more, and the rest of a first prompt seldom comes again.
    let is_cached_to_mark = marked.is_some() && prompt.history.is_empty() && prompt.steps.is_empty();
    // It leads the prompts that start alike to the same cache.
    let start = || Sha256::new_with_prefix(&prompt.system).chain_update(&prompt.user[..prompt.fixed_length]).finalize();
    let format = prompt
        .form
        .map(|form| json!({ "type": "json_schema", "name": "output", "strict": true, "schema": form.schema() }));
    let effort = |level| if level == Thinking::Off { json!("none") } else { json!(level) };
    without_nulls(json!({
        "model": model.id,
        "store": false,
        "instructions": prompt.system,
        "tools": Some(Vec::from_iter(tools)).filter(|tools| !tools.is_empty()),
        "input": Vec::from_iter(history.chain([json!({ "role": "user", "content": content })]).chain(steps)),
        "reasoning": thinking.map(|level| json!({ "effort": effort(level) })),
        "text": format.map(|format| json!({ "format": format })),
        "max_output_tokens": model.max_tokens.map(|_| model.reply_tokens()),
        "prompt_cache_key": (model.provider.id == "openai").then(|| hex::encode(&start()[..16])),
        "prompt_cache_options": is_cached_to_mark.then(|| json!({ "mode": "explicit" })),
    }))
    .into()
}

/// GPT-5.6 and later do, on OpenAI's own server.
fn takes_cache_marks(model: &Model) -> bool {
    pattern!(r"^https?://api\.openai\.com/").is_match(&model.provider.base_url)
        && pattern!(r"^gpt-(5\.([6-9]|[0-9]{2})|[6-9])").is_match(&model.id)
}

/// `items` are the reply's own as they came, in which a call is only its place.
fn input(message: &Message, items: Option<&Value>) -> Vec<Value> {
    if message.role == Role::Tool {
        return vec![json!({ "type": "function_call_output", "call_id": message.answers, "output": message.text })];
    }
    let mut calls = message.calls.iter().map(|call| {
        let arguments = call.arguments().to_string();
        json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
    });
    let mut input: Vec<Value> = match items.and_then(Value::as_array) {
        Some(items) => {
            items.iter().filter_map(|it| if *it == CALL { calls.next() } else { Some(it.clone()) }).collect()
        }
        None if message.text.is_empty() => Vec::new(),
        None => vec![json!({ "role": message.role, "content": message.text })],
    };
    input.extend(calls);
    input
}

fn text_of(message: &Value) -> String {
    Vec::from_iter(items(&message["content"]).filter_map(|part| part["text"].as_str())).join("\n")
}

/// An item of an answer, as it goes back within the turn.
fn kept(item: &Value) -> Option<Value> {
    Some(match item["type"].as_str()? {
        "reasoning" => {
            let sealed = item["encrypted_content"].as_str().filter(|sealed| !sealed.is_empty())?;
            json!({ "type": "reasoning", "encrypted_content": sealed, "summary": [] })
        }
        "message" => {
            let text = Some(text_of(item)).filter(|text| !text.is_empty())?;
            without_nulls(json!({ "role": "assistant", "content": text, "phase": item["phase"] })).into()
        }
        "function_call" => CALL.into(),
        _ => return None,
    })
}

fn read(answer: &Value) -> Result<Answer, JobError> {
    answer["output"].as_array().ok_or_else(wire::no_reply)?;
    let of = |kind: &'static str| items(&answer["output"]).filter(move |item| item["type"] == kind);
    let parts = || of("message").flat_map(|message| items(&message["content"]));
    // Commentary tells of work under way, and is no part of an answer that follows it.
    let has_answer = of("message").any(|message| message["phase"] != "commentary");
    let said = of("message").filter(|message| !has_answer || message["phase"] != "commentary").map(text_of);
    let refusal = parts().any(|part| part["type"] == "refusal").then_some("refusal");
    let stop = refusal.or(answer["incomplete_details"]["reason"].as_str()).or(answer["status"].as_str());
    let count = |place| wire::tokens(answer, &[place]);
    Ok(Answer {
        text: Vec::from_iter(said.filter(|text| !text.is_empty())).join("\n"),
        calls: of("function_call").map(|it| wire::tool_call(&it["call_id"], &it["name"], &it["arguments"])).collect(),
        verbatim: items(&answer["output"]).filter_map(kept).collect(),
        stop: stop.map(str::to_owned),
        room: None,
        usage: reported_usage(
            count("/usage/input_tokens"),
            count("/usage/output_tokens"),
            count("/usage/input_tokens_details/cached_tokens"),
            count("/usage/input_tokens_details/cache_write_tokens"),
        ),
    })
}
