//! Where a store is: opening it, and copying it.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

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
        let store = match location {
            Location::File(path) => {
                let writing = only(sqlite::open(&path)?);
                let signals = Arc::new(Signals::new(Some(sqlite::start_checkpoints(path.clone())?)));
                let file = Some(path.as_path().into());
                let reading: Connect = Arc::new(move || sqlite::open_reader(&path));
                let (quick_reads, searches) = (Pool::readers(1, &reading)?, Pool::readers(2, &reading)?);
                Self { quick_reads, searches, file, ..Self::on(Pool::writers(1, &writing, &signals)?, signals) }
            }
            Location::Postgres(url) => {
                let migrate =
                    move || postgres::Server::parse(url.expose()).and_then(|server| server.migrated().map(|_| server));
                let server = on_own_thread(migrate).await?;
                let (connect, signals): (Connect, _) =
                    (Arc::new(move || server.connect()), Arc::new(Signals::new(None)));
                let (quick_reads, searches) = (Pool::readers(2, &connect)?, Pool::readers(2, &connect)?);
                let (upkeep, writers) =
                    (Pool::writers(1, &connect, &signals)?, Pool::writers(POSTGRES_WRITERS, &connect, &signals)?);
                Self { quick_reads, searches, upkeep, is_shared: true, ..Self::on(writers, signals) }
            }
        };
        Ok(Self { node: node.into(), ..store })
    }

    /// For dry runs. It is made when it is first used.
    pub fn in_memory() -> Result<Self> {
        let (connect, signals): (Connect, _) = (Arc::new(sqlite::open_in_memory), Arc::new(Signals::new(None)));
        Ok(Self::on(Pool::writers(1, &connect, &signals)?, signals))
    }

    /// For a command that ends with its work. It leaves out events that lead to none, and so may never be made.
    pub fn for_work_only() -> Result<Self> {
        Ok(Self { keeps_history: false, ..Self::in_memory()? })
    }

    /// For a backtest, which may be too large for memory.
    pub fn scratch() -> Result<Self> {
        Ok(Self::on(Pool::inline(only(sqlite::open_scratch()?)), Arc::new(Signals::new(None))))
    }

    /// The writers read too.
    fn on(writers: Pool, signals: Arc<Signals>) -> Self {
        Self {
            quick_reads: writers.clone(),
            searches: writers.clone(),
            upkeep: writers.clone(),
            writers,
            signals,
            is_shared: false,
            keeps_history: true,
            file: None,
            node: "".into(),
            health: Arc::default(),
            large_events: Arc::default(),
            slots: Arc::default(),
        }
    }
}

/// For a connection that is never lost.
fn only(db: Db) -> Connect {
    let db = Mutex::new(Some(db));
    Arc::new(move || db.lock().take().ok_or(StoreError::Closed))
}
