//! Which tools an agent may have. A restriction that we cannot enforce switches its tool off.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::document::List;

pub const BUILT_IN_TOOLS: [&str; 5] = ["read", "write", "exec", "message", "lobster"];

/// A `tools` section, at the top level or in an agent's entry.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolSettings {
    profile: Option<String>,
    allow: List<String>,
    also_allow: List<String>,
    deny: List<String>,
    exec: ExecSettings,
    /// These apply only to some turns in OpenClaw. We cannot tell which, so what they deny is denied in all.
    by_provider: IndexMap<String, ToolLists>,
    tools_by_sender: IndexMap<String, ToolLists>,
    sandbox: InSandbox,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ToolLists {
    allow: List<String>,
    deny: List<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct InSandbox {
    tools: ToolLists,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ExecSettings {
    security: Option<String>,
    ask: Option<String>,
    mode: Option<String>,
    host: Option<String>,
}

/// An agent's `sandbox` section.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SandboxSettings {
    pub mode: Option<String>,
    pub workspace_access: Option<String>,
}

/// The tool settings that apply to one agent.
#[derive(Debug, Clone)]
pub struct ToolPolicy {
    pub general: ToolSettings,
    pub own: ToolSettings,
    pub sandbox: SandboxSettings,
}

/// A tool as the policy sees it.
#[derive(Clone, Copy)]
pub struct ToolName<'a> {
    pub name: &'a str,
    pub plugin: Option<&'a str>,
    /// It is off until a list names it.
    pub is_opt_in: bool,
}

impl ToolName<'_> {
    pub fn is_in(self, list: &[String]) -> bool {
        list.iter().map(|entry| entry.trim().to_lowercase()).any(|entry| match (entry.as_str(), self.name) {
            ("group:fs", "read" | "write")
            | ("group:runtime" | "bash", "exec")
            | ("group:messaging" | "group:openclaw", "message") => true,
            ("group:plugins", _) => self.plugin.is_some(),
            (entry, name) => {
                entry.strip_suffix('*').map_or(name.eq_ignore_ascii_case(entry), |prefix| name.starts_with(prefix))
                    || self.plugin == Some(entry)
            }
        })
    }
}

impl ToolSettings {
    fn names(&self, tool: ToolName) -> bool {
        tool.is_in(&self.allow) || tool.is_in(&self.also_allow)
    }

    fn leaves_room_for(&self, tool: ToolName) -> bool {
        let by_profile = match self.profile.as_deref() {
            None | Some("full") => true,
            Some("coding") => tool.name != "message",
            Some("messaging") => tool.name == "message",
            Some(_) => false,
        };
        self.names(tool) || self.allow.is_empty() && by_profile
    }
}

impl ToolPolicy {
    /// It binds every turn.
    pub fn denies(&self, tool: ToolName) -> bool {
        let is_left_out =
            |ToolLists { allow, deny }: &ToolLists| tool.is_in(deny) || !allow.is_empty() && !tool.is_in(allow);
        let is_denied = |tools: &ToolSettings| {
            tool.is_in(&tools.deny)
                || tools.by_provider.values().chain(tools.tools_by_sender.values()).any(is_left_out)
                || self.is_sandboxed(false) && is_left_out(&tools.sandbox.tools)
        };
        let is_exec_barred = self.exec(|exec| &exec.security).is_some_and(|level| level != "full")
            || self.exec(|exec| &exec.mode).is_some_and(|mode| !["full", "ask", "auto"].contains(&mode))
            || self.exec(|exec| &exec.host).is_some_and(|host| !["gateway", "auto", "sandbox"].contains(&host));
        is_denied(&self.general) || is_denied(&self.own) || tool.name == "exec" && is_exec_barred
    }

    /// The agent's own setting, or else the general one.
    fn exec(&self, setting: fn(&ExecSettings) -> &Option<String>) -> Option<&str> {
        setting(&self.own.exec).as_deref().or(setting(&self.general.exec).as_deref())
    }

    pub fn allows_for_owner(&self, tool: ToolName) -> bool {
        let is_named = self.own.names(tool) || self.general.names(tool);
        (is_named || !tool.is_opt_in)
            && self.own.leaves_room_for(tool)
            && (self.own.names(tool) || self.general.leaves_room_for(tool))
    }

    /// Whether a list allows it by its very name, and not by a wildcard or a group.
    pub fn names_outright(&self, name: &str) -> bool {
        let lists = [&self.general.allow, &self.general.also_allow, &self.own.allow, &self.own.also_allow];
        lists.iter().flat_map(|list| list.iter()).any(|entry| entry.trim().eq_ignore_ascii_case(name))
    }

    pub fn has_own(&self) -> bool {
        !self.own.allow.is_empty() || !self.own.also_allow.is_empty()
    }

    /// Whether the agent's own entry names it.
    pub fn is_agents_own(&self, tool: ToolName) -> bool {
        self.own.names(tool)
    }

    pub fn asks_before_exec(&self) -> bool {
        // We keep no list of approved commands, so every one is a miss.
        self.exec(|exec| &exec.ask).is_some_and(|when| when != "off")
            || self.exec(|exec| &exec.mode).is_some_and(|mode| mode != "full")
    }

    pub fn is_sandboxed(&self, is_main_session: bool) -> bool {
        let mode = self.sandbox.mode.as_deref().unwrap_or("off");
        self.exec(|exec| &exec.host) == Some("sandbox") || mode != "off" && (mode != "non-main" || !is_main_session)
    }

    pub fn may_write_in_sandbox(&self) -> bool {
        self.sandbox.workspace_access.as_deref().is_none_or(|access| access == "rw")
    }
}
