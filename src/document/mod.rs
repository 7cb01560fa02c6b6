//! YAML and JSON5 as one tree that knows where each value was written, and serde on top of that tree.

mod json5;
mod read;
mod secret;
mod shapes;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Number, Value};

use crate::diag::{Diagnostic, Problems, SourceFile, Span};

pub use read::{near_miss, nested, read, read_known, refuse};
pub use secret::{SecretSpec, misspelt_variable};
pub use shapes::{ByteSize, List, Period, Spanned, Switchable, TextOrNumber};

const MAX_DEPTH: usize = 64;

/// A value and its span. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    kind: Arc<Kind>,
}

/// The value of a node.
#[derive(Debug)]
pub enum Kind {
    Null,
    Bool(bool),
    /// The number, and its spelling for a field that wants text.
    Number(Number, String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// One key and value of a map.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Spanned<String>,
    pub value: Node,
}

impl Entry {
    /// One that nobody wrote, and that is reported at `span`.
    pub fn new(key: &str, span: &Span, value: Kind) -> Self {
        Self { key: Spanned { value: key.into(), span: span.clone() }, value: Node::new(span.clone(), value) }
    }
}

/// Parses by the file's extension: YAML for `.yaml` and `.yml`, else JSON5. A repeated key is an error.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Problems) -> Option<Node> {
    let extension = Path::new(&file.name).extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "yaml" || extension == "yml" { yaml::parse(file, problems) } else { json5::parse(file, problems) }
}

pub use json5::parse as parse_json5;

/// Of a repeated key the last stays, so that the rest of the file can still be checked.
fn insert_entry(entries: &mut indexmap::IndexMap<String, Entry>, entry: Entry, problems: &mut Problems) {
    let key = entry.key.clone();
    if let Some(first) = entries.insert(key.value.clone(), entry) {
        let help = format!("it is first given on line {}; keep one of the two", first.key.span.line());
        problems.push(Diagnostic::error("repeated-key", format!("`{}` is given twice", *key)).at(&key.span).help(help));
    }
}

fn too_deep(span: &Span) -> Diagnostic {
    Diagnostic::error("syntax", format!("values are nested more than {MAX_DEPTH} deep")).at(span)
}

impl Node {
    pub fn new(span: Span, kind: Kind) -> Self {
        Self { span, kind: Arc::new(kind) }
    }

    /// Another value, at this one's place.
    pub fn with(&self, kind: Kind) -> Self {
        Self::new(self.span.clone(), kind)
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = self.kind() { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Kind::List(items) = self.kind() { items } else { &[] }
    }

    /// A list's items, or else the value itself.
    pub fn one_or_many(&self) -> &[Node] {
        if let Kind::List(items) = self.kind() { items } else { std::slice::from_ref(self) }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| *entry.key == key).map(|entry| &entry.value)
    }

    /// This map without the given keys.
    pub fn without(&self, keys: &[&str]) -> Self {
        let Kind::Map(entries) = self.kind() else { return self.clone() };
        self.with(Kind::Map(entries.iter().filter(|entry| !keys.contains(&entry.key.as_str())).cloned().collect()))
    }

    /// A scalar as it was typed.
    pub fn as_text(&self) -> Option<&str> {
        match self.kind() {
            Kind::Text(text) | Kind::Number(_, text) => Some(text),
            Kind::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            Kind::Null | Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// The same tree with every text value rewritten.
    pub fn map_texts(&self, rewrite: &impl Fn(&str) -> String) -> Self {
        let entry = |entry: &Entry| Entry { key: entry.key.clone(), value: entry.value.map_texts(rewrite) };
        match self.kind() {
            Kind::Text(text) => self.with(Kind::Text(rewrite(text))),
            Kind::List(items) => self.with(Kind::List(items.iter().map(|item| item.map_texts(rewrite)).collect())),
            Kind::Map(entries) => self.with(Kind::Map(entries.iter().map(entry).collect())),
            _ => self.clone(),
        }
    }

    pub fn to_json(&self) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool(flag) => (*flag).into(),
            Kind::Number(number, _) => number.clone().into(),
            Kind::Text(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.value.clone(), entry.value.to_json())).collect()
            }
        }
    }

    /// An error that says what belongs here. It never quotes the value, which may be a secret.
    pub fn expected(&self, wanted: &str) -> Diagnostic {
        let found = match self.kind() {
            Kind::Null => "nothing",
            Kind::Bool(_) => "true or false",
            Kind::Number(..) => "a number",
            Kind::Text(_) => "text",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        };
        Diagnostic::error("wrong-type", format!("expected {wanted}, found {found}")).at(&self.span)
    }
}
