//! One connection to either database. The statements of `sql` are written once, in what both understand.

mod cell;
mod lock_set;

pub mod pool;
pub mod postgres;
pub mod sqlite;

use std::cell::{Cell as Flag, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Result;
use super::slots::Slot;
pub use cell::{Cell, FromCell, Row, ToCell};
pub use lock_set::LockSet;

/// An hour, a rule, and what is counted.
pub type CountKey = (i64, String, &'static str);

/// A connection to either database.
pub struct Db {
    backend: Backend,
    has_changed: Flag<bool>,
    /// About how many bytes this transaction adds.
    pub growth: Flag<i64>,
    /// What this transaction adds to the counts. Every call touches the same few rows, so they are written last, once.
    pub counts: RefCell<BTreeMap<CountKey, i64>>,
    /// Those of the jobs that this transaction ends. It may fill them itself; for others they are free once it commits.
    pub(super) ended: RefCell<Vec<Arc<Slot>>>,
}

enum Backend {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Connection>),
}

/// Parameters of mixed types.
macro_rules! params {
    () => { [] as [$crate::store::db::Cell; 0] };
    ($($value:expr),+ $(,)?) => { [$(&$value as &dyn $crate::store::db::ToCell),+] };
}
pub(super) use params;

impl Db {
    fn new(backend: Backend) -> Self {
        Self {
            backend,
            has_changed: Flag::new(false),
            growth: Flag::new(0),
            counts: RefCell::default(),
            ended: RefCell::default(),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    /// For the few statements that differ.
    pub fn pick<'a>(&self, sqlite: &'a str, postgres: &'a str) -> &'a str {
        if self.is_postgres() { postgres } else { sqlite }
    }

    /// Gives the number of rows changed.
    pub fn run(&self, sql: &str, params: &[Cell]) -> Result<usize> {
        let changed = match &self.backend {
            Backend::Sqlite(db) => sqlite::run(db, sql, params),
            Backend::Postgres(db) => db.run(sql, params),
        }?;
        self.has_changed.update(|before| before || changed > 0);
        Ok(changed)
    }

    /// Streams the rows until `take` says no more. It may not use this connection meanwhile.
    pub fn each(&self, sql: &str, params: &[Cell], take: &mut dyn FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut take = |row: &Row| {
            self.has_changed.update(|before| before || !sql.starts_with("SELECT"));
            take(row)
        };
        match &self.backend {
            Backend::Sqlite(db) => sqlite::each(db, sql, params, &mut take),
            Backend::Postgres(db) => db.each(sql, params, &mut take),
        }
    }

    /// Statements with no parameters and no rows.
    pub fn script(&self, sql: &str) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(db) => Ok(db.execute_batch(sql)?),
            Backend::Postgres(db) => db.script(sql),
        }
    }

    /// Starts a transaction that nothing else within `locks` runs beside.
    pub fn begin(&self, locks: &LockSet) -> Result<()> {
        self.has_changed.set(false);
        self.growth.set(0);
        self.counts.take();
        match &self.backend {
            Backend::Sqlite(db) => sqlite::run(db, "BEGIN IMMEDIATE", &[]).map(drop),
            Backend::Postgres(db) => db.begin(locks),
        }
    }

    /// Whether anything changed.
    pub fn commit(&self) -> Result<bool> {
        // In order, so that two transactions never wait for each other's rows.
        for ((hour, rule, name), amount) in self.counts.take() {
            let sql = "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT (hour, rule, name)
                       DO UPDATE SET value = counts.value + excluded.value";
            self.run(sql, &[hour.cell(), rule.cell(), name.cell(), amount.cell()])?;
        }
        let has_changed = self.has_changed.get();
        self.run("COMMIT", &[])?;
        self.ended.take().iter().for_each(|slot| slot.free());
        Ok(has_changed)
    }

    /// A failure means that there is no transaction left to undo.
    pub fn roll_back(&self) {
        self.ended.take();
        let _ = self.script("ROLLBACK");
    }

    /// Widens this transaction's locks, unless that would mean waiting.
    pub fn try_lock(&self, name: &str) -> Result<bool> {
        if let Backend::Postgres(db) = &self.backend { db.try_lock(name) } else { Ok(true) }
    }

    pub fn is_lost(&self) -> bool {
        matches!(&self.backend, Backend::Postgres(db) if db.is_lost())
    }
}
