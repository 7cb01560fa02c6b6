//! Watches the script's thread from outside, for stalls and for memory.
//!
//! Memory is measured rather than capped with a resource limit: commands would inherit that limit, and it counts
//! address space that the allocator merely reserves.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::Process;
use crate::js::error::ErrorKind;
use crate::js::protocol::{CallId, Report};

const TICK: Duration = Duration::from_millis(10);
/// After this long in one turn of the event loop, waiting calls are better served by another worker.
const STALL: Duration = Duration::from_millis(500);
/// Lets the gateway, which knows each call's own deadline, act first.
const RUNAWAY_MARGIN: Duration = Duration::from_secs(1);

/// The status of the script's thread, for the watchdog.
#[derive(Default)]
pub struct ThreadStatus {
    /// Goes up whenever the script's thread shows that it is getting on.
    progress: AtomicU64,
    busy: AtomicBool,
    call: AtomicU64,
    longest_deadline_ms: AtomicU64,
    /// Until the module has loaded, another worker would be no quicker.
    pub loaded: AtomicBool,
    /// The thread is waiting for a command, which is a stall but no runaway.
    pub blocked: AtomicBool,
    /// Set by the watchdog: memory is high and rising, perhaps with garbage that Boa does not count.
    pub wants_collection: AtomicBool,
}

impl ThreadStatus {
    pub fn set_busy(&self, busy: bool) {
        self.busy.store(busy, Relaxed);
        self.note_progress();
    }

    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    pub fn note_deadline(&self, deadline: Duration) {
        self.longest_deadline_ms.fetch_max(u64::try_from(deadline.as_millis()).unwrap_or(u64::MAX), Relaxed);
    }

    /// The call that started the code which is running now.
    pub fn call(&self) -> CallId {
        self.call.load(Relaxed)
    }

    pub fn set_call(&self, id: CallId) {
        self.call.store(id, Relaxed);
    }
}

pub fn watch(process: &Process) {
    let Process { setup, mailbox, status } = process;
    let mut seen_progress = 0;
    let mut stuck_since = Instant::now();
    let mut spinning_since = stuck_since;
    let mut stalled = false;
    let mut previous_memory = 0;
    loop {
        thread::sleep(TICK);
        let memory = private_memory().unwrap_or(0);
        if memory > setup.memory_bytes {
            let limit = setup.memory_bytes / (1024 * 1024);
            abandon(process, ErrorKind::Memory, &format!("used more than {limit} MiB of memory and was stopped"));
        }
        if memory > setup.memory_bytes / 2 && memory > previous_memory {
            status.wants_collection.store(true, Relaxed);
        }
        previous_memory = memory;

        let progress = status.progress.load(Relaxed);
        let busy = status.busy.load(Relaxed);
        if progress != seen_progress || !busy {
            if std::mem::take(&mut stalled) {
                mailbox.report(&Report::Resumed);
            }
            if progress == seen_progress {
                thread::park();
            }
            seen_progress = progress;
            stuck_since = Instant::now();
            spinning_since = stuck_since;
            continue;
        }
        if stuck_since.elapsed() > STALL && status.loaded.load(Relaxed) {
            if !std::mem::replace(&mut stalled, true) {
                mailbox.report(&Report::Stalled(status.call()));
            }
            mailbox.return_calls();
        }
        // Work that goes on after its call has returned has no caller to time it.
        let deadline = Duration::from_millis(status.longest_deadline_ms.load(Relaxed));
        if status.blocked.load(Relaxed) {
            spinning_since = Instant::now();
        } else if spinning_since.elapsed() > deadline + RUNAWAY_MARGIN && status.loaded.load(Relaxed) {
            let what = format!("ran for over {deadline:?} without a pause and was stopped");
            abandon(process, ErrorKind::Deadline, &what);
        }
    }
}

fn abandon(process: &Process, kind: ErrorKind, what: &str) -> ! {
    let message = format!("{}: {what}", process.setup.module.display());
    process.mailbox.report(&Report::Failed { id: process.status.call(), kind, message });
    std::process::exit(1)
}

/// Resident bytes, without the pages of the binary. The peak from `getrusage` would include the gateway's own.
#[cfg(target_os = "linux")]
pub fn private_memory() -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split(' ').skip(1).map_while(|field| field.parse::<u64>().ok());
    let (resident, shared) = (pages.next()?, pages.next()?);
    let page_bytes = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok()??;
    Some(resident.saturating_sub(shared) * u64::try_from(page_bytes).ok()?)
}

#[cfg(not(target_os = "linux"))]
pub fn private_memory() -> Option<u64> {
    use nix::sys::resource::{UsageWho, getrusage};
    let peak = u64::try_from(getrusage(UsageWho::RUSAGE_SELF).ok()?.max_rss()).ok()?;
    Some(if cfg!(target_os = "macos") { peak } else { peak * 1024 })
}
