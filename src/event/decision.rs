//! What the rules make of an event that its source waits for.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value;

use super::{RuleId, Text};

/// The joint answer of the rules.
#[derive(Debug, Default)]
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
    /// Each plugin's `toolsAllow`.
    pub tool_lists: Vec<Vec<String>>,
}

/// A decision as dry runs print it and other agents are told it.
#[derive(Serialize)]
pub struct Summary {
    pub allow: bool,
    /// It may go ahead if the user says yes to `reason`.
    pub ask: bool,
    pub reason: Option<String>,
    /// Those that denied, asked or changed something.
    pub rules: IndexSet<RuleId>,
    /// A rule could not answer, which denies.
    pub error: bool,
    pub changed: bool,
    pub payload: Arc<Value>,
}

impl Decision {
    /// A denial's `reason` is in its rule's own words.
    pub fn summary(&self) -> Summary {
        let (denial, asks) = (self.denial.as_ref(), self.asks.iter());
        let reason = match denial {
            Some(denial) if denial.is_error => Some(denial.to_string()),
            Some(denial) => Some(denial.reason.clone()),
            None => asks.clone().map(|ask| ask.question.to_string()).reduce(|first, next| format!("{first}\n{next}")),
        };
        let rules = denial.map(|denial| &denial.rule).into_iter().chain(asks.map(|ask| &ask.rule));
        Summary {
            allow: reason.is_none(),
            ask: reason.is_some() && denial.is_none(),
            reason,
            rules: rules.chain(&self.changed_by).cloned().collect(),
            error: denial.is_some_and(|denial| denial.is_error),
            changed: !self.changed_by.is_empty(),
            payload: self.payload.clone(),
        }
    }
}

/// A gate's refusal.
#[derive(Debug)]
pub struct Denial {
    pub rule: RuleId,
    pub reason: String,
    /// The rule could not answer, which is not its verdict.
    pub is_error: bool,
}

/// A question for the owner.
#[derive(Debug)]
pub struct Ask {
    pub rule: RuleId,
    pub question: Text,
    pub timeout: Option<Duration>,
}

/// A rendered `inject`.
#[derive(Debug)]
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
