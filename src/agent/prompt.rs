//! Puts a turn's text together so that it fits the model.

use super::fence;
use crate::config::{Api, BYTES_PER_TOKEN, Env, Model};
use crate::event::Text;
use crate::event::form::Form;
use crate::store::{Message, Role};

const FENCE_BYTES: usize = 120;
const MIN_RESULT: usize = 200;
/// Providers cache no shorter prompt.
const MIN_CACHED_TOKENS: usize = 1024;
/// Beside a system prompt that is marked already, a shorter task is not worth a mark of its own.
const MIN_MARKED_TASK: usize = 500;
const CUT: &str = "\n[cut to fit the model]";

/// What a turn has to say, before it is fitted.
#[derive(Default)]
pub struct PromptParts<'a> {
    pub preamble: String,
    /// The workspace's files, and the summary of what was compacted.
    pub context: String,
    pub history: Vec<Message>,
    /// The operator's or the owner's words.
    pub task: Text,
    /// A run's one message, or a session's wakes.
    pub notes: Vec<Note<'a>>,
    /// The tools on offer, as JSON Schema.
    pub tools: Vec<Tool>,
    /// The same in every round of a turn, which lets the provider reuse its work.
    pub fence_id: [u8; 8],
    /// The last words of the message. They change with each turn, so nothing that could be cached follows them.
    pub clock: String,
    pub form: Option<&'a Form>,
    /// No model is asked for which its task or its message would be cut.
    pub must_fit: bool,
}

/// A text for the model to read, beside its task.
#[derive(Clone, Copy)]
pub struct Note<'a> {
    pub text: &'a Text,
    pub is_fenced: bool,
}

/// A tool as the model is offered it.
#[derive(Clone, serde::Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: serde_json::Value,
}

/// A turn's text, fitted to one model.
#[derive(Clone)]
pub struct Prompt<'a> {
    pub system: String,
    pub history: &'a [Message],
    pub user: String,
    /// How much of `user` is the same in each run of its rule.
    pub fixed_length: usize,
    /// This turn's tool calls and results so far.
    pub steps: Vec<Message>,
    pub tools: &'a [Tool],
    pub form: Option<&'a Form>,
    /// `user` with `${NAME}` unfilled, for the session's history.
    pub user_as_stored: String,
    /// How many of the notes it holds; at least one, if there is one.
    pub notes_taken: usize,
    pub cuts: Vec<Cut>,
}

/// A part of a turn that its model did not take, or give, whole.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cut {
    /// The instructions and `files`, or the owner's words.
    Task,
    Message,
    Tools,
    ToolResults,
    WorkspaceFiles,
    Reply,
}

impl Tool {
    pub fn new(name: &str, description: &str, properties: serde_json::Value, required: &[&str]) -> Self {
        let parameters = serde_json::json!({ "type": "object", "properties": properties, "required": required });
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// The newest whole exchanges that fit.
pub fn latest(history: &[Message], room: usize) -> &[Message] {
    let mut used = 0;
    let fitting = history.iter().rev().take_while(|message| {
        used += message.size();
        used <= room
    });
    let tail = &history[history.len() - fitting.count()..];
    &tail[tail.iter().position(|message| message.role == Role::User).unwrap_or(tail.len())..]
}

impl Prompt<'_> {
    /// `user` as its fixed start and the rest, if the cache should be marked between them.
    pub fn cacheable_task(&self, model: &Model) -> Option<(&str, &str)> {
        let least = if model.api == Api::Responses { 1 } else { MIN_MARKED_TASK };
        let is_long = self.system.len() + self.fixed_length >= MIN_CACHED_TOKENS * BYTES_PER_TOKEN;
        let (fixed, rest) = self.user.split_at(self.fixed_length);
        (is_long && fixed.len() >= least && !rest.trim().is_empty()).then_some((fixed, rest))
    }

    pub fn size(&self) -> usize {
        self.system.len() + self.user.len() + self.history.iter().chain(&self.steps).map(Message::size).sum::<usize>()
    }
}

impl PromptParts<'_> {
    /// New text comes first, then tool results and the workspace's files, then history. Each `shrink` halves the room.
    pub fn fit(&self, model: &Model, shrink: u32, steps: &[Message], env: &Env) -> Prompt<'_> {
        let window = model.prompt_bytes() >> shrink;
        let tools: usize =
            self.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len()).sum();
        let whole = window
            .saturating_sub(self.preamble.len() + self.clock.len() + fence::NOTICE.len() + tools)
            .max(3 * FENCE_BYTES);
        let for_context = self.context.len().min(whole / 3);
        let for_new = whole - for_context - if self.tools.is_empty() { 0 } else { whole / 4 };
        let task_length = self.task.to_string().len();
        let first_note = self.notes.first().map_or(0, |note| note.text.to_string().len() + FENCE_BYTES);
        let task_room = task_length.min(for_new - first_note.min(for_new / 3));
        let note_room = (for_new - task_room).saturating_sub(FENCE_BYTES);

        let mut used = 0;
        let fitting = self.notes.iter().take_while(|note| {
            used += note.text.to_string().len() + FENCE_BYTES;
            used <= for_new - task_room
        });
        let notes = &self.notes[..fitting.count().max(1).min(self.notes.len())];
        let compose = |show: &dyn Fn(&Text) -> String| {
            let task = if task_room < task_length { cut(show(&self.task), task_room) } else { show(&self.task) };
            let notice = notes.iter().any(|note| note.is_fenced).then(|| fence::NOTICE.to_owned());
            let shown = notes.iter().map(|note| {
                let text = cut(show(note.text), note_room);
                if note.is_fenced { fence::enclose_as(self.fence_id, &text) } else { text }
            });
            let joined =
                |parts: Vec<String>| Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n");
            let fixed = joined([task].into_iter().chain(notice).collect());
            (fixed.len(), joined([fixed].into_iter().chain(shown).collect()))
        };
        let (fixed_length, user) = compose(&|text| env.fill_in(text).to_string());
        let has_references =
            notes.iter().map(|note| note.text).chain([&self.task]).any(|text| text.references().next().is_some());
        let user_as_stored = if has_references { compose(&Text::to_string).1 } else { user.clone() };

        let left = (whole + fence::NOTICE.len()).saturating_sub(user.len());
        let (whole_steps, steps) = (steps, fit_steps(steps, left.saturating_sub(for_context)));
        let left = left.saturating_sub(steps.iter().map(Message::size).sum());
        let context = cut(self.context.clone(), left);
        let history = latest(&self.history, left.saturating_sub(context.len()));
        let system = format!("{}\n\n{context}", self.preamble).trim_end().to_owned();
        let cuts = [
            (Cut::Task, task_room < task_length),
            (Cut::Message, notes.iter().any(|note| env.fill_in(note.text).to_string().len() > note_room)),
            (Cut::ToolResults, whole_steps.iter().zip(&steps).any(|(whole, step)| whole.text != step.text)),
            (Cut::WorkspaceFiles, context != self.context),
        ];
        let cuts = cuts.into_iter().filter_map(|(part, is_cut)| is_cut.then_some(part)).collect();
        Prompt {
            system,
            history,
            user: user + self.clock.as_str(),
            fixed_length,
            steps,
            tools: &self.tools,
            form: self.form,
            user_as_stored,
            notes_taken: notes.len(),
            cuts,
        }
    }
}

fn fit_steps(steps: &[Message], room: usize) -> Vec<Message> {
    let (excess, mut steps) = (steps.iter().map(Message::size).sum::<usize>().saturating_sub(room), steps.to_vec());
    shorten_results(&mut steps, excess);
    steps
}

/// Saves up to so many bytes. Every call keeps its result, and the oldest results are cut first.
pub fn shorten_results(steps: &mut [Message], mut excess: usize) {
    for step in steps.iter_mut().filter(|step| step.role == Role::Tool) {
        let spared = step.text.len().saturating_sub(MIN_RESULT).min(excess);
        excess -= spared;
        let room = step.text.len() - spared;
        step.text = cut(std::mem::take(&mut step.text), room);
        step.text.shrink_to_fit();
    }
}

fn cut(mut text: String, room: usize) -> String {
    if text.len() > room {
        text.truncate(text.floor_char_boundary(room.saturating_sub(CUT.len())));
        text += CUT;
    }
    text
}
