//! An event with very many firings commits in parts, so that no other write waits for all of it.

use std::mem::take;

use super::{DedupeKey, EventCommit, EventRecord, FiringReceipt, FiringRecord, Receipt, Result, Store, StoreError};
use crate::event::EventId;
use crate::event::flow::Signal;

/// How many firings and signals one transaction takes.
const PART: usize = 1000;

/// What makes a commit one part of its event's.
pub struct Part {
    /// Stands for the delivery's key until the last part, so that a resend does only the parts that are missing.
    pub key: Option<DedupeKey>,
}

/// What only one part has.
#[derive(Default)]
struct Share {
    emitted: Vec<(EventRecord, Option<usize>)>,
    firings: Vec<FiringRecord>,
    signals: Vec<(EventId, Signal)>,
}

impl EventCommit {
    /// One that moves a cursor, or rests on what the memory held, must stay whole.
    pub(super) fn needs_parts(&self) -> bool {
        self.firings.len() + self.signals.len() > PART && self.step.is_none() && self.recalled.is_empty()
    }

    /// Oldest first. What a firing has emitted stays with it. Each part has a copy of the event, so they are made one
    /// at a time.
    fn into_parts(self) -> impl Iterator<Item = Self> {
        let Self { event, delivery, emitted, firings, mut activity, signals, failed, mut troubles, .. } = self;
        let (mut parts, mut part) = (Vec::new(), Share::default());
        let mut emitted = emitted.into_iter().peekable();
        // The positions in the whole at which the present part starts.
        let (mut first_firing, mut first_emitted) = (0, 0);
        for (position, mut firing) in firings.into_iter().enumerate() {
            if part.firings.len() >= PART && firing.emitted.is_none() {
                (first_firing, first_emitted) = (position, first_emitted + part.emitted.len());
                parts.push(take(&mut part));
            }
            firing.emitted = firing.emitted.map(|position| position - first_emitted);
            part.firings.push(firing);
            while let Some((made, by)) = emitted.next_if(|(_, by)| by.is_none_or(|by| by <= position)) {
                part.emitted.push((made, by.map(|by| by - first_firing)));
            }
        }
        for signal in signals {
            if part.firings.len() + part.signals.len() >= PART {
                parts.push(take(&mut part));
            }
            part.signals.push(signal);
        }
        let last = parts.len();
        parts.into_iter().chain([part]).enumerate().map(move |(number, Share { emitted, firings, signals })| {
            let is_last = number == last;
            let faulty_rules = if is_last { event.faulty_rules.clone() } else { Vec::new() };
            Self {
                event: EventRecord { faulty_rules, ..event.clone() },
                delivery: delivery.clone(),
                part: Some(Part { key: delivery.as_ref().filter(|_| !is_last).map(|key| key.of_part(number)) }),
                step: None,
                emitted,
                firings,
                activity: if is_last { take(&mut activity) } else { Vec::new() },
                signals,
                recalled: Vec::new(),
                first_turns: Vec::new(),
                failed: failed.clone(),
                troubles: if is_last { take(&mut troubles) } else { Vec::new() },
            }
        })
    }
}

impl DedupeKey {
    fn of_part(&self, number: usize) -> Self {
        Self::new(&["part", &hex::encode(self.key), &number.to_string()], self.lifetime)
    }
}

impl Store {
    /// It goes on though the caller stops waiting.
    pub(super) async fn accept_in_parts(&self, commit: EventCommit) -> Result<Receipt> {
        let store = self.clone();
        let accepting = async move {
            let (mut whole, mut repeats) = (Receipt::default(), Vec::new());
            for part in commit.into_parts() {
                let firings = part.firings.len();
                let mut receipt = store.accept_whole(part).await?;
                receipt
                    .firings
                    .resize_with(firings, || FiringReceipt { is_duplicate: true, ..FiringReceipt::default() });
                whole.firings.append(&mut receipt.firings);
                repeats.push(receipt.repeats);
            }
            Ok(match repeats.into_iter().collect::<Option<Vec<_>>>() {
                Some(mut earlier) => Receipt { repeats: earlier.pop(), ..Receipt::default() },
                None => whole,
            })
        };
        tokio::spawn(accepting).await.map_err(|_| StoreError::Closed)?
    }
}
