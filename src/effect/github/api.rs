//! Calls to GitHub's REST API, with a token or as an App.

use std::collections::HashMap;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::config::{Github, GithubCredential};
use crate::effect::fetch::{Page, fetch};
use crate::effect::{Services, redirect};
use crate::event::{JobError, Secret};
use crate::lang::value::{items, text, truncate};
use crate::pattern;
use crate::remote::{describe, error_of_status, read_bounded, retry_after};

pub const RESOURCE: &str = "GitHub";
pub const JSON: &str = "application/vnd.github+json";
/// A payload has at most 25 MB.
const MAX_ANSWER_BYTES: u64 = 32 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// An installation's token lasts an hour.
const TOKEN_USE: Duration = Duration::from_secs(50 * 60);
/// What GitHub asks for after a secondary rate limit that names no time.
const DEFAULT_LIMIT_WAIT: Duration = Duration::from_secs(60);

/// What all calls to GitHub share.
#[derive(Default)]
pub struct Access {
    /// By the repository or organization.
    tokens: Mutex<HashMap<String, InstallationToken>>,
    /// Until when a rate limit holds, and what GitHub said.
    limit: Mutex<Option<(Instant, String)>>,
}

struct InstallationToken {
    settings: Github,
    made: Instant,
    token: Secret,
}

impl Access {
    /// How long a rate limit still holds, and why.
    pub fn limit(&self) -> Option<(Duration, String)> {
        let (until, why) = self.limit.lock().clone()?;
        Some((until.checked_duration_since(Instant::now())?, why))
    }
}

/// The API, for one repository or organization.
pub struct GithubApi<'a> {
    services: &'a Services,
    github: &'a Github,
    /// `repos/OWNER/NAME` or `orgs/NAME`.
    owner: &'a str,
}

impl<'a> GithubApi<'a> {
    pub fn new(services: &'a Services, github: &'a Github, owner: &'a str) -> Self {
        Self { services, github, owner }
    }

    /// The address of something under the repository or organization.
    pub fn url(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.github.api_root, self.owner)
    }

    /// The answer, and the address of its next page.
    pub async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<(T, Option<String>), JobError> {
        let page = successful(self.send(Method::GET, url, JSON, None).await?)?;
        Ok((read(&page)?, self.next_page(&page)?))
    }

    pub fn next_page(&self, page: &Page) -> Result<Option<String>, JobError> {
        let home = self.github.api_root.parse().map_err(|_| JobError::Failed("`apiRoot` is no URL".into()))?;
        Ok(page.next(&home)?.map(String::from))
    }

    /// Gives any answer but a refused credential and a rate limit.
    pub async fn send(&self, method: Method, url: &str, accept: &str, body: Option<&Value>) -> Result<Page, JobError> {
        let attempt = async || {
            let request = self.request(method.clone(), url, accept, &self.token().await?)?;
            fetch(body.into_iter().fold(request, RequestBuilder::json), MAX_ANSWER_BYTES, RESOURCE).await
        };
        let mut page = attempt().await?;
        // An installation's token may have been revoked, or be older than a permission.
        if matches!(page.status.as_u16(), 401 | 403)
            && limit_of(&page).is_none()
            && self.services.github.tokens.lock().remove(self.owner).is_some()
        {
            page = attempt().await?;
        }
        self.admitted(page)
    }

    /// Gives `take` a file of any size, piece by piece. False if it is gone.
    pub async fn download(&self, url: &str, mut take: impl FnMut(&[u8])) -> Result<bool, JobError> {
        let failed = |error| JobError::retry(describe(error));
        let (client, request) =
            self.request(Method::GET, url, JSON, &self.token().await?)?.timeout(DOWNLOAD_TIMEOUT).build_split();
        let mut response = redirect::execute(&client, request.map_err(failed)?, failed).await?;
        let status = response.status();
        match status.as_u16() {
            200..=299 => {
                while let Some(chunk) = response.chunk().await.map_err(failed)? {
                    take(&chunk);
                }
                Ok(true)
            }
            404 | 410 => Ok(false),
            _ => {
                let (url, headers) = (response.url().clone(), response.headers().clone());
                let page = Page { url, status, headers, body: read_bounded(response).await.into() };
                self.admitted(page).and_then(successful).map(|_| false)
            }
        }
    }

    async fn token(&self) -> Result<Secret, JobError> {
        let (id, key) = match self.github.credential.as_ref().map_err(|why| JobError::paused(RESOURCE, why))? {
            GithubCredential::Token(token) => return Ok(token.clone()),
            GithubCredential::App { id, private_key } => (id, private_key),
        };
        let (tokens, is_good) = (&self.services.github.tokens, |it: &InstallationToken| {
            it.settings == *self.github && it.made.elapsed() < TOKEN_USE
        });
        if let Some(known) = tokens.lock().get(self.owner).filter(|it| is_good(it)) {
            return Ok(known.token.clone());
        }
        if self.owner.is_empty() {
            return Err(JobError::Failed("an App needs a `repository`, to choose its installation".into()));
        }
        let (proof, name) = (app_token(id, key)?, self.owner.split_once('/').unwrap_or_default().1);
        let found =
            fetch(self.request(Method::GET, &self.url("installation"), JSON, &proof)?, MAX_ANSWER_BYTES, RESOURCE)
                .await?;
        if found.status == 404 {
            return Err(JobError::paused(
                format!("{RESOURCE}'s {name}"),
                format!("the App is not installed on {name}"),
            ));
        }
        let installation: Value = read(&successful(self.admitted(found)?)?)?;
        let url = format!("{}/app/installations/{}/access_tokens", self.github.api_root, text(&installation["id"]));
        let granted =
            fetch(self.request(Method::POST, &url, JSON, &proof)?.json(&json!({})), MAX_ANSWER_BYTES, RESOURCE).await;
        let granted: Value = read(&successful(self.admitted(granted.map_err(JobError::into_repeatable)?)?)?)?;
        let token = granted["token"].as_str().and_then(Secret::new);
        let token = token.ok_or_else(|| JobError::retry("GitHub gave the App no token"))?;
        let mut tokens = tokens.lock();
        tokens.retain(|_, it| is_good(it));
        tokens.insert(
            self.owner.into(),
            InstallationToken { settings: self.github.clone(), made: Instant::now(), token: token.clone() },
        );
        Ok(token)
    }

    fn request(&self, method: Method, url: &str, accept: &str, token: &Secret) -> Result<RequestBuilder, JobError> {
        // GitHub may ban a client that goes on asking.
        if let Some((wait, why)) = self.services.github.limit() {
            return Err(JobError::Retry { why, after: Some(wait) });
        }
        let request = self.services.client()?.request(method, url).bearer_auth(token.expose());
        Ok(request.header("accept", accept).header("x-github-api-version", "2022-11-28"))
    }

    fn admitted(&self, page: Page) -> Result<Page, JobError> {
        if let Some(wait) = limit_of(&page) {
            *self.services.github.limit.lock() = Some((Instant::now() + wait, reason(&page)));
            return Err(JobError::Retry { why: reason(&page), after: Some(wait) });
        }
        match page.status.as_u16() {
            401 => Err(JobError::paused(RESOURCE, reason(&page))),
            // No credential would do.
            403 if pattern!(r"(?i)locked|archived|disabled|blocked").is_match(&reason(&page)) => Ok(page),
            403 => {
                let (name, needed) =
                    (self.owner.split_once('/').unwrap_or_default().1, page.header("x-accepted-github-permissions"));
                let why = reason(&page)
                    + needed
                        .map(|it| format!("; the credential needs {}", truncate(it, 100)))
                        .unwrap_or_default()
                        .as_str();
                Err(JobError::paused(format!("{RESOURCE}'s {name}"), why))
            }
            _ => Ok(page),
        }
    }
}

pub fn successful(page: Page) -> Result<Page, JobError> {
    let is_success = page.status.is_success();
    if is_success {
        Ok(page)
    } else {
        Err(error_of_status(page.status.as_u16(), reason(&page), retry_after(&page.headers)))
    }
}

pub fn read<T: DeserializeOwned>(page: &Page) -> Result<T, JobError> {
    crate::event::json::parse(&page.body).map_err(|error| {
        let why = format!("GitHub's answer cannot be read: {}", truncate(&error.to_string(), 200));
        JobError::Rejected(crate::event::Rejection::Content, why)
    })
}

/// It starts a minute early, as GitHub advises, to allow for our clock.
fn app_token(id: &str, key: &Secret) -> Result<Secret, JobError> {
    let now = Timestamp::now().as_second();
    let claims = json!({ "iat": now - 60, "exp": now + 480, "iss": id });
    let signed = EncodingKey::from_rsa_pem(key.expose().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key));
    let token = signed.ok().as_deref().and_then(Secret::new);
    token.ok_or_else(|| JobError::paused(RESOURCE, "the App's `privateKey` is not an RSA key in PEM"))
}

fn reason(page: &Page) -> String {
    let said = crate::event::json::parse::<Value>(&page.body).unwrap_or_default();
    let details = items(&said["errors"]).map(|error| text(error.get("message").unwrap_or(error)));
    let said = Vec::from_iter([text(&said["message"])].into_iter().chain(details)).join("; ");
    // An installation's token is known only here.
    let said = pattern!(r"\bgh[a-z]_\w+").replace_all(&said, "[secret]");
    format!("GitHub answered {}: {}", page.status.as_u16(), truncate(&said, 300))
}

/// How long to wait, if the answer is one of GitHub's two rate limits.
fn limit_of(page: &Page) -> Option<Duration> {
    let until_reset = || {
        let reset = page.header("x-ratelimit-reset").filter(|_| page.header("x-ratelimit-remaining") == Some("0"))?;
        let wait = reset.parse::<i64>().ok()?.saturating_sub(Timestamp::now().as_second());
        Some(Duration::from_secs(wait.clamp(1, 3600).unsigned_abs()))
    };
    let unnamed = || (page.status == 429 || reason(page).contains("rate limit")).then_some(DEFAULT_LIMIT_WAIT);
    let is_refusal = matches!(page.status.as_u16(), 403 | 429);
    is_refusal
        .then(|| retry_after(&page.headers).or_else(until_reset).or_else(unnamed))?
        .map(|wait| wait.max(Duration::from_secs(1)))
}
