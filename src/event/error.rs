use std::time::Duration;

/// Why one try at an action did not succeed. The worker decides what happens next.
#[derive(Debug, Clone, PartialEq)]
pub enum JobError {
    /// Trying again could help, no sooner than `after` when the other side said so.
    Retry { why: String, after: Option<Duration> },
    /// It was not tried, as the other side has told another job to wait. That uses up no attempt.
    Held { why: String, wait: Duration },
    /// Nothing works on `resource` until the operator acts, so its jobs wait without using up their attempts.
    Paused { resource: String, why: String },
    /// Trying again cannot help.
    Failed(String),
    /// A model will not take this text, or made nothing of it. Another text may do.
    Rejected(Rejection, String),
    /// It was cut off, and may have happened.
    Unknown(String),
    /// A gate said no.
    Cancelled(String),
}

/// The part of a request that a model turned down.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rejection {
    Size,
    Thinking,
    /// It takes tools only with thinking switched off.
    ThinkingWithTools,
    Tools,
    /// It has no structured output.
    Form,
    Content,
}

impl From<JobError> for String {
    fn from(error: JobError) -> Self {
        error.why().to_owned()
    }
}

impl JobError {
    pub fn paused(resource: impl Into<String>, why: impl Into<String>) -> Self {
        Self::Paused { resource: resource.into(), why: why.into() }
    }

    pub fn retry(why: impl Into<String>) -> Self {
        Self::Retry { why: why.into(), after: None }
    }

    /// For a call that does no harm twice.
    pub fn into_repeatable(self) -> Self {
        if let Self::Unknown(why) = self { Self::retry(why) } else { self }
    }

    pub fn why(&self) -> &str {
        let (Self::Retry { why, .. }
        | Self::Held { why, .. }
        | Self::Paused { why, .. }
        | Self::Failed(why)
        | Self::Rejected(_, why)
        | Self::Unknown(why)
        | Self::Cancelled(why)) = self;
        why
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Retry { why, .. }
        | Self::Held { why, .. }
        | Self::Paused { why, .. }
        | Self::Failed(why)
        | Self::Rejected(_, why)
        | Self::Unknown(why)
        | Self::Cancelled(why)) = &mut self;
        *why = reword(why);
        self
    }
}
