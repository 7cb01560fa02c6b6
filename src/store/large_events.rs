//! The large events that were read last, since each item of a `forEach` asks for its event again.

use std::collections::VecDeque;

use crate::event::{Event, EventId};

/// Beyond this, reading an event again costs more than its job.
const LARGE_BYTES: usize = 16 << 10;
/// For all of them. The latest stays whatever it weighs.
const MAX_WEIGHT: usize = 64 << 20;
const MAX_EVENTS: usize = 16;

/// The latest first.
#[derive(Default)]
pub struct LargeEvents(VecDeque<Event>);

impl LargeEvents {
    pub fn get(&self, id: EventId) -> Option<Event> {
        self.0.iter().find(|event| event.id == id).cloned()
    }

    pub fn note(&mut self, event: &Event) {
        if event.payload.json().len() <= LARGE_BYTES || self.0.iter().any(|known| known.id == event.id) {
            return;
        }
        self.0.push_front(event.clone());
        let mut weight = 0;
        let fitting = self.0.iter().take_while(|event| {
            weight += event.payload.weight();
            weight <= MAX_WEIGHT
        });
        self.0.truncate(fitting.count().clamp(1, MAX_EVENTS));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Request;

    #[test]
    fn several_are_kept_within_their_weight() {
        let event = |bytes| {
            let payload = serde_json::Value::from("x".repeat(bytes));
            Event::webhook(Request::default(), jiff::Timestamp::UNIX_EPOCH, payload.into())
        };
        let (mut known, events) = (LargeEvents::default(), [100, 7 << 20, 7 << 20, 7 << 20, 20 << 20].map(event));
        let mut note = |noted: &[Event]| {
            noted.iter().for_each(|event| known.note(event));
            events.each_ref().map(|event| known.get(event.id).is_some())
        };
        assert_eq!(note(&events[..4]), [false, false, true, true, false]);
        assert_eq!(note(&events[4..]), [false, false, false, false, true]);
    }
}
