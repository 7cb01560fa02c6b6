//! Makes the request that an endpoint's provider would, for `openclaw webhooks send`.

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::body::{ContentType, Kind};
use super::scheme::{Place, Token, first_header};
use super::signed_text::{SignedText, TWILIO_BODY_DIGEST, Values};
use super::{Head, Verifier, signature::Clock};

/// A request with its sender's credentials.
pub struct SignedRequest {
    pub headers: Vec<(String, String)>,
    pub query: String,
    pub body: Bytes,
}

impl SignedRequest {
    fn add_parameter(&mut self, name: &str, value: &str) {
        form_urlencoded::Serializer::for_suffix(&mut self.query, 0).append_pair(name, value);
    }
}

impl Verifier {
    /// `given` holds the caller's own headers, whose delivery id is kept.
    pub fn sign_request(&self, given: &Head, body: Bytes, now: Timestamp) -> Result<SignedRequest, String> {
        if self.identity().is_some() {
            return Err("only Google can sign for a service account".into());
        }
        let mut request = SignedRequest { headers: Vec::new(), query: given.query.to_owned(), body };
        let under_first = |names: &[String], value: &str| Some((names.first()?.clone(), value.to_owned()));
        let mut id = uuid::Uuid::new_v4().to_string();
        if let Some(Place::Header(names)) = &self.proof.delivery_id {
            id = first_header(given, names).map_or(id, str::to_owned);
            request.headers.extend(under_first(names, &id));
        }
        let secrets = self.secrets.as_ref().map_err(|why| format!("the endpoint has no secret: {why}"))?;
        let Some(secret) = secrets.first() else { return Ok(request) };
        match (&self.proof.token, &self.proof.signature) {
            (Some(Token::Query(name)), _) => request.add_parameter(name, secret.expose()),
            (Some(Token::BearerOrBasic), _) => {
                request.headers.push(("authorization".into(), format!("Bearer {}", secret.expose())))
            }
            (Some(Token::Header(name)), _) => request.headers.push((name.clone(), secret.expose().into())),
            (None, Some(signature)) => {
                let time = now.as_second().to_string();
                let mut beside = String::new();
                match &signature.clock {
                    Some(Clock { place: Place::Header(names), .. }) => {
                        request.headers.extend(under_first(names, &time))
                    }
                    Some(Clock { place: Place::BesideSignature(start), .. }) => {
                        beside = format!("{start}{time}{}", signature.separators.first().unwrap_or(&','))
                    }
                    Some(Clock { place: Place::Field(pointer), .. }) => {
                        let mut fields: serde_json::Map<_, _> =
                            serde_json::from_slice(&request.body).map_err(|_| "the payload must be a JSON object")?;
                        fields.insert(pointer[1..].into(), now.as_millisecond().into());
                        request.body = Value::from(fields).to_string().into();
                    }
                    _ => {}
                }
                request.headers.extend(under_first(&signature.id_headers, &id));
                let has_no_form = !request.body.is_empty() && ContentType::of(given.headers).kind() != Kind::Form;
                if matches!(signature.signed, SignedText::Twilio) && has_no_form {
                    request.add_parameter(TWILIO_BODY_DIGEST, &hex::encode(Sha256::digest(&request.body)));
                }
                let SignedRequest { body, query, .. } = &request;
                let item =
                    signature.item(secret, &Values { body, timestamp: &time, id: &id, query, method: given.method })?;
                request.headers.extend(under_first(&signature.headers, &(beside + item.as_str())));
            }
            (None, None) => {}
        }
        Ok(request)
    }
}
