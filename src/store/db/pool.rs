//! Threads that each own one connection. Writes that arrive during one commit share the next.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::{Db, LockSet};
use crate::store::{Result, StoreError};

const MAX_GROUP: usize = 256;
const COMMITS_PER_CHECKPOINT: u64 = 32;

/// A maker of connections.
pub type Connect = Arc<dyn Fn() -> Result<Db> + Send + Sync>;

/// A queue of calls, and what runs them.
#[derive(Clone)]
pub struct Pool(Executor);

#[derive(Clone)]
enum Executor {
    Threads(mpsc::Sender<Box<dyn Call>>),
    Caller(Arc<Mutex<Connection>>, Arc<Signals>),
}

/// What the writers tell of their commits.
pub struct Signals {
    pub changes: watch::Sender<()>,
    /// Whether the latest write succeeded.
    pub is_healthy: AtomicBool,
    /// The bytes in use: the latest measure, and what this process has added since.
    pub size: AtomicI64,
    /// Nudged now and then while commits keep coming.
    pub checkpoints: Option<mpsc::SyncSender<()>>,
}

trait Call: Send {
    fn locks(&self) -> &LockSet;
    /// May be made again, after a rollback.
    fn attempt(&mut self, db: &Db) -> Result<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T> {
    locks: LockSet,
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Db) -> Result<T> + Send, T: Send> Call for Pending<F, T> {
    fn locks(&self) -> &LockSet {
        &self.locks
    }

    fn attempt(&mut self, db: &Db) -> Result<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        // The caller may have hung up; the work stands.
        let _ = self.reply.send(committed.and(self.value.ok_or(StoreError::Closed)));
    }
}

/// One thread's connection, made when it is first needed and again once it is lost.
struct Connection {
    connect: Connect,
    db: Option<Db>,
    commits: u64,
}

/// Ends the process with its thread, because a gateway that cannot store must not look alive.
struct ExitOnPanic;

impl Drop for ExitOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl Pool {
    /// With `signals` it writes, and each call is a transaction. Without, it only reads.
    pub fn start(threads: usize, connect: Connect, signals: Option<Arc<Signals>>) -> Result<Self> {
        let (calls, arrivals) = mpsc::channel::<Box<dyn Call>>();
        let arrivals = Arc::new(Mutex::new(arrivals));
        for _ in 0..threads {
            let (connect, arrivals, signals) = (connect.clone(), arrivals.clone(), signals.clone());
            let most = if signals.is_some() { MAX_GROUP } else { 1 };
            let next = move || {
                let arrivals = arrivals.lock();
                Some(Vec::from_iter([arrivals.recv().ok()?].into_iter().chain(arrivals.try_iter()).take(most)))
            };
            std::thread::Builder::new().name("store".into()).spawn(move || {
                let _exit = ExitOnPanic;
                let mut connection = Connection { connect, db: None, commits: 0 };
                while let Some(group) = next() {
                    match &signals {
                        Some(signals) => connection.write(group, signals),
                        None => group.into_iter().for_each(|call| connection.read(call)),
                    }
                }
            })?;
        }
        Ok(Self(Executor::Threads(calls)))
    }

    /// For a store with one user and no syncs, where waking a thread would cost more than the work.
    pub fn inline(connect: Connect, signals: Arc<Signals>) -> Self {
        Self(Executor::Caller(Arc::new(Mutex::new(Connection { connect, db: None, commits: 0 })), signals))
    }

    pub async fn call<T: Send + 'static>(
        &self,
        locks: LockSet,
        work: impl Fn(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let call = Box::new(Pending { locks, work, value: None, reply });
        match &self.0 {
            Executor::Threads(calls) => calls.send(call).map_err(|_| StoreError::Closed)?,
            Executor::Caller(connection, signals) => connection.lock().write(vec![call], signals),
        }
        answer.await.map_err(|_| StoreError::Closed)?
    }
}

impl Connection {
    /// Makes a first step that is safe to repeat, because a connection may have died while it was idle.
    fn start(&mut self, mut step: impl FnMut(&Db) -> Result<()>) -> Result<&Db> {
        let outcome = self.db.as_ref().filter(|db| !db.is_lost()).map(&mut step);
        match (outcome, self.db.take().filter(|db| !db.is_lost())) {
            (Some(outcome), Some(db)) => outcome.and(Ok(self.db.insert(db))),
            _ => {
                let db = self.db.insert((self.connect)()?);
                step(db).map(|()| &*db)
            }
        }
    }

    fn read(&mut self, mut call: Box<dyn Call>) {
        let outcome = self.start(|db| call.attempt(db)).map(drop);
        call.answer(outcome);
    }

    fn write(&mut self, mut group: Vec<Box<dyn Call>>, signals: &Signals) {
        let outcome = self.transact(&mut group, signals);
        // A lost connection leaves open whether it committed, so nothing is tried again.
        let is_lost = self.db.as_ref().is_none_or(Db::is_lost);
        let is_alone = group.len() == 1 && !matches!(outcome, Err(StoreError::Postgres { is_deadlock: true, .. }));
        match outcome {
            Ok(()) => group.into_iter().for_each(|call| call.answer(Ok(()))),
            Err(error) if is_alone => group.swap_remove(0).answer(Err(error)),
            Err(error) if is_lost => {
                group.into_iter().for_each(|call| call.answer(Err(StoreError::Refused(error.to_string()))))
            }
            // One call's failure must not be another's, and going again one by one costs less than savepoints.
            Err(_) => group.into_iter().for_each(|call| self.write(vec![call], signals)),
        }
    }

    fn transact(&mut self, group: &mut [Box<dyn Call>], signals: &Signals) -> Result<()> {
        let mut locks = LockSet::Nothing;
        group.iter().for_each(|call| locks.absorb(call.locks()));
        let outcome = self
            .start(|db| db.begin(&locks))
            .and_then(|db| group.iter_mut().try_for_each(|call| call.attempt(db)).and_then(|()| db.commit()));
        match &outcome {
            Ok(false) => {}
            Ok(true) => {
                signals.is_healthy.store(true, Ordering::Relaxed);
                signals.size.fetch_add(self.db.as_ref().map_or(0, |db| db.growth.get()), Ordering::Relaxed);
                signals.changes.send_replace(());
                self.commits += 1;
                if let Some(checkpoints) =
                    signals.checkpoints.as_ref().filter(|_| self.commits.is_multiple_of(COMMITS_PER_CHECKPOINT))
                {
                    let _ = checkpoints.try_send(());
                }
            }
            Err(error) => {
                self.db.iter().for_each(Db::roll_back);
                signals.is_healthy.store(matches!(error, StoreError::Unreadable(_)), Ordering::Relaxed);
            }
        }
        outcome.map(drop)
    }
}
