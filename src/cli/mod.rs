//! The command line: one file for each command group.

mod chat;
mod client;
mod config;
mod control;
mod doctor;
mod events;
mod flows;
mod gateway;
mod help;
mod hooks;
mod ids;
mod init;
mod install;
mod jobs;
mod mcp;
mod output;
mod plugins;
mod request;
mod rules;
mod sources;
mod state;
mod store;
mod switch;
mod upgrades;
mod webhooks;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{Origin, Paths, Snapshot, load};
use crate::diag::Diagnostic;
use crate::store::Store;

/// Hooks and webhooks for an AI agent, as declarative rules.
#[derive(Parser)]
#[command(
    name = "openclaw",
    version,
    after_help = "Example: openclaw init --preset github && openclaw rules test && openclaw gateway"
)]
struct Cli {
    /// Keep all state in ~/.openclaw-NAME
    #[arg(long, global = true, env = "OPENCLAW_PROFILE", value_name = "NAME")]
    profile: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config and a tested rule for one sender and one channel
    Init(init::Arguments),
    /// Serve webhooks and run jobs
    Gateway(gateway::Arguments),
    /// Test, check, audit and list rules
    #[command(after_help = "Example: openclaw rules test")]
    Rules(rules::Arguments),
    /// See and mend the queue
    #[command(after_help = "Example: openclaw jobs list --state dead")]
    Jobs(WithRules<jobs::Command>),
    /// See, answer and mend flows
    #[command(after_help = "Example: openclaw flows list --state waiting")]
    Flows(WithRules<flows::Command>),
    /// See and try what fetches events: mailboxes, feeds and APIs
    #[command(after_help = "Example: openclaw sources test gmail")]
    Sources(WithRules<sources::Command>),
    /// See what an MCP server offers
    #[command(subcommand)]
    #[command(after_help = "Example: openclaw mcp tools files")]
    Mcp(mcp::Command),
    /// See and change what rules remember
    #[command(after_help = "Example: openclaw state set away true")]
    State(WithRules<state::Command>),
    /// See what came in, and why it did what it did
    #[command(after_help = "Example: openclaw events list --since 2h")]
    Events(WithRules<events::Command>),
    /// Back up, restore or move the store
    #[command(after_help = "Example: openclaw store backup openclaw.db")]
    Store(WithRules<store::Command>),
    /// Send a signed test webhook, or set up Gmail
    #[command(after_help = "Example: openclaw webhooks send github --payload push.json")]
    Webhooks(WithRules<webhooks::Command>),
    /// Print a link that signs in to the inspector
    #[command(after_help = "Example: openclaw dashboard")]
    Dashboard {
        /// Accepted for OpenClaw's sake; no browser is ever opened
        #[arg(long, hide = true)]
        no_open: bool,
    },
    /// Check the whole set-up, and say how to fix what is wrong
    Doctor(doctor::Arguments),
    /// List, install, switch and try directory hooks
    Hooks(hooks::Arguments),
    /// List, install and switch plugins
    #[command(subcommand)]
    #[command(after_help = "Example: openclaw plugins list")]
    Plugins(plugins::Command),
    /// Chat with the running gateway's agent
    Chat(chat::Arguments),
    /// Send a message, from a script
    #[command(subcommand, after_help = "Example: openclaw message send --message 'The backup is done.'")]
    Message(request::Message),
    /// Leave a note for the agent, from a script
    #[command(subcommand, after_help = "Example: openclaw system event --text 'The deploy has ended.'")]
    System(request::System),
    /// Start one run of the agent, from a script
    Agent(request::Agent),
    /// Print the gateway's log
    Logs(control::Logs),
    /// Check openclaw.json
    #[command(subcommand)]
    #[command(after_help = "Example: openclaw config validate")]
    Config(config::Command),
    /// Print completions for a shell
    #[command(after_help = "Example: openclaw completions bash > ~/.local/share/bash-completion/completions/openclaw")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct RuleFiles {
    /// A rule file, or a folder of them, in place of the state directory's rules/ (repeatable)
    #[arg(long = "rules", global = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// A command group that needs the rules, if only for their `settings`.
#[derive(Args)]
struct WithRules<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    rules: RuleFiles,
}

impl RuleFiles {
    fn origin(self, paths: Paths) -> Origin {
        Origin { rules: self.paths, ..Origin::new(paths) }
    }
}

pub fn main() -> ExitCode {
    let matches = help::hide_unused_flags(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = Paths::discover(cli.profile.as_deref()).and_then(|paths| match cli.command {
        Command::Init(arguments) => init::run(arguments, paths),
        Command::Completions { shell } => completions(shell),
        Command::Gateway(arguments) => gateway::run(arguments, paths),
        Command::Rules(arguments) => block_on(rules::run(arguments, paths)),
        Command::Jobs(WithRules { command, rules }) => block_on(jobs::run(command, &load(&rules.origin(paths)))),
        Command::Flows(WithRules { command, rules }) => block_on(flows::run(command, &load(&rules.origin(paths)))),
        Command::Sources(WithRules { command, rules }) => block_on(sources::run(command, &load(&rules.origin(paths)))),
        Command::State(WithRules { command, rules }) => block_on(state::run(command, &load(&rules.origin(paths)))),
        Command::Events(WithRules { command, rules }) => block_on(events::run(command, rules.origin(paths))),
        Command::Store(WithRules { command, rules }) => block_on(store::run(command, &load(&rules.origin(paths)))),
        Command::Webhooks(WithRules { command, rules }) => block_on(webhooks::run(command, &rules.origin(paths))),
        Command::Mcp(command) => block_on(mcp::run(command, &load(&Origin::new(paths)))),
        Command::Dashboard { .. } => block_on(control::dashboard(&load(&Origin::new(paths)))),
        Command::Doctor(arguments) => block_on(doctor::run(arguments, paths)),
        Command::Hooks(arguments) => block_on(hooks::run(arguments, Origin::new(paths))),
        Command::Plugins(command) => block_on(plugins::run(command, &Origin::new(paths))),
        Command::Chat(arguments) => block_on(chat::run(&load(&Origin::new(paths)), arguments)),
        Command::Message(request::Message::Send { request, common }) => {
            block_on(request::run("send", request, false, common, paths))
        }
        Command::System(request::System::Event { request, common }) => {
            block_on(request::run("wake", request, false, common, paths))
        }
        Command::Agent(request::Agent { request, common }) => {
            block_on(request::run("agent", &request, !request.deliver, common, paths))
        }
        Command::Logs(arguments) => block_on(control::logs(&load(&Origin::new(paths)), arguments)),
        Command::Config(command) => block_on(config::run(command, paths)),
    });
    outcome.unwrap_or_else(|error| {
        // The reader, such as `head`, has all it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::print_error(&error);
        ExitCode::FAILURE
    })
}

/// Under the name that it was called by, which beside OpenClaw is another.
fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let called = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let name = called.file_name().map_or("openclaw".into(), |name| name.to_string_lossy());
    let mut script = Vec::new();
    // In the script for bash, a hyphen is spelt in two ways that never meet.
    let plain = if shell == clap_complete::Shell::Bash { name.replace('-', "_") } else { name.to_string() };
    clap_complete::generate(shell, &mut Cli::command(), &plain, &mut script);
    let script = String::from_utf8_lossy(&script).replace(&format!(" {plain}\n"), &format!(" {name}\n"));
    io::Write::write_all(&mut io::stdout(), script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Fails with the first of these problems, if there is one.
fn fail_on<'a>(mut problems: impl Iterator<Item = &'a Diagnostic>) -> anyhow::Result<()> {
    problems.next().map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem.one_line())))
}

/// An empty one where the gateway has never run.
async fn open_store(snapshot: &Snapshot) -> anyhow::Result<Store> {
    if snapshot.settings.store.is_some() || snapshot.paths.store().exists() {
        return crate::app::open_store(snapshot, "").await;
    }
    if snapshot.paths.data().exists() {
        ensure_store_is_known(snapshot)?;
    }
    Ok(Store::in_memory()?)
}

/// The store that lasts. It is created where the gateway has never run.
async fn open_or_create_store(snapshot: &Snapshot) -> anyhow::Result<Store> {
    crate::config::first_run::create_private_folder(&snapshot.paths.data())?;
    crate::app::open_store(snapshot, "").await
}

/// A file that does not load may be the one that names the store.
fn ensure_store_is_known(snapshot: &Snapshot) -> anyhow::Result<()> {
    let problem = snapshot.rule_errors().next().filter(|_| snapshot.settings.store.is_none());
    problem.map_or(Ok(()), |problem| anyhow::bail!("cannot tell where the store is: {}", problem.one_line()))
}
