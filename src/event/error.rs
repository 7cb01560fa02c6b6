use std::time::Duration;

/// Why one try at an action did not succeed. The worker decides what happens next.
#[derive(Debug, Clone, PartialEq)]
pub enum JobError {
    /// Trying again could help, no sooner than `after` when the other side said so.
    Retry { why: String, after: Option<Duration> },
    /// Nothing works on `resource` until the operator acts, so its jobs wait without using up their attempts.
    Paused { resource: String, why: String },
    /// Trying again cannot help.
    Failed(String),
    /// It was cut off, and may have happened.
    Unknown(String),
    /// A gate said no.
    Cancelled(String),
}

impl JobError {
    pub fn retry(why: impl Into<String>) -> Self {
        Self::Retry { why: why.into(), after: None }
    }

    pub fn why(&self) -> &str {
        match self {
            Self::Retry { why, .. }
            | Self::Paused { why, .. }
            | Self::Failed(why)
            | Self::Unknown(why)
            | Self::Cancelled(why) => why,
        }
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Retry { why, .. }
        | Self::Paused { why, .. }
        | Self::Failed(why)
        | Self::Unknown(why)
        | Self::Cancelled(why)) = &mut self;
        *why = reword(why);
        self
    }
}
