//! How much of a program's or a server's output a job keeps.

use serde::{Deserialize, Serialize};

/// What a result may have without a `keep`.
pub const MAX_RESULT_BYTES: usize = 1 << 20;

/// The part of a longer output that is kept, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    First(usize),
    Last(usize),
}

impl Keep {
    /// At least 1.
    pub fn bytes(self) -> usize {
        let (Self::First(bytes) | Self::Last(bytes)) = self;
        bytes.max(1)
    }

    pub fn at_most(self, most: usize) -> Self {
        match self {
            Self::First(bytes) => Self::First(bytes.min(most)),
            Self::Last(bytes) => Self::Last(bytes.min(most)),
        }
    }
}
