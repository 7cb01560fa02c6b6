//! This gateway among the others on a shared store.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, sleep_until};

use crate::config::{Paths, first_run};
use crate::pipeline::Pipeline;
use crate::store::LEAD;

const ATTEND_EVERY: Duration = Duration::from_secs(2);
/// A leader steps down this long before another may step up, to allow for their clocks.
const MARGIN: Duration = Duration::from_secs(4);

fn host() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// The same after a restart, so that it takes its own jobs back at once; and different for a copy of its folder.
pub fn id(paths: &Paths) -> std::io::Result<String> {
    let own = first_run::lasting_token(&paths.data().join("node.id"), true)?;
    Ok(hex::encode(&Sha256::digest(format!("{} {} {}", own.expose(), host(), paths.state.display()))[..8]))
}

fn about(pipeline: &Pipeline, address: SocketAddr) -> Value {
    json!({
        "name": format!("{}:{}", host(), address.port()),
        "version": env!("CARGO_PKG_VERSION"),
        "rulesHash": pipeline.snapshot().rules_hash(),
    })
}

/// Before the node serves, so that one that says it is ready is listed, and leads if it can.
pub async fn join(pipeline: &Pipeline, address: SocketAddr, may_lead: bool) -> crate::store::Result<()> {
    if pipeline.store.is_shared() && pipeline.store.attend(about(pipeline, address), may_lead, Timestamp::now()).await?
    {
        pipeline.leads.send_replace(true);
        tracing::info!("this node leads now");
    }
    Ok(())
}

/// Never returns.
pub async fn attend(pipeline: &Pipeline, address: SocketAddr, may_lead: bool) {
    if !pipeline.store.is_shared() {
        return std::future::pending().await;
    }
    let set = |leads: bool| {
        if pipeline.leads.send_if_modified(|was| std::mem::replace(was, leads) != leads) {
            tracing::info!("this node {}", if leads { "leads now" } else { "no longer leads" });
        }
    };
    let confirmed = parking_lot::Mutex::new(Instant::now());
    let attending = async {
        loop {
            let began = Instant::now();
            match pipeline.store.attend(about(pipeline, address), may_lead, Timestamp::now()).await {
                Ok(leads) => {
                    *confirmed.lock() = began;
                    set(leads && began.elapsed() < LEAD - MARGIN);
                }
                Err(error) => tracing::error!("cannot reach the other nodes: {error}"),
            }
            sleep(ATTEND_EVERY).await;
        }
    };
    // Apart from the call, which may hang.
    let lapsing = async {
        loop {
            let ends = *confirmed.lock() + LEAD - MARGIN;
            if ends <= Instant::now() {
                set(false);
            }
            sleep_until(ends.max(Instant::now() + ATTEND_EVERY / 10)).await;
        }
    };
    tokio::select! {
        biased;
        () = lapsing => {}
        () = attending => {}
    }
}
