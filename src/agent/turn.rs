//! Gets a reply from the first of an agent's models that will give one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::model::{self, Reply};
use super::prompt::Material;
use super::reply::Disposition;
use crate::config::{Agent, Model};
use crate::effect::Attempt;
use crate::event::action::Thinking;
use crate::event::{Provenance, Setback};
use crate::store::{Exchange, Message, Role};

const MOST_SHRINKS: u32 = 6;
/// A call that timed out may still have been paid for, so this is not tried for a whole day.
const MOST_TIMEOUTS: u32 = 3;

/// What a run chooses in place of its agent's settings.
#[derive(Default)]
pub struct Overrides<'a> {
    pub model: Option<&'a str>,
    pub thinking: Option<Thinking>,
    pub timeout: Option<Duration>,
}

pub struct Answered {
    pub reply: Reply,
    pub notes_taken: usize,
    model: String,
    asked: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    shrinks: u32,
    timeouts: u32,
}

pub fn preamble(attempt: Attempt, agent_id: &str) -> String {
    let now = jiff::Timestamp::now().to_zoned_datetime(attempt.snapshot.agents.timezone.clone());
    format!(
        "You are `{agent_id}`, an assistant that works for one owner. An event started this turn, and nobody is there to answer \
         questions. Reply in plain text, fit for a chat. If there is nothing worth telling, reply with exactly NO_REPLY. It is {}.",
        now.strftime("%A %Y-%m-%d %H:%M %Z")
    )
}

pub async fn ask(
    attempt: Attempt<'_>,
    agent: &Agent,
    overrides: Overrides<'_>,
    material: &Material<'_>,
) -> Result<Answered, Setback> {
    let mut progress: Progress = Progress::deserialize(&attempt.job.progress).unwrap_or_default();
    let timeout = overrides.timeout.unwrap_or(agent.timeout);
    let (mut setbacks, mut is_too_large, mut has_timed_out) = (Vec::new(), false, false);
    for model in candidates(attempt, agent, overrides.model)? {
        let prompt = material.fit(&model, progress.shrinks, &attempt.snapshot.env);
        let name = format!("{}/{}", model.provider.id, model.id);
        let asking = model::ask(attempt.outside, &model, &prompt, overrides.thinking.or(agent.thinking));
        setbacks.push(match tokio::time::timeout(timeout, asking).await {
            Ok(Ok(reply)) => {
                return Ok(Answered {
                    reply,
                    notes_taken: prompt.notes_taken,
                    model: name,
                    asked: prompt.user_as_stored,
                });
            }
            Ok(Err(setback)) if model::is_too_large(&setback) && progress.shrinks < MOST_SHRINKS => {
                is_too_large = true;
                Setback::Retry { why: setback.why().to_owned(), after: Some(Duration::ZERO) }
            }
            Ok(Err(setback)) => setback,
            Err(_) => {
                has_timed_out = true;
                let why = format!("{name} timed out after {}", humantime::format_duration(timeout));
                if progress.timeouts + 1 < MOST_TIMEOUTS { Setback::retry(why) } else { Setback::Failed(why) }
            }
        });
    }
    if is_too_large || has_timed_out {
        progress.shrinks += u32::from(is_too_large);
        progress.timeouts += u32::from(has_timed_out);
        attempt.checkpoint(json!(progress)).await;
    }
    let all_reasons = setbacks.iter().map(Setback::why).collect::<Vec<_>>().join("; ");
    let most_hopeful = setbacks.into_iter().min_by_key(|setback| match setback {
        Setback::Retry { .. } => 0,
        Setback::Paused { .. } => 1,
        Setback::Failed(_) | Setback::Unknown(_) => 2,
    });
    Err(most_hopeful.map_or_else(no_model, |setback| setback.reworded(|_| all_reasons)))
}

fn no_model() -> Setback {
    let why = "no model is configured: set agents.defaults.model in openclaw.json, for one to \"anthropic/claude-sonnet-5\" \
               with ANTHROPIC_API_KEY in the environment";
    Setback::Paused { resource: "the agent".into(), why: why.into() }
}

/// The chosen model, then the agent's fallbacks.
fn candidates(attempt: Attempt, agent: &Agent, chosen: Option<&str>) -> Result<Vec<Model>, Setback> {
    let models = &attempt.snapshot.models;
    let Some(first) = chosen.or(agent.models.first().map(String::as_str)) else { return Ok(Vec::new()) };
    let first = models.resolve(first).map_err(Setback::Failed)?;
    let name = format!("{}/{}", first.provider.id, first.id);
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
    Ok([first].into_iter().chain(fallbacks.filter_map(|fallback| models.resolve(fallback).ok())).collect())
}

impl Answered {
    pub fn output(&self, disposition: Disposition) -> Value {
        let Reply { text, input_tokens, output_tokens } = &self.reply;
        json!({
            "output": text,
            "replyDisposition": disposition,
            "model": self.model,
            "tokens": { "input": input_tokens, "output": output_tokens },
        })
    }

    pub fn into_exchange(self, session: String, provenance: Provenance) -> Exchange {
        // Providers refuse a history with an empty message in it.
        let said = if self.reply.text.is_empty() { "NO_REPLY".into() } else { self.reply.text };
        let messages =
            vec![Message { role: Role::User, text: self.asked }, Message { role: Role::Assistant, text: said }];
        Exchange { session, messages, provenance }
    }
}
