//! One event through the live code, on a store in memory and with no worker.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::{ArgGroup, Args};
use jiff::Timestamp;

use super::live::Live;
use super::{UNREADABLE, explain};
use crate::cli::output::{print_error, print_json};
use crate::config::Snapshot;
use crate::event::Event;
use crate::explain::Report;
use crate::explain::sample::{self, Sample, Trigger};
use crate::inbound::Verifier;
use crate::pipeline::{Engine, Mode, Stubs};
use crate::rule::spec::{EventSpec, Method};
use crate::store::Store;

// The flags of a dry run.
#[derive(Args)]
#[command(group(ArgGroup::new("trigger").args(["path", "event"])))]
pub struct Arguments {
    /// Try a webhook on this path, such as `github` or `alerts?team=ops`
    #[arg(long)]
    path: Option<String>,
    /// Try an event of this name, such as `job:failed`
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// The request's method
    #[arg(short = 'X', long, default_value = "POST", requires = "path")]
    method: Method,
    /// A request header, as 'name: value' (repeatable)
    #[arg(short = 'H', long = "header", value_name = "HEADER", requires = "trigger")]
    headers: Vec<String>,
    /// The body: a file, or - for standard input
    #[arg(long, value_name = "FILE", requires = "trigger")]
    payload: Option<PathBuf>,
    /// Check the token or the signature too
    #[arg(long, requires = "path")]
    verify: bool,
    /// Pretend that it is this time, such as 2026-01-05T09:00:00Z
    #[arg(long, value_name = "TIME", requires = "trigger")]
    now: Option<Timestamp>,
    /// What a flow's step gives, as JSON, as text, or from a file with ID=@FILE (repeatable)
    #[arg(long = "result", value_name = "ID=JSON", requires = "trigger")]
    results: Vec<String>,
    /// Really perform the steps that only read: an agent with no tools, and a GET. Tests compare the model's typed answers with theirs
    #[arg(long)]
    live: bool,
    /// List the rules and steps that no test reaches
    #[arg(long, conflicts_with = "trigger")]
    pub coverage: bool,
    /// Run again whenever a rule file or the config is saved
    #[arg(long, conflicts_with = "live")]
    pub watch: bool,
    /// Let scripts write files, run commands and use the network
    #[arg(long)]
    pub allow_io: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Arguments {
    pub fn is_suite(&self) -> bool {
        self.path.is_none() && self.event.is_none()
    }

    /// The files of the event to try.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.payload.iter()
    }

    pub fn live(&self) -> Option<Live> {
        self.live.then(|| Live::new(self.is_suite()))
    }

    fn stubs<'a>(&self, snapshot: &Snapshot) -> anyhow::Result<Stubs<'a>> {
        let read = |given: &String| {
            let (id, value) = given.split_once('=').ok_or_else(|| anyhow!("write --result ID=JSON"))?;
            let bytes = value
                .strip_prefix('@')
                .map_or(Ok(value.to_owned().into()), |file| sample::read_payload(file.as_ref()))?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            anyhow::Ok((id.to_owned(), serde_json::from_str(&text).unwrap_or_else(|_| text.into())))
        };
        let results = self.results.iter().map(read).collect::<Result<_, _>>()?;
        Stubs::new(results, Default::default(), &snapshot.rules).map_err(anyhow::Error::msg)
    }

    pub fn sample(&self) -> anyhow::Result<Sample> {
        let event = self.event.clone().map(|name| EventSpec { name, ..EventSpec::default() });
        let mut headers = sample::header_lines(&self.headers)?;
        let body = self.payload.as_ref().map(|file| sample::read_body(file, &mut headers)).transpose()?;
        let trigger = Trigger::new(self.path.as_deref(), event)?;
        Ok(Sample { trigger, method: self.method, headers, body: body.unwrap_or_default() })
    }
}

pub async fn run(
    snapshot: &Snapshot,
    store: &Store,
    arguments: &Arguments,
    sample: Sample,
) -> anyhow::Result<ExitCode> {
    let now = arguments.now.unwrap_or_else(Timestamp::now);
    let (title, report) = match sample.into_event(&snapshot.routes, &snapshot.rules, now, arguments.verify) {
        Ok(event) => {
            let title = event.path().map_or(event.name.clone(), |path| {
                format!("{} /{}/{path}", arguments.method.name(), snapshot.routes.base)
            });
            let notes = obstacles(snapshot, &event);
            let live = arguments.live();
            let mut stubs = arguments.stubs(snapshot)?;
            stubs.source = live.as_ref().map(|live| live as _);
            let engine = Engine { stubs: Some(&stubs), ..Engine::new(snapshot, store, Mode::DryRun) };
            let mut report = crate::explain::dry_run(engine, event).await?;
            report.notes.extend(notes.into_iter().chain(live.as_ref().map(|live| live.tally.lock().to_string())));
            (title, report)
        }
        Err(refusal) if refusal.status == 400 => {
            print_error(&anyhow!("cannot read the payload: {}", refusal.reason));
            return Ok(ExitCode::from(UNREADABLE));
        }
        Err(refusal) => {
            let verb = if refusal.status == 200 { "answered" } else { "refused" };
            let report = Report { status: Some(refusal.status), notes: vec![refusal.reason], ..Report::default() };
            (format!("{verb} before any rule"), report)
        }
    };
    if arguments.json {
        print_json(&report)?
    } else {
        explain::print(&title, &report, &snapshot.rules)?
    }
    Ok(ExitCode::SUCCESS)
}

/// What would keep a real request from the rules that this dry run reached.
fn obstacles(snapshot: &Snapshot, event: &Event) -> Vec<String> {
    let mut notes = Vec::new();
    if snapshot.rules.rules().is_empty() {
        notes.push(format!(
            "there are no rules: put a file in {}, or name one with --rules",
            snapshot.paths.rules().display()
        ));
    }
    let Some(request) = &event.request else { return notes };
    if snapshot.event_sources.contains_key(&request.path) {
        return notes;
    }
    let endpoint = snapshot.routes.endpoints.get(&request.path);
    let verifier = endpoint.and_then(|endpoint| endpoint.verifier.as_ref());
    let will_borrow = !snapshot.paths.config.exists() && endpoint.is_some_and(|endpoint| endpoint.borrows_hook_token);
    match verifier.filter(|_| request.verified) {
        _ if will_borrow => {}
        Some(verifier) => notes.extend(
            Verifier::outage(verifier)
                .map(|why| format!("the gateway would answer 503, as the endpoint has no secret: {why}")),
        ),
        None if snapshot.routes.hook_token.is_none() && snapshot.paths.config.exists() => {
            notes.push("the gateway would answer 404: this path takes hooks.token, and hooks.enabled is off".into());
        }
        None if request.headers.get("x-github-event").is_some() => {
            notes.push("GitHub cannot send hooks.token: declare an endpoint for this path with `verify: { scheme: github, ... }`".into());
        }
        None => {}
    }
    notes
}
