//! What the rules make of an event that its source waits for.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{RuleId, Text};

#[derive(Debug, Clone, Default)]
pub struct Decision {
    /// With every change applied.
    pub payload: Arc<Value>,
    pub changed_by: Vec<RuleId>,
    pub denial: Option<Denial>,
    /// The owner must agree to each of these first.
    pub asks: Vec<Ask>,
    /// Lines for the chat, each with its rule.
    pub replies: Vec<(RuleId, Text)>,
    pub injections: Vec<(RuleId, Injection)>,
}

impl Decision {
    /// The rules that denied, asked or changed something.
    pub fn responsible(&self) -> impl Iterator<Item = &RuleId> {
        self.denial
            .iter()
            .map(|denial| &denial.rule)
            .chain(self.asks.iter().map(|ask| &ask.rule))
            .chain(&self.changed_by)
    }
}

#[derive(Debug, Clone)]
pub struct Denial {
    pub rule: RuleId,
    pub reason: String,
    /// The rule could not answer, which is not its verdict.
    pub is_error: bool,
}

#[derive(Debug, Clone)]
pub struct Ask {
    pub rule: RuleId,
    pub question: Text,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct Injection {
    pub text: Option<Text>,
    /// Workspace globs.
    pub files: Vec<String>,
    /// If any, only files of these names.
    pub names: Vec<String>,
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rule, reason, is_error } = self;
        if *is_error {
            write!(f, "denied because of an error in `{rule}`: {reason}")
        } else {
            write!(f, "blocked by `{rule}`: {reason}")
        }
    }
}

impl From<&Denial> for super::JobError {
    fn from(denial: &Denial) -> Self {
        if denial.is_error { Self::Failed(denial.to_string()) } else { Self::Cancelled(denial.to_string()) }
    }
}
