//! Builds the tree from the YAML parser's events, and catches the spellings that YAML would silently misread.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScanError, StrInput, Tag};
use indexmap::IndexMap;

use super::{Entry, Kind, MAX_DEPTH, Node, Spanned, insert_entry, too_deep};
use crate::diag::{Diagnostic, Problems, SourceFile, Span};
use crate::pattern;

const MAX_ALIASED_NODES: usize = 250_000;
const ODD_SPACES: [char; 4] = ['\u{a0}', '\u{2003}', '\u{202f}', '\u{3000}'];
const QUOTE_IT: &str = "put the whole value in quotes";
/// Keys whose values are prose, where `#word` is more likely a channel or a tag than a comment.
const PROSE_KEYS: &[&str] = &["text", "message", "instructions", "messageTemplate", "textTemplate", "body", "stdin"];

/// Text pasted from a web page; YAML would take such a space for part of a key.
fn odd_space(file: &Arc<SourceFile>) -> Option<Diagnostic> {
    if !ODD_SPACES.iter().any(|space| file.text.contains(*space)) {
        return None;
    }
    let at = |pattern: &regex::Regex, message: &str, help: &str| {
        let found = pattern.captures(&file.text)?.get(1)?;
        Some(Diagnostic::error("syntax", message).at(&Span::new(file, found.range())).help(help))
    };
    let after_key = pattern!(r"(?mR)^[ -]*[[:word:]$-]+:(\u{a0})");
    let indent = pattern!(r"(?m)^ *([\u{a0}\u{2003}\u{202f}\u{3000}])[\s-]*[[:word:]$-]+:");
    at(after_key, "a no-break space follows this key", "replace it with a plain space").or_else(|| {
        at(indent, "this line is indented with a no-break or wide space", "replace each with a plain space")
    })
}

pub fn parse(file: &Arc<SourceFile>, problems: &mut Problems) -> Option<Node> {
    if let Some(problem) = odd_space(file) {
        problems.push(problem);
        return None;
    }
    let events = Parser::new_from_str(&file.text);
    let mut builder = Builder { file, events, anchors: HashMap::new(), nodes: 0, aliased: 0, problems };
    let root = builder.stream();
    problems.keep(root)
}

struct Builder<'a> {
    file: &'a Arc<SourceFile>,
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's node, with how many nodes it expands to.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
    aliased: usize,
    problems: &'a mut Problems,
}

impl Builder<'_> {
    fn stream(&mut self) -> Result<Node, Diagnostic> {
        let mut root = Node::new(Span::new(self.file, 0..0), Kind::Null);
        while let Some(document) = self.node(0)? {
            match (root.kind(), document.kind()) {
                (_, Kind::Null) => {}
                (Kind::Null, _) => root = document,
                _ => {
                    let problem = Diagnostic::error("syntax", "a second YAML document begins here").at(&document.span);
                    return Err(problem.help("remove the `---` above it, or move what follows to a file of its own"));
                }
            }
        }
        Ok(root)
    }

    /// The next value, or `None` at the end of the enclosing one.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        loop {
            let Some(next) = self.events.next() else { return Ok(None) };
            let (event, marks) = next.map_err(|error| self.syntax_error(&error))?;
            let span = Span::new(self.file, marks.byte_range().unwrap_or_default());
            let tag_span = marks.tag_span().and_then(|tag| tag.byte_range()).map(|range| Span::new(self.file, range));
            if depth > MAX_DEPTH {
                return Err(too_deep(&span));
            }
            let nodes_before = self.nodes;
            let (kind, anchor, tag) = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let is_text = !style.is_plain() || tag.is_some();
                    let kind = if is_text { Kind::Text(value.into_owned()) } else { plain_scalar(&value) };
                    (kind, anchor_id, tag)
                }
                Event::SequenceStart { anchor_id, tag, .. } => (self.list(depth + 1)?, anchor_id, tag),
                Event::MappingStart { anchor_id, tag, .. } => (self.map(depth + 1)?, anchor_id, tag),
                Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &span).map(Some),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => return Ok(None),
                _ => continue,
            };
            self.refuse_tag(tag.as_deref(), tag_span.as_ref().unwrap_or(&span));
            self.nodes += 1;
            // What is left of a value after a tag would only give follow-up errors.
            let is_mangled = tag.is_some_and(|tag| !tag.is_yaml_core_schema_tag("str"));
            let node = Node::new(span, if is_mangled { Kind::Text("true".into()) } else { kind });
            if anchor != 0 {
                self.anchors.insert(anchor, (node.clone(), self.nodes - nodes_before));
            }
            return Ok(Some(node));
        }
    }

    fn alias(&mut self, anchor: usize, span: &Span) -> Result<Node, Diagnostic> {
        let problem = |message| Diagnostic::error("syntax", message).at(span);
        let (node, size) = self.anchors.get(&anchor).ok_or_else(|| problem("this alias refers to itself"))?;
        self.nodes += size;
        self.aliased += size;
        if self.aliased > MAX_ALIASED_NODES {
            return Err(problem("aliases expand to more than 250,000 values"));
        }
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let mut items = Vec::new();
        while let Some(item) = self.node(depth)? {
            self.refuse_cut_text(None, &item);
            items.push(item);
        }
        Ok(Kind::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let mut entries = IndexMap::new();
        let mut merged = Vec::new();
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else { break };
            let name = match key.kind() {
                Kind::Null => &self.file.text[key.span.range.clone()],
                _ => key.as_text().ok_or_else(|| {
                    Diagnostic::error("yaml-quoting", "YAML reads a value that starts with `{{` as a map")
                        .at(&key.span)
                        .help(QUOTE_IT)
                })?,
            };
            // An option is merged once it has its value.
            if name == "<<" && !value.as_text().is_some_and(|text| text.starts_with("${options.")) {
                merged.extend(value.items().iter().chain([&value]).flat_map(Node::entries).cloned());
                continue;
            }
            let key = Spanned { value: name.to_owned(), span: key.span.clone() };
            self.refuse_cut_text(Some(&key), &value);
            // An omitted value has no place of its own.
            let value = if value.span.range.is_empty() { Node { span: key.span.clone(), ..value } } else { value };
            insert_entry(&mut entries, Entry { key, value }, self.problems);
        }
        for entry in merged {
            entries.entry(entry.key.value.clone()).or_insert(entry);
        }
        Ok(Kind::Map(entries.into_values().collect()))
    }

    fn refuse_tag(&mut self, tag: Option<&Tag>, span: &Span) {
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
            let message = "YAML reads a value that starts with `!` as a tag, and drops that word";
            self.problems.push(Diagnostic::error("yaml-quoting", message).at(span).help(QUOTE_IT));
        }
    }

    /// `text: PR #1` would become `PR`.
    fn refuse_cut_text(&mut self, key: Option<&Spanned<String>>, value: &Node) {
        let text = &self.file.text;
        let written = &text[value.span.range.clone()];
        let (end, is_prose) = match (value.kind(), key) {
            (Kind::Null, Some(key)) if value.span.range.is_empty() => (key.span.range.end + 1, true),
            (Kind::Text(read), _) if read.split_whitespace().eq(written.split_whitespace()) => {
                (value.span.range.end, key.is_some_and(|key| PROSE_KEYS.contains(&key.as_str())))
            }
            _ => return,
        };
        let rest = text.get(end..).filter(|rest| rest.trim_start_matches([' ', '\t']).starts_with('#'));
        let Some(comment) = rest.and_then(|rest| pattern!(r"^[ \t]+(#([^\s#]| *\{\{))").captures(rest)) else {
            return;
        };
        let is_hash_in_value =
            is_prose || comment[2].trim_start().starts_with(|c: char| c.is_ascii_digit() || c == '{' || c == '$');
        if let Some(hash) = comment.get(1).filter(|_| is_hash_in_value) {
            let span = Span::new(self.file, end + hash.start()..end + hash.end());
            let problem =
                Diagnostic::error("yaml-quoting", "YAML takes ` #` for a comment, and drops the rest of the value");
            self.problems.push(problem.at(&span).help(format!("{QUOTE_IT}; for a comment, write a space after `#`")));
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let (line, column) = (error.marker().line(), error.marker().col() + 1);
        let source = self.file.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let help = if self.file.text.lines().any(|line| line.starts_with("```")) {
            "take out the lines with ``` around the rules: they belong to Markdown"
        } else if pattern!(r"^ *\t").is_match(source) {
            "indent with spaces: YAML allows no tabs there"
        } else if pattern!(r#"^[^"']*(\{\{|\$\{|[:-] +[*@`%!&|>]|: [^\[{]*: )|: +["'].*["'] *[^\s#,\]}]"#)
            .is_match(source)
        {
            "put the whole value in quotes: YAML gives `: `, braces and a leading symbol or quote a meaning of their own"
        } else if source.contains('\\') {
            "in double quotes `\\` starts an escape: use single quotes"
        } else {
            "check the indentation, quotes and brackets here and on the line before"
        };
        Diagnostic::error("syntax", error.info()).at(&Span::at(self.file, line, column)).help(help)
    }
}

/// Only JSON's spellings are numbers, so `+15551234567`, `007` and `no` stay text.
fn plain_scalar(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "true" | "True" | "TRUE" => Kind::Bool(true),
        "false" | "False" | "FALSE" => Kind::Bool(false),
        _ => text.parse().map_or_else(|_| Kind::Text(text.to_owned()), |number| Kind::Number(number, text.to_owned())),
    }
}
