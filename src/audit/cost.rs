//! Upper bounds on what an hour can hold.

use std::ops::{Add, Mul};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

use crate::lang::clock::Clock;

/// An upper bound on a count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Of(u64),
    Unbounded,
}

impl Bound {
    pub const NONE: Self = Self::Of(0);

    /// In one hour, under a limit of `each` in any stretch of `per`.
    pub fn hourly(each: u64, per: Duration) -> Self {
        Self::Of(each) * Self::Of(3_600_000_u64.div_ceil((per.as_millis() as u64).max(1)))
    }
}

impl Add for Bound {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if let (Self::Of(one), Self::Of(other)) = (self, other) {
            one.checked_add(other).map_or(Self::Unbounded, Self::Of)
        } else {
            Self::Unbounded
        }
    }
}

impl Mul for Bound {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::NONE, _) | (_, Self::NONE) => Self::NONE,
            (Self::Of(one), Self::Of(other)) => one.checked_mul(other).map_or(Self::Unbounded, Self::Of),
            _ => Self::Unbounded,
        }
    }
}

impl std::iter::Sum for Bound {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::NONE, Add::add)
    }
}

impl Serialize for Bound {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Of(count) => serializer.serialize_u64(*count),
            Self::Unbounded => serializer.serialize_str("unbounded"),
        }
    }
}

/// How often it strikes within one hour. Every day on which it strikes at all is alike, so two days are looked at.
pub fn busiest_hour(clock: &Clock) -> u64 {
    const MAX_LOOKED_AT: usize = 8000;
    let Some(first) = clock.next_after(Timestamp::now()) else { return 0 };
    let times = std::iter::successors(Some(first), |time| clock.next_after(*time));
    let times: Vec<_> = times
        .take_while(|time| time.duration_since(first) < SignedDuration::from_hours(49))
        .take(MAX_LOOKED_AT)
        .collect();
    let within =
        |at: usize| times[at..].partition_point(|time| time.duration_since(times[at]) < SignedDuration::from_hours(1));
    (0..times.len()).map(within).max().unwrap_or(0) as u64
}
