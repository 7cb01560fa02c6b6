//! Claude Code's hooks as our events, and our decisions in its format.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::response;
use crate::agent::external::{self, ExternalDecision};
use crate::config::Snapshot;
use crate::effect::Services;
use crate::event::decision::Summary;
use crate::event::{Event, Lineage, Provenance, names};
use crate::lang::value::text;
use crate::store::{self, Store};

pub const PRE_TOOL_USE: &str = "PreToolUse";
const POST_TOOL_USE: &str = "PostToolUse";
pub const USER_PROMPT_SUBMIT: &str = "UserPromptSubmit";
pub const EVENTS: [&str; 8] = [
    PRE_TOOL_USE,
    POST_TOOL_USE,
    "PostToolUseFailure",
    USER_PROMPT_SUBMIT,
    "SessionStart",
    "SessionEnd",
    "Stop",
    "PreCompact",
];
const HOST: &str = "claude-code";
/// What its tools call the parameter that ours call `path`.
const PATH_NAMES: [&str; 6] = ["file_path", "notebook_path", "filePath", "local_path", "scriptPath", "uri"];
/// Those that a hook call can become.
pub const OUR_EVENTS: [&str; 9] = [
    names::BEFORE_TOOL_CALL,
    names::TOOL_RESULT_PERSIST,
    names::BEFORE_PROMPT_BUILD,
    "after_tool_call",
    "message_received",
    "session_start",
    "session_end",
    "agent_end",
    "before_compaction",
];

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

fn new_response(response: Value) -> Value {
    output(json!({ "hookEventName": POST_TOOL_USE, "updatedToolOutput": response }))
}

/// The answer that stops what this input is about, if it is a gate's.
pub fn denial(input: &Value, reason: &str) -> Option<Value> {
    match input["hook_event_name"].as_str() {
        Some(POST_TOOL_USE) => Some(new_response(response::withheld(input["tool_response"].clone(), reason))),
        Some(USER_PROMPT_SUBMIT) => Some(json!({ "decision": "block", "reason": reason })),
        Some(PRE_TOOL_USE) | None => Some(permission("deny", reason)),
        Some(_) => None,
    }
}

impl Hook<'_> {
    /// `None` is no opinion. `allow` is never answered, because it would skip the user's own prompt.
    pub async fn answer(&self) -> store::Result<Option<Value>> {
        let input = self.input;
        let (name, payload) = match input["hook_event_name"].as_str().unwrap_or_default() {
            PRE_TOOL_USE => return self.before_tool().await,
            POST_TOOL_USE => return self.after_tool().await,
            USER_PROMPT_SUBMIT => return self.prompt().await,
            "PostToolUseFailure" => return self.after_failure().await,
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
            "Bash" | "PowerShell" | "Monitor" => "exec",
            "Read" | "Grep" | "Glob" | "LSP" | "ReadMcpResourceTool" | "ReadMcpResourceDirTool" => "read",
            // These upload a file, or run it, if they are given one.
            "Artifact" | "Projects" | "Workflow" if self.own_path_name().is_some() => "read",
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
        PATH_NAMES
            .into_iter()
            .find(|name| given.get(name).is_some() && (given.get("path").is_none() || *name == "local_path"))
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

        let mut answer = match (&decision.reason, is_changed) {
            (Some(reason), _) if !decision.ask => return Ok(denial(self.input, reason)),
            (Some(question), _) => permission("ask", question),
            (None, true) => output(json!({ "hookEventName": PRE_TOOL_USE })),
            (None, false) => return Ok(None),
        };
        if let Some((name, fields)) = self.own_path_name().zip(params.as_object_mut()) {
            let path = fields.shift_remove("path").filter(|path| *path != given["path"]);
            fields.extend(path.map(|path| (name.to_owned(), path)));
            fields.extend(self.input["tool_input"].get("path").map(|own| ("path".to_owned(), own.clone())));
        }
        if is_changed {
            answer["hookSpecificOutput"]["updatedInput"] = params;
        }
        Ok(Some(answer))
    }

    /// Each text in the tool's response is one part of the message, so that a redacted one can be put back.
    async fn after_tool(&self) -> store::Result<Option<Value>> {
        let mut response = self.input["tool_response"].clone();
        let decision = self.persist(response::content(&mut response), false).await?;
        let kept = &decision.payload["message"];
        response = match (decision.reason, kept.get("content").unwrap_or(kept)) {
            (Some(reason), _) => response::withheld(response, &reason),
            (None, _) if !decision.changed => response,
            (None, Value::Array(parts)) => response::with_texts(
                response,
                parts.iter().map(|part| text(part.get("text").unwrap_or(part)).into_owned()).collect(),
            ),
            (None, whole) => response::with_texts(response, vec![text(whole).into_owned()]),
        };
        let after = json!({
            "params": self.params(),
            "result": { "content": response::content(&mut response) },
            "durationMs": self.input["duration_ms"],
        });
        self.judge("after_tool_call", self.tool_call(after)).await?;
        let is_changed = response != self.input["tool_response"];
        Ok(is_changed.then(|| new_response(response)))
    }

    async fn persist(&self, content: Value, is_error: bool) -> store::Result<Summary> {
        let message = json!({ "role": "toolResult", "content": content, "isError": is_error });
        Ok(self.judge(names::TOOL_RESULT_PERSIST, self.tool_call(json!({ "message": message }))).await?.summary)
    }

    /// Claude Code takes no new text for a failure, so all that a rule's objection can do is to tell the user.
    async fn after_failure(&self) -> store::Result<Option<Value>> {
        let decision = self.persist(json!([{ "type": "text", "text": self.input["error"] }]), true).await?;
        let error = if decision.allow {
            decision.payload["message"]["content"][0]["text"].clone()
        } else {
            "[withheld]".into()
        };
        let call = json!({ "params": self.params(), "error": error, "durationMs": self.input["duration_ms"] });
        self.judge("after_tool_call", self.tool_call(call)).await?;
        let rules = Vec::from_iter(decision.rules).join("`, `");
        let warning = format!(
            "openclaw: `{rules}` would have changed this output, but a failed call's output reaches the model as it is"
        );
        Ok((decision.changed || !decision.allow).then(|| json!({ "systemMessage": warning })))
    }

    async fn prompt(&self) -> store::Result<Option<Value>> {
        let prompt = &self.input["prompt"];
        self.judge("message_received", json!({ "from": HOST, "content": prompt, "channelId": HOST })).await?;
        let ExternalDecision { summary: decision, inject } =
            self.judge(names::BEFORE_PROMPT_BUILD, json!({ "prompt": prompt, "messages": [] })).await?;
        if let Some(reason) = decision.reason {
            return Ok(denial(self.input, &reason));
        }
        let set = ["prependSystemContext", "appendSystemContext", "prependContext", "appendContext"]
            .into_iter()
            .filter_map(|field| decision.payload[field].as_str());
        let context = set.chain(inject.iter().map(String::as_str)).collect::<Vec<_>>().join("\n\n");
        let fields = json!({ "hookEventName": "UserPromptSubmit", "additionalContext": context });
        Ok((!context.is_empty()).then(|| output(fields)))
    }
}
