//! The head of a HOOK.md. Each key is read alone, because published ones mix YAML, JSON5 and plain prose.

use serde_json::{Map, Value};

use crate::diag::{Problems, SourceFile};
use crate::document;
use crate::pattern;

/// A file without front matter gives no keys.
pub fn parse(text: &str) -> Result<Map<String, Value>, String> {
    let Some(head) = pattern!(r"(?msR)\A\s*---[ \t]*$(.*?)^---[ \t]*$").captures(text) else { return Ok(Map::new()) };
    let head = head.get(1).map_or("", |head| head.as_str());
    let keys: Vec<_> = pattern!(r"(?mR)^([A-Za-z][[:word:]-]*)[ \t]*:")
        .captures_iter(head)
        .filter_map(|found| Some((found.get(0)?, found.get(1)?)))
        .collect();
    let mut fields = Map::new();
    let mut next = 0;
    while let Some((start, name)) = keys.get(next) {
        let until =
            |following: usize| &head[start.end()..keys.get(following).map_or(head.len(), |(key, _)| key.start())];
        // JSON that is not indented has lines that look like keys.
        let is_open =
            |body: &str| body.trim_start().starts_with('{') && body.matches('{').count() > body.matches('}').count();
        next = (next + 1..keys.len()).find(|following| !is_open(until(*following))).unwrap_or(keys.len());
        let value = match (name.as_str(), read(until(next))) {
            ("metadata" | "events", value) => {
                value.map_err(|why| format!("`{}` cannot be read: {why}", name.as_str()))?
            }
            (_, Ok(Value::String(text))) => text.trim().into(),
            _ => until(next).split_whitespace().collect::<Vec<_>>().join(" ").into(),
        };
        fields.insert(name.as_str().to_owned(), value);
    }
    Ok(fields)
}

fn read(body: &str) -> Result<Value, String> {
    let parse = |name: &str, text: String| {
        let mut problems = Problems::default();
        let node = document::parse(&SourceFile::embedded(name, text), &mut problems);
        let value = node.map(|node| node.to_json()).unwrap_or_default();
        problems.all().first().map_or(Ok(value), |problem| Err(problem.message.clone()))
    };
    let as_yaml = || {
        parse("head.yaml", format!("value:{}{body}", if body.starts_with(char::is_whitespace) { "" } else { " " }))
            .map(|map| map["value"].clone())
    };
    if body.trim_start().starts_with('{') {
        parse("head.json5", body.to_owned()).or_else(|why| as_yaml().map_err(|_| why))
    } else {
        as_yaml()
    }
}
