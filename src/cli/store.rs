//! `openclaw store`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::output::{print_json, say};
use crate::app::{lock_data, store_location};
use crate::config::{Snapshot, is_database_url};
use crate::event::Secret;
use crate::lang::value::count;
use crate::store::{Location, Store};

/// A subcommand of `store`.
#[derive(Subcommand)]
pub enum Command {
    /// Write the whole store, as of one moment, to a new SQLite file; the gateways may keep running
    #[command(after_help = "Example: openclaw store backup openclaw-2026-01-05.db")]
    Backup {
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Fill the store from a backup, with the gateways stopped
    #[command(after_help = "Example: openclaw store restore openclaw-2026-01-05.db --force")]
    Restore {
        file: PathBuf,
        /// Replace what the store holds
        #[arg(long)]
        force: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move to another store, with pending jobs and sessions, and with the gateways stopped
    #[command(after_help = "Example: openclaw store copy --to postgres://openclaw@db.example.com/openclaw")]
    Copy {
        /// A file or a postgres:// URL [default: the state directory's SQLite file]
        #[arg(long, value_name = "STORE")]
        from: Option<String>,
        /// A file or a postgres:// URL [default: settings.store]
        #[arg(long, value_name = "STORE")]
        to: Option<String>,
        /// Replace what the target holds
        #[arg(long)]
        force: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(command: Command, snapshot: &Snapshot) -> anyhow::Result<ExitCode> {
    super::fail_on(snapshot.rule_errors())?;
    match command {
        Command::Backup { file, json } => {
            ensure!(!file.exists(), "{} exists already", file.display());
            let counts = copy_to_file(store_location(snapshot)?, &file).await?;
            report(&counts, &Location::File(file), json)?;
        }
        Command::Restore { file, force, json } => {
            let _lock = lock_data(&snapshot.paths)?;
            let target = store_location(snapshot)?;
            let counts = match &target {
                // What is there may be too damaged to open.
                Location::File(path) if force => copy_to_file(Location::File(file), path).await?,
                _ => copy(Location::File(file), target.clone(), force).await?,
            };
            report(&counts, &target, json)?;
        }
        Command::Copy { from, to, force, json } => {
            let _lock = lock_data(&snapshot.paths)?;
            let local = snapshot.paths.store();
            let source = from.as_deref().map_or(Ok(Location::File(local.clone())), named)?;
            let target = to.as_deref().map_or_else(|| store_location(snapshot), named)?;
            if let Location::Postgres(_) = source {
                let nodes = Store::open(source.clone(), "").await?.nodes(jiff::Timestamp::now()).await?;
                ensure!(nodes.iter().all(|node| !node.alive), "gateways are running on {source}: stop them first");
            }
            report(&copy(source, target.clone(), force).await?, &target, json)?;
            // Left in place, its pending jobs could run a second time.
            if from.is_none() && matches!(target, Location::Postgres(_)) {
                let aside = local.with_extension("db.copied");
                std::fs::rename(&local, &aside)?;
                if !json {
                    let advice = "Name the new one in `settings.store` before you start the gateway.";
                    say!("The old store is now {}. {advice}", aside.display())?;
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn named(text: &str) -> anyhow::Result<Location> {
    // Not quoted: it may hold a password.
    ensure!(is_database_url(text) || !text.contains("://"), "a store's URL must start with postgres://");
    Ok(match Secret::new(text) {
        Some(url) if is_database_url(text) => Location::Postgres(url),
        _ => Location::File(text.into()),
    })
}

async fn copy(source: Location, target: Location, may_replace: bool) -> anyhow::Result<Value> {
    let real = |location: &Location| if let Location::File(path) = location { path.canonicalize().ok() } else { None };
    if matches!(source, Location::File(_)) && real(&source).is_none() {
        bail!("there is no store at {source}");
    }
    ensure!(
        !matches!((&source, &target), (Location::Postgres(one), Location::Postgres(other)) if one.expose() == other.expose())
            && real(&source).is_none_or(|file| Some(file) != real(&target)),
        "{source} cannot be copied onto itself; give --to, or set `settings.store`"
    );
    let context = format!("cannot copy {source}");
    Ok(source.copy_to(target, may_replace).await.context(context)?.into_iter().collect())
}

/// Under another name until it is whole.
async fn copy_to_file(source: Location, file: &std::path::Path) -> anyhow::Result<Value> {
    let draft = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().context("that is no file name")?)?
        .into_temp_path();
    let counts = copy(source, Location::File(draft.to_path_buf()), false).await?;
    for ending in ["-wal", "-shm"] {
        // An old journal would be played onto the new file.
        let _ = std::fs::remove_file(format!("{}{ending}", file.display()));
    }
    draft.persist(file)?;
    Ok(counts)
}

fn report(counts: &Value, target: &Location, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return print_json(&json!({ "to": target.to_string(), "rows": counts }));
    }
    let [events, jobs, sessions] = ["event", "job", "session"].map(|noun| count(&counts[format!("{noun}s")], noun));
    Ok(say!("{target} now holds {events}, {jobs} and {sessions}.")?)
}
