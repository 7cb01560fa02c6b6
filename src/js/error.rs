//! How a call to a script fails.

use serde::{Deserialize, Serialize};

/// The cause of a failed call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The module or one of its imports could not be read, parsed or run.
    Load,
    MissingExport,
    Threw,
    Deadline,
    Memory,
    StackOverflow,
    /// The script called `process.exit()`, or its worker ended under it.
    Exited,
    NeverSettles,
}

impl ErrorKind {
    /// Whether the worker may hold runaway work or half-built state, and so takes no more calls.
    pub(super) fn retires_worker(self) -> bool {
        !matches!(self, Self::MissingExport | Self::Threw)
    }
}

/// A failed call, with what the script had done until then.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ScriptError {
    pub kind: ErrorKind,
    /// Starts with the file, and with the line and column where they are known.
    pub message: String,
    pub refused: Vec<String>,
    pub console: Vec<String>,
    pub messages: Vec<String>,
}
