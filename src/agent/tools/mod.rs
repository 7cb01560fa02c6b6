//! Which tools a turn gets, and the gates around each call.

mod built_in;
mod files;
pub mod lobster;
mod sandbox;

use std::time::Instant;

use serde_json::{Value, json};

use super::events::Events;
use super::privacy::Access;
use super::prompt::Tool;
use crate::config::{Agent, BUILT_IN_TOOLS, Model, Plugin, Snapshot, ToolName};
use crate::event::action::{AgentRun, Destination, session_name};
use crate::event::{EventId, JobError, Text, names};
use crate::lang::value::{self, truncate};
use crate::pipeline::hook_view;
use crate::store::{Message, ToolCall, UNSAFE_TO_REPEAT};

const MAX_RESULT: usize = 50_000;

/// The tools of one turn.
pub struct Toolbox<'a> {
    events: &'a Events<'a>,
    agent: &'a Agent,
    destination: Option<&'a Destination>,
    is_sandboxed: bool,
    access: Access,
    /// The size of a page of `read`.
    page_bytes: usize,
    /// Each with its plugin and its place there, unless it is built in.
    tools: GivenTools<'a>,
}

type GivenTools<'a> = Vec<(Tool, Option<(&'a Plugin, usize)>)>;

/// The names of the tools that such a turn gets.
pub fn granted_tools(
    snapshot: &Snapshot,
    agent_id: &str,
    agent: &Agent,
    of_rule: Option<&[String]>,
    is_untrusted: bool,
) -> Vec<String> {
    Toolbox::granted(snapshot, agent_id, agent, of_rule, is_untrusted).into_iter().map(|(tool, _)| tool.name).collect()
}

impl<'a> Toolbox<'a> {
    pub fn new(
        events: &'a Events<'a>,
        agent: &'a Agent,
        of_rule: Option<&[String]>,
        destination: Option<&'a Destination>,
        access: Access,
        model: &Model,
    ) -> Self {
        let tools = Self::given(events, agent, of_rule);
        let main = session_name(events.agent_id.as_deref().unwrap_or_default(), "main");
        let is_sandboxed = agent.tools.is_sandboxed(events.session_key == Some(main));
        let access = Self::narrow(access, events, &tools);
        // A byte for each token is about a third of the window.
        let page_bytes = files::MAX_PAGE_BYTES.min(model.context_window as usize);
        Self { events, agent, destination, is_sandboxed, access, page_bytes, tools }
    }

    fn given(events: &Events<'a>, agent: &Agent, of_rule: Option<&[String]>) -> GivenTools<'a> {
        Self::granted(
            events.ctx.snapshot,
            events.agent_id.as_deref().unwrap_or_default(),
            agent,
            of_rule,
            events.is_untrusted(),
        )
    }

    fn granted(
        snapshot: &'a Snapshot,
        agent_id: &str,
        agent: &Agent,
        of_rule: Option<&[String]>,
        is_untrusted: bool,
    ) -> GivenTools<'a> {
        let policy = &agent.tools;
        let is_given = |tool: ToolName| {
            !policy.denies(tool)
                && match of_rule {
                    Some(named) => tool.is_in(named),
                    // It runs only the operator's own workflow files there.
                    None if is_untrusted && tool.name == lobster::NAME && policy.names_outright(tool.name) => {
                        policy.allows_for_owner(tool)
                    }
                    None if is_untrusted => agent_id != snapshot.agents.default && policy.is_agents_own(tool),
                    None => policy.allows_for_owner(tool),
                }
        };
        let built_in = BUILT_IN_TOOLS.into_iter().filter(|name| {
            is_given(ToolName { name, plugin: None, is_opt_in: ["exec", lobster::NAME].contains(name) })
        });
        let mut tools: Vec<_> = built_in.map(|name| (built_in::describe(name), None)).collect();
        for (plugin, registered) in snapshot.plugins.iter().filter_map(|plugin| Some((plugin, plugin.registered()?))) {
            for (index, tool) in registered.tools.iter().enumerate() {
                let is_taken = BUILT_IN_TOOLS.contains(&tool.name.as_str())
                    || tools.iter().any(|(known, _)| known.name == tool.name);
                let name = ToolName { name: &tool.name, plugin: Some(&plugin.id), is_opt_in: tool.optional };
                if !is_taken && is_given(name) {
                    let schema = Some(tool.parameters.clone()).filter(Value::is_object);
                    let parameters = schema.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
                    let tool = Tool { name: tool.name.clone(), description: tool.description.clone(), parameters };
                    tools.push((tool, Some((plugin, index))));
                }
            }
        }
        tools
    }

    /// With any tool but `read` and `write`, outside text could have the model carry off what it was given.
    fn narrow(access: Access, events: &Events, tools: &GivenTools) -> Access {
        let reaches_out = tools.iter().any(|(tool, _)| !["read", "write"].contains(&tool.name.as_str()));
        if events.is_untrusted() && reaches_out { Access::Nothing } else { access }
    }

    /// What [`Self::access`] will be for this run.
    pub async fn access_of_run(events: &Events<'a>, agent: &Agent, run: &AgentRun) -> Result<Access, JobError> {
        let access = Access::of_turn(events, run.destination.as_ref()).await?;
        Ok(Self::narrow(access, events, &Self::given(events, agent, run.tools.as_deref())))
    }

    /// The private files that the turn may see, given its tools.
    pub fn access(&self) -> Access {
        self.access
    }

    /// Keeps only the tools that each of these lists allows.
    pub fn restrict(&mut self, lists: &[Vec<String>]) {
        self.tools.retain(|(tool, plugin)| {
            let name = ToolName { name: &tool.name, plugin: plugin.map(|(plugin, _)| &*plugin.id), is_opt_in: false };
            lists.iter().all(|list| name.is_in(list))
        });
    }

    pub fn offered(&self) -> Vec<Tool> {
        self.tools.iter().map(|(tool, _)| tool.clone()).collect()
    }

    /// Gives the text for the model, after `tool_result_persist`. A tool's failure is such a text, not a job's error.
    /// `shown` is the conversation as the model had it when it made the call.
    pub async fn call(&self, call: &ToolCall, shown: &[Message]) -> Result<String, JobError> {
        let Some((_, plugin)) = self.tools.iter().find(|(tool, _)| tool.name == call.name) else {
            return Ok(format!("Error: this turn has no tool `{}`.", truncate(&call.name, 64)));
        };
        let (params, refusal) = self.permit(call).await?;
        let began = Instant::now();
        let outcome = match refusal {
            Some(why) => {
                tracing::warn!("a call of `{}` was {}", call.name, why.replace(char::is_control, " "));
                Err(format!("the call was {why}"))
            }
            None => {
                if call.name != "read" {
                    self.events.ctx.checkpoint(json!({ UNSAFE_TO_REPEAT: call.name })).await?;
                }
                match plugin {
                    Some((plugin, index)) => self.run_plugin(plugin, *index, call, &params).await,
                    None => self.run_built_in(&call.name, &params, shown).await,
                }
            }
        };
        let (is_error, elapsed) = (outcome.is_err(), began.elapsed());
        let text = self.persisted(call, outcome.unwrap_or_else(|why| format!("Error: {why}")), is_error).await?;
        let after = || {
            json!({
                "toolName": call.name, "toolCallId": call.id, "params": params, "result": { "content": [{ "type": "text", "text": text }] },
                "error": is_error.then_some(&text), "durationMs": elapsed.as_millis() as u64,
            })
        };
        self.events.notify("after_tool_call", after).await?;
        Ok(text)
    }

    /// The parameters as the gates left them, and why the call may not run, if so.
    async fn permit(&self, call: &ToolCall) -> Result<(Value, Option<String>), JobError> {
        let events = self.events;
        let payload = || json!({ "toolName": call.name, "params": call.params, "toolCallId": call.id });
        let decision = events.decide(names::BEFORE_TOOL_CALL, payload).await?;
        let was_asked = decision.as_ref().is_some_and(|decision| !decision.asks.is_empty());
        let decision = events.settle(names::BEFORE_TOOL_CALL, decision).await?;
        let params = decision.as_ref().map_or(&call.params, |decision| &decision.payload["params"]).clone();
        if let Some(denial) = decision.and_then(|decision| decision.denial) {
            return Ok((params, Some(denial.to_string())));
        }
        let is_tainted = events.chat.is_some() && events.provenance().is_external() && call.name != "read";
        let question = match (is_tainted, call.name == "exec" && self.agent.tools.asks_before_exec()) {
            _ if was_asked => return Ok((params, None)),
            (true, _) => "This conversation holds text from outside (/new clears it). May the agent do this?",
            (_, true) => "May the agent run this?",
            _ => return Ok((params, None)),
        };
        let refusal = events.ask_owner(Text::own(question), format!("{} {params}", call.name), None).await?;
        Ok((params, refusal.map(|why| format!("not approved: {why}"))))
    }

    async fn run_plugin(
        &self,
        plugin: &Plugin,
        index: usize,
        call: &ToolCall,
        params: &Value,
    ) -> Result<String, String> {
        let (events, snapshot) = (self.events, self.events.ctx.snapshot);
        let speaker = events.turn.as_ref().and_then(|turn| turn.speaker.as_ref());
        let mut context = speaker.map_or(json!({}), |it| hook_view::caller(&it.channel, &it.chat, &it.id));
        (context["agentId"], context["sessionKey"]) = (json!(events.agent_id), json!(events.session_key));
        context["sessionId"] = json!(events.turn.as_ref().map(|turn| &turn.session_id));
        (context["workspaceDir"], context["sandboxed"]) = (json!(self.agent.workspace), self.is_sandboxed.into());
        let request =
            json!({ "verb": "tool", "index": index, "toolCallId": call.id, "params": params, "context": context });
        // What it asks for, the model has worded.
        let mut lineage = events
            .lineage
            .through(events.ctx.job.spec.event.unwrap_or_else(EventId::fresh), &format!("plugin:{}", plugin.id).into());
        lineage.provenance.absorb_output_of(&events.ctx.job.spec.rule);
        let reply = plugin.invoke(snapshot, request, snapshot.cause(lineage), snapshot.scripts.handler_timeout).await;
        let result = reply.map_err(|error| error.to_string())?.value.unwrap_or_default();
        if result["isError"] == true { Err(text_of(&result)) } else { Ok(text_of(&result)) }
    }

    async fn persisted(&self, call: &ToolCall, result: String, is_error: bool) -> Result<String, JobError> {
        let result = self.events.ctx.snapshot.scrub(&result);
        let payload = || {
            let content = json!([{ "type": "text", "text": result }]);
            let message = json!({
                "role": "toolResult",
                "toolCallId": call.id,
                "toolName": call.name,
                "content": content,
                "isError": is_error, "timestamp": jiff::Timestamp::now().as_millisecond(),
            });
            json!({ "toolName": call.name, "toolCallId": call.id, "message": message, "isSynthetic": false })
        };
        // Cut afterwards, or half a secret would escape its pattern.
        let kept = match self.events.gate(names::TOOL_RESULT_PERSIST, payload).await? {
            Some(decision) => decision
                .denial
                .map_or_else(|| text_of(&decision.payload["message"]), |denial| format!("The result was {denial}")),
            None => result,
        };
        let kept = truncate(if kept.is_empty() { "(no output)" } else { &kept }, MAX_RESULT);
        Ok(if call.name == "read" { files::neutralise(&kept) } else { super::fence::neutralise(&kept).into_owned() })
    }
}

/// A tool's result is `{ content: [{ text }] }`, but plugins and rules return plain texts too.
fn text_of(result: &Value) -> String {
    match result.get("content").unwrap_or(result) {
        Value::Array(parts) => {
            parts.iter().map(|part| value::text(part.get("text").unwrap_or(part))).collect::<Vec<_>>().join("\n")
        }
        other => value::text(other).into_owned(),
    }
}
