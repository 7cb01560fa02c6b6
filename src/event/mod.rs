//! The values that travel the pipeline: an [`Event`] comes in, a [`Plan`] of [`Action`]s goes out.

pub mod action;
pub mod call;
pub mod decision;
mod error;
pub mod flow;
pub mod form;
pub mod frame;
mod ids;
pub mod json;
mod lineage;
pub mod names;
mod outcome;
mod payload;
pub mod plan;
mod secret;
mod selection;
pub mod storm;
mod text;
pub mod usage;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use action::Action;
pub use error::{JobError, Rejection};
pub use ids::{EventId, JobId, RuleId};
pub use lineage::{Lineage, Provenance, Trust};
pub use outcome::{Evidence, Outcome};
pub use payload::{Format, Payload, weight_of};
pub use plan::Plan;
pub use secret::{Secret, is_credential, may_be_credential};
pub use selection::Selection;
pub use text::{Piece, Text, env_references, is_env_name};

/// Where a body may carry its request's idempotency key.
pub const IDEMPOTENCY_FIELD: &str = "idempotencyKey";

/// A thing that happened. Its time is part of it, so the same event always gives the same plan.
#[derive(Debug, Clone)]
pub struct Event {
    pub id: EventId,
    pub name: String,
    pub time: Timestamp,
    pub payload: Payload,
    pub request: Option<Request>,
    pub lineage: Lineage,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub turn: Option<TurnInfo>,
    /// The operator sent a stored event again, so no dedupe key stops it.
    pub is_replay: bool,
}

/// The agent turn in which an event happened.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnInfo {
    pub session_id: String,
    pub run_id: JobId,
    /// `user`, `heartbeat` or `hook`.
    pub trigger: String,
    /// `provider/model`
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Box<Speaker>>,
}

/// The owner whose message a turn answers, and where they wrote it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Speaker {
    pub id: String,
    pub channel: String,
    pub chat: String,
}

/// A request as it came, for a transform that checks a signature itself. It is never stored.
#[derive(Debug)]
pub struct RawRequest {
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: bytes::Bytes,
}

/// A request's headers and query with the values that look like credentials, for a `match` and a `respond`.
#[derive(Debug)]
pub struct Unstored {
    pub headers: Arc<Value>,
    pub query: Arc<Value>,
    /// Those values.
    pub values: Vec<String>,
}

impl Unstored {
    /// For an error that will be stored. What it quotes may be a part of a value, or one in another spelling.
    pub fn scrub(&self, error: String) -> String {
        let text = crate::pattern!(r#""(?:[^"\\]|\\.)*"?"#).replace_all(&error, "\"…\"").into_owned();
        self.values.iter().filter(|value| !value.is_empty()).fold(text, |text, value| text.replace(value, "[secret]"))
    }
}

/// The HTTP side of a webhook, without its credentials.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub path: String,
    /// `None` is POST.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The kind of source that fetched it, if it was not sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// For a mail from an `imap` source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<Box<action::MailPlace>>,
    /// An object of texts with lower-case names.
    pub headers: Arc<Value>,
    pub query: Arc<Value>,
    /// An endpoint's own scheme vouched for it, so it reaches only rules that name its path.
    pub verified: bool,
    /// The name of that scheme.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip)]
    pub raw: Option<Arc<RawRequest>>,
    #[serde(skip)]
    pub unstored: Option<Arc<Unstored>>,
}

impl Request {
    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("POST")
    }

    /// With `sees_unstored`, as a `match` and a `respond` read them.
    pub fn headers(&self, sees_unstored: bool) -> &Arc<Value> {
        self.unstored.as_ref().filter(|_| sees_unstored).map_or(&self.headers, |whole| &whole.headers)
    }

    pub fn query(&self, sees_unstored: bool) -> &Arc<Value> {
        self.unstored.as_ref().filter(|_| sees_unstored).map_or(&self.query, |whole| &whole.query)
    }
}

impl Event {
    pub fn new(name: impl Into<String>, time: Timestamp, payload: Payload, lineage: Lineage) -> Self {
        Self {
            id: EventId::fresh(),
            name: name.into(),
            time,
            payload,
            request: None,
            lineage,
            agent_id: None,
            session_key: None,
            turn: None,
            is_replay: false,
        }
    }

    pub fn webhook(request: Request, time: Timestamp, payload: Payload) -> Self {
        let lineage = Lineage::new(Provenance::external(request.path.clone()));
        Self { request: Some(request), ..Self::new(names::WEBHOOK, time, payload, lineage) }
    }

    /// The lineage of what a rule makes of it. A replay names its original, but begins a chain of its own.
    pub fn lineage_through(&self, rule: &RuleId) -> Lineage {
        let lineage = self.lineage.through(self.id, rule);
        if self.is_replay { Lineage { root: Some(self.id), ..lineage } } else { lineage }
    }

    pub fn path(&self) -> Option<&str> {
        self.request.as_ref().map(|request| request.path.as_str())
    }

    /// `event` in Rhai and `@event` in templates.
    pub fn summary(&self) -> Value {
        json!({
            "id": self.id,
            "name": self.name, "method": self.request.as_ref().map(Request::method),
            "sessionKey": self.session_key,
            "agentId": self.agent_id,
            "trust": self.lineage.provenance.trust,
            "origins": self.lineage.provenance.origins,
        })
    }
}
