//! An endpoint's own proof of who is posting.

use std::time::Duration;

use base64::Engine;
use jiff::Timestamp;
use subtle::ConstantTimeEq;

use super::{Head, Refusal, signature};
use crate::event::Secret;
use crate::rule::spec::{Algorithm, Encoding, Scheme, TimestampSpec, VerifySpec};

const DEFAULT_TOLERANCE: Duration = Duration::from_secs(300);

pub struct Endpoint {
    pub verifier: Option<Verifier>,
    pub max_body_bytes: Option<u64>,
    /// Its `secret` option was left out, so `hooks.token` stands in: as a token, or as the signing key.
    pub borrows_hook_token: bool,
}

pub struct Verifier {
    pub scheme: String,
    proof: Proof,
    /// Any of them is accepted; or why there is none.
    secrets: Result<Vec<Secret>, String>,
    delivery_header: Option<String>,
}

enum Proof {
    Nothing,
    /// In this header, or else as Bearer or Basic.
    Token(Option<String>),
    Signature(Signature),
}

struct Signature {
    header: String,
    prefix: String,
    algorithm: Algorithm,
    encoding: Encoding,
    clock: Option<Clock>,
}

struct Clock {
    header: String,
    tolerance: Duration,
    /// What is signed in front of the body and behind it, with `{timestamp}` in one of them.
    around_body: (String, String),
}

impl Verifier {
    pub fn new(spec: &VerifySpec, secrets: Result<Vec<Secret>, String>) -> Result<Self, String> {
        let has_hmac_options =
            spec.algorithm.is_some() || spec.encoding.is_some() || spec.prefix.is_some() || spec.timestamp.is_some();
        if spec.scheme != Scheme::Hmac && has_hmac_options {
            return Err("`algorithm`, `encoding`, `prefix` and `timestamp` belong to the scheme `hmac`".into());
        }
        let header = spec.header.as_deref().map(header_name).transpose()?;
        let mut delivery_header = spec.delivery_header.as_deref().map(header_name).transpose()?;
        let signature = |header, prefix: &str, clock| {
            let (algorithm, encoding) = (spec.algorithm.unwrap_or_default(), spec.encoding.unwrap_or_default());
            Proof::Signature(Signature { header, prefix: prefix.into(), algorithm, encoding, clock })
        };
        let proof = match (spec.scheme, header) {
            (Scheme::Token, header) => Proof::Token(header),
            (Scheme::Hmac, None) => {
                return Err("the scheme `hmac` needs the `header` that carries the signature".into());
            }
            (Scheme::Hmac, Some(header)) => signature(
                header,
                spec.prefix.as_deref().unwrap_or_default(),
                spec.timestamp.as_ref().map(Clock::new).transpose()?,
            ),
            (_, Some(_)) => return Err("`header` belongs to the schemes `token` and `hmac`".into()),
            (Scheme::None, None) => Proof::Nothing,
            (Scheme::Github, None) => {
                delivery_header.get_or_insert("x-github-delivery".into());
                signature("x-hub-signature-256".into(), "sha256=", None)
            }
        };
        let secrets = if matches!(proof, Proof::Nothing) { Ok(Vec::new()) } else { secrets };
        Ok(Self { scheme: format!("{:?}", spec.scheme).to_lowercase(), proof, secrets, delivery_header })
    }

    /// Why it lets nobody in, if so.
    pub fn outage(&self) -> Option<&str> {
        self.secrets.as_ref().err().map(String::as_str)
    }

    pub fn credential_header(&self) -> Option<&str> {
        match &self.proof {
            Proof::Token(Some(header)) | Proof::Signature(Signature { header, .. }) => Some(header),
            _ => None,
        }
    }

    pub fn delivery_header(&self) -> Option<&str> {
        self.delivery_header.as_deref()
    }

    /// Whether a sender is still unproven while its body is read.
    pub fn is_open_until_body(&self) -> bool {
        !matches!(self.proof, Proof::Token(_))
    }

    /// All that can be checked without the body, so that a stranger's body is seldom read.
    pub fn check_head(&self, head: &Head, now: Timestamp) -> Result<(), Refusal> {
        let secrets =
            self.secrets.as_ref().map_err(|why| Refusal::new(503, format!("the endpoint has no secret: {why}")))?;
        match &self.proof {
            Proof::Nothing => Ok(()),
            Proof::Token(header) => {
                let offered = offered_tokens(head, header.as_deref());
                if offered.is_empty() {
                    return Err(Refusal::unauthorized(format!(
                        "no token in the header `{}`",
                        header.as_deref().unwrap_or("authorization")
                    )));
                }
                let is_known = secrets.iter().any(|secret| offered.iter().any(|token| secret.matches(token)));
                if is_known { Ok(()) } else { Err(Refusal::unauthorized("the token is not this endpoint's secret")) }
            }
            Proof::Signature(signature) => {
                signature.offered(head)?;
                signature.clock.iter().try_for_each(|clock| clock.check(head, now))
            }
        }
    }

    pub fn check_body(&self, head: &Head, body: &[u8]) -> Result<(), Refusal> {
        let Proof::Signature(signature) = &self.proof else { return Ok(()) };
        let offered = signature.offered(head)?;
        let (before, after) = signature.clock.as_ref().map(|clock| clock.around_body(head)).unwrap_or_default();
        let signed_with = |secret: &Secret| {
            let digest = signature::digest(
                signature.algorithm,
                secret.expose().as_bytes(),
                &[before.as_bytes(), body, after.as_bytes()],
            );
            bool::from(digest.ct_eq(&offered))
        };
        if self.secrets.iter().flatten().any(signed_with) {
            return Ok(());
        }
        Err(Refusal::unauthorized(
            "the signature does not match: the sender has another secret, or the body was changed on the way",
        ))
    }
}

fn header_name(name: &str) -> Result<String, String> {
    name.parse::<http::HeaderName>()
        .map(|name| name.to_string())
        .map_err(|_| format!("`{name}` cannot be the name of a header"))
}

fn offered_tokens(head: &Head, header: Option<&str>) -> Vec<Vec<u8>> {
    if let Some(name) = header {
        let bearer = head.authorization("bearer").filter(|_| name == "authorization");
        return head.header(name).into_iter().chain(bearer).map(Vec::from).collect();
    }
    // The secret may be the password, or `user:password` whole.
    let basic =
        head.authorization("basic").and_then(|encoded| base64::engine::general_purpose::STANDARD.decode(encoded).ok());
    let password = basic.as_ref().and_then(|pair| pair.splitn(2, |byte| *byte == b':').nth(1)).map(Vec::from);
    head.hook_token().map(Vec::from).into_iter().chain(password).chain(basic).collect()
}

impl Signature {
    fn offered(&self, head: &Head) -> Result<Vec<u8>, Refusal> {
        let name = &self.header;
        let value =
            head.header(name).ok_or_else(|| Refusal::unauthorized(format!("the header `{name}` is missing")))?;
        let digest = value.strip_prefix(&self.prefix).and_then(|digest| signature::decode(self.encoding, digest));
        digest.ok_or_else(|| {
            let encoding = if self.encoding == Encoding::Hex { "hex" } else { "base64" };
            Refusal::unauthorized(format!("the header `{name}` is not of the form `{}<{encoding}>`", self.prefix))
        })
    }
}

impl Clock {
    fn new(spec: &TimestampSpec) -> Result<Self, String> {
        let format = spec.format.as_deref().unwrap_or("{timestamp}.{body}");
        let around = format.split_once("{body}").filter(|_| format.contains("{timestamp}"));
        let (before, after) = around.ok_or("`timestamp.format` must hold both `{timestamp}` and `{body}`")?;
        let tolerance = spec.tolerance.map_or(DEFAULT_TOLERANCE, |tolerance| tolerance.0);
        Ok(Self { header: header_name(&spec.header)?, tolerance, around_body: (before.into(), after.into()) })
    }

    fn check(&self, head: &Head, now: Timestamp) -> Result<(), Refusal> {
        let name = &self.header;
        let written =
            head.header(name).ok_or_else(|| Refusal::unauthorized(format!("the header `{name}` is missing")))?;
        let time = crate::lang::functions::read_time(&written.into(), &jiff::tz::TimeZone::UTC)
            .ok_or_else(|| Refusal::unauthorized(format!("the header `{name}` is not a time")))?;
        let skew = now.duration_since(time).unsigned_abs();
        if skew > self.tolerance {
            let (skew, allowed) = (skew.as_secs(), self.tolerance.as_secs());
            return Err(Refusal::unauthorized(format!(
                "the timestamp is {skew} s from our clock, and {allowed} s are allowed"
            )));
        }
        Ok(())
    }

    fn around_body(&self, head: &Head) -> (String, String) {
        let fill = |part: &str| part.replace("{timestamp}", head.header(&self.header).unwrap_or_default());
        (fill(&self.around_body.0), fill(&self.around_body.1))
    }
}
