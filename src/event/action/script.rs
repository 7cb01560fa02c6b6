//! The `js` job.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{JobAction, Queue};
use crate::event::EventId;

/// A module and one of its exports.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptRef {
    pub module: PathBuf,
    pub export: Option<String>,
}

/// A handler to call with an event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ScriptCall {
    /// A module's export.
    Handler(ScriptRef),
    /// The plugin's `index`-th registration.
    Plugin {
        id: String,
        index: usize,
        timeout_ms: Option<u64>,
        /// From `registerHook`, so that it is called like a directory hook.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_internal: bool,
    },
}

impl JobAction for ScriptCall {
    fn name(&self) -> &'static str {
        "js"
    }

    fn queue(&self) -> Queue {
        Queue::Js
    }

    fn target(&self) -> String {
        match self {
            Self::Handler(script) => script.module.display().to_string(),
            Self::Plugin { id, .. } => id.clone(),
        }
    }

    fn lane(&self, event: Option<EventId>) -> Option<String> {
        match self {
            // A plugin pairs its events, such as a model's input and output, so it gets them in order.
            Self::Plugin { id, is_internal: false, .. } => Some(format!("plugin:{id}")),
            // The handlers of one event run one after another.
            _ => event.map(|event| format!("event:{event}")),
        }
    }

    fn fields(&self) -> Value {
        match self {
            Self::Handler(script) => json!({ "module": script.module, "export": script.export }),
            Self::Plugin { id, .. } => json!({ "plugin": id }),
        }
    }
}
