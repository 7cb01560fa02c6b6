//! Chat services. Each file has one's keys, its way of keeping values inert, and its call.

pub mod console;
pub mod discord;
mod markdown;
mod message;
mod ntfy;
mod sending;
pub mod slack;
mod spec;
mod split;
pub mod telegram;
mod whatsapp;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::message::Message;
pub use self::sending::{Part, Sending, ServiceResponse};
use self::spec::Registration;
pub use self::spec::{ChannelSpec, Credential};
use crate::event::{JobError, Secret};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

/// A channel's `type`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ChannelType {
    Console,
    Telegram,
    Slack,
    Discord,
    Whatsapp,
    Ntfy,
}

impl ChannelType {
    pub fn registration(self) -> Registration {
        match self {
            Self::Console => Registration::of::<console::Console>(),
            Self::Telegram => Registration::of::<telegram::Telegram>(),
            Self::Slack => Registration::of::<slack::Slack>(),
            Self::Discord => Registration::of::<discord::Discord>(),
            Self::Whatsapp => Registration::of::<whatsapp::Whatsapp>(),
            Self::Ntfy => Registration::of::<ntfy::Ntfy>(),
        }
    }
}

/// The keys that `openclaw init` writes, each with the variable that fills it.
type StarterKeys = &'static [(&'static str, &'static str)];

/// A chat service, with the keys that one channel gives it.
#[async_trait]
pub trait Service: std::fmt::Debug + Send + Sync {
    /// Where its API is, unless `apiRoot` says otherwise.
    fn api_root(&self) -> &'static str;

    /// The key that holds its credential, if it needs one; or what is wrong with the keys.
    fn credential(&self) -> Result<Option<Credential<'_>>, String>;

    fn recipient(&self) -> Recipient {
        Recipient::Required
    }

    fn starter_keys(_has_recipient: bool) -> StarterKeys
    where
        Self: Sized,
    {
        &[]
    }

    /// Whether it posts to a `webhookUrl`, where no message can answer another.
    fn is_webhook(&self) -> bool {
        false
    }

    /// What an id in `mention` must be, if this one is not.
    fn check_mention(&self, _id: &str) -> Result<(), &'static str> {
        Ok(())
    }

    /// What it publishes for messages to this chat.
    fn rates(&self, _to: &str) -> Rates {
        Rates::default()
    }

    /// The message in parts of a size that it takes, with every value kept inert.
    fn parts(&self, message: &Message) -> Vec<Part>;

    /// Tries once, and gives the message's id.
    async fn post(&self, sending: &Sending<'_>, part: &Part) -> Result<Value, JobError>;
}

/// The most that a service takes.
#[derive(Default)]
pub struct Rates {
    pub of_chat: Option<Rate>,
    pub overall: Option<Rate>,
}

/// So many messages at once, and then one at each interval.
#[derive(Clone, Copy)]
pub struct Rate {
    pub every: std::time::Duration,
    pub burst: u32,
}

impl Rate {
    fn new(every_ms: u64, burst: u32) -> Option<Self> {
        Some(Self { every: std::time::Duration::from_millis(every_ms), burst })
    }
}

/// A channel's need for a `to`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Recipient {
    Required,
    Optional,
    None,
}

/// A service as the config has set it up.
#[derive(Clone)]
pub struct Channel {
    pub service: Arc<dyn Service>,
    /// A token or a webhook's URL, if it needs one; or why nothing can be sent.
    pub credential: Result<Option<Secret>, String>,
    pub api_root: String,
    pub default_chat: Option<String>,
    /// Whose messages are heard. `None` for one that only sends.
    pub owners: Option<Vec<String>>,
}

impl Channel {
    pub fn new(service: Arc<dyn Service>, credential: Result<Option<Secret>, String>) -> Self {
        Self { api_root: service.api_root().into(), service, credential, default_chat: None, owners: None }
    }

    /// Why it cannot send, if so.
    pub fn outage(&self) -> Option<&str> {
        self.credential.as_ref().err().map(String::as_str)
    }

    pub fn secret(&self) -> Option<&Secret> {
        self.credential.as_ref().ok()?.as_ref()
    }
}
