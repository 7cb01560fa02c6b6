//! Loads the files again when they change. A load that adds an error changes nothing.

use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, oneshot};

use crate::config::watch::Watcher;
use crate::config::{self, Inputs, Origin, Snapshot};
use crate::diag::{self, Diagnostic, Severity};
use crate::js::Io;
use crate::lang::value::count;
use crate::pipeline::Pipeline;
use crate::server::admin::Order;

type Ordered = mpsc::Receiver<(Order, oneshot::Sender<Result<(), String>>)>;

struct Reloader<'a> {
    origin: &'a Origin,
    pipeline: &'a Pipeline,
    watcher: Option<Watcher>,
    /// The files as the latest load found them, whether or not it was adopted.
    seen: Inputs,
    verdict: Result<(), String>,
}

/// Returns the order to stop or to restart.
pub async fn until_stopped(origin: &Origin, pipeline: &Pipeline, mut hangup: Signal, ordered: &mut Ordered) -> Order {
    let watcher = Watcher::new()
        .inspect_err(|error| tracing::warn!("files are not watched, so reload with SIGHUP: {error}"))
        .ok();
    let mut reloader =
        Reloader { origin, pipeline, watcher, seen: pipeline.snapshot().inputs.clone(), verdict: Ok(()) };
    reloader.watcher.iter_mut().for_each(|watcher| watcher.follow(&reloader.seen));
    // The first pass catches a save that came before the watch began.
    let mut is_stirred = true;
    loop {
        let changed = async {
            let Some(watcher) = &mut reloader.watcher else { return std::future::pending().await };
            if !is_stirred {
                watcher.changed().await;
                is_stirred = true;
            }
            watcher.settle().await;
        };
        tokio::select! {
            () = changed => {
                is_stirred = false;
                if pipeline.snapshot().gateway.reloads {
                    reloader.reload(false).await;
                }
            }
            _ = hangup.recv() => reloader.reload(true).await,
            Some((order, reply)) = ordered.recv() => {
                let outcome = match order {
                    Order::Reload => {
                        reloader.reload(false).await;
                        reloader.verdict.clone()
                    }
                    Order::Stop => Ok(()),
                    Order::Restart { .. } => would_start(origin),
                };
                let is_last = outcome.is_ok() && !matches!(order, Order::Reload);
                let _ = reply.send(outcome);
                if is_last {
                    return order;
                }
            }
        }
    }
}

/// With no service manager, a gateway that fails to come back stays down.
fn would_start(origin: &Origin) -> Result<(), String> {
    let loaded = config::load(origin);
    let error = loaded.problems.of(Severity::Error).next();
    error.map_or(Ok(()), |problem| Err(format!("it would not start again: {}", problem.one_line())))
}

impl Reloader<'_> {
    async fn reload(&mut self, is_forced: bool) {
        if !is_forced && !self.seen.have_changed() {
            // A folder may have been replaced by an equal one, which has no watch.
            return self.watcher.iter_mut().for_each(|watcher| watcher.follow(&self.seen));
        }
        let loaded = self.load_when_still().await;
        self.seen = loaded.inputs.clone();
        self.verdict = adopt(self.pipeline, loaded).await;
        let result = if self.verdict.is_ok() { "adopted" } else { "refused" };
        crate::metrics::METRICS.reloads.get_or_create(&[("result", result.into())]).inc();
    }

    /// Loads again while a file is missing and others still change, so that a half-finished checkout is never served.
    async fn load_when_still(&mut self) -> Snapshot {
        let current = self.pipeline.snapshot();
        loop {
            let loaded = config::activate(self.origin, Io::Allowed, Some(&current)).await;
            let Some(watcher) = &mut self.watcher else { return loaded };
            watcher.follow(&loaded.inputs);
            let is_lost = |(path, digest): (_, &Option<_>)| {
                digest.is_some() && loaded.inputs.files.get(path).is_none_or(Option::is_none)
            };
            let was_stirred = self.seen.files.iter().any(is_lost) && watcher.settle().await;
            if !was_stirred && !loaded.inputs.have_changed() {
                return loaded;
            }
        }
    }
}

async fn adopt(pipeline: &Pipeline, loaded: Snapshot) -> Result<(), String> {
    let current = pipeline.snapshot();
    let is_new = |problem: &&Diagnostic| current.problems.all().iter().all(|known| known.message != problem.message);
    let new: Vec<_> = loaded.problems.all().iter().filter(is_new).collect();
    diag::print(new.iter().copied());
    if let Some(why) = new.iter().find(|problem| problem.severity > Severity::Warning).map(|problem| problem.one_line())
    {
        pipeline.refuse(loaded);
        tracing::error!("reload refused, so the last good rules and config stay in force: {why}");
        return Err(why);
    }
    if (loaded.gateway.host, loaded.gateway.port) != (current.gateway.host, current.gateway.port) {
        tracing::warn!("a new gateway.port or gateway.bind takes effect at the next start");
    }
    let url = |snapshot: &Snapshot| snapshot.database.as_ref().map(|url| url.expose().to_owned());
    if url(&loaded) != url(&current) {
        tracing::warn!("a new `settings.store` takes effect at the next start");
    }
    let rules = count(loaded.rules.rules().len(), "rule");
    super::plugins::stop(&current, Some(&loaded)).await;
    pipeline.swap(loaded);
    super::plugins::start(pipeline).await;
    tracing::info!("reloaded: {rules}");
    Ok(())
}
