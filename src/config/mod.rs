//! Everything read from disk: `openclaw.json`, `.env` and the rule files, loaded together as one [`Snapshot`].

mod agents;
mod channels;
mod env;
mod file;
pub mod first_run;
mod gateway;
mod inputs;
mod load;
mod models;
mod paths;
mod schema;
pub mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::diag::Problems;
use crate::document::Spanned;
use crate::inbound::Routes;
use crate::rule::compile::Sources;
use crate::rule::spec::{Settings, TestSpec};
use crate::rule::{RuleSet, Site};

pub use agents::{Agent, Agents, HeartbeatConfig};
pub use channels::{Channel, TelegramBot};
pub use env::Env;
pub use gateway::Gateway;
pub use inputs::{Inputs, read_text};
pub use load::load;
pub use models::{Api, Model, Models, Provider};
pub use paths::Paths;

/// Where to load from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub paths: Paths,
    /// `--rules`; when empty, the state directory's `rules/`.
    pub rules: Vec<PathBuf>,
}

/// One consistent reading of all the files. Whoever holds it is untouched by a reload.
pub struct Snapshot {
    pub paths: Paths,
    pub env: Env,
    pub gateway: Gateway,
    pub agents: Agents,
    pub models: Models,
    pub channels: BTreeMap<String, Channel>,
    pub routes: Routes,
    pub rules: RuleSet,
    pub settings: Settings,
    /// Each with the position of its file in `sources`.
    pub tests: Vec<(usize, Spanned<TestSpec>)>,
    /// What the rules were compiled from and against, for a test that sets options.
    pub sources: (Sources, Site),
    pub problems: Problems,
    pub inputs: Inputs,
}
