use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::Subcommand;
use reqwest::Method;
use serde_json::Value;

use super::client::call_if_running;
use super::output::{print_json, print_table, say};
use super::switch;
use crate::config::{self, Origin, Snapshot};
use crate::diag::did_you_mean;
use crate::js::Io;
use crate::lang::value::{items, text};
use crate::server::admin::inventory;

/// A subcommand of `plugins`.
#[derive(Subcommand)]
pub enum Command {
    /// List the plugins, with what each registered or why it did not load
    #[command(after_help = "Example: openclaw plugins list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    #[command(after_help = "Example: openclaw plugins enable my-guard")]
    /// Switch a plugin on
    Enable { id: String },
    /// Switch a plugin off
    #[command(after_help = "Example: openclaw plugins disable my-guard")]
    Disable { id: String },
    /// Copy a plugin into extensions/, switched off
    #[command(after_help = "Example: openclaw plugins install ./my-guard-1.0.0.tgz")]
    Install(super::install::Arguments),
}

pub async fn run(command: Command, origin: &Origin) -> anyhow::Result<ExitCode> {
    let snapshot = config::load(origin);
    let (id, is_on) = match command {
        Command::Enable { id } => (id, true),
        Command::Disable { id } => (id, false),
        Command::Install(arguments) => {
            return super::install::plugin(arguments, &snapshot).await.map(|()| ExitCode::SUCCESS);
        }
        Command::List { json } => {
            let report = report(&snapshot, origin).await?;
            if json { print_json(&report) } else { list(&report) }?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    let known = || snapshot.plugins.iter().map(|plugin| plugin.id.as_str());
    let hint = || did_you_mean(&id, known()).unwrap_or("none was found".into());
    ensure!(known().any(|known| known == id), "there is no plugin `{id}`; {}", hint());
    let when = switch::set(&snapshot, &[(&["plugins", "entries", &id, "enabled"], is_on.into())]).await?;
    let is_enabled = config::load(origin).plugins.iter().any(|plugin| plugin.id == id && plugin.is_enabled);
    ensure!(
        is_enabled == is_on,
        "its entry is enabled, but plugins.enabled, plugins.allow or plugins.deny keeps `{id}` off"
    );
    say!("{id} is {}, {when}", if is_on { "enabled" } else { "disabled" })?;
    if is_on {
        let report = report(&snapshot, origin).await?;
        let plugin = items(&report["plugins"]).find(|plugin| plugin["id"] == *id).unwrap_or_default();
        if let Some(why) = plugin["loadError"].as_str() {
            bail!("it does not load, so tool calls are denied and messages wait until it does or is disabled: {why}");
        }
        items(&plugin["unused"]).try_for_each(|part| say!("unused: {}", text(part)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// From the running gateway, or else from the disk.
async fn report(snapshot: &Snapshot, origin: &Origin) -> anyhow::Result<Value> {
    if let Some(report) = call_if_running(snapshot, Method::GET, "/api/plugins").await? {
        return Ok(report);
    }
    let tallies = super::open_store(snapshot).await?.tallies().await?;
    Ok(inventory::plugins(&config::activate(origin, Io::Refused, None).await, &tallies))
}

fn list(report: &Value) -> anyhow::Result<()> {
    let row = |plugin: &Value| {
        let names =
            |kind, prefix: &'static str| items(&plugin[kind]).map(move |name| format!("{prefix}{}", text(name)));
        let has: Vec<_> = names("hooks", "")
            .chain(names("tools", "tool "))
            .chain(names("commands", "/"))
            .chain(names("services", "service "))
            .chain(names("unused", "unused: "))
            .collect();
        let detail = plugin["loadError"].as_str().map_or(has.join(", "), str::to_owned);
        [text(&plugin["id"]).into(), text(&plugin["status"]).into(), detail]
    };
    let rows = items(&report["plugins"]).map(row);
    Ok(if rows.len() == 0 { say!("no plugins") } else { print_table(["PLUGIN", "STATUS", "DETAIL"], rows) }?)
}
