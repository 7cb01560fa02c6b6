//! `append` and `write`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::{Diagnostic, Span};
use crate::document::{List, Node};
use crate::event::action::{Content, FileWrite, WriteMode};
use crate::event::plan::Fault;
use crate::event::{Action, Piece, Text};
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::guard::content::{Format, csv};
use crate::rule::guard::{self, with_plain_values};
use crate::rule::outline::Outline;
use crate::rule::render::{ContentTemplate, Renderer};
use crate::rule::spec::Name;
use crate::rule::target::{Target, Written};

/// A line to add to a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppendSpec {
    /// Relative to the workspace.
    pub file: Name,
    /// The line to add.
    pub text: Option<Name>,
    /// Written as one compact line.
    pub json: Option<Node>,
    /// The cells of one row.
    pub csv: Option<List<Name>>,
    /// `true` writes the values in `text` as they are, whatever the file's type.
    pub raw: Option<bool>,
}

/// A file to write.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteSpec {
    /// Relative to the workspace.
    pub file: Name,
    /// The file's content.
    pub text: Option<Name>,
    /// The content as JSON; each text in it is a template.
    pub json: Option<Node>,
    /// The cells of one row.
    pub csv: Option<List<Name>>,
    /// `true` writes the values in `text` as they are, whatever the file's type.
    pub raw: Option<bool>,
    /// What to do when there is such a file already.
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
    /// The type of a file whose name ends in `${NAME}`, which a job holds unfilled.
    format_from_variable: Option<Format>,
    body: Body,
    is_raw: bool,
    mode: WriteMode,
}

enum Body {
    Content(ContentTemplate),
    Row(Vec<Template>),
}

impl Compiler<'_> {
    pub(super) fn append(&mut self, spec: AppendSpec, span: &Span) -> Option<FileTemplate> {
        let AppendSpec { file, text, json, csv, raw } = spec;
        self.file(WriteSpec { file, text, json, csv, raw, if_exists: None }, WriteMode::Append, span)
    }

    pub(super) fn write(&mut self, spec: WriteSpec, span: &Span) -> Option<FileTemplate> {
        let (if_exists, name_span) = (spec.if_exists, spec.file.span.clone());
        let mode = if let Some(IfExists::Number) = if_exists { WriteMode::Number } else { WriteMode::Replace };
        let template = self.file(spec, mode, span)?;
        if if_exists.is_none() && template.file.shape.has_values() {
            let warning = Diagnostic::warning("overwrite", "a value picks this file, and one that exists is replaced");
            let help = "add `ifExists: number` to keep both, or `ifExists: replace` if that is meant";
            self.problems.push(warning.at(&name_span).help(help));
        }
        Some(template)
    }

    fn file(&mut self, spec: WriteSpec, mode: WriteMode, span: &Span) -> Option<FileTemplate> {
        let has_content = spec.text.is_some() || spec.json.is_some();
        if !has_content && spec.csv.is_none() {
            self.problems.error_at(span, "missing-key", "`text`, `json` or `csv` is missing");
        } else if has_content && spec.csv.is_some() {
            self.problems.error_at(span, "bad-value", "give one of `text`, `json` and `csv`");
        }
        let body_span = spec.text.as_ref().map_or(span, |text| &text.span).clone();
        let body = match spec.csv {
            Some(cells) => cells.iter().map(|cell| self.template(cell)).collect::<Option<_>>().map(Body::Row),
            None => self.content((spec.text, spec.json), "text").map(Body::Content),
        };
        let file = self.template(&spec.file)?;
        self.check(guard::file::check(&with_plain_values(&file.shape)), "outside-text", &spec.file.span);
        let ends_in_variable = matches!(file.shape.pieces().last(), Some(Piece::Env(_)));
        let format_from_variable = ends_in_variable.then(|| Format::of_file(&self.expand(&spec.file)));
        let template = FileTemplate { file, format_from_variable, body: body?, is_raw: spec.raw == Some(true), mode };
        match &template.body {
            Body::Content(_) if template.is_raw => {}
            Body::Content(content) => self.check_content(content, template.format(), &body_span),
            Body::Row(cells) => {
                let cells: Vec<_> = cells.iter().map(|cell| with_plain_values(&cell.shape)).collect();
                self.check(row(&cells, template.format()), "outside-text", span);
            }
        }
        Some(template)
    }
}

fn row(cells: &[Text], format: Format) -> Result<Text, String> {
    match format {
        Format::Tsv => csv::row(cells, '\t'),
        Format::Csv | Format::Plain => csv::row(cells, ','),
        _ => Err("`csv` does not stay text in a file of this type".into()),
    }
}

impl FileTemplate {
    /// As far as the rule fixes the file's name.
    fn format(&self) -> Format {
        self.format_from_variable.unwrap_or_else(|| Format::of_file(&with_plain_values(&self.file.shape).to_string()))
    }

    fn encode(&self, content: Content, format: Format) -> Result<Content, String> {
        match content {
            Content::Text(text) if text.has_values() && text.is_blank() => Err("the text is empty".into()),
            raw if self.is_raw => Ok(raw),
            Content::Text(text) if self.mode == WriteMode::Append => format.encode_line(text).map(Content::Text),
            Content::Text(text) => format.encode(text).map(Content::Text),
            json => format.check_json().map(|()| json),
        }
    }
}

impl JobTemplate for FileTemplate {
    fn target(&self) -> Target {
        Target::File(Written::of(&self.file))
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let file = renderer.text(&self.file)?;
        guard::file::check(&file).map_err(Fault::Refused)?;
        let format = self.format_from_variable.unwrap_or_else(|| Format::of_file(&file.to_string()));
        let content = match &self.body {
            Body::Content(content) => self.encode(renderer.content(content)?, format),
            Body::Row(cells) => {
                let cells = cells.iter().map(|cell| renderer.text(cell)).collect::<Result<Vec<_>, _>>()?;
                row(&cells, format).map(Content::Text)
            }
        };
        let content = content.map_err(Fault::Refused)?;
        Ok(Action::File(FileWrite { agent_id: renderer.workspace_owner(), file, content, mode: self.mode }))
    }

    fn outline(&self) -> Option<Outline<'_>> {
        let Body::Content(ContentTemplate::Text(text)) = &self.body else { return None };
        let is_plain = matches!(self.format().or_apparent(&text.shape), Format::Plain | Format::Markdown);
        let is_escaped = !self.is_raw && (self.mode == WriteMode::Append || !is_plain);
        (is_escaped && text.shape.has_values()).then_some(Outline::Escaped)
    }
}
