//! A program's or a server's output, gathered within its bound. What is left out always shows.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::event::action::{Keep, MAX_RESULT_BYTES};

/// The bytes of one output that are kept so far.
pub struct Capture {
    keep: Option<Keep>,
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Capture {
    pub fn new(keep: Option<Keep>) -> Self {
        Self { keep, bytes: VecDeque::new(), is_cut: false }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let keep = self.keep.unwrap_or(Keep::First(MAX_RESULT_BYTES));
        let (Keep::First(most) | Keep::Last(most)) = keep;
        self.bytes.extend(chunk);
        self.is_cut |= self.bytes.len() > most;
        match keep {
            Keep::First(_) => self.bytes.truncate(most),
            Keep::Last(_) => drop(self.bytes.drain(..self.bytes.len().saturating_sub(most))),
        }
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Whether more of the output would change nothing.
    pub fn is_full(&self) -> bool {
        self.is_cut && !matches!(self.keep, Some(Keep::Last(_)))
    }

    /// With a mark where it is cut.
    pub fn into_text(self) -> String {
        let text = String::from_utf8_lossy(&Vec::from(self.bytes)).into_owned();
        match self.keep {
            _ if !self.is_cut => text,
            Some(Keep::Last(_)) => format!("[cut]\n{}", text.trim_start_matches(char::REPLACEMENT_CHARACTER)),
            _ => format!("{}\n[cut]", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
        }
    }
}

/// A job's result. An output that is cut is kept only if its action asked for that.
pub fn result(output: Value, is_cut: bool, keep: Option<Keep>) -> Value {
    match (is_cut, keep) {
        (false, _) => json!({ "output": output }),
        (true, Some(_)) => json!({ "output": output, "cut": ["output"] }),
        (true, None) => {
            lost("it is over 1 MiB; `keep: { first: 1MiB }` or `{ last: 1MiB }` in the action keeps a part")
        }
    }
}

/// The result of a job that is done, but whose output no rule may read.
pub fn lost(why: &str) -> Value {
    json!({ "output": null, "lost": why })
}
