//! What all jobs share on their way out: the HTTP client, and the knowledge of what is down.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::event::Setback;

/// How long a refused key is taken as still refused, so that a backlog does not hammer the service with it.
const REFUSAL_MEMORY: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Outside {
    /// Built on first use, because loading the certificates would slow every start.
    client: OnceLock<Result<reqwest::Client, String>>,
    refusals: Mutex<HashMap<String, (Instant, String)>>,
}

impl Outside {
    pub fn client(&self) -> Result<&reqwest::Client, Setback> {
        let build = || {
            reqwest::Client::builder()
                .user_agent(concat!("openclaw-rules/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(15))
                // A redirect would let another host choose where the body and its credentials go.
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .map_err(super::http::describe)
        };
        self.client.get_or_init(build).as_ref().map_err(|why| Setback::retry(format!("no HTTP client: {why}")))
    }

    /// Makes the call unless `resource` has just refused another.
    pub async fn unless_refused<T>(
        &self,
        resource: &str,
        call: impl Future<Output = Result<T, Setback>>,
    ) -> Result<T, Setback> {
        let recent = self.refusals.lock().get(resource).filter(|(since, _)| since.elapsed() < REFUSAL_MEMORY).cloned();
        if let Some((_, why)) = recent {
            return Err(Setback::Paused { resource: resource.to_owned(), why });
        }
        let outcome = call.await;
        if let Err(Setback::Paused { why, .. }) = &outcome {
            self.refusals.lock().insert(resource.to_owned(), (Instant::now(), why.clone()));
        }
        outcome
    }

    pub fn forget_refusals(&self) {
        self.refusals.lock().clear();
    }
}
