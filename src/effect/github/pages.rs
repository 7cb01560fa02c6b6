//! A list on GitHub, page by page.

use http::Method;
use serde::de::DeserializeOwned;

use super::{Calls, api};
use crate::event::JobError;

/// GitHub's longest lists here have 30: the 3,000 files of a pull request.
const MAX_PAGES: usize = 100;

/// The pages that are still to be read.
pub struct Pages<'a> {
    calls: &'a Calls<'a>,
    next: Option<String>,
    read: usize,
}

impl Calls<'_> {
    /// Of a list under the repository.
    pub(super) fn pages(&self, list: &str) -> Pages<'_> {
        Pages { calls: self, next: Some(self.api.url(&format!("{list}?per_page=100"))), read: 0 }
    }
}

impl Pages<'_> {
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, JobError> {
        let Some(url) = self.next.take() else { return Ok(None) };
        if self.read == MAX_PAGES {
            return Err(JobError::Failed(format!("GitHub's list goes on for more than {MAX_PAGES} pages")));
        }
        let page = self.calls.call(Method::GET, &url, None).await?;
        (self.next, self.read) = (self.calls.api.next_page(&page)?, self.read + 1);
        api::read(&page).map(Some)
    }
}
