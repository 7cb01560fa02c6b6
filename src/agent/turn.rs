//! One turn: the gates before it, the bounded loop of model and tools, and what it adds to its session.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events::Events;
use super::model::MAX_REPLY_BYTES;
use super::model_chain::{ChainReply, ModelChain, RetryState};
use super::privacy::Access;
use super::prompt::{Cut, Note, PromptParts, shorten_results};
use super::reply::{self, Disposition};
use super::session::Session;
use super::tools::Toolbox;
use super::{bootstrap, compaction, fence, model_events};
use crate::budget;
use crate::config::Agent;
use crate::effect::JobOutput;
use crate::event::action::{Destination, Thinking};
use crate::event::form::Form;
use crate::event::usage::Usage;
use crate::event::{JobError, Rejection, Text, Trust, names};
use crate::lang::value::text;
use crate::store::{Message, Role};

/// How often a model is asked again when its reply does not fit the form.
pub const MAX_CORRECTIONS: u32 = 2;
pub const MAX_ROUNDS: usize = 24;
/// How many copies of its history and its steps a round makes: for the prompt, the request and the checkpoint.
const COPIES: usize = 5;

/// What a turn is to do, and what it chooses in place of its agent's settings.
#[derive(Default)]
pub struct TurnRequest<'a> {
    pub task: Text,
    pub notes: Vec<Note<'a>>,
    /// The words of whoever spoke, for the transcript.
    pub said: Option<String>,
    pub model: Option<&'a str>,
    pub thinking: Option<Thinking>,
    pub timeout: Option<Duration>,
    pub tools: Option<&'a [String]>,
    /// Where the `message` tool sends unless it is told otherwise.
    pub destination: Option<&'a Destination>,
    pub form: Option<&'a Form>,
    /// It fails if its task or its message would be cut.
    pub must_fit: bool,
    /// It gets none of the workspace's context files.
    pub is_public: bool,
}

/// What a finished turn gives.
pub struct TurnResult {
    pub disposition: Disposition,
    /// Without a silence token.
    pub said: String,
    pub notes_taken: usize,
    pub cuts: Vec<Cut>,
    /// Whether it has used the `message` tool, so that it needs no reply.
    pub has_sent: bool,
    /// With its output and its session's new messages.
    pub turn: JobOutput,
}

/// Kept with the job, so that an attempt after a failure repeats no tool and pays for no round twice.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Progress {
    #[serde(flatten)]
    retries: RetryState,
    steps: Vec<Message>,
    /// Fixed by the first round.
    notes_taken: Option<usize>,
    /// The fence's id and the time, which an attempt after a failure must send unchanged.
    opening: Option<([u8; 8], jiff::Timestamp)>,
    #[serde(flatten)]
    usage: Usage,
    /// How many replies did not fit the form.
    mismatches: u32,
}

impl Progress {
    fn memory(&self) -> usize {
        self.steps.iter().map(Message::memory).sum()
    }

    /// The steps stay within what no model's window exceeds, so the results that are cut for it are read by none.
    fn add(&mut self, step: Message) -> Result<(), JobError> {
        self.steps.push(step);
        let replies = self.steps.iter().filter(|step| step.role != Role::Tool);
        if replies.map(Message::memory).sum::<usize>() > MAX_REPLY_BYTES {
            self.steps.pop();
            let why = "the model's replies in this turn take more than 4 MiB";
            return Err(JobError::Rejected(Rejection::Content, why.into()));
        }
        let excess = self.memory().saturating_sub(MAX_REPLY_BYTES);
        shorten_results(&mut self.steps, excess);
        Ok(())
    }
}

/// `events` must hold the provenance of the request's text.
pub async fn take(events: &Events<'_>, mut session: Session, request: TurnRequest<'_>) -> Result<TurnResult, JobError> {
    let (mut events, began) = (session.scope(events), Instant::now());
    let (ctx, agent_id) = (events.ctx, events.agent_id.clone().unwrap_or_default());
    let agent = ctx.snapshot.agents.get(&agent_id)?;
    let texts = [&request.task].into_iter().chain(request.notes.iter().map(|note| note.text));
    let asked = Vec::from_iter(texts.map(Text::to_string)).join("\n\n");
    let chosen =
        request.model.or(session.state.model.as_deref()).map(|name| ctx.snapshot.models.qualified(name, agent));
    events.set_model(
        chosen
            .as_deref()
            .or(agent.models.first().map(String::as_str))
            .map(|name| ctx.snapshot.models.full_name(name).into()),
    );
    let mut chain = choose_models(&events, agent, chosen.as_deref(), asked.trim()).await?;
    events.set_model(Some(chain.models[0].name()));
    (chain.thinking, chain.timeout) = (request.thinking.or(chain.thinking), request.timeout.unwrap_or(chain.timeout));
    let mut progress = ctx.job.progress::<Progress>();
    compaction::if_full(&events, &mut session, chain.models[0].context_window as usize, &mut progress.usage).await;

    let access = Access::of_turn(&events, request.destination).await?;
    let mut toolbox = Toolbox::new(&events, agent, request.tools, request.destination, access, &chain.models[0]);
    let system = bootstrap::gather(&events, &session, &agent.workspace, asked.trim(), toolbox.access()).await?;
    toolbox.restrict(&system.tool_lists);
    let mut parts = parts(&events, &session, &request, system);
    session.state.access = session.state.access.max(toolbox.access());
    parts.tools = toolbox.offered();
    // A provider refuses past tool calls in a request that offers no tools.
    parts.history.retain(|message| !parts.tools.is_empty() || message.role != Role::Tool && message.calls.is_empty());
    let (fence_id, time) = *progress.opening.get_or_insert_with(|| (rand::random(), jiff::Timestamp::now()));
    let time = time.to_zoned_datetime(ctx.snapshot.agents.timezone.clone());
    (parts.fence_id, parts.clock) = (fence_id, format!("\n\n(It is {}.)", time.strftime("%A %Y-%m-%d %H:%M %Z")));
    if progress.steps.is_empty() {
        model_events::before_run(&events, &chain.models[0], &parts, asked.trim()).await?;
    }
    let outcome = rounds(&events, &chain, parts, &toolbox, &mut progress).await;
    // What a run has used counts also if it fails.
    if outcome.is_err() && progress.usage != ctx.job.progress() {
        ctx.checkpoint(progress.usage).await?;
    }

    let as_sent = outcome.as_ref().map_or(asked.as_str(), |replied| &replied.asked);
    let user = Message { said: request.said, ..Message::new(Role::User, as_sent) };
    // Providers refuse a history with an empty message in it.
    let last = outcome.iter().map(|replied| {
        Message::new(Role::Assistant, if replied.reply.text.is_empty() { "NO_REPLY" } else { &replied.reply.text })
    });
    let steps = std::mem::take(&mut progress.steps).into_iter().map(|step| Message { verbatim: None, ..step });
    let messages: Vec<Message> = [user].into_iter().chain(steps).chain(last).collect();
    let ended = || {
        let error = outcome.as_ref().err().map(JobError::why);
        json!({
            "messages": super::session::for_hooks(&messages),
            "success": outcome.is_ok(),
            "error": error,
            "durationMs": began.elapsed().as_millis() as u64,
        })
    };
    if let Err(JobError::Failed(_) | JobError::Rejected(..)) = &outcome {
        events.notify("agent_end", ended).await?;
    }
    let output = |replied: &ChainReply| {
        events.event("llm_output", || model_events::output(&events, replied, &messages, progress.usage))
    };
    let emitted =
        outcome.iter().flat_map(|replied| [events.event("agent_end", ended), output(replied)]).flatten().collect();
    let ChainReply { reply, model, notes_taken, cuts, .. } = outcome?;

    let is_heartbeat = ctx.job.spec.action.name() == "heartbeat";
    let (disposition, mut said) = reply::read(&reply.text, is_heartbeat);
    let mark = reply.cut_by.map(|why| format!("…\n[cut: {why}]")).unwrap_or_default();
    said += &mark;

    let calls: Vec<&str> = messages.iter().flat_map(|message| &message.calls).map(|call| call.name.as_str()).collect();
    let mut sends = messages.iter().flat_map(|message| &message.calls).filter(|call| call.name == "message");
    let has_worked = |id: &String| messages.iter().any(|it| it.answers.as_ref() == Some(id) && !it.is_failure());
    let has_sent = sends.any(|call| has_worked(&call.id));
    let mut output = json!({
        "output": reply.text + mark.as_str(),
        "replyDisposition": disposition,
        "model": model,
        "tools": calls,
    });
    progress.usage.write(&mut output);
    if let Some(answer) = request.form.and_then(|form| form.read(&text(&output["output"])).ok()) {
        output["output"] = answer;
    }
    if !cuts.is_empty() {
        output["cut"] = json!(cuts);
    }
    session.state.provenance = events.provenance().clone();
    if !is_heartbeat {
        session.state.last_used = jiff::Timestamp::now();
    }
    let mut read = events.lineage.clone();
    // The reply may repeat what a tool has read, and no owner was there to see it.
    if events.chat.is_none() && calls.iter().any(|tool| !["message", "write"].contains(tool)) {
        read.provenance.absorb_output_of(&ctx.job.spec.rule);
    }
    let exchange = session.is_kept.then(|| session.write(messages));
    let turn = JobOutput {
        events: emitted,
        read: Some(read),
        session: Some(session.key),
        exchange,
        ..JobOutput::new(output, Trust::External)
    };
    Ok(TurnResult { disposition, said, notes_taken, cuts, has_sent, turn })
}

async fn choose_models(
    events: &Events<'_>,
    agent: &Agent,
    chosen: Option<&str>,
    prompt: &str,
) -> Result<ModelChain, JobError> {
    let snapshot = events.ctx.snapshot;
    let decision = events.pass(names::BEFORE_MODEL_RESOLVE, || json!({ "prompt": prompt })).await?;
    let field = |name: &str| decision.payload[name].as_str().filter(|text| !text.is_empty());
    let default = chosen.or(agent.models.first().map(String::as_str)).map(|name| snapshot.models.full_name(name));
    let (provider, id) = default.and_then(|name| name.split_once('/')).unwrap_or_default();
    let overridden = match (field("providerOverride"), field("modelOverride")) {
        (None, None) => return ModelChain::new(snapshot, agent, chosen),
        (None, Some(model)) if snapshot.models.resolve(model).is_ok() => model.to_owned(),
        (other_provider, model) => format!("{}/{}", other_provider.unwrap_or(provider), model.unwrap_or(id)),
    };
    ModelChain::new(snapshot, agent, Some(&overridden))
}

fn parts<'a>(
    events: &Events<'_>,
    session: &Session,
    request: &TurnRequest<'a>,
    mut system: bootstrap::SystemContext,
) -> PromptParts<'a> {
    if request.is_public {
        system.context.clear();
    }
    let summary = session.state.summary.iter().map(|summary| {
        let is_outside = session.state.provenance.is_external();
        format!("## The conversation so far\n\n{}", if is_outside { fence::enclose(summary) } else { summary.clone() })
    });
    let mut task = Text::own(system.before_message.map(|text| text + "\n\n").unwrap_or_default());
    task.extend(request.task.pieces().iter().cloned());
    task.push_own(&system.after_message.map(|text| format!("\n\n{text}")).unwrap_or_default());
    let opening = system.system_prompt.unwrap_or_else(|| preamble(events, request.form.is_some()));
    PromptParts {
        preamble: Vec::from_iter(system.before_system.into_iter().chain([opening])).join("\n\n"),
        context: summary.chain([system.context]).collect::<Vec<_>>().join("\n\n"),
        history: session.history.clone(),
        task: task.trimmed(),
        notes: request.notes.clone(),
        form: request.form,
        must_fit: request.must_fit,
        ..PromptParts::default()
    }
}

fn preamble(events: &Events, has_form: bool) -> String {
    let setting = match events.chat {
        _ if has_form => "A program reads your reply, so give only the JSON object that you are asked for.",
        Some(_) => "You are chatting with them. Reply in plain text, fit for a chat.",
        None => {
            "An event started this turn, and nobody is there to answer questions. If there is nothing worth telling, reply with exactly NO_REPLY. Unless your task says otherwise, reply in plain text, fit for a chat."
        }
    };
    let agent_id = events.agent_id.as_deref().unwrap_or_default();
    format!("You are `{agent_id}`, an assistant that works for one owner. {setting}")
}

async fn rounds(
    events: &Events<'_>,
    chain: &ModelChain,
    mut parts: PromptParts<'_>,
    toolbox: &Toolbox<'_>,
    progress: &mut Progress,
) -> Result<ChainReply, JobError> {
    let ctx = events.ctx;
    loop {
        let latest_calls = progress.steps.iter().rposition(|step| !step.calls.is_empty());
        let unanswered =
            |at: usize| Vec::from_iter(progress.steps[at].calls.iter().skip(progress.steps.len() - at - 1).cloned());
        for call in latest_calls.map(unanswered).unwrap_or_default() {
            let earlier = &progress.steps[..latest_calls.unwrap_or_default()];
            let shown = parts.fit(&chain.models[0], progress.retries.shrinks, earlier, &ctx.snapshot.env);
            let result = match call.params {
                Value::Object(_) | Value::Null => toolbox.call(&call, &[shown.history, &shown.steps].concat()).await?,
                _ => "Error: its arguments are not a whole JSON object, so it was not run.".into(),
            };
            progress.add(Message { answers: Some(call.id), ..Message::new(Role::Tool, result) })?;
            ctx.checkpoint(json!({ "steps": progress.steps, crate::store::UNSAFE_TO_REPEAT: Value::Null })).await?;
        }
        if progress.steps.iter().filter(|step| step.role == Role::Assistant).count() >= MAX_ROUNDS {
            let why = format!("the model was still calling tools after {MAX_ROUNDS} rounds");
            return Err(JobError::Rejected(Rejection::Content, why));
        }
        parts.notes.truncate(progress.notes_taken.unwrap_or(usize::MAX));
        let gathered = progress.memory() + parts.history.iter().map(Message::memory).sum::<usize>();
        let _room = budget::reserve_for_call(&chain.models[0].provider.id, COPIES * gathered).await;
        let known = progress.retries;
        let asked = chain.ask(events, &parts, &progress.steps, &mut progress.retries, &mut progress.usage).await;
        if asked.is_err() && known != progress.retries {
            ctx.checkpoint(progress.retries).await?;
        }
        let mut replied = asked?;
        replied.reply.text = ctx.snapshot.scrub(&replied.reply.text);
        replied.notes_taken = *progress.notes_taken.get_or_insert(replied.notes_taken);
        let wrong = parts.form.and_then(|form| form.read(&replied.reply.text).err());
        let wrong = wrong.map(|wrong| {
            replied.reply.cut_by.map_or(wrong, |why| format!("it was cut, as {why}, so it must be shorter"))
        });
        match (replied.reply.calling.take(), wrong) {
            (Some(step), _) => progress.add(step)?,
            (None, None) => {
                // An answer that fits its form is whole.
                replied.reply.cut_by.take_if(|_| parts.form.is_some());
                return Ok(replied);
            }
            (None, Some(wrong)) if progress.mismatches >= MAX_CORRECTIONS => {
                let why = format!("the model's reply does not fit `output`, also when asked again: {wrong}");
                return Err(JobError::Rejected(Rejection::Content, why));
            }
            (None, Some(wrong)) => {
                progress.mismatches += 1;
                let said = Some(replied.reply.text.as_str()).filter(|said| !said.is_empty()).unwrap_or("(nothing)");
                let correction = format!("That reply cannot be used: {wrong}. Reply again, with only the JSON object.");
                progress.add(Message::new(Role::Assistant, said))?;
                progress.steps.push(Message::new(Role::User, correction));
            }
        }
        ctx.checkpoint(&*progress).await?;
    }
}
