//! A source's place in what it fetches, and the one way in which its items become events.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::budget::{self, Reserved};
use crate::config::sources::SourceConfig;
use crate::event::{JobError, Payload, weight_of};
use crate::inbound::Head;
use crate::pipeline::{Engine, Pipeline, Submission};
use crate::store::{DedupeKey, KeyDigest, SourceStep, Trouble, TroubleKind};

/// How long an item is known after it was last listed.
pub const MEMORY: Duration = Duration::from_secs(90 * 86_400);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(86_400);

/// One thing that a source has fetched.
pub struct Item {
    pub key: KeyDigest,
    /// As JSON, or why it cannot be read.
    pub payload: Result<String, String>,
    pub headers: HeaderMap,
    /// The id under which it may also have arrived as a request.
    pub delivery_id: Option<String>,
    pub mail: Option<crate::event::action::MailPlace>,
}

impl Item {
    pub fn new(key: KeyDigest, payload: Result<String, String>) -> Self {
        Self { key, payload, headers: HeaderMap::new(), delivery_id: None, mail: None }
    }

    /// Without the source's own secrets, which a server may quote, as in a link.
    pub fn payload_for(&self, source: &SourceConfig) -> Result<Payload, String> {
        let json = self.payload.clone()?;
        let secrets = source.secrets.iter().map(|secret| secret.expose()).filter(|secret| secret.len() >= 8);
        // A short password may be a plain word, and a sender must not be able to test guesses at it.
        let secrets = secrets.filter(|secret| source.kind != "imap" || secret.len() >= 12);
        let json = secrets
            .fold(json, |json, secret| if json.contains(secret) { json.replace(secret, "[secret]") } else { json });
        Payload::parse(json.into()).map_err(|error| error.to_string())
    }
}

/// What is stored as a source's cursor.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// A digest of what it fetches from.
    place: String,
    /// The longest `backfill` that it has run with.
    backfill: Option<Duration>,
    /// How far back its first run goes.
    since: Option<Timestamp>,
    swept: Timestamp,
    /// Its kind's own. Null until the first run is over.
    own: Value,
}

/// One fetch's view of the store.
pub struct Progress<'a> {
    pipeline: &'a Pipeline,
    source: &'a SourceConfig,
    version: i64,
    cursor: Cursor,
    /// When it had last caught up.
    pub last_success: Option<Timestamp>,
}

impl<'a> Progress<'a> {
    pub async fn open(pipeline: &'a Pipeline, source: &'a SourceConfig, place: &str) -> Result<Self, JobError> {
        let state = pipeline.store.source(source.name.clone()).await?;
        let (place, now) = (hex::encode(DedupeKey::digest(&[source.kind, place])), Timestamp::now());
        let stored = state.cursor.as_deref().map(serde_json::from_str::<Cursor>).transpose().map_err(unreadable)?;
        let (mut cursor, last_success) = match stored {
            Some(stored) if stored.place == place => (stored, state.health.last_success),
            other => {
                other.inspect(|_| tracing::info!("the source `{}` has changed, and starts afresh", source.name));
                (Cursor { place, swept: now, ..Cursor::default() }, None)
            }
        };
        // A `backfill` that is added later makes a new first run, which leaves out what was delivered.
        if let Some(backfill) = source.backfill.filter(|_| source.backfill > cursor.backfill) {
            let since = (now - backfill).min(last_success.unwrap_or(now));
            cursor = Cursor { backfill: Some(backfill), since: Some(since), own: Value::Null, ..cursor };
        }
        Ok(Self { pipeline, source, version: state.version, cursor, last_success })
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// `None` on the first run.
    pub fn cursor<C: DeserializeOwned>(&self) -> Result<Option<C>, JobError> {
        Option::deserialize(&self.cursor.own).map_err(unreadable)
    }

    /// How far back the first run goes, if at all.
    pub fn since(&self) -> Option<Timestamp> {
        self.cursor.since
    }

    /// It is stored with the next item, or by [`Self::save`].
    pub fn move_to(&mut self, cursor: &impl Serialize) {
        self.cursor.own = json!(cursor);
    }

    /// The same id at another place is another item.
    fn placed(&self, key: &KeyDigest) -> KeyDigest {
        DedupeKey::digest(&[&self.cursor.place, &hex::encode(key)])
    }

    /// For each key, whether its item was seen before. With `only_delivered`, one that was only noted was not.
    pub async fn has_seen(&self, keys: &[KeyDigest], only_delivered: bool) -> Result<Vec<bool>, JobError> {
        let keys = keys.iter().map(|key| self.placed(key)).collect();
        Ok(self.pipeline.store.source_has_seen(self.source.name.clone(), keys, only_delivered).await?)
    }

    fn step(&mut self, keys: &[KeyDigest], is_delivered: bool) -> SourceStep {
        self.version += 1;
        SourceStep {
            name: self.source.name.clone(),
            version: self.version - 1,
            cursor: json!(self.cursor).to_string(),
            keys: keys.iter().map(|key| self.placed(key)).collect(),
            is_delivered,
        }
    }

    /// Stores the cursor, and notes that these items are there.
    pub async fn save(&mut self, listed: &[KeyDigest]) -> Result<(), JobError> {
        let step = self.step(listed, false);
        Ok(self.pipeline.store.step_source(step, None, Timestamp::now()).await?)
    }

    /// [`Self::save`], for a source whose `listed` are all the items that it may meet again. It forgets the others in time.
    pub async fn save_list(&mut self, listed: &[KeyDigest]) -> Result<(), JobError> {
        let now = Timestamp::now();
        let is_due = self.cursor.swept + BETWEEN_SWEEPS < now;
        self.cursor.swept = if is_due { now } else { self.cursor.swept };
        self.save(listed).await?;
        if is_due {
            self.pipeline.store.forget_source_items(self.source.name.clone(), now - MEMORY).await?;
        }
        Ok(())
    }

    /// Commits the item, as a webhook on the source's path or as the record that it cannot be read, with the cursor.
    pub async fn deliver(&mut self, item: Item) -> Result<(), JobError> {
        let room = self.reserve(item.payload.as_ref().map_or(0, |json| weight_of(json.as_bytes()))).await;
        self.deliver_within(room, item).await
    }

    /// Waits for room for an item of this weight.
    pub async fn reserve(&self, weight: usize) -> Reserved {
        let transform = self.pipeline.snapshot().rules.transform_at(&self.source.name).map(str::to_owned);
        budget::reserve_for_event(&self.source.name, transform.as_deref(), weight).await
    }

    /// [`Self::deliver`], for an item that has its room.
    pub async fn deliver_within(&mut self, _room: Reserved, item: Item) -> Result<(), JobError> {
        let (snapshot, store, now) = (self.pipeline.snapshot(), &self.pipeline.store, Timestamp::now());
        let (step, source) = (self.step(&[item.key], true), self.source);
        let payload = match item.payload_for(source) {
            Ok(payload) => payload,
            Err(why) => {
                let why = crate::lang::value::truncate(&snapshot.scrub(&why), 500).replace(char::is_control, " ");
                tracing::warn!("the source `{}` passes over an item: {why}", source.name);
                return Ok(store.step_source(step, Some(why), now).await?);
            }
        };
        let head = Head { method: "POST", path: &source.name, query: "", headers: &item.headers };
        let mut event = head.into_event(None, snapshot.rules.selection(&source.name), payload, None, now);
        if let Some(request) = &mut event.request {
            (request.verified, request.source) = (true, Some(source.kind.to_owned()));
            (request.delivery_id, request.idempotency_key) = (item.delivery_id, None);
            request.mail = item.mail.map(Box::new);
        }
        let processed = Engine::live(&snapshot, store).submit(Submission { step: Some(step), ..event.into() }).await?;
        let rules = Vec::from_iter(processed.plan.matched_rules()).join(", ");
        let result = match processed.plan.faults().next() {
            Some((verdict, fault)) => format!("rule `{}`: {fault}", verdict.rule).replace(char::is_control, " "),
            None if processed.is_duplicate() => "a duplicate, so nothing runs".into(),
            None if rules.is_empty() => "no rule matched".into(),
            None => rules,
        };
        tracing::info!("the source `{}` fetched event {}: {result}", source.name, processed.event.id);
        Ok(())
    }

    /// Tells the owner that items may be missing.
    pub async fn report_gap(&self, why: &str) -> Result<(), JobError> {
        tracing::warn!("the source `{}` may have missed items: {why}", self.source.name);
        let trouble = Trouble::new(TroubleKind::Unreadable, &self.source.name, why, None);
        Ok(self.pipeline.store.note_trouble(trouble, Timestamp::now()).await?)
    }
}

fn unreadable(error: serde_json::Error) -> JobError {
    JobError::Failed(format!("its stored cursor cannot be read: {error}"))
}
