//! `remember` and `forget`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::wait::parse_period;
use crate::diag::{Diagnostic, Span};
use crate::document::Node;
use crate::event::flow::{MemoryChange, MemoryChangeKind};
use crate::event::plan::Fault;
use crate::event::{Piece, Text};
use crate::lang::template::Template;
use crate::lang::value;
use crate::rule::compile::Compiler;
use crate::rule::render::{JsonTemplate, Renderer};
use crate::rule::spec::Name;
use crate::rule::target::{Target, Written};

pub const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_KEY_BYTES: usize = 512;
pub const DEFAULT_LIFETIME: &str = "90d";

/// A value to store.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RememberSpec {
    /// With a placeholder, it starts with fixed text and a colon.
    pub key: Name,
    /// Any value; its texts are templates.
    pub value: Option<Node>,
    /// In place of `value`: a number to add to the stored one.
    pub add: Option<Node>,
    /// A period, or `forever`. Default 90d.
    #[serde(rename = "for")]
    pub lifetime: Option<Name>,
}

/// A compiled `remember` or `forget`.
pub struct MemoryTemplate {
    key: Template,
    /// With whether it is added. `None` forgets.
    value: Option<(JsonTemplate, bool)>,
    lifetime: Option<Template>,
}

/// `None` is for good.
pub fn parse_lifetime(text: &str) -> Result<Option<Duration>, String> {
    if text.trim() == "forever" { Ok(None) } else { parse_period(text).map(Some) }
}

/// Refuses what the memory does not take.
pub fn check_change(change: MemoryChange) -> Result<MemoryChange, String> {
    if change.key.is_empty() || change.key.len() > MAX_KEY_BYTES || change.key.contains(char::is_control) {
        return Err(format!("a key of the memory is 1 to {MAX_KEY_BYTES} bytes, on one line"));
    }
    match &change.kind {
        MemoryChangeKind::Set(value) if value.to_string().len() > MAX_VALUE_BYTES => {
            Err(format!("the value for `{}` is over 64 KiB", change.key))
        }
        _ => Ok(change),
    }
}

impl Compiler<'_> {
    pub(super) fn remember(&mut self, spec: RememberSpec, span: &Span) -> Option<MemoryTemplate> {
        let (given, is_added) = match (spec.value, spec.add) {
            (Some(value), None) => (value, false),
            (None, Some(amount)) => (amount, true),
            _ => return self.check(Err("`remember` takes either `value` or `add`".into()), "bad-value", span),
        };
        if is_added
            && value::number(&given.to_json()).is_none()
            && !given.as_text().is_some_and(|text| text.contains("{{"))
        {
            self.problems.error_at(&given.span, "bad-value", "`add` takes a number");
        }
        let lifetime = self.optional_word(&spec.lifetime);
        if let Some((written, fixed)) = spec.lifetime.as_ref().zip(lifetime.as_ref().filter(|it| it.is_fixed())) {
            self.check(parse_lifetime(&fixed.source), "bad-value", &written.span);
        }
        // The value is data from here on, so a reference would have to be filled now, and stored.
        if Text::with_references(&given.to_json().to_string())
            .pieces()
            .iter()
            .any(|piece| matches!(piece, Piece::Env(_)))
        {
            let problem =
                Diagnostic::error("bad-value", "the memory would hold this variable's value in clear").at(&given.span);
            self.problems.push(problem.help("write `${NAME}` in the action that needs it"));
        }
        let value = self.json(&given.map_texts(&|text| self.expand(text)));
        Some(MemoryTemplate { value: Some((value, is_added)), lifetime, ..self.forget(&spec.key)? })
    }

    pub(super) fn forget(&mut self, written: &Name) -> Option<MemoryTemplate> {
        let key = self.word(written)?;
        if !key.is_fixed() && !crate::pattern!(r"^\s*[^:\s]+:").is_match(&key.shape.fixed_start().to_string()) {
            let problem =
                Diagnostic::error("outside-text", "a value could make this any key of the memory").at(&written.span);
            self.problems.push(problem.help("start it with fixed text and a colon, as in `seen:{{id}}`"));
        }
        Some(MemoryTemplate { key, value: None, lifetime: None })
    }
}

impl MemoryTemplate {
    pub fn target(&self) -> Target {
        Target::Memory(Written::of(&self.key))
    }

    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<MemoryChange, Fault> {
        let key = renderer.whole(&self.key, "the key")?;
        let kind = match &self.value {
            None => MemoryChangeKind::Forget,
            Some((template, false)) => MemoryChangeKind::Set(renderer.value(template)?),
            Some((template, true)) => {
                let amount = renderer.value(template)?;
                let refusal = || Fault::Refused(format!("`add` takes a number, not {}", value::abbreviated(&amount)));
                MemoryChangeKind::Add(value::number(&amount).ok_or_else(refusal)?)
            }
        };
        let lifetime = self.lifetime.as_ref().map(|lifetime| renderer.whole(lifetime, "`for`")).transpose()?;
        let lifetime = parse_lifetime(lifetime.as_deref().unwrap_or(DEFAULT_LIFETIME));
        lifetime.and_then(|lifetime| check_change(MemoryChange { key, kind, lifetime })).map_err(Fault::Refused)
    }
}
