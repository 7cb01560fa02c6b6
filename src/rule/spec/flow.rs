//! The keys of a rule that are about flows and about time.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Name;
use crate::document::{List, Period};
use crate::event::flow::SingletonMode;

/// One flow at a time for each key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SingletonSpec {
    /// A template. Without one the whole rule is one key.
    pub key: Option<Name>,
    /// `skip`, the default, drops a new firing; `restart` lets it replace the flow.
    pub mode: Option<SingletonMode>,
}

/// So many events within a period.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThresholdSpec {
    /// A template. Without one the whole rule is one count.
    pub key: Option<Name>,
    /// So many events fire the rule.
    pub count: NonZeroU32,
    /// The time within which they must come.
    pub per: Period,
}

/// A silence to watch for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AbsentSpec {
    /// How long a silence fires the rule.
    #[serde(rename = "for")]
    pub period: Period,
    /// A template. Each value has a clock of its own, from its first event on.
    pub key: Option<Name>,
    /// Values of `key` whose clocks start when the rule is first loaded.
    pub keys: Option<List<Name>>,
}

/// What follows when a step has failed for good.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    Stop,
    Continue,
}

/// A step that is performed several times.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepeatSpec {
    /// The pause between two rounds.
    pub every: Period,
    /// In all, the first included.
    pub times: NonZeroU32,
}
