//! Tokens for the inspector. Each is an expiry time signed with the admin token, which itself never reaches a browser.

use jiff::Timestamp;
use subtle::ConstantTimeEq;

use crate::event::Secret;
use crate::inbound::signature::digest;
use crate::rule::spec::Algorithm;

/// The purpose of a token.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Short-lived, because a URL ends up in a browser's history.
    Link,
    Session,
}

fn signature(token: &Secret, about: &str) -> String {
    hex::encode(digest(Algorithm::Sha256, token.expose().as_bytes(), &[about.as_bytes()]))
}

pub fn issue(token: &Secret, kind: Kind) -> String {
    let expires = Timestamp::now().as_second() + if matches!(kind, Kind::Link) { 600 } else { 12 * 3600 };
    format!("{expires}.{}", signature(token, &format!("{kind:?}.{expires}")))
}

pub fn is_valid(token: &Secret, kind: Kind, offered: &str) -> bool {
    offered.split_once('.').is_some_and(|(expires, offered)| {
        let is_signed = signature(token, &format!("{kind:?}.{expires}")).as_bytes().ct_eq(offered.as_bytes());
        bool::from(is_signed) && expires.parse().is_ok_and(|expires: i64| expires > Timestamp::now().as_second())
    })
}

pub fn fingerprint(token: &Secret) -> String {
    signature(token, "cookie")[..6].to_owned()
}
