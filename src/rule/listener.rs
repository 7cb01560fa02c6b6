//! `wait.for` and `cancelOn`. Each is a hidden rule that turns an event into a key, and a flow makes the same key
//! from its templates.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::compile::Compiler;
use super::render::Renderer;
use super::spec::{MatchSpec, Name, digest};
use super::{ForEach, Rule, WithoutList};
use crate::diag::Diagnostic;
use crate::document::{self, Entry, Kind, Node, Spanned};
use crate::event::names;
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::lang::value::{leaves, text};
use crate::lang::{FieldPath, Scope};

const SECTIONS: [&str; 3] = ["payload", "headers", "query"];

/// The event's side of a match: the fields whose values make the key.
pub struct Listening {
    name: String,
    pub is_cancel: bool,
    fields: Vec<(&'static str, FieldPath)>,
}

/// The flow's side of a match: what those fields must hold.
pub struct Listener {
    pub name: String,
    /// The match as it is written, to show what a flow waits for.
    written: Value,
    /// Each with its section and its field.
    values: Vec<((&'static str, String), Template)>,
}

fn key<'a>(name: &str, values: impl IntoIterator<Item = &'a String>) -> String {
    hex::encode(&Sha256::digest(serde_json::json!([name, Vec::from_iter(values)]).to_string())[..16])
}

/// A long value stands in a key as its digest, since each item of a list beside it repeats it.
fn shortened(value: &str) -> String {
    if value.len() > 256 { hex::encode(Sha256::digest(value)) } else { value.to_owned() }
}

impl Listening {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One for each way of taking an item from the fields that are lists. Only the first list is taken apart.
    pub fn keys(&self, scope: &Scope) -> Vec<String> {
        let mut rows = vec![Vec::new()];
        for (section, path) in &self.fields {
            let root = match *section {
                "headers" => scope.headers(),
                "query" => scope.query(),
                _ => scope.payload,
            };
            let Some(found) = path.get(root) else { return Vec::new() };
            let most = if rows.len() > 1 { 1 } else { usize::MAX };
            let values: Vec<_> = leaves(&found).take(most).map(|value| shortened(text(value).trim())).collect();
            let longer = |row: &Vec<String>| {
                Vec::from_iter(values.iter().map(|value| [&row[..], std::slice::from_ref(value)].concat()))
            };
            rows = rows.iter().flat_map(longer).collect();
        }
        rows.iter().map(|row| key(&self.name, row)).collect()
    }
}

impl Listener {
    /// The key, and the match with its templates filled in.
    pub fn render(&self, renderer: &mut Renderer) -> Result<(String, Value), Fault> {
        let mut filled = self.written.clone();
        let mut row = Vec::new();
        for ((section, field), template) in &self.values {
            let value = renderer.whole(template, &format!("the value for `{section}.{field}`"))?;
            filled[*section][field] = value.as_str().into();
            row.push(shortened(&value));
        }
        Ok((key(&self.name, &row), filled))
    }
}

impl Compiler<'_> {
    /// Also adds the hidden rule to `self.listeners`.
    pub fn listener(&mut self, written: &Node, is_cancel: bool) -> Option<Listener> {
        let name = format!("{}/{}-{}", self.id, if is_cancel { "cancel" } else { "wait" }, digest(written));
        let (mut values, mut fields, mut fixed) = (Vec::new(), Vec::new(), Vec::new());
        for entry in written.without(&["forEach"]).entries() {
            let section = SECTIONS.into_iter().find(|name| *entry.key == *name && !entry.value.entries().is_empty());
            let Some(section) = section else {
                fixed.push(entry.clone());
                continue;
            };
            let is_template = |field: &Entry| field.value.as_text().is_some_and(|value| value.contains("{{"));
            let (templated, rest): (Vec<_>, Vec<_>) = entry.value.entries().iter().cloned().partition(is_template);
            fixed.push(Entry { key: entry.key.clone(), value: entry.value.with(Kind::Map(rest)) });
            for Entry { key, value } in templated {
                let plain = if key.starts_with('$') {
                    Err("a template needs a plain path".into())
                } else {
                    FieldPath::parse(&key)
                };
                let path = self.check(plain, "bad-path", &key.span)?;
                let source = Spanned { value: value.as_text()?.to_owned(), span: value.span.clone() };
                values.push(((section, key.to_string()), self.word(&source)?));
                fields.push((section, if section == "headers" { path.lowercased() } else { path }));
            }
        }
        // The order in which they are written must not change the key.
        let mut paired: Vec<_> = values.into_iter().zip(fields).collect();
        paired.sort_by(|(one, _), (other, _)| one.0.cmp(&other.0));
        let (values, fields): (Vec<_>, Vec<_>) = paired.into_iter().unzip();
        let fixed = if written.entries().is_empty() { written.clone() } else { written.with(Kind::Map(fixed)) };
        if fixed.to_json().to_string().contains("\"{{") || fixed.to_json().to_string().contains("}}\"") {
            let problem = Diagnostic::error("bad-value", "a template can only be the whole value of a field here");
            self.problems
                .push(problem.at(&written.span).help("write `payload: { FIELD: \"{{...}}\" }`, with no operator"));
        }
        let spec: MatchSpec = document::read(&fixed, &mut self.problems)?;
        if spec.path.is_none() && spec.event.is_none() && spec.command.is_none() {
            self.problems.error_at(
                &written.span,
                "missing-key",
                "this match needs a `path`, an `event` or a `command`",
            );
        }
        if spec.when.as_ref().is_some_and(|when| crate::pattern!(r"(?:^|[^.\w])(?:steps|vars)\b").is_match(when)) {
            let problem =
                Diagnostic::error("bad-value", "this `when` sees only the other event, and nothing of the flow");
            self.problems
                .push(problem.at(&written.span).help("compare a field with a template: `FIELD: \"{{@vars.NAME}}\"`"));
        }
        let rule = self.listening_rule(&spec, written, Listening { name: name.clone(), is_cancel, fields });
        self.listeners.push(rule);
        Some(Listener { name, written: written.to_json(), values })
    }

    fn listening_rule(&mut self, spec: &MatchSpec, written: &Node, listening: Listening) -> Rule {
        let (selection, commands) = (std::mem::take(&mut self.selection), std::mem::take(&mut self.commands));
        let mut subscriptions = Default::default();
        let matcher = self.without_storing(|compiler| compiler.matcher(spec, &mut subscriptions));
        let (events, paths) = subscriptions.into_events_and_paths(&[]);
        if names::has_awaited(&events) {
            self.problems.error_at(
                &written.span,
                "wrong-event",
                "a flow cannot wait for an event that its source waits for",
            );
        }
        let for_each = written.get("forEach").and_then(|field| document::read::<Name>(field, &mut self.problems));
        // Where the rule takes a list item by item, `LIST[0]` means each item here too.
        let fields = written.get("payload").map_or(&[][..], Node::entries);
        let is_named = |list: &Name| {
            fields.iter().any(|field| field.key.starts_with(&format!("{}[0]", list.trim_start_matches(['$', '.']))))
        };
        let for_each = for_each.or_else(|| self.list.clone().filter(is_named));
        let for_each: Option<ForEach> = for_each.and_then(|field| self.for_each(&field, WithoutList::Miss));
        for (section, path) in &listening.fields {
            match *section {
                "payload" => self.selection.add(&path.0),
                _ => path.0.iter().for_each(|name| self.selection.add_name(name)),
            }
        }
        Rule {
            matcher,
            paths,
            for_each,
            selection: std::mem::replace(&mut self.selection, selection),
            commands: std::mem::replace(&mut self.commands, commands),
            listening: Some(listening),
            ..Rule::blank(self.id.clone(), written.span.clone(), events, self.timezone.clone())
        }
    }
}
