//! Builds the gateway's parts, reloads them, and shuts them down in order.

use std::fs::{File, OpenOptions, TryLockError};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::watch::Watcher;
use crate::config::{self, Origin, Paths, Snapshot, first_run};
use crate::diag::{Diagnostic, Severity};
use crate::pipeline::Pipeline;
use crate::server;
use crate::store::{JobFilter, State, Store};
use crate::worker::Workers;

/// A gateway that holds its store and its port, and is about to serve.
pub struct App {
    origin: Origin,
    pipeline: Arc<Pipeline>,
    listener: TcpListener,
    signals: Signals,
    _lock: File,
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl App {
    pub async fn start(origin: Origin, snapshot: Snapshot, port: Option<u16>) -> anyhow::Result<Self> {
        // A file at its size limit must fail a write, not end the process.
        let _ = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        let signals = Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        };
        let lock = lock_data(&origin.paths)?;
        let store = Store::open(&origin.paths.store())
            .with_context(|| format!("cannot open {}", origin.paths.store().display()))?;
        let address = SocketAddr::new(snapshot.gateway.host, port.unwrap_or(snapshot.gateway.port));
        let listener = listen(address).with_context(|| {
            format!("cannot listen on {address}; if OpenClaw has that port, choose another with --port")
        })?;
        Ok(Self { origin, pipeline: Arc::new(Pipeline::new(store, snapshot)), listener, signals, _lock: lock })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until a signal asks it to stop.
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { origin, pipeline, listener, signals: Signals { mut terminate, mut interrupt, hangup }, _lock } =
            self;
        let stop = CancellationToken::new();
        let serving = tokio::spawn(server::serve(listener, pipeline.clone(), stop.clone()));
        let working = tokio::spawn(Workers::new(pipeline.clone()).run(stop.clone()));
        tokio::spawn(mention_dead_jobs(pipeline.store.clone()));
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = reload_on_change(&origin, &pipeline, hangup) => {}
        }
        tracing::info!("stopping: finishing the requests and jobs under way");
        stop.cancel();
        tokio::select! {
            ended = async { tokio::try_join!(serving, working) } => drop(ended?),
            // What is cut off is recovered at the next start.
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// The lock is what lets a gateway take every running job for one of a process that died.
fn lock_data(paths: &Paths) -> anyhow::Result<File> {
    let folder = paths.data();
    let opening = first_run::create_private_folder(&folder)
        .and_then(|()| OpenOptions::new().create(true).append(true).mode(0o600).open(folder.join("gateway.lock")));
    let file = opening.with_context(|| format!("cannot write in {}", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another gateway is already running on {}", paths.state.display()),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the store"),
    }
}

async fn mention_dead_jobs(store: Store) {
    const MOST_COUNTED: u32 = 100;
    let dead = store
        .jobs(JobFilter { states: State::DEAD.into(), rule: None, limit: Some(MOST_COUNTED) })
        .await
        .unwrap_or_default();
    if !dead.is_empty() {
        let count = if dead.len() < MOST_COUNTED as usize { dead.len().to_string() } else { "many".into() };
        tracing::warn!("{count} job(s) failed earlier and wait for you: see `openclaw jobs list --state dead`");
    }
}

/// Never returns.
async fn reload_on_change(origin: &Origin, pipeline: &Pipeline, mut hangup: Signal) {
    let mut watcher = Watcher::new()
        .inspect_err(|error| tracing::warn!("files are not watched, so reload with SIGHUP: {error}"))
        .ok();
    let mut seen = pipeline.snapshot().inputs.clone();
    // The first pass catches a save that came before the watch began.
    let mut is_asked = false;
    loop {
        if is_asked || pipeline.snapshot().gateway.reloads {
            let loaded = load_when_still(origin, watcher.as_mut(), &seen).await;
            if is_asked || loaded.inputs != seen {
                seen = loaded.inputs.clone();
                adopt(pipeline, loaded);
            }
        }
        is_asked = match &mut watcher {
            Some(watcher) => tokio::select! { () = watcher.changed() => false, _ = hangup.recv() => true },
            None => hangup.recv().await.is_some(),
        };
    }
}

/// Loads again until no file changed during the load, so that a half-finished checkout is never served.
async fn load_when_still(origin: &Origin, watcher: Option<&mut Watcher>, seen: &config::Inputs) -> Snapshot {
    let load = || crate::pipeline::off_the_runtime_if(true, || config::load(origin));
    let Some(watcher) = watcher else { return load() };
    watcher.follow(seen);
    watcher.settle().await;
    loop {
        let loaded = load();
        watcher.follow(&loaded.inputs);
        let lost_a_file = seen
            .files
            .iter()
            .any(|(path, digest)| digest.is_some() && loaded.inputs.files.get(path).is_none_or(Option::is_none));
        if !lost_a_file || !watcher.settle().await {
            return loaded;
        }
    }
}

fn adopt(pipeline: &Pipeline, loaded: Snapshot) {
    let current = pipeline.snapshot();
    let is_new = |problem: &&Diagnostic| current.problems.all().iter().all(|known| known.message != problem.message);
    let new: Vec<_> = loaded.problems.all().iter().filter(is_new).collect();
    crate::diag::print(new.iter().copied());
    if let Some(first) = new.iter().find(|problem| problem.severity > Severity::Warning) {
        return tracing::error!(
            "reload refused, so the last good rules and config stay in force: {}",
            first.one_line()
        );
    }
    if (loaded.gateway.host, loaded.gateway.port) != (current.gateway.host, current.gateway.port) {
        tracing::warn!("a new gateway.port or gateway.bind takes effect at the next start");
    }
    let count = loaded.rules.rules().len();
    pipeline.swap(loaded);
    tracing::info!("reloaded: {count} rule(s)");
}
