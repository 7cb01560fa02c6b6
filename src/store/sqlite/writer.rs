//! The one thread that owns the connection. Calls that arrive during a sync share the next one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::run;
use crate::store::{Result, StoreError};

const MAX_GROUP: usize = 256;

#[derive(Clone)]
pub struct Writer {
    calls: mpsc::Sender<Box<dyn Call>>,
    changes: watch::Receiver<()>,
    is_healthy: Arc<AtomicBool>,
}

trait Call: Send {
    /// May be made again, after a rollback.
    fn attempt(&mut self, db: &Connection) -> Result<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T> {
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Result<T> + Send, T: Send> Call for Pending<F, T> {
    fn attempt(&mut self, db: &Connection) -> Result<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        // The caller may have hung up; the work stands.
        let _ = self.reply.send(committed.and(self.value.ok_or(StoreError::Closed)));
    }
}

impl Writer {
    pub fn start(db: Connection) -> Result<Self> {
        let (calls, arrivals) = mpsc::channel::<Box<dyn Call>>();
        let (changed, changes) = watch::channel(());
        let is_healthy = Arc::new(AtomicBool::new(true));
        let health = is_healthy.clone();
        let commit = move |db: &Connection, group: &mut [Box<dyn Call>]| {
            let before = db.total_changes();
            let outcome = transact(db, group);
            if outcome.is_err() || db.total_changes() != before {
                health.store(!matches!(outcome, Err(StoreError::Sqlite(_))), Ordering::Relaxed);
            }
            if outcome.is_ok() && db.total_changes() != before {
                changed.send_replace(());
            }
            outcome
        };
        std::thread::Builder::new().name("store".into()).spawn(move || {
            while let Ok(call) = arrivals.recv() {
                let mut group: Vec<_> = [call].into_iter().chain(arrivals.try_iter().take(MAX_GROUP)).collect();
                // One call's failure must not be another's, and going again one by one costs less than savepoints.
                let together = group.len() > 1 && commit(&db, &mut group).is_ok();
                for mut call in group {
                    let committed = if together { Ok(()) } else { commit(&db, std::slice::from_mut(&mut call)) };
                    call.answer(committed);
                }
            }
        })?;
        Ok(Self { calls, changes, is_healthy })
    }

    pub async fn call<T: Send + 'static>(&self, work: impl Fn(&Connection) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.calls.send(Box::new(Pending { work, value: None, reply })).map_err(|_| StoreError::Closed)?;
        answer.await.map_err(|_| StoreError::Closed)?
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.clone()
    }

    /// Whether the latest write succeeded.
    pub fn is_healthy(&self) -> bool {
        self.is_healthy.load(Ordering::Relaxed)
    }
}

fn transact(db: &Connection, group: &mut [Box<dyn Call>]) -> Result<()> {
    run(db, "BEGIN IMMEDIATE", [])?;
    let outcome = group.iter_mut().try_for_each(|call| call.attempt(db)).and_then(|()| run(db, "COMMIT", []));
    if !db.is_autocommit() {
        run(db, "ROLLBACK", [])?;
    }
    outcome.map(drop)
}
