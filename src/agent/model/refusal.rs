//! What a provider's error means for the job.

use http::HeaderMap;
use serde_json::{Value, json};

use super::{own_resource, resource};
use crate::config::Model;
use crate::event::{JobError, Rejection};
use crate::{pattern, remote};

/// OpenRouter has sent its 200 by the time that a generation fails.
pub fn error_inside(model: &Model, body: &Value) -> Option<JobError> {
    let choice = &body["choices"][0];
    let error = [&body["error"], &choice["error"]].into_iter().find(|error| !error.is_null());
    let has_failed = choice["finish_reason"] == "error" || body["status"] == "failed";
    let error = error.or(has_failed.then_some(&Value::Null))?;
    let code = error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16);
    let status = code.or([&error["code"], &error["type"]].into_iter().find_map(|label| status_of(label.as_str()?)));
    let stand_in = status.unwrap_or(502);
    let refusal = by_status(model, stand_in, &json!({ "error": error }).to_string(), &HeaderMap::new());
    Some(match code {
        Some(_) => refusal,
        None => refusal.reworded(|why| why.replacen(&stand_in.to_string(), "200 with an error", 1)),
    })
}

/// The status that an error with this label has when it comes by itself.
fn status_of(label: &str) -> Option<u16> {
    Some(match label {
        "authentication_error" | "invalid_api_key" => 401,
        "permission_error" => 403,
        "not_found_error" | "model_not_found" => 404,
        "request_too_large" => 413,
        "rate_limit_error" | "rate_limit_exceeded" => 429,
        "context_length_exceeded" | "content_filter" | "data_residency_mismatch" => 400,
        _ if label.starts_with("invalid_") || label.contains("_policy") => 400,
        _ => return None,
    })
}

pub fn by_status(model: &Model, status: u16, body: &str, headers: &HeaderMap) -> JobError {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &parsed["error"];
    let labels = [&error["type"], &error["code"], &error["details"]["error_code"], &error["metadata"]["error_type"]];
    let labels = labels.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).trim();
    let labelled = if labels.is_empty() { String::new() } else { format!(" ({labels})") };
    let why = format!("answered {status}{labelled}: {message}");
    let is_spent = pattern!(r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_error")
        .is_match(&labels)
        || pattern!(r"credit balance is too low|reached your specified (\w+ )?API usage limits").is_match(message);
    let is_moderated = pattern!(r"(?i)moderat|guardrail|flagged").is_match(body);
    let (advice, after) = (headers.get("x-should-retry"), remote::retry_after(headers));
    let error = match (status, advice.map(|advice| advice == "true")) {
        // OpenRouter holds back credit for the calls that are under way.
        (402, _) if error["metadata"]["limit_source"] == "openrouter_in_flight_budget" => {
            JobError::Retry { why, after }
        }
        // No wait makes room for a request that is larger than a whole minute's allowance.
        (429, _) if message.starts_with("Request too large") => JobError::Rejected(Rejection::Size, why),
        _ if is_spent || matches!(status, 401 | 402) => JobError::paused(resource(model), why),
        // The key may well be good for the provider's other models.
        (403, _) if !is_moderated => JobError::paused(own_resource(model), why),
        (_, Some(true)) | (409, None) => JobError::Retry { why, after },
        (_, Some(false)) => JobError::Failed(why),
        (_, None) => remote::error_of_status(status, why, after),
    };
    match (error, rejection(status, &format!("{labels} {message}"))) {
        (JobError::Failed(why), Some(part)) => JobError::Rejected(part, why),
        (error, _) => error,
    }
}

/// Providers have no common codes for these, so their own words must tell.
fn rejection(status: u16, said: &str) -> Option<Rejection> {
    let overflow =
        pattern!(r"(?i)context[ _](length|size|window)|(prompt|input) is too long|too many tokens|request_too_large");
    let is_about_thinking = status < 500 && pattern!(r"(?i)reasoning|think|effort").is_match(said);
    Some(match status {
        _ if status == 413 || overflow.is_match(said) => Rejection::Size,
        400..500
            if pattern!(r"(?i)response_format|json_schema|output_config\.format|output.format|structured.output|schemas? .*too (many|complex)")
                .is_match(said) =>
        {
            Rejection::Form
        }
        _ if is_about_thinking && said.contains("tools") => Rejection::ThinkingWithTools,
        _ if is_about_thinking => Rejection::Thinking,
        _ if pattern!(r"(?i)not support tool|tools param requires").is_match(said) => Rejection::Tools,
        400 | 403 | 422 => Rejection::Content,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_sorted_by_what_the_provider_said() {
        for (status, said, part) in [
            (413, "", Some(Rejection::Size)),
            (400, "context_length_exceeded", Some(Rejection::Size)),
            (400, "Unsupported value: reasoning_effort", Some(Rejection::Thinking)),
            (400, "Function tools with reasoning_effort are not supported", Some(Rejection::ThinkingWithTools)),
            (400, "gemma does not support tools", Some(Rejection::Tools)),
            (403, "flagged by moderation", Some(Rejection::Content)),
            (404, "no such model; it answered 400 rounds", None),
        ] {
            assert_eq!(rejection(status, said), part, "{said}");
        }
    }
}
