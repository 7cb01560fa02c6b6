//! The `http` action.
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use serde_json::json;

use super::capture::{self, Capture};
use super::redirect::{self, MAX_REDIRECTS};
use super::{JobContext, JobOutput, Performed};
use crate::config::Inputs;
use crate::event::action::{Content, HttpCall};
use crate::event::{JobError, Trust};
use crate::inbound::signature::standard_webhooks;
use crate::lang::value::truncate;
use crate::remote::{ReadError, describe, error_of_status, retry_after};

pub async fn call(ctx: JobContext<'_>, call: &HttpCall) -> Performed {
    let host = format!("//{}", ctx.job.spec.action.target());
    if ctx.job.is_by_hand() {
        ctx.services.forget_wait(&host);
    }
    ctx.services.unless_waiting(host, exchange(ctx, call)).await
}

async fn exchange(ctx: JobContext<'_>, call: &HttpCall) -> Performed {
    let headers = || call.headers.iter().map(|(_, value)| value);
    let sent = || [&call.url].into_iter().chain(headers()).chain(call.body.iter().map(Content::text));
    let failed = |error: reqwest::Error| {
        let is_malformed = error.is_builder();
        let why = ctx.scrub(&describe(error), sent());
        if is_malformed { JobError::Failed(why) } else { JobError::retry(why) }
    };
    let (client, request) = request(ctx, call)?.build_split();
    let mut response = redirect::execute(&client, request.map_err(failed)?, failed).await?;
    if ctx.job.spec.step.is_some() && !response.status().is_success() {
        ctx.checkpoint(json!({ crate::store::FAILED_STATUS: response.status().as_u16() })).await?;
    }
    let (status, after) = (response.status(), retry_after(response.headers()));
    let mut kept = Capture::new(call.keep.filter(|_| status.is_success()));
    let broken = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if !kept.is_full() => kept.push(&chunk),
            ended => break ended.err(),
        }
    };
    let (is_cut, room) = (kept.is_cut(), kept.room(&ctx.job.spec.rule).await);
    let body = kept.into_text().map(|text| ctx.scrub(&text, sent()));
    let why = || match body.as_deref().unwrap_or_default().trim() {
        "" => format!("the server answered {status}"),
        said => format!("the server answered {status}: {}", truncate(said, 300)),
    };
    match status.as_u16() {
        200..=299 => {
            // The server has acted, so a body that breaks off is no reason to call it again.
            let mut result = match (broken.filter(|_| !is_cut), body) {
                (Some(error), _) => capture::lost(&ReadError::Broken(describe(error)).to_string()),
                (_, Err(error)) => capture::lost(&ReadError::Disk(error).to_string()),
                (None, Ok(body)) => capture::result_of_body(body, is_cut, call.keep),
            };
            result["status"] = json!(status.as_u16());
            Ok(JobOutput { room, ..JobOutput::new(result, Trust::External) })
        }
        300..=399 => Err(JobError::Failed(format!(
            "the server answered {status}; only a GET follows redirects, and only {MAX_REDIRECTS}"
        ))),
        other => Err(error_of_status(other, why(), after)),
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
    match call.body {
        Some(Content::Json(_)) => named.push((CONTENT_TYPE.as_str(), "application/json".into())),
        Some(Content::Text(_)) => named.push((CONTENT_TYPE.as_str(), "text/plain; charset=utf-8".into())),
        None => {}
    }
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
