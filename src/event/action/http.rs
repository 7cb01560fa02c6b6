//! The `http` job.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Content, JobAction, Queue, table};
use crate::event::Text;

/// A rendered `http`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpCall {
    pub method: String,
    pub url: Text,
    pub headers: Vec<(String, Text)>,
    pub body: Option<Content>,
    pub sign: Vec<SecretSource>,
    pub timeout_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<super::Keep>,
}

/// The place of a secret. A stored job holds this, never the secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Text(Text),
    File(Text),
}

impl JobAction for HttpCall {
    fn name(&self) -> &'static str {
        "http"
    }

    fn queue(&self) -> Queue {
        Queue::Http
    }

    fn target(&self) -> String {
        let url = self.url.to_string();
        url.split_once("//").map_or(&*url, |(_, rest)| rest).split(['/', '?', '#']).next().unwrap_or_default().into()
    }

    fn fields(&self) -> Value {
        json!({
            "method": self.method,
            "url": self.url.to_string(),
            "headers": table(&self.headers),
            "body": self.body.as_ref().and_then(Content::shown_text),
            "json": self.body.as_ref().and_then(Content::shown_json),
            "keep": self.keep,
            "sign": (!self.sign.is_empty()).then_some(true),
        })
    }
}
