//! Field paths: `a.b[0].c`, `labels["app.kubernetes.io/name"]`, `commits.length`.

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;

use crate::diag::nearest;
use crate::event::Format;

/// A path into a JSON value, as its keys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(pub Vec<String>);

impl FieldPath {
    pub fn parse(source: &str) -> Result<Self, String> {
        let mut keys = Vec::new();
        let mut rest = source.trim();
        while !rest.is_empty() {
            let (key, after) = if rest.starts_with('[') { bracketed(rest)? } else { bare(rest)? };
            keys.push(key);
            rest = match after.strip_prefix('.') {
                Some("") => return Err("a path cannot end with `.`".into()),
                Some(next) => next,
                None if after.is_empty() || after.starts_with('[') => after,
                None => return Err(format!("expected `.` or `[` before `{after}`")),
            };
        }
        if keys.is_empty() { Err("the path is empty".into()) } else { Ok(Self(keys)) }
    }

    /// `None` when any step is missing, which is never an error.
    pub fn get<'a>(&self, root: &'a Value) -> Option<Cow<'a, Value>> {
        let Some((last, parents)) = self.0.split_last() else { return Some(Cow::Borrowed(root)) };
        let parent = parents.iter().try_fold(root, |value, key| child(value, key))?;
        match (parent, last.as_str()) {
            (Value::Array(items), "length") => Some(Cow::Owned(items.len().into())),
            (Value::String(text), "length") => Some(Cow::Owned(text.chars().count().into())),
            _ => child(parent, last).map(Cow::Borrowed),
        }
    }

    /// Like [`Self::get`], but a form's field that came once is also its own first and last item.
    pub fn get_in<'a>(&self, root: &'a Value, format: Format) -> Option<Cow<'a, Value>> {
        self.get(root).or_else(|| {
            let step = |value: &'a Value, key: &String| {
                child(value, key).or_else(|| (is_end(key) && !value.is_array()).then_some(value))
            };
            let (first, rest) = self.0.split_first().filter(|_| format == Format::Form)?;
            let follow = |keys: &[String]| keys.iter().try_fold(child(root, first)?, step);
            let length =
                || follow(rest.split_last().filter(|(last, _)| *last == "length")?.1)?.is_object().then_some(1);
            follow(rest).map(Cow::Borrowed).or_else(|| Some(Cow::Owned(length()?.into())))
        })
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, key| match value {
            Value::Array(items) => position(key, items.len()).and_then(|index| items.get_mut(index)),
            other => other.get_mut(key),
        })
    }

    pub fn lowercased(self) -> Self {
        Self(self.0.iter().map(|key| key.to_lowercase()).collect())
    }

    /// The existing path that this one, which leads nowhere, was most likely meant to be.
    pub fn nearest_in(&self, root: &Value) -> Option<Self> {
        let tails = || (0..self.0.len()).map(|dropped| &self.0[dropped..]);
        let exists = |keys: &&[String]| Self(keys.to_vec()).get(root).is_some();
        let found = tails()
            .find(exists)
            .map(<[String]>::to_vec)
            .or_else(|| tails().find_map(|keys| respelled(keys, root)))
            .or_else(|| shallowest(self.0.last()?, root));
        found.map(Self).filter(|found| found != self)
    }
}

pub fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        // Quicker than hashing the key.
        Value::Object(fields) if fields.len() <= 8 => {
            fields.iter().find_map(|(name, value)| (name == key).then_some(value))
        }
        Value::Object(fields) => fields.get(key),
        Value::Array(items) => items.get(position(key, items.len())?),
        _ => None,
    }
}

/// Whether the key is that of a list's first or last item.
fn is_end(key: &str) -> bool {
    key == "0" || key == "-1"
}

/// A negative index counts from the end, as in Rhai and JSONPath.
pub fn position(key: &str, length: usize) -> Option<usize> {
    match key.strip_prefix('-') {
        Some(from_end) => length.checked_sub(from_end.parse().ok()?),
        None => key.parse().ok(),
    }
}

fn bare(source: &str) -> Result<(String, &str), String> {
    let (key, rest) = source.split_at(source.find(['.', '[', ']']).unwrap_or(source.len()));
    if key.is_empty() { Err(format!("expected a field name before `{rest}`")) } else { Ok((key.to_owned(), rest)) }
}

fn bracketed(source: &str) -> Result<(String, &str), String> {
    let inside = &source[1..];
    let (key, rest) = match quoted(inside) {
        Some((key, rest)) => (key, rest.strip_prefix(']').ok_or("expected `]` after the quoted name")?),
        None => inside.split_once(']').map(|(key, rest)| (key.to_owned(), rest)).ok_or("a `[` is never closed")?,
    };
    if key == "*" && inside.starts_with('*') {
        return Err("`[*]` is JSONPath: start the path with `$.`".into());
    }
    Ok((key, rest))
}

/// Reads a leading quoted text. An unknown escape keeps its backslash, so that `"\d+"` is the regex it looks like.
pub fn quoted(source: &str) -> Option<(String, &str)> {
    let mut characters = source.char_indices();
    let quote = characters.next().map(|(_, first)| first).filter(|first| matches!(first, '"' | '\''))?;
    let mut text = String::new();
    while let Some((at, character)) = characters.next() {
        match character {
            _ if character == quote => return Some((text, &source[at + 1..])),
            '\\' => match characters.next()?.1 {
                'n' => text.push('\n'),
                't' => text.push('\t'),
                escaped @ ('\\' | '"' | '\'') => text.push(escaped),
                other => text.extend(['\\', other]),
            },
            other => text.push(other),
        }
    }
    None
}

/// The path with each missing key replaced by the nearest one that is there.
fn respelled(keys: &[String], root: &Value) -> Option<Vec<String>> {
    let mut value = root;
    let mut found = Vec::new();
    for key in keys {
        if let (Value::Array(items), None) = (value, child(value, key)) {
            value = items.first()?;
            found.push("0".to_owned());
        }
        let key = match child(value, key) {
            Some(_) => key,
            None => nearest(key, value.as_object()?.keys().map(String::as_str))?,
        };
        value = child(value, key)?;
        found.push(key.to_owned());
    }
    Some(found)
}

/// The shortest path to a field that is spelt like `name`.
fn shallowest(name: &str, root: &Value) -> Option<Vec<String>> {
    const MAX_VISITED: usize = 5_000;
    let mut queue = std::collections::VecDeque::from([(Vec::new(), root)]);
    for _ in 0..MAX_VISITED {
        let (path, value) = queue.pop_front()?;
        let extended = |key: &str| path.iter().cloned().chain([key.to_owned()]).collect::<Vec<_>>();
        match value {
            Value::Object(fields) => match nearest(name, fields.keys().map(String::as_str)) {
                Some(key) => return Some(extended(key)),
                None => queue.extend(fields.iter().map(|(key, field)| (extended(key), field))),
            },
            Value::Array(items) => queue.extend(items.first().map(|first| (extended("0"), first))),
            _ => {}
        }
    }
    None
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, key) in self.0.iter().enumerate() {
            if key.parse::<usize>().is_ok() {
                write!(f, "[{key}]")?;
            } else if !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
                write!(f, "{}{key}", if index == 0 { "" } else { "." })?;
            } else {
                write!(f, "[\"{}\"]", key.replace('\\', "\\\\").replace('"', "\\\""))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_lead_to_values() {
        let root = json!({ "a": [{ "b": 1 }, { "b": 2 }], "x.y": "né" });
        for (path, found) in [
            ("a[0].b", Some(1)),
            ("a[-1].b", Some(2)),
            ("a.length", Some(2)),
            ("['x.y'].length", Some(2)),
            ("a[2].b", None),
        ] {
            assert_eq!(
                FieldPath::parse(path).unwrap().get(&root).map(Cow::into_owned),
                found.map(Value::from),
                "{path}"
            );
        }
    }

    #[test]
    fn a_bad_path_says_what_is_wrong() {
        for (path, why) in [
            (" ", "the path is empty"),
            ("a.", "a path cannot end with `.`"),
            ("a[0", "a `[` is never closed"),
            ("a[*]", "`[*]` is JSONPath: start the path with `$.`"),
        ] {
            assert_eq!(FieldPath::parse(path), Err(why.into()));
        }
    }

    #[test]
    fn a_missing_path_has_a_nearest_one() {
        let root = json!({ "repository": { "owner": { "login": "me" } } });
        for path in ["payload.repository.owner.login", "repositry.owner.login", "login"] {
            let nearest = FieldPath::parse(path).unwrap().nearest_in(&root).unwrap();
            assert_eq!(nearest.to_string(), "repository.owner.login");
        }
    }
}
