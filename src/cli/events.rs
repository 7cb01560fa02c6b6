//! `openclaw events`: the history. It reads the store itself, so it needs no running gateway.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::call_if_running;
use super::output::{
    BAD, BOLD, CAUTION, DIM, GOOD, inert, local_time, paint, print_fields, print_json, print_table, say,
};
use crate::config::{self, Origin, Snapshot};
use crate::diag::Severity;
use crate::event::EventId;
use crate::explain::views;
use crate::js::Io;
use crate::lang::clock::moment;
use crate::lang::value::{text, truncate};
use crate::pipeline::Engine;
use crate::store::{EventFilter, EventSummary, OUTCOMES, Store};

const COLUMNS: [&str; 6] = ["ID", "TIME", "EVENT", "STATUS", "OUTCOME", "RULES OR REASON"];
const TAIL_REREADS: usize = 40;
const TAIL_POLL: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub enum Command {
    /// List events and refused requests, newest first
    #[command(after_help = "Example: openclaw events list --path github --outcome unmatched --since 2h")]
    List(Filters),
    /// Tell one event's whole detail: the request, each rule's verdict, the jobs and their results
    #[command(after_help = "Example: openclaw events show ID --as-test > rules/regression.yaml")]
    Show {
        id: EventId,
        /// Print a rule test that expects what this event did
        #[arg(long, conflicts_with = "json")]
        as_test: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print events as they come
    #[command(after_help = "Example: openclaw events tail --path github")]
    Tail(Filters),
    /// Send a stored event through today's rules again, past every dedupe key
    #[command(after_help = "Example: openclaw events replay ID")]
    Replay {
        id: EventId,

        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Filters {
    #[command(flatten)]
    common: CommonFilters,
    /// The event's name or family
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(OUTCOMES))]
    outcome: Vec<String>,
    /// At most so many [default: 50; for tail, the 10 to start with]
    #[arg(long)]
    limit: Option<usize>,
    /// Print JSON; for tail, one object a line
    #[arg(long)]
    json: bool,
}

/// Those that `jobs list` has too.
#[derive(Args)]
pub struct CommonFilters {
    /// A time, a date, or how long ago, such as 2h
    #[arg(long, value_parser = moment, value_name = "TIME")]
    pub since: Option<Timestamp>,
    /// As --since
    #[arg(long, value_parser = moment, value_name = "TIME")]
    pub until: Option<Timestamp>,
    /// The webhook's path
    #[arg(long, value_parser = |path: &str| anyhow::Ok(crate::rule::normal_path(path).to_owned()))]
    pub path: Option<String>,
    /// The id of a rule that matched
    #[arg(long)]
    pub rule: Option<String>,
    /// Text to look for, ignoring case
    #[arg(long)]
    pub text: Option<String>,
}

impl Filters {
    fn for_store(self, usual_limit: usize) -> EventFilter {
        let CommonFilters { since, until, path, rule, text } = self.common;

        EventFilter {
            since,
            until,
            path,
            rule,
            text,
            name: self.event,
            outcomes: self.outcome,
            limit: self.limit.unwrap_or(usual_limit),
            ..EventFilter::default()
        }
    }
}

pub async fn run(command: Command, origin: Origin) -> anyhow::Result<ExitCode> {
    let snapshot = config::load(&origin);
    let store = super::open_store(&snapshot).await?;
    let find = async |id| store.detail(id).await?.with_context(|| format!("there is no event {id}"));
    let kept = |detail: &crate::store::EventDetail| {
        detail.event.clone().context("the request was refused, so its body is not kept")
    };
    match command {
        Command::List(filters @ Filters { json, .. }) => match store.events(filters.for_store(50)).await? {
            events if json => print_json(&events)?,
            events if events.is_empty() => say!("no events")?,
            events => print_table(COLUMNS, &events.iter().map(row).collect::<Vec<_>>())?,
        },
        Command::Tail(filters @ Filters { json, .. }) => tail(&snapshot, filters.for_store(10), json).await?,
        Command::Show { id, as_test: true, .. } => {
            let detail = find(id).await?;
            say!("{}", views::as_test(&detail, &kept(&detail)?).trim_end())?;
        }
        Command::Show { id, json: true, .. } => print_json(&views::event(&find(id).await?))?,
        Command::Show { id, .. } => tell(&views::event(&find(id).await?))?,
        Command::Replay { id, json } => {
            let replayed = match call_if_running(&snapshot, Method::POST, &format!("/api/events/{id}/replay")).await? {
                Some(answer) => answer["eventId"].clone(),
                None => {
                    let snapshot = config::activate(&origin, Io::Allowed, None).await;
                    snapshot
                        .problems
                        .of(Severity::Error)
                        .next()
                        .map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem.one_line())))?;
                    let event = views::replayed(kept(&find(id).await?)?).map_err(anyhow::Error::msg)?;
                    json!(Engine::live(&snapshot, &store).submit(event).await?.event.id)
                }
            };
            if json {
                print_json(&json!({ "eventId": replayed }))?
            } else {
                say!("replayed as {0}; `openclaw events show {0}` tells what it does", text(&replayed))?
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(event: &EventSummary) -> [String; 6] {
    let what = event.path.as_ref().map_or(event.name.clone(), |path| format!("/{}", truncate(path, 40)));
    let detail: Vec<_> = Some(event.rules.join(", "))
        .filter(|rules| !rules.is_empty())
        .into_iter()
        .chain(event.reason.clone())
        .collect();
    let status = event.status.map(|status| status.to_string()).unwrap_or_default();
    [
        event.id.to_string(),
        local_time(event.time),
        what,
        status,
        event.outcome.clone(),
        truncate(&detail.join(": "), 160).into_owned(),
    ]
}

async fn tail(snapshot: &Snapshot, mut filter: EventFilter, json: bool) -> anyhow::Result<()> {
    while snapshot.database.is_none() && !snapshot.paths.store().exists() {
        tokio::time::sleep(TAIL_POLL).await;
    }
    let store: Store = super::open_store(snapshot).await?;
    // On a shared store an event may commit after one with a higher number, so the latest are read again for a while.
    let (mut marks, mut printed) = (std::collections::VecDeque::new(), std::collections::BTreeSet::new());
    let rereads = if store.is_shared() { TAIL_REREADS } else { 0 };
    loop {
        let newest = store
            .events(EventFilter { limit: 1, ..EventFilter::default() })
            .await?
            .first()
            .map_or(0, |event| event.seq);
        for event in store
            .events(EventFilter { before: Some(newest + 1), ..filter.clone() })
            .await?
            .iter()
            .rev()
            .filter(|event| printed.insert(event.seq))
        {
            if json { say!("{}", json!(event))? } else { say!("{}", inert(&row(event).join("  ")).replace('\n', " "))? }
        }
        marks.push_back(newest);
        marks.drain(..marks.len().saturating_sub(rereads + 1));
        printed.retain(|seq| *seq > marks[0]);
        (filter.after, filter.limit) = (Some(marks[0]), usize::MAX);
        tokio::time::sleep(TAIL_POLL).await;
    }
}

fn tell(detail: &Value) -> std::io::Result<()> {
    let section = |title: &str| say!("\n{}", paint(BOLD, title));
    let fields = |value: &Value, indent| value.as_object().map_or(Ok(()), |fields| print_fields(fields, indent));
    let picked = |from: &Value, names: &[&str]| {
        names.iter().map(|name| ((*name).to_owned(), from[name].clone())).collect::<Value>()
    };
    let each = |name: &str| detail[name].as_array().into_iter().flatten();
    fields(
        &picked(
            detail,
            &["id", "time", "name", "path", "status", "outcome", "reason", "verification", "trust", "cause"],
        ),
        "",
    )?;
    if detail["request"].is_object() {
        section("Request")?;
        fields(&detail["request"]["headers"], "  ")?;
        fields(&json!({ "query": Some(&detail["request"]["query"]).filter(|query| **query != json!({})) }), "  ")?;
    }
    if !detail["payload"].is_null() {
        section("Payload")?;
        say!("  {}", inert(&truncate(&detail["payload"].to_string(), 2000)))?;
    }
    for (position, verdict) in each("verdicts").enumerate() {
        (position == 0).then(|| section("Rules")).transpose()?;
        let mark = match verdict["result"].as_str() {
            Some("fired") => paint(GOOD, "✓"),
            Some("missed") => paint(BAD, "✗"),
            Some("error") => paint(BAD, "!"),
            _ => paint(DIM, "-"),
        };
        let item = verdict["item"].as_u64().map(|index| format!(" (item {index})")).unwrap_or_default();
        let nearest =
            verdict["nearest"].as_str().map(|field| format!(" (did you mean {}?)", inert(field))).unwrap_or_default();
        say!(
            "  {mark} {}{item}: {}{nearest}",
            text(&verdict["rule"]),
            inert(&truncate(&text(&verdict["detail"]), 400))
        )?;
    }
    for hold in each("holds") {
        let until = hold["due"].as_str().map(|due| format!(", until {due}")).unwrap_or_default();
        say!("  {} {}: {}{until}", paint(CAUTION, text(&hold["state"])), text(&hold["rule"]), text(&hold["reason"]))?;
    }
    for job in each("jobs") {
        section(&format!(
            "Job {}: {} of `{}`, {}",
            text(&job["id"]),
            text(&job["action"]),
            text(&job["rule"]),
            text(&job["state"])
        ))?;
        super::jobs::print_details(job, "  ")?;
    }
    for (position, child) in each("children").enumerate() {
        (position == 0).then(|| section("It led to")).transpose()?;
        say!("  {}  {}  {}", text(&child["id"]), text(&child["name"]), text(&child["outcome"]))?;
    }
    Ok(())
}
