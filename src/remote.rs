//! What every caller of a remote service shares: reading its answer, and deciding when to try again.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use jiff::Timestamp;

use crate::budget::{self, Reserved};

use crate::event::JobError;

/// How much of a service's own answer is read.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// For an answer that is of use only whole, such as a model's.
pub const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// Past this, an answer needs room in the budget.
const FREE_BYTES: usize = 1 << 20;
const ROOM_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(86_400);

/// What an HTTP status that is no success means, unless the service's own codes say otherwise.
pub fn error_of_status(status: u16, why: String, after: Option<Duration>) -> JobError {
    match status {
        408 | 425 | 429 | 500.. => JobError::Retry { why, after },
        _ => JobError::Failed(why),
    }
}

/// The wait after so many failures in a row: 1 s, doubling up to `longest`, with jitter.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(16)).min(longest).mul_f64(rand::random_range(0.75..1.25))
}

/// The start of a body. Once the status is in, a broken body changes nothing.
pub async fn read_bounded(mut response: reqwest::Response) -> String {
    let mut body = Vec::new();
    while let (true, Ok(Some(chunk))) = (body.len() < MAX_OUTPUT_BYTES, response.chunk().await) {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body[..body.len().min(MAX_OUTPUT_BYTES)]).into_owned()
}

/// Why a body was not read to its end.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the answer is larger than {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("the answer found no room in memory beside other large ones")]
    NoRoom,
    #[error("the answer broke off: {0}")]
    Broken(String),
}

/// A body, and its room in the budget.
struct Held {
    bytes: Vec<u8>,
    room: Option<Reserved>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// All of a body of up to `limit` bytes. A large one counts against the budget until it is dropped.
pub async fn read_whole(response: &mut reqwest::Response, limit: u64) -> Result<Bytes, ReadError> {
    let most = response.content_length().unwrap_or(limit);
    if most > limit {
        return Err(ReadError::TooLarge(limit));
    }
    let mut body = Held { bytes: Vec::new(), room: None };
    while let Some(chunk) = response.chunk().await.map_err(|error| ReadError::Broken(describe(error)))? {
        body.bytes.extend_from_slice(&chunk);
        if body.bytes.len() as u64 > limit {
            return Err(ReadError::TooLarge(limit));
        }
        if body.bytes.len() > FREE_BYTES && body.room.is_none() {
            let host = response.url().origin().ascii_serialization();
            let room = tokio::time::timeout(ROOM_WAIT, budget::reserve_for_answer(&host, most as usize)).await;
            body.room = Some(room.map_err(|_| ReadError::NoRoom)?);
        }
    }
    Ok(Bytes::from_owner(body))
}

/// The error and its causes, without the URL, which may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    crate::diag::with_causes(&error.without_url())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_passing_trouble_is_tried_again() {
        let is_retried = |status| matches!(error_of_status(status, String::new(), None), JobError::Retry { .. });
        assert!([408, 425, 429, 500, 503, 529].into_iter().all(is_retried));
        assert!(![301, 400, 401, 404, 409, 413].into_iter().any(is_retried));
    }

    #[test]
    fn the_wait_doubles_up_to_its_bound() {
        for (failures, seconds) in [(0, 1.0), (1, 1.0), (2, 2.0), (6, 32.0), (7, 60.0), (u32::MAX, 60.0)] {
            let wait = backoff(failures, Duration::from_secs(60)).as_secs_f64();
            assert!((0.75 * seconds..=1.25 * seconds).contains(&wait), "{failures}: {wait}");
        }
    }

    #[test]
    fn retry_after_is_read_in_each_form_and_bounded() {
        let wait = |name, value: &str| {
            retry_after(&HeaderMap::from_iter([(http::HeaderName::from_static(name), value.parse().unwrap())]))
        };
        assert_eq!(wait("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(wait("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(wait("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), Some(MAX_WAIT));
        assert_eq!(wait("retry-after", "-1"), None);
    }
}
