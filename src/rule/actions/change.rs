//! `set` and `redact`, which change a gate's payload.

use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::diag::{Diagnostic, Span};
use crate::document::{List, Node};
use crate::event::names;
use crate::event::plan::Fault;
use crate::lang::pattern::Pattern;
use crate::lang::{FieldPath, value};
use crate::rule::compile::Compiler;
use crate::rule::render::{JsonTemplate, Renderer};
use crate::rule::spec::Name;

pub const FIRST_WINS: [&str; 3] = ["modelOverride", "providerOverride", "systemPrompt"];
pub const JOINED: [&str; 4] = ["prependContext", "appendContext", "prependSystemContext", "appendSystemContext"];

/// A replacement of text under a field.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedactSpec {
    /// The payload's field, with all the texts in it.
    pub field: Name,
    /// What to replace.
    pub regex: List<Name>,
    /// A match that one of these finds something in is left as it is.
    pub unless: Option<List<Name>>,
    /// Default `[redacted]`. `$1` is the first group.
    pub with: Option<String>,
}

/// A compiled `set` or `redact`.
pub enum Change {
    Set(Vec<(FieldPath, JsonTemplate)>),
    Redact { field: FieldPath, patterns: Vec<Arc<Pattern>>, unless: Vec<Arc<Pattern>>, with: String },
}

/// The fields of each gate that its source reads back.
fn changeable(gate: &str) -> &'static [&'static str] {
    match gate {
        names::BEFORE_MODEL_RESOLVE => &["modelOverride", "providerOverride"],
        names::BEFORE_PROMPT_BUILD => {
            &["systemPrompt", "prependContext", "appendContext", "prependSystemContext", "appendSystemContext"]
        }
        names::BEFORE_TOOL_CALL => &["params"],
        names::TOOL_RESULT_PERSIST => &["message"],
        names::REPLY_PAYLOAD_SENDING => &["payload"],
        names::MESSAGE_SENDING => &["content"],
        _ => &[],
    }
}

impl Compiler<'_> {
    pub(super) fn changed_field(&mut self, written: &str, events: &[String], span: &Span) -> Option<FieldPath> {
        let path = self.check(FieldPath::parse(written), "bad-path", span)?;
        let fields = || events.iter().flat_map(|gate| changeable(gate)).copied();
        if events.iter().any(|event| names::is_gate(event)) && !fields().any(|field| path.0[0] == field) {
            let problem = Diagnostic::error("wrong-event", format!("changing `{}` has no effect here", path.0[0]));
            self.problems.push(problem.at(span).suggest(&path.0[0], fields()));
        }
        Some(path)
    }

    pub(super) fn set(&mut self, fields: &Node, events: &[String]) -> Change {
        if fields.entries().is_empty() {
            self.problems.push(fields.expected("a map of fields and their new values"));
        }
        let field = |entry: &crate::document::Entry| {
            self.note_unset(&entry.value.to_json().to_string(), &entry.value.span);
            let value = self.json(&entry.value.map_texts(&|text| self.expand(text)));
            Some((self.changed_field(&entry.key, events, &entry.key.span)?, value))
        };
        Change::Set(fields.entries().iter().filter_map(field).collect())
    }

    pub(super) fn redact(&mut self, spec: RedactSpec, events: &[String]) -> Option<Change> {
        let mut compile = |regex: &Name| self.check(Pattern::regex(regex), "bad-pattern", &regex.span);
        let patterns = spec.regex.iter().filter_map(&mut compile).collect();
        let unless = spec.unless.iter().flat_map(|list| list.iter()).filter_map(compile).collect();
        let field = self.changed_field(&spec.field, events, &spec.field.span)?;
        Some(Change::Redact { field, patterns, unless, with: spec.with.unwrap_or_else(|| "[redacted]".into()) })
    }
}

pub fn apply(change: &Change, renderer: &mut Renderer, payload: &mut Arc<Value>) -> Result<(), Fault> {
    match change {
        Change::Set(fields) => {
            for (path, template) in fields {
                assign(Arc::make_mut(payload), path, renderer.value(template)?);
            }
        }
        Change::Redact { field, patterns, unless, with } => {
            if let Some(found) = field.get_mut(Arc::make_mut(payload)) {
                let unless =
                    unless.iter().map(|it| it.compiled()).collect::<Result<Vec<_>, _>>().map_err(Fault::Error)?;
                for pattern in patterns {
                    redact(found, pattern.compiled().map_err(Fault::Error)?, &unless, with);
                }
            }
        }
    }
    Ok(())
}

pub fn assign(payload: &mut Value, path: &FieldPath, new: Value) {
    let slot = path.0.iter().fold(payload, |parent, key| match (key.parse::<i64>().is_ok(), parent) {
        (true, Value::Array(items)) => {
            // A place that the list lacks is a new last item.
            let index = crate::lang::path::position(key, items.len()).map_or(items.len(), |at| at.min(items.len()));
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        (_, parent) => {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        }
    });
    match (path.0.as_slice(), slot.as_str()) {
        ([field], Some(_)) if FIRST_WINS.contains(&field.as_str()) => {}
        ([field], Some(earlier)) if JOINED.contains(&field.as_str()) => {
            *slot = format!("{earlier}\n\n{}", value::text(&new)).into()
        }
        _ => *slot = new,
    }
}

fn redact(value: &mut Value, pattern: &Regex, unless: &[&Regex], with: &str) {
    let replace = |found: &regex::Captures| {
        let mut new = String::new();
        found.expand(if unless.iter().any(|harmless| harmless.is_match(&found[0])) { "$0" } else { with }, &mut new);
        new
    };
    match value {
        Value::String(text) => *text = pattern.replace_all(text, replace).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, pattern, unless, with)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, pattern, unless, with)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_index_sets_an_item_from_the_end() {
        let mut payload = json!({ "args": ["a", "b"] });
        assign(&mut payload, &FieldPath::parse("args[-1]").unwrap(), json!("c"));
        assert_eq!(payload, json!({ "args": ["a", "c"] }));
    }
}
