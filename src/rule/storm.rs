//! A rule's `batch`, `limit` and `during`.

use serde_json::Value;

use super::render::Renderer;
use crate::event::frame::Bindings;
use crate::event::plan::Fault;
use crate::event::storm::{Batching, Hold, Limit};
use crate::lang::clock::Clock;
use crate::lang::template::Template;

/// A rule's storm control. Each key is a template; without one the whole rule is one key.
#[derive(Default)]
pub struct Storm {
    pub(super) batch: Option<(Option<Template>, Batching)>,
    pub(super) keep: Option<super::spec::Kept>,
    pub(super) limit_key: Option<Template>,
    pub limit: Option<Limit>,
    pub during: Option<Clock>,
}

impl Storm {
    pub fn is_on(&self) -> bool {
        self.batch.is_some() || self.limit.is_some() || self.during.is_some()
    }

    pub(super) fn keeps_latest(&self) -> bool {
        self.keep == Some(super::spec::Kept::Latest)
    }

    /// Whether one firing can stand for several events.
    pub(super) fn gathers(&self) -> bool {
        self.batch.is_some() || self.limit.is_some_and(|limit| limit.overflow == crate::event::storm::Overflow::Digest)
    }

    pub(super) fn hold(&self, renderer: &mut Renderer) -> Result<Hold, Fault> {
        let opening = self.during.as_ref().and_then(|hours| hours.next_after(renderer.scope.event.time));
        // Events whose key has a hole share a group; that holds them to the limit, where a group each would not.
        let mut key = |template: &Option<Template>| renderer.key(template.as_ref()).map(Option::unwrap_or_default);
        let batch = |(template, batching): &(_, Batching)| Ok((key(template)?, Batching { opening, ..*batching }));
        Ok(Hold {
            batch: self.batch.as_ref().map(batch).transpose()?,
            limit_key: key(&self.limit_key)?,
            only_limit: self.limit.filter(|_| self.batch.is_none() && self.during.is_none()),
            emits: false,
            bindings: Bindings { vars: Value::clone(&renderer.scope.vars), overrides: renderer.overrides.cloned() },
        })
    }
}
