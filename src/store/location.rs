//! Where a store is: opening it, and copying it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::db::pool::{Connect, Pool, Signals};
use super::db::{Db, postgres, sqlite};
use super::{Result, Store, StoreError, sql};
use crate::event::Secret;

const POSTGRES_WRITERS: usize = 3;

/// A SQLite file or a PostgreSQL server.
#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    /// Its URL.
    Postgres(Secret),
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            // No URL parser: the driver takes passwords that are not valid in one.
            Self::Postgres(url) => {
                let after_scheme = url.expose().split_once("://").map_or("", |(_, rest)| rest);
                let place = if after_scheme.contains("password=") {
                    ""
                } else {
                    after_scheme.rsplit('@').next().unwrap_or_default()
                };
                write!(f, "postgres://{}", place.split('?').next().unwrap_or_default())
            }
        }
    }
}

async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| StoreError::Closed)?
}

impl Location {
    fn migrated(&self) -> Result<Db> {
        match self {
            Self::File(path) => sqlite::open(path),
            Self::Postgres(url) => postgres::Server::parse(url.expose())?.migrated(),
        }
    }

    /// Gives how many rows each table had. With `may_replace`, the target need not be empty.
    pub async fn copy_to(self, target: Self, may_replace: bool) -> Result<Vec<(&'static str, u64)>> {
        on_own_thread(move || {
            // An older file is brought up to date, but one that is no store must not become an empty one.
            if let Self::File(path) = &self {
                sqlite::open_reader(path)?;
            }
            sql::copy::whole(&self.migrated()?, &target.migrated()?, may_replace)
        })
        .await
    }
}

impl Store {
    /// `node` names this gateway among those that share the store, the same after a restart.
    pub async fn open(location: Location, node: &str) -> Result<Self> {
        let file = if let Location::File(path) = &location { Some(path.clone()) } else { None };
        let checkpoints = file.clone().map(sqlite::start_checkpoints).transpose()?;
        let (is_shared, writers, writing, reading): (_, _, Connect, Connect) = match location {
            Location::File(path) => {
                (false, 1, only(sqlite::open(&path)?), Arc::new(move || sqlite::open_reader(&path)))
            }
            Location::Postgres(url) => {
                let migrate =
                    move || postgres::Server::parse(url.expose()).and_then(|server| server.migrated().map(|_| server));
                let server = on_own_thread(migrate).await?;
                let connect: Connect = Arc::new(move || server.connect());
                (true, POSTGRES_WRITERS, connect.clone(), connect)
            }
        };
        let quick_reads = Pool::start(if is_shared { 2 } else { 1 }, reading.clone(), None)?;
        let searches = Pool::start(2, reading, None)?;
        let store = Self::on(writers, writing.clone(), checkpoints)?;
        let upkeep =
            if is_shared { Pool::start(1, writing, Some(store.signals.clone()))? } else { store.writers.clone() };
        Ok(Self { quick_reads, searches, upkeep, is_shared, file: file.map(Into::into), node: node.into(), ..store })
    }

    /// For dry runs.
    pub fn in_memory() -> Result<Self> {
        Self::on(1, only(sqlite::open_in_memory()?), None)
    }

    /// For a backtest, which may be too large for memory.
    pub fn scratch() -> Result<Self> {
        Self::on(0, only(sqlite::open_scratch()?), None)
    }

    /// The writers read too. With no threads, each caller does its own work.
    fn on(threads: usize, connect: Connect, checkpoints: Option<std::sync::mpsc::SyncSender<()>>) -> Result<Self> {
        let signals = Arc::new(Signals {
            changes: watch::Sender::new(()),
            is_healthy: AtomicBool::new(true),
            size: 0.into(),
            checkpoints,
        });
        let writers = match threads {
            0 => Pool::inline(connect, signals.clone()),
            _ => Pool::start(threads, connect, Some(signals.clone()))?,
        };
        Ok(Self {
            quick_reads: writers.clone(),
            searches: writers.clone(),
            upkeep: writers.clone(),
            writers,
            signals,
            is_shared: false,
            file: None,
            node: "".into(),
            health: Arc::default(),
            latest_event: Arc::default(),
        })
    }
}

/// For a connection that is never lost.
fn only(db: Db) -> Connect {
    let db = Mutex::new(Some(db));
    Arc::new(move || db.lock().take().ok_or(StoreError::Closed))
}
