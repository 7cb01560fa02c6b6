//! The Gmail watcher: `gog` turns Google's notifications into webhooks, and we keep it running.

pub mod program;
mod watch;

pub use watch::Watch;
