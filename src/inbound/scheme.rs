//! How each sender proves itself, as a table.

use std::time::Duration;

use super::signature::{Clock, Signature};
use super::{Head, Identity};
use crate::rule::spec::{Algorithm, Encoding, Scheme, TimestampSpec, VerifySpec};

const DEFAULT_TOLERANCE: Duration = Duration::from_secs(300);
const GOOGLE_KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";

/// The credentials that a scheme takes. With none, anyone may post; of a token and a signature, either will do.
#[derive(Default)]
pub struct Proof {
    pub token: Option<Token>,
    pub signature: Option<Signature>,
    pub identity: Option<Identity>,
    pub delivery_id: Option<Place>,
}

/// The place of a request's token.
pub enum Token {
    BearerOrBasic,
    Header(String),
    /// `?token=`
    Query,
}

/// The place of a time or an id in a request.
pub enum Place {
    /// The first of these that it has.
    Header(Vec<String>),
    /// The item of the signature's header that starts with this.
    BesideSignature(&'static str),
    /// A JSON pointer into the body.
    Field(&'static str),
    /// The sender gives no id that outlasts a retry, so the body stands for itself.
    BodyDigest,
}

pub fn first_header<'a>(head: &Head<'a>, names: &[String]) -> Option<&'a str> {
    names.iter().find_map(|name| head.header(name))
}

fn names(list: &[&str]) -> Vec<String> {
    list.iter().map(|name| (*name).to_owned()).collect()
}

fn header(list: &[&str]) -> Place {
    Place::Header(names(list))
}

/// HMAC-SHA256 of the body, in hex.
fn plain(headers: &[&str]) -> Signature {
    Signature {
        headers: names(headers),
        prefix: String::new(),
        separator: None,
        algorithm: Algorithm::Sha256,
        encoding: Encoding::Hex,
        signed: "{body}".into(),
        clock: None,
        id_headers: Vec::new(),
        has_encoded_key: false,
    }
}

fn timed(signed: &str, place: Place, base: Signature) -> Signature {
    Signature { signed: signed.into(), clock: Some(Clock { place, tolerance: DEFAULT_TOLERANCE }), ..base }
}

fn prefixed(prefix: &str, headers: &[&str]) -> Signature {
    Signature { prefix: prefix.into(), ..plain(headers) }
}

pub fn standard_webhooks() -> Signature {
    let base = Signature {
        separator: Some(' '),
        encoding: Encoding::Base64,
        id_headers: names(&["webhook-id", "svix-id"]),
        has_encoded_key: true,
        ..prefixed("v1,", &["webhook-signature", "svix-signature"])
    };
    timed("{id}.{timestamp}.{body}", header(&["webhook-timestamp", "svix-timestamp"]), base)
}

impl Proof {
    pub fn of(spec: &VerifySpec) -> Result<Self, String> {
        check_options(spec)?;
        let named = spec.header.as_deref().map(header_name).transpose()?;
        let signed = |signature, delivery_id| Self { signature: Some(signature), delivery_id, ..Self::default() };
        let hub = || prefixed("sha256=", &["x-hub-signature-256"]);
        let mut proof = match spec.scheme {
            Scheme::None => Self::default(),
            Scheme::Token => Self { token: Some(named.map_or(Token::BearerOrBasic, Token::Header)), ..Self::default() },
            Scheme::Hmac => {
                let name = named.ok_or("the scheme `hmac` needs the `header` that carries the signature")?;
                let (algorithm, encoding) = (spec.algorithm.unwrap_or_default(), spec.encoding.unwrap_or_default());
                let base =
                    Signature { algorithm, encoding, ..prefixed(spec.prefix.as_deref().unwrap_or_default(), &[&name]) };
                signed(with_timestamp(base, spec.timestamp.as_ref(), "{timestamp}.{body}")?, None)
            }
            Scheme::Grafana => {
                let base = plain(&[named.as_deref().unwrap_or("x-grafana-alerting-signature")]);
                signed(with_timestamp(base, spec.timestamp.as_ref(), "{timestamp}:{body}")?, None)
            }
            Scheme::Github => signed(hub(), Some(header(&["x-github-delivery"]))),
            Scheme::Whatsapp => signed(hub(), Some(Place::BodyDigest)),
            Scheme::Sentry => signed(plain(&["sentry-hook-signature"]), Some(Place::BodyDigest)),
            Scheme::Gitea | Scheme::Forgejo => signed(
                plain(&["x-gitea-signature", "x-forgejo-signature"]),
                Some(header(&["x-gitea-delivery", "x-forgejo-delivery"])),
            ),
            Scheme::Shopify => signed(
                Signature { encoding: Encoding::Base64, ..plain(&["x-shopify-hmac-sha256"]) },
                Some(header(&["x-shopify-webhook-id"])),
            ),
            Scheme::Linear => {
                let clock = Clock { place: Place::Field("/webhookTimestamp"), tolerance: Duration::from_secs(60) };
                signed(
                    Signature { clock: Some(clock), ..plain(&["linear-signature"]) },
                    Some(header(&["linear-delivery"])),
                )
            }
            Scheme::Stripe => {
                let base = Signature { separator: Some(','), ..prefixed("v1=", &["stripe-signature"]) };
                signed(timed("{timestamp}.{body}", Place::BesideSignature("t="), base), Some(Place::Field("/id")))
            }
            Scheme::Slack => {
                let (time, base) = (header(&["x-slack-request-timestamp"]), prefixed("v0=", &["x-slack-signature"]));
                signed(timed("v0:{timestamp}:{body}", time, base), Some(Place::Field("/event_id")))
            }
            Scheme::StandardWebhooks | Scheme::Svix => {
                signed(standard_webhooks(), Some(header(&["webhook-id", "svix-id"])))
            }
            Scheme::Gitlab => Self {
                token: Some(Token::Header("x-gitlab-token".into())),
                ..signed(standard_webhooks(), Some(header(&["webhook-id", "idempotency-key"])))
            },
            Scheme::Pubsub => {
                let identity = identity(spec)?;
                Self {
                    token: identity.is_none().then_some(Token::Query),
                    identity,
                    signature: None,
                    delivery_id: Some(Place::Field("/message/messageId")),
                }
            }
        };
        if let Some(name) = &spec.delivery_header {
            proof.delivery_id = Some(header(&[&header_name(name)?]));
        }
        if let Some(tolerance) = spec.tolerance {
            let clock = proof.signature.as_mut().and_then(|signature| signature.clock.as_mut());
            clock.ok_or("`tolerance` belongs to a scheme with a signed time")?.tolerance = tolerance.0;
        }
        Ok(proof)
    }
}

fn check_options(spec: &VerifySpec) -> Result<(), String> {
    use Scheme::{Grafana, Hmac, Pubsub, Token, Whatsapp};
    let options: [(bool, &[Scheme], &str); _] = [
        (
            spec.algorithm.is_some() || spec.encoding.is_some() || spec.prefix.is_some(),
            &[Hmac],
            "`algorithm`, `encoding` and `prefix` belong to the scheme `hmac`",
        ),
        (spec.timestamp.is_some(), &[Hmac, Grafana], "`timestamp` belongs to the schemes `hmac` and `grafana`"),
        (
            spec.header.is_some(),
            &[Token, Hmac, Grafana],
            "`header` belongs to the schemes `token`, `hmac` and `grafana`",
        ),
        (spec.verify_token.is_some(), &[Whatsapp], "`verifyToken` belongs to the scheme `whatsapp`"),
        (
            spec.service_account.is_some() || spec.audience.is_some() || spec.keys_url.is_some(),
            &[Pubsub],
            "`serviceAccount`, `audience` and `keysUrl` belong to the scheme `pubsub`",
        ),
    ];
    options
        .into_iter()
        .find(|(is_given, schemes, _)| *is_given && !schemes.contains(&spec.scheme))
        .map_or(Ok(()), |(.., why)| Err(why.into()))
}

fn identity(spec: &VerifySpec) -> Result<Option<Identity>, String> {
    match (&spec.service_account, &spec.audience, &spec.secret) {
        (None, None, _) if spec.keys_url.is_none() => Ok(None),
        (Some(account), Some(audience), None) => Ok(Some(Identity {
            account: account.clone(),
            audience: audience.clone(),
            keys_url: spec.keys_url.clone().unwrap_or(GOOGLE_KEYS.into()),
        })),
        _ => Err("the scheme `pubsub` takes either `secret`, or both `serviceAccount` and `audience`".into()),
    }
}

fn with_timestamp(base: Signature, spec: Option<&TimestampSpec>, usual_format: &str) -> Result<Signature, String> {
    let Some(spec) = spec else { return Ok(base) };
    let format = spec.format.as_deref().unwrap_or(usual_format);
    if !format.contains("{body}") || !format.contains("{timestamp}") {
        return Err("`timestamp.format` must hold both `{timestamp}` and `{body}`".into());
    }
    let tolerance = spec.tolerance.map_or(DEFAULT_TOLERANCE, |tolerance| tolerance.0);
    Ok(Signature {
        signed: format.into(),
        clock: Some(Clock { place: header(&[&header_name(&spec.header)?]), tolerance }),
        ..base
    })
}

fn header_name(name: &str) -> Result<String, String> {
    name.parse::<http::HeaderName>()
        .map(|name| name.to_string())
        .map_err(|_| format!("`{name}` cannot be the name of a header"))
}
