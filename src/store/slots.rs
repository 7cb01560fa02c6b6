//! Those among whom the workers' slots are shared.

use std::sync::Arc;

use indexmap::IndexSet;

use super::JobSpec;
use crate::event::action::Queue;
use crate::lang::value::truncate;

/// The jobs of one rule for one target: a queue, the target and the rule, a line each.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Party(pub(super) Arc<str>);

impl Party {
    pub fn is_of(&self, queue: Queue) -> bool {
        self.0.split('\n').next() == Some(queue.name())
    }

    /// With its queue.
    pub(super) fn target(&self) -> &str {
        self.0.rsplit_once('\n').unwrap_or_default().0
    }
}

impl JobSpec {
    pub(super) fn party(&self) -> Party {
        let target = self.action.target();
        Party(format!("{}\n{}\n{}", self.action.queue().name(), truncate(&target, 200), self.rule).into())
    }
}

/// What a node can take on.
#[derive(Default)]
pub struct Demand {
    pub slots: Vec<Slots>,
    /// One for each job that it is running.
    pub running: Vec<Party>,
    /// Those that it has served lately, the latest last.
    pub served: IndexSet<Party>,
}

/// The room in one queue.
pub struct Slots {
    pub queue: Queue,
    pub free: usize,
    /// How many jobs may run for one target.
    pub per_target: usize,
}
