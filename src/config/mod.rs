//! Everything read from disk: `openclaw.json`, `.env` and the rule files, loaded together as one [`Snapshot`].

mod activate;
mod agents;
mod backends;
mod channels;
mod conversation;
mod credentials;
pub mod dotenv;
pub mod edit;
mod endpoints;
mod env;
mod file;
pub mod first_run;
mod gateway;
mod github;
pub mod gmail;
pub mod hooks;
mod inputs;
mod load;
mod mcp;
mod models;
mod paths;
mod plugins;
mod proxies;
mod schema;
mod scripts;
pub mod sources;
mod tools;
pub mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::channel::Channel;
use crate::diag::{Diagnostic, Problems, Severity};
use crate::document::Spanned;
use crate::event::Secret;
use crate::event::action::AgentRun;
use crate::inbound::{Routes, Verifier};
use crate::rule::compile::Sources;
use crate::rule::spec::{Settings, TestSpec};
use crate::rule::{Policy, RuleSet};

pub use activate::activate;
pub use agents::{Agent, Agents, HeartbeatConfig};
pub use backends::{Upstream, is_database_url};
pub use conversation::Conversation;
pub use env::Env;
pub use gateway::Gateway;
pub use github::{Github, GithubCredential};
pub use inputs::{Inputs, read_text};
pub use load::{SECTIONS, load};
pub use mcp::{McpServer, McpTransport};
pub use models::{Api, BYTES_PER_TOKEN, Model, Models, Provider};
pub use paths::Paths;
pub use plugins::{Plugin, PluginTool, RUNS_SERVICES, read as read_plugin};
pub use proxies::Proxies;
pub use scripts::{PROGRAM, Scripts};
pub use tools::{BUILT_IN_TOOLS, ToolName, ToolPolicy};

/// The places to load from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub paths: Paths,
    /// `--rules`; when empty, the state directory's `rules/`.
    pub rules: Vec<PathBuf>,
    /// Loads this hook whatever the config selects, and no other, to try it.
    pub only_hook: Option<String>,
}

/// One consistent reading of all the files. Whoever holds it is untouched by a reload.
pub struct Snapshot {
    pub paths: Paths,
    /// `--rules`
    rule_paths: Vec<PathBuf>,
    pub env: Env,
    /// `openclaw.json` whole, secrets and all: the `cfg` that scripts get, and that nothing stores.
    pub config: serde_json::Value,
    pub conversation: Conversation,
    pub internal: hooks::Internal,
    /// Every directory hook that was found, selected or not.
    pub hooks: Vec<hooks::Hook>,
    pub plugins: Vec<Plugin>,
    pub scripts: Scripts,
    /// Why a selected hook did not load, by its rules' owner.
    pub load_errors: BTreeMap<std::sync::Arc<str>, String>,
    pub gateway: Gateway,
    pub agents: Agents,
    pub models: Models,
    pub channels: BTreeMap<String, Channel>,
    pub routes: Routes,
    pub rules: RuleSet,
    pub settings: Settings,
    /// `settings.store`
    pub database: Option<Secret>,
    pub upstream: Option<Upstream>,
    pub gmail: gmail::Gmail,
    pub github: Github,
    pub proxies: Proxies,
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The `sources` of the rule files.
    pub event_sources: BTreeMap<String, sources::SourceConfig>,
    /// Each with the position of its file in `sources`.
    pub tests: Vec<(usize, Spanned<TestSpec>)>,
    /// What the rules were compiled from and against, for a test that sets options.
    pub sources: (Sources, Policy),
    pub problems: Problems,
    pub inputs: Inputs,
}

impl Origin {
    pub fn new(paths: Paths) -> Self {
        Self { paths, rules: Vec::new(), only_hook: None }
    }
}

/// What a program that we start is told of why, so that the work it asks for joins that chain, in this gateway.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Cause {
    pub lineage: crate::event::Lineage,
    pub state: PathBuf,
    pub config: PathBuf,
    pub rules: Vec<PathBuf>,
}

impl Snapshot {
    /// A [`Cause`], as the value of its variable.
    pub fn cause(&self, lineage: crate::event::Lineage) -> String {
        let (state, config) = (self.paths.state.clone(), self.paths.config.clone());
        serde_json::to_string(&Cause { lineage, state, config, rules: self.rule_paths.clone() }).unwrap_or_default()
    }

    /// How many bytes of a run's message are sure to reach its model, beside files, tools and instructions.
    pub fn message_room(&self, run: &AgentRun) -> usize {
        self.room(&run.agent_id, run.model.as_deref(), run.task.size())
    }

    /// The least such room of a rule's runs, if it has any.
    pub fn message_room_of(&self, rule: &str) -> Option<usize> {
        let runs = self.rules.rule(rule)?.runs();
        runs.map(|(agent, model)| self.room(agent.unwrap_or(&self.agents.default), model, 0)).min()
    }

    fn room(&self, agent_id: &str, model: Option<&str>, task_bytes: usize) -> usize {
        /// OpenClaw does not tell its model's window.
        const UPSTREAM_BYTES: usize = 240_000;
        const AROUND_THE_MESSAGE: usize = 1500;
        let model = model.or_else(|| self.agents.get(agent_id).ok()?.models.first().map(String::as_str));
        let model = model.and_then(|name| self.models.resolve(name).ok()).filter(|_| self.upstream.is_none());
        let share = model.map_or(UPSTREAM_BYTES, |model| model.prompt_bytes()) * 2 / 5;
        share.saturating_sub(task_bytes + AROUND_THE_MESSAGE).max(share / 4)
    }

    /// The errors that stop a dry run. It needs no secret and no other system, so one that is unset here does not.
    pub fn rule_errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.problems.of(Severity::Error).filter(|problem| !["hook-token", "backend"].contains(&problem.code))
    }

    /// The same on nodes that have the same rules, wherever their files are.
    pub fn rules_hash(&self) -> String {
        let sources = &self.sources.0;
        let files =
            sources.files.iter().map(|source| &source.file).chain(&sources.scripts).map(|file| file.text.as_str());
        let ids = self.rules.rules().iter().map(|rule| &*rule.id);
        let mappings = self.config["hooks"]["mappings"].to_string();
        let texts = files.chain(ids).chain([mappings.as_str()]);
        let digest = texts.fold(Sha256::new(), |hash, text| hash.chain_update(text).chain_update([0]));
        hex::encode(&digest.finalize()[..6])
    }

    pub fn hook_context(&self) -> hooks::HookContext<'_> {
        let Self { internal, config, plugins, paths, env, .. } = self;
        hooks::HookContext { internal, config, plugins, paths, env }
    }

    /// Hides credentials in text from a program or a tool.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets().fold(text.to_owned(), |text, secret| secret.scrub(&text))
    }

    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        let of_sources = self.event_sources.values().flat_map(|source| &source.secrets).chain(self.github.secret());
        let of_servers = self.mcp_servers.values().flat_map(|server| &server.secrets);
        self.own_secrets().chain(self.env.credentials().iter().chain(of_sources).chain(of_servers).cloned())
    }

    /// The variables that hold the gateway's own credentials, which a rule's program gets only by naming them.
    pub fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        let own: Vec<Secret> = self.own_secrets().collect();
        let by_name = crate::pattern!(r"^(OPENCLAW_.*(TOKEN|PASSWORD)|(TELEGRAM|SLACK|DISCORD)_BOT_TOKEN)$");
        self.env
            .all()
            .keys()
            .map(String::as_str)
            .filter(move |name| by_name.is_match(name) || self.env.holds_any(name, &own))
    }

    /// Those that the gateway itself uses.
    fn own_secrets(&self) -> impl Iterator<Item = Secret> {
        let remote = self.gateway.remote_token.iter();
        let tokens =
            self.routes.hook_token.iter().chain(&self.gateway.admin_token).chain(remote).chain(self.models.keys());
        let verifiers =
            self.routes.endpoints.values().flat_map(|endpoint| &endpoint.verifier).flat_map(Verifier::all_secrets);
        let backends = self.upstream.iter().flat_map(|upstream| &upstream.token).chain(&self.database);
        let all = tokens.chain(self.channels.values().filter_map(Channel::secret)).chain(backends).chain(verifiers);
        let mailboxes = self.event_sources.values().filter(|source| source.kind == "imap");
        let all = all.chain(mailboxes.flat_map(|source| &source.secrets));
        all.cloned().chain(self.gmail.push_token.as_deref().and_then(Secret::new))
    }
}
