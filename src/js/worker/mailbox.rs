//! Events on their way to the script's thread, and reports on their way to the gateway.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::OwnedSemaphorePermit;

use crate::js::protocol::{CallId, Report, Request, encode_line};

/// The id of a timer, a command or an HTTP request that the script is waiting on.
pub type TaskId = u64;

/// An input to the event loop.
pub enum Event {
    Call(CallId, Request),
    Progress(TaskId, &'static str, Data),
    /// The task has nothing more to say.
    Done(TaskId),
}

/// A task's news for its callback.
pub enum Data {
    Json(serde_json::Value),
    /// The permit is held until the script has seen the bytes, which slows a fast sender down.
    Bytes(Vec<u8>, OwnedSemaphorePermit),
}

/// The script thread's inbox and outbox.
pub struct Mailbox {
    events: Mutex<VecDeque<Event>>,
    posted: Condvar,
    reports: Mutex<File>,
}

impl Mailbox {
    pub fn new(reports: File) -> Self {
        Self { events: Mutex::default(), posted: Condvar::new(), reports: Mutex::new(reports) }
    }

    pub fn post(&self, event: Event) {
        self.events.lock().push_back(event);
        self.posted.notify_one();
    }

    /// The next event, or `None` once `until` has come.
    pub fn next(&self, until: Option<Instant>) -> Option<Event> {
        let mut events = self.events.lock();
        match until {
            Some(until) => drop(self.posted.wait_while_until(&mut events, |events| events.is_empty(), until)),
            None => self.posted.wait_while(&mut events, |events| events.is_empty()),
        }
        events.pop_front()
    }

    /// Hands the calls that have not begun back to the gateway.
    pub fn return_calls(&self) {
        self.events.lock().retain(|event| {
            let Event::Call(id, _) = event else { return true };
            self.report(&Report::Returned(*id));
            false
        });
    }

    pub fn report(&self, report: &Report) {
        // If the gateway is gone, the thread that reads requests is ending the process.
        let _ = self.reports.lock().write_all(&encode_line(report));
    }
}
