//! Claims due jobs, keeps their leases alive, and sees each attempt to its end.

mod conclude;
mod perform;
mod timers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::config::Snapshot;
use crate::effect::Outside;
use crate::event::JobId;
use crate::event::action::Kind;
use crate::pipeline::Pipeline;
use crate::store::{self, Job, LEASE, Lease, LeaseToken};

/// Also how soon a change by `openclaw jobs` is noticed.
const POLL: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 8);
const DEFAULT_DRAIN: Duration = Duration::from_secs(10);

pub struct Workers {
    pipeline: Arc<Pipeline>,
    outside: Outside,
    /// When each paused resource was last named in the log.
    pause_notices: parking_lot::Mutex<HashMap<String, Instant>>,
    /// Cuts the running attempts short, once the drain's time is up.
    cut_off: CancellationToken,
}

struct Running {
    job: JobId,
    kind: Kind,
    token: LeaseToken,
    task: tokio::task::AbortHandle,
}

struct Dispatcher {
    workers: Arc<Workers>,
    tasks: JoinSet<()>,
    running: HashMap<tokio::task::Id, Running>,
}

fn slots(snapshot: &Snapshot, kind: Kind) -> usize {
    let configured = snapshot.settings.concurrency.as_ref().and_then(|slots| slots.get(&kind).copied());
    let (in_config, usual) = match kind {
        Kind::Agent => (snapshot.agents.max_concurrent, 8),
        Kind::Send | Kind::Http => (None, 16),
        Kind::Exec | Kind::File => (None, 4),
    };
    configured.or(in_config).map_or(usual, |slots| slots.get() as usize)
}

impl Workers {
    pub fn new(pipeline: Arc<Pipeline>) -> Arc<Self> {
        Arc::new(Self {
            pipeline,
            outside: Outside::default(),
            pause_notices: Default::default(),
            cut_off: CancellationToken::new(),
        })
    }

    /// Works until `stop`, then lets the running jobs finish.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut dispatcher = Dispatcher { workers: self.clone(), tasks: JoinSet::new(), running: HashMap::new() };
        // This process holds the store's lock, so every running job belongs to one that died.
        dispatcher.recover(Timestamp::MAX).await;
        tokio::select! {
            () = timers::run(&self) => {}
            () = dispatcher.work(&stop) => {}
        }
    }
}

impl Dispatcher {
    async fn work(&mut self, stop: &CancellationToken) {
        let mut changes = self.workers.pipeline.store.changes();
        let mut renewal = tokio::time::interval_at(Instant::now() + RENEWAL, RENEWAL);
        let mut drain_ends = None;
        while !(stop.is_cancelled() && self.tasks.is_empty()) {
            changes.mark_unchanged();
            let pause = if stop.is_cancelled() { Ok(POLL) } else { self.claim().await };
            let pause = pause.inspect_err(|error| tracing::error!("cannot claim jobs: {error}"));
            tokio::select! {
                biased;
                () = stop.cancelled(), if drain_ends.is_none() => {
                    let drain = self.workers.pipeline.snapshot().settings.drain.map_or(DEFAULT_DRAIN, |drain| drain.0);
                    drain_ends = Some(Instant::now() + drain);
                }
                () = tokio::time::sleep_until(drain_ends.unwrap_or_else(Instant::now)), if drain_ends.is_some() && !self.workers.cut_off.is_cancelled() => {
                    self.workers.cut_off.cancel();
                }
                _ = renewal.tick() => self.renew().await,
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                _ = changes.changed(), if pause.is_ok() => {}
                () = tokio::time::sleep(pause.as_ref().map_or(POLL, |pause| *pause)) => {}
            }
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
        }
    }

    /// A task that panicked leaves its lease to run out, and its job is then recovered.
    fn forget(&mut self, ended: Result<(tokio::task::Id, ()), tokio::task::JoinError>) {
        self.running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    /// Gives how long it is safe to sleep.
    async fn claim(&mut self) -> store::Result<Duration> {
        let snapshot = self.workers.pipeline.snapshot();
        let free =
            |kind| slots(&snapshot, kind).saturating_sub(self.running.values().filter(|job| job.kind == kind).count());
        let wanted = Kind::ALL.into_iter().map(|kind| (kind, free(kind))).filter(|(_, free)| *free > 0).collect();
        let claimed = self.workers.pipeline.store.claim(wanted, Timestamp::now()).await?;
        for (job, lease) in claimed.jobs {
            self.spawn(job, lease, perform::attempt);
        }
        let until = |due: Timestamp| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
        Ok(claimed.next_due.map_or(POLL, until).clamp(Duration::from_millis(1), POLL))
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        job: Job,
        lease: Lease,
        work: fn(Arc<Workers>, Job, Lease) -> F,
    ) {
        let (id, kind, token) = (job.id, job.spec.action.kind(), lease.token());
        let task = self.tasks.spawn(work(self.workers.clone(), job, lease));
        self.running.insert(task.id(), Running { job: id, kind, token, task });
    }

    async fn renew(&mut self) {
        let held = self.running.values().map(|running| (running.job, running.token)).collect();
        match self.workers.pipeline.store.renew(held, Timestamp::now()).await {
            Ok(lost) => {
                self.running
                    .values()
                    .filter(|running| lost.contains(&running.job))
                    .for_each(|running| running.task.abort());
                self.recover(Timestamp::now()).await;
            }
            Err(error) => tracing::error!("cannot renew leases: {error}"),
        }
    }

    async fn recover(&mut self, deadline: Timestamp) {
        match self.workers.pipeline.store.take_abandoned(deadline, Timestamp::now()).await {
            Ok(abandoned) => abandoned.into_iter().for_each(|(job, lease)| self.spawn(job, lease, perform::recover)),
            Err(error) => tracing::error!("cannot recover jobs: {error}"),
        }
    }
}
