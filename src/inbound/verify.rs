//! An endpoint's own proof of who is posting.

use base64::Engine;
use form_urlencoded::byte_serialize;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::scheme::{Place, Proof, Token, first_header};
use super::signature::{self, Signature};
use super::{Head, Refusal, body};
use crate::event::{Payload, Secret};
use crate::rule::spec::{Encoding, Method, Scheme, VerifySpec};

/// The secrets of which any is accepted, or why there is none.
pub type Secrets = Result<Vec<Secret>, String>;

/// A webhook path with settings of its own.
pub struct Endpoint {
    pub verifier: Option<Verifier>,
    pub max_body_bytes: Option<u64>,
    pub methods: Vec<Method>,
    /// Its bodies are mail as gog posts it.
    pub has_mail: bool,
    /// Its `secret` option was left out, and `borrowHookToken` lets the path take `hooks.token`.
    pub borrows_hook_token: bool,
}

impl Endpoint {
    /// `None` if the path takes `hooks.token`.
    pub fn own_verifier(&self) -> Option<&Verifier> {
        self.verifier.as_ref().filter(|_| !self.borrows_hook_token)
    }
}

/// An endpoint's check of who is posting.
pub struct Verifier {
    pub name: String,
    pub(super) scheme: Scheme,
    pub(super) proof: Proof,
    pub(super) secrets: Secrets,
    verify_tokens: Secrets,
    /// The parameter of a GET that is echoed with no proof.
    challenge: Option<String>,
}

/// The account whose Google-signed token is let in. The server fetches the keys to check it.
pub struct Identity {
    pub account: String,
    pub audience: String,
    pub keys_url: String,
}

impl Verifier {
    pub fn new(spec: &VerifySpec, secrets: Secrets, verify_tokens: Secrets) -> Result<Self, String> {
        let proof = Proof::of(spec)?;
        let secrets = match (&proof.token, &proof.signature) {
            (None, None) => Ok(Vec::new()),
            (None, Some(signature)) => {
                secrets.and_then(|all| all.first().map(|first| signature.key(first)).transpose().and(Ok(all)))
            }
            (Some(_), _) => secrets,
        };
        let name = json!(spec.scheme).as_str().unwrap_or_default().to_owned();
        Ok(Self { name, scheme: spec.scheme, proof, secrets, verify_tokens, challenge: spec.challenge.clone() })
    }

    /// Why it lets nobody in, if so.
    pub fn outage(&self) -> Option<&str> {
        self.secrets.as_ref().err().map(String::as_str)
    }

    pub fn all_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.iter().chain(&self.verify_tokens).flatten()
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.proof.identity.as_ref()
    }

    /// Those that are its own, and not `Authorization`.
    pub fn credential_headers(&self) -> impl Iterator<Item = &str> {
        let of_token =
            self.proof.token.iter().filter_map(|token| if let Token::Header(name) = token { Some(name) } else { None });
        of_token.chain(self.proof.signature.iter().flat_map(|signature| &signature.headers)).map(String::as_str)
    }

    /// The parameter that holds its token.
    pub fn credential_parameter(&self) -> Option<&str> {
        if let Some(Token::Query(name)) = &self.proof.token { Some(name) } else { None }
    }

    /// The secrets that a sender shows as they are, and so may repeat elsewhere in its request.
    pub(super) fn tokens(&self) -> &[Secret] {
        self.secrets.as_deref().ok().filter(|_| self.proof.token.is_some()).unwrap_or_default()
    }

    /// The signature that this request must have. GitLab sends a token, a signature, or both.
    fn signature(&self, head: &Head) -> Option<&Signature> {
        let has_signing_token = || self.secrets.iter().flatten().any(|secret| secret.expose().starts_with("whsec_"));
        let is_chosen = |signature: &&Signature| {
            self.proof.token.is_none() || first_header(head, &signature.headers).is_some() && has_signing_token()
        };
        self.proof.signature.as_ref().filter(is_chosen)
    }

    /// Whether a sender is still unproven while its body is read.
    pub fn is_open_until_body(&self, head: &Head) -> bool {
        self.scheme == Scheme::None || self.signature(head).is_some() || self.handshake(head).is_some()
    }

    /// What a provider that checks the URL wants back.
    pub(super) fn handshake(&self, head: &Head) -> Option<String> {
        match &self.challenge {
            // Microsoft Graph checks with a POST that is empty.
            Some(name) if head.method == "POST" && head.header("content-length") == Some("0") => head.parameter(name),
            _ if head.method != "GET" => None,
            _ if self.scheme == Scheme::Whatsapp => Some(head.parameter("hub.challenge").unwrap_or_default()),
            name => head.parameter(name.as_ref()?),
        }
    }

    /// All that can be checked without the body, so that a stranger's body is seldom read.
    pub fn check_head(&self, head: &Head, now: Timestamp) -> Result<(), Refusal> {
        if self.handshake(head).is_some() {
            if self.scheme != Scheme::Whatsapp {
                return Ok(());
            }
            let missing = |why| Refusal::new(503, format!("the endpoint has no `verifyToken`: {why}"));
            let subscribes = head.parameter("hub.mode").as_deref() == Some("subscribe");
            let offered = if subscribes { head.parameter("hub.verify_token") } else { None };
            return check_token(self.verify_tokens.as_ref().map_err(missing)?, offered, "`hub.verify_token`");
        }
        let secrets =
            self.secrets.as_ref().map_err(|why| Refusal::new(503, format!("the endpoint has no secret: {why}")))?;
        match (self.signature(head), &self.proof.token) {
            (Some(signature), _) => signature.check_head(head, now),
            (_, Some(Token::Query(name))) => {
                // A `+` that was pasted into the URL as it is arrives as a space.
                let offered = head.parameter(name).into_iter().flat_map(|token| [token.replace(' ', "+"), token]);
                check_token(secrets, offered, &format!("`?{name}=`"))
            }
            (_, Some(Token::BearerOrBasic)) => {
                // Amazon SNS, Twilio and many libraries send their password only once they are asked for it.
                let header = Some((http::header::WWW_AUTHENTICATE, r#"Basic realm="webhook", charset="UTF-8""#.into()));
                let checked = check_token(secrets, bearer_or_basic(head), "the header `authorization`");
                checked.map_err(|refusal| Refusal { header, ..refusal })
            }
            (_, Some(Token::Header(name))) => {
                let bearer = if name == "authorization" { head.authorization("bearer") } else { None };
                check_token(secrets, head.header(name).into_iter().chain(bearer), &format!("the header `{name}`"))
            }
            (None, None) => Ok(()),
        }
    }

    pub(super) fn check_body(&self, head: &Head, body: &[u8]) -> Result<(), Refusal> {
        let Some(signature) = self.signature(head) else { return Ok(()) };
        signature.check_body(self.secrets.as_deref().unwrap_or_default(), head, body).map_err(|refusal| {
            let is_gitea_form = matches!(self.scheme, Scheme::Gitea | Scheme::Forgejo) && body.starts_with(b"payload=");
            if is_gitea_form {
                Refusal::unauthorized("the body is a form: set the webhook's content type to application/json")
            } else {
                refusal
            }
        })
    }

    pub(super) fn check_payload(&self, payload: &Payload, now: Timestamp) -> Result<(), Refusal> {
        self.proof.signature.iter().try_for_each(|signature| signature.check_payload(payload, now))
    }

    /// What Slack wants echoed when it first checks the URL.
    pub(super) fn challenge(&self, payload: &Payload) -> Option<String> {
        let is_check = self.scheme == Scheme::Slack && payload.tree()["type"] == "url_verification";
        if is_check { payload.tree()["challenge"].as_str().map(str::to_owned) } else { None }
    }

    /// The payload as rules and the store get it.
    pub(super) fn unwrapped(&self, payload: Payload) -> Payload {
        self.with_decoded_data(self.without_own_url(payload))
    }

    /// Some senders quote the URL that they call, secret and all.
    fn without_own_url(&self, payload: Payload) -> Payload {
        if self.credential_parameter().is_none() {
            return payload;
        }
        let json = String::from_utf8_lossy(payload.json());
        let encoded = |token: &Secret| Secret::new(&String::from_iter(byte_serialize(token.expose().as_bytes())));
        let spellings = self.tokens().iter().flat_map(|token| [Some(token.clone()), encoded(token)]).flatten();
        let scrubbed = spellings.fold(json.to_string(), |json, token| token.scrub(&json));
        let changed = (scrubbed != json).then(|| Payload::parse(scrubbed.into()).ok()).flatten();
        changed.map_or_else(|| payload.clone(), |changed| changed.with_format(payload.format))
    }

    /// Pub/Sub's data is base64, which no rule could match on.
    fn with_decoded_data(&self, payload: Payload) -> Payload {
        let data = if self.scheme == Scheme::Pubsub { payload.tree().pointer("/message/data") } else { None };
        let Some(data) = data.and_then(|data| signature::decode(Encoding::Base64, data.as_str()?)) else {
            return payload;
        };
        let mut fields = Value::clone(payload.tree());
        if let Some(Value::Object(message)) = fields.get_mut("message") {
            message.insert("decoded".into(), body::embedded(&data));
        }
        fields.into()
    }

    pub(super) fn delivery_id(&self, head: &Head, payload: &Payload) -> Option<String> {
        match self.proof.delivery_id.as_ref()? {
            Place::Header(names) => first_header(head, names).map(str::to_owned),
            Place::Field(pointer) => {
                payload.tree().pointer(pointer).map(|id| crate::lang::value::text(id).into_owned())
            }
            Place::BodyDigest => Sha256::digest(payload.json()).get(..16).map(hex::encode),
            Place::BesideSignature(_) => None,
        }
    }
}

fn check_token(secrets: &[Secret], offered: impl IntoIterator<Item: AsRef<[u8]>>, place: &str) -> Result<(), Refusal> {
    let offered = Vec::from_iter(offered);
    if offered.is_empty() {
        return Err(Refusal::unauthorized(format!("no token in {place}")));
    }
    let is_known = secrets.iter().any(|secret| offered.iter().any(|token| secret.matches(token.as_ref())));
    if is_known { Ok(()) } else { Err(Refusal::unauthorized("the token is not this endpoint's secret")) }
}

/// The secret may be Basic's password, or `user:password` whole.
fn bearer_or_basic(head: &Head) -> Vec<Vec<u8>> {
    let basic =
        head.authorization("basic").and_then(|encoded| base64::engine::general_purpose::STANDARD.decode(encoded).ok());
    let password = basic.as_ref().and_then(|pair| pair.splitn(2, |byte| *byte == b':').nth(1)).map(Vec::from);
    head.hook_token().map(Vec::from).into_iter().chain(password).chain(basic).collect()
}
