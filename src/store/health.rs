//! Whether the store can take events, and keeping it within its size.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;

use super::{LockSet, Result, Retention, Store, Trouble, TroubleKind, sql};

/// A server that takes longer for the smallest query counts as gone.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A flood may take the store past its cap by a quarter, or by this much, while pruning catches up.
const MIN_OVERSHOOT: u64 = 4 << 20;

const DISK_RESERVE: i64 = 32 << 20;
/// What is stored goes to the log, perhaps several times, and then to the file.
const WRITTEN_PER_BYTE: i64 = 8;

/// What the latest looks have found.
#[derive(Default)]
pub(super) struct Health {
    /// Pruning has left it over its cap.
    is_full: AtomicBool,
    /// The cap, or 0 until it has been pruned.
    max_bytes: AtomicU64,
    is_silent: AtomicBool,
    /// For a file: the size at which its disk would have too little left to work off what is stored.
    disk_limit: parking_lot::Mutex<Option<i64>>,
}

impl Store {
    /// Whether new events can be stored, as far as the last attempt showed.
    pub fn is_accepting(&self) -> bool {
        !self.is_full()
            && !self.health.is_silent.load(Ordering::Relaxed)
            && self.signals.is_healthy.load(Ordering::Relaxed)
    }

    pub(super) fn is_full(&self) -> bool {
        let max_bytes = self.health.max_bytes.load(Ordering::Relaxed);
        self.health.is_full.load(Ordering::Relaxed)
            || self.excess() > (max_bytes / 4).max(MIN_OVERSHOOT)
            || self.is_disk_full()
    }

    fn is_disk_full(&self) -> bool {
        self.health.disk_limit.lock().is_some_and(|limit| self.signals.size.load(Ordering::Relaxed) > limit)
    }

    /// Finishing a job takes a write too, so new events must leave some room.
    pub fn look_at_disk(&self) {
        let Some(disk) = self.file.as_deref().and_then(|file| nix::sys::statvfs::statvfs(file).ok()) else { return };
        let [free, total] =
            [disk.blocks_available(), disk.blocks()].map(|blocks| blocks as i64 * disk.fragment_size() as i64);
        let room = (free - (total / 8).min(DISK_RESERVE)) / WRITTEN_PER_BYTE;
        *self.health.disk_limit.lock() = (total > 0).then(|| self.signals.size.load(Ordering::Relaxed) + room);
    }

    /// How far it is past its cap.
    fn excess(&self) -> u64 {
        match self.health.max_bytes.load(Ordering::Relaxed) {
            0 => 0,
            max_bytes => (self.signals.size.load(Ordering::Relaxed).max(0) as u64).saturating_sub(max_bytes),
        }
    }

    /// Whether it has passed its cap since it was last pruned.
    pub fn needs_pruning(&self) -> bool {
        self.excess() > 0 && !self.health.is_full.load(Ordering::Relaxed)
    }

    pub async fn try_writing(&self) -> Result<()> {
        self.set_value("probe", Timestamp::now().to_string().into()).await
    }

    /// Finds out what no traffic would show: that a server has gone silent, or that writes work again.
    pub async fn probe(&self) {
        let probing = async {
            if !self.signals.is_healthy.load(Ordering::Relaxed) {
                self.try_writing().await
            } else if self.is_shared {
                self.value("probe").await.map(drop)
            } else {
                Ok(())
            }
        };
        let mut probing = std::pin::pin!(probing);
        let outcome = match tokio::time::timeout(PROBE_TIMEOUT, &mut probing).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.health.is_silent.store(true, Ordering::Relaxed);
                probing.await
            }
        };
        self.health.is_silent.store(outcome.is_err(), Ordering::Relaxed);
    }

    /// Drops old history in small steps, so that events keep being accepted meanwhile.
    pub async fn prune(&self, retention: Retention, now: Timestamp) -> Result<()> {
        self.large_events.lock().clear();
        let mut after = Some(0);
        while let Some(seq) = after {
            let locks = self.locks(|locks| locks.add("prune"));
            after = self.write(locks, move |db| sql::prune::events(db, seq, retention, now)).await?;
        }
        let mut used = self.read(sql::prune::used_bytes).await?;
        while used > retention.max_bytes
            && self.write(LockSet::Everything, move |db| sql::prune::sessions(db, retention, now)).await?
        {
            used = self.read(sql::prune::used_bytes).await?;
        }
        self.signals.size.store(used as i64, Ordering::Relaxed);
        if self.health.max_bytes.load(Ordering::Relaxed) != retention.max_bytes && !self.is_shared {
            self.write(LockSet::default(), move |db| sql::prune::limit_log(db, retention.max_bytes)).await?;
        }
        self.health.max_bytes.store(retention.max_bytes, Ordering::Relaxed);
        self.look_at_disk();
        let is_full = used > retention.max_bytes;
        if self.is_disk_full() {
            let why = "senders get 503 until there is room on it";
            self.note_trouble(Trouble::new(TroubleKind::Down, "the store's disk is nearly full", why, None), now)
                .await?;
        }
        if !self.health.is_full.swap(is_full, Ordering::Relaxed) && is_full {
            let why = "senders get 503 until pending, held or dead work is done or cancelled, remembered values are deleted, or settings.retention.maxBytes is raised";
            self.note_trouble(Trouble::new(TroubleKind::Down, "the store is full", why, None), now).await?;
        }
        while !self.is_shared && self.write(LockSet::default(), sql::prune::shrink).await? {}
        Ok(())
    }

    /// Drops expired dedupe keys and idle sessions. It reads every key, so it is done seldom.
    pub async fn sweep(&self, retention: Retention, now: Timestamp) -> Result<()> {
        let mut after = Some(Vec::new());
        while let Some(key) = after {
            let locks = self.locks(|locks| locks.add("prune"));
            after = self.write(locks, move |db| sql::prune::dedupe_keys(db, &key, now)).await?;
        }
        self.write(LockSet::Everything, move |db| sql::prune::leftovers(db, retention, now)).await
    }
}
