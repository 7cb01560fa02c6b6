//! `keep`, on the actions that have an output.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{ByteSize, Spanned};
use crate::event::action::Keep;
use crate::rule::compile::Compiler;

const MAX_KEPT_BYTES: u64 = 16 << 20;

/// The part of a longer output that is kept.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeepSpec {
    /// So much of the start.
    First(ByteSize),
    /// So much of the end.
    Last(ByteSize),
}

impl Compiler<'_> {
    pub(super) fn keep(&mut self, spec: Option<Spanned<KeepSpec>>) -> Option<Keep> {
        let Spanned { value, span } = spec?;
        let (KeepSpec::First(ByteSize(bytes)) | KeepSpec::Last(ByteSize(bytes))) = value;
        if !(1..=MAX_KEPT_BYTES).contains(&bytes) {
            self.problems.error_at(&span, "bad-value", "`keep` takes from 1 byte to 16MiB");
        }
        Some(if let KeepSpec::First(_) = value { Keep::First(bytes as usize) } else { Keep::Last(bytes as usize) })
    }
}
