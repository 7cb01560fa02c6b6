//! What fetches events for the gateway: one file or folder for each kind. Only the node that leads runs them.

mod backlog;
mod declared;
pub mod feed;
mod github;
pub mod gmail;
pub mod imap;
pub mod list;
mod order;
mod poll;
mod progress;
mod telegram;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::sleep;

use crate::budget;
use crate::config::Snapshot;
use crate::effect::Services;
use crate::event::JobError;
use crate::pipeline::Pipeline;
use crate::remote::backoff;
use crate::store::{Trouble, TroubleKind};

pub use declared::{SourceStatus, newest, statuses};

/// What a source may use.
pub struct SourceContext<'a> {
    pub pipeline: &'a Pipeline,
    pub services: &'a Services,
    /// Where this gateway listens.
    pub gateway: SocketAddr,
}

impl SourceContext<'_> {
    /// Tells the owner that events are not being fetched.
    async fn report(&self, trouble: &str, why: &str) {
        let trouble = Trouble::new(TroubleKind::Down, trouble, why, None);
        if let Err(error) = self.pipeline.store.note_trouble(trouble, jiff::Timestamp::now()).await {
            tracing::error!("cannot note a trouble: {error}");
        }
    }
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
    tokio::join!(
        supervise::<telegram::Poller>(context),
        supervise::<gmail::Watch>(context),
        declared::run_all(context)
    );
}

async fn supervise<S: Source>(context: &SourceContext<'_>) {
    let mut reloads = context.pipeline.reloads();
    let wanted = || S::configured(&context.pipeline.snapshot(), context.gateway);
    loop {
        let current = wanted();
        let running = async {
            match &current {
                Some(Ok(source)) => source.run(context).await,
                Some(Err(why)) => {
                    tracing::error!("{} is not started: {why}", S::NAME);
                    context.report(&format!("{} is not started", S::NAME), why).await;
                }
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

/// Reads what a stranger wrote, on a thread of its own, so that neither its cost nor a parser's panic stops others.
/// What it gives back should be text, since only the parsing has room in the budget for a tree of this `weight`.
async fn parse_in_thread<T: Send + 'static>(
    owner: &str,
    weight: usize,
    parse: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let reserved = budget::reserve(owner, weight).await;
    let parse = move || {
        let _reserved = reserved;
        parse()
    };
    tokio::task::spawn_blocking(parse).await.unwrap_or_else(|_| Err("its parser failed".into()))
}

/// After so many failures in a row, which take about a minute, the owner is told.
const TROUBLING_FAILURES: u32 = 7;

/// The failures in a row of something that a source does again and again.
struct Retries {
    longest_wait: Duration,
    failures: u32,
}

impl Retries {
    fn new(longest_wait: Duration) -> Self {
        Self { longest_wait, failures: 0 }
    }

    /// For a program that should never end: an end after a long run counts as the first.
    fn note_run(&mut self, lasted: Duration) {
        if lasted > self.longest_wait {
            self.failures = 0;
        }
    }

    /// After a failure, logs it under `trouble` and waits.
    async fn pause_after(&mut self, context: Option<&SourceContext<'_>>, trouble: &str, outcome: Result<(), JobError>) {
        if outcome.is_ok() {
            self.failures = 0;
        }
        if let Err(error) = outcome {
            self.failures += 1;
            let asked = if let JobError::Retry { after, .. } = error { after } else { None };
            let wait = asked.unwrap_or_else(|| backoff(self.failures, self.longest_wait));
            let why = error.why().replace(char::is_control, " ");
            tracing::warn!("{trouble}: {why}; trying again in {:.0} s", wait.as_secs_f64());
            if let Some(context) = context.filter(|_| self.failures == TROUBLING_FAILURES) {
                context.report(trouble, &why).await;
            }
            sleep(wait).await;
        }
    }
}
