//! Puts a turn's text together so that it fits the model.

use super::fence;
use crate::config::{Env, Model};
use crate::event::Text;
use crate::store::Message;

/// Fewer than most text has, so that an estimate errs on the safe side.
const BYTES_PER_TOKEN: usize = 3;
const USUAL_REPLY_TOKENS: u32 = 4096;
const FENCE_BYTES: usize = 120;
const CUT: &str = "\n[cut to fit the model]";

/// What a turn has to say, before it is fitted.
pub struct Material<'a> {
    pub preamble: String,
    /// The workspace's files.
    pub context: String,
    pub history: &'a [Message],
    /// The operator's words.
    pub task: Text,
    /// A run's one message, or a session's wakes.
    pub notes: Vec<Note<'a>>,
}

pub struct Note<'a> {
    pub text: &'a Text,
    pub is_fenced: bool,
}

pub struct Prompt<'a> {
    pub system: String,
    pub history: &'a [Message],
    pub user: String,
    /// `user` with `${NAME}` unfilled, for the session's history.
    pub user_as_stored: String,
    /// How many of the notes it holds; at least one, if there is one.
    pub notes_taken: usize,
}

pub fn reply_tokens(model: &Model) -> u32 {
    model.max_tokens.unwrap_or(USUAL_REPLY_TOKENS).min(model.context_window / 4).max(1)
}

impl<'a> Material<'a> {
    /// New text comes first, then the workspace's files, then history. Each `shrink` halves the room.
    pub fn fit(&self, model: &Model, shrink: u32, env: &Env) -> Prompt<'a> {
        let window = (model.context_window.saturating_sub(reply_tokens(model)) as usize * BYTES_PER_TOKEN) >> shrink;
        let whole = window.saturating_sub(self.preamble.len() + fence::NOTICE.len()).max(3 * FENCE_BYTES);
        let for_new = whole - self.context.len().min(whole / 3);
        let task_room = self.task.to_string().len().min(if self.notes.is_empty() { for_new } else { for_new * 2 / 3 });
        let note_room = (for_new - task_room).saturating_sub(FENCE_BYTES);

        let mut used = 0;
        let fitting = self.notes.iter().take_while(|note| {
            used += note.text.to_string().len() + FENCE_BYTES;
            used <= for_new - task_room
        });
        let notes = &self.notes[..fitting.count().max(1).min(self.notes.len())];
        let compose = |show: &dyn Fn(&Text) -> String| {
            let task = if task_room < self.task.to_string().len() {
                cut(show(&self.task), task_room)
            } else {
                show(&self.task)
            };
            let notice = notes.iter().any(|note| note.is_fenced).then(|| fence::NOTICE.to_owned());
            let shown = notes.iter().map(|note| {
                let text = cut(show(note.text), note_room);
                if note.is_fenced { fence::enclose(&text) } else { text }
            });
            [task]
                .into_iter()
                .chain(notice)
                .chain(shown)
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("\n\n")
        };
        let user = compose(&|text| env.fill_in(text).to_string());
        let has_references =
            notes.iter().map(|note| note.text).chain([&self.task]).any(|text| text.references().next().is_some());
        let user_as_stored = if has_references { compose(&Text::to_string) } else { user.clone() };

        let left = (whole + fence::NOTICE.len()).saturating_sub(user.len());
        let context = cut(self.context.clone(), left);
        let mut left = left.saturating_sub(context.len());
        // Whole exchanges only, newest first.
        let kept = self.history.rchunks(2).take_while(|exchange| {
            let size = exchange.iter().map(|message| message.text.len() + 16).sum();
            left.checked_sub(size).map(|rest| left = rest).is_some()
        });
        let history = &self.history[self.history.len() - kept.map(<[_]>::len).sum::<usize>()..];
        let system = format!("{}\n\n{context}", self.preamble).trim_end().to_owned();
        Prompt { system, history, user, user_as_stored, notes_taken: notes.len() }
    }
}

fn cut(mut text: String, room: usize) -> String {
    if text.len() > room {
        text.truncate(text.floor_char_boundary(room.saturating_sub(CUT.len())));
        text += CUT;
    }
    text
}
