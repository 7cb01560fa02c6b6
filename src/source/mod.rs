//! What fetches events for the gateway: one file or folder for each kind.

pub mod gmail;
pub mod telegram;
