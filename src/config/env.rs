//! The process's variables, filled up from `.env` and the config's `env`, and the secrets that they hold.

use std::collections::BTreeMap;

use super::{Inputs, Paths};
use crate::diag::Problems;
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
    /// The names in `.env` whose values do not.
    plain_settings: Vec<String>,
    paths: Paths,
}

impl Env {
    pub fn load(paths: &Paths, inputs: &mut Inputs, problems: &mut Problems) -> Self {
        let of_process =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut env = Self {
            variables: BTreeMap::new(),
            credentials: Vec::new(),
            plain_settings: Vec::new(),
            paths: paths.clone(),
        };
        env.fill(of_process);
        env.variables.insert("OPENCLAW_STATE_DIR".into(), paths.state.display().to_string());
        if let Some(Some(file)) = problems.keep(inputs.optional_source(&paths.state.join(".env"))) {
            let variables = super::dotenv::parse(&file, problems);
            for (name, value) in variables.iter().filter(|(_, value)| !is_place_or_number(value)) {
                if is_credential_name(name) || looks_like_credential(value) && !is_identifier(name, value) {
                    env.credentials.extend(Secret::new(value));
                } else if !value.is_empty() {
                    env.plain_settings.push(name.clone());
                }
            }
            env.fill(variables);
        }
        env
    }

    /// Adds the variables that are still missing.
    pub fn fill(&mut self, more: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in more {
            if is_credential_name(&name) {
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

    pub fn plain_settings(&self) -> &[String] {
        &self.plain_settings
    }

    /// Whether the variable holds a word, a number, an id or a place, which any text may hold by chance.
    pub fn is_commonplace(&self, name: &str) -> bool {
        let is_common = |value: &String| {
            is_place_or_number(value) || is_identifier(name, value) || pattern!(r"^[\p{L} ]{0,19}$").is_match(value)
        };
        !is_credential_name(name) && self.variables.get(name).is_some_and(is_common)
    }

    /// Whether the variable holds one of these secrets, or the secret part of one.
    pub fn holds_any(&self, name: &str, secrets: &[Secret]) -> bool {
        let value = self.variables.get(name).map_or("", |value| value.trim());
        let is_credential = self.credentials.iter().any(|credential| credential.expose() == value);
        // A local model's stand-in key may be any short word.
        secrets.iter().map(Secret::expose).any(|secret| {
            secret == value && (is_credential || value.len() >= 8)
                || secret.len() >= 16 && value.contains(secret)
                || is_credential && value.len() >= 8 && secret.contains(value)
        })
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

    /// The first of [`Self::secrets`], for a credential that we send.
    pub fn first_secret(&self, sources: &[SecretSource], inputs: &mut Inputs) -> Result<Secret, String> {
        self.secrets(sources, inputs).map(|mut secrets| secrets.remove(0))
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

fn is_credential_name(name: &str) -> bool {
    pattern!(r"(?-u)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|(^|_)(KEY|PASS|PAT|AUTH|DSN|COOKIE|SALT)|_PWD)S?(_(OLD|NEW|BASE|\d+))?$")
        .is_match(&name.to_ascii_uppercase())
        && !is_lookup_key(name)
}

/// A key that names or orders something, and unlocks nothing.
fn is_lookup_key(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.contains("_KEY")
        && pattern!(r"(^|_)(SORT|ORDER|GROUP|PARTITION|RANGE|FOREIGN|INDEX|LOOKUP|CACHE|DEDUPE?|IDEMPOTENCY|OBJECT|FIELD|PROJECT|ISSUE|SPACE|BOARD|PUBLIC)_KEYS?$")
            .is_match(&name)
}

/// An id or a lookup key. The id of a session or a webhook is all that it takes to use one.
fn is_identifier(name: &str, value: &str) -> bool {
    let is_id = pattern!(r"(?i-u)(^|_)(ID|UUID|GUID|SHA|COMMIT)S?$").is_match(name)
        && !pattern!(r"(?i-u)SESSION|HOOK|SECRET|TOKEN|AUTH|PASS").is_match(name);
    is_id && pattern!(r"^[\w.,-]+$").is_match(value)
        || is_lookup_key(name) && pattern!(r"^[\w.,:/-]+$").is_match(value) && !looks_like_credential(value)
}

fn is_place_or_number(value: &str) -> bool {
    pattern!(r"^([/~.]|https?://[^/@?]*/?$|[-+]?[0-9]+$)").is_match(value)
}

/// A private key, a URL with a password or a token, or a text with a long run that looks generated.
fn looks_like_credential(value: &str) -> bool {
    let is_generated = |run: &str| {
        let capitals = run.chars().filter(char::is_ascii_uppercase).count();
        let is_mixed = capitals >= 5 && run.len() - capitals >= 5;
        is_mixed || run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    pattern!(r"(?i)PRIVATE KEY|://[^/\s]*:[^/\s]+@|(token|secret|key|password|sig)=|^(bearer|basic) \S+$|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-")
        .is_match(value)
        || pattern!(r"[A-Za-z0-9]{16,}").find_iter(value).any(|run| is_generated(run.as_str()))
}
