//! `githubDeliveries`: fetches from GitHub's API the deliveries of a webhook that did not get a 2xx.

use std::collections::HashSet;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::declared::Fetcher;
use super::progress::{Item, Progress};
use crate::config::sources::Webhook;
use crate::effect::Services;
use crate::effect::github::GithubApi;
use crate::event::JobError;
use crate::lang::value::{entries, text};
use crate::store::{DedupeKey, KeyDigest};

/// A delivery is listed only once it has ended, so it may appear below later ones.
const OVERLAP: Duration = Duration::from_secs(10 * 60);
/// After so many deliveries that cannot be fetched, the fault is taken to be GitHub's as a whole.
const MAX_SETBACKS: usize = 3;
/// How long GitHub keeps a delivery.
const KEPT_FOR: Duration = Duration::from_secs(3 * 86_400);

/// A source that reads one webhook's deliveries.
pub struct Deliveries<'a> {
    api: GithubApi<'a>,
    webhook: &'a Webhook,
    /// The id that was looked up, while it works.
    found_id: Option<u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// Of the newest delivery so far, by GitHub's clock.
    newest: Option<Timestamp>,
    /// Nothing before it is ever fetched.
    start: Option<Timestamp>,
}

/// One attempt, as the list has it. A redelivery has an `id` of its own, and the same `guid`.
#[derive(Deserialize)]
struct Attempt {
    id: u64,
    guid: String,
    delivered_at: Timestamp,
    status_code: Option<u16>,
    event: String,
}

impl Attempt {
    fn has_arrived(&self) -> bool {
        matches!(self.status_code, Some(200..=299))
    }

    fn key(&self) -> KeyDigest {
        DedupeKey::digest(&[&self.id.to_string()])
    }
}

impl<'a> Deliveries<'a> {
    pub fn new(services: &'a Services, webhook: &'a Webhook) -> Self {
        Self { api: GithubApi::new(services, &webhook.github, &webhook.owner), webhook, found_id: None }
    }

    async fn hook_id(&mut self) -> Result<u64, JobError> {
        if let Some(id) = self.webhook.id.or(self.found_id.take()) {
            return Ok(id);
        }
        let (hooks, _): (Vec<Value>, _) =
            self.api.get(&self.api.url("hooks?per_page=100")).await.map_err(with_advice)?;
        // Only the host, since the rest of a webhook's URL may be a secret.
        let describe = |hook: &Value| {
            let url = hook["config"]["url"].as_str().and_then(|url| url::Url::parse(url).ok());
            format!("{} (to {})", hook["id"], url.as_ref().and_then(url::Url::host_str).unwrap_or("no host"))
        };
        match hooks.as_slice() {
            [] => Err(JobError::retry("there is no webhook: add one on GitHub, whose URL need not answer")),
            [only] => only["id"].as_u64().ok_or_else(|| JobError::retry("GitHub lists a webhook with no id")),
            _ => {
                let ids = Vec::from_iter(hooks.iter().map(describe)).join(", ");
                Err(JobError::retry(format!("there are several webhooks, so give one of these as `hook`: {ids}")))
            }
        }
    }

    /// Newest first, back to `floor`. With `only_latest`, back to where the next fetch will look.
    async fn attempts(
        &mut self,
        hook: u64,
        mut floor: Option<Timestamp>,
        only_latest: bool,
    ) -> Result<Vec<Attempt>, JobError> {
        let (mut next, mut visited) =
            (Some(self.api.url(&format!("hooks/{hook}/deliveries?per_page=100"))), HashSet::new());
        let mut attempts = Vec::new();
        while let Some(url) = next.filter(|url| visited.insert(url.clone())) {
            let (page, link): (Vec<Attempt>, _) = self.api.get(&url).await.map_err(with_advice)?;
            floor = floor.or(page.first().filter(|_| only_latest).map(|newest| newest.delivered_at - OVERLAP));
            let is_wanted = |attempt: &Attempt| floor.is_none_or(|floor| attempt.delivered_at >= floor);
            next = link.filter(|_| page.last().is_some_and(is_wanted));
            attempts.extend(page.into_iter().filter(is_wanted));
        }
        Ok(attempts)
    }

    async fn item(&mut self, hook: u64, attempt: &Attempt) -> Result<Item, JobError> {
        let url = self.api.url(&format!("hooks/{hook}/deliveries/{}", attempt.id));
        let mut delivery = match self.api.get::<Value>(&url).await {
            Ok((delivery, _)) => Ok(delivery),
            Err(JobError::Failed(why) | JobError::Rejected(_, why)) => Err(why),
            Err(transient) => return Err(transient),
        };
        let headers = delivery.as_ref().map(|delivery| headers_of(&delivery["request"]["headers"], attempt));
        let headers = headers.unwrap_or_default();
        let payload =
            delivery.as_mut().map_err(|why| why.clone()).and_then(payload_of).map(|payload| payload.to_string());
        let payload = payload.map_err(|why| format!("the delivery {} (`{}`): {why}", attempt.guid, attempt.event));
        Ok(Item { headers, delivery_id: Some(attempt.guid.clone()), ..Item::new(attempt.key(), payload) })
    }
}

/// GitHub answers 404 for what a token may not see.
fn with_advice(error: JobError) -> JobError {
    let advice = "; check the name, and that the credential may read webhooks";
    match error {
        JobError::Failed(why) => JobError::Failed(why + advice),
        JobError::Paused { resource, why } if why.contains("403") => JobError::Paused { resource, why: why + advice },
        other => other,
    }
}

fn headers_of(sent: &Value, attempt: &Attempt) -> HeaderMap {
    let sent = entries(sent).map(|(name, value)| (name.as_str(), text(value)));
    let listed =
        [("x-github-event", attempt.event.as_str().into()), ("x-github-delivery", attempt.guid.as_str().into())];
    let mut headers = HeaderMap::new();
    for (name, value) in listed.into_iter().chain(sent) {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::try_from(&*value)) {
            headers.insert(name, value);
        }
    }
    headers
}

fn payload_of(delivery: &mut Value) -> Result<Value, String> {
    let payload = delivery.pointer_mut("/request/payload").map(Value::take).unwrap_or_default();
    // A webhook that posts forms has its JSON in a lone field.
    let wrapped = payload.as_str().or(payload["payload"].as_str().filter(|_| entries(&payload).count() == 1));
    match wrapped {
        Some(json) => crate::event::json::parse(json).map_err(|error| format!("its payload is not JSON: {error}")),
        None if payload.is_null() => Err("GitHub has not kept its payload".into()),
        None => Ok(payload),
    }
}

#[async_trait::async_trait]
impl Fetcher for Deliveries<'_> {
    /// Not the `hook`, which is often added when a second one appears.
    fn place(&self) -> String {
        format!("{} {}", self.webhook.github.api_root, self.webhook.owner.to_lowercase())
    }

    async fn fetch(&mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        let (hook, before) = (self.hook_id().await?, progress.cursor::<Cursor>()?);
        let only_notes = before.is_none() && progress.since().is_none();
        let start = before.as_ref().map_or(progress.since(), |before| before.start);
        let floor = before.as_ref().and_then(|before| before.newest).map(|newest| newest - OVERLAP).max(start);
        let attempts = self.attempts(hook, floor, only_notes).await?;
        let failed = Vec::from_iter(attempts.iter().filter(|attempt| !attempt.has_arrived()));
        let keys = Vec::from_iter(failed.iter().map(|attempt| attempt.key()));
        let seen = progress.has_seen(&keys, before.is_none()).await?;
        let mut taken: HashSet<_> = attempts.iter().filter(|it| it.has_arrived()).map(|it| it.guid.as_str()).collect();
        // One that GitHub cannot give just now must not hold up the rest. The cursor stays, so it is asked for again.
        let mut setbacks = Vec::new();
        for (attempt, _) in failed.iter().zip(&seen).rev().filter(|(_, seen)| !only_notes && !**seen) {
            if !taken.insert(&attempt.guid) {
                continue;
            }
            match self.item(hook, attempt).await {
                Ok(item) => progress.deliver(item).await?,
                Err(JobError::Retry { why, after: None }) if setbacks.len() < MAX_SETBACKS => {
                    setbacks.push(format!("the delivery {}: {why}", attempt.guid))
                }
                Err(error) => return Err(error),
            }
        }
        setbacks.into_iter().try_for_each(|why| Err(JobError::retry(why)))?;
        if progress.last_success.is_some_and(|last| last + KEPT_FOR < Timestamp::now()) {
            progress
                .report_gap("it has not fetched for over 3 days, and GitHub keeps a delivery only that long")
                .await?;
        }
        let newest = attempts.iter().map(|attempt| attempt.delivered_at).max();
        let cursor = Cursor { newest: newest.max(before.as_ref().and_then(|before| before.newest)), start };
        self.found_id = Some(hook);
        if before.as_ref() == Some(&cursor) && seen.iter().all(|seen| *seen) {
            return Ok(());
        }
        progress.move_to(&cursor);
        progress.save_list(&keys).await
    }

    async fn newest(&mut self) -> Result<Option<Item>, JobError> {
        let hook = self.hook_id().await?;
        let Some(attempt) = self.attempts(hook, None, true).await?.into_iter().next() else { return Ok(None) };
        self.item(hook, &attempt).await.map(Some)
    }
}
