//! How large a plan may grow. One past a limit is refused whole, so that no event can exhaust the memory.

use super::Evaluation;
use crate::event::plan::Fault;

pub const MAX_FIRINGS: usize = 100_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_MEMORY: usize = 400_000_000;

/// A payload's weight is a high estimate, and the largest must leave room for some work.
const MAX_PAYLOAD_WEIGHT: usize = 320_000_000;

/// The bytes that each takes in the plan and in its commit together, as measured, without their text.
const FIRING: usize = 1000;
const JOB: usize = 850;
const HOLD_OR_FLOW: usize = 1150;
const EMITTED_EVENT: usize = 1300;
const TEXT_PIECE: usize = 100;
const SMALL_ITEM: usize = 250;

/// What a plan holds that its own lists do not count.
#[derive(Default)]
pub struct Size {
    pub payload_weight: usize,
    pub text_bytes: usize,
    pub text_pieces: usize,
    pub jobs: usize,
    pub holds_and_flows: usize,
    pub memory_changes: usize,
    /// It stands once it is found, though a rule that errs takes back its firings.
    pub excess: Option<Fault>,
}

impl Evaluation<'_> {
    /// The limit that the plan has passed, if any.
    pub fn excess(&mut self) -> Option<Fault> {
        let firings = self.plan.firings.len();
        let why = match () {
            () if firings > MAX_FIRINGS => {
                format!("one event may fire at most {MAX_FIRINGS} times, with what it emits")
            }
            () if self.size.text_bytes > MAX_TEXT_BYTES => {
                "one event's actions, and what it emits, may hold at most 64 MiB in all".into()
            }
            () if self.memory() > MAX_MEMORY => format!(
                "one event may take at most 400 MB of memory, and this one had reached that after {firings} firings: \
                 send fewer items at once"
            ),
            () => return self.size.excess.clone(),
        };
        Some(self.size.excess.get_or_insert(Fault::Refused(why)).clone())
    }

    fn memory(&self) -> usize {
        let Self { plan, size, .. } = self;
        size.payload_weight.min(MAX_PAYLOAD_WEIGHT)
            + 2 * size.text_bytes
            + TEXT_PIECE * size.text_pieces
            + FIRING * plan.firings.len()
            + JOB * size.jobs
            + HOLD_OR_FLOW * size.holds_and_flows
            + EMITTED_EVENT * plan.emitted.len()
            + SMALL_ITEM * (plan.verdicts.len() + plan.signals.len() + size.memory_changes)
    }
}
