//! Gets a reply from the first of an agent's models that will give one.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::events::Events;
use super::model::{self, Reply};
use super::model_events::Call;
use super::prompt::{Cut, Prompt, PromptParts};
use crate::config::{Agent, Model, Snapshot};
use crate::event::action::Thinking;
use crate::event::usage::Usage;
use crate::event::{JobError, Rejection};
use crate::store::Message;

const MAX_SHRINKS: u32 = 8;
/// A call that timed out may still have been paid for, so this is not tried for a whole day.
const MAX_TIMEOUTS: u32 = 3;

/// The models that a turn may ask, with their settings.
pub struct ModelChain {
    /// The chosen model, then the fallbacks. Never empty.
    pub models: Vec<Model>,
    pub thinking: Option<Thinking>,
    pub timeout: Duration,
}

/// What earlier attempts found out.
#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryState {
    pub shrinks: u32,
    timeouts: u32,
}

/// A reply, with who gave it and to what.
pub struct ChainReply {
    pub reply: Reply,
    pub model: String,
    pub notes_taken: usize,
    pub asked: String,
    pub cuts: Vec<Cut>,
}

impl ModelChain {
    pub fn new(snapshot: &Snapshot, agent: &Agent, chosen: Option<&str>) -> Result<Self, JobError> {
        let first = chosen.or(agent.models.first().map(String::as_str)).ok_or_else(|| {
            let why = "no model is configured: set agents.defaults.model in openclaw.json, for one to \
                       \"anthropic/claude-sonnet-5\" with ANTHROPIC_API_KEY in the environment";
            JobError::Paused { resource: "the agent".into(), why: why.into() }
        })?;
        let models = &snapshot.models;
        let first = models.resolve(first).map_err(JobError::Failed)?;
        let name = first.name();
        let allows = |entry: &String| {
            entry.strip_suffix('*').map_or(models.full_name(entry) == name, |prefix| name.starts_with(prefix))
        };
        if chosen.is_some()
            && !agent.allowed_models.is_empty()
            && !agent.allowed_models.iter().chain(&agent.models).any(allows)
        {
            return Err(JobError::Failed(format!("the model {name} is not in the agent's modelPolicy.allow")));
        }
        let fallbacks = agent.models.iter().skip(1).filter(|fallback| models.full_name(fallback) != name);
        let models =
            [first].into_iter().chain(fallbacks.filter_map(|fallback| models.resolve(fallback).ok())).collect();
        Ok(Self { models, thinking: agent.thinking, timeout: agent.timeout })
    }

    pub async fn ask(
        &self,
        events: &Events<'_>,
        parts: &PromptParts<'_>,
        steps: &[Message],
        retries: &mut RetryState,
        spent: &mut Usage,
    ) -> Result<ChainReply, JobError> {
        let ctx = events.ctx;
        let (env, known, mut errors) = (&ctx.snapshot.env, *retries, Vec::new());
        for model in &self.models {
            if ctx.job.is_by_hand() {
                ctx.services.forget_wait(&model.name());
            }
            let prompt = parts.fit(model, known.shrinks, steps, env);
            if parts.must_fit && prompt.cuts.iter().any(|cut| matches!(cut, Cut::Task | Cut::Message)) {
                let why =
                    format!("its text does not fit the window of {}; cut it with `keep` or `truncate`", model.name());
                errors.push(JobError::Failed(why));
                continue;
            }
            let smaller = || {
                (known.shrinks + 1..=MAX_SHRINKS)
                    .find(|shrink| parts.fit(model, *shrink, steps, env).size() < prompt.size())
            };
            let (call, began) = (Call::start(events, model).await?, Instant::now());
            let answer =
                tokio::time::timeout(self.timeout, model::ask(ctx.services, model, &prompt, self.thinking, spent))
                    .await;
            call.end(began.elapsed(), matches!(answer, Ok(Ok(_)))).await?;
            errors.push(match answer {
                Ok(Ok(reply)) => {
                    let Prompt { notes_taken, user_as_stored: asked, mut cuts, .. } = prompt;
                    cuts.extend(reply.lacked_tools.then_some(Cut::Tools));
                    cuts.extend(reply.cut_by.map(|_| Cut::Reply));
                    return Ok(ChainReply { reply, model: model.name(), notes_taken, asked, cuts });
                }
                Ok(Err(JobError::Rejected(Rejection::Size, why))) if let Some(shrinks) = smaller() => {
                    retries.shrinks = shrinks;
                    JobError::Retry { why, after: Some(Duration::ZERO) }
                }
                Ok(Err(error)) => error,
                Err(_) => {
                    retries.timeouts = known.timeouts + 1;
                    let why = format!("{} timed out after {}", model.name(), humantime::format_duration(self.timeout));
                    if retries.timeouts < MAX_TIMEOUTS { JobError::retry(why) } else { JobError::Failed(why) }
                }
            });
        }
        let reasons: indexmap::IndexSet<_> = errors.iter().map(|error| error.why().to_owned()).collect();
        let most_hopeful = errors.into_iter().min_by_key(|error| match error {
            JobError::Retry { .. } | JobError::Held { .. } => 0,
            JobError::Paused { .. } => 1,
            JobError::Rejected(..) => 2,
            _ => 3,
        });
        Err(most_hopeful.unwrap_or(JobError::Failed(String::new())).reworded(|_| Vec::from_iter(reasons).join("; ")))
    }
}
