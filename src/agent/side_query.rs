//! A question on the side, such as for a summary or a verdict: no session, no tools, no events.

use std::time::Duration;

use super::events::Events;
use super::model_chain::{ModelChain, RetryState};
use super::prompt::{Note, PromptParts};
use crate::effect::JobContext;
use crate::event::usage::Usage;
use crate::event::{JobError, Text};

const TIMEOUT: Duration = Duration::from_secs(120);

/// What is asked, and about what.
pub struct SideQuery<'a> {
    pub preamble: &'a str,
    pub task: Text,
    pub evidence: &'a Text,
    /// A verdict on the first half of something is no verdict.
    pub must_fit: bool,
}

pub async fn ask(
    ctx: JobContext<'_>,
    agent_id: Option<&str>,
    model: Option<&str>,
    SideQuery { preamble, task, evidence, must_fit }: SideQuery<'_>,
    spent: &mut Usage,
) -> Result<String, JobError> {
    let snapshot = ctx.snapshot;
    let mut chain =
        ModelChain::new(snapshot, snapshot.agents.get(agent_id.unwrap_or(&snapshot.agents.default))?, model)?;
    chain.timeout = chain.timeout.min(TIMEOUT);
    let notes = vec![Note { text: evidence, is_fenced: true }];
    let parts = PromptParts { preamble: preamble.into(), task, notes, fence_id: rand::random(), ..Default::default() };
    if must_fit && chain.models.iter().any(|model| !parts.fit(model, 0, &[], &snapshot.env).cuts.is_empty()) {
        return Err(JobError::Failed("it is too long for the model to judge".into()));
    }
    Ok(chain.ask(&Events::new(ctx), &parts, &[], &mut RetryState::default(), spent).await?.reply.text)
}
