//! The new entries of a list's pages. Only a small part of them is in memory at a time.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;

use super::list::Entry;
use crate::budget::{self, Reserved};
use crate::event::JobError;
use crate::spool::{self, SMALL_BYTES, Spool};

/// A part has more only if it is one entry.
const PART_BYTES: usize = SMALL_BYTES / 2;

/// The entries that are still to be delivered. All are pushed before the first is popped.
pub struct Backlog {
    spool: Spool,
    length: u64,
    /// The place of each part, the oldest first.
    parts: VecDeque<Range<u64>>,
}

impl Backlog {
    pub fn new() -> Self {
        Self { spool: spool::new(SMALL_BYTES), length: 0, parts: VecDeque::new() }
    }

    /// Adds a page's entries, which are oldest first: after those of the pages so far, or before them.
    pub fn push(&mut self, entries: &[Entry], is_newer: bool) -> Result<(), JobError> {
        let size = |entry: &Entry| size_of::<Entry>() + entry.payload.as_ref().map_or_else(String::len, String::len);
        let (mut rest, mut places) = (entries, Vec::new());
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|entry| {
                bytes += size(entry);
                bytes <= PART_BYTES
            });
            let (part, later) = rest.split_at(fitting.count().max(1));
            places.push(self.write(part).map_err(failure)?);
            rest = later;
        }
        match is_newer {
            true => self.parts.extend(places),
            false => places.into_iter().rev().for_each(|place| self.parts.push_front(place)),
        }
        Ok(())
    }

    /// The oldest part that is left, with the room in the budget that a large one needs.
    pub async fn pop(&mut self) -> Result<Option<(Vec<Entry>, Option<Reserved>)>, JobError> {
        let Some(place) = self.parts.pop_front() else { return Ok(None) };
        let room = match (place.end - place.start) as usize {
            ..=SMALL_BYTES => None,
            bytes => Some(budget::reserve_for_answer(budget::SOURCES, bytes).await),
        };
        let entries = spool::read(&mut self.spool, place).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        Ok(Some((entries.map_err(failure)?, room)))
    }

    fn write(&mut self, entries: &[Entry]) -> io::Result<Range<u64>> {
        let (bytes, start) = (serde_json::to_vec(entries)?, self.length);
        self.spool.write_all(&bytes)?;
        self.length += bytes.len() as u64;
        Ok(start..self.length)
    }
}

fn failure(error: io::Error) -> JobError {
    JobError::retry(format!("cannot set its pages aside: {error}"))
}
