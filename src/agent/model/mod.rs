//! One call to one model.

mod anthropic;
mod completions;
mod refusal;
mod replay;
mod responses;
pub mod scaffolding;
mod stop;
mod wire;

use serde_json::Value;

use self::replay::Replay;
use self::stop::Stop;
use super::prompt::Prompt;
use crate::budget::Reserved;
use crate::config::{Api, Model};
use crate::effect::Services;
use crate::event::action::Thinking;
use crate::event::usage::Usage;
use crate::event::{JobError, Rejection};
use crate::lang::value::truncate;
use crate::store::{Message, Role, ToolCall};

/// The most that a turn's replies may take in memory, with their thoughts and calls. 128,000 tokens take about 0.5 MB.
pub const MAX_REPLY_BYTES: usize = 4 << 20;
/// In one reply. Each is stored with all that came before it.
const MAX_CALLS: usize = 128;

/// A model's answer to one call.
pub struct Reply {
    pub text: String,
    /// The reply as a step of the turn, when it calls tools.
    pub calling: Option<Message>,
    /// What stopped it before its end.
    pub cut_by: Option<&'static str>,
    /// The model takes no tools, and was asked without them.
    pub lacked_tools: bool,
}

/// A call, for any protocol.
struct Request<'a> {
    model: &'a Model,
    prompt: &'a Prompt<'a>,
    /// `None` leaves it to the model.
    thinking: Option<Thinking>,
    /// For each of the prompt's steps, what the provider wants back of it.
    verbatim: &'a [Option<&'a Value>],
    client: reqwest::Client,
    key: &'a str,
}

/// What any protocol answers.
struct Answer {
    text: String,
    calls: Vec<ToolCall>,
    verbatim: Value,
    /// Why it stopped, in the provider's word.
    stop: Option<String>,
    usage: Usage,
    /// A large one's part of the budget, until it is checked.
    room: Option<Reserved>,
}

fn too_large() -> JobError {
    JobError::Rejected(Rejection::Content, "gave a reply that takes more than 4 MiB of memory".into())
}

/// From a provider's counts, in which `prompt` includes the tokens that were read from the cache or written to it.
fn reported_usage(prompt: u64, output_tokens: u64, cache_read_tokens: u64, cache_write_tokens: u64) -> Usage {
    let input_tokens = prompt.saturating_sub(cache_read_tokens + cache_write_tokens);
    Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..Usage::default() }
}

/// Adds to `spent` what its calls have used, also if they gave no reply.
pub async fn ask(
    services: &Services,
    model: &Model,
    prompt: &Prompt<'_>,
    thinking: Option<Thinking>,
    spent: &mut Usage,
) -> Result<Reply, JobError> {
    let thinking = thinking.filter(|level| *level != Thinking::Adaptive);
    let calling = async {
        match call(services, model, prompt, thinking, spent).await {
            Err(JobError::Rejected(Rejection::ThinkingWithTools, _)) if !prompt.tools.is_empty() => {
                call(services, model, prompt, Some(Thinking::Off), spent).await
            }
            // Each model takes its own subset of levels, and a wish for one must not cost the turn.
            Err(JobError::Rejected(Rejection::Thinking | Rejection::ThinkingWithTools, _)) if thinking.is_some() => {
                let has_floor = thinking == Some(Thinking::Off) && model.api == Api::Anthropic;
                call(services, model, prompt, has_floor.then_some(Thinking::Low), spent).await
            }
            Err(JobError::Rejected(Rejection::Tools, _)) if !prompt.tools.is_empty() && prompt.steps.is_empty() => {
                let reply = call(services, model, &Prompt { tools: &[], ..prompt.clone() }, thinking, spent).await;
                reply.map(|reply| Reply { lacked_tools: true, ..reply })
            }
            // The prompt describes the form too, and the reply is checked either way.
            Err(JobError::Rejected(Rejection::Form, _)) if prompt.form.is_some() => {
                call(services, model, &Prompt { form: None, ..prompt.clone() }, thinking, spent).await
            }
            outcome => outcome,
        }
    };
    services
        .unless_refused(&[&resource(model), &own_resource(model)], services.unless_waiting(model.name(), calling))
        .await
}

fn resource(model: &Model) -> String {
    format!("the provider `{}`", model.provider.id)
}

fn own_resource(model: &Model) -> String {
    format!("the model {}", model.name())
}

async fn call(
    services: &Services,
    model: &Model,
    prompt: &Prompt<'_>,
    thinking: Option<Thinking>,
    spent: &mut Usage,
) -> Result<Reply, JobError> {
    let provider = &model.provider;
    let key = provider.key.clone().map_err(|why| JobError::paused(resource(model), format!("it has no key: {why}")))?;
    let replay = Replay::of(model, prompt);
    let request = Request {
        model,
        prompt,
        thinking,
        verbatim: &replay.verbatim,
        client: services.client()?,
        key: key.as_ref().map_or("none", |key| key.expose()),
    };
    let answer = match model.api {
        Api::Completions | Api::Ollama => completions::call(&request).await,
        Api::Responses => responses::call(&request).await,
        Api::Anthropic => anthropic::call(&request).await,
    };
    if let Ok(Answer { usage, text, .. }) = &answer {
        // A server that reports nothing must not pass a limit as free.
        let [input_tokens, output_tokens] = [prompt.size(), text.len()].map(|bytes| bytes.div_ceil(4) as u64);
        let guess = Usage { input_tokens, output_tokens, is_estimated: true, ..*usage };
        *spent += if usage.tokens() > 0 { *usage } else { guess }.priced(model.price);
    }
    let secrets = key.iter().chain(provider.headers.iter().map(|(_, value)| value));
    let scrub = |why: &str| secrets.fold(why.to_owned(), |why, secret| secret.scrub(&why));
    let outcome = answer.and_then(|answer| read(answer, &replay));
    outcome.map_err(|error| error.reworded(|why| format!("{} {}", model.name(), truncate(&scrub(why), 600))))
}

fn read(answer: Answer, replay: &Replay) -> Result<Reply, JobError> {
    let Answer { text, mut calls, verbatim, stop, room: _room, .. } = answer;
    let rejected = |why: &str| Err(JobError::Rejected(Rejection::Content, why.into()));
    if calls.len() > MAX_CALLS {
        return rejected(&format!("called more than {MAX_CALLS} tools at once"));
    }
    wire::parse_arguments(&mut calls)?;
    let verbatim = (!calls.is_empty()).then(|| replay.bind(verbatim));
    let whole = Message { calls, verbatim, ..Message::new(Role::Assistant, text) };
    if whole.memory() > MAX_REPLY_BYTES {
        return Err(too_large());
    }
    let (text, calls) = (scaffolding::remove(&whole.text), &whole.calls);
    let is_empty = text.is_empty() && calls.is_empty();
    let reason = stop.unwrap_or_default();
    let cut_by = match Stop::of(&reason) {
        Stop::Finished => None,
        // The last call may lack some of its arguments.
        Stop::TokenLimit if !calls.is_empty() => {
            return rejected("used all its tokens in the middle of a tool call; raise its `maxTokens`");
        }
        Stop::Filter | Stop::Interrupted if !calls.is_empty() => {
            return rejected(&format!("was stopped in the middle of a tool call: {reason}"));
        }
        Stop::TokenLimit if is_empty => {
            return rejected("used all its tokens before it replied; raise its `maxTokens`");
        }
        _ if is_empty => return rejected(&format!("gave no reply: {reason}")),
        Stop::TokenLimit => Some("the model reached its token limit"),
        Stop::Filter => Some("the provider's filter stopped the model"),
        Stop::Interrupted => Some("the provider stopped the model"),
        Stop::Unknown => None,
    };
    let calling = (!calls.is_empty()).then(|| Message { text: text.clone(), ..whole });
    Ok(Reply { text, calling, cut_by, lacked_tools: false })
}
