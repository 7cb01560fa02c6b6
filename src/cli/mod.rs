//! The command line: one file for each command group.

mod config;
mod gateway;
mod jobs;
mod output;
mod rules;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::config::{Origin, Paths};

/// Hooks and webhooks for an AI agent, as declarative rules.
#[derive(Parser)]
#[command(
    name = "openclaw",
    version,
    after_help = "Start with `openclaw gateway`, and try a rule with `openclaw rules test`."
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
    /// Serve webhooks and run jobs
    Gateway(gateway::Arguments),
    /// Test, check and list rules
    Rules(rules::Arguments),
    /// See and mend the queue
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// Check openclaw.json
    #[command(subcommand)]
    Config(config::Command),
}

#[derive(Args)]
struct RuleFiles {
    /// A rule file, or a folder of them, in place of the state directory's rules/ (repeatable)
    #[arg(long = "rules", global = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl RuleFiles {
    fn origin(self, paths: Paths) -> Origin {
        Origin { paths, rules: self.paths }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = Paths::discover(cli.profile.as_deref()).and_then(|paths| match cli.command {
        Command::Gateway(arguments) => gateway::run(arguments, paths),
        Command::Rules(arguments) => block_on(rules::run(arguments, paths)),
        Command::Jobs(command) => block_on(jobs::run(command, &paths)),
        Command::Config(command) => config::run(command, paths),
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

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
