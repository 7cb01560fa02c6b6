//! The gateway's own output.

use std::io::Write;

use crate::event::{JobError, Text};

pub async fn send(text: &Text) -> Result<(), JobError> {
    let inert = text.clone().map_values(crate::lang::value::inert);
    let line = format!("{inert}\n");
    // A reader that has stalled would block the thread.
    let written = tokio::task::spawn_blocking(move || std::io::stdout().lock().write_all(line.as_bytes())).await;
    written
        .map_err(std::io::Error::other)
        .flatten()
        .map_err(|error| JobError::retry(format!("cannot write to the console: {error}")))
}
