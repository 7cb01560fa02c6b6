//! Syncs SQLite's write-ahead log, which makes durable all that was committed before.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Syncs one handle on the file. Each thread has its own, because the system tells a failure to each handle only once.
pub type SyncFile = Box<dyn Fn() -> io::Result<()> + Send>;

/// One thread's view of the log.
pub struct Log {
    sync_file: SyncFile,
    /// How many commits are known to be on the disk.
    synced: Arc<AtomicU64>,
}

impl Log {
    pub fn all(handles: impl IntoIterator<Item = SyncFile>) -> Vec<Self> {
        let synced = Arc::<AtomicU64>::default();
        handles.into_iter().map(|sync_file| Self { sync_file, synced: synced.clone() }).collect()
    }

    /// Returns once so many commits are on the disk. If that fails they are visible and may yet be lost, and no later
    /// sync would say so; the process ends, and the next start reads what the disk really has.
    pub fn sync(&self, commits: u64) {
        if self.synced.load(Ordering::Acquire) >= commits {
            return;
        }
        if let Err(error) = (self.sync_file)() {
            eprintln!("error: the store cannot be synced to disk: {error}");
            std::process::exit(1);
        }
        self.synced.fetch_max(commits, Ordering::Release);
    }
}
