//! One log line for each request, until a flood makes that a way to fill the disk.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::lang::value::truncate;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u32 = 40;
const MAX_LINE: usize = 1500;

/// A kind of log line. Each has its own allowance, so that a flood of one hides no other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Accepted,
    Unmatched,
    BadItem,
    Refused(u16),
}

/// A rate-limited log of requests.
#[derive(Default)]
pub struct RequestLog(Mutex<HashMap<Topic, u32>>);

impl RequestLog {
    /// False when the line was left out.
    pub fn note(&self, topic: Topic, line: impl FnOnce() -> String) -> bool {
        let count = *self.0.lock().entry(topic).and_modify(|count| *count = count.saturating_add(1)).or_insert(1);
        if count > LINES_PER_WINDOW {
            return false;
        }
        let line = truncate(&line(), MAX_LINE).replace(char::is_control, " ");
        match topic {
            Topic::Accepted | Topic::Unmatched => tracing::info!("{line}"),
            Topic::Refused(500..) => tracing::error!("{line}"),
            Topic::Refused(_) | Topic::BadItem => tracing::warn!("{line}"),
        }
        true
    }

    /// Never returns.
    pub async fn run(&self) {
        loop {
            tokio::time::sleep(WINDOW).await;
            self.end_window();
        }
    }

    /// Says what the window left out, and starts the next.
    pub fn end_window(&self) {
        let counts = std::mem::take(&mut *self.0.lock());
        for (topic, count) in counts.into_iter().filter(|(_, count)| *count > LINES_PER_WINDOW) {
            let what = match topic {
                Topic::Accepted => "requests were accepted".to_owned(),
                Topic::Unmatched => "requests matched no rule".to_owned(),
                Topic::BadItem => "items failed".to_owned(),
                Topic::Refused(status) => format!("requests were refused with {status}"),
            };
            tracing::info!("{} more {what} in the last {} s", count - LINES_PER_WINDOW, WINDOW.as_secs());
        }
    }
}
