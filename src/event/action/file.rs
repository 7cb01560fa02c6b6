//! The `append` and `write` jobs.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Content, JobAction, Queue};
use crate::event::{EventId, Text};

/// A rendered `append` or `write`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileWrite {
    pub agent_id: String,
    pub file: Text,
    pub content: Content,
    pub mode: WriteMode,
}

/// How a file that exists is treated.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Append,
    Replace,
    Number,
}

impl JobAction for FileWrite {
    fn name(&self) -> &'static str {
        if self.mode == WriteMode::Append { "append" } else { "write" }
    }

    fn queue(&self) -> Queue {
        Queue::File
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        Some(format!("file:{}", self.file.to_string().trim_start_matches("./")))
    }

    fn fields(&self) -> Value {
        json!({
            "file": self.file.to_string(),
            "text": self.content.shown_text(),
            "json": self.content.shown_json(),
            "ifExists": (self.mode != WriteMode::Append).then_some(self.mode),
        })
    }
}
