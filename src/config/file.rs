//! `openclaw.json` as one tree, with `$include` resolved and `${NAME}` filled in.

use std::path::{Path, PathBuf};

use super::{Env, Inputs, Paths};
use crate::diag::{Diagnostic, Problems, Severity, SourceFile, Span};
use crate::document::{self, Entry, Kind, Node};

const MAX_INCLUDE_DEPTH: usize = 10;
/// Credentials are resolved apart, where unset means unset; mappings keep references, as rules do.
const LEFT_AS_WRITTEN: [&str; 5] = ["token", "apiKey", "botToken", "pushToken", "mappings"];

/// A missing file is an empty config.
pub fn read(paths: &Paths, inputs: &mut Inputs, problems: &mut Problems) -> Node {
    let file = problems.keep(inputs.optional_source(&paths.config)).flatten();
    let file = file.unwrap_or_else(|| SourceFile::on_disk(&paths.config, String::new()));
    let empty = Node::new(Span::new(&file, 0..0), Kind::Null);
    let root = real(paths.config_folder());
    let mut includes = Includes { root: &root, chain: vec![real(&paths.config)], inputs, problems };
    includes.parse(&file).unwrap_or(empty)
}

pub fn expand(node: &Node, env: &Env) -> Node {
    let entry = |Entry { key, value }: &Entry| Entry {
        key: key.clone(),
        value: match key.as_str() {
            // A hook's or a plugin's own settings hold no credential of ours.
            "internal" | "plugins" => value.map_texts(&|text| env.expand(text)),
            key if LEFT_AS_WRITTEN.contains(&key) => value.clone(),
            _ => expand(value, env),
        },
    };
    match node.kind() {
        Kind::Text(text) if text.contains("${") => node.with(Kind::Text(env.expand(text))),
        Kind::List(items) => node.with(Kind::List(items.iter().map(|item| expand(item, env)).collect())),
        Kind::Map(entries) => node.with(Kind::Map(entries.iter().map(entry).collect())),
        _ => node.clone(),
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

struct Includes<'a> {
    root: &'a Path,
    /// The files that are being included, outermost first.
    chain: Vec<PathBuf>,
    inputs: &'a mut Inputs,
    problems: &'a mut Problems,
}

impl Includes<'_> {
    fn parse(&mut self, file: &std::sync::Arc<SourceFile>) -> Option<Node> {
        let mut found = Problems::default();
        let node = document::parse_json5(file, &mut found);
        // OpenClaw lets the last of a repeated key win.
        let soften = |problem: &Diagnostic| Diagnostic {
            severity: if problem.code == "repeated-key" { Severity::Warning } else { problem.severity },
            ..problem.clone()
        };
        self.problems.extend(found.all().iter().map(soften));
        node.map(|node| self.resolve(&node))
    }

    fn resolve(&mut self, node: &Node) -> Node {
        match node.kind() {
            Kind::List(items) => node.with(Kind::List(items.iter().map(|item| self.resolve(item)).collect())),
            Kind::Map(_) => {
                let siblings = node.without(&["$include"]);
                let entry = |Entry { key, value }: &Entry| Entry { key: key.clone(), value: self.resolve(value) };
                let own = node.with(Kind::Map(siblings.entries().iter().map(entry).collect()));
                let Some(named) = node.get("$include") else { return own };
                let included = named.one_or_many().iter().filter_map(|name| self.include(name));
                included
                    .chain((!own.entries().is_empty()).then(|| own.clone()))
                    .reduce(|base, over| merge(&base, &over))
                    .unwrap_or(own)
            }
            _ => node.clone(),
        }
    }

    fn include(&mut self, name: &Node) -> Option<Node> {
        let written = self.problems.keep(name.as_text().ok_or_else(|| name.expected("a path")))?;
        let path = name.span.locate(written);
        let refusal =
            |why: &str| Diagnostic::error("include", format!("cannot include {written}: {why}")).at(&name.span);
        let target = real(&path);
        let file = if !target.starts_with(self.root) && path.exists() {
            Err(refusal("it is outside the config's folder"))
        } else if self.chain.contains(&target) {
            Err(refusal("the includes form a cycle"))
        } else if self.chain.len() > MAX_INCLUDE_DEPTH {
            Err(refusal("includes are nested more than ten deep"))
        } else {
            self.inputs.source(&path).map_err(|problem| problem.at(&name.span))
        };
        let file = self.problems.keep(file)?;
        self.chain.push(target);
        let node = self.parse(&file);
        self.chain.pop();
        node
    }
}

/// Maps merge key by key, lists join, and anything else is replaced.
fn merge(base: &Node, over: &Node) -> Node {
    match (base.kind(), over.kind()) {
        (Kind::List(first), Kind::List(second)) => over.with(Kind::List([first.as_slice(), second].concat())),
        (Kind::Map(first), Kind::Map(second)) => {
            let kept = first.iter().filter(|entry| over.get(&entry.key).is_none()).cloned();
            let merged = second.iter().map(|Entry { key, value }| Entry {
                key: key.clone(),
                value: base.get(key).map_or_else(|| value.clone(), |below| merge(below, value)),
            });
            over.with(Kind::Map(kept.chain(merged).collect()))
        }
        _ => over.clone(),
    }
}

/// The config with its credentials filled in too, as OpenClaw hands it to handlers.
pub fn for_scripts(config: &Node, env: &Env) -> serde_json::Value {
    fn fill(node: &Node, env: &Env) -> serde_json::Value {
        let field = |Entry { key, value }: &Entry| match value.kind() {
            Kind::Text(text) if LEFT_AS_WRITTEN.contains(&key.as_str()) => (key.value.clone(), env.expand(text).into()),
            _ => (key.value.clone(), fill(value, env)),
        };
        if matches!(node.kind(), Kind::Map(_)) { node.entries().iter().map(field).collect() } else { node.to_json() }
    }
    Some(fill(config, env)).filter(serde_json::Value::is_object).unwrap_or_else(|| serde_json::json!({}))
}
