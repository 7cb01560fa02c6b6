//! The mail that gog has not reported yet.
//!
//! gog keeps a cursor into the mailbox's history, and on each push reports all that came after it. Registering the
//! watch moves the cursor to the present, so whatever is still unreported then is lost.

use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::program::{Programs, words};
use crate::remote::describe;

/// How long a gog that has just been started may take to listen.
const START_UP: Duration = Duration::from_secs(10);
const PUSH_TIMEOUT: Duration = Duration::from_secs(300);
/// A busy mailbox may never stand still.
const MAX_PUSHES: usize = 5;

/// One mailbox's unreported mail, and the address at which gog takes pushes for it.
#[derive(PartialEq)]
pub struct Backlog {
    pub account: String,
    pub push_url: String,
    pub push_token: String,
}

impl Backlog {
    /// The history id up to which gog has reported. `None` before the first registration.
    pub async fn cursor(&self, programs: &Programs) -> Result<Option<u64>, String> {
        let status = words!["gog", "gmail", "watch", "status", "--account", self.account, "--json"];
        let printed = match programs.run(&status).await {
            Err(why) if why.contains("watch state not found") => return Ok(None),
            outcome => outcome?,
        };
        let status: Value = serde_json::from_str(&printed).unwrap_or_default();
        match status["watch"]["historyId"].as_str() {
            Some("") => Ok(None),
            id => {
                id.and_then(|id| id.parse().ok()).map(Some).ok_or("`gog gmail watch status` gave no historyId".into())
            }
        }
    }

    /// Has the running gog report everything after `cursor`, and gives the cursor that it then has.
    pub async fn drain(&self, programs: &Programs, mut cursor: u64) -> Result<u64, String> {
        for _ in 0..MAX_PUSHES {
            self.push(cursor.saturating_add(1))
                .await
                .map_err(|why| format!("gog has not reported the waiting mail: {why}"))?;
            match self.cursor(programs).await? {
                Some(moved) if moved != cursor => cursor = moved,
                _ => break,
            }
        }
        Ok(cursor)
    }

    /// Notifies gog as Pub/Sub would. It answers once the gateway has taken the mail.
    async fn push(&self, history_id: u64) -> Result<(), String> {
        let data = json!({ "emailAddress": self.account, "historyId": history_id.to_string() }).to_string();
        let body = json!({ "message": { "data": base64::engine::general_purpose::STANDARD.encode(data) } }).to_string();
        let client =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy().tls_certs_only([]);
        let client = client.timeout(PUSH_TIMEOUT).build().map_err(describe)?;
        let began = Instant::now();
        loop {
            match client.post(&self.push_url).header("x-gog-token", &self.push_token).body(body.clone()).send().await {
                Ok(answer) if answer.status().is_success() => return Ok(()),
                Ok(answer) => return Err(format!("it answered {}", answer.status())),
                Err(error) if error.is_connect() && began.elapsed() < START_UP => {
                    sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(describe(error)),
            }
        }
    }
}
