//! A channel as a rule file declares it: the keys that all have, around its service's own.

use std::borrow::Cow;
use std::sync::Arc;

use clap::ValueEnum;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::{ChannelType, Service};
use crate::diag::Diagnostic;
use crate::document::{Entry, Kind, Node, SecretSpec, Spanned, TextOrNumber, nested, refuse};
use crate::inline_schema;
use crate::lang::value::entries;

const COMMON_KEYS: [&str; 3] = ["type", "to", "apiRoot"];

/// An entry of `channels`.
pub struct ChannelSpec {
    pub common: CommonKeys,
    pub service: Arc<dyn Service>,
}

/// The keys that a channel of any type takes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonKeys {
    #[serde(rename = "type")]
    kind: ChannelType,
    /// The recipient when an action names none.
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<String>,
    /// Another address for the service's API.
    pub api_root: Option<Spanned<String>>,
}

/// What can be asked of a type of service before there is a channel of it.
pub struct Registration {
    read: fn(&Node) -> Option<Arc<dyn Service>>,
    schema: fn(&mut SchemaGenerator) -> Schema,
    pub starter_keys: fn(bool) -> super::StarterKeys,
}

impl Registration {
    pub fn of<S: Service + DeserializeOwned + JsonSchema + 'static>() -> Self {
        let read = |node: &Node| Some(Arc::new(nested::<S, de::value::Error>(node).ok()?) as _);
        Self { read, schema: S::json_schema, starter_keys: S::starter_keys }
    }
}

impl<'de> Deserialize<'de> for ChannelSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        // A slip in a common key is read with them, to get the right hint.
        let is_common = |key: &str| COMMON_KEYS.iter().any(|known| strsim::osa_distance(key, known) <= 1);
        let (common, own) = node.entries().iter().cloned().partition(|entry| is_common(&entry.key));
        let common: CommonKeys =
            nested(&if node.entries().is_empty() { node.clone() } else { node.with(Kind::Map(common)) })?;
        let registration = common.kind.registration();
        let schema = (registration.schema)(&mut SchemaGenerator::default()).to_value();
        let known = || COMMON_KEYS.into_iter().chain(entries(&schema["properties"]).map(|(key, _)| key.as_str()));
        if let Some(Entry { key, .. }) = node.entries().iter().find(|entry| known().all(|key| *entry.key != key)) {
            let problem = Diagnostic::error("unknown-key", format!("unknown key `{}`", **key)).at(&key.span);
            return Err(refuse(problem.suggest(key, known())));
        }
        let service = (registration.read)(&node.with(Kind::Map(own)));
        Ok(Self { common, service: service.ok_or_else(|| de::Error::custom(""))? })
    }
}

inline_schema!(ChannelSpec, |generator| {
    let common = CommonKeys::json_schema(generator).to_value();
    let of_type = |kind: &ChannelType| {
        let mut schema = (kind.registration().schema)(generator).to_value();
        for key in COMMON_KEYS {
            schema["properties"][key] = common["properties"][key].clone();
        }
        (schema["properties"]["type"], schema["required"]) =
            (json!({ "description": "The service.", "const": kind }), json!(["type"]));
        schema
    };
    json_schema!({ "oneOf": Vec::from_iter(ChannelType::value_variants().iter().map(of_type)) })
});

/// A channel's credential as it is written, with its key.
pub enum Credential<'a> {
    Token(&'static str, &'a SecretSpec),
    Url(&'static str, &'a SecretSpec),
    /// Its messages wait for one.
    Missing(&'static str),
}

impl<'a> Credential<'a> {
    pub fn bot_or_webhook(token: &'a Option<SecretSpec>, url: &'a Option<SecretSpec>) -> Result<Option<Self>, String> {
        match (token, url) {
            (Some(token), None) => Ok(Some(Self::Token("botToken", token))),
            (None, Some(url)) => Ok(Some(Self::Url("webhookUrl", url))),
            _ => Err("give either `botToken` or `webhookUrl`".into()),
        }
    }
}
