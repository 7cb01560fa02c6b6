//! The `send` job.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{JobAction, Queue, shown};
use crate::event::{Event, EventId, Lineage, Text, names};

pub const CONSOLE: &str = "console";
/// `openclaw chat`
pub const TERMINAL: &str = "terminal";
/// The owner's latest chat.
pub const LAST: &str = "last";

/// A rendered `send`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChatMessage {
    pub destination: Destination,
    pub text: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    /// Its text is a model's, and is shown with the service's own formatting.
    #[serde(default, rename = "isMarkdown", skip_serializing_if = "std::ops::Not::not")]
    pub is_markdown: bool,
}

impl ChatMessage {
    /// What the gates are asked before it is sent.
    pub fn sending(&self, time: jiff::Timestamp, lineage: &Lineage) -> Event {
        Event::new(names::MESSAGE_SENDING, time, self.destination.outgoing(&self.text).into(), lineage.clone())
    }

    pub fn new(destination: Destination, text: Text) -> Self {
        Self { destination, text, question: None, is_markdown: false }
    }

    pub fn of_model(destination: Destination, said: &str) -> Self {
        Self { is_markdown: true, ..Self::new(destination, Text::outside(said)) }
    }
}

/// What makes a message a flow's `ask`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub flow: String,
    /// Among that flow's questions.
    pub number: u32,
    /// With none, yes or no.
    pub choices: Vec<String>,
}

/// The choices as the owner is offered them.
pub fn offered(choices: &[String]) -> Vec<&str> {
    if choices.is_empty() { vec!["yes", "no"] } else { choices.iter().map(String::as_str).collect() }
}

/// A channel, and a chat on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub channel: String,
    pub to: Option<Text>,
    /// The key of a thread in that chat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The people there to ping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mention: Vec<String>,
}

impl Destination {
    /// The payload of `message_sending`.
    pub fn outgoing(&self, text: &Text) -> Value {
        let to = self.to.as_ref().map_or(self.channel.clone(), Text::to_string);
        json!({ "to": to, "content": text.to_string(), "metadata": { "channel": self.channel } })
    }

    pub fn new(channel: impl Into<String>, to: Option<Text>) -> Self {
        Self { channel: channel.into(), to, thread: None, mention: Vec::new() }
    }

    pub fn shown_mention(&self) -> Option<&[String]> {
        Some(&*self.mention).filter(|all| !all.is_empty())
    }

    /// The owner's latest chat.
    pub fn last() -> Self {
        Self::new(LAST, None)
    }

    pub fn console() -> Self {
        Self::new(CONSOLE, None)
    }
}

/// Without the prefixes that OpenClaw allows in front of a chat's id.
pub fn plain_recipient(to: &str) -> &str {
    let prefixes = ["telegram:", "tg:", "group:", "slack:", "discord:", "channel:"];
    prefixes.iter().fold(to.trim(), |to, prefix| to.strip_prefix(prefix).unwrap_or(to))
}

impl JobAction for ChatMessage {
    fn name(&self) -> &'static str {
        if self.question.is_some() { "ask" } else { "send" }
    }

    fn queue(&self) -> Queue {
        if [TERMINAL, LAST].contains(&self.destination.channel.as_str()) { Queue::Chat } else { Queue::Send }
    }

    fn target(&self) -> String {
        self.destination.channel.clone()
    }

    fn lane(&self, _: Option<EventId>) -> Option<String> {
        let to = shown(&self.destination.to).unwrap_or_default();
        Some(format!("chat:{}:{}", self.destination.channel, plain_recipient(&to)))
    }

    fn fields(&self) -> Value {
        let choices = self.question.as_ref().map(|question| offered(&question.choices));
        let (channel, to) = (&self.destination.channel, shown(&self.destination.to));
        json!({
            "channel": channel, "to": to, "text": self.text.to_string(), "choices": choices,
            "thread": self.destination.thread, "mention": self.destination.shown_mention(),
            "markdown": self.is_markdown.then_some(true),
        })
    }
}
