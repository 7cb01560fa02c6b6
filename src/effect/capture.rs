//! A program's or a server's output, gathered within its bound. What is left out always shows.

use std::io::{self, Seek, Write};

use serde_json::{Value, json};

use crate::budget::{self, Reserved};
use crate::event::action::{Keep, MAX_RESULT_BYTES};
use crate::event::json::memory_of;
use crate::event::weight_of;
use crate::spool::{self, Spool};

/// An output of up to this weight needs no room in the budget.
const LIGHT_WEIGHT: usize = 1 << 20;
/// What a kept text may grow to as JSON, in which a control character takes six bytes.
const MAX_STORED_BYTES: usize = 32 << 20;
/// What an output may take as a tree. A rule that listens for `job:done` makes two more of it.
const MAX_TREE_BYTES: usize = 96 << 20;

/// The bytes of one output that are kept so far.
pub struct Capture {
    keep: Keep,
    /// Under [`Keep::Last`], a ring.
    bytes: io::Result<Spool>,
    /// How many have come.
    length: usize,
    /// Theirs, if they are parsed.
    weight: usize,
}

impl Capture {
    pub fn new(keep: Option<Keep>) -> Self {
        let keep = keep.unwrap_or(Keep::First(MAX_RESULT_BYTES));
        Self { keep, bytes: Ok(spool::new(MAX_RESULT_BYTES)), length: 0, weight: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        if let Err(error) = self.write(chunk) {
            self.bytes = Err(error);
        }
        self.length += chunk.len();
        self.weight += weight_of(chunk);
    }

    fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        let (Ok(bytes), most) = (&mut self.bytes, self.keep.bytes()) else { return Ok(()) };
        if let Keep::First(_) = self.keep {
            return bytes.write_all(&chunk[..most.saturating_sub(self.length).min(chunk.len())]);
        }
        let (mut rest, mut position) = (chunk, self.length % most);
        while let Some((part, later)) = rest.split_at_checked(most - position) {
            bytes.write_all(part)?;
            bytes.rewind()?;
            (rest, position) = (later, 0);
        }
        bytes.write_all(rest)
    }

    pub fn is_cut(&self) -> bool {
        self.length > self.keep.bytes()
    }

    /// Whether more of the output would change nothing.
    pub fn is_full(&self) -> bool {
        self.is_cut() && matches!(self.keep, Keep::First(_))
    }

    /// Waits for the room that a heavy one needs to be read and stored.
    pub async fn room(&self, owner: &str) -> Option<Reserved> {
        let weight =
            Some(self.weight / self.length.div_ceil(self.keep.bytes()).max(1)).filter(|it| *it > LIGHT_WEIGHT)?;
        Some(budget::reserve_for_answer(owner, 2 * weight).await)
    }

    /// With a mark where it is cut. It fails if a large one could not be put on the disk.
    pub fn into_text(self) -> io::Result<String> {
        let (is_cut, most) = (self.is_cut(), self.keep.bytes());
        let mut bytes = spool::read(&mut self.bytes?, 0..self.length.min(most) as u64)?;
        if let (Keep::Last(_), true) = (self.keep, is_cut) {
            bytes.rotate_left(self.length % most);
        }
        let text = String::from_utf8_lossy(&bytes);
        Ok(match self.keep {
            _ if !is_cut => text.into_owned(),
            Keep::Last(_) => format!("[cut]\n{}", text.trim_start_matches(char::REPLACEMENT_CHARACTER)),
            Keep::First(_) => format!("{}\n[cut]", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
        })
    }
}

/// The result of a job whose output is this body: parsed, if it is JSON.
pub fn result_of_body(body: String, is_cut: bool, keep: Option<Keep>) -> Value {
    match crate::event::json::parse(&body) {
        Ok(output) => result(output, is_cut, keep),
        Err(error) if error.is_data() && serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok() => {
            lost(&error.to_string())
        }
        Err(_) => result(body.into(), is_cut, keep),
    }
}

/// A job's result. An output that is cut is kept only if its action asked for that.
pub fn result(output: Value, is_cut: bool, keep: Option<Keep>) -> Value {
    let is_escaped = |byte: &u8| *byte < b' ' && !b"\n\r\t".contains(byte);
    let stored = output.as_str().map_or(0, |text| text.len() + 5 * text.bytes().filter(is_escaped).count());
    match (is_cut, keep) {
        (true, None) => {
            lost("it is over 1 MiB; `keep: { first: 1MiB }` or `{ last: 1MiB }` in the action keeps a part")
        }
        _ if stored > MAX_STORED_BYTES => lost("it is binary, and would take over 32 MiB as text; `keep` less of it"),
        _ if memory_of(&output) > MAX_TREE_BYTES => lost("its values would take over 96 MiB of memory"),
        _ => [("output", output)].into_iter().chain(is_cut.then(|| ("cut", json!(["output"])))).collect(),
    }
}

/// The result of a job that is done, but whose output no rule may read.
pub fn lost(why: &str) -> Value {
    json!({ "output": null, "lost": why })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_end_is_kept_however_the_output_arrives() {
        for (most, step) in [(1, 1), (10, 3), (10, 10), (10, 25), (MAX_RESULT_BYTES + 5, 70_001)] {
            for length in [most - 1, most, most + 1, 2 * most, 3 * most + 7] {
                let whole = String::from_iter(('a'..='w').cycle().take(length));
                let kept = |keep| {
                    let mut capture = Capture::new(Some(keep));
                    whole.as_bytes().chunks(step).for_each(|chunk| capture.push(chunk));
                    capture.into_text().unwrap()
                };
                let wanted = match length.checked_sub(most) {
                    None | Some(0) => [whole.clone(), whole.clone()],
                    Some(over) => [format!("{}\n[cut]", &whole[..most]), format!("[cut]\n{}", &whole[over..])],
                };
                assert!([kept(Keep::First(most)), kept(Keep::Last(most))] == wanted, "{most} {step} {length}");
            }
        }
    }
}
