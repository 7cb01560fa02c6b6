use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use strum::VariantNames;

use super::SecretSpec;
use crate::diag::{Diagnostic, Span};
use crate::document::{ByteSize, List, Node, Period, refuse};

/// The settings of one webhook path.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointSpec {
    /// How a sender proves itself. Without it the path takes `hooks.token`.
    pub verify: Option<VerifySpec>,
    /// Default 5 MiB.
    pub max_body_bytes: Option<ByteSize>,
    /// Default POST. HEAD is always answered, and makes no event.
    pub methods: Option<List<Method>>,
    /// Its bodies are mail as gog posts it, and each of their `messages` gains a `fromAddress`. Always so on `gmail`.
    #[serde(default)]
    pub mail: bool,
}

/// An HTTP method, written in any case.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
#[schemars(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
    Head,
    Options,
}

impl Method {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str, span: &Span) -> Result<Self, Diagnostic> {
        name.trim().parse().map_err(|_| {
            let problem = Diagnostic::error("unknown-name", format!("`{}` is not an HTTP method", name.to_uppercase()));
            problem.at(span).suggest(&name.to_uppercase(), Self::VARIANTS.iter().copied())
        })
    }
}

impl<'de> Deserialize<'de> for Method {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        Self::named(node.as_text().unwrap_or_default(), &node.span).map_err(refuse)
    }
}

/// How a sender proves itself.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VerifySpec {
    /// How the sender proves itself.
    pub scheme: Scheme,
    /// What the sender shares with you. A list takes any of them.
    pub secret: Option<SecretSpec>,
    /// `token`: while `secret` is an option that is left out, the path takes `hooks.token`.
    #[serde(default)]
    pub borrow_hook_token: bool,
    /// `token`, `hmac` and `grafana`: the header that carries the credential.
    pub header: Option<String>,
    /// `token`: the URL's parameter that carries it.
    pub query: Option<String>,
    /// `hmac`: what is signed, of `{body}`, `{timestamp}`, `{id}`, `{url}` and `{method}`. Default `{body}`.
    pub format: Option<String>,
    /// `hmac`: how the secret spells the key. Default: it is the key.
    pub secret_encoding: Option<Encoding>,
    /// `twilio` and `hmac`: the public address that the sender calls, and signs.
    pub url: Option<String>,
    /// A GET with this parameter needs no proof, gets the parameter's value back, and makes no event.
    pub challenge: Option<String>,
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

/// A kind of proof.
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
    Twilio,
    /// Google Pub/Sub push.
    Pubsub,
    /// Anyone who can reach the port may post.
    None,
}

/// A signature's hash.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha384,
    Sha512,
}

/// How a signature is spelt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}

/// A signed time.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimestampSpec {
    /// The header with the time, in Unix seconds or milliseconds, or ISO 8601.
    pub header: Option<String>,
    /// `hmac`: the time's name inside the signature's header, such as `t` in `t=1700000000,v1=...`.
    pub field: Option<String>,
    /// How far from our clock it may be. Default 5m.
    pub tolerance: Option<Period>,
    /// What is signed. Default `{timestamp}.{body}`.
    pub format: Option<String>,
}
