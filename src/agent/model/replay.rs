//! Which of a turn's earlier thoughts may go back to the model.
//!
//! A thought is of use only to the model that had it. Claude's is also signed over all that stood before it, and is
//! refused once a workspace file has changed or a result was shortened.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::agent::prompt::Prompt;
use crate::config::Model;

/// The thoughts that still hold for one prompt.
pub struct Replay<'a> {
    /// One for each of its steps.
    pub verbatim: Vec<Option<&'a Value>>,
    /// Of what a new thought depends on.
    digest: Sha256,
}

impl<'a> Replay<'a> {
    pub fn of(model: &Model, prompt: &'a Prompt) -> Self {
        let digest = Sha256::new_with_prefix(format!("{:?} {}", model.api, model.name()));
        let mut replay = Self { verbatim: Vec::new(), digest };
        let is_signed = model.is_claude() && !prompt.tools.is_empty();
        if is_signed {
            replay.digest.update(json!([prompt.system, prompt.tools, prompt.history, prompt.user]).to_string());
        }
        for step in &prompt.steps {
            let kept = step.verbatim.as_ref().filter(|it| it["after"] == replay.mark()).map(|it| &it["reply"]);
            if is_signed {
                replay.digest.update(json!([step.text, step.calls, kept.is_some()]).to_string());
            }
            replay.verbatim.push(kept);
        }
        replay
    }

    /// The reply to this prompt, as its step keeps it.
    pub fn bind(&self, reply: Value) -> Value {
        json!({ "after": self.mark(), "reply": reply })
    }

    fn mark(&self) -> String {
        hex::encode(&self.digest.clone().finalize()[..12])
    }
}
