//! Problems in users' files: where, what, and what to try.

mod hint;
mod render;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use hint::{did_you_mean, nearest};
pub use render::print;

/// A file's name and text.
#[derive(Debug)]
pub struct SourceFile {
    /// How messages name it.
    pub name: String,
    /// Where the files that it names are found. Embedded files have none.
    pub folder: Option<PathBuf>,
    pub text: String,
    /// Where its lines end, found once for all the rules in it.
    line_ends: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn on_disk(path: &Path, text: String) -> Arc<Self> {
        let folder = std::path::absolute(path).ok().and_then(|path| path.parent().map(Path::to_owned));
        Arc::new(Self { name: path.display().to_string(), folder, text, line_ends: OnceLock::new() })
    }

    pub fn embedded(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), folder: None, text: text.into(), line_ends: OnceLock::new() })
    }
}

/// A range of bytes in a file.
#[derive(Debug, Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn new(file: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let start = file.text.floor_char_boundary(range.start);
        Self { file: file.clone(), range: start..file.text.ceil_char_boundary(range.end).max(start) }
    }

    /// The place at a line and a column, both counted from 1.
    pub fn at(file: &Arc<SourceFile>, line: usize, column: usize) -> Self {
        let line_start: usize = file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let before: usize = file.text[line_start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum();
        Self::new(file, line_start + before..line_start + before + 1)
    }

    pub fn line(&self) -> usize {
        let SourceFile { text, line_ends, .. } = &*self.file;
        let ends = line_ends.get_or_init(|| text.match_indices('\n').map(|(end, _)| end).collect());
        ends.partition_point(|end| *end < self.range.start) + 1
    }

    /// `file:line`
    pub fn place(&self) -> String {
        format!("{}:{}", self.file.name, self.line())
    }

    /// A path that the file names, found from the file.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.file.folder.as_ref().map_or_else(|| path.into(), |folder| folder.join(path))
    }
}

/// The effect of a problem on a load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    /// One rule cannot run. It keeps its place and answers with an error, while the rest serve.
    Broken,
    /// Nothing starts.
    Error,
}

/// One problem.
#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, message: message.into(), span: None, help: None }
    }

    pub fn broken(code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Broken, ..Self::error(code, message) }
    }

    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub fn at(self, span: &Span) -> Self {
        Self { span: Some(span.clone()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the candidate nearest to `name`, or else lists them all.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        Self { help: did_you_mean(name, candidates), ..self }
    }

    /// For a log line or an HTTP answer.
    pub fn one_line(&self) -> String {
        let place = self.span.as_ref().map(|span| format!("{}: ", span.place())).unwrap_or_default();
        let help = self.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        format!("{place}{}{help}", self.message)
    }
}

/// An error's text, followed by that of each of its causes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {}", with_causes(cause)))
}

/// The problems of one load, gathered to be reported at once.
#[derive(Debug, Clone, Default)]
pub struct Problems(Vec<Diagnostic>);

impl Problems {
    pub fn push(&mut self, problem: Diagnostic) {
        let place = |known: &Diagnostic| known.span.as_ref().map(|span| (Arc::as_ptr(&span.file), span.range.clone()));
        // A value that was refused once would only give follow-up errors.
        let is_repeat = self.0.iter().rev().take(200).any(|known| {
            place(known) == place(&problem)
                && (known.message == problem.message || known.span.is_some() && known.code == "wrong-type")
        });
        if !is_repeat {
            self.0.push(problem);
        }
    }

    /// Keeps the error, for callers that go on without the value.
    pub fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// [`Self::keep`] for an error that is only a message.
    pub fn keep_at<T>(&mut self, span: &Span, code: &'static str, result: Result<T, impl Into<String>>) -> Option<T> {
        self.keep(result.map_err(|why| Diagnostic::error(code, why).at(span)))
    }

    pub fn error_at(&mut self, span: &Span, code: &'static str, message: impl Into<String>) {
        self.push(Diagnostic::error(code, message).at(span));
    }

    pub fn warn_at(&mut self, span: &Span, code: &'static str, message: impl Into<String>) {
        self.push(Diagnostic::warning(code, message).at(span));
    }

    pub fn all(&self) -> &[Diagnostic] {
        &self.0
    }

    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter().filter(move |problem| problem.severity == severity)
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.of(severity).next().is_some()
    }

    /// Puts them in reading order.
    pub fn sort(&mut self) {
        self.0.sort_by_key(|problem| problem.span.as_ref().map(|span| (span.file.name.clone(), span.range.start)));
    }
}

impl Extend<Diagnostic> for Problems {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, problems: I) {
        for problem in problems {
            self.push(problem);
        }
    }
}
