//! Which end of a list is its newest, and so how far it must be read. Times or numbers tell it, or else where it grows.

use serde::{Deserialize, Serialize};

/// How many pages a first run notes, so that an old item that moves up from there is known.
pub const NOTED_PAGES: usize = 5;

/// The direction of a list.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

impl Order {
    /// `None` unless the ranks show it. A few may be out of line, as pinned items are, and among equal ranks one or two
    /// of those show nothing.
    pub fn of_ranks(ranks: &[i64]) -> Option<Self> {
        match rises_and_falls(ranks) {
            (rises, falls) if rises > 0 && rises >= 4 * falls => Some(Self::OldestFirst),
            (rises, falls) if falls > rises && (falls > 2 || falls + 1 == ranks.len()) => Some(Self::NewestFirst),
            _ => None,
        }
    }

    /// By whether more known items stand above the new ones or below them.
    pub fn of_growth(seen: &[bool]) -> Option<Self> {
        let (above, below) = (seen.iter().position(|seen| !seen)?, seen.iter().rev().position(|seen| !seen)?);
        match (above, below) {
            // It may be pinned above a list that is all new.
            (1, 0) => None,
            _ if above > below => Some(Self::OldestFirst),
            _ => (below > above).then_some(Self::NewestFirst),
        }
    }
}

fn rises_and_falls(ranks: &[i64]) -> (usize, usize) {
    let pairs = |is_counted: fn(&i64, &i64) -> bool| ranks.windows(2).filter(|it| is_counted(&it[0], &it[1])).count();
    (pairs(i64::lt), pairs(i64::gt))
}

/// Whether a list's numbers count its items as they come: nearly all are in line, and the new ones are the highest.
pub fn are_counted(numbers: &[i64], seen: &[bool]) -> bool {
    let (rises, falls) = rises_and_falls(numbers);
    let of = |is_seen| numbers.iter().zip(seen).filter(move |(_, seen)| **seen == is_seen).map(|(number, _)| number);
    rises.max(falls) >= (4 * rises.min(falls)).max(2) && of(true).max() < of(false).min()
}

/// What the fetches so far have shown of a list.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    /// By the latest sign.
    pub order: Option<Order>,
    /// Whether all its pages are noted. Only then is an unknown item far down a new one. A list that was not does not
    /// become so, since an answer that ends early may be the server's slip.
    pub is_whole: bool,
    /// Whether it has ever looked oldest first. That is not forgotten, or one pinned item would hide its end.
    pub grows_at_end: bool,
}

impl Shape {
    /// A list in which no item can yet be taken for a new one by mistake.
    pub const UNREAD: Self = Self { order: None, is_whole: true, grows_at_end: false };

    pub fn with_first_page(self, by_rank: Option<Order>) -> Self {
        Self { grows_at_end: self.grows_at_end || self.is_whole && by_rank == Some(Order::OldestFirst), ..self }
    }

    /// Whether new items may lie beyond so many pages, though the last of them had none.
    pub fn may_grow_after(self, pages: usize, by_rank: Option<Order>) -> bool {
        self.grows_at_end || self.is_whole && by_rank.is_none() && (self.order.is_none() || pages < NOTED_PAGES)
    }

    pub fn after_walk(self, by_growth: Option<Order>, by_rank: Option<Order>, is_whole: bool) -> Self {
        let has_grown_at_end = is_whole && by_rank.is_none() && by_growth == Some(Order::OldestFirst);
        Self {
            order: by_rank.or(by_growth).or(self.order),
            is_whole: self.is_whole && is_whole,
            grows_at_end: self.grows_at_end || has_grown_at_end,
        }
    }
}
