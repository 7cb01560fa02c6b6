//! What all jobs share on their way out: the HTTP client, what is known to be down, and the open connections.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

use crate::config::{Proxies, Snapshot};
use crate::event::JobError;

/// How long a refused key is taken as still refused, so that a backlog does not hammer the service with it.
const REFUSAL_MEMORY: Duration = Duration::from_secs(20);

/// The state that all jobs share.
pub struct Services {
    /// Built on first use, because loading the certificates would slow every start.
    client: Mutex<(Proxies, Option<reqwest::Client>)>,
    /// The resources that have just refused a credential.
    refusals: Cooldowns,
    /// The models and hosts that have asked to be left alone.
    waits: Cooldowns,
    /// By session.
    pub upstream_wakes: Mutex<HashMap<String, WakePace>>,
    pub forwarded: super::Forwarded,
    pub pace: super::pace::Pace,
    /// Its receivers are the attached terminals.
    pub terminal: broadcast::Sender<String>,
    /// Signalled when a running job has been cancelled in the store.
    pub cancellations: Notify,
    /// Signalled when a pause of a known length is over.
    pub pause_ended: Arc<Notify>,
    pub github: super::github::Access,
    pub mailboxes: super::imap::Connections,
    pub mcp: super::mcp::Sessions,
}

/// The latest wake that went to an upstream OpenClaw.
#[derive(Clone, Copy)]
pub struct WakePace {
    pub sent: tokio::time::Instant,
    /// To leave before the next.
    pub gap: Duration,
    /// How many in a row have not asked for a turn.
    pub unread: u32,
}

/// By name, until when something is not called, and why.
#[derive(Default)]
struct Cooldowns(Mutex<HashMap<String, (Instant, String)>>);

impl Cooldowns {
    fn start(&self, name: &str, length: Duration, why: &str) {
        self.0.lock().insert(name.to_owned(), (Instant::now() + length, why.to_owned()));
    }

    /// The time that is left, and the reason.
    fn remaining(&self, name: &str) -> Option<(Duration, String)> {
        let (until, why) = self.0.lock().get(name).cloned()?;
        Some((until.checked_duration_since(Instant::now())?, why))
    }

    fn remove(&self, name: &str) {
        self.0.lock().remove(name);
    }

    fn remove_expired(&self) {
        self.0.lock().retain(|_, (until, _)| *until > Instant::now());
    }

    fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Services {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self {
            client: Mutex::new((snapshot.proxies.clone(), None)),
            refusals: Default::default(),
            waits: Default::default(),
            upstream_wakes: Default::default(),
            forwarded: Default::default(),
            pace: Default::default(),
            terminal: broadcast::Sender::new(256),
            cancellations: Default::default(),
            pause_ended: Default::default(),
            github: Default::default(),
            mailboxes: Default::default(),
            mcp: Default::default(),
        }
    }

    /// Takes up the proxies of a reload, and forgets the waits that are over.
    pub fn adopt(&self, snapshot: &Snapshot) {
        self.waits.remove_expired();
        let mut known = self.client.lock();
        if known.0 != snapshot.proxies {
            *known = (snapshot.proxies.clone(), None);
        }
    }

    pub fn client(&self) -> Result<reqwest::Client, JobError> {
        let (proxies, client) = &mut *self.client.lock();
        let build = || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("openclaw-rules/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(15))
                // A redirect would let another host choose where the body and its credentials go.
                .redirect(reqwest::redirect::Policy::none());
            proxies.all()?.into_iter().fold(builder.no_proxy(), reqwest::ClientBuilder::proxy).build()
        };
        let failed =
            |error| JobError::retry(format!("no HTTP client; check the proxy: {}", crate::remote::describe(error)));
        let built = client.clone().map_or_else(build, Ok).map_err(failed)?;
        Ok(client.insert(built).clone())
    }

    /// Makes the call unless one of the resources that it needs has just refused another.
    pub async fn unless_refused<T>(
        &self,
        needed: &[&str],
        call: impl Future<Output = Result<T, JobError>>,
    ) -> Result<T, JobError> {
        for resource in needed {
            if let Some((_, why)) = self.refusals.remaining(resource) {
                return Err(JobError::Paused { resource: (*resource).to_owned(), why });
            }
        }
        let outcome = call.await;
        if let Err(JobError::Paused { resource, why }) = &outcome {
            self.refusals.start(resource, REFUSAL_MEMORY, why);
        }
        outcome
    }

    /// Makes the call unless an earlier one was told to wait, and that time is not over.
    pub async fn unless_waiting<T>(
        &self,
        party: String,
        call: impl Future<Output = Result<T, JobError>>,
    ) -> Result<T, JobError> {
        if let Some((wait, why)) = self.waits.remaining(&party) {
            return Err(JobError::Held { why: format!("it waits, as another job was told: {why}"), wait });
        }
        let outcome = call.await;
        if let Err(JobError::Retry { why, after: Some(wait) }) = &outcome {
            self.waits.start(&party, *wait, why);
        }
        outcome
    }

    pub fn forget_wait(&self, party: &str) {
        self.waits.remove(party);
    }

    pub fn forget_waits(&self) {
        self.waits.clear();
    }

    pub fn forget_refusals(&self) {
        self.refusals.clear();
    }
}
