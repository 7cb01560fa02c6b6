//! Works on the store itself, so it needs no running gateway.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::output::{print_error, print_fields, print_json, print_table, say};
use crate::config::Paths;
use crate::event::JobId;
use crate::lang::value::truncate;
use crate::store::{Change, Job, JobFilter, State, Store};

#[derive(Subcommand)]
pub enum Command {
    /// List jobs, newest first
    #[command(after_help = "Example: openclaw jobs list --state dead")]
    List {
        /// queued, running, waiting, paused, done, failed, expired, unknown or cancelled; or the groups pending and dead
        #[arg(long, value_delimiter = ',', value_parser = states)]
        state: Vec<Vec<State>>,
        /// Only the jobs of this rule
        #[arg(long)]
        rule: Option<String>,
        /// At most so many [default: 50, or all with --json]
        #[arg(long)]
        limit: Option<u32>,
        #[arg(long)]
        json: bool,
    },
    /// Show one job: its action, attempts, output and error
    Show {
        id: JobId,
        #[arg(long)]
        json: bool,
    },
    /// Run a dead or cancelled job again, or a queued or paused one now
    #[command(after_help = "Example: openclaw jobs retry --all --rule ci-failed")]
    Retry(Selection),
    /// Stop a job, or dismiss a dead one
    Cancel(Selection),
}

#[derive(Args)]
pub struct Selection {
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<JobId>,
    /// Every dead job: failed, expired or unknown
    #[arg(long)]
    all: bool,
    /// With --all: only the jobs of this rule
    #[arg(long, requires = "all")]
    rule: Option<String>,
}

fn states(name: &str) -> Result<Vec<State>, String> {
    match name {
        "dead" => Ok(State::DEAD.into()),
        "pending" => Ok(vec![State::Queued, State::Running, State::Waiting, State::Paused]),
        one => State::from_str(one, true).map(|state| vec![state]).map_err(|_| {
            let names = State::value_variants().iter().map(|state| state.name()).chain(["dead", "pending"]);
            crate::diag::did_you_mean(one, names).unwrap_or_default()
        }),
    }
}

pub async fn run(command: Command, paths: &Paths) -> anyhow::Result<ExitCode> {
    let store = super::open_store(paths)?;
    match command {
        Command::List { state, rule, limit, json } => {
            let limit = limit.or((!json).then_some(50));
            list(&store.jobs(JobFilter { states: state.concat(), rule, limit }).await?, limit, json)?;
        }
        Command::Show { id, json } => {
            let job = describe(&store.job(id).await?.with_context(|| format!("there is no job {id}"))?);
            if json { print_json(&job)? } else { show(job)? }
        }
        Command::Retry(selection) => {
            return change(&store, selection, "queued", async |id| store.retry(id, Timestamp::now()).await).await;
        }
        Command::Cancel(selection) => {
            return change(&store, selection, "cancelled", async |id| store.cancel(id, Timestamp::now()).await).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn describe(job: &Job) -> Value {
    json!({
        "id": job.id,
        "rule": job.spec.rule,
        "action": job.spec.action.name(),
        "state": job.state,
        "attempts": job.attempts,
        "error": job.error,
        "event": job.spec.event,
        "created": job.created,
        "nextAttempt": (job.state == State::Queued).then_some(job.due),
        "finished": job.finished,
        "fields": job.spec.action.describe(),
        "result": job.output,
    })
}

fn list(jobs: &[Job], limit: Option<u32>, json: bool) -> anyhow::Result<()> {
    if json {
        return print_json(&jobs.iter().map(describe).collect::<Vec<_>>());
    }
    if jobs.is_empty() {
        return Ok(say!("no jobs")?);
    }
    let row = |job: &Job| {
        let created =
            job.created.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%m-%d %H:%M:%S").to_string();
        let error = truncate(job.error.as_deref().unwrap_or_default(), 80).into_owned();
        let (state, action) = (job.state.name().into(), job.spec.action.name().into());
        [job.id.to_string(), created, state, action, job.spec.rule.to_string(), job.attempts.to_string(), error]
    };
    print_table(
        ["ID", "CREATED", "STATE", "ACTION", "RULE", "TRIES", "ERROR"],
        &jobs.iter().map(row).collect::<Vec<_>>(),
    )?;
    if limit == Some(jobs.len() as u32) {
        say!("(the newest {}; raise --limit for more)", jobs.len())?;
    }
    Ok(())
}

fn show(job: Value) -> anyhow::Result<()> {
    let Value::Object(mut job) = job else { return Ok(()) };
    let sections = ["fields", "result"].map(|name| (name, job.shift_remove(name)));
    print_fields(&job, "")?;
    for (name, section) in sections {
        if let Some(Value::Object(fields)) = section {
            say!("{name}:")?;
            print_fields(&fields, "  ")?;
        }
    }
    Ok(())
}

async fn change(
    store: &Store,
    selection: Selection,
    done: &str,
    apply: impl AsyncFn(JobId) -> crate::store::Result<Change>,
) -> anyhow::Result<ExitCode> {
    let mut ids = selection.ids;
    if selection.all {
        let dead = store.jobs(JobFilter { states: State::DEAD.into(), rule: selection.rule, limit: None }).await?;
        ids.extend(dead.iter().rev().map(|job| job.id));
    }
    if ids.is_empty() {
        say!("no dead jobs")?;
    }
    let mut refusals = 0;
    for id in ids {
        let refusal = match apply(id).await? {
            Change::Made => {
                say!("{id} {done}")?;
                continue;
            }
            Change::NoSuchJob => anyhow!("there is no job {id}"),
            Change::NotWhile(state) => anyhow!("job {id} is {}, so it cannot be {done}", state.name()),
        };
        print_error(&refusal);
        refusals += 1;
    }
    Ok(if refusals == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
