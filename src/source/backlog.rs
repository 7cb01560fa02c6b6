//! The new entries of a list's pages, until they are delivered. Each is in memory only while it has room in the budget.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;

use jiff::Timestamp;

use super::list::Entry;
use super::order::Order;
use super::progress::{Item, Progress};
use crate::event::{JobError, weight_of};
use crate::spool::{self, Spool};
use crate::store::KeyDigest;

/// How many keys are looked up at once.
const KEYS_AT_ONCE: usize = 1000;

/// The entries that are still to be delivered.
pub struct Backlog {
    spool: Spool,
    waiting: Vec<Waiting>,
}

/// An entry whose text is in the spool.
struct Waiting {
    key: KeyDigest,
    time: Option<Timestamp>,
    number: Option<i64>,
    place: Range<u64>,
    weight: usize,
    /// Otherwise its text is why not.
    is_readable: bool,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { spool: spool::new(spool::SMALL_BYTES), waiting: Vec::new() }
    }
}

impl Backlog {
    /// In the list's order.
    pub fn push(&mut self, Entry { key, time, number, payload }: Entry) -> Result<(), JobError> {
        let (Ok(text) | Err(text)) = &payload;
        self.spool.write_all(text.as_bytes()).map_err(failure)?;
        let start = self.waiting.last().map_or(0, |last| last.place.end);
        let (place, weight) = (start..start + text.len() as u64, weight_of(text.as_bytes()));
        self.waiting.push(Waiting { key, time, number, place, weight, is_readable: payload.is_ok() });
        Ok(())
    }

    /// Oldest first: by their times, by numbers that count them or are in line, or else by the list's order.
    pub fn sort(&mut self, order: Option<Order>, are_counted: bool) {
        let numbers: Option<Vec<i64>> = self.waiting.iter().map(|entry| entry.number).collect();
        let is_in_line =
            |numbers: &Vec<i64>| numbers.len() > 2 && (numbers.is_sorted() || numbers.iter().rev().is_sorted());
        if numbers.filter(is_in_line).and_then(|numbers| Order::of_ranks(&numbers)).or(order)
            != Some(Order::OldestFirst)
        {
            self.waiting.reverse();
        }
        if self.waiting.iter().all(|entry| entry.time.is_some()) {
            self.waiting.sort_by_key(|entry| entry.time);
        } else if are_counted {
            self.waiting.sort_by_key(|entry| entry.number);
        }
    }

    /// Each once. An item that came during the walk has pushed others on to the next page, where they were met again.
    pub async fn deliver(mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        for part in std::mem::take(&mut self.waiting).chunks(KEYS_AT_ONCE) {
            let keys = Vec::from_iter(part.iter().map(|entry| entry.key));
            let (seen, mut taken) = (progress.has_seen(&keys, true).await?, HashSet::new());
            for (entry, seen) in part.iter().zip(seen) {
                if !seen && taken.insert(entry.key) {
                    self.deliver_one(entry, progress).await?;
                }
            }
        }
        Ok(())
    }

    /// Also one whose key was delivered before.
    pub async fn deliver_all(mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        for entry in std::mem::take(&mut self.waiting) {
            self.deliver_one(&entry, progress).await?;
        }
        Ok(())
    }

    async fn deliver_one(&mut self, entry: &Waiting, progress: &mut Progress<'_>) -> Result<(), JobError> {
        let room = progress.reserve(entry.weight).await;
        let text = spool::read(&mut self.spool, entry.place.clone());
        let text = text.and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other)).map_err(failure)?;
        progress.deliver_within(room, Item::new(entry.key, if entry.is_readable { Ok(text) } else { Err(text) })).await
    }
}

fn failure(error: io::Error) -> JobError {
    JobError::retry(format!("cannot set its pages aside: {error}"))
}
