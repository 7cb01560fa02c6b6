use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::SecretSpec;
use crate::document::{ByteSize, Period, Spanned};
use crate::event::action::Queue;

/// The gateway's own settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// How much history is kept.
    pub retention: Option<RetentionSpec>,
    /// How many jobs of each kind run at once.
    #[schemars(schema_with = "concurrency_schema")]
    #[serde(default)]
    pub concurrency: Option<BTreeMap<Queue, NonZeroU32>>,
    /// How long running jobs get to finish when the gateway stops. Default 10s.
    pub drain: Option<Period>,
    /// Limits for JavaScript.
    pub scripts: Option<ScriptLimits>,
    /// How long the owner has to answer an `ask`. Default 5m.
    pub approval_timeout: Option<Period>,
    /// `false` leaves Telegram's incoming messages to another program that uses the same bot.
    pub chat: Option<bool>,
    /// A `postgres://` URL that several gateways share. Default: a SQLite file in the state directory.
    pub store: Option<Spanned<SecretSpec>>,
    /// A real OpenClaw that runs the `agent` and `wake` jobs.
    pub upstream: Option<Spanned<UpstreamSpec>>,
    /// How GitHub's API is called.
    pub github: Option<Spanned<GithubSpec>>,
}

fn concurrency_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let slots = |queue: &Queue| {
        let about = format!("How many `{}` jobs run at once.", queue.name());
        (queue.name().to_owned(), serde_json::json!({ "description": about, "type": "integer", "minimum": 1 }))
    };
    let properties: serde_json::Map<_, _> = Queue::ALL.iter().map(slots).collect();
    schemars::json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// The credentials for GitHub's API, and its address.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "GithubSettings")]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GithubSpec {
    /// Default `${GITHUB_TOKEN}`.
    pub token: Option<SecretSpec>,
    /// A GitHub App, in place of a token.
    pub app: Option<GithubAppSpec>,
    /// For GitHub Enterprise, such as `https://github.example.com/api/v3`.
    pub api_root: Option<String>,
}

/// A GitHub App.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GithubAppSpec {
    /// Its id or its client id.
    #[schemars(with = "super::TextOrNumber")]
    pub id: String,
    /// In PEM, usually as `{ file: PATH }`.
    pub private_key: SecretSpec,
}

/// An OpenClaw to forward to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpstreamSpec {
    /// Its address with its hooks.path, such as `http://127.0.0.1:18789/hooks`.
    pub url: String,
    /// Its hooks.token.
    pub token: SecretSpec,
}

/// The bounds on the history.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetentionSpec {
    /// Default 14d.
    pub max_age: Option<Period>,
    /// Default 2GiB.
    pub max_bytes: Option<ByteSize>,
}

/// The bounds on scripts.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScriptLimits {
    /// Default 10s.
    pub transform_timeout: Option<Period>,
    /// Default 30s.
    pub handler_timeout: Option<Period>,
    /// For each script's worker. Default 256MiB.
    pub max_memory: Option<ByteSize>,
}
