//! Checks the token that Pub/Sub pushes with, against Google's published keys.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::effect::Services;
use crate::inbound::{Head, Identity, Refusal};
use crate::remote;

const LIFETIME: Duration = Duration::from_secs(3600);
/// Anyone can name a key that we lack, and must not be able to make us ask Google each time.
const MIN_FETCH_GAP: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(5);

/// The latest fetch from each address.
#[derive(Default)]
pub struct Keys(Mutex<HashMap<String, Fetched>>);

struct Fetched {
    time: Instant,
    keys: Result<JwkSet, String>,
}

impl Keys {
    pub async fn check(&self, services: &Services, identity: &Identity, head: &Head<'_>) -> Result<(), Refusal> {
        let invalid = |error| Refusal::unauthorized(format!("Google's token is not valid: {error}"));
        let token = head
            .authorization("bearer")
            .ok_or_else(|| Refusal::unauthorized("no Bearer token: switch on the subscription's authentication"))?;
        let key_id = jsonwebtoken::decode_header(token).map_err(invalid)?.kid.unwrap_or_default();
        let key = self.find(services, &identity.keys_url, &key_id).await?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&[&identity.audience]);
        validation.set_issuer(&["https://accounts.google.com", "accounts.google.com"]);
        validation.set_required_spec_claims(&["exp", "aud", "iss"]);
        let claims = jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(invalid)?.claims;
        let is_ours = claims["email"].as_str().is_some_and(|email| email.eq_ignore_ascii_case(&identity.account));
        if is_ours && claims["email_verified"] == true {
            Ok(())
        } else {
            Err(Refusal::unauthorized("the token is not of the endpoint's `serviceAccount`"))
        }
    }

    async fn find(&self, services: &Services, url: &str, key_id: &str) -> Result<DecodingKey, Refusal> {
        let mut known = self.0.lock().await;
        let is_fresh = |Fetched { time, keys }: &Fetched| {
            time.elapsed()
                < if keys.as_ref().is_ok_and(|keys| keys.find(key_id).is_some()) { LIFETIME } else { MIN_FETCH_GAP }
        };
        if !known.get(url).is_some_and(is_fresh) {
            let keys = fetch(services, url).await;
            // Keys that are still good outlast a fetch that fails.
            let keys = keys.or_else(|why| known.remove(url).and_then(|old| old.keys.ok()).ok_or(why));
            known.insert(url.to_owned(), Fetched { time: Instant::now(), keys });
        }
        let keys =
            known[url].keys.as_ref().map_err(|why| Refusal::new(503, format!("cannot fetch Google's keys: {why}")))?;
        keys.find(key_id)
            .and_then(|key| DecodingKey::from_jwk(key).ok())
            .ok_or_else(|| Refusal::unauthorized("the token's key is not one of Google's"))
    }
}

async fn fetch(services: &Services, url: &str) -> Result<JwkSet, String> {
    let request = services.client().map_err(|error| error.why().to_owned())?.get(url).timeout(TIMEOUT);
    let response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(remote::describe)?;
    serde_json::from_str(&remote::read_bounded(response).await).map_err(|error| error.to_string())
}
