use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{ByteSize, Node, Period};
use crate::event::action::Kind;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// How much history is kept.
    pub retention: Option<RetentionSpec>,
    /// How many jobs of each kind run at once.
    pub concurrency: Option<BTreeMap<Kind, NonZeroU32>>,
    /// How long running jobs get to finish when the gateway stops. Default 10s.
    pub drain: Option<Period>,
    #[schemars(skip)]
    pub store: Option<Node>,
    #[schemars(skip)]
    pub upstream: Option<Node>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetentionSpec {
    /// Default 14d.
    pub max_age: Option<Period>,
    /// Default 2GiB.
    pub max_bytes: Option<ByteSize>,
}
