//! Which end of a list is its newest. Times or numbers tell it; without them, only the end at which the list grows does.

use serde::{Deserialize, Serialize};

/// The direction of a list.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

impl Order {
    /// `None` unless the ranks differ.
    pub fn of_ranks(ranks: &[i64]) -> Option<Self> {
        match (ranks.is_sorted(), ranks.first() == ranks.last()) {
            (true, true) => None,
            (true, false) => Some(Self::OldestFirst),
            (false, _) => Some(Self::NewestFirst),
        }
    }

    /// From a first page, in which the item that was at the top last time now stands at `old_top`.
    pub fn of_top(seen: &[bool], old_top: Option<usize>) -> Option<Self> {
        (old_top > Some(0) && !seen[0]).then_some(Self::NewestFirst)
    }

    /// From a page whose new items all follow its known ones, and the `known_before` of earlier pages.
    pub fn of_end(seen: &[bool], known_before: usize, is_last_page: bool) -> Option<Self> {
        let known = seen.iter().position(|seen| !seen)?;
        // A lone known item may be pinned above a page full of new ones.
        let least = if is_last_page { 1 } else { 2 };
        (known_before + known >= least && !seen[known..].contains(&true)).then_some(Self::OldestFirst)
    }
}
