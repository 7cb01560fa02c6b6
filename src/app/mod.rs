//! Builds the gateway's parts, reloads them, and shuts them down in order.

mod lifecycle;
mod listener;
pub mod node;
mod plugins;
mod reload;

use std::fs::{File, OpenOptions, TryLockError};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::{Origin, Paths, Snapshot, first_run};
use crate::effect::{Services, file};
use crate::event::action::WriteMode;
use crate::lang::value::count;
use crate::pipeline::Pipeline;
use crate::server::{self, admin::Order};
use crate::source::{self, SourceContext};
use crate::store::{JobFilter, Location, State, Store};
use crate::worker::Workers;

pub use listener::Listener;

const DEFAULT_DRAIN: Duration = Duration::from_secs(10);
const SAFE_DRAIN: Duration = Duration::from_secs(300);

/// A gateway that holds its store and its port, and is about to serve.
pub struct App {
    origin: Origin,
    pipeline: Arc<Pipeline>,
    listener: Listener,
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
        let paths = &origin.paths;
        let lock = lock_data(paths)?;
        crate::spool::set_folder(paths.data());
        let node = match snapshot.database {
            Some(_) => node::id(paths).context("cannot name this node")?,
            None => String::new(),
        };
        let store = open_store(&snapshot, &node).await?;
        check_left_behind(paths, &store).await?;
        let listener = Listener::open(SocketAddr::new(snapshot.gateway.host, port.unwrap_or(snapshot.gateway.port)))?;
        // On a full disk it must still start, since pruning is what makes room.
        let (path, address) = (paths.address_file(), listener.reachable_at()?);
        if let Err(error) = note_address(&path, address) {
            tracing::warn!("cannot note the gateway's address yet: {error}");
            tokio::spawn(async move {
                while note_address(&path, address).is_err() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            });
        }
        Ok(Self { origin, pipeline: Arc::new(Pipeline::new(store, snapshot)), listener, signals, _lock: lock })
    }

    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    /// Serves until it is asked to stop. For a restart it gives the socket, still listening.
    pub async fn run(self, may_lead: bool) -> anyhow::Result<Option<Listener>> {
        let Self { origin, pipeline, listener, signals: Signals { mut terminate, mut interrupt, hangup }, _lock } =
            self;
        let (stop_serving, stop_hearing) = (CancellationToken::new(), CancellationToken::new());
        let (services, (orders, mut ordered)) =
            (Arc::new(Services::new(&pipeline.snapshot())), tokio::sync::mpsc::channel(16));
        let token = first_run::generated_admin_token(&origin.paths, true).context("cannot make the admin token")?;
        let address = listener.reachable_at()?;
        node::join(&pipeline, address, may_lead).await?;
        let socket = listener.for_tokio()?;
        let serving = server::serve(socket, pipeline.clone(), services.clone(), orders, token, stop_serving.clone());
        let serving = tokio::spawn(serving);
        let attending = tokio::spawn({
            let pipeline = pipeline.clone();
            async move { node::attend(&pipeline, address, may_lead).await }
        });
        let workers = Workers::new(pipeline.clone(), services.clone());
        let working = tokio::spawn(workers.clone().run());
        tokio::spawn(stop_hearing.clone().run_until_cancelled_owned({
            let pipeline = pipeline.clone();
            async move {
                let context = SourceContext { pipeline: &pipeline, services: &services, gateway: address };
                tokio::join!(
                    after_start(&pipeline, address),
                    plugins::keep_running(&pipeline),
                    pipeline.while_leading(|| source::run_all(&context))
                )
            }
        }));

        let restart = tokio::select! {
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
            order = reload::until_stopped(&origin, &pipeline, hangup, &mut ordered) => match order {
                Order::Restart { is_safe } => Some(is_safe),
                Order::Stop | Order::Reload => None,
            },
        };
        drop(ordered);
        let doing = if restart.is_some() { "restarting" } else { "stopping" };
        tracing::info!("{doing}: finishing the requests and jobs under way");
        stop_hearing.cancel();
        // Across a restart, webhooks are served until the last moment, and then wait in the socket's queue.
        let listener = restart.map(|_| listener);
        if restart.is_none() {
            stop_serving.cancel();
        }
        let winding_down = async {
            lifecycle::shutdown(&pipeline, restart.is_some(), address.port()).await;
            let default = pipeline.snapshot().settings.drain.map_or(DEFAULT_DRAIN, |drain| drain.0);
            workers.drain(if restart == Some(true) { SAFE_DRAIN.max(default) } else { default });
            working.await?;
            plugins::stop(&pipeline.snapshot(), None).await;
            attending.abort();
            if pipeline.store.is_shared() {
                // Failing that, its lead runs out.
                let _ = tokio::time::timeout(Duration::from_secs(2), pipeline.store.leave()).await;
            }
            stop_serving.cancel();
            serving.await
        };
        let listener = tokio::select! {
            ended = winding_down => ended.map(|()| listener)?,
            // What is cut off is recovered at the next start.
            _ = interrupt.recv() => None,
            _ = terminate.recv(), if restart.is_some() => None,
        };
        if listener.is_none() {
            let _ = std::fs::remove_file(origin.paths.address_file());
            tracing::info!("stopped");
        }
        Ok(listener)
    }
}

fn note_address(path: &std::path::Path, address: SocketAddr) -> std::io::Result<()> {
    let noted = serde_json::json!({ "pid": std::process::id(), "address": address });
    file::store(path, noted.to_string().as_bytes(), WriteMode::Replace).map(drop)
}

pub fn store_location(snapshot: &Snapshot) -> anyhow::Result<Location> {
    match (&snapshot.settings.store, &snapshot.database) {
        (None, _) => Ok(Location::File(snapshot.paths.store())),
        (_, Some(url)) => Ok(Location::Postgres(url.clone())),
        (_, None) => bail!("`settings.store` cannot be read; see `openclaw config validate`"),
    }
}

/// `node` is empty for a command, which holds no job.
pub async fn open_store(snapshot: &Snapshot, node: &str) -> anyhow::Result<Store> {
    let location = store_location(snapshot)?;
    Store::open(location.clone(), node).await.with_context(|| format!("cannot open {location}"))
}

/// Jobs that were acknowledged must not be left behind unsaid.
async fn check_left_behind(paths: &Paths, shared: &Store) -> anyhow::Result<()> {
    if !shared.is_shared() || !paths.store().exists() {
        return Ok(());
    }
    let old = Store::open(Location::File(paths.store()), "").await?;
    let states = State::named("pending").unwrap_or_default();
    let pending = old.jobs(JobFilter { states, limit: Some(1), ..JobFilter::default() }).await?;
    if !pending.is_empty() || old.held_events().await? > 0 {
        let file = paths.store();
        bail!("{} still holds pending work: move it with `openclaw store copy`, or delete that file", file.display());
    }
    Ok(())
}

/// The lock is what lets a gateway take every running job for one of a process that died.
pub fn lock_data(paths: &Paths) -> anyhow::Result<File> {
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

async fn after_start(pipeline: &Pipeline, address: SocketAddr) {
    const MAX_COUNTED: u32 = 100;
    plugins::start(pipeline).await;
    lifecycle::startup(pipeline, address.port()).await;
    let filter = JobFilter { states: State::DEAD.into(), limit: Some(MAX_COUNTED), ..JobFilter::default() };
    let dead = pipeline.store.jobs(filter).await.unwrap_or_default();
    if !dead.is_empty() {
        let number = if dead.len() < MAX_COUNTED as usize { dead.len().to_string() } else { "many".into() };
        tracing::warn!("{} failed earlier: see `openclaw jobs list --state dead`", count(number, "job"));
    }
}
