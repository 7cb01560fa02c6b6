//! `message send`, `system event` and `agent`, with which OpenClaw's scripts ask for work.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::RuleFiles;
use super::output::{print_json, say};
use crate::config::{self, Cause, Paths};
use crate::event::{Event, Lineage, Provenance, names};
use crate::js::CAUSE_VARIABLE;
use crate::lang::value::text;
use crate::pipeline::Engine;
use crate::store::State;

/// What all three take.
#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    rules: RuleFiles,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The subcommand of `message`.
#[derive(Subcommand)]
pub enum Message {
    /// Queue a chat message
    #[command(after_help = "Example: openclaw message send --channel telegram --message 'The backup is done.'")]
    Send {
        #[command(flatten)]
        request: Outgoing,
        #[command(flatten)]
        common: Common,
    },
}

/// A message.
#[derive(Args, Serialize)]
pub struct Outgoing {
    #[arg(long, short, allow_hyphen_values = true, value_name = "TEXT")]
    message: String,
    /// Default: your latest chat; with --target, telegram
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// The chat
    #[arg(long = "target", short = 't', alias = "to", allow_hyphen_values = true, value_name = "ID")]
    to: Option<String>,
    /// The channel's account
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// A Telegram topic
    #[arg(long = "thread-id", value_name = "ID")]
    topic: Option<String>,
}

/// The subcommand of `system`.
#[derive(Subcommand)]
pub enum System {
    /// Leave a note for the agent, as `wake` does
    #[command(after_help = "Example: openclaw system event --text 'The deploy has ended.' --mode now")]
    Event {
        #[command(flatten)]
        request: Wake,
        #[command(flatten)]
        common: Common,
    },
}

/// A note.
#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wake {
    #[arg(long, allow_hyphen_values = true)]
    text: String,
    /// When the agent reads it
    #[arg(long, value_parser = ["now", "next-heartbeat"], default_value = "next-heartbeat")]
    mode: String,
    /// Default: the main session
    #[arg(long, value_name = "KEY")]
    session_key: Option<String>,
}

/// The arguments of `agent`.
#[derive(Args)]
#[command(after_help = "Example: openclaw agent --message 'Sum up today.' --deliver")]
pub struct Agent {
    #[command(flatten)]
    pub request: Run,
    #[command(flatten)]
    pub common: Common,
}

/// A run.
#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[arg(long, short, allow_hyphen_values = true, value_name = "TEXT")]
    message: String,
    #[arg(long = "agent", value_name = "ID")]
    agent_id: Option<String>,
    /// A session that is kept between runs
    #[arg(long, alias = "session-id", value_name = "KEY")]
    session_key: Option<String>,
    /// Send the reply to a chat, and do not wait for it
    #[arg(long)]
    pub deliver: bool,
    /// Where --deliver sends
    #[arg(long, alias = "reply-channel", value_name = "NAME")]
    channel: Option<String>,
    /// The chat there
    #[arg(long, short, alias = "reply-to", allow_hyphen_values = true, value_name = "ID")]
    to: Option<String>,
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    #[arg(long = "timeout", value_name = "SECONDS")]
    timeout_seconds: Option<u64>,
}

/// Stores the job, whether or not the gateway runs. `waits` prints its output once it is done.
pub async fn run(
    action: &str,
    request: impl Serialize,
    waits: bool,
    Common { rules, json }: Common,
    paths: Paths,
) -> anyhow::Result<ExitCode> {
    let (mut origin, cause) = (rules.origin(paths), std::env::var(CAUSE_VARIABLE).ok());
    let lineage = match cause.as_deref().map(serde_json::from_str::<Cause>) {
        Some(Ok(Cause { lineage, state, config, rules })) => {
            (origin.paths.state, origin.paths.config, origin.rules) = (state, config, rules);
            lineage
        }
        None if std::io::stdin().is_terminal() => Lineage::new(Provenance::OWNER),
        // Nothing says where a program has its text from.
        _ => Lineage::new(Provenance::external("command".into())),
    };
    let snapshot = config::load(&origin);
    super::ensure_store_is_known(&snapshot)?;
    let store = super::open_or_create_store(&snapshot).await?;
    let mut payload = json!(request);
    payload["action"] = action.into();
    let processed = Engine::live(&snapshot, &store)
        .submit(Event::new(names::REQUEST, Timestamp::now(), payload.into(), lineage))
        .await?;
    if let Some(fault) = &processed.plan.rejection {
        bail!("{fault}");
    }
    let id = processed.receipt.firings.iter().flat_map(|firing| &firing.jobs).next().context("it was not queued")?.id;
    let is_down = || !store.is_shared() && super::client::local_address(&snapshot.paths).is_err();
    let mut answer = json!({ "ok": true, "jobId": id });
    while waits && answer.get("output").is_none() {
        let job = store.job(id).await?.context("its job is gone")?;
        match job.state {
            State::Done => answer["output"] = job.output["output"].clone(),
            State::Queued | State::Running if !is_down() => tokio::time::sleep(Duration::from_millis(50)).await,
            State::Queued | State::Running => bail!("the job {id} waits for the gateway, which is not running"),
            state => bail!("the job {id} is {}: {}", state.name(), job.error.unwrap_or_default()),
        }
    }
    match answer.get("output") {
        _ if json => print_json(&answer)?,
        Some(output) => say!("{}", text(output))?,
        None => {
            say!("queued as the job {id}{}", if is_down() { ", which waits for the gateway to start" } else { "" })?
        }
    }
    Ok(ExitCode::SUCCESS)
}
