//! The PostgreSQL backend. Each connection belongs to one thread, which waits for it as it would for SQLite.

use std::cell::{Cell as Flag, RefCell};
use std::collections::HashMap;
use std::error::Error;
use std::net::IpAddr;

use std::time::Duration;

use bytes::BytesMut;
use futures_util::TryStreamExt;

use tokio::runtime::Runtime;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, NoTls, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Backend, Cell, Db, LockSet, Row};
use crate::pattern;
use crate::store::{Result, StoreError};

/// The schema's version is how many of these have run. A released one is never edited.
const MIGRATIONS: &[&str] =
    &[include_str!("../migrations/postgres_0001.sql"), include_str!("../migrations/postgres_0002.sql")];
/// Sets our advisory locks apart from other programs'.
const LOCK_SPACE: i32 = 0x636c_6177;
const WHOLE_STORE: i32 = -1;
const NODES: i32 = -2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// A node that freezes inside a transaction loses its locks within seconds. A plan made while the queue was empty
/// must not scan it once it is full.
const SESSION: &str = "SET search_path = openclaw; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '4s'; SET tcp_user_timeout = '8s'; SET lock_timeout = '15s';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

type Fault = Box<dyn Error + Sync + Send>;

/// A server's address and TLS settings.
pub struct Server {
    config: Config,
    tls: Option<MakeRustlsConnect>,
}

/// A blocking client.
pub struct Connection {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    is_lost: Flag<bool>,
    runtime: Runtime,
}

impl Server {
    /// A server on another machine is reached over TLS, and its certificate is checked, unless `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver knows neither of these in full.
        let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let (ours, others): (Vec<_>, Vec<_>) = query.split('&').filter(|pair| !pair.is_empty()).partition(is_ours);
        let given = |name: &str| {
            let value = ours.iter().find_map(|pair| pair.strip_prefix(name))?;
            Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy())
        };
        let (mode, roots) = (given("sslmode="), given("sslrootcert="));
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(failure)?;
        let is_loopback = |name: &str| name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if !is_loopback(name));
        let is_here = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let is_plain = mode.map_or(roots.is_none() && is_here, |mode| mode == "disable");
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require }).application_name("openclaw");
        let idle = Duration::from_secs(10);
        config.connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(idle).keepalives_idle(idle);
        let tls = (!is_plain).then(|| tls(roots.filter(|roots| roots != "system").as_deref())).transpose();
        Ok(Self { config, tls: tls.map_err(|error| StoreError::Refused(format!("cannot set up TLS: {error}")))? })
    }

    pub fn connect(&self) -> Result<Db> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connecting = async {
            match self.tls.clone() {
                Some(tls) => {
                    self.config.connect(tls).await.map(|(client, connection)| (client, tokio::spawn(connection)))
                }
                None => self.config.connect(NoTls).await.map(|(client, connection)| (client, tokio::spawn(connection))),
            }
        };
        let connected = runtime.block_on(async { tokio::time::timeout(2 * CONNECT_TIMEOUT, connecting).await });
        let (client, _) = connected.map_err(|_| no_answer())?.map_err(failure)?;
        let connection = Connection { client, statements: RefCell::default(), is_lost: Flag::new(false), runtime };
        connection.script(SESSION)?;
        Ok(Db::new(Backend::Postgres(Box::new(connection))))
    }

    /// Of several nodes that start together, one migrates and the others wait.
    pub fn migrated(&self) -> Result<Db> {
        let db = self.connect()?;
        if version(&db)? < MIGRATIONS.len() {
            db.begin(&LockSet::Everything)?;
            // A user who was given the schema may lack the right to make one.
            db.script(
                "DO $$ BEGIN IF to_regnamespace('openclaw') IS NULL THEN CREATE SCHEMA openclaw; END IF; END $$;
                       CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
            )?;
            for (position, migration) in MIGRATIONS.iter().enumerate().skip(version(&db)?) {
                db.script(&format!("{migration}; INSERT INTO migrations VALUES ({position} + 1)"))?;
            }
            // A new version may count more of what is stored.
            crate::store::sql::prune::measure(&db)?;
            db.commit()?;
        }
        Ok(db)
    }
}

fn version(db: &Db) -> Result<usize> {
    let number = |sql| {
        let mut found = 0_u32;
        db.each(sql, &[], &mut |row| row.get(0).map(|number| found = number).map(|()| true)).map(|()| found)
    };
    let has_table =
        number("SELECT count(*) FROM pg_tables WHERE schemaname = 'openclaw' AND tablename = 'migrations'")? > 0;
    let found = if has_table { number("SELECT coalesce(max(version), 0) FROM migrations")? } else { 0 };
    let known = MIGRATIONS.len() as u32;
    if found > known { Err(StoreError::Newer { found, known }) } else { Ok(found as usize) }
}

fn tls(roots: Option<&str>) -> Result<MakeRustlsConnect, Fault> {
    crate::tls::client(roots.map(std::path::Path::new)).map(MakeRustlsConnect::new)
}

fn failure(error: tokio_postgres::Error) -> StoreError {
    // Without the server's detail, which may quote a row.
    let causes = || crate::diag::with_causes(&error);
    StoreError::Postgres {
        why: error.as_db_error().map_or_else(causes, |said| said.message().into()),
        is_deadlock: error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED),
    }
}

fn no_answer() -> StoreError {
    StoreError::Postgres { why: "the server does not answer".into(), is_deadlock: false }
}

/// SQLite's `?` and `?N` as `$N`, and without its hints.
fn translated(sql: &str) -> String {
    let mut count = 0;
    let replace = |found: &regex::Captures| match found.get(1).map(|number| number.as_str()) {
        None => String::new(),
        Some("") => {
            count += 1;
            format!("${count}")
        }
        Some(number) => format!("${number}"),
    };
    pattern!(r"\?(\d*)|INDEXED BY \w+").replace_all(sql, replace).into_owned()
}

impl Connection {
    fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(ANSWER_TIMEOUT, call).await });
        let is_survived = |error: &tokio_postgres::Error| {
            error.as_db_error().is_some_and(|said| said.parsed_severity() == Some(Severity::Error))
        };
        self.is_lost
            .update(|was| was || !outcome.as_ref().is_ok_and(|answer| answer.as_ref().err().is_none_or(is_survived)));
        outcome.map_err(|_| no_answer())?.map_err(failure)
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.get()
    }

    fn prepared(&self, sql: &str) -> Result<Statement> {
        if let Some(known) = self.statements.borrow().get(sql) {
            return Ok(known.clone());
        }
        let statement = self.wait(self.client.prepare(&translated(sql)))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    pub fn run(&self, sql: &str, params: &[Cell]) -> Result<usize> {
        Ok(self.wait(self.client.execute_raw(&self.prepared(sql)?, params))? as usize)
    }

    /// It reads to the end even when no more rows are wanted, because an error may come last.
    pub fn each(&self, sql: &str, params: &[Cell], take: &mut dyn FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut rows = std::pin::pin!(self.wait(self.client.query_raw(&self.prepared(sql)?, params))?);
        let mut wants_more = true;
        while let Some(row) = self.wait(rows.try_next())? {
            let cell = |column| row.try_get(column).map_err(failure);
            let cells = (0..row.len()).map(cell).collect::<Result<Vec<Cell>>>()?;
            wants_more = wants_more && take(&Row(&cells))?;
        }
        Ok(())
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        if self.is_lost() { Err(no_answer()) } else { self.wait(self.client.batch_execute(sql)) }
    }

    pub fn begin(&self, locks: &LockSet) -> Result<()> {
        self.script(&match locks {
            LockSet::Nothing => "BEGIN".into(),
            LockSet::Nodes => format!("BEGIN; SELECT pg_advisory_xact_lock({LOCK_SPACE}, {NODES})"),
            LockSet::Everything => format!("BEGIN; SELECT pg_advisory_xact_lock({LOCK_SPACE}, {WHOLE_STORE})"),
            LockSet::Only(locks) => format!(
                "BEGIN; SELECT pg_advisory_xact_lock_shared({LOCK_SPACE}, {WHOLE_STORE});
                 SELECT count(pg_advisory_xact_lock({LOCK_SPACE}, lock)) FROM unnest(ARRAY{:?}::int[]) AS lock",
                Vec::from_iter(locks)
            ),
        })
    }

    pub fn try_lock(&self, name: &str) -> Result<bool> {
        let lock = [Cell::Int(LOCK_SPACE.into()), Cell::Int(LockSet::lock_of(name).into())];
        Ok(self.run("SELECT 1 WHERE pg_try_advisory_xact_lock(?, ?)", &lock)? > 0)
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Fault> {
        match *self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) if *wanted == Type::INT4 => i32::try_from(number)?.to_sql(wanted, out),
            Self::Int(number) => number.to_sql_checked(wanted, out),
            // PostgreSQL's text cannot hold NUL, and one in a sender's key must not refuse the event for ever.
            Self::Text(text) if text.contains('\0') => text.replace('\0', "\u{2400}").to_sql_checked(wanted, out),
            Self::Text(text) => text.to_sql_checked(wanted, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(given: &Type, raw: &'a [u8]) -> Result<Self, Fault> {
        Ok(match *given {
            Type::INT8 => Self::Int(i64::from_sql(given, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(given, raw)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(given, raw)?.into()),
            Type::BYTEA => Self::Bytes(raw),
            _ => Self::Text(std::str::from_utf8(raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Fault> {
        Ok(Self::Null)
    }

    fn accepts(given: &Type) -> bool {
        [Type::INT8, Type::INT4, Type::BOOL, Type::BYTEA, Type::TEXT].contains(given)
    }
}
