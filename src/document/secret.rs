//! A secret as it is written in a file.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::{Kind, Node, Spanned, nested};
use crate::event::Text;
use crate::event::action::SecretSource;
use crate::inline_schema;

/// A text, `{ file: PATH }`, or a list of them while a secret is being replaced.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretSpec(pub Vec<SecretSource>);

impl<'de> Deserialize<'de> for SecretSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct InFile {
            file: Spanned<String>,
        }
        let node = Node::deserialize(deserializer)?;
        let source = |node: &Node| match node.kind() {
            Kind::Null => Ok(SecretSource::Text(Text::default())),
            Kind::Map(_) => nested(node).map(|InFile { file }| {
                let is_rooted = file.starts_with(['$', '~']);
                let path = if is_rooted { file.value.clone() } else { file.span.locate(&file).display().to_string() };
                SecretSource::File(Text::with_references(&path))
            }),
            _ => nested::<String, _>(node).map(|text| SecretSource::Text(Text::with_references(&text))),
        };
        let items = if matches!(node.kind(), Kind::List(_)) { node.items() } else { std::slice::from_ref(&node) };
        items.iter().map(source).collect::<Result<_, _>>().map(Self)
    }
}

inline_schema!(SecretSpec, |_| {
    let one = json_schema!({ "anyOf": [
        { "type": "string" },
        { "type": "object", "properties": { "file": { "type": "string" } }, "required": ["file"], "additionalProperties": false },
    ] });
    json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
});
