//! Bytes that are still arriving, or wait for room in the budget. Past a small size they lie in a file that has no name.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use tempfile::SpooledTempFile as Spool;

/// How much of an answer needs no room in the budget. Hundreds of sources may hold this much at once.
pub const SMALL_BYTES: usize = 128 << 10;

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// In place of the system's temporary folder, which may itself be memory.
pub fn set_folder(folder: PathBuf) {
    FOLDER.get_or_init(|| folder);
}

/// One that moves to a file once it has more than so many bytes.
pub fn new(in_memory: usize) -> Spool {
    tempfile::spooled_tempfile_in(in_memory, FOLDER.get_or_init(std::env::temp_dir))
}

pub fn read(spool: &mut Spool, place: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (place.end - place.start) as usize];
    spool.seek(SeekFrom::Start(place.start))?;
    spool.read_exact(&mut bytes).map(|()| bytes)
}
