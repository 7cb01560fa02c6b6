//! `openclaw events`: the history. It reads the store itself, so it needs no running gateway.

use std::collections::{BTreeSet, VecDeque};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::call_if_running;
use super::ids::{self, Selection};
use super::output::{
    BAD, BOLD, CAUTION, DIM, GOOD, inert, items, local_time, paint, pick, print_fields, print_json, print_object,
    print_table, say,
};
use crate::config::{self, Origin, Snapshot};
use crate::diag::Severity;
use crate::explain::{as_test, views};
use crate::js::Io;
use crate::lang::clock::moment;
use crate::lang::value::{count, text, truncate};
use crate::pipeline::Engine;
use crate::store::{ENDINGS, EventFilter, Extent, OUTCOMES};

const COLUMNS: [&str; 6] = ["ID", "TIME", "EVENT", "STATUS", "ENDING", "HOW IT ENDED"];
const MAX_UNFOLDED: usize = 3;
const TAIL_REREADS: usize = 40;
const TAIL_POLL: Duration = Duration::from_millis(250);

/// A subcommand of `events`.
#[derive(Subcommand)]
pub enum Command {
    /// List events and refused requests, newest first
    #[command(after_help = "Example: openclaw events list --path github --outcome unmatched --since 2h")]
    List(Filters),
    /// Tell one event's whole story: the request, each rule's verdict, the jobs and their results
    #[command(after_help = "Example: openclaw events show ID --as-test > rules/regression.yaml")]
    Show {
        /// Its id, the start or the end of that, or `last`
        id: String,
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
    /// Drop events that a batch, a limit or `during` holds, so that they never fire
    #[command(after_help = "Example: openclaw events discard --all --rule digest")]
    #[command(mut_arg("all", |all| all.help("Every held event")))]
    Discard(Selection),
    /// Send a stored event through today's rules again, past every dedupe key
    #[command(after_help = "Example: openclaw events replay ID")]
    Replay {
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

/// The arguments of `events list` and `tail`.
#[derive(Args)]
pub struct Filters {
    #[command(flatten)]
    common: CommonFilters,
    /// The event's name or family
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(OUTCOMES.iter().chain(&ENDINGS)))]
    outcome: Vec<String>,
    /// Also list the events that follow from another, such as emitted ones
    #[arg(long)]
    all: bool,
    /// At most so many [default: 50; for tail, the 10 to start with]
    #[arg(long)]
    limit: Option<usize>,
    /// Print JSON; for tail, one object a line
    #[arg(long)]
    json: bool,
}

/// The filters that `jobs list` has too.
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
    fn for_store(self, default_limit: usize) -> EventFilter {
        let CommonFilters { since, until, path, rule, text } = self.common;
        let (name, outcomes, limit) = (self.event, self.outcome, self.limit.unwrap_or(default_limit));
        EventFilter {
            since,
            until,
            path,
            rule,
            text,
            name,
            outcomes,
            limit,
            only_first: !self.all,
            ..EventFilter::default()
        }
    }
}

pub async fn run(command: Command, origin: Origin) -> anyhow::Result<ExitCode> {
    let snapshot = config::load(&origin);
    let store = super::open_store(&snapshot).await?;
    let find = async |id: String| {
        store
            .detail(ids::event(&store, &id).await?, Extent::Whole)
            .await?
            .with_context(|| format!("there is no event {id}"))
    };
    let kept = |detail: &crate::store::EventDetail| {
        detail.event.clone().context("the request was refused, so its body is not kept")
    };
    match command {
        Command::List(filters @ Filters { json, .. }) => {
            match views::rows(&store, &snapshot, filters.for_store(50)).await? {
                events if json => print_json(&events)?,
                events if events.is_empty() => say!("no events")?,
                events => print_table(COLUMNS, events.iter().map(row))?,
            }
        }
        Command::Tail(filters @ Filters { json, .. }) => tail(&snapshot, filters.for_store(10), json).await?,
        Command::Show { id, as_test: true, .. } => {
            let detail = find(id).await?;
            say!("{}", as_test::of_stored(&detail, &kept(&detail)?, &snapshot.rules).trim_end())?;
        }
        Command::Show { id, json: true, .. } => print_json(&views::event(&find(id).await?, &snapshot, Extent::Whole))?,
        Command::Show { id, .. } => print_event(&views::event(&find(id).await?, &snapshot, Extent::Whole))?,
        Command::Discard(Selection { all: true, rule, .. }) => {
            let key = rule.map(|id| snapshot.rules.rule(&id).map_or(id.into(), |rule| rule.key.clone()));
            say!("{} discarded", count(store.discard_held(None, key, Timestamp::now()).await?, "held event"))?;
        }
        Command::Discard(Selection { ids, .. }) => {
            for typed in ids {
                let id = ids::event(&store, &typed).await?;
                anyhow::ensure!(
                    store.discard_held(Some(id), None, Timestamp::now()).await? > 0,
                    "the event {id} is not held"
                );
                say!("{id} discarded")?;
            }
        }
        Command::Replay { id, json } => {
            let id = ids::event(&store, &id).await?.to_string();
            let replayed = match call_if_running(&snapshot, Method::POST, &format!("/api/events/{id}/replay")).await? {
                Some(answer) => answer["eventId"].clone(),
                None => {
                    let snapshot = config::activate(&origin, Io::Allowed, None).await;
                    super::fail_on(snapshot.problems.of(Severity::Error))?;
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

fn row(event: &Value) -> [String; 6] {
    let field = |name: &str, most| truncate(&text(&event[name]), most).into_owned();
    let time = text(&event["time"]).parse().map(local_time).unwrap_or_default();
    [field("id", 36), time, field("title", 50), field("status", 3), field("ending", 10), field("sentence", 160)]
}

async fn tail(snapshot: &Snapshot, mut filter: EventFilter, json: bool) -> anyhow::Result<()> {
    while snapshot.database.is_none() && !snapshot.paths.store().exists() {
        tokio::time::sleep(TAIL_POLL).await;
    }
    let store = super::open_store(snapshot).await?;
    // On a shared store an event may commit after one with a higher number, so the latest are read again for a while.
    let mut marks = VecDeque::new();
    let mut printed = BTreeSet::new();
    let rereads = if store.is_shared() { TAIL_REREADS } else { 0 };
    loop {
        let latest = store.events(EventFilter { limit: 1, ..EventFilter::default() }).await?;
        let newest = latest.first().map_or(0, |event| event.seq);
        let events = views::rows(&store, snapshot, EventFilter { before: Some(newest + 1), ..filter.clone() }).await?;
        for event in events.iter().rev().filter(|event| printed.insert(event["seq"].as_i64().unwrap_or(0))) {
            if json { say!("{}", json!(event))? } else { say!("{}", inert(&row(event).join("  ")).replace('\n', " "))? }
        }
        marks.push_back(newest);
        marks.drain(..marks.len().saturating_sub(rereads + 1));
        printed.retain(|seq| *seq > marks[0]);
        (filter.after, filter.limit) = (Some(marks[0]), usize::MAX);
        tokio::time::sleep(TAIL_POLL).await;
    }
}

fn print_event(detail: &Value) -> std::io::Result<()> {
    let section = |title: &str| say!("\n{}", paint(BOLD, title));
    let each = |name: &str| items(&detail[name]);
    say!("{}\n{}\n", paint(BOLD, inert(&text(&detail["title"]))), inert(&text(&detail["sentence"])))?;
    let head = ["id", "time", "name", "path", "status", "outcome", "reason", "verification", "trust", "cause"];
    print_fields(&pick(detail, &head), "")?;
    if each("verdicts").len() > 0 {
        section("Rules")?;
    }
    let (mut far, mut near): (Vec<_>, Vec<_>) = each("verdicts").partition(|verdict| verdict["isElsewhere"] == true);
    if far.len() <= MAX_UNFOLDED {
        near.append(&mut far);
    }
    for verdict in near {
        let mark = match verdict["result"].as_str() {
            Some("fired") => paint(GOOD, "✓"),
            Some("missed") => paint(BAD, "✗"),
            Some("error") => paint(BAD, "!"),
            _ => paint(DIM, "-"),
        };
        let item = verdict["item"].as_u64().map(|index| format!(" (item {index})")).unwrap_or_default();
        let nearest =
            verdict["nearest"].as_str().map(|field| format!(" (did you mean {}?)", inert(field))).unwrap_or_default();
        let why = inert(&truncate(&text(&verdict["detail"]), 400));
        say!("  {mark} {}{item}: {why}{nearest}", text(&verdict["rule"]))?;
        for read in items(&verdict["reads"]) {
            say!("      {} is {}", inert(&text(&read["field"])), inert(&read["found"].to_string()))?;
        }
    }
    if !far.is_empty() {
        say!("  {} {} for other kinds of delivery", paint(DIM, "-"), count(far.len(), "rule"))?;
    }
    for hold in each("holds") {
        let until = hold["due"].as_str().map(|due| format!(", until {due}")).unwrap_or_default();
        say!("  {} {}: {}{until}", paint(CAUTION, text(&hold["state"])), text(&hold["rule"]), text(&hold["reason"]))?;
    }
    for flow in each("flows") {
        let [id, rule, state, role] = ["id", "rule", "state", "role"].map(|name| text(&flow[name]));
        section(&format!("It {role} the flow {id} of `{rule}`, {state}"))?;
        super::flows::print_steps(flow)?;
    }
    let is_step =
        |job: &Value| each("flows").flat_map(|flow| items(&flow["steps"])).any(|step| step["job"] == job["id"]);
    for job in each("jobs").filter(|job| !is_step(job)) {
        let [id, action, rule, state] = ["id", "action", "rule", "state"].map(|name| text(&job[name]));
        section(&format!("Job {id}: {action} of `{rule}`, {state}"))?;
        super::jobs::print_details(job, "  ")?;
    }
    if each("children").len() > 0 {
        section("It led to")?;
    }
    for child in each("children") {
        let name = if child["isReplay"] == true { "a replay".into() } else { text(&child["name"]) };
        say!("  {}  {name}  {}", text(&child["id"]), text(&child["outcome"]))?;
    }
    if detail["isCut"] == true {
        say!("\nIt led to more than is shown here: see `flows list`, `jobs list` and `events list --all`.")?;
    }
    if detail["request"].is_object() {
        section("Request")?;
        print_fields(&pick(&detail["request"], &["method"]), "  ")?;
        print_object(&detail["request"]["headers"], "  ")?;
        if detail["request"]["query"] != json!({}) {
            print_fields(&pick(&detail["request"], &["query"]), "  ")?;
        }
    }
    if !detail["payload"].is_null() {
        section("Payload")?;
        say!("  {}", inert(&truncate(&detail["payload"].to_string(), 2000)))?;
    }
    Ok(())
}
