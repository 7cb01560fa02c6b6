//! `get`: a pull request's diff, and the logs of a run's failed jobs.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Calls;
use super::cut::{self, LogReader};
use crate::event::{JobError, Rejection};
use crate::lang::value::{items, text};

const DEFAULT_BYTES: usize = 100 << 10;
/// A matrix may fail a hundred times alike.
const MAX_LOGS: usize = 10;

/// A changed file, as the list of them has it.
#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
    previous_filename: Option<String>,
    /// A binary or very large file has none.
    patch: Option<String>,
}

impl Calls<'_> {
    fn room(&self, asked: Option<u64>) -> usize {
        let of_model = || self.ctx.snapshot.message_room_of(&self.ctx.job.spec.rule).unwrap_or(DEFAULT_BYTES);
        asked.map_or_else(|| of_model().clamp(2 << 10, DEFAULT_BYTES), |bytes| bytes as usize)
    }

    /// As it is cut, a text says so in its first line.
    fn result(&self, text: String) -> Value {
        let cut = text.starts_with(cut::NOTE).then_some(["output"]);
        crate::event::action::without_nulls(json!({ "output": self.ctx.snapshot.scrub(&text), "cut": cut })).into()
    }

    pub(super) async fn diff(&self, max_bytes: Option<u64>) -> Result<Value, JobError> {
        let (url, room) = (self.api.url(&format!("pulls/{}", self.number)), self.room(max_bytes));
        let diff = match self.api.send(Method::GET, &url, "application/vnd.github.diff", None).await {
            Ok(page) if !matches!(page.status.as_u16(), 406 | 422) => {
                cut::diff(&String::from_utf8_lossy(&self.successful(page).await?.body), room, true)
            }
            Ok(_) | Err(JobError::Rejected(Rejection::Size, _)) => cut::diff(&self.patches(room).await?, room, false),
            Err(error) => return Err(error),
        };
        Ok(self.result(diff))
    }

    /// In place of a diff that is too large for GitHub to give. What could never be shown is not kept.
    async fn patches(&self, room: usize) -> Result<String, JobError> {
        let (mut diff, mut pages) = (String::new(), self.pages(&format!("pulls/{}/files", self.number)));
        while let Some(files) = pages.next::<Vec<_>>().await? {
            for ChangedFile { filename, previous_filename, patch } in files {
                let [old, new] =
                    [previous_filename.as_ref().unwrap_or(&filename), &filename].map(|it| it.replace('\n', " "));
                let patch = patch.unwrap_or("[GitHub gives no lines of this file]".into());
                let most = if diff.len() > 8 << 20 { 2 * cut::MIN_SHARE } else { room + 1 };
                diff += &format!("diff --git a/{old} b/{new}\n{}\n", &patch[..patch.floor_char_boundary(most)]);
            }
        }
        Ok(diff)
    }

    pub(super) async fn failed_logs(&self, attempt: Option<u64>, max_bytes: Option<u64>) -> Result<Value, JobError> {
        let attempt = attempt.map(|attempt| format!("/attempts/{attempt}")).unwrap_or_default();
        let mut pages = self.pages(&format!("actions/runs/{}{attempt}/jobs", self.number));
        let (mut failed, mut cancelled, room) = (Vec::new(), Vec::new(), self.room(max_bytes));
        while let Some(page) = pages.next::<Value>().await? {
            for job in items(&page["jobs"]) {
                match job["conclusion"].as_str() {
                    Some("failure" | "timed_out") => failed.push(job.clone()),
                    Some("cancelled") => cancelled.push(job.clone()),
                    _ => {}
                }
            }
        }
        // A job that runs out of time is cancelled.
        let (jobs, mut logs) = (if failed.is_empty() { cancelled } else { failed }, Vec::new());
        for job in jobs.iter().take(MAX_LOGS.min(room / cut::MIN_SHARE).max(1)) {
            let url = self.api.url(&format!("actions/jobs/{}/logs", job["id"].as_u64().unwrap_or_default()));
            let step = items(&job["steps"]).find(|step| step["conclusion"] == "failure");
            let step = step.map(|step| format!(", step {}", step["name"])).unwrap_or_default();
            let title = format!("Job {}{step}: {}", job["name"], text(&job["conclusion"]));
            let mut reader = LogReader::new(title, room);
            if !self.api.download(&url, |chunk| reader.push(chunk)).await? {
                reader.push(b"[GitHub has no log of it]");
            }
            logs.push(reader.finish());
        }
        Ok(self.result(cut::logs(&logs, jobs.len(), room)))
    }
}
