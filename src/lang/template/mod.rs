//! Handlebars templates, unescaped, whose output remembers which parts came from the event.

mod handles;
mod prepass;
mod render;

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::script::Library;
use super::{FieldPath, Scope};
use crate::diag::{Problems, Span};
use crate::event::{Selection, Text};

pub const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// A template syntax, more or less forgiving.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Rule,
    /// OpenClaw takes whatever stands between the braces for a field name, so that is only a warning here.
    Mapping,
}

/// A compiled template.
#[derive(Debug)]
pub struct Template {
    pub source: String,
    /// The operator's text, with one empty value for each placeholder, in every branch.
    pub shape: Text,
    /// What the pre-pass has checked and written. `None` when there is nothing to fill in.
    handlebars: Option<String>,
    /// At its first use, as most events reach few templates.
    compiled: OnceLock<Result<handlebars::Template, String>>,
    operands: Vec<Operand>,
    is_one_expression: bool,
}

/// What the pre-pass lifted out of the source, where Handlebars' own syntax for it is too narrow.
#[derive(Debug)]
enum Operand {
    Field(Field),
    Literal(Value),
    /// Text that Handlebars would misread, or that holds `${NAME}`.
    Verbatim(Text),
}

#[derive(Debug)]
struct Field {
    written: Arc<str>,
    root: Root,
    path: FieldPath,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Root {
    Payload,
    Headers,
    Query,
    Path,
    Now,
    Vars,
    Event,
    Batch,
    Steps,
    Errors,
    /// The item of the innermost `each` or `with`.
    Item,
    /// An outer block's item or a block parameter, which Handlebars looks up and passes in.
    Passed,
}

/// A template's output.
#[derive(Default)]
pub struct Rendered {
    pub text: Text,
    /// The value itself, when the template is exactly one expression.
    pub value: Option<Value>,
    /// Fields that printed nothing.
    pub empty: Vec<Arc<str>>,
}

impl Template {
    pub fn compile(
        source: &str,
        span: &Span,
        dialect: Dialect,
        library: &Library,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut warnings = Vec::new();
        let compiled = prepass::run(source, dialect, library, &mut warnings).map(|lifted| Self {
            source: source.to_owned(),
            shape: lifted.shape,
            handlebars: lifted.has_tags.then_some(lifted.handlebars),
            compiled: OnceLock::new(),
            operands: lifted.operands,
            is_one_expression: lifted.is_one_expression,
        });
        problems.extend(warnings.into_iter().map(|warning| warning.at(span)));
        problems.keep(compiled.map_err(|problem| problem.at(span)))
    }

    /// Whether it renders the same for every event.
    pub fn is_fixed(&self) -> bool {
        !self.shape.has_values() && self.fields().next().is_none()
    }

    pub fn is_one_expression(&self) -> bool {
        self.is_one_expression
    }

    /// Whether it reads anything that a sender controls.
    pub fn reads_event(&self) -> bool {
        self.fields().any(|field| field.root != Root::Now)
    }

    /// The fields that it reads, as written.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields().map(|field| &*field.written)
    }

    /// What it reads of a flow's steps: whether of their errors, and the path from there.
    pub fn step_reads(&self) -> impl Iterator<Item = (bool, &[String])> {
        let of_steps = self.fields().filter(|field| matches!(field.root, Root::Steps | Root::Errors));
        of_steps.map(|field| (field.root == Root::Errors, field.path.0.as_slice()))
    }

    /// The variables that it reads, each with whether it has left out the `@` of `@vars`.
    pub fn variables(&self) -> impl Iterator<Item = (&str, bool)> {
        self.fields().filter_map(|field| match (field.root, &field.path.0[..]) {
            (Root::Vars, [name, ..]) => Some((name.as_str(), false)),
            (Root::Payload, [_, name, ..]) if field.written.starts_with("vars.") => Some((name.as_str(), true)),
            _ => None,
        })
    }

    /// Whatever a block's item gives was read as a field first.
    pub fn select(&self, selection: &mut Selection) {
        for field in self.fields() {
            match field.root {
                Root::Headers | Root::Query => field.path.0.iter().for_each(|name| selection.add_name(name)),
                Root::Payload => selection.add(&field.path.0),
                Root::Batch if field.path.0 != ["length"] => selection.add(&[]),
                _ => {}
            }
        }
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.operands.iter().filter_map(|operand| if let Operand::Field(field) = operand { Some(field) } else { None })
    }

    pub fn compiled(&self) -> Result<Option<&handlebars::Template>, String> {
        let Some(source) = &self.handlebars else { return Ok(None) };
        let compile = || handlebars::Template::compile(source).map_err(|error| error.reason().to_string());
        self.compiled.get_or_init(compile).as_ref().map(Some).map_err(String::clone)
    }

    pub fn render(&self, scope: &Scope, library: &Library) -> Result<Rendered, String> {
        super::functions::NOW.set(scope.time);
        match self.compiled()? {
            Some(compiled) => render::run(self, compiled, scope, library),
            None => Ok(Rendered { text: self.shape.clone(), ..Rendered::default() }),
        }
    }
}
