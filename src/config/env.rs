//! The process's variables, filled up from `.env` and the config's `env`, and the secrets that they hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Inputs, Paths};
use crate::diag::{Diagnostic, Problems, SourceFile, Span};
use crate::document::{Kind, Node};
use crate::event::action::SecretSource;
use crate::event::{Secret, Text};
use crate::pattern;

/// The environment variables of one load.
#[derive(Clone)]
pub struct Env {
    variables: BTreeMap<String, String>,
    /// The values that look like credentials.
    credentials: Vec<Secret>,
    paths: Paths,
}

impl Env {
    pub fn load(paths: &Paths, inputs: &mut Inputs, problems: &mut Problems) -> Self {
        let of_process =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut env = Self { variables: BTreeMap::new(), credentials: Vec::new(), paths: paths.clone() };
        env.fill(of_process);
        env.variables.insert("OPENCLAW_STATE_DIR".into(), paths.state.display().to_string());
        if let Some(Some(file)) = problems.keep(inputs.optional_source(&paths.state.join(".env"))) {
            let variables = dotenv(&file, problems);
            // What stands in `.env` is a secret unless it is plainly a path, an address or a number.
            let is_plain = |value: &&String| pattern!(r"^([/~.]|https?://[^/@?]*/?$|[-+]?[0-9]+$)").is_match(value);
            env.credentials
                .extend(variables.values().filter(|value| !is_plain(value)).filter_map(|value| Secret::new(value)));
            env.fill(variables);
        }
        env
    }

    /// Adds the variables that are still missing.
    pub fn fill(&mut self, more: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in more {
            if pattern!(r"(TOKEN|SECRET|PASSWORD|_KEY)$").is_match(&name) {
                self.credentials.extend(Secret::new(&value));
            }
            self.variables.entry(name).or_insert(value);
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    pub fn credentials(&self) -> &[Secret] {
        &self.credentials
    }

    /// For a program that the operator set up but a model starts: all but the keys that steer this gateway.
    pub fn without_own_credentials(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter().filter(|(name, _)| !pattern!(r"^OPENCLAW_.*(TOKEN|PASSWORD)$").is_match(name))
    }

    pub fn has_config(&self) -> bool {
        self.paths.config.exists()
    }

    pub fn all(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// An unset variable stays as written.
    pub fn fill_in(&self, text: &Text) -> Text {
        text.filled(|name| self.get(name))
    }

    pub fn expand(&self, text: &str) -> String {
        self.fill_in(&Text::with_references(text)).to_string()
    }

    /// Fails when a variable is unset, for text in which the bare reference would be wrong.
    pub fn require(&self, text: &Text) -> Result<String, String> {
        let filled = self.fill_in(text);
        let unset = filled.references().next();
        unset.map_or_else(|| Ok(filled.to_string()), |name| Err(format!("{name} is not set")))
    }

    /// The secrets that can be read, or why there is none.
    pub fn secrets(&self, sources: &[SecretSource], inputs: &mut Inputs) -> Result<Vec<Secret>, String> {
        let read = |source: &SecretSource| match source {
            SecretSource::Text(text) => Secret::new(&self.require(text)?)
                .ok_or_else(|| format!("{} is empty", text.references().next().unwrap_or("it"))),
            SecretSource::File(path) => {
                let path = self.paths.resolve(&self.require(path)?, &self.paths.state);
                let text = inputs.text(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                Secret::new(&text).ok_or_else(|| format!("{} is empty", path.display()))
            }
        };
        let outcomes: Vec<Result<Secret, String>> = sources.iter().map(read).collect();
        let secrets: Vec<Secret> = outcomes.iter().flatten().cloned().collect();
        if secrets.is_empty() {
            Err(outcomes.into_iter().find_map(Result::err).unwrap_or("the list is empty".into()))
        } else {
            Ok(secrets)
        }
    }

    /// A credential in `openclaw.json`: a text, or OpenClaw's `{ source: "env", id: NAME }`.
    pub fn config_secret(&self, node: &Node) -> Result<Secret, String> {
        let field = |name| node.get(name).and_then(Node::as_text);
        let text = match (node.kind(), field("source"), field("id")) {
            (Kind::Map(_), Some("env"), Some(name)) => format!("${{{name}}}"),
            (Kind::Map(_), ..) => return Err("of secret references, only `source: \"env\"` is supported".into()),
            _ => node.as_text().unwrap_or_default().to_owned(),
        };
        Secret::new(&self.require(&Text::with_references(&text))?).ok_or_else(|| "it is empty".into())
    }
}

/// Reads values as Node's dotenv does. The Rust crates expand `$`, which would corrupt a secret that holds one.
fn dotenv(file: &Arc<SourceFile>, problems: &mut Problems) -> BTreeMap<String, String> {
    let line = pattern!(
        r#"(?mR)^[ \t]*(?:(?:export[ \t]+)?([[:word:].-]+)[ \t]*(?:=|: )[ \t]*(?:"((?:\\"|[^"])*)"|'([^']*)'|`([^`]*)`|(.*?))[ \t]*(?:[ \t]#.*)?|#.*|(\S.*))$"#
    );
    let mut variables = BTreeMap::new();
    for found in line.captures_iter(&file.text) {
        if let Some(stray) = found.get(6) {
            // No source line: it may be a secret that lost its name.
            let place = Span::new(file, stray.range()).place();
            problems
                .push(Diagnostic::warning("dotenv", format!("{place} is not of the form NAME=value, and is skipped")));
        }
        let Some(name) = found.get(1) else { continue };
        let value = match found.get(2) {
            Some(quoted) => quoted.as_str().replace("\\n", "\n"),
            None => (3..=5).find_map(|group| found.get(group)).map_or("", |value| value.as_str()).to_owned(),
        };
        let is_only_a_comment = found.get(5).is_some() && value.starts_with("# ");
        variables.insert(name.as_str().to_owned(), if is_only_a_comment { String::new() } else { value });
    }
    variables
}
