use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::Name;
use crate::document::{ByteSize, Kind, Node, Period, Spanned, nested};
use crate::event::Text;
use crate::event::action::SecretSource;
use crate::inline_schema;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointSpec {
    /// How a sender proves itself. Without it the path takes `hooks.token`.
    pub verify: Option<VerifySpec>,
    /// Default 5 MiB.
    pub max_body_bytes: Option<ByteSize>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VerifySpec {
    pub scheme: Scheme,
    pub secret: Option<SecretSpec>,
    /// `token`, `hmac` and `grafana`: the header that carries the credential.
    pub header: Option<String>,
    /// `hmac`: default sha256.
    pub algorithm: Option<Algorithm>,
    /// `hmac`: default hex.
    pub encoding: Option<Encoding>,
    /// `hmac`: text in front of the digest, such as `sha256=`.
    pub prefix: Option<String>,
    /// `hmac` and `grafana`: a signed time, which keeps old requests from being replayed.
    pub timestamp: Option<TimestampSpec>,
    /// The header with the sender's delivery id, on which repeats are dropped.
    pub delivery_header: Option<String>,
    /// For a scheme with a signed time: how far from our clock that may be.
    pub tolerance: Option<Period>,
    /// `whatsapp`: what Meta sends when it first checks the URL.
    pub verify_token: Option<SecretSpec>,
    /// `pubsub`, in place of `secret`: the account whose Google-signed token is let in.
    pub service_account: Option<String>,
    /// `pubsub`: that token's audience, which is the push URL unless the subscription says otherwise.
    pub audience: Option<String>,
    /// `pubsub`: another address for Google's signing keys.
    pub keys_url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// A shared secret, as Bearer, Basic or a named header.
    Token,
    /// A signature over the body.
    Hmac,
    Github,
    Gitlab,
    Gitea,
    Forgejo,
    Stripe,
    Slack,
    StandardWebhooks,
    Svix,
    Shopify,
    Linear,
    Sentry,
    Grafana,
    Whatsapp,
    /// Google Pub/Sub push.
    Pubsub,
    /// Anyone who can reach the port may post.
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimestampSpec {
    /// The header with the time, in Unix seconds or milliseconds, or ISO 8601.
    pub header: String,
    /// How far from our clock it may be. Default 5m.
    pub tolerance: Option<Period>,
    /// What is signed. Default `{timestamp}.{body}`.
    pub format: Option<String>,
}

/// A text, `{ file: PATH }`, or a list of them while a secret is being replaced.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretSpec(pub Vec<SecretSource>);

impl<'de> Deserialize<'de> for SecretSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct InFile {
            file: Name,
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

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChannelSpec {
    #[serde(rename = "type")]
    pub service: Service,
    /// The recipient when an action names none.
    #[schemars(with = "Option<super::TextOrNumber>")]
    pub to: Option<String>,
    /// `telegram`, `slack` and `discord`.
    pub bot_token: Option<SecretSpec>,
    /// `slack` and `discord`, in place of `botToken`.
    pub webhook_url: Option<SecretSpec>,
    /// `whatsapp`; and `ntfy`, where it may also be `user:password`.
    pub access_token: Option<SecretSpec>,
    /// `whatsapp`: the id of the number that sends.
    #[schemars(with = "Option<super::TextOrNumber>")]
    pub phone_number_id: Option<String>,
    /// `ntfy`
    pub title: Option<String>,
    /// `ntfy`: from 1 to 5.
    pub priority: Option<u8>,
    /// Another address for the service's API.
    pub api_root: Option<Spanned<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, serde::Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Console,
    Telegram,
    Slack,
    Discord,
    Whatsapp,
    Ntfy,
}
