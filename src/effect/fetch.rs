//! One request whose whole answer is read, within a limit.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, LINK};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::redirect;
use crate::event::JobError;
use crate::inbound::body::decompress;
use crate::pattern;
use crate::remote::{Body, ReadError, describe, read_whole};

const TIMEOUT: Duration = Duration::from_secs(60);

/// An answer of any status.
pub struct Page {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Decompressed. A large one counts against the budget until it is dropped.
    pub body: Bytes,
}

/// An answer that is too large is [`JobError::Rejected`], and a POST that may have arrived is [`JobError::Unknown`].
pub async fn fetch(request: reqwest::RequestBuilder, limit: u64, owner: &str) -> Result<Page, JobError> {
    let (client, request) = request.timeout(TIMEOUT).build_split();
    let is_post = request.as_ref().is_ok_and(|request| request.method() == http::Method::POST);
    let unread = |error: ReadError| match error {
        ReadError::TooLarge(_) => JobError::Rejected(crate::event::Rejection::Size, error.to_string()),
        _ if is_post => JobError::Unknown(error.to_string()),
        _ => JobError::retry(error.to_string()),
    };
    let failed = |error: reqwest::Error| match is_post && !error.is_connect() {
        true => JobError::Unknown(describe(error)),
        false => JobError::retry(describe(error)),
    };
    let mut request = request.map_err(failed)?;
    request.headers_mut().entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
    let mut response = redirect::execute(&client, request, failed).await?;
    let Body { bytes, mut room } = read_whole(&mut response, limit, owner).await.map_err(unread)?;
    let bytes = decompress(bytes, response.headers(), limit).map_err(|refusal| match refusal.status {
        413 => unread(ReadError::TooLarge(limit)),
        _ => JobError::retry(refusal.reason),
    })?;
    room.iter_mut().for_each(|room| room.shrink_to(bytes.len()));
    let body = Bytes::from_owner(Body { bytes, room });
    Ok(Page { url: response.url().clone(), status: response.status(), headers: response.headers().clone(), body })
}

impl Page {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The `Link` with the relation `next`. It must be at `home`'s origin, since it gets the same credentials.
    pub fn next(&self, home: &Url) -> Result<Option<Url>, JobError> {
        let lines = self.headers.get_all(LINK).iter().filter_map(|line| line.to_str().ok());
        let mut links = lines.flat_map(|line| pattern!(r"<([^>]*)>([^<]*)").captures_iter(line));
        let is_next = pattern!(r#"(?i);\s*rel\s*=\s*(?:next\b|["'](?:[^"']*\s)?next[\s"'])"#);
        let Some(link) = links.find(|link| is_next.is_match(&link[2])) else { return Ok(None) };
        let next = self.url.join(&link[1]).ok().filter(|next| next.origin() == home.origin());
        let mut next = next.ok_or_else(|| JobError::retry("its `Link` to the next page leads to another server"))?;
        // A link never repeats the login that stood in the URL.
        let _ = next.set_username(home.username()).and(next.set_password(home.password()));
        Ok(Some(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(link: &str) -> Result<Option<String>, JobError> {
        let url: Url = "https://a.example/list?page=1".parse().unwrap();
        let headers = HeaderMap::from_iter([(LINK, link.parse().unwrap())]);
        let page = Page { url: url.clone(), status: StatusCode::OK, headers, body: Bytes::new() };
        Ok(page.next(&url)?.map(String::from))
    }

    #[test]
    fn the_next_page_is_found_among_the_links_and_only_at_home() {
        let second = Ok(Some("https://a.example/list?page=2&f=a,b".to_owned()));
        assert_eq!(next(r#"<?page=0>; rel="prev", <?page=2&f=a,b>; rel="next", <?page=9>; rel="last""#), second);
        assert_eq!(next("</list?page=2&f=a,b>;title=x;REL=next"), second);
        assert_eq!(next(r#"</list?page=2&f=a,b>; rel="last next""#), second);
        assert_eq!(next(r#"<?page=2>; rel="next-archive"; title="next""#), Ok(None));
        assert!(next(r#"<https://b.example/list>; rel="next""#).is_err());
    }
}
