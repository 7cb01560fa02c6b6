//! Claims due jobs, keeps their leases alive, and sees each attempt to its end.

mod clock;
mod finish;
mod job_events;
pub mod loops;
pub mod notices;
mod perform;
mod retry;
mod send;
mod timers;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::config::Snapshot;
use crate::effect::{JobContext, Services};
use crate::event::JobId;
use crate::event::action::Queue;
use crate::pipeline::Pipeline;
use crate::store::{self, Demand, Job, LEASE, Lease, LeaseToken, Party, Slots};

/// After an error, and while draining.
const POLL: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 8);

/// How many targets of a queue may each use all their slots, unless its number is set.
const TARGETS_AT_ONCE: usize = 3;
/// How many parties are remembered as served lately.
const MAX_SERVED: usize = 256;

/// The state that all attempts share.
pub struct Workers {
    pipeline: Arc<Pipeline>,
    services: Arc<Services>,
    /// When the running jobs are cut off, once the gateway is stopping.
    drain_ends: watch::Sender<Option<Instant>>,
    /// When each paused resource was last named in the log.
    pause_notices: parking_lot::Mutex<HashMap<String, Instant>>,
    outages: retry::Outages,
    /// Cuts the running attempts short, once the drain's time is up.
    cut_off: CancellationToken,
    /// When the latest renewal that succeeded began.
    renewed: parking_lot::Mutex<Instant>,
}

struct Running {
    job: JobId,
    party: Party,
    token: LeaseToken,
    task: tokio::task::AbortHandle,
}

struct Dispatcher {
    workers: Arc<Workers>,
    tasks: JoinSet<()>,
    running: HashMap<tokio::task::Id, Running>,
    served: indexmap::IndexSet<Party>,
}

fn slots(snapshot: &Snapshot, queue: Queue, running: usize) -> Slots {
    let configured = snapshot.settings.concurrency.as_ref().and_then(|slots| slots.get(&queue).copied());
    let (in_config, default) = match queue {
        // OpenClaw admits about three runs a second, and cancels one that has waited 15 s.
        Queue::Agent if snapshot.upstream.is_some() => (None, 2),
        Queue::Agent => (snapshot.agents.max_concurrent, 8),
        Queue::Send | Queue::Http | Queue::Js | Queue::Chat | Queue::Mcp => (None, 16),
        Queue::Exec | Queue::File => (None, 4),
    };
    let (total, per_target) = match configured.or(in_config) {
        Some(slots) => (slots.get() as usize, slots.get() as usize),
        None if queue == Queue::Agent && snapshot.upstream.is_some() => (default, default),
        None => (default * TARGETS_AT_ONCE, default),
    };
    Slots { queue, free: total.saturating_sub(running), per_target }
}

impl Workers {
    pub fn new(pipeline: Arc<Pipeline>, services: Arc<Services>) -> Arc<Self> {
        let (drain_ends, pause_notices, outages, cut_off) = Default::default();
        Arc::new(Self {
            pipeline,
            services,
            drain_ends,
            pause_notices,
            outages,
            cut_off,
            renewed: Instant::now().into(),
        })
    }

    fn context<'a>(&'a self, snapshot: &'a Snapshot, job: &'a Job, lease: &'a Lease) -> JobContext<'a> {
        JobContext { snapshot, services: &self.services, store: &self.pipeline.store, job, lease }
    }

    /// Returns when another node may be about to take over a job that was claimed at this time.
    async fn lease_lapses(&self, claimed: Instant) {
        loop {
            let ends = claimed.max(*self.renewed.lock()) + LEASE - RENEWAL;
            match self.pipeline.store.is_shared() {
                true if ends <= Instant::now() => return,
                true => tokio::time::sleep_until(ends).await,
                false => std::future::pending().await,
            }
        }
    }

    /// Starts no more jobs, and gives the running ones so long to finish.
    pub fn drain(&self, timeout: Duration) {
        self.drain_ends.send_replace(Some(Instant::now() + timeout));
    }

    /// For a command with no gateway behind it: performs all but agent jobs, until none is due or time is up.
    pub async fn run_briefly(self: Arc<Self>, timeout: Duration) {
        let mut dispatcher = Dispatcher::new(self.clone());
        let mut time_is_up = std::pin::pin!(tokio::time::sleep(timeout));
        loop {
            if !self.cut_off.is_cancelled() {
                loops::pass("claim jobs", dispatcher.claim(|queue| queue != Queue::Agent)).await;
            }
            tokio::select! {
                ended = dispatcher.tasks.join_next_with_id() => match ended {
                    Some(ended) => dispatcher.forget(ended),
                    None => return,
                },
                () = &mut time_is_up, if !self.cut_off.is_cancelled() => self.cut_off.cancel(),
            }
        }
    }

    /// Works until it is drained.
    pub async fn run(self: Arc<Self>) {
        let mut dispatcher = Dispatcher::new(self.clone());
        dispatcher.recover(true).await;
        tokio::select! {
            () = timers::run(&self) => {}
            () = dispatcher.work() => {}
        }
    }
}

impl Dispatcher {
    fn new(workers: Arc<Workers>) -> Self {
        Self { workers, tasks: JoinSet::new(), running: HashMap::new(), served: Default::default() }
    }

    async fn work(&mut self) {
        let workers = self.workers.clone();
        let (mut changes, mut draining) = (workers.pipeline.store.changes(), workers.drain_ends.subscribe());
        let mut renewal = tokio::time::interval_at(Instant::now() + RENEWAL, RENEWAL);
        loop {
            let drain_ends = *draining.borrow_and_update();
            if drain_ends.is_some() && self.tasks.is_empty() {
                return;
            }
            changes.mark_unchanged();
            let pause = if drain_ends.is_some() {
                Some(POLL)
            } else {
                let leads = *workers.pipeline.leads.borrow();
                loops::pass("claim jobs", self.claim(|queue| leads || !queue.is_leaders())).await
            };

            let may_cut_off = drain_ends.is_some() && !workers.cut_off.is_cancelled();
            tokio::select! {
                biased;
                _ = draining.changed() => {}
                () = tokio::time::sleep_until(drain_ends.unwrap_or_else(Instant::now)), if may_cut_off => workers.cut_off.cancel(),
                () = workers.services.cancellations.notified() => self.renew().await,
                _ = renewal.tick() => self.renew().await,
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                _ = changes.changed(), if pause.is_some() => {}
                () = tokio::time::sleep(pause.unwrap_or(POLL)) => {}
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
    async fn claim(&mut self, is_ours: impl Fn(Queue) -> bool) -> store::Result<Duration> {
        let snapshot = self.workers.pipeline.snapshot();
        let running = Vec::from_iter(self.running.values().map(|job| job.party.clone()));
        let room = |queue| slots(&snapshot, queue, running.iter().filter(|party| party.is_of(queue)).count());
        let ours = Queue::ALL.iter().copied().filter(|queue| is_ours(*queue));
        let demand = Demand {
            slots: ours.map(room).filter(|slots| slots.free > 0).collect(),
            running,
            served: self.served.clone(),
        };
        let began = Instant::now();
        let claimed = self.workers.pipeline.store.claim(demand, Timestamp::now()).await?;
        for (job, lease) in claimed.jobs {
            self.served.shift_remove(&lease.party);
            self.served.insert(lease.party.clone());
            self.served.drain(..self.served.len().saturating_sub(MAX_SERVED));
            self.spawn(job, lease, |workers, job, lease| perform::attempt(workers, job, lease, began));
        }
        let until = |due: Timestamp| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
        let poll = self.workers.pipeline.store.poll_interval();
        Ok(claimed.next_due.map_or(poll, until).clamp(Duration::from_millis(1), poll))
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        job: Job,
        lease: Lease,
        work: impl FnOnce(Arc<Workers>, Job, Lease) -> F,
    ) {
        let (id, party, token) = (job.id, lease.party.clone(), lease.token());
        let task = self.tasks.spawn(work(self.workers.clone(), job, lease));
        self.running.insert(task.id(), Running { job: id, party, token, task });
    }

    async fn renew(&mut self) {
        let began = Instant::now();
        let held = self.running.values().map(|running| (running.job, running.token)).collect();
        let renewing = self.workers.pipeline.store.renew(held, Timestamp::now());
        let Some(lost) = loops::pass("renew leases", renewing).await else { return };
        for running in self.running.values().filter(|running| lost.contains(&running.job)) {
            running.task.abort();
        }
        *self.workers.renewed.lock() = began;
        self.recover(false).await;
    }

    async fn recover(&mut self, is_start: bool) {
        let taking = self.workers.pipeline.store.take_abandoned(is_start, Timestamp::now());
        for (job, lease) in loops::pass("recover jobs", taking).await.unwrap_or_default() {
            self.spawn(job, lease, perform::recover);
        }
    }
}
