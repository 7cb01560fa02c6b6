use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;

use super::RuleFiles;
use super::output::{BAD, GOOD, exit_code, paint, print_json, say, tally};
use crate::config::{self, Paths};
use crate::diag::{self, Severity};

/// A subcommand of `config`.
#[derive(Subcommand)]
pub enum Command {
    /// Load the config and the rules as the gateway would; exit 1 if it would not start, or a plugin does not load
    #[command(after_help = "Example: openclaw config validate --rules ./rules")]
    Validate {
        #[command(flatten)]
        rules: RuleFiles,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print hooks.token, for a script that posts to the gateway
    #[command(after_help = "Example: curl -H \"Authorization: Bearer $(openclaw config token)\" ...")]
    Token,
}

pub async fn run(command: Command, paths: Paths) -> anyhow::Result<ExitCode> {
    let Command::Validate { rules, json } = command else {
        let snapshot = config::load(&config::Origin::new(paths));
        let token = &snapshot.routes.hook_token;
        super::fail_on(snapshot.problems.of(Severity::Error).filter(|_| token.is_none()))?;
        let token = token.as_ref();
        say!("{}", token.context("there is none: set hooks.enabled and hooks.token")?.expose())?;
        return Ok(ExitCode::SUCCESS);
    };
    let snapshot = config::activate(&rules.origin(paths), crate::js::Io::Refused, None).await;
    let (problems, path) = (&snapshot.problems, &snapshot.paths.config);
    let is_valid = !problems.has(Severity::Error) && snapshot.plugins.iter().all(|plugin| plugin.failure().is_none());
    let advice = super::upgrades::tools::advice(&snapshot).into_iter();
    let notes: Vec<_> =
        advice.map(|advice| format!("{}; {}", advice.message, advice.fix.unwrap_or_default())).collect();
    if json {
        print_json(&json!({ "valid": is_valid, "path": path, "problems": problems.all(), "notes": notes }))?;
    } else {
        diag::print(problems.all());
        notes.iter().try_for_each(|note| say!("note: {note}"))?;
        let verdict = if is_valid { paint(GOOD, "valid") } else { paint(BAD, "not valid") };
        let verdict = if is_valid || problems.has(Severity::Error) {
            verdict
        } else {
            paint(BAD, "not valid, as a plugin does not load")
        };
        let absent = if path.exists() { "" } else { " (no such file; `openclaw gateway` creates it)" };
        say!("{}{absent}: {verdict} ({})", path.display(), tally(problems))?;
    }
    Ok(exit_code(is_valid))
}
