//! The Gmail watcher: `gog` turns Google's notifications into webhooks, and we keep it running.

mod backlog;
pub mod program;
mod watch;

pub use watch::Watch;
