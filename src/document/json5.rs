//! The json5 crate decides what is valid and what a number means; jsonc-parser supplies the positions.

use std::sync::Arc;

use indexmap::IndexMap;
use jsonc_parser::ast::Value as Syntax;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::{CollectOptions, ParseOptions};

use super::{Entry, Kind, MAX_DEPTH, Node, Spanned, insert_entry, too_deep};
use crate::diag::{Diagnostic, Problems, SourceFile, Span};

pub fn parse(file: &Arc<SourceFile>, problems: &mut Problems) -> Option<Node> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(&file.text, &CollectOptions::default(), &options).map_err(|error| {
        let problem = Diagnostic::error("syntax", error.kind().to_string()).at(&span(file, error.range()));
        problem.help("check the quotes, commas and brackets here and on the line before")
    });
    let Some(root) = problems.keep(parsed)?.value else {
        return Some(Node::new(Span::new(file, 0..0), Kind::Null));
    };
    // Converting comes first because it bounds the depth, which json5 does not.
    let node = convert(file, &root, 0, problems);
    let node = problems.keep(node)?;
    let valid = json5::from_str::<serde::de::IgnoredAny>(&file.text).map_err(|error| {
        let place = error.position().map_or(node.span.clone(), |at| Span::at(file, at.line + 1, at.column + 1));
        let message = error.code().map_or_else(|| error.to_string(), |code| code.to_string());
        Diagnostic::error("syntax", message).at(&place).help("a key with `-` or `.` in it needs quotes")
    });
    problems.keep(valid).map(|_| node)
}

fn span(file: &Arc<SourceFile>, range: Range) -> Span {
    Span::new(file, range.start..range.end)
}

fn convert(file: &Arc<SourceFile>, value: &Syntax, depth: usize, problems: &mut Problems) -> Result<Node, Diagnostic> {
    let place = span(file, value.range());
    if depth > MAX_DEPTH {
        return Err(too_deep(&place));
    }
    let kind = match value {
        Syntax::NullKeyword(_) => Kind::Null,
        Syntax::BooleanLit(flag) => Kind::Bool(flag.value),
        Syntax::StringLit(text) => Kind::Text(text.value.to_string()),
        Syntax::NumberLit(number) => match json5::from_str(number.value) {
            Ok(serde_json::Value::Number(parsed)) => Kind::Number(parsed, number.value.to_owned()),
            _ => Kind::Text(number.value.to_owned()),
        },
        Syntax::Array(array) => {
            let items = array.elements.iter().map(|item| convert(file, item, depth + 1, problems));
            Kind::List(items.collect::<Result<_, _>>()?)
        }
        Syntax::Object(object) => {
            let mut entries = IndexMap::new();
            for property in &object.properties {
                let key = Spanned { value: property.name.as_str().to_owned(), span: span(file, property.name.range()) };
                let value = convert(file, &property.value, depth + 1, problems)?;
                insert_entry(&mut entries, Entry { key, value }, problems);
            }
            Kind::Map(entries.into_values().collect())
        }
    };
    Ok(Node::new(place, kind))
}
