//! Claude Code's hooks as our events, and our decisions in its format.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agent::external::{self, ExternalDecision};
use crate::config::Snapshot;
use crate::effect::Services;
use crate::event::{Event, Lineage, Provenance, names};
use crate::lang::value::text;
use crate::store::{self, Store};

pub const PRE_TOOL_USE: &str = "PreToolUse";
pub const EVENTS: [&str; 8] = [
    PRE_TOOL_USE,
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
    "SessionStart",
    "SessionEnd",
    "Stop",
    "PreCompact",
];
const HOST: &str = "claude-code";
/// What its tools call the parameter that ours call `path`.
const PATH_NAMES: [&str; 2] = ["file_path", "notebook_path"];

/// One hook call from Claude Code.
pub struct Hook<'a> {
    pub snapshot: &'a Snapshot,
    pub store: &'a Store,
    pub services: &'a Services,
    pub input: &'a Value,
}

fn permission(decision: &str, reason: &str) -> Value {
    output(json!({ "hookEventName": PRE_TOOL_USE, "permissionDecision": decision, "permissionDecisionReason": reason }))
}

fn output(fields: Value) -> Value {
    json!({ "hookSpecificOutput": fields })
}

pub fn denial(reason: &str) -> Value {
    permission("deny", reason)
}

impl Hook<'_> {
    /// `None` is no opinion. `allow` is never answered, because it would skip the user's own prompt.
    pub async fn answer(&self) -> store::Result<Option<Value>> {
        let input = self.input;
        let (name, payload) = match input["hook_event_name"].as_str().unwrap_or_default() {
            PRE_TOOL_USE => return self.before_tool().await,
            "PostToolUse" => return self.after_tool().await,
            "UserPromptSubmit" => return self.prompt().await,
            "PostToolUseFailure" => {
                let call =
                    json!({ "params": self.params(), "error": input["error"], "durationMs": input["duration_ms"] });
                ("after_tool_call", self.tool_call(call))
            }
            "SessionStart" => ("session_start", json!({ "sessionId": input["session_id"], "reason": input["source"] })),
            "SessionEnd" => ("session_end", json!({ "sessionId": input["session_id"], "reason": input["reason"] })),
            "Stop" => {
                let said = json!({ "role": "assistant", "content": input["last_assistant_message"] });
                ("agent_end", json!({ "messages": [said], "success": true }))
            }
            "PreCompact" => ("before_compaction", json!({ "trigger": input["trigger"] })),
            _ => return Ok(None),
        };
        self.judge(name, payload).await.map(|_| None)
    }

    async fn judge(&self, name: &str, mut payload: Value) -> store::Result<ExternalDecision> {
        (payload["host"], payload["cwd"]) = (HOST.into(), self.input["cwd"].clone());
        let session_key = Some(format!("{HOST}:{}", text(&self.input["session_id"])));
        // It does not say what is in its session, and its user is there to watch.
        let event = Event {
            session_key,
            ..Event::new(name, Timestamp::now(), payload.into(), Lineage::new(Provenance::OWNER))
        };
        external::decide(self.snapshot, self.store, self.services, event).await
    }

    fn tool_call(&self, mut fields: Value) -> Value {
        fields["toolName"] = match self.input["tool_name"].as_str().unwrap_or_default() {
            "Bash" | "PowerShell" => "exec",
            "Read" | "Grep" => "read",
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => "write",
            "WebFetch" => "web_fetch",
            "WebSearch" => "web_search",
            other => other,
        }
        .into();
        (fields["hostTool"], fields["toolCallId"]) =
            (self.input["tool_name"].clone(), self.input["tool_use_id"].clone());
        fields
    }

    fn own_path_name(&self) -> Option<&'static str> {
        let given = &self.input["tool_input"];
        PATH_NAMES.into_iter().find(|name| given.get(name).is_some() && given.get("path").is_none())
    }

    fn params(&self) -> Value {
        let mut params = self.input["tool_input"].clone();
        self.own_path_name().into_iter().for_each(|name| params["path"] = params[name].clone());
        params
    }

    async fn before_tool(&self) -> store::Result<Option<Value>> {
        let given = self.params();
        let decision = self.judge(names::BEFORE_TOOL_CALL, self.tool_call(json!({ "params": given }))).await?.summary;
        let mut params = decision.payload["params"].clone();
        let is_changed = params != given;
        // A changed input is only taken together with a decision.
        let mut answer = match (&decision.reason, is_changed) {
            (Some(reason), _) if !decision.ask => return Ok(Some(denial(reason))),
            (Some(question), _) => permission("ask", question),
            (None, true) => permission("ask", &format!("changed by `{}`", Vec::from_iter(decision.rules).join("`, `"))),
            (None, false) => return Ok(None),
        };
        if let Some((name, fields)) = self.own_path_name().zip(params.as_object_mut()) {
            let path = fields.shift_remove("path").filter(|path| *path != given["path"]);
            fields.extend(path.map(|path| (name.to_owned(), path)));
        }
        if is_changed {
            answer["hookSpecificOutput"]["updatedInput"] = params;
        }
        Ok(Some(answer))
    }

    /// Each text in the tool's response is one part of the message, so that a redacted one can be put back.
    async fn after_tool(&self) -> store::Result<Option<Value>> {
        let mut response = self.input["tool_response"].clone();
        let content = |response: &mut Value| {
            Value::from_iter(texts(response).into_iter().map(|part| json!({ "type": "text", "text": part })))
        };
        let message = json!({ "role": "toolResult", "content": content(&mut response), "isError": false });
        let decision =
            self.judge(names::TOOL_RESULT_PERSIST, self.tool_call(json!({ "message": message }))).await?.summary;
        let kept = &decision.payload["message"];
        let mut parts: Vec<String> = match (decision.reason, kept.get("content").unwrap_or(kept)) {
            (Some(reason), _) => vec![format!("The result was withheld: {reason}")],
            (None, Value::Array(parts)) => {
                parts.iter().map(|part| text(part.get("text").unwrap_or(part)).into_owned()).collect()
            }
            (None, whole) => vec![text(whole).into_owned()],
        };
        let slots = texts(&mut response);
        if parts.len() != slots.len() {
            // The longest text is the output proper.
            let (whole, main) = (parts.join("\n"), (0..slots.len()).max_by_key(|position| slots[*position].len()));
            parts = (0..slots.len())
                .map(|position| if Some(position) == main { whole.clone() } else { String::new() })
                .collect();
        }
        slots.into_iter().zip(parts).for_each(|(slot, part)| *slot = part);
        let after = json!({
            "params": self.params(),
            "result": { "content": content(&mut response) },
            "durationMs": self.input["duration_ms"],
        });
        self.judge("after_tool_call", self.tool_call(after)).await?;
        let is_changed = response != self.input["tool_response"];
        Ok(is_changed.then(|| output(json!({ "hookEventName": "PostToolUse", "updatedToolOutput": response }))))
    }

    async fn prompt(&self) -> store::Result<Option<Value>> {
        let prompt = &self.input["prompt"];
        self.judge("message_received", json!({ "from": HOST, "content": prompt, "channelId": HOST })).await?;
        let ExternalDecision { summary: decision, inject } =
            self.judge(names::BEFORE_PROMPT_BUILD, json!({ "prompt": prompt, "messages": [] })).await?;
        if let Some(reason) = decision.reason {
            return Ok(Some(json!({ "decision": "block", "reason": reason })));
        }
        let set = ["prependSystemContext", "appendSystemContext", "prependContext", "appendContext"]
            .into_iter()
            .filter_map(|field| decision.payload[field].as_str());
        let context = set.chain(inject.iter().map(String::as_str)).collect::<Vec<_>>().join("\n\n");
        let fields = json!({ "hookEventName": "UserPromptSubmit", "additionalContext": context });
        Ok((!context.is_empty()).then(|| output(fields)))
    }
}

/// Without the tags that give a response its shape.
fn texts(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts).collect(),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(name, _)| *name != "type").flat_map(|(_, field)| texts(field)).collect()
        }
        _ => Vec::new(),
    }
}
