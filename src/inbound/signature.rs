//! The one HMAC routine, for checking what comes in and signing what goes out.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};

use crate::rule::spec::{Algorithm, Encoding};

pub fn digest(algorithm: Algorithm, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    fn with<M: Mac + KeyInit>(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        // HMAC takes a key of any length; an empty digest would match nothing.
        let Ok(mut mac) = M::new_from_slice(key) else { return Vec::new() };
        parts.iter().for_each(|part| mac.update(part));
        mac.finalize().into_bytes().to_vec()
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
pub fn standard_webhooks(secret: &str, id: &str, seconds: i64, body: &[u8]) -> Result<String, String> {
    let key = decode(Encoding::Base64, secret.strip_prefix("whsec_").unwrap_or(secret))
        .ok_or("a Standard Webhooks secret is base64, usually after `whsec_`")?;
    Ok(format!(
        "v1,{}",
        STANDARD.encode(digest(Algorithm::Sha256, &key, &[format!("{id}.{seconds}.").as_bytes(), body]))
    ))
}
