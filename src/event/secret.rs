use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A credential. It is never empty, and can be neither printed nor serialised.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    /// `None` for a blank text, which must authenticate nobody.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Self(text.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that neither content nor length shows in the timing.
    pub fn matches(&self, offered: &[u8]) -> bool {
        Sha256::digest(self.0.as_bytes()).ct_eq(&Sha256::digest(offered)).into()
    }

    /// For text from another service, which may quote the credential that it was sent.
    pub fn scrub(&self, text: &str) -> String {
        self.replace_in(text, "[secret]")
    }

    pub fn replace_in(&self, text: &str, stand_in: &str) -> String {
        // A stand-in key such as `x`, for a local server, would riddle the text.
        if self.0.len() < 8 { text.to_owned() } else { text.replace(&*self.0, stand_in) }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// Whether a header or query parameter of this lower-case name is taken for a credential.
pub fn is_credential(name: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "authorization",
        "cookie",
        "token",
        "secret",
        "password",
        "api-key",
        "api_key",
        "apikey",
        "-auth",
        "-assertion",
    ];
    ENDINGS.iter().any(|ending| name.ends_with(ending)) || is_signature(name)
}

/// A signature reveals no secret, but with its body it can be replayed.
fn is_signature(name: &str) -> bool {
    name.contains("signature") || name.contains("hmac")
}
