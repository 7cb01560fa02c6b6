//! A comment that is posted once, and updated by its key.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Calls, api};
use crate::event::{JobError, Text};
use crate::inbound::own_comment::{Signer, tag};
use crate::pattern;
use crate::store::DedupeKey;

/// GitHub takes 65,536 characters, marker and all.
const MAX_CHARACTERS: usize = 65_000;
const CUT: &str = "\n\n… (cut: GitHub takes no longer comment)";
/// GitHub gives up on a request after this long, so one that was cut off has by then made its comment or never will.
const REQUEST_LIFETIME: Duration = Duration::from_secs(10);
/// After that, the comment is looked for by its marker.
const KEY_MEMORY: Duration = Duration::from_secs(180 * 86_400);

/// What a job knows of its earlier tries.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Progress {
    /// If one may have posted: from when on its comment is sure to be listed.
    listed_from: Option<Timestamp>,
}

impl Calls<'_> {
    pub(super) async fn comment(&self, text: &Text, key: Option<&str>) -> Result<Value, JobError> {
        let (ctx, snapshot) = (self.ctx, self.ctx.snapshot);
        let text = snapshot
            .env
            .require(&text.clone().map_values(|value| snapshot.scrub(value)))
            .map_err(|why| ctx.unset(why))?;
        let cut = text.char_indices().nth(MAX_CHARACTERS).map(|(end, _)| [&text[..end], CUT].concat());
        let signer = self.signer(self.repository, self.number)?;
        let shown = cut.as_deref().unwrap_or(&text);
        // In a block that is never closed, the marker would show.
        let is_open = pattern!(r"(?m)^```[^`\n]*$").find_iter(shown).count() % 2 == 1;
        let body =
            json!({ "body": signer.mark(&[shown, if is_open { "\n```" } else { "" }].concat(), key, ctx.job.id) });
        let place = format!("{}/{}#{}", snapshot.github.api_root, self.repository.to_lowercase(), self.number);
        let memory = key.map(|key| DedupeKey::new(&["comment", &place, key], KEY_MEMORY));

        let (comment, is_update) = match self.posted_earlier().await? {
            Some(comment) => (comment, false),
            None => match self.update(memory.as_ref().zip(key), &signer, &body).await? {
                Some(comment) => (comment, true),
                None => (self.post(&body).await?, false),
            },
        };
        if let Some(memory) = &memory {
            ctx.store.note_remote_id(memory, comment["id"].clone()).await?;
        }
        let mut result = json!({ "output": { "id": comment["id"], "url": comment["html_url"], "updated": is_update } });
        if cut.is_some() {
            result["cut"] = json!(["comment"]);
        }
        Ok(result)
    }

    fn signer<'s>(&'s self, repository: &'s str, number: u64) -> Result<Signer<'s>, JobError> {
        let github = &self.ctx.snapshot.github;
        let missing = || JobError::paused(api::RESOURCE, github.credential.clone().err().unwrap_or_default());
        Ok(Signer { secret: github.secret().ok_or_else(missing)?, repository, number })
    }

    /// The comments and reviews that `api` posts or edits must not fire rules either.
    pub(super) fn mark_comments(&self, path: &str, body: &mut Value) {
        let place = pattern!(r"^/repos/([^/]+/[^/]+)/(?:issues|pulls)/([0-9]+)/(?:comments|reviews)\b").captures(path);
        let Some(signer) = place.and_then(|it| self.signer(it.get(1)?.as_str(), it[2].parse().ok()?).ok()) else {
            return;
        };
        let mark = |comment: &mut Value| {
            if let Some(Value::String(text)) = comment.get_mut("body") {
                *text = signer.mark(text, None, self.ctx.job.id);
            }
        };
        mark(body);
        body.get_mut("comments").and_then(Value::as_array_mut).into_iter().flatten().for_each(mark);
    }

    /// The comment of an earlier try whose end is not known. Nobody else can know the job's tag.
    async fn posted_earlier(&self) -> Result<Option<Value>, JobError> {
        let Progress { listed_from: Some(listed_from) } = self.ctx.job.progress() else { return Ok(None) };
        let own = format!(" {} ", tag(self.ctx.job.id));
        loop {
            let wait = Duration::try_from(listed_from.duration_since(Timestamp::now())).ok();
            match (self.find(|comment| comment.contains(&own)).await?, wait) {
                (None, Some(wait)) if wait <= REQUEST_LIFETIME => tokio::time::sleep(wait).await,
                (found, _) => return Ok(found),
            }
        }
    }

    /// `None` if there is no comment with this key, or none any more.
    async fn update(
        &self,
        key: Option<(&DedupeKey, &str)>,
        signer: &Signer<'_>,
        body: &Value,
    ) -> Result<Option<Value>, JobError> {
        let Some((memory, key)) = key.map(|(memory, key)| (memory, tag(key))) else { return Ok(None) };
        let id = match self.ctx.store.remote_id(memory).await? {
            Some(id) => id.as_u64(),
            None => self.find(|comment| signer.key_of(comment) == Some(&key)).await?.and_then(|it| it["id"].as_u64()),
        };
        let Some(id) = id else { return Ok(None) };
        let page = self
            .api
            .send(Method::PATCH, &self.api.url(&format!("issues/comments/{id}")), api::JSON, Some(body))
            .await?;
        if page.status == 404 { Ok(None) } else { api::read(&self.successful(page).await?).map(Some) }
    }

    async fn post(&self, body: &Value) -> Result<Value, JobError> {
        self.ctx.checkpoint(Progress { listed_from: Some(Timestamp::now() + REQUEST_LIFETIME) }).await?;
        let posted =
            self.call(Method::POST, &self.api.url(&format!("issues/{}/comments", self.number)), Some(body)).await;
        if matches!(posted, Err(JobError::Retry { .. } | JobError::Paused { .. })) {
            self.ctx.checkpoint(Progress { listed_from: Some(Timestamp::now()) }).await?;
        }
        api::read(&posted?)
    }

    /// The oldest that fits: a stranger's copy comes after ours.
    async fn find(&self, fits: impl Fn(&str) -> bool) -> Result<Option<Value>, JobError> {
        let mut pages = self.pages(&format!("issues/{}/comments", self.number));
        while let Some(comments) = pages.next::<Vec<Value>>().await? {
            if let Some(found) = comments.into_iter().find(|it| it["body"].as_str().is_some_and(&fits)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
