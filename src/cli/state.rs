//! The rules' memory. It works on the store itself, so it needs no running gateway.

use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::json;

use super::output::{inert, local_time, print_json, print_table, say};
use crate::config::Snapshot;
use crate::event::Provenance;
use crate::event::flow::{MemoryChange, MemoryChangeKind};
use crate::lang::value::{text, truncate};
use crate::rule::memory::{DEFAULT_LIFETIME, check_change, parse_lifetime};
use crate::store::Remembered;

/// A subcommand of `state`.
#[derive(Subcommand)]
pub enum Command {
    /// List the remembered values
    #[command(after_help = "Example: openclaw state list seen:")]
    List {
        /// Only keys that start with this
        prefix: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print one value; exit 1 if there is none
    #[command(after_help = "Example: openclaw state get away")]
    Get {
        /// Its key
        key: String,
        /// Print it as JSON, also if it is a text
        #[arg(long)]
        json: bool,
    },
    /// Store a value, as your own text
    #[command(after_help = "Example: openclaw state set away true --for 7d")]
    Set {
        /// Its key
        key: String,
        /// JSON, or else a text
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// A period, or `forever`
        #[arg(long = "for", default_value = DEFAULT_LIFETIME, value_name = "PERIOD")]
        lifetime: String,
    },
    /// Forget a value
    #[command(after_help = "Example: openclaw state delete away")]
    Delete {
        /// Its key
        key: String,
    },
}

pub async fn run(command: Command, snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    // What is set before the first start must last too.
    let store = if matches!(command, Command::Set { .. }) && !snapshot.paths.store().exists() {
        super::ensure_store_is_known(snapshot)?;
        super::open_or_create_store(snapshot).await?
    } else {
        super::open_store(snapshot).await?
    };
    let now = Timestamp::now();
    let find = async |key: &str| {
        store.recall(vec![key.into()], now).await?.pop().with_context(|| format!("nothing is remembered under `{key}`"))
    };
    let change = async |key, kind, lifetime| {
        let change = check_change(MemoryChange { key, kind, lifetime }).map_err(anyhow::Error::msg)?;
        store.change_memory(change, Provenance::OWNER, now).await?.map_err(anyhow::Error::msg)
    };
    match command {
        Command::List { prefix, json } => list(&store.memory(prefix.unwrap_or_default(), now).await?, json)?,
        Command::Get { key, json: true } => print_json(&find(&key).await?.value)?,
        Command::Get { key, json: false } => say!("{}", inert(&text(&find(&key).await?.value)))?,
        Command::Set { key, value, lifetime } => {
            let value = serde_json::from_str(&value).unwrap_or_else(|_| value.into());
            change(key, MemoryChangeKind::Set(value), parse_lifetime(&lifetime).map_err(anyhow::Error::msg)?).await?;
        }
        Command::Delete { key } => {
            // A value that cannot be read can still be deleted.
            let is_there = store.memory(key.clone(), now).await?.iter().any(|found| found.key == key);
            anyhow::ensure!(is_there, "nothing is remembered under `{key}`");
            change(key, MemoryChangeKind::Forget, None).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(values: &[Remembered], json: bool) -> anyhow::Result<()> {
    let row = |it: &Remembered| {
        let (trust, expires) =
            (text(&json!(it.provenance.trust)).into_owned(), it.expires.map_or("never".into(), local_time));
        [it.key.clone(), truncate(&it.value.to_string(), 80).into_owned(), trust, expires]
    };
    match values {
        _ if json => print_json(&values),
        [] => Ok(say!("nothing is remembered")?),
        _ => Ok(print_table(["KEY", "VALUE", "TRUST", "EXPIRES"], values.iter().map(row))?),
    }
}
