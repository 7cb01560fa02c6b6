//! The one HMAC routine, for checking what comes in and signing what goes out.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::scheme::{self, Place, first_header};
use super::{Head, Refusal};
use crate::event::Secret;
use crate::rule::spec::{Algorithm, Encoding};

/// One sender's way to sign.
pub struct Signature {
    /// Any one of them carries it.
    pub headers: Vec<String>,
    pub prefix: String,
    /// Between the items of a header that may hold several. Those without `prefix` are skipped.
    pub separator: Option<char>,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    /// What is signed, with `{body}`, and perhaps `{timestamp}` and `{id}`.
    pub signed: String,
    pub clock: Option<Clock>,
    pub id_headers: Vec<String>,
    /// The secret is the key in base64, usually after `whsec_`.
    pub has_encoded_key: bool,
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
    scheme::standard_webhooks().item(secret, id, &seconds.to_string(), body)
}

impl Signature {
    pub fn key(&self, secret: &Secret) -> Result<Vec<u8>, String> {
        let secret = secret.expose();
        if !self.has_encoded_key {
            return Ok(secret.into());
        }
        decode(Encoding::Base64, secret.strip_prefix("whsec_").unwrap_or(secret))
            .ok_or("a Standard Webhooks secret is base64, usually after `whsec_`".into())
    }

    fn digest(&self, secret: &Secret, id: &str, time: &str, body: &[u8]) -> Result<Vec<u8>, String> {
        let (before, after) = self.signed.split_once("{body}").unwrap_or_default();
        let [before, after] = [before, after].map(|part| part.replace("{timestamp}", time).replace("{id}", id));
        Ok(digest(self.algorithm, &self.key(secret)?, &[before.as_bytes(), body, after.as_bytes()]))
    }

    /// A signature as it stands in the header.
    pub fn item(&self, secret: &Secret, id: &str, time: &str, body: &[u8]) -> Result<String, String> {
        let digest = self.digest(secret, id, time, body)?;
        let encoded = if self.encoding == Encoding::Hex { hex::encode(digest) } else { STANDARD.encode(digest) };
        Ok(format!("{}{encoded}", self.prefix))
    }

    fn items<'a>(&self, head: &Head<'a>) -> impl Iterator<Item = &'a str> {
        let separator = self.separator;
        let value = first_header(head, &self.headers);
        value.into_iter().flat_map(move |value| value.split(move |c| Some(c) == separator)).map(str::trim)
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
            Place::BesideSignature(start) => {
                Some((self.items(head).find_map(|item| item.strip_prefix(start)), format!("the signature's `{start}`")))
            }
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
        let id = first_header(head, &self.id_headers).unwrap_or_default();
        let time = self.time(head).and_then(|(time, _)| time).unwrap_or_default();
        let mut digests = secrets.iter().flat_map(|secret| self.digest(secret, id, time, body));
        if digests.any(|digest| offered.iter().any(|offered| digest.ct_eq(offered).into())) {
            return Ok(());
        }
        Err(Refusal::unauthorized(
            "the signature does not match: the sender has another secret, or the body was changed on the way",
        ))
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
