//! The `exec` job.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{JobAction, Queue, shown, table};
use crate::event::Text;

/// A rendered `exec`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    pub agent_id: String,
    pub command: Vec<Text>,
    pub stdin: Option<Text>,
    pub env: Vec<(String, Text)>,
    pub cwd: Option<Text>,
    pub timeout_ms: u64,
    pub repeatable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<super::Keep>,
}

impl JobAction for Exec {
    fn name(&self) -> &'static str {
        "exec"
    }

    fn queue(&self) -> Queue {
        Queue::Exec
    }

    fn target(&self) -> String {
        self.command.first().map(Text::to_string).unwrap_or_default()
    }

    fn fields(&self) -> Value {
        json!({
            "command": self.command.iter().map(Text::to_string).collect::<Vec<_>>(),
            "stdin": shown(&self.stdin),
            "env": table(&self.env),
            "cwd": shown(&self.cwd),
            "keep": self.keep,
            "repeatable": self.repeatable.then_some(true),
        })
    }

    fn is_repeatable(&self) -> bool {
        self.repeatable
    }
}
