//! Works on the store itself, so it needs no running gateway.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::events::CommonFilters;
use super::ids::Selection;
use super::output::{
    exit_code, items, local_time, pick, print_error, print_fields, print_json, print_object, print_table, say,
};
use crate::config::Snapshot;
use crate::explain::views::job as describe;
use crate::lang::value::{count, truncate};
use crate::store::{Change, Job, JobFilter, JobVerb, State, Store};

/// A subcommand of `jobs`.
#[derive(Subcommand)]
pub enum Command {
    /// List jobs, newest first
    #[command(after_help = "Example: openclaw jobs list --state dead")]
    List {
        /// queued, running, waiting, paused, done, failed, expired, unknown or cancelled; or the groups pending and dead
        #[arg(long, alias = "outcome", value_delimiter = ',', value_parser = State::named)]
        state: Vec<Vec<State>>,
        #[command(flatten)]
        filters: CommonFilters,
        /// At most so many [default: 50, or all with --json]
        #[arg(long)]
        limit: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one job: its action, attempts, output and error
    #[command(after_help = "Example: openclaw jobs show ID --json")]
    Show {
        /// Its id, the start or the end of that, or `last`
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a dead or cancelled job again, or a queued or paused one now
    #[command(after_help = "Example: openclaw jobs retry --all --rule ci-failed")]
    Retry(Selection),
    /// Stop a job, or dismiss a dead one
    #[command(after_help = "Example: openclaw jobs cancel --all --rule ci-failed")]
    Cancel(Selection),
}

pub async fn run(command: Command, snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    let store = super::open_store(snapshot).await?;
    match command {
        Command::List { state, filters: CommonFilters { since, until, path, rule, text }, limit, json } => {
            let limit = limit.or((!json).then_some(50));
            let filter =
                JobFilter { states: state.concat(), rule, since, until, path, text, limit, ..JobFilter::default() };
            list(&store.jobs(filter).await?, limit, json)?;
            let held = store.held_events().await?;
            if held > 0 && !json {
                let held = count(held, "event");
                say!("{held} held by a batch, a limit or `during`: see `openclaw events list --outcome held`")?;
            }
        }
        Command::Show { id, json } => {
            let id = super::ids::job(&store, &id).await?;
            let job = describe(&store.job(id).await?.with_context(|| format!("there is no job {id}"))?);
            if json {
                print_json(&job)?;
            } else {
                print_fields(
                    &pick(&job, &["id", "rule", "action", "state", "event", "flow", "created", "finished"]),
                    "",
                )?;
                print_details(&job, "")?;
            }
        }
        Command::Retry(selection) => return change(&store, selection, JobVerb::Retry, "queued").await,
        Command::Cancel(selection) => return change(&store, selection, JobVerb::Cancel, "cancelled").await,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(jobs: &[Job], limit: Option<u32>, json: bool) -> anyhow::Result<()> {
    if json {
        return print_json(&jobs.iter().map(describe).collect::<Vec<_>>());
    }
    if jobs.is_empty() {
        return Ok(say!("no jobs")?);
    }
    let row = |job: &Job| {
        let created = local_time(job.created);
        let error = truncate(job.error.as_deref().unwrap_or_default(), 80).into_owned();
        let (state, action) = (job.state.name().into(), job.spec.action.name().into());
        [job.id.to_string(), created, state, action, job.spec.rule.to_string(), job.attempts.to_string(), error]
    };
    print_table(["ID", "CREATED", "STATE", "ACTION", "RULE", "TRIES", "ERROR"], jobs.iter().map(row))?;
    if limit == Some(jobs.len() as u32) {
        say!("(the newest {}; raise --limit for more)", jobs.len())?;
    }
    Ok(())
}

/// All about a job but its id and its state.
pub fn print_details(job: &Value, indent: &str) -> std::io::Result<()> {
    print_object(&job["fields"], indent)?;
    print_fields(&pick(job, &["attempts", "error", "nextAttempt"]), indent)?;
    for error in items(&job["setbacks"]) {
        let label = format!("failed at {}", error["time"].as_str().unwrap_or_default());
        print_object(&json!({ label: error["why"] }), indent)?;
    }
    if job["result"].is_object() {
        say!("{indent}result:")?;
    }
    print_object(&job["result"], &format!("{indent}  "))
}

async fn change(store: &Store, selection: Selection, verb: JobVerb, done: &str) -> anyhow::Result<ExitCode> {
    let mut ids = Vec::new();
    for typed in &selection.ids {
        ids.push(super::ids::job(store, typed).await?);
    }
    if selection.all {
        ids = store.dead_jobs(selection.rule).await?;
    }
    if ids.is_empty() {
        say!("no dead jobs")?;
    }
    let mut refusals = 0;
    for (id, change) in ids.iter().zip(store.change_jobs(verb, &ids, Timestamp::now()).await?) {
        let refusal = match change {
            Change::Made => {
                say!("{id} {done}")?;
                continue;
            }
            Change::NoSuchJob => anyhow!("there is no job {id}"),
            Change::FlowHasMovedOn => anyhow!("the flow of job {id} no longer waits for it, or another has its key"),
            Change::NotWhile(state) => anyhow!("job {id} is {}, so it cannot be {done}", state.name()),
        };
        print_error(&refusal);
        refusals += 1;
    }
    Ok(exit_code(refusals == 0))
}
