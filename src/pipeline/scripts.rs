//! Calls transforms, handlers and plugins with an event.

use std::time::Duration;

use serde_json::{Value, json};

use super::hook_view;
use crate::config::Snapshot;
use crate::event::action::{ScriptCall, ScriptRef};
use crate::event::call::CallResult;
use crate::event::{Event, Payload, Request, RuleId, names};
use crate::js::{HandlerEvent, Reply, ScriptError, TransformInput};
use crate::lang::value::{entries, text};
use crate::rule::compile::owner;

const TOOL_GATE_TIMEOUT: Duration = Duration::from_secs(15);

/// What a script did besides answering. All but the notes are gathered in a dry run only.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct ScriptLog {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub console: Vec<String>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl ScriptLog {
    fn keep(&mut self, snapshot: &Snapshot, outcome: Result<Reply, ScriptError>) -> Result<Reply, String> {
        let (refused, console) = match &outcome {
            Ok(reply) => (&reply.refused, &reply.console),
            Err(error) => (&error.refused, &error.console),
        };
        self.refused.extend(refused.iter().map(|line| snapshot.scrub(line)));
        self.console.extend(console.iter().map(|line| snapshot.scrub(line)));
        self.notes.extend(outcome.iter().flat_map(|reply| reply.notes.clone()));
        outcome.map_err(|error| snapshot.scrub(&error.to_string()))
    }
}

fn cause(snapshot: &Snapshot, rule: &RuleId, event: &Event) -> String {
    let key = snapshot.rules.rule(rule).map_or(rule, |rule| &rule.key);
    let mut lineage = event.lineage_through(key);
    if names::holds_output(&event.name) {
        lineage.provenance.absorb_output_of(rule);
    }
    snapshot.cause(lineage)
}

/// Whether the handler is one of those that pass an event's context from one to the next.
pub fn shares_context(rule: &str, call: &ScriptCall) -> bool {
    match call {
        ScriptCall::Handler(_) => owner(rule).is_some(),
        ScriptCall::Plugin { is_internal, .. } => *is_internal,
    }
}

fn label(rule: &RuleId) -> RuleId {
    owner(rule).unwrap_or_else(|| rule.clone())
}

pub async fn transform(
    snapshot: &Snapshot,
    rule: &RuleId,
    script: &ScriptRef,
    event: &Event,
    payload: &[u8],
    script_log: &mut ScriptLog,
) -> CallResult {
    let payload_json = String::from_utf8_lossy(payload).into_owned();
    let mut input =
        TransformInput { payload_json, url: "/".into(), cause: cause(snapshot, rule, event), ..Default::default() };
    if let Some(request) = &event.request {
        // A stored event has lost its bytes, but not what it said.
        let pairs =
            |fields| Vec::from_iter(entries(fields).map(|(name, value)| (name.clone(), text(value).into_owned())));
        let stored_query =
            || form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(&request.query)).finish();
        let (query, headers, body) = match &request.raw {
            Some(raw) => (raw.query.clone(), raw.headers.clone(), &*raw.body),
            None => (stored_query(), pairs(&request.headers), event.payload.json()),
        };
        input.url =
            format!("/{}/{}{}{query}", snapshot.routes.base, request.path, if query.is_empty() { "" } else { "?" });
        input.path = request.path.clone();
        input.headers = headers;
        input.raw_body = String::from_utf8_lossy(body).into_owned();
    }
    let module = snapshot.scripts.get(&script.module, &label(rule));
    let outcome = module.transform(script.export.as_deref(), input, snapshot.scripts.transform_timeout).await;
    let returned = script_log.keep(snapshot, outcome)?.value;
    if returned.as_ref().is_some_and(|returned| returned["kind"].is_null() && returned["action"].is_string()) {
        let note = format!("the transform of `{rule}` returned `action`, which is not read: the key is `kind`");
        script_log.notes.push(note);
    }
    Ok(returned)
}

/// Gives `{ value, isLost, messages, context }`.
pub async fn handle(
    snapshot: &Snapshot,
    rule: &RuleId,
    call: &ScriptCall,
    event: &Event,
    payload: &Payload,
    steps: Option<&Value>,
    script_log: &mut ScriptLog,
) -> Result<Value, String> {
    let (kind, action) = event.name.split_once(':').unwrap_or((&event.name, event.path().unwrap_or_default()));
    let (session_key, timestamp_ms) = (event.session_key.clone().unwrap_or_default(), event.time.as_millisecond());
    let has_config = names::WITH_CONFIG.contains(&event.name.as_str());
    let cause = cause(snapshot, rule, event);
    let outcome = match call {
        ScriptCall::Handler(script) => {
            let is_hook = shares_context(rule, call) && event.request.is_none();
            let mut context = if is_hook { hook_view::payload(event, payload.tree()).into() } else { payload.clone() };
            if has_config && let Value::Object(mut fields) = Value::clone(context.tree()) {
                fields.insert("cfg".into(), snapshot.config.clone());
                context = Value::from(fields).into();
            }
            let shown = |http: &Request| json!({ "path": http.path, "headers": http.headers, "query": http.query });
            let mut request = event.request.as_ref().map(shown);
            steps.into_iter().for_each(|steps| request.get_or_insert_default()["steps"] = steps.clone());
            let given = HandlerEvent {
                kind: kind.into(),
                action: action.into(),
                session_key,
                timestamp_ms,
                context,
                request,
                shares_context: is_hook || event.name == names::AGENT_BOOTSTRAP,
                cause,
            };
            let module = snapshot.scripts.get(&script.module, &label(rule));
            module.handle(script.export.as_deref(), given, snapshot.scripts.handler_timeout).await
        }
        ScriptCall::Plugin { id, index, timeout_ms, .. } => {
            let plugin = snapshot.plugins.iter().find(|plugin| plugin.id == *id && plugin.is_enabled);
            let plugin = plugin.ok_or("the plugin is gone")?;
            // A stored job may be older than the plugin's code.
            let hears = |heard: &String| names::covers(heard, &event.name) || heard == "before_agent_start";
            let hook = plugin.registered().and_then(|known| known.hooks.get(*index));
            hook.filter(|hook| hook.events.iter().any(hears)).ok_or("the plugin no longer has this hook")?;
            let payload = payload.tree();
            let request = json!({
                "verb": "hook", "index": index, "payload": hook_view::payload(event, payload),
                "context": hook_view::context(snapshot, event, payload),
                "event": { "type": kind, "action": action, "sessionKey": session_key, "timestamp": timestamp_ms },
                "hasConfig": has_config,
            });
            let default = if event.name == names::BEFORE_TOOL_CALL {
                TOOL_GATE_TIMEOUT
            } else {
                snapshot.scripts.handler_timeout
            };
            plugin.invoke(snapshot, request, cause, timeout_ms.map_or(default, Duration::from_millis)).await
        }
    };
    let reply = script_log.keep(snapshot, outcome)?;
    Ok(json!({ "value": reply.value, "isLost": reply.is_lost, "messages": reply.messages, "context": reply.context }))
}
