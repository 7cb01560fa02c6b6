//! `mcp`. Only the operator names the server and the tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Diagnostic;
use crate::document::{Kind, Node, Period};
use crate::event::Action;
use crate::event::action::McpCall;
use crate::event::plan::Fault;
use crate::rule::compile::Compiler;
use crate::rule::outline::Outline;
use crate::rule::render::{ContentTemplate, Renderer};
use crate::rule::spec::Name;
use crate::rule::target::Target;

/// A call of one tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSpec {
    /// A key of `mcp.servers` in openclaw.json.
    pub server: Name,
    /// `openclaw mcp tools SERVER` lists them.
    pub tool: Name,
    /// A map; its texts are templates.
    pub arguments: Option<Node>,
    /// Default: the server's `requestTimeoutMs`, or 60s.
    pub timeout: Option<Period>,
    /// Calling it twice does no harm, so it is tried again after a failure or a crash.
    pub repeatable: Option<bool>,
}

/// A compiled `mcp`.
pub struct McpTemplate {
    /// Without its arguments.
    call: McpCall,
    arguments: Option<ContentTemplate>,
}

impl Compiler<'_> {
    pub(super) fn mcp(&mut self, spec: McpSpec) -> Option<McpTemplate> {
        let [server, tool] = [&spec.server, &spec.tool].map(|written| self.expand(written).trim().to_owned());
        if let Some(chosen) = [&spec.server, &spec.tool].into_iter().find(|written| written.contains("{{")) {
            let problem = Diagnostic::error("outside-text", "a value cannot choose the server or the tool");
            self.problems.push(problem.at(&chosen.span).help("write one action for each, with a `when`"));
            return None;
        }
        let servers = &self.context.policy.mcp_servers;
        match servers.get(&server) {
            None => {
                let problem = Diagnostic::broken("unknown-name", format!("there is no MCP server `{server}`"))
                    .at(&spec.server.span);
                self.problems.push(match servers.is_empty() {
                    true => problem.help("declare it under `mcp.servers` in openclaw.json"),
                    false => problem.suggest(&server, servers.keys().map(String::as_str)),
                });
            }
            Some(filter) if !filter.allows(&tool) => {
                let message = format!("the `toolFilter` of `{server}` leaves out `{tool}`");
                self.problems.push(Diagnostic::broken("policy", message).at(&spec.tool.span));
            }
            Some(_) => {}
        }
        let is_map =
            |node: &Node| matches!(node.kind(), Kind::Map(_)) || node.as_text().is_some_and(|it| it.contains("{{"));
        self.problems.extend(spec.arguments.iter().filter(|node| !is_map(node)).map(|node| node.expected("a map")));
        let arguments = spec.arguments.map(|written| {
            let json = self.json(&written);
            self.check_graphql(&json, &written.span);
            ContentTemplate::Json(json)
        });
        let (timeout_ms, repeatable) = (spec.timeout.map(Period::millis), spec.repeatable == Some(true));
        Some(McpTemplate { call: McpCall { server, tool, arguments: None, timeout_ms, repeatable }, arguments })
    }
}

impl JobTemplate for McpTemplate {
    fn target(&self) -> Target {
        Target::Mcp(format!("{}/{}", self.call.server, self.call.tool))
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let arguments = self.arguments.as_ref().map(|arguments| renderer.content(arguments)).transpose()?;
        Ok(Action::Mcp(McpCall { arguments, ..self.call.clone() }))
    }

    fn outline(&self) -> Option<Outline<'_>> {
        Some(Outline::Mcp { server: &self.call.server })
    }
}
