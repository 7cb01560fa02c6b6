//! A rule's `batch`, `limit`, `during`, `threshold` and `absent`.

use super::render::Renderer;
use crate::event::plan::Fault;
use crate::event::storm::{Batching, Hold, Limit, Overflow, Threshold};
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
    pub(super) threshold: Option<(Option<Template>, Threshold)>,
}

/// A compiled `absent`.
pub struct Absent {
    pub(super) key: Option<Template>,
    pub period: std::time::Duration,
    /// Those whose clocks start when the rule is first loaded.
    pub keys: Vec<String>,
}

impl Storm {
    pub fn is_on(&self) -> bool {
        self.batch.is_some() || self.limit.is_some() || self.during.is_some() || self.threshold.is_some()
    }

    pub fn keeps_latest(&self) -> bool {
        self.keep == Some(super::spec::Kept::Latest)
    }

    /// Whether one firing can stand for several events.
    pub(super) fn gathers(&self) -> bool {
        self.batch.is_some() || self.digests_overflow()
    }

    /// Whether what a firing renders speaks for each of several events.
    pub(super) fn joins_events(&self) -> bool {
        self.takes_each() || self.threshold.is_some() && !self.keeps_latest()
    }

    pub(super) fn digests_overflow(&self) -> bool {
        self.limit.is_some_and(|limit| limit.overflow == Overflow::Digest)
    }

    /// Whether each event of a firing counts, and not only the latest.
    pub(super) fn takes_each(&self) -> bool {
        self.gathers() && !self.keeps_latest()
    }

    pub(super) fn hold(&self, renderer: &mut Renderer) -> Result<Hold, Fault> {
        let opening = self.during.as_ref().and_then(|hours| hours.next_after(renderer.scope.event.time));
        // Events whose key has a hole share a group; that holds them to the limit, where a group each would not.
        let mut key = |template: &Option<Template>| renderer.key(template.as_ref()).map(Option::unwrap_or_default);
        let threshold = self.threshold.as_ref().map(|(template, count)| Ok((key(template)?, *count))).transpose()?;
        let batch = |(template, batching): &(_, Batching)| Ok((key(template)?, Batching { opening, ..*batching }));
        Ok(Hold {
            batch: self.batch.as_ref().map(batch).transpose()?,
            limit_key: key(&self.limit_key)?,
            only_limit: self.limit.filter(|_| self.batch.is_none() && self.during.is_none() && threshold.is_none()),
            threshold,
            emits: false,
            flow_runs: 0,
            bindings: renderer.bindings(),
        })
    }
}
