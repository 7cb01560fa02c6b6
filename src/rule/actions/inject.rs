//! `inject`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::diag::Span;
use crate::document::List;
use crate::event::decision::Injection;
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::render::Renderer;
use crate::rule::spec::Name;

/// An addition to the agent's context.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectSpec {
    /// What is added to the prompt.
    pub text: Option<Name>,
    /// Workspace globs.
    pub files: Option<List<Name>>,
    /// Only files of these names.
    pub names: Option<List<String>>,
}

/// A compiled `inject`.
pub struct InjectTemplate {
    text: Option<Template>,
    files: Vec<String>,
    names: Vec<String>,
}

impl Compiler<'_> {
    pub(super) fn inject(&mut self, spec: InjectSpec, span: &Span) -> InjectTemplate {
        if spec.text.is_none() && spec.files.is_none() {
            self.problems.error_at(span, "missing-key", "`inject` needs `text` or `files`");
        }
        InjectTemplate {
            text: self.optional(&spec.text),
            files: self.workspace_globs(&spec.files),
            names: spec.names.unwrap_or_default().0,
        }
    }
}

impl InjectTemplate {
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Injection, Fault> {
        Ok(Injection { text: renderer.optional(&self.text)?, files: self.files.clone(), names: self.names.clone() })
    }
}
