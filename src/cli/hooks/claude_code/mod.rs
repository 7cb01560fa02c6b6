//! `openclaw hooks claude-code`. Claude Code lets a call through when its hook fails, so every failure here denies.

mod response;
mod translate;

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::output::{print_error, print_json};
use crate::cli::{RuleFiles, client, open_or_create_store};
use crate::config::{self, Origin, Paths};
use crate::effect::Services;
use crate::js::Io;
use crate::pipeline::Pipeline;
use crate::store::{JobFilter, State, Store};
use crate::worker::Workers;
use translate::{EVENTS, Hook, OUR_EVENTS, PRE_TOOL_USE, USER_PROMPT_SUBMIT};

const DEADLINE: Duration = Duration::from_secs(25);
const WORK_DEADLINE: Duration = Duration::from_secs(10);
/// For Claude Code's settings: well beyond both.
const ITS_TIMEOUT_SECONDS: u32 = 60;
const MAX_INPUT_BYTES: u64 = 64 << 20;
/// The one exit code that blocks.
const BLOCK: i32 = 2;

// The flags of `hooks claude-code`.
#[derive(Args)]
#[command(after_help = "Example: openclaw hooks claude-code --print-settings")]
pub struct Arguments {
    /// Print the block for Claude Code's settings.json
    #[arg(long)]
    print_settings: bool,
    #[command(flatten)]
    rules: RuleFiles,
}

pub async fn run(Arguments { print_settings, rules }: Arguments, paths: Paths) -> anyhow::Result<ExitCode> {
    let origin = rules.origin(paths);
    if print_settings {
        return print_json(&settings(&origin)?).map(|()| ExitCode::SUCCESS);
    }
    // Standard output is the answer, so a `send` to the console goes to standard error.
    let mut answers = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdout(std::io::stderr())?;
    let input = read_input();
    let given = input.as_ref().map_or(Value::Null, Value::clone);
    let denial = move |why: &str| translate::denial(&given, &format!("openclaw cannot judge this: {why}"));
    let (on_panic, panic_output) = (denial.clone(), answers.try_clone()?);
    std::panic::set_hook(Box::new(move |panic| {
        let is_told = on_panic(&panic.to_string()).is_some_and(|answer| writeln!(&panic_output, "{answer}").is_ok());
        std::process::exit(i32::from(!is_told))
    }));
    let judging =
        async { tokio::time::timeout(DEADLINE, judge(&origin, &input?)).await.context("the rules took too long")? };
    let (answer, unattended) = match judging.await {
        Err(error) if let Some(answer) = denial(&format!("{error:#}")) => (Some(answer), None),
        outcome => outcome?,
    };
    drop(std::panic::take_hook());
    answer.map_or(Ok(()), |answer| writeln!(answers, "{answer}"))?;
    if let Some(pipeline) = unattended {
        // The answer stands whatever becomes of the actions.
        perform(pipeline).await.unwrap_or_else(|error| print_error(&error));
    }
    Ok(ExitCode::SUCCESS)
}

fn read_input() -> anyhow::Result<Value> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)?;
    let input = crate::inbound::body::decode_json(bytes.into()).map_err(|refusal| anyhow!(refusal.reason))?;
    ensure!(input.tree()["hook_event_name"].is_string(), "standard input has no `hook_event_name`");
    Ok(Value::clone(input.tree()))
}

/// The answer, and the pipeline if no gateway is there to perform its jobs.
async fn judge(origin: &Origin, input: &Value) -> anyhow::Result<(Option<Value>, Option<Pipeline>)> {
    let snapshot = config::activate(origin, Io::Allowed, None).await;
    snapshot.rule_errors().next().map_or(Ok(()), |problem| Err(anyhow!(problem.one_line())))?;
    if !OUR_EVENTS.iter().any(|event| snapshot.rules.listens_for(event)) {
        let place = origin.rules.first().cloned().unwrap_or_else(|| snapshot.paths.rules());
        let warning = format!("openclaw guards nothing: no rule in {} is about Claude Code's events", place.display());
        return Ok((Some(json!({ "systemMessage": warning })), None));
    }
    // A flow cannot be handed over halfway, and the memory is shared, so those need the store that lasts.
    let has_state =
        snapshot.rules.reached_from(&OUR_EVENTS).iter().any(|rule| rule.flow.is_some() || rule.uses_memory());
    let has_gateway = has_state || client::local_address(&snapshot.paths).is_ok();
    let store = if has_gateway { open_or_create_store(&snapshot).await? } else { Store::for_work_only()? };
    let answer =
        Hook { snapshot: &snapshot, store: &store, services: &Services::new(&snapshot), input }.answer().await?;
    Ok((answer, (!has_gateway && !store.is_untouched()).then(|| Pipeline::new(store, snapshot))))
}

/// Performs what is quick, and leaves the rest to the next gateway that starts.
async fn perform(pipeline: Pipeline) -> anyhow::Result<()> {
    let (store, pipeline) = (pipeline.store.clone(), Arc::new(pipeline));
    if store.backlog().await?.is_empty() && store.held_events().await? == 0 {
        return Ok(());
    }
    let snapshot = pipeline.snapshot();
    // A batch cannot collect across processes that each see one event.
    crate::pipeline::Engine::live(&snapshot, &store).advance_clock(Timestamp::now(), None).await?;
    Workers::new(pipeline, Arc::new(Services::new(&snapshot))).run_briefly(WORK_DEADLINE).await;
    let states = [State::DEAD.as_slice(), &[State::Queued, State::Waiting, State::Paused]].concat();
    let jobs = store.jobs(JobFilter { states, ..JobFilter::default() }).await?;
    let (dead, pending): (Vec<_>, Vec<_>) = jobs.into_iter().rev().partition(|job| job.finished.is_some());
    for job in dead {
        print_error(&anyhow!("a job of `{}` failed: {}", job.spec.rule, job.error.unwrap_or_default()));
    }
    if !pending.is_empty() {
        open_or_create_store(&snapshot).await?.take_over(&store, pending).await?;
    }
    Ok(())
}

fn settings(origin: &Origin) -> anyhow::Result<Value> {
    let quoted = |path: &std::path::Path| {
        anyhow::Ok(shlex::try_quote(&std::path::absolute(path)?.to_string_lossy())?.into_owned())
    };
    let paths = &origin.paths;
    let mut command = format!("OPENCLAW_STATE_DIR={} ", quoted(&paths.state)?);
    if paths.config != paths.state.join("openclaw.json") {
        command += &format!("OPENCLAW_CONFIG_PATH={} ", quoted(&paths.config)?);
    }
    command += &format!("{} hooks claude-code", quoted(&std::env::current_exe()?)?);
    for path in &origin.rules {
        command += &format!(" --rules {}", quoted(path)?);
    }
    let entry = |event: &str| {
        // Even a program that is missing or killed then denies.
        let command = if [PRE_TOOL_USE, USER_PROMPT_SUBMIT].contains(&event) {
            format!("{command} || exit {BLOCK}")
        } else {
            command.clone()
        };
        let hook = json!({ "type": "command", "command": command, "timeout": ITS_TIMEOUT_SECONDS });
        (event.to_owned(), json!([{ "hooks": [hook] }]))
    };
    Ok(json!({ "hooks": EVENTS.into_iter().map(entry).collect::<Value>() }))
}
