//! `openclaw rules`

mod audit;
mod backtest;
mod coverage;
mod dry_run;
mod expect;
pub mod explain;
mod live;
mod recorded;
mod suite;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use serde_json::json;

use super::RuleFiles;
use super::output::{BAD, DIM, GOOD, exit_code, paint, print_error, print_json, print_table, say, tally};
use crate::config::{self, Paths, Snapshot};
use crate::diag::{self, Severity, did_you_mean};
use crate::js::Io;
use crate::lang::value::count;
use crate::rule::spec::RuleFile;
use crate::rule::{Rule, presets};
use crate::store::Store;

/// The rules or the payload cannot be read, as against a test that fails.
const UNREADABLE: u8 = 2;

/// The arguments of `rules`.
#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    rules: RuleFiles,
}

#[derive(Subcommand)]
enum Command {
    /// Run every test in the rule files, or try one event and see why each rule fired or did not
    #[command(after_help = "Examples:\n  openclaw rules test\n  \
        openclaw rules test --path github -H 'x-github-event: push' --payload push.json")]
    Test(dry_run::Arguments),
    /// Find errors, rules that can never run, and common mistakes
    #[command(after_help = "Example: openclaw rules check --rules ./rules --strict")]
    Check {
        /// Exit 1 on warnings too
        #[arg(long)]
        strict: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List who can get in, what their text can reach, and what an hour can cost
    #[command(after_help = "Example: openclaw rules audit --strict")]
    Audit {
        /// Exit 1 on a warning
        #[arg(long)]
        strict: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Replay stored traffic through the rules that --rules names, and compare with what it did then
    Backtest(backtest::Arguments),
    /// List the rules in the order they are tried
    #[command(after_help = "Example: openclaw rules list --rules ./rules")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON Schema of rule files, for an editor
    #[command(after_help = "Example: openclaw rules schema > rules.schema.json")]
    Schema,
    /// List the presets, or print one to read or to copy
    #[command(after_help = "Example: openclaw rules preset github > rules/github.yaml")]
    Preset { name: Option<String> },
}

pub async fn run(Arguments { command, rules }: Arguments, paths: Paths) -> anyhow::Result<ExitCode> {
    let origin = rules.origin(paths);
    let load = async |io| config::activate(&origin, io, None).await;
    match command {
        Command::Test(arguments) if arguments.watch => return watch(&origin, &arguments).await,
        Command::Test(arguments) => {
            let (snapshot, store) = load_with_store(&origin, &arguments).await?;
            return test(&snapshot, &store, &arguments).await;
        }
        Command::Audit { strict, json } => {
            let snapshot = load(Io::Refused).await;
            // A rule that is broken now does its work once it is mended.
            diag::print(snapshot.problems.of(Severity::Broken));
            if !is_readable(&snapshot) || snapshot.problems.has(Severity::Broken) {
                return Ok(ExitCode::from(UNREADABLE));
            }
            return audit::run(&snapshot, strict, json);
        }
        Command::Check { strict, json } => return check(&load(Io::Refused).await, strict, json),
        Command::Backtest(arguments) => {
            let snapshot = load(Io::Refused).await;
            if !is_readable(&snapshot) {
                return Ok(ExitCode::from(UNREADABLE));
            }
            return backtest::run(&snapshot, arguments).await;
        }
        Command::List { json } => {
            let snapshot = load(Io::Refused).await;
            if !is_readable(&snapshot) {
                return Ok(ExitCode::FAILURE);
            }
            list(snapshot.rules.rules(), json)?;
        }
        Command::Schema => print_json(&schemars::schema_for!(RuleFile))?,
        Command::Preset { name: None } => {
            print_table(["PRESET", "ABOUT"], presets::all().map(|preset| [preset.name.into(), preset.about().into()]))?;
        }
        Command::Preset { name: Some(name) } => {
            let hint = || did_you_mean(&name, presets::names()).unwrap_or_default();
            let preset = presets::find(&name).with_context(|| format!("there is no preset `{name}`; {}", hint()))?;
            say!("{}", preset.text.trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints the errors, if there are any.
fn is_readable(snapshot: &Snapshot) -> bool {
    diag::print(snapshot.problems.of(Severity::Error));
    !snapshot.problems.has(Severity::Error)
}

async fn watch(origin: &config::Origin, arguments: &dry_run::Arguments) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(arguments.files().all(|file| file.as_os_str() != "-"), "--watch cannot read standard input again");
    let mut watcher = config::watch::Watcher::new()?;
    loop {
        let (snapshot, store) = load_with_store(origin, arguments).await?;
        let mut inputs = snapshot.inputs.clone();
        let tests =
            snapshot.tests.iter().flat_map(|(_, test)| test.events.iter().flat_map(|all| all.iter()).chain([test]));
        let payloads = tests.filter_map(|test| test.payload_file.as_ref()).map(|file| file.span.locate(file));
        payloads.chain(arguments.files().cloned()).for_each(|file| inputs.note(&file));
        watcher.follow(&inputs);
        test(&snapshot, &store, arguments).await?;
        if !arguments.json {
            say!("{}", paint(DIM, "Waiting for a save. Ctrl-C ends.\n"))?;
        }
        while !inputs.have_changed() {
            watcher.changed().await;
            watcher.settle().await;
            watcher.follow(&inputs);
        }
    }
}

/// The rules, and an empty store, whose thread makes its tables while they load.
async fn load_with_store(origin: &config::Origin, arguments: &dry_run::Arguments) -> anyhow::Result<(Snapshot, Store)> {
    let (store, io) = (Store::in_memory()?, Io::allowed_if(arguments.allow_io));
    let (made, snapshot) = tokio::join!(store.held_events(), config::activate(origin, io, None));
    made?;
    Ok((snapshot, store))
}

async fn test(snapshot: &Snapshot, store: &Store, arguments: &dry_run::Arguments) -> anyhow::Result<ExitCode> {
    let errors: Vec<_> = snapshot.rule_errors().collect();
    if !errors.is_empty() {
        diag::print(errors);
        return Ok(ExitCode::from(UNREADABLE));
    }
    if arguments.is_suite() {
        return suite::run(snapshot, arguments.live().as_ref(), arguments.coverage, arguments.json).await;
    }
    match arguments.sample() {
        Ok(sample) => dry_run::run(snapshot, store, arguments, sample).await,
        Err(error) => {
            print_error(&error);
            Ok(ExitCode::from(UNREADABLE))
        }
    }
}

fn check(snapshot: &Snapshot, strict: bool, json: bool) -> anyhow::Result<ExitCode> {
    let problems = &snapshot.problems;
    let passes = problems.all().iter().all(|problem| problem.severity == Severity::Warning && !strict);
    if json {
        print_json(&json!({ "ok": passes, "rules": snapshot.rules.rules().len(), "problems": problems.all() }))?;
    } else {
        problems.all().iter().try_for_each(|problem| say!("{}\n", problem.render()))?;
        let verdict = if passes { paint(GOOD, "ok") } else { paint(BAD, "failed") };
        say!("{verdict}: {}, {}", count(snapshot.rules.rules().len(), "rule"), tally(problems))?;
    }
    Ok(exit_code(passes))
}

fn list(rules: &[Rule], json: bool) -> anyhow::Result<()> {
    if json {
        return print_json(&rules.iter().map(Rule::describe).collect::<Vec<_>>());
    }
    let row = |rule: &Rule| {
        let paths = if rule.paths.is_empty() { "any path".into() } else { format!("/{}", rule.paths.join(", /")) };
        let on: Vec<_> =
            rule.events.iter().map(|event| if event == "webhook" { paths.as_str() } else { event }).collect();
        let actions = if rule.action_names().is_empty() { "(ignore)".into() } else { rule.action_names().join(", ") };
        let about = rule.broken.clone().or_else(|| rule.about.clone()).unwrap_or_default();
        [rule.id.to_string(), on.join(", "), actions, rule.span.place(), about]
    };
    Ok(print_table(["RULE", "ON", "ACTIONS", "SOURCE", "ABOUT"], rules.iter().map(row))?)
}
