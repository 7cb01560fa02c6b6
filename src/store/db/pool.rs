//! Threads that run the calls to a database. Writes that arrive during one commit share the next.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::{Db, LockSet};
use crate::store::{Result, StoreError};

const MAX_GROUP: usize = 256;
const COMMITS_PER_CHECKPOINT: u64 = 96;

/// A maker of connections.
pub type Connect = Arc<dyn Fn() -> Result<Db> + Send + Sync>;

/// A queue of calls, and what runs them.
#[derive(Clone)]
pub struct Pool(Executor);

#[derive(Clone)]
enum Executor {
    Threads(mpsc::Sender<Box<dyn Call>>),
    Caller(Arc<Mutex<Connection>>),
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
    /// Makes a call that ends each transaction that has changed something, and so needs no commit of its own.
    pub last_call: OnceLock<Box<dyn Fn() -> Box<dyn Call> + Send + Sync>>,
}

impl Signals {
    pub fn new(checkpoints: Option<mpsc::SyncSender<()>>) -> Self {
        let (changes, size, last_call) = Default::default();
        Self { changes, is_healthy: AtomicBool::new(true), size, checkpoints, last_call }
    }
}

/// Work for a connection, and whoever waits for it.
pub trait Call: Send {
    fn locks(&self) -> &LockSet;
    /// May be made again, after a rollback.
    fn attempt(&mut self, db: &Db) -> Result<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T, R> {
    locks: LockSet,
    work: F,
    value: Option<T>,
    reply: R,
}

pub fn call<T: Send + 'static>(
    locks: LockSet,
    work: impl Fn(&Db) -> Result<T> + Send + 'static,
    reply: impl FnOnce(Result<T>) + Send + 'static,
) -> Box<dyn Call> {
    Box::new(Pending { locks, work, value: None, reply })
}

impl<F: Fn(&Db) -> Result<T> + Send, T: Send, R: FnOnce(Result<T>) + Send> Call for Pending<F, T, R> {
    fn locks(&self) -> &LockSet {
        &self.locks
    }

    fn attempt(&mut self, db: &Db) -> Result<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        (self.reply)(committed.and(self.value.ok_or(StoreError::Closed)));
    }
}

/// A connection, made when it is first needed and again once it is lost.
struct Connection {
    connect: Connect,
    db: Option<Db>,
    /// Those that changed something.
    commits: u64,
}

type Arrivals = Mutex<mpsc::Receiver<Box<dyn Call>>>;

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
    /// Each thread repeats its work until that gives `None`.
    fn spawn<W>(workers: impl IntoIterator<Item = W>) -> Result<Self>
    where
        W: FnMut(&Arrivals) -> Option<()> + Send + 'static,
    {
        let (calls, arrivals) = mpsc::channel();
        let arrivals = Arc::new(Mutex::new(arrivals));
        for mut work in workers {
            let arrivals = arrivals.clone();
            std::thread::Builder::new().name("store".into()).spawn(move || {
                let _exit = ExitOnPanic;
                while work(&arrivals).is_some() {}
            })?;
        }
        Ok(Self(Executor::Threads(calls)))
    }

    pub fn readers(threads: usize, connect: &Connect) -> Result<Self> {
        Self::spawn((0..threads).map(|_| {
            let mut connection = Connection::new(connect.clone());
            move |arrivals: &Arrivals| {
                let call = arrivals.lock().recv().ok()?;
                connection.read(call);
                Some(())
            }
        }))
    }

    /// Each call is a transaction, or a part of one.
    pub fn writers(threads: usize, connect: &Connect, signals: &Arc<Signals>) -> Result<Self> {
        Self::spawn((0..threads).map(|_| {
            let (mut connection, signals) = (Connection::new(connect.clone()), signals.clone());
            move |arrivals: &Arrivals| {
                let queue = arrivals.lock();
                let group = [queue.recv().ok()?].into_iter().chain(queue.try_iter()).take(MAX_GROUP).collect();
                drop(queue);
                connection.write(group, arrivals, &signals);
                Some(())
            }
        }))
    }

    /// For a store with one user that is thrown away after an error. Its calls need no thread and no transaction.
    pub fn inline(connect: Connect) -> Self {
        Self(Executor::Caller(Arc::new(Mutex::new(Connection::new(connect)))))
    }

    pub async fn call<T: Send + 'static>(
        &self,
        locks: LockSet,
        work: impl Fn(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // The caller may have hung up; the work stands.
        let call = call(locks, work, |outcome| drop(reply.send(outcome)));
        match &self.0 {
            Executor::Threads(calls) => calls.send(call).map_err(|_| StoreError::Closed)?,
            Executor::Caller(connection) => connection.lock().read(call),
        }
        answer.await.map_err(|_| StoreError::Closed)?
    }
}

impl Connection {
    fn new(connect: Connect) -> Self {
        Self { connect, db: None, commits: 0 }
    }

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

    fn write(&mut self, mut group: Vec<Box<dyn Call>>, arrivals: &Arrivals, signals: &Signals) {
        let mut last = None;
        let outcome = self.transact(&mut group, signals, |db, group| {
            // SQLite has locked everything, so calls that have come meanwhile can join.
            while !db.is_postgres()
                && group.len() < MAX_GROUP
                && let Ok(call) = { arrivals.lock().try_recv() }
            {
                group.push_mut(call).attempt(db)?;
            }
            let maker = signals.last_call.get().filter(|_| db.has_changed.get());
            maker.map_or(Ok(()), |make| last.insert(make()).attempt(db))
        });
        // A lost connection leaves open whether it committed, so nothing is tried again.
        let is_lost = self.db.as_ref().is_none_or(Db::is_lost);
        let is_alone = group.len() == 1 && last.is_none() && !is_deadlock(&outcome);
        match outcome {
            Ok(()) => last.into_iter().chain(group).for_each(|call| call.answer(Ok(()))),
            Err(error) if is_alone => group.swap_remove(0).answer(Err(error)),
            Err(error) if is_lost => {
                group.into_iter().for_each(|call| call.answer(Err(StoreError::Refused(error.to_string()))))
            }
            // One call's failure must not be another's, and going again one by one costs less than savepoints.
            Err(_) => group.into_iter().for_each(|call| self.write_alone(call, signals)),
        }
    }

    fn write_alone(&mut self, call: Box<dyn Call>, signals: &Signals) {
        let mut alone = vec![call];
        loop {
            let outcome = self.transact(&mut alone, signals, |_, _| Ok(()));
            if !is_deadlock(&outcome) {
                return alone.swap_remove(0).answer(outcome);
            }
        }
    }

    /// `finish` comes after the group's own work, and may add to the group.
    fn transact(
        &mut self,
        group: &mut Vec<Box<dyn Call>>,
        signals: &Signals,
        finish: impl FnOnce(&Db, &mut Vec<Box<dyn Call>>) -> Result<()>,
    ) -> Result<()> {
        let mut locks = LockSet::Nothing;
        group.iter().for_each(|call| locks.absorb(call.locks()));
        let outcome = self.start(|db| db.begin(&locks)).and_then(|db| {
            group.iter_mut().try_for_each(|call| call.attempt(db))?;
            finish(db, group).and_then(|()| db.commit())
        });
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
                let is_the_calls_fault = error.is_bad_record() || matches!(error, StoreError::Refused(_));
                signals.is_healthy.store(is_the_calls_fault, Ordering::Relaxed);
            }
        }
        outcome.map(drop)
    }
}

fn is_deadlock(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(StoreError::Postgres { is_deadlock: true, .. }))
}
