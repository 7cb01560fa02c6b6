//! `append` and `write`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Span;
use crate::document::Node;
use crate::event::Action;
use crate::event::action::{FileWrite, WriteMode};
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::guard::{self, with_plain_values};
use crate::rule::render::{ContentTemplate, Renderer};
use crate::rule::spec::Name;

/// A line to add to a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppendSpec {
    /// Relative to the workspace.
    pub file: Name,
    pub text: Option<Name>,
    /// Written as one compact line.
    pub json: Option<Node>,
}

/// A file to write.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteSpec {
    /// Relative to the workspace.
    pub file: Name,
    pub text: Option<Name>,
    pub json: Option<Node>,
    pub if_exists: Option<IfExists>,
}

/// What to do if the file exists.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    /// The default.
    Replace,
    /// Writes `NAME-2.EXT`, then `NAME-3.EXT`.
    Number,
}

/// A compiled `append` or `write`.
pub struct FileTemplate {
    file: Template,
    content: ContentTemplate,
    mode: WriteMode,
}

impl Compiler<'_> {
    pub(super) fn append(&mut self, AppendSpec { file, text, json }: AppendSpec, span: &Span) -> Option<FileTemplate> {
        let template = self.write(WriteSpec { file, text, json, if_exists: None }, span)?;
        Some(FileTemplate { mode: WriteMode::Append, ..template })
    }

    pub(super) fn write(&mut self, spec: WriteSpec, span: &Span) -> Option<FileTemplate> {
        let mode = if let Some(IfExists::Number) = spec.if_exists { WriteMode::Number } else { WriteMode::Replace };
        if spec.text.is_none() && spec.json.is_none() {
            self.problems.error_at(span, "missing-key", "`text` or `json` is missing");
        }
        let content = self.content((spec.text, spec.json), "text");
        let file = self.template(&spec.file)?;
        self.check(guard::file::check(&with_plain_values(&file.shape)), "outside-text", &spec.file.span);
        Some(FileTemplate { file, content: content?, mode })
    }
}

impl JobTemplate for FileTemplate {
    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let file = renderer.text(&self.file)?;
        guard::file::check(&file).map_err(Fault::Refused)?;
        let content = renderer.content(&self.content)?;
        if content.text().has_values() && content.text().is_blank() {
            return Err(Fault::Refused("the text is empty".into()));
        }
        Ok(Action::File(FileWrite { agent_id: renderer.workspace_owner(), file, content, mode: self.mode }))
    }
}
