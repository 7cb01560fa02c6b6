//! Script output on its way to the gateway's log.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub const MAX_LINE_BYTES: usize = 8 * 1024;
const LINES_PER_WINDOW: u32 = 1000;
const WINDOW: Duration = Duration::from_secs(5);

/// A log level.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

pub fn write(label: &str, level: Level, text: &str) {
    match level {
        Level::Debug => tracing::debug!("[{label}] {text}"),
        Level::Info => tracing::info!("[{label}] {text}"),
        Level::Warn => tracing::warn!("[{label}] {text}"),
        Level::Error => tracing::error!("[{label}] {text}"),
    }
}

/// A limit on lines, so that a script that prints in a loop cannot fill the log.
pub struct Budget {
    window_start: Instant,
    lines: u32,
}

impl Budget {
    pub fn new() -> Self {
        Self { window_start: Instant::now(), lines: 0 }
    }

    /// What to log for this line: itself, a notice that lines are being dropped, or nothing.
    pub fn admit(&mut self, text: String) -> Option<String> {
        if self.window_start.elapsed() >= WINDOW {
            *self = Self::new();
        }
        self.lines = self.lines.saturating_add(1);
        match self.lines.checked_sub(LINES_PER_WINDOW + 1) {
            None => Some(shorten(text)),
            Some(0) => Some(format!("output dropped: more than {LINES_PER_WINDOW} lines in {WINDOW:?}")),
            Some(_) => None,
        }
    }
}

pub fn shorten(mut text: String) -> String {
    if text.len() > MAX_LINE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_LINE_BYTES));
        text.push('…');
    }
    text
}
