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
        let parts = [&*self.0].into_iter().chain(self.secret_parts());
        // A stand-in key such as `x`, for a local server, would riddle the text.
        parts
            .filter(|part| part.len() >= 8)
            .fold(text.to_owned(), |text, part| if text.contains(part) { text.replace(part, stand_in) } else { text })
    }

    /// What is still a credential when it is quoted alone: a header's token, or a URL's password, path and query.
    fn secret_parts(&self) -> Vec<&str> {
        let Some((_, url)) = self.0.split_once("://") else {
            let header = self.0.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            return Vec::from_iter(header.map(|(_, token)| token).filter(|token| !token.contains(' ')));
        };
        let (login, rest) = url.rsplit_once('@').unwrap_or(("", url));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = place.split_once('/').map(|(_, path)| path);
        let looks_generated =
            |step: &&str| step.len() >= 20 || step.len() >= 12 && step.contains(|c: char| c.is_ascii_digit());
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let is_secret = |(name, value): &(&str, &str)| {
            crate::pattern!(r"(?i)key|token|secret|pass|pwd|sig|auth|code").is_match(name) && !name.starts_with("ssl")
                || !value.starts_with('/') && looks_generated(value)
        };
        let mut parts = Vec::from_iter(login.split_once(':').map(|(_, password)| password));
        parts.extend(path.filter(|path| path.len() >= 16 && path.contains('/')));
        parts.extend(place.split('/').skip(1).filter(looks_generated));
        parts.extend(pairs.filter(is_secret).map(|(_, value)| value));
        parts
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.matches(other.0.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// Whether a header or query parameter of this lower-case name is taken for a credential.
pub fn is_credential(name: &str) -> bool {
    let words = ["authorization", "cookie", "token", "secret", "password"];
    let suffixes = ["api-key", "api_key", "apikey", "-auth", "-assertion"];
    words.iter().chain(&suffixes).any(|ending| name.ends_with(ending)) || is_signature(name)
}

/// Whether this lower-case name is one that some senders give to a credential, and others to plain data.
pub fn may_be_credential(name: &str) -> bool {
    let suspect = crate::pattern!(
        r"(?x) key[0-9]*$ | ^code$ | secret | token | passw | passphrase | passcode | credential
        | (?:^|[^a-z]) (?:auth|authentication|bearer|jwt|otp|pass|pin|pw|pwd|session|sessionid|sid|sig|sign) (?:$|[^a-z])"
    );
    // Bitbucket's name for the kind of event is `x-event-key`.
    suspect.is_match(name) && !name.ends_with("idempotency-key") && name != "x-event-key"
}

/// A signature reveals no secret, but with its body it can be replayed.
fn is_signature(name: &str) -> bool {
    name.contains("signature") || name.contains("hmac")
}
