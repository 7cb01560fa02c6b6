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
use crate::store::{self, Capacity, Claimed, Job, LEASE, Lease, LeaseToken};

/// After an error.
const POLL: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(20);
const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 8);

/// A queue has this many times the slots of one target, unless its number is set.
const TARGETS_AT_ONCE: usize = 3;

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
    token: LeaseToken,
    task: tokio::task::AbortHandle,
}

struct Dispatcher {
    workers: Arc<Workers>,
    tasks: JoinSet<()>,
    running: HashMap<tokio::task::Id, Running>,
    /// When to claim, though no commit of this process has asked for it.
    next_claim: Instant,
}

fn capacity(snapshot: &Snapshot, queue: Queue) -> Capacity {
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
    Capacity { queue, total, per_target }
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
        Self { workers, tasks: JoinSet::new(), running: HashMap::new(), next_claim: Instant::now() }
    }

    async fn work(&mut self) {
        let workers = self.workers.clone();
        let (store, mut draining) = (&workers.pipeline.store, workers.drain_ends.subscribe());
        let (mut changes, mut reloads, mut leads) =
            (store.changes(), workers.pipeline.reloads(), workers.pipeline.leads.subscribe());
        let mut claims = store.claim_with_each_commit();
        let mut renewal = tokio::time::interval_at(Instant::now() + RENEWAL, RENEWAL);
        let mut follows_changes = claims.is_none();
        loop {
            let drain_ends = *draining.borrow_and_update();
            if drain_ends.is_some() {
                store.set_capacity(Vec::new());
                if self.tasks.is_empty() && !store.has_taken_slots() {
                    return;
                }
                self.next_claim = Instant::now() + DRAIN_POLL;
            } else if self.next_claim <= Instant::now() {
                changes.mark_unchanged();
                let leads = *leads.borrow_and_update();
                self.next_claim = Instant::now() + POLL;
                let claimed = loops::pass("claim jobs", self.claim(|queue| leads || !queue.is_leaders())).await;
                follows_changes = claims.is_none() && claimed.is_some();
            }

            let may_cut_off = drain_ends.is_some() && !workers.cut_off.is_cancelled();
            tokio::select! {
                biased;
                _ = draining.changed() => {}
                () = tokio::time::sleep_until(drain_ends.unwrap_or_else(Instant::now)), if may_cut_off => workers.cut_off.cancel(),
                () = workers.services.cancellations.notified() => self.renew().await,
                _ = renewal.tick() => self.renew().await,
                _ = reloads.changed() => self.next_claim = Instant::now(),
                _ = leads.changed() => self.next_claim = Instant::now(),
                Some(claimed) = async { claims.as_mut()?.recv().await } => self.start(claimed, Instant::now()),
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                _ = changes.changed(), if follows_changes => self.next_claim = Instant::now(),
                () = tokio::time::sleep_until(self.next_claim) => {}
            }
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
        }
    }

    /// A task that panicked leaves its lease to run out, and its job is then recovered.
    fn forget(&mut self, ended: Result<(tokio::task::Id, ()), tokio::task::JoinError>) {
        // Its slot has come free with no commit.
        if ended.is_err() {
            self.next_claim = Instant::now();
        }
        self.running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    async fn claim(&mut self, is_ours: impl Fn(Queue) -> bool) -> store::Result<()> {
        let (snapshot, store) = (self.workers.pipeline.snapshot(), self.workers.pipeline.store.clone());
        let ours = Queue::ALL.iter().copied().filter(|queue| is_ours(*queue));
        store.set_capacity(ours.map(|queue| capacity(&snapshot, queue)).collect());
        let began = Instant::now();
        let claimed = store.claim(Timestamp::now()).await?;
        self.next_claim = Instant::now() + store.poll_interval();
        self.start(claimed, began);
        Ok(())
    }

    fn start(&mut self, Claimed { jobs, next_due }: Claimed, began: Instant) {
        for (job, lease) in jobs {
            self.spawn(job, lease, |workers, job, lease| perform::attempt(workers, job, lease, began));
        }
        if let Some(due) = next_due {
            let wait = Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
            self.next_claim = self.next_claim.min(Instant::now() + wait.clamp(Duration::from_millis(1), POLL));
        }
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        job: Job,
        lease: Lease,
        work: impl FnOnce(Arc<Workers>, Job, Lease) -> F,
    ) {
        let (id, token) = (job.id, lease.token());
        let task = self.tasks.spawn(work(self.workers.clone(), job, lease));
        self.running.insert(task.id(), Running { job: id, token, task });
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
