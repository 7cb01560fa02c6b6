//! Works on the store itself, so it needs no running gateway.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::Value;

use super::ids::{self, Selection};
use super::output::{
    BOLD, exit_code, items, local_time, paint, pick, print_error, print_fields, print_json, print_object, print_table,
    say,
};
use crate::config::Snapshot;
use crate::event::flow::FlowState;
use crate::explain::views::flow as describe;
use crate::lang::value::{text, truncate};
use crate::store::{self, Answer, Extent, FlowChange, FlowDetail, FlowFilter, Store};

/// A subcommand of `flows`.
#[derive(Subcommand)]
pub enum Command {
    /// List flows, newest first
    #[command(after_help = "Example: openclaw flows list --state waiting")]
    List {
        /// Only flows in these states
        #[arg(long, value_delimiter = ',')]
        state: Vec<FlowState>,
        /// Only the flows of this rule
        #[arg(long)]
        rule: Option<String>,
        /// At most so many; default 50, or all with --json
        #[arg(long)]
        limit: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a flow's steps, and what it waits for
    #[command(after_help = "Example: openclaw flows show 3f2a9c0e5b7d1a46")]
    Show {
        /// Its id, the start or the end of that, or `last`
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Answer a flow's question
    #[command(after_help = "Example: openclaw flows answer 3f2a9c0e5b7d1a46 yes")]
    Answer {
        /// Its id, the start or the end of that, or `last`
        id: String,
        /// One of the question's choices
        #[arg(required = true)]
        choice: Vec<String>,
    },
    /// Let dead flows go on from the step that failed
    #[command(after_help = "Example: openclaw flows retry --all --rule review")]
    Retry(Selection),
    /// End flows, and cancel their queued jobs
    #[command(after_help = "Example: openclaw flows cancel 3f2a9c0e5b7d1a46")]
    Cancel(Selection),
}

pub async fn run(command: Command, snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    let store = super::open_store(snapshot).await?;
    match command {
        Command::List { state: states, rule, limit, json } => {
            let limit = limit.or((!json).then_some(50));
            list(&store.flows(FlowFilter { states, rule, before: None, limit }).await?, limit, json)?;
        }
        Command::Show { id, json } => {
            let id = ids::flow(&store, &id).await?;
            let flow = describe(
                &store
                    .flow_detail(id.clone(), Extent::Whole)
                    .await?
                    .with_context(|| format!("there is no flow {id}"))?,
            );
            if json {
                print_json(&flow)?;
            } else {
                print_fields(&pick(&flow, &["id", "rule", "state", "event", "created", "finished"]), "")?;
                print_steps(&flow)?;
            }
        }
        Command::Answer { id, choice } => {
            let id = ids::flow(&store, &id).await?;
            let answered = store.answer_flow(id, Answer::Text(choice.join(" ")), Timestamp::now()).await?;
            say!("answered: {}", answered.map_err(anyhow::Error::msg)?)?;
        }
        Command::Retry(selection) => {
            return change(&store, selection, async |id| store.retry_flow(id, Timestamp::now()).await).await;
        }
        Command::Cancel(selection) => {
            return change(&store, selection, async |id| store.cancel_flow(id, Timestamp::now()).await).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(flows: &[FlowDetail], limit: Option<u32>, json: bool) -> anyhow::Result<()> {
    if json {
        return print_json(&Vec::from_iter(flows.iter().map(describe)));
    }
    if flows.is_empty() {
        return Ok(say!("no flows")?);
    }
    let row = |detail: &FlowDetail| {
        let (flow, shown) = (&detail.flow, describe(detail));
        let step = items(&shown["steps"]).last().unwrap_or(&Value::Null);
        let waits = &step["waitsFor"];
        let until = text(&waits["until"]).parse().map(local_time).unwrap_or_default();
        let waits = waits["for"].as_str().map(|what| format!("{what}, until {until}"));
        let note = truncate(&flow.error.clone().or(waits).unwrap_or_default(), 100).into_owned();
        let name = step["id"].as_str().or(step["action"].as_str()).unwrap_or_default().to_owned();
        [flow.id.clone(), local_time(flow.created), <&str>::from(flow.state).into(), flow.rule.to_string(), name, note]
    };
    print_table(["ID", "CREATED", "STATE", "RULE", "STEP", "NOTE"], flows.iter().map(row))?;
    if limit == Some(flows.len() as u32) {
        say!("(the newest {}; raise --limit for more)", flows.len())?;
    }
    Ok(())
}

pub fn print_steps(flow: &Value) -> std::io::Result<()> {
    print_fields(&pick(flow, &["error"]), "  ")?;
    for (position, step) in items(&flow["steps"]).enumerate() {
        let id = step["id"].as_str().map(|id| format!(" `{id}`")).unwrap_or_default();
        let round = step["round"]
            .as_u64()
            .filter(|round| *round > 1)
            .map(|round| format!(", round {round}"))
            .unwrap_or_default();
        say!(
            "  {}",
            paint(BOLD, format!("{}. {}{id}, {}{round}", position + 1, text(&step["action"]), text(&step["state"])))
        )?;
        print_object(&step["fields"], "    ")?;
        print_fields(
            &pick(
                step,
                &["waitsFor", "result", "event", "error", "lastError", "tokens", "cost", "began", "ended", "job"],
            ),
            "    ",
        )?;
    }
    Ok(())
}

async fn change(
    store: &Store,
    selection: Selection,
    apply: impl AsyncFn(String) -> store::Result<FlowChange>,
) -> anyhow::Result<ExitCode> {
    let (Selection { ids: typed, all, rule }, mut ids) = (selection, Vec::new());
    for typed in &typed {
        ids.push(ids::flow(store, typed).await?);
    }
    if all {
        let dead = store.flows(FlowFilter { states: vec![FlowState::Dead], rule, ..FlowFilter::default() }).await?;
        ids.extend(dead.into_iter().rev().map(|detail| detail.flow.id));
    }
    if ids.is_empty() {
        say!("no dead flows")?;
    }
    let mut is_success = true;
    for id in ids {
        match apply(id.clone()).await? {
            Ok(done) => say!("{id} {done}")?,
            Err(why) => {
                print_error(&anyhow!(why));
                is_success = false;
            }
        }
    }
    Ok(exit_code(is_success))
}
