//! Which credential and which body limit a path has.

use std::collections::HashMap;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use super::body::{self, ContentType};
use super::{Endpoint, Head, Refusal, Verifier};
use crate::event::{Payload, Secret, Selection};
use crate::rule::spec::Method;
use crate::rule::{DIRECT_PATHS, RuleSet};

const DIRECT_LIMIT: u64 = 256 << 10;
const RULE_LIMIT: u64 = 5 << 20;
const GMAIL_LIMIT: u64 = 32 << 20;

/// The webhook paths and their credentials.
pub struct Routes {
    /// `hooks.path`, without its slashes.
    pub base: String,
    /// `None` while `hooks.enabled` is off.
    pub hook_token: Option<Secret>,
    /// `hooks.maxBodyBytes`
    pub max_body_bytes: Option<u64>,
    pub endpoints: HashMap<String, Endpoint>,
}

/// The credential and limits of one request's path.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    /// `None` when the path takes `hooks.token`.
    pub verifier: Option<&'a Verifier>,
    pub max_body_bytes: u64,
    /// What the rules read of the payload; `None` is all.
    pub selection: Option<&'a Selection>,
    hook_token: Option<&'a Secret>,
    endpoint: Option<&'a Endpoint>,
    /// It is one of OpenClaw's, and takes only what OpenClaw does.
    is_strict: bool,
}

/// A decoded body.
pub enum Opened {
    Payload(Payload),
    /// The provider is checking the URL, and wants this text back.
    Handshake(String),
}

impl Routes {
    /// The part of a URL's path under `hooks.path`.
    pub fn subpath<'a>(&self, url_path: &'a str) -> Option<&'a str> {
        let rest = url_path.strip_prefix('/')?.strip_prefix(&self.base)?;
        (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_matches('/'))
    }

    /// A token that opens this one path, which takes `hooks.token`. That cannot be worked out from it.
    pub fn path_token(&self, path: &str) -> Option<Secret> {
        path_token(self.hook_token.as_ref()?, path)
    }

    pub fn route<'a>(&'a self, head: &Head, rules: &'a RuleSet) -> Route<'a> {
        let endpoint = self.endpoints.get(head.path);
        let verifier = endpoint.and_then(Endpoint::own_verifier);
        let has_rules = rules.names_path(head.path) || rules.hears_any_path();
        let default = match head.path {
            path if DIRECT_PATHS.contains(&path) => DIRECT_LIMIT,
            "gmail" if has_rules => GMAIL_LIMIT,
            _ if has_rules || endpoint.is_some() => RULE_LIMIT,
            _ => DIRECT_LIMIT,
        };
        let configured = if head.path != "gmail" && verifier.is_none() { self.max_body_bytes } else { None };
        let max_body_bytes = endpoint.and_then(|endpoint| endpoint.max_body_bytes).or(configured).unwrap_or(default);
        let is_strict = DIRECT_PATHS.contains(&head.path) || rules.is_mapped(head.path, endpoint.is_some());
        let (selection, hook_token) = (rules.selection(head.path), self.hook_token.as_ref());
        Route { verifier, max_body_bytes, selection, hook_token, endpoint, is_strict }
    }
}

impl Route<'_> {
    /// Decodes a body whose head has passed. Without `checked_at`, as in a dry run, its signature is not looked at.
    pub fn open(&self, head: &Head, body: Bytes, checked_at: Option<Timestamp>) -> Result<Opened, Refusal> {
        if head.method == "HEAD" {
            return Ok(Opened::Handshake(String::new()));
        }
        let decode = |body| self.decode(head, body);
        let Some(verifier) = self.verifier else { return decode(body).map(Opened::Payload) };
        if let Some(challenge) = verifier.handshake(head) {
            return Ok(Opened::Handshake(challenge));
        }
        checked_at.map_or(Ok(()), |_| verifier.check_body(head, &body))?;
        let payload = decode(body)?;
        checked_at.map_or(Ok(()), |now| verifier.check_payload(&payload, now))?;
        Ok(verifier.challenge(&payload).map_or_else(|| Opened::Payload(verifier.unwrapped(payload)), Opened::Handshake))
    }

    fn decode(&self, head: &Head, bytes: Bytes) -> Result<Payload, Refusal> {
        let label = ContentType::of(head.headers);
        let has_mail = head.path == "gmail" || self.endpoint.is_some_and(|endpoint| endpoint.has_mail);
        let selection = self.selection.filter(|_| !has_mail);
        let payload = if self.is_strict {
            body::decode_strictly(bytes, label, selection)
        } else {
            body::decode(body::decompress(bytes, head.headers, self.max_body_bytes)?, label, selection)
        }?;
        Ok(if has_mail { super::mail::tidy(payload) } else { payload })
    }

    /// Whether the sender only asks if the URL is there, as Trello and Mailchimp do.
    pub fn is_probe(&self, head: &Head) -> bool {
        head.method == "HEAD" && self.endpoint.is_some()
    }

    pub fn check_method(&self, head: &Head) -> Result<(), Refusal> {
        let methods = self.endpoint.map_or(&[Method::Post][..], |endpoint| &endpoint.methods);
        let is_handshake = self.verifier.is_some_and(|verifier| verifier.handshake(head).is_some());
        if is_handshake || self.is_probe(head) || methods.iter().any(|method| method.name() == head.method) {
            return Ok(());
        }
        let allowed = Vec::from_iter(methods.iter().map(|method| method.name())).join(", ");
        let advice = if self.is_strict { "" } else { "; an endpoint's `methods` lets others in" };
        let refusal = Refusal::new(405, format!("only {allowed} is served{advice}"));
        Err(Refusal { header: Some((http::header::ALLOW, allowed)), ..refusal })
    }

    /// The checks before the body, in the order that OpenClaw makes them.
    pub fn check_head(&self, head: &Head, now: Timestamp) -> Result<(), Refusal> {
        if self.is_probe(head) {
            return Ok(());
        }
        if self.verifier.is_none() && self.hook_token.is_none() {
            let reason = format!("the path has no endpoint, and hooks.enabled is off{}", github_advice(head));
            return Err(Refusal::new(404, reason));
        }
        if self.verifier.is_none() && head.parameter("token").is_some() {
            let reason = "send the token as `Authorization: Bearer`, not in the URL, where logs keep it";
            return Err(Refusal::new(400, reason));
        }
        self.check_method(head)?;
        match (self.verifier, head.hook_token()) {
            (Some(verifier), _) => verifier.check_head(head, now),
            (None, Some(token)) if self.takes_token(head.path, token.as_bytes()) => Ok(()),
            (None, Some(_)) => Err(Refusal::unauthorized("the token is not hooks.token")),
            (None, None) => {
                Err(Refusal::unauthorized(format!("no Bearer token and no x-openclaw-token{}", github_advice(head))))
            }
        }
    }

    fn takes_token(&self, path: &str, offered: &[u8]) -> bool {
        self.hook_token.is_some_and(|token| {
            token.matches(offered) || path_token(token, path).is_some_and(|own| own.matches(offered))
        })
    }
}

/// The built-in paths have none: they are what such a token must not open.
fn path_token(hook_token: &Secret, path: &str) -> Option<Secret> {
    if DIRECT_PATHS.contains(&path) {
        return None;
    }
    let mac = Hmac::<Sha256>::new_from_slice(hook_token.expose().as_bytes()).ok()?;
    Secret::new(&hex::encode(mac.chain_update("path token:").chain_update(path).finalize().into_bytes()))
}

/// GitHub can sign but cannot send a token, so its deliveries need an endpoint.
fn github_advice(head: &Head) -> String {
    if head.header("x-github-event").is_none() && head.header("x-hub-signature-256").is_none() {
        return String::new();
    }
    let path = crate::lang::value::truncate(head.path, 100);
    format!(
        "; this looks like GitHub, which signs instead: in a rule file, declare \
         `endpoints: {{ {path}: {{ verify: {{ scheme: github, secret: \"${{GITHUB_WEBHOOK_SECRET}}\" }} }} }}`, or `use` the github preset"
    )
}
