//! A file's parameters: `${options.NAME}` is replaced before the file is read as rules.

use indexmap::IndexMap;
use serde_json::Value;

use super::spec::OptionSpec;
use crate::diag::{Diagnostic, Problems, Span};
use crate::document::{self, Entry, Kind, Node, Spanned};
use crate::lang::value;
use crate::pattern;

/// The declared options, each with its value if it has one.
pub struct Options(IndexMap<String, Option<Node>>);

impl Options {
    /// A hook's entry may hold keys for other readers, so `is_strict` is false for it.
    pub fn resolve(file: &Node, given: &[Entry], is_strict: bool, problems: &mut Problems) -> Self {
        let declared: IndexMap<String, OptionSpec> =
            file.get("options").and_then(|options| document::read(options, problems)).unwrap_or_default();
        let is_set = |default: &Node| !matches!(default.kind(), Kind::Null);
        let mut values: IndexMap<_, _> =
            declared.iter().map(|(name, spec)| (name.clone(), spec.default.clone().filter(is_set))).collect();
        for Entry { key, value } in given {
            match declared.get(key.as_str()) {
                Some(spec) => {
                    let value = problems.keep(checked(spec, value)).or_else(|| spec.default.clone());
                    values.insert(key.value.clone(), value);
                }
                None if is_strict => problems.push(unknown(key, &key.span, &values)),
                None => {}
            }
        }
        Self(values)
    }

    /// What Rhai sees as `options`.
    pub fn to_json(&self, expand: &impl Fn(&str) -> String) -> Value {
        let set = self.0.iter().filter_map(|(name, value)| Some((name.clone(), value.as_ref()?)));
        set.map(|(name, value)| (name, value.map_texts(expand).to_json())).collect()
    }

    /// Without its `options`, and without the rules that need one which is off.
    pub fn expand_file(&self, file: &Node, problems: &mut Problems) -> Option<Node> {
        let mut is_wanted = |rule: &&Node| {
            let Some((name, span)) = rule.get("needsOption").and_then(|it| Some((it.as_text()?, &it.span))) else {
                return true;
            };
            self.value(name, span, problems).is_some_and(|given| match given.kind() {
                Kind::List(_) | Kind::Map(_) => !given.items().is_empty() || !given.entries().is_empty(),
                other => !matches!(other, Kind::Null | Kind::Bool(false)),
            })
        };
        let mut entries = file.without(&["options"]).entries().to_vec();
        for Entry { value, .. } in
            entries.iter_mut().filter(|entry| *entry.key == "rules" && !entry.value.items().is_empty())
        {
            *value = value.with(Kind::List(value.items().iter().filter(&mut is_wanted).cloned().collect()));
        }
        self.expand(
            &if entries.is_empty() { file.without(&["options"]) } else { file.with(Kind::Map(entries)) },
            problems,
        )
    }

    /// `None` when the node is nothing but an option that is unset.
    pub fn expand(&self, node: &Node, problems: &mut Problems) -> Option<Node> {
        Some(match node.kind() {
            Kind::Text(text) if text.contains("${options.") => {
                match reference().captures(text).filter(|found| found[0] == **text && !text.starts_with("$$")) {
                    Some(alone) => self.value(&alone[1], &node.span, problems)?.clone(),
                    None => node.with(Kind::Text(self.expand_text(text, &node.span, problems))),
                }
            }
            Kind::List(items) => {
                node.with(Kind::List(items.iter().filter_map(|item| self.expand(item, problems)).collect()))
            }
            Kind::Map(entries) => {
                let expand = |Entry { key, value }: &Entry| {
                    let key = Spanned { value: self.expand_text(key, &key.span, problems), span: key.span.clone() };
                    Some(Entry { key, value: self.expand(value, problems)? })
                };
                let mut entries = Vec::from_iter(entries.iter().filter_map(expand));
                // `<<: ${options.NAME}` gives the keys that the map lacks. An option that is `false` switches it off.
                if let Some(position) = entries.iter().position(|entry| *entry.key == "<<") {
                    let merged = entries.remove(position).value;
                    if !matches!(merged.kind(), Kind::Map(_)) {
                        return Some(merged);
                    }
                    entries.extend(merged.entries().iter().filter(|entry| node.get(&entry.key).is_none()).cloned());
                }
                node.with(Kind::Map(entries))
            }
            _ => node.clone(),
        })
    }

    fn expand_text(&self, text: &str, span: &Span, problems: &mut Problems) -> String {
        if !text.contains("${options.") {
            return text.to_owned();
        }
        let printed =
            |node: &Node| node.as_text().map_or_else(|| value::text(&node.to_json()).into_owned(), str::to_owned);
        let replace = |found: &regex::Captures| match found[0].strip_prefix("$$") {
            Some(escaped) => format!("${escaped}"),
            None => self.value(&found[1], span, problems).map(printed).unwrap_or_default(),
        };
        reference().replace_all(text, replace).into_owned()
    }

    fn value(&self, name: &str, span: &Span, problems: &mut Problems) -> Option<&Node> {
        problems.keep(self.0.get(name).ok_or_else(|| unknown(name, span, &self.0)))?.as_ref()
    }
}

fn unknown(name: &str, span: &Span, declared: &IndexMap<String, Option<Node>>) -> Diagnostic {
    let problem = Diagnostic::error("unknown-option", format!("there is no option `{name}`")).at(span);
    if declared.is_empty() {
        problem.help("declare it under `options`")
    } else {
        problem.suggest(name, declared.keys().map(String::as_str))
    }
}

/// A wrong value would pass silently, as a condition that never holds.
fn checked(spec: &OptionSpec, value: &Node) -> Result<Node, Diagnostic> {
    if matches!(spec.default.as_ref().map(Node::kind), Some(Kind::Bool(_))) {
        let flag = value.as_text().and_then(|text| text.parse().ok());
        return flag.map(|flag| value.with(Kind::Bool(flag))).ok_or_else(|| value.expected("true or false"));
    }
    if let Some(keys) = &spec.each {
        let is_map = |node: &Node| matches!(node.kind(), Kind::Map(_));
        let maps = value.entries().iter().map(|entry| &entry.value);
        if let Some(other) = [value].into_iter().chain(maps.clone()).find(|node| !is_map(node)) {
            return Err(other.expected("a map"));
        }
        for Entry { key, value } in maps.flat_map(Node::entries) {
            let unknown = || Diagnostic::error("unknown-key", format!("unknown key `{}`", **key)).at(&key.span);
            checked(
                keys.get(key.as_str()).ok_or_else(|| unknown().suggest(key, keys.keys().map(String::as_str)))?,
                value,
            )?;
        }
    }
    let is_refused = |text: &&str| spec.except.iter().flatten().any(|it| it.eq_ignore_ascii_case(text.trim()));
    if let Some(text) = value.as_text().filter(is_refused) {
        return Err(Diagnostic::error("bad-value", format!("this option cannot be `{text}`")).at(&value.span));
    }
    let Some(allowed) = &spec.values else { return Ok(value.clone()) };

    let is_allowed = |text: &str| text.contains("${") || allowed.iter().any(|allowed| allowed == text);
    let Some(wrong) = value.one_or_many().iter().find(|item| !item.as_text().is_some_and(is_allowed)) else {
        return Ok(value.clone());
    };
    let text = wrong.as_text().unwrap_or_default();
    let problem = Diagnostic::error("bad-value", format!("`{text}` is not a value of this option")).at(&wrong.span);
    Err(if text.contains(',') {
        problem.help("write a list: `[a, b]`")
    } else {
        problem.suggest(text, allowed.iter().map(String::as_str))
    })
}

/// `${options.NAME}`, or the same after a `$` that escapes it.
fn reference() -> &'static regex::Regex {
    pattern!(r"\$?\$\{options\.([^\s.{}]+)\}")
}
