//! What the real services refuse, by their docs and SDKs. The mock checks every call here before it answers.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Answer, Call};

type Checked = Result<(), String>;

pub fn refusal(call: &Call) -> Option<Answer> {
    let (path, body) = (call.target.split('?').next().unwrap(), &call.json);
    let checked = match path {
        _ if body["messaging_product"] == "whatsapp" => at_most(&body["text"]["body"], 4096),
        _ if body["allowed_mentions"].is_object() => discord(body),
        _ if path.ends_with("/sendMessage") => at_most(&body["text"], 4096),
        _ if path.ends_with("/v1/messages") => anthropic(call),
        _ if path.ends_with("/v1/responses") => responses(body),
        _ if path.ends_with("/chat/completions") => completions(body),
        _ if path.ends_with("/api/chat") => ollama(body),
        _ => Ok(()),
    };
    checked.err().map(|why| Answer::error(400, &why))
}

/// What Claude signs a thought with, after so many messages.
pub fn signature(body: &Value, messages: usize) -> String {
    fn plain(value: &Value) -> Value {
        match value {
            Value::Array(blocks) if blocks.len() == 1 && blocks[0]["type"] == "text" => blocks[0]["text"].clone(),
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => fields
                .iter()
                .filter(|(key, _)| *key != "cache_control")
                .map(|(key, it)| (key.clone(), plain(it)))
                .collect(),
            other => other.clone(),
        }
    }
    let before = json!([body["system"], body["tools"], list(&body["messages"])[..messages]]);
    hex::encode(Sha256::digest(plain(&before).to_string()))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err(why.into()) }
}

fn only(map: &Value, known: &str) -> Checked {
    let unknown = map.as_object().into_iter().flatten().find(|(key, _)| !known.split(' ').any(|it| it == *key));
    unknown.map_or(Ok(()), |(key, _)| Err(format!("property '{key}' is unsupported")))
}

fn at_most(text: &Value, units: usize) -> Checked {
    let text = text.as_str().unwrap_or_default();
    require(!text.trim().is_empty() && text.encode_utf16().count() <= units, "the text is empty or too long")
}

fn discord(body: &Value) -> Checked {
    at_most(&body["content"], 2000)?;
    let mentions = &body["allowed_mentions"];
    let mut ids = list(&mentions["users"]).iter().chain(list(&mentions["roles"]));
    let is_valid = ids.all(|id| id.as_str().unwrap().bytes().all(|it| it.is_ascii_digit()));
    require(is_valid && body["nonce"].as_str().unwrap_or_default().len() <= 25, "Invalid Form Body")
}

fn anthropic(call: &Call) -> Checked {
    let (body, messages) = (&call.json, list(&call.json["messages"]));
    only(body, "model stream system tools messages thinking output_config max_tokens")?;
    require(!call.header("anthropic-version").is_empty(), "anthropic-version: header is required")?;
    require(body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64(), "`max_tokens` is too low")?;
    require(call.body.matches(r#""cache_control":"#).count() <= 4, "A maximum of 4 blocks with cache_control")?;
    let is_forced = call.model() == "claude-opus-5-5" && body["thinking"]["type"] == "disabled";
    require(!is_forced, r#""thinking.type.disabled" is not supported for this model."#)?;
    for (position, message) in messages.iter().enumerate() {
        require(message["content"] != "" && message["content"] != json!([]), "content must be non-empty")?;
        for block in list(&message["content"]) {
            let is_answer = |result: &Value| result["tool_use_id"] == block["id"];
            let is_answered =
                messages.get(position + 1).is_some_and(|next| list(&next["content"]).iter().any(is_answer));
            match block["type"].as_str().unwrap() {
                "text" => require(!block["text"].as_str().unwrap().trim().is_empty(), "text blocks must be non-empty"),
                "tool_use" => require(is_answered && block["input"].is_object(), "`tool_use` without `tool_result`"),
                "thinking" => require(
                    block["signature"] == signature(body, position),
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                ),
                _ => Ok(()),
            }?;
        }
    }
    Ok(())
}

fn responses(body: &Value) -> Checked {
    let known = "model store instructions input tools reasoning text max_output_tokens";
    only(body, &format!("{known} prompt_cache_key prompt_cache_options"))?;
    let input = list(&body["input"]);
    let is_answered =
        |call: &Value| input.iter().any(|it| it["type"] == "function_call_output" && it["call_id"] == call["call_id"]);
    require(input.iter().filter(|it| it["type"] == "function_call").all(is_answered), "No tool output found")?;
    let is_off = body["model"] == "gpt-6-astra" && body["reasoning"]["effort"] == "none";
    require(!is_off, "Unsupported value: 'reasoning.effort' does not support 'none' with this model.")
}

fn completions(body: &Value) -> Checked {
    let (model, messages) = (body["model"].as_str().unwrap_or_default(), list(&body["messages"]));
    only(body, "model stream messages tools max_tokens max_completion_tokens reasoning_effort response_format")?;
    let has_tools = body["tools"].is_array();
    require(!(model.starts_with("gpt-6") && has_tools), "Function tools with reasoning_effort are not supported")?;
    require(!(model.starts_with("gpt-") && body["max_tokens"].is_u64()), "Use 'max_completion_tokens' instead.")?;
    for (position, message) in messages.iter().enumerate() {
        if !model.starts_with("deepseek") {
            only(message, "role content tool_calls tool_call_id reasoning_details")?;
        } else if has_tools && message["role"] == "assistant" {
            let why = "The `reasoning_content` in the thinking mode must be passed back to the API.";
            require(message["reasoning_content"].is_string(), why)?;
        }
        for call in list(&message["tool_calls"]) {
            let arguments = serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default());
            require(arguments.is_ok_and(|it| it.is_object()), "arguments must be a JSON object")?;
            let mut results = messages[position + 1..].iter().take_while(|it| it["role"] == "tool");
            require(
                results.any(|it| it["tool_call_id"] == call["id"]),
                "'tool_calls' must be followed by tool messages",
            )?;
        }
    }
    Ok(())
}

fn ollama(body: &Value) -> Checked {
    let mut calls = list(&body["messages"]).iter().flat_map(|it| list(&it["tool_calls"]));
    require(calls.all(|call| call["function"]["arguments"].is_object()), "cannot unmarshal string into arguments")?;
    let window = body["options"]["num_ctx"].as_u64().unwrap_or(4096) as usize;
    require(body["messages"].to_string().len() / 4 <= window, "the input length exceeds the context length")
}
