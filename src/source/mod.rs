//! What fetches events for the gateway: one file or folder for each kind. Only the node that leads runs them.

pub mod gmail;
mod telegram;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::config::Snapshot;
use crate::effect::Services;
use crate::event::JobError;
use crate::pipeline::Pipeline;
use crate::remote::backoff;

/// What a source may use.
pub struct SourceContext<'a> {
    pub pipeline: &'a Pipeline,
    pub services: &'a Services,
    /// Where this gateway listens.
    pub gateway: SocketAddr,
}

/// The settings of something that fetches events. A reload that leaves them equal leaves it running.
trait Source: PartialEq + Sized {
    /// For the log.
    const NAME: &'static str;

    /// `None` when the config asks for none.
    fn configured(snapshot: &Snapshot, gateway: SocketAddr) -> Option<Result<Self, String>>;

    /// Never returns. It may be dropped at any moment, so it confirms nothing that is not yet stored.
    async fn run(&self, context: &SourceContext<'_>);
}

/// Never returns.
pub async fn run_all(context: &SourceContext<'_>) {
    tokio::join!(supervise::<telegram::Poller>(context), supervise::<gmail::Watch>(context));
}

async fn supervise<S: Source>(context: &SourceContext<'_>) {
    let mut reloads = context.pipeline.reloads();
    let wanted = || S::configured(&context.pipeline.snapshot(), context.gateway);
    loop {
        let current = wanted();
        let running = async {
            match &current {
                Some(Ok(source)) => source.run(context).await,
                Some(Err(why)) => tracing::error!("{} is not started: {why}", S::NAME),
                None => {}
            }
            std::future::pending().await
        };
        let changed = async { while reloads.changed().await.is_ok() && wanted() == current {} };
        tokio::select! {
            () = running => {}
            () = changed => {}
        }
    }
}

/// The failures in a row of something that a source does again and again.
struct Retries {
    longest_wait: Duration,
    failures: u32,
    since: Instant,
}

impl Retries {
    fn new(longest_wait: Duration) -> Self {
        Self { longest_wait, failures: 0, since: Instant::now() }
    }

    /// After a failure, logs it under `trouble` and waits. One that comes after a long good stretch counts as the first.
    async fn pause_after(&mut self, trouble: &str, outcome: Result<(), JobError>) {
        if outcome.is_ok() || self.since.elapsed() > self.longest_wait {
            self.failures = 0;
        }
        if let Err(error) = outcome {
            self.failures += 1;
            let asked = if let JobError::Retry { after, .. } = error { after } else { None };
            let wait = asked.unwrap_or_else(|| backoff(self.failures, self.longest_wait));
            let why = error.why().replace(char::is_control, " ");
            tracing::warn!("{trouble}: {why}; trying again in {:.0} s", wait.as_secs_f64());
            sleep(wait).await;
        }
        self.since = Instant::now();
    }
}
