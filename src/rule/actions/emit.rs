//! `emit`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::ActionTemplate;
use crate::diag::Diagnostic;
use crate::document::Node;
use crate::event::names;
use crate::event::plan::Fault;
use crate::rule::compile::Compiler;
use crate::rule::spec::Name;

/// A custom event.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmitSpec {
    /// `custom:NAME`
    pub event: Name,
    /// Default: the current payload.
    pub payload: Option<Node>,
}

impl Compiler<'_> {
    pub(super) fn emit(&mut self, spec: EmitSpec) -> Option<ActionTemplate> {
        if !names::is_custom(&spec.event) || spec.event.contains("{{") {
            let problem = Diagnostic::error("bad-value", "`emit` takes a fixed name that starts with `custom:`");
            self.problems.push(problem.at(&spec.event.span).help("write `custom:NAME`"));
            return None;
        }
        // The payload is read as data from here on, so a reference in it would never be filled.
        let payload = spec.payload.map(|payload| payload.map_texts(&|text| self.expand(text)));
        Some(ActionTemplate::Emit(spec.event.value, payload.map(|payload| Box::new(self.json(&payload)))))
    }
}

/// A payload that is nested deeper than a body may be could be stored, but never read back.
pub(super) fn check_depth(payload: Value) -> Result<Value, Fault> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let refusal = || Fault::Refused("the payload of `emit` would have more than 127 levels".into());
    if depth(&payload) > 127 { Err(refusal()) } else { Ok(payload) }
}
