//! An event with very many firings commits in parts, so that no other write waits for all of it.

use super::{DedupeKey, EventCommit, EventRecord, FiringReceipt, Receipt, Result, Store, StoreError};

/// How many firings and signals one transaction takes.
const PART: usize = 1000;

/// What makes a commit one part of its event's.
pub struct Part {
    /// Stands for the delivery's key until the last part, so that a resend does only the parts that are missing.
    pub key: Option<DedupeKey>,
}

impl EventCommit {
    /// One that moves a cursor, or rests on what the memory held, must stay whole.
    pub(super) fn needs_parts(&self) -> bool {
        self.firings.len() + self.signals.len() > PART && self.step.is_none() && self.recalled.is_empty()
    }

    /// Oldest first. What a firing has emitted stays with it.
    fn into_parts(self) -> Vec<Self> {
        let Self { event, delivery, emitted, firings, activity, signals, failed, troubles, .. } = self;
        let new_part = |number: usize| Self {
            event: EventRecord { faulty_rules: Vec::new(), ..event.clone() },
            delivery: delivery.clone(),
            part: Some(Part { key: delivery.as_ref().map(|key| key.of_part(number)) }),
            step: None,
            emitted: Vec::new(),
            firings: Vec::new(),
            activity: Vec::new(),
            signals: Vec::new(),
            recalled: Vec::new(),
            failed: failed.clone(),
            troubles: Vec::new(),
        };
        let (mut parts, mut part) = (Vec::new(), new_part(0));
        let mut emitted = emitted.into_iter().peekable();
        // The positions in the whole at which the present part starts.
        let (mut first_firing, mut first_emitted) = (0, 0);
        for (position, mut firing) in firings.into_iter().enumerate() {
            if part.firings.len() >= PART && firing.emitted.is_none() {
                (first_firing, first_emitted) = (position, first_emitted + part.emitted.len());
                let next = new_part(parts.len() + 1);
                parts.push(std::mem::replace(&mut part, next));
            }
            firing.emitted = firing.emitted.map(|position| position - first_emitted);
            part.firings.push(firing);
            while let Some((made, by)) = emitted.next_if(|(_, by)| by.is_none_or(|by| by <= position)) {
                part.emitted.push((made, by.map(|by| by - first_firing)));
            }
        }
        for signal in signals {
            if part.firings.len() + part.signals.len() >= PART {
                let next = new_part(parts.len() + 1);
                parts.push(std::mem::replace(&mut part, next));
            }
            part.signals.push(signal);
        }
        parts.push(Self { event: event.clone(), part: Some(Part { key: None }), activity, troubles, ..part });
        parts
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
