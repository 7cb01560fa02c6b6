//! The `github` action.

mod api;
mod comment;
pub mod cut;
mod get;
mod pages;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

pub use self::api::{Access, GithubApi};
use super::fetch::Page;
use super::{JobContext, JobOutput, Performed, capture};
use crate::event::action::{Content, GithubCall, GithubOperation, JobAction, MAX_RESULT_BYTES};
use crate::event::{JobError, Text, Trust};
use crate::lang::value::{items, text, truncate};
use crate::pattern;
use crate::rule::guard::url::escape;

/// So that a job that was paused just now is in the store when the pause ends.
const RESUME_MARGIN: Duration = Duration::from_millis(250);

/// One job's calls.
struct Calls<'a> {
    ctx: JobContext<'a>,
    api: GithubApi<'a>,
    repository: &'a str,
    number: u64,
}

pub async fn perform(ctx: JobContext<'_>, call: &GithubCall) -> Performed {
    let repository = call.repository.as_deref().unwrap_or_default();
    let path = if let GithubOperation::Api { path, .. } = &call.operation { path.to_string() } else { String::new() };
    let owner = match pattern!(r"^/(repos/[^/?]+/[^/?]+|orgs/[^/?]+)").captures(&path) {
        Some(found) => found[1].to_owned(),
        None => call.repository.as_ref().map(|name| format!("repos/{name}")).unwrap_or_default(),
    };
    let api = GithubApi::new(ctx.services, &ctx.snapshot.github, &owner);
    let calls = Calls { ctx, api, repository, number: call.number.unwrap_or_default() };
    match ctx.services.unless_refused(&[api::RESOURCE], calls.perform(&call.operation)).await {
        Ok(result) => Ok(JobOutput::new(result, Trust::External)),
        Err(JobError::Retry { after: Some(_), .. }) if let Some((wait, why)) = ctx.services.github.limit() => {
            let ended = ctx.services.pause_ended.clone();
            tokio::spawn(async move {
                tokio::time::sleep(wait + RESUME_MARGIN).await;
                ended.notify_one();
            });
            Err(JobError::paused("GitHub's rate limit", why))
        }
        Err(error) if call.is_repeatable() => Err(error.into_repeatable().reworded(|why| ctx.snapshot.scrub(why))),
        Err(error) => Err(error.reworded(|why| ctx.snapshot.scrub(why))),
    }
}

impl Calls<'_> {
    async fn perform(&self, operation: &GithubOperation) -> Result<Value, JobError> {
        let issue = self.api.url(&format!("issues/{}", self.number));
        match operation {
            GithubOperation::Comment { text, key } => self.comment(text, key.as_deref()).await,
            GithubOperation::Label(names) => {
                if !names.is_empty() {
                    self.call(Method::POST, &format!("{issue}/labels"), Some(&json!({ "labels": names }))).await?;
                }
                Ok(json!({ "output": { "labels": names } }))
            }
            GithubOperation::Unlabel(names) => {
                for name in names {
                    let page = self
                        .api
                        .send(Method::DELETE, &format!("{issue}/labels/{}", escape(name)), api::JSON, None)
                        .await?;
                    // A repository that the credential may not see is a 404 too.
                    if page.status != 404 || !String::from_utf8_lossy(&page.body).contains("Label does not exist") {
                        self.successful(page).await?;
                    }
                }
                Ok(json!({ "output": { "labels": names } }))
            }
            GithubOperation::Close => {
                self.call(Method::PATCH, &issue, Some(&json!({ "state": "closed" }))).await?;
                Ok(json!({ "output": { "state": "closed" } }))
            }
            GithubOperation::Diff { max_bytes } => self.diff(*max_bytes).await,
            GithubOperation::FailedLogs { attempt, max_bytes } => self.failed_logs(*attempt, *max_bytes).await,
            GithubOperation::Api { method, path, json, repeatable } => self.any(method, path, json, *repeatable).await,
        }
    }

    async fn call(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Page, JobError> {
        self.successful(self.api.send(method, url, api::JSON, body).await?).await
    }

    /// A failure's status is noted for `@errors`.
    async fn successful(&self, page: Page) -> Result<Page, JobError> {
        if !page.status.is_success() && self.ctx.job.spec.step.is_some() {
            self.ctx.checkpoint(json!({ crate::store::FAILED_STATUS: page.status.as_u16() })).await?;
        }
        let advice =
            if page.status == 404 { "; check the name and number, and that the credential may see it" } else { "" };
        api::successful(page).map_err(|error| error.reworded(|why| format!("{why}{advice}")))
    }

    async fn any(
        &self,
        method: &str,
        path: &Text,
        json: &Option<Content>,
        repeatable: bool,
    ) -> Result<Value, JobError> {
        let (ctx, env) = (self.ctx, &self.ctx.snapshot.env);
        let path = env.require(path).map_err(|why| ctx.unset(why))?;
        json.iter().try_for_each(|json| env.require(json.text()).map(drop)).map_err(|why| ctx.unset(why))?;
        let mut body: Option<Value> =
            json.as_ref().and_then(|json| serde_json::from_str(&json.filled(|name| env.get(name))).ok());
        if let Some(body) = &mut body {
            self.mark_comments(&path, body);
        }
        let method = method.parse().map_err(|_| JobError::Failed(format!("`{method}` is no method")))?;
        let page =
            self.api.send(method, &format!("{}{path}", ctx.snapshot.github.api_root), api::JSON, body.as_ref()).await?;
        // GitHub may have acted before it failed.
        let is_unsure = page.status.is_server_error() && !repeatable;
        let page = self
            .successful(page)
            .await
            .map_err(|error| if is_unsure { JobError::Unknown(error.into()) } else { error })?;
        let answer = ctx.scrub(&String::from_utf8_lossy(&page.body), json.iter().map(Content::text));
        if answer.len() > MAX_RESULT_BYTES {
            return Ok(capture::lost("it is over 1 MiB"));
        }
        let answer: Value =
            crate::event::json::parse(&answer).unwrap_or_else(|_| Some(answer).filter(|it| !it.is_empty()).into());
        match items(&answer["errors"]).next().filter(|_| path == "/graphql") {
            Some(error) => {
                Err(JobError::Failed(format!("GitHub answered: {}", truncate(&text(&error["message"]), 300))))
            }
            None => Ok(json!({ "output": answer, "status": page.status.as_u16() })),
        }
    }
}
