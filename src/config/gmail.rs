//! The watcher's part of `hooks.gmail`. The same type takes the flags of `openclaw webhooks gmail`.

use std::num::{NonZeroU16, NonZeroU32};

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::Env;
use super::schema::section;
use crate::diag::Problems;
use crate::document::Node;

/// The Gmail watcher's settings.
#[derive(Clone, Default, PartialEq, Args, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Gmail {
    /// The address to watch
    #[arg(long, value_name = "EMAIL")]
    pub account: Option<String>,
    /// [default: INBOX]
    #[arg(long)]
    pub label: Option<String>,
    /// A name, or projects/PROJECT/topics/NAME [default: gog-gmail-watch]
    #[arg(long)]
    pub topic: Option<String>,
    /// [default: gog-gmail-watch-push]
    #[arg(long)]
    pub subscription: Option<String>,
    /// What Pub/Sub shows to gog [default: a new one]
    #[arg(long, value_name = "TOKEN")]
    #[serde(skip_deserializing)]
    pub push_token: Option<String>,
    /// Where gog posts the mail [default: the local gateway]
    #[arg(long, value_name = "URL")]
    pub hook_url: Option<String>,
    /// Send each mail's text too [default: true]
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    pub include_body: Option<bool>,
    /// Of each mail's text [default: 20000]
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<NonZeroU32>,
    /// How often the watch is renewed [default: 720]
    #[arg(long = "renew-minutes", value_name = "N")]
    pub renew_every_minutes: Option<f64>,
    #[command(flatten)]
    pub serve: Serve,
    #[command(flatten)]
    pub tailscale: Tailscale,
}

/// The address that gog listens on.
#[derive(Clone, Default, PartialEq, Args, Deserialize, Serialize)]
#[serde(default)]
pub struct Serve {
    /// Where gog listens [default: 127.0.0.1]
    #[arg(long, value_name = "HOST")]
    pub bind: Option<String>,
    /// [default: 8788]
    #[arg(long)]
    pub port: Option<NonZeroU16>,
    /// [default: /gmail-pubsub]
    #[arg(long)]
    pub path: Option<String>,
}

/// The settings that expose gog through Tailscale.
#[derive(Clone, Default, PartialEq, Args, Deserialize, Serialize)]
#[serde(default)]
pub struct Tailscale {
    /// How Tailscale exposes gog [default: funnel for setup, off for run]
    #[arg(long = "tailscale")]
    pub mode: Option<Exposure>,
    /// The public path [default: --path]
    #[arg(long = "tailscale-path", id = "tailscale_path", value_name = "PATH")]
    pub path: Option<String>,
    /// A port, host:port or URL [default: gog's port]
    #[arg(long = "tailscale-target", value_name = "TARGET")]
    pub target: Option<String>,
}

/// A Tailscale mode.
#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exposure {
    Funnel,
    Serve,
    Off,
}

impl Gmail {
    pub fn read(config: &Node, env: &Env, problems: &mut Problems) -> Self {
        let token = ["hooks", "gmail", "pushToken"].iter().try_fold(config, |node, key| node.get(key));
        let push_token = token.and_then(|token| env.config_secret(token).ok()).map(|token| token.expose().to_owned());
        Self { push_token, ..section(config, &["hooks", "gmail"], problems) }
    }

    /// With the gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            account: self.account.or(other.account),
            label: self.label.or(other.label),
            topic: self.topic.or(other.topic),
            subscription: self.subscription.or(other.subscription),
            push_token: self.push_token.or(other.push_token),
            hook_url: self.hook_url.or(other.hook_url),
            include_body: self.include_body.or(other.include_body),
            max_bytes: self.max_bytes.or(other.max_bytes),
            renew_every_minutes: self.renew_every_minutes.or(other.renew_every_minutes),
            serve: Serve {
                bind: self.serve.bind.or(other.serve.bind),
                port: self.serve.port.or(other.serve.port),
                path: self.serve.path.or(other.serve.path),
            },
            tailscale: Tailscale {
                mode: self.tailscale.mode.or(other.tailscale.mode),
                path: self.tailscale.path.or(other.tailscale.path),
                target: self.tailscale.target.or(other.tailscale.target),
            },
        }
    }
}
