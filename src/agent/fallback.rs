//! Gets a reply from the first of an agent's models that will give one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::model::{self, Reply};
use super::prompt::Material;
use crate::config::{Agent, Model, Snapshot};
use crate::effect::Attempt;
use crate::event::Setback;
use crate::event::action::Thinking;
use crate::store::Message;

const MOST_SHRINKS: u32 = 8;
/// A call that timed out may still have been paid for, so this is not tried for a whole day.
const MOST_TIMEOUTS: u32 = 3;

/// Whom to ask, and how.
pub struct Panel {
    /// The chosen model, then the fallbacks. Never empty.
    pub models: Vec<Model>,
    pub thinking: Option<Thinking>,
    pub timeout: Duration,
}

/// What earlier attempts found out.
#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lessons {
    shrinks: u32,
    timeouts: u32,
}

pub struct Replied {
    pub reply: Reply,
    pub model: String,
    pub notes_taken: usize,
    pub asked: String,
}

impl Panel {
    pub fn new(snapshot: &Snapshot, agent: &Agent, chosen: Option<&str>) -> Result<Self, Setback> {
        let first = chosen.or(agent.models.first().map(String::as_str)).ok_or_else(|| {
            let why = "no model is configured: set agents.defaults.model in openclaw.json, for one to \
                       \"anthropic/claude-sonnet-5\" with ANTHROPIC_API_KEY in the environment";
            Setback::Paused { resource: "the agent".into(), why: why.into() }
        })?;
        let models = &snapshot.models;
        let first = models.resolve(first).map_err(Setback::Failed)?;
        let name = first.name();
        let allows = |entry: &String| {
            entry.strip_suffix('*').map_or(models.full_name(entry) == name, |prefix| name.starts_with(prefix))
        };
        if chosen.is_some()
            && !agent.allowed_models.is_empty()
            && !agent.allowed_models.iter().chain(&agent.models).any(allows)
        {
            return Err(Setback::Failed(format!("the model {name} is not in the agent's modelPolicy.allow")));
        }
        let fallbacks = agent.models.iter().skip(1).filter(|fallback| models.full_name(fallback) != name);
        let models =
            [first].into_iter().chain(fallbacks.filter_map(|fallback| models.resolve(fallback).ok())).collect();
        Ok(Self { models, thinking: agent.thinking, timeout: agent.timeout })
    }

    pub async fn ask(
        &self,
        attempt: Attempt<'_>,
        material: &Material<'_>,
        steps: &[Message],
        lessons: &mut Lessons,
    ) -> Result<Replied, Setback> {
        let (env, known, mut setbacks) = (&attempt.snapshot.env, *lessons, Vec::new());
        for model in &self.models {
            let prompt = material.fit(model, known.shrinks, steps, env);
            let smaller = || {
                (known.shrinks + 1..=MOST_SHRINKS)
                    .find(|shrink| material.fit(model, *shrink, steps, env).size() < prompt.size())
            };
            setbacks.push(
                match tokio::time::timeout(self.timeout, model::ask(attempt.outside, model, &prompt, self.thinking))
                    .await
                {
                    Ok(Ok(reply)) => {
                        return Ok(Replied {
                            reply,
                            model: model.name(),
                            notes_taken: prompt.notes_taken,
                            asked: prompt.user_as_stored,
                        });
                    }
                    Ok(Err(setback)) => match model::is_too_large(&setback).then(smaller).flatten() {
                        Some(shrinks) => {
                            lessons.shrinks = shrinks;
                            Setback::Retry { why: setback.why().to_owned(), after: Some(Duration::ZERO) }
                        }
                        None => setback,
                    },
                    Err(_) => {
                        lessons.timeouts = known.timeouts + 1;
                        let why =
                            format!("{} timed out after {}", model.name(), humantime::format_duration(self.timeout));
                        if lessons.timeouts < MOST_TIMEOUTS { Setback::retry(why) } else { Setback::Failed(why) }
                    }
                },
            );
        }
        let reasons: indexmap::IndexSet<_> = setbacks.iter().map(|setback| setback.why().to_owned()).collect();
        let most_hopeful = setbacks.into_iter().min_by_key(|setback| match setback {
            Setback::Retry { .. } => 0,
            Setback::Paused { .. } => 1,
            _ => 2,
        });
        Err(most_hopeful.unwrap_or(Setback::Failed(String::new())).reworded(|_| Vec::from_iter(reasons).join("; ")))
    }
}
