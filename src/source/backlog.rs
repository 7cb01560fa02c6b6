//! The new entries of a list's pages. Only about 1 MiB of them is in memory: the others wait in a file that has no name.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::list::Entry;
use crate::event::JobError;

/// A page with more than this is set aside in parts.
const PART_BYTES: usize = 1 << 20;

/// The pages that are still to be delivered.
pub struct Backlog {
    folder: PathBuf,
    is_oldest_first: bool,
    file: Option<File>,
    /// The place of each page in the file.
    pages: VecDeque<Range<u64>>,
    last: Option<Vec<Entry>>,
}

impl Backlog {
    pub fn new(folder: PathBuf, is_oldest_first: bool) -> Self {
        Self { folder, is_oldest_first, file: None, pages: VecDeque::new(), last: None }
    }

    pub fn push(&mut self, entries: Vec<Entry>) -> Result<(), JobError> {
        let (mut parts, mut bytes) = (Vec::<Vec<Entry>>::new(), 0);
        for entry in entries {
            bytes += size_of::<Entry>() + entry.payload.as_ref().map_or_else(String::len, String::len);
            match parts.last_mut() {
                Some(part) if bytes <= PART_BYTES => part.push(entry),
                _ => {
                    parts.push(vec![entry]);
                    bytes = 0;
                }
            }
        }
        // What comes last is delivered first, unless the list is oldest first.
        if !self.is_oldest_first {
            parts.reverse();
        }
        for part in parts {
            self.last.replace(part).map_or(Ok(()), |before| self.write(&before)).map_err(failure)?;
        }
        Ok(())
    }

    /// The oldest page that is left.
    pub fn pop(&mut self) -> Result<Option<Vec<Entry>>, JobError> {
        let place = match self.is_oldest_first {
            true => self.pages.pop_front(),
            false if self.last.is_none() => self.pages.pop_back(),
            false => None,
        };
        let Some((file, place)) = self.file.as_ref().zip(place) else { return Ok(self.last.take()) };
        let mut bytes = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut bytes, place.start).and_then(|()| Ok(serde_json::from_slice(&bytes)?)).map_err(failure)
    }

    fn write(&mut self, entries: &[Entry]) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        let (bytes, start) = (serde_json::to_vec(entries)?, self.pages.back().map_or(0, |page| page.end));
        self.pages.push_back(start..start + bytes.len() as u64);
        self.file.insert(file).write_all_at(&bytes, start)
    }
}

fn failure(error: io::Error) -> JobError {
    JobError::retry(format!("cannot set its pages aside: {error}"))
}
