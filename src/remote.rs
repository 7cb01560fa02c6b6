//! What every caller of a remote service shares: reading its answer, and deciding when to try again.

use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use jiff::Timestamp;

use crate::budget::{self, Reserved};
use crate::event::JobError;
use crate::spool;

/// How much of a service's own answer is read.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// For an answer that is of use only whole, such as a model's.
pub const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// A caller may hold one answer while it waits for another, so this wait must have an end.
const ROOM_WAIT: Duration = Duration::from_secs(300);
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
    #[error("the answer cannot be put on the disk: {0}")]
    Disk(#[from] io::Error),
    #[error("the answer broke off: {0}")]
    Broken(String),
}

/// A body, with the room in the budget that a large one has until it is dropped.
pub struct Body {
    pub bytes: Bytes,
    pub room: Option<Reserved>,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// All of a body of up to `limit` bytes. It takes its room only once it is whole, so that a slow server holds none.
pub async fn read_whole(response: &mut reqwest::Response, limit: u64, owner: &str) -> Result<Body, ReadError> {
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(ReadError::TooLarge(limit));
    }
    let (mut arrived, mut length) = (spool::new(spool::SMALL_BYTES), 0);
    while let Some(chunk) = response.chunk().await.map_err(|error| ReadError::Broken(describe(error)))? {
        length += chunk.len() as u64;
        if length > limit {
            return Err(ReadError::TooLarge(limit));
        }
        arrived.write_all(&chunk)?;
    }
    // One that is still compressed may yet grow to the limit.
    let most = if response.headers().contains_key(http::header::CONTENT_ENCODING) { limit } else { length } as usize;
    let mut room = None;
    if most > spool::SMALL_BYTES {
        let reserving = tokio::time::timeout(ROOM_WAIT, budget::reserve_for_answer(owner, most));
        room = Some(reserving.await.map_err(|_| ReadError::NoRoom)?);
    }
    Ok(Body { bytes: spool::read(&mut arrived, 0..length)?.into(), room })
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
