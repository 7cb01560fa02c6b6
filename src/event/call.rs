//! What rules cannot decide alone. Evaluation stays pure: it asks, the pipeline finds out, and it runs again.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::action::{Exec, HttpCall, ScriptCall, ScriptRef};
use super::{RuleId, Text};

/// The identity of a call from pass to pass.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub rule: RuleId,
    pub step: usize,
    pub item: Option<usize>,
    /// For a transform, the payload as JSON: one rule may see several in one plan.
    pub payload: Bytes,
}

/// A call that evaluation waits for.
#[derive(Debug)]
pub enum ExternalCall {
    Transform(ScriptRef),
    /// With the payload as earlier rules have left it.
    Script(ScriptCall, Arc<Value>),
    Consult(Consultation),
}

/// A rendered `consult`, answered with `{ allow, reason }`.
#[derive(Debug)]
pub enum Consultation {
    Exec(Exec),
    Http(HttpCall),
    Model { prompt: Text, payload: Arc<Value>, model: Option<String> },
}

/// A call's result. `None` is JavaScript's `undefined`.
pub type CallResult = Result<Option<Value>, String>;
/// The results so far.
pub type CallResults = HashMap<CallKey, CallResult>;
