//! The `http` action, and what every caller of a remote service shares.

use std::error::Error;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{JobContext, MAX_OUTPUT_BYTES, Performed};
use crate::config::Inputs;
use crate::event::JobError;
use crate::event::action::{Content, HttpCall};
use crate::inbound::signature::standard_webhooks;
use crate::lang::value::truncate;

const MAX_WAIT: Duration = Duration::from_secs(86_400);

pub async fn call(ctx: JobContext<'_>, call: &HttpCall) -> Performed {
    let sent = || {
        [&call.url]
            .into_iter()
            .chain(call.headers.iter().map(|(_, value)| value))
            .chain(call.body.iter().map(Content::text))
    };
    let response = request(ctx, call)?.send().await.map_err(|error| {
        let is_malformed = error.is_builder();
        let why = ctx.scrub(&describe(error), sent());
        if is_malformed { JobError::Failed(why) } else { JobError::retry(why) }
    })?;
    let (status, after) = (response.status(), retry_after(response.headers()));
    let body = ctx.scrub(&read_bounded(response).await, sent());
    let why = || format!("the server answered {status}: {}", truncate(body.trim(), 300));
    match status.as_u16() {
        200..=299 => {
            let output = serde_json::from_str(&body).unwrap_or(Value::String(body));
            Ok(json!({ "output": output, "status": status.as_u16() }))
        }
        300..=399 => Err(JobError::Failed(format!("the server answered {status}, and redirects are not followed"))),
        408 | 425 | 429 | 500..=599 => Err(JobError::Retry { why: why(), after }),
        _ => Err(JobError::Failed(why())),
    }
}

fn request(ctx: JobContext, call: &HttpCall) -> Result<reqwest::RequestBuilder, JobError> {
    let env = &ctx.snapshot.env;
    let unset = |why: String| ctx.unset(why);
    let invalid = |what: &str| JobError::Failed(format!("{what} cannot be sent in an HTTP request"));
    call.body.iter().try_for_each(|body| env.require(body.text()).map(drop)).map_err(unset)?;
    let body = call.body.as_ref().map(|body| body.filled(|name| env.get(name))).unwrap_or_default();

    let id = ctx.job.id.to_string();
    let mut named = vec![("idempotency-key", id.clone())];
    named.extend(call.body.as_ref().map(|body| {
        (
            CONTENT_TYPE.as_str(),
            if matches!(body, Content::Json(_)) { "application/json" } else { "text/plain; charset=utf-8" }.into(),
        )
    }));
    if !call.sign.is_empty() {
        let secrets = env.secrets(&call.sign, &mut Inputs::default()).map_err(|why| unset(format!("`sign`: {why}")))?;
        let now = Timestamp::now().as_second();
        let signatures = secrets.iter().map(|secret| standard_webhooks(secret, &id, now, body.as_bytes()));
        let signatures = signatures.collect::<Result<Vec<_>, _>>().map_err(unset)?.join(" ");
        named.extend([("webhook-id", id), ("webhook-timestamp", now.to_string()), ("webhook-signature", signatures)]);
    }
    for (name, value) in &call.headers {
        named.push((name, env.require(value).map_err(unset)?));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in named {
        let value =
            HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| invalid(&format!("the value of `{name}`")))?;
        headers.insert(name.parse::<HeaderName>().map_err(|_| invalid(name))?, value);
    }
    // Some servers answer 411 to a POST that does not say how long it is.
    if body.is_empty() && matches!(call.method.as_str(), "POST" | "PUT" | "PATCH") {
        headers.insert(http::header::CONTENT_LENGTH, 0.into());
    }
    let method = call.method.parse().map_err(|_| invalid(&call.method))?;
    let request = ctx.services.client()?.request(method, env.require(&call.url).map_err(unset)?);
    Ok(request.headers(headers).timeout(Duration::from_millis(call.timeout_ms)).body(body))
}

/// The start of a body. Once the status is in, a broken body changes nothing.
pub async fn read_bounded(mut response: reqwest::Response) -> String {
    let mut body = Vec::new();
    while let (true, Ok(Some(chunk))) = (body.len() < MAX_OUTPUT_BYTES, response.chunk().await) {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body[..body.len().min(MAX_OUTPUT_BYTES)]).into_owned()
}

/// The error and its causes, without the URL, which may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// `retry-after-ms`, or `Retry-After` as seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str, scale: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * scale).ok();
    let until =
        |text: &str| jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(Timestamp::now()).try_into().ok();
    let wait = header("retry-after-ms").and_then(|text| seconds(text, 0.001));
    wait.or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text))))
        .map(|wait| wait.min(MAX_WAIT))
}
