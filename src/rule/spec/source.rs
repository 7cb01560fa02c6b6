use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Name, SecretSpec, TextOrNumber};
use crate::document::{ByteSize, Period};

/// Something that fetches events. It has one of `imap`, `githubDeliveries`, `poll` and `feed`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SourceSpec {
    /// New mail in a mailbox.
    pub imap: Option<ImapSpec>,
    /// The deliveries of a GitHub webhook that did not arrive.
    pub github_deliveries: Option<DeliveriesSpec>,
    /// The new items of an API's list, or its answer when that changes.
    pub poll: Option<PollSpec>,
    /// The new entries of an RSS, Atom or JSON feed.
    pub feed: Option<FeedSpec>,
    /// The same as inside its kind.
    pub every: Option<Period>,
    /// The same as inside its kind.
    pub backfill: Option<Period>,
}

/// A mailbox.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImapSpec {
    /// The server's name.
    pub host: Name,
    /// Default 993, or 143 unless `tls` is `true`.
    #[schemars(with = "Option<TextOrNumber>")]
    pub port: Option<Name>,
    /// The login.
    pub user: Name,
    /// For Gmail, an app password.
    pub password: SecretSpec,
    /// Default INBOX.
    pub mailbox: Option<Name>,
    /// `true`, the default; `starttls`; or on loopback, `false`.
    #[schemars(with = "Option<crate::document::Node>")]
    pub tls: Option<Name>,
    /// A file of the authorities to trust, in place of the system's.
    pub ca_file: Option<Name>,
    /// Of each mail's text. Default 20000.
    pub max_bytes: Option<ByteSize>,
    /// The server whose `Authentication-Results` decide `verified`. On Gmail, mx.google.com.
    pub auth_server: Option<Name>,
    /// How often it looks, if the server has not told it of new mail. Default 1m.
    pub every: Option<Period>,
    /// How far back the first run goes. Default: not at all.
    pub backfill: Option<Period>,
}

/// A GitHub webhook.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeliveriesSpec {
    /// `OWNER/NAME`
    pub repository: Option<Name>,
    /// For an organization's webhook, its name.
    pub organization: Option<Name>,
    /// The webhook's id, if there are several.
    #[schemars(with = "Option<TextOrNumber>")]
    pub hook: Option<Name>,
    /// Default 5m.
    pub every: Option<Period>,
    /// How far back the first run goes. Default: not at all.
    pub backfill: Option<Period>,
}

/// An API that is asked again and again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PollSpec {
    /// What to fetch.
    pub url: Name,
    /// Sent with each request.
    pub headers: Option<IndexMap<String, Name>>,
    /// A JSONPath to the items, newest first. Without it, the whole answer is an event when it changes.
    pub items: Option<Name>,
    /// A template that tells one item from another. Default: its `id`, or else all of it.
    pub id: Option<Name>,
    /// A template for an item's time, by which `backfill` goes.
    pub time: Option<Name>,
    /// Default 5m.
    pub every: Option<Period>,
    /// How far back the first run goes. Default: not at all.
    pub backfill: Option<Period>,
}

/// A feed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeedSpec {
    /// The feed's address.
    pub url: Name,
    /// Sent with each request.
    pub headers: Option<IndexMap<String, Name>>,
    /// Default 30m.
    pub every: Option<Period>,
    /// How far back the first run goes. Default: not at all.
    pub backfill: Option<Period>,
}
