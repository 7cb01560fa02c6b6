use std::io::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::Captures;

use super::{Diagnostic, Severity};
use crate::pattern;

impl Diagnostic {
    /// The full report, with the source line and terminal styles.
    pub fn render(&self) -> String {
        let level = if self.severity == Severity::Warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message).id(self.code));
        if let Some(span) = &self.span {
            let text = &span.file.text;
            let start = text[..span.range.start].rfind('\n').map_or(0, |newline| newline + 1);
            let end = text[start..].find('\n').map_or(text.len(), |length| start + length);
            let line = mask_secrets(&text[start..end]);
            let from = line.floor_char_boundary(span.range.start - start);
            let marked = from..line.ceil_char_boundary(span.range.end.min(end) - start);
            let snippet = Snippet::source(line).line_start(span.line()).path(&span.file.name);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(marked)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        Renderer::styled().render(&[group])
    }
}

impl serde::Serialize for Diagnostic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let severity = if self.severity == Severity::Warning { "warning" } else { "error" };
        let (file, line) = self.span.as_ref().map(|span| (&span.file.name, span.line())).unzip();
        serde_json::json!({
            "severity": severity,
            "code": self.code,
            "message": self.message,
            "help": self.help,
            "file": file,
            "line": line,
        })
        .serialize(serializer)
    }
}

/// To standard error, styled if that is a terminal.
pub fn print<'a>(problems: impl IntoIterator<Item = &'a Diagnostic>) {
    for problem in problems {
        let _ = writeln!(anstream::stderr(), "{}\n", problem.render());
    }
}

/// Source lines end up in logs and bug reports. The mask keeps every byte offset.
fn mask_secrets(line: &str) -> String {
    let mask = |value: &str| {
        let hidden = |c: char| if "\"'[], \r".contains(c) { c.to_string() } else { "*".repeat(c.len_utf8()) };
        if value.contains("${") { value.to_owned() } else { value.chars().map(hidden).collect() }
    };
    let assignment = pattern!(
        r#"(?i)((?:token|secret|sign|webhook.?url|store|api.?key|[-_]key|password|auth|authorization)s?["']?\s*[:=]\s*)("[^"]*"?|'[^']*'?|\[[^\]]*\]?|[^{\s,}][^,}]*)"#
    );
    // A misspelt key hides nothing from the first pattern, but generated credentials are long and hold digits.
    let credential = pattern!(r"[A-Za-z0-9_+=-]{20,}");
    let line = assignment.replace_all(line, |found: &Captures| format!("{}{}", &found[1], mask(&found[2])));
    let line = pattern!(r"(://[^\s:/@]*:)(\S*)@")
        .replace_all(&line, |found: &Captures| format!("{}{}@", &found[1], mask(&found[2])));
    let looks_generated = |word: &str| word.contains(|c: char| c.is_ascii_digit()) && !crate::event::is_env_name(word);
    let hide = |found: &Captures| if looks_generated(&found[0]) { mask(&found[0]) } else { found[0].into() };
    credential.replace_all(&line, hide).into_owned()
}
