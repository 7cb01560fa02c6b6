//! What rules cannot decide alone. Evaluation stays pure: it asks, the pipeline finds out, and it runs again.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::action::{Exec, HttpCall, ScriptCall, ScriptRef};
use super::{RuleId, Text};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub rule: RuleId,
    pub step: usize,
    pub item: Option<usize>,
    /// For a transform, the payload as JSON: one rule may see several in one plan.
    pub payload: Bytes,
}

#[derive(Debug, Clone)]
pub enum ExternalCall {
    Transform(ScriptRef),
    /// With the payload as earlier rules have left it.
    Script(ScriptCall, Arc<Value>),
    Consult(Consultation),
}

/// Each is answered with `{ allow, reason }`.
#[derive(Debug, Clone)]
pub enum Consultation {
    Exec(Exec),
    Http(HttpCall),
    Model { prompt: Text, payload: Arc<Value>, model: Option<String> },
}

/// `None` is JavaScript's `undefined`.
pub type CallResult = Result<Option<Value>, String>;
pub type CallResults = HashMap<CallKey, CallResult>;
