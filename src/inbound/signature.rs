//! The one HMAC routine, for checking what comes in and signing what goes out.

use std::borrow::Cow;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::body::{ContentType, Kind};
use super::scheme::{self, Place, first_header};
use super::signed_text::{SignedText, TWILIO_BODY_DIGEST, Values};
use super::{Head, Refusal};
use crate::event::Secret;
use crate::rule::spec::{Algorithm, Encoding};

/// One sender's way to sign.
pub struct Signature {
    /// Any one of them carries it.
    pub headers: Vec<String>,
    pub prefix: String,
    /// Between the items of a header that may hold several. Those without `prefix` are skipped.
    pub separators: Vec<char>,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub signed: SignedText,
    /// The address that the sender calls, if it signs that.
    pub url: String,
    pub clock: Option<Clock>,
    pub id_headers: Vec<String>,
    pub key: Key,
}

/// How a secret spells its key.
pub enum Key {
    Plain,
    Encoded(Encoding),
    /// In base64, usually after `whsec_`.
    StandardWebhooks,
}

/// The place of a signed time, and how far off it may be.
pub struct Clock {
    pub place: Place,
    pub tolerance: Duration,
}

pub fn digest(algorithm: Algorithm, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    fn with<M: Mac + KeyInit>(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        // HMAC takes a key of any length; an empty digest would match nothing.
        let Ok(mac) = M::new_from_slice(key) else { return Vec::new() };
        parts.iter().fold(mac, M::chain_update).finalize().into_bytes().to_vec()
    }
    match algorithm {
        Algorithm::Sha1 => with::<Hmac<sha1::Sha1>>(key, parts),
        Algorithm::Sha256 => with::<Hmac<sha2::Sha256>>(key, parts),
        Algorithm::Sha384 => with::<Hmac<sha2::Sha384>>(key, parts),
        Algorithm::Sha512 => with::<Hmac<sha2::Sha512>>(key, parts),
    }
}

pub fn decode(encoding: Encoding, text: &str) -> Option<Vec<u8>> {
    let bytes = match encoding {
        Encoding::Hex => hex::decode(text).ok(),
        Encoding::Base64 => STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok(),
    };
    bytes.filter(|bytes| !bytes.is_empty())
}

/// One item of a Standard Webhooks `webhook-signature` header.
pub fn standard_webhooks(secret: &Secret, id: &str, seconds: i64, body: &[u8]) -> Result<String, String> {
    scheme::standard_webhooks().item(secret, &Values { id, timestamp: &seconds.to_string(), body, ..Values::default() })
}

impl Signature {
    pub fn key(&self, secret: &Secret) -> Result<Vec<u8>, String> {
        let secret = secret.expose();
        match self.key {
            Key::Plain => Ok(secret.into()),
            Key::Encoded(encoding) => decode(encoding, secret).ok_or("it is not in its `secretEncoding`".into()),
            Key::StandardWebhooks => decode(Encoding::Base64, secret.strip_prefix("whsec_").unwrap_or(secret))
                .ok_or("a Standard Webhooks secret is base64, usually after `whsec_`".into()),
        }
    }

    fn digest(&self, secret: &Secret, pieces: &[Cow<[u8]>]) -> Result<Vec<u8>, String> {
        Ok(digest(self.algorithm, &self.key(secret)?, &Vec::from_iter(pieces.iter().map(|piece| &**piece))))
    }

    /// A signature as it stands in the header.
    pub(super) fn item(&self, secret: &Secret, values: &Values) -> Result<String, String> {
        let digest = self.digest(secret, &self.signed.pieces(&self.url, values)?)?;
        let encoded = if self.encoding == Encoding::Hex { hex::encode(digest) } else { STANDARD.encode(digest) };
        Ok(format!("{}{encoded}", self.prefix))
    }

    fn items<'a>(&self, head: &Head<'a>) -> impl Iterator<Item = &'a str> {
        let name = self.headers.iter().find(|name| head.header(name).is_some());
        let lines = name.into_iter().flat_map(|name| head.headers.get_all(name)).filter_map(|it| it.to_str().ok());
        Vec::from_iter(lines.flat_map(|line| line.split(&*self.separators)).map(str::trim)).into_iter()
    }

    fn offered(&self, head: &Head) -> Result<Vec<Vec<u8>>, Refusal> {
        let digests: Vec<_> =
            self.items(head).filter_map(|item| decode(self.encoding, item.strip_prefix(&self.prefix)?)).collect();
        if !digests.is_empty() {
            return Ok(digests);
        }
        let name = self.headers.first().map_or("", String::as_str);
        let encoding = if self.encoding == Encoding::Hex { "hex" } else { "base64" };
        Err(Refusal::unauthorized(match first_header(head, &self.headers) {
            None => format!("the header `{name}` is missing"),
            Some(_) => format!("the header `{name}` is not of the form `{}<{encoding}>`", self.prefix),
        }))
    }

    /// The signed time, when it is in the head, and what to call its place.
    fn time<'a>(&self, head: &Head<'a>) -> Option<(Option<&'a str>, String)> {
        match &self.clock.as_ref()?.place {
            Place::Header(names) => Some((first_header(head, names), format!("the header `{}`", names.first()?))),
            Place::BesideSignature(start) => Some((
                self.items(head).find_map(|item| item.strip_prefix(start.as_str())),
                format!("the signature's `{start}`"),
            )),
            Place::Field(_) | Place::BodyDigest => None,
        }
    }

    pub fn check_head(&self, head: &Head, now: Timestamp) -> Result<(), Refusal> {
        self.offered(head)?;
        let Some((clock, (time, place))) = self.clock.as_ref().zip(self.time(head)) else { return Ok(()) };
        clock.check(&time.into(), &place, now)
    }

    pub fn check_body(&self, secrets: &[Secret], head: &Head, body: &[u8]) -> Result<(), Refusal> {
        let offered = self.offered(head)?;
        let signs_fields = matches!(self.signed, SignedText::Twilio) && head.parameter(TWILIO_BODY_DIGEST).is_none();
        if signs_fields && !body.is_empty() && ContentType::of(head.headers).kind() != Kind::Form {
            return Err(Refusal::unauthorized(format!(
                "a body that is no form needs `{TWILIO_BODY_DIGEST}` in the URL"
            )));
        }
        let id = first_header(head, &self.id_headers).unwrap_or_default();
        let timestamp = self.time(head).and_then(|(time, _)| time).unwrap_or_default();
        let values = Values { body, timestamp, id, query: head.query, method: head.method };
        let pieces = self.signed.pieces(&self.url, &values).map_err(Refusal::unauthorized)?;
        let mut digests = secrets.iter().flat_map(|secret| self.digest(secret, &pieces));
        if digests.any(|digest| offered.iter().any(|offered| digest.ct_eq(offered).into())) {
            return Ok(());
        }
        let other_url = if self.url.is_empty() { "" } else { " or calls another `url`" };
        Err(Refusal::unauthorized(format!(
            "the signature does not match: the sender has another secret{other_url}, or the body was changed on the way"
        )))
    }

    pub fn check_payload(&self, payload: &crate::event::Payload, now: Timestamp) -> Result<(), Refusal> {
        let Some(clock @ Clock { place: Place::Field(pointer), .. }) = &self.clock else { return Ok(()) };
        clock.check(payload.tree().pointer(pointer).unwrap_or_default(), &format!("the field `{}`", &pointer[1..]), now)
    }
}

impl Clock {
    fn check(&self, written: &Value, place: &str, now: Timestamp) -> Result<(), Refusal> {
        let time = crate::lang::functions::read_time(written, &jiff::tz::TimeZone::UTC);
        let time = time.ok_or_else(|| {
            Refusal::unauthorized(format!("{place} is {}", if written.is_null() { "missing" } else { "not a time" }))
        })?;
        let skew = now.duration_since(time).unsigned_abs();
        if skew > self.tolerance {
            let (skew, allowed) = (skew.as_secs(), self.tolerance.as_secs());
            let reason = format!("the timestamp is {skew} s from our clock, and {allowed} s are allowed");
            return Err(Refusal::unauthorized(reason));
        }
        Ok(())
    }
}
