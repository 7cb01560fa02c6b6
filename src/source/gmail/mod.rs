//! The Gmail watcher: `gog` turns Google's notifications into webhooks, and we keep it running.

pub mod program;
mod watch;

use std::net::SocketAddr;

use crate::config::Snapshot;
use crate::pipeline::Pipeline;
pub use watch::Watch;

/// Keeps the watcher that the config asks for running, through reloads. Never returns.
pub async fn supervise(pipeline: &Pipeline, gateway: SocketAddr) {
    let mut reloads = pipeline.reloads();
    loop {
        let current = wanted(&pipeline.snapshot(), gateway);
        let watching = async {
            match &current {
                Some(Ok(watch)) => watch.keep().await,
                Some(Err(why)) => tracing::error!("the Gmail watcher is not started: {why}"),
                None => {}
            }
            std::future::pending().await
        };
        let changed =
            async { while reloads.changed().await.is_ok() && wanted(&pipeline.snapshot(), gateway) == current {} };
        tokio::select! {
            () = watching => {}
            () = changed => {}
        }
    }
}

fn wanted(snapshot: &Snapshot, gateway: SocketAddr) -> Option<Result<Watch, String>> {
    let is_skipped = snapshot
        .env
        .get("OPENCLAW_SKIP_GMAIL_WATCHER")
        .is_some_and(|value| !["", "0", "false"].contains(&value.trim()));
    // In front of OpenClaw, the watcher is that one's.
    let is_ours = !is_skipped && snapshot.upstream.is_none() && snapshot.gmail.account.is_some();
    let token = Watch::hook_token(snapshot).filter(|_| is_ours)?;
    Some(Watch::new(snapshot, snapshot.gmail.clone(), token, gateway))
}
