//! Talking to the agent as its owner does.

use serde_json::{Value, json};

use super::{Answer, Gateway, OWNER, until_some};

impl Gateway {
    /// Lets the [`OWNER`] in on Telegram.
    pub fn with_owner(self) -> Self {
        self.config(json!({ "channels": { "telegram": { "allowFrom": [OWNER] } } }))
    }

    pub fn with_exec(self) -> Self {
        self.config(json!({ "tools": { "alsoAllow": ["exec"] } }))
    }

    /// Makes `/compact` keep as little as it can.
    pub fn with_short_memory(self) -> Self {
        self.config(json!({ "agents": { "defaults": { "compaction": { "keepRecentTokens": 1 } } } }))
    }

    pub fn with_transcription(self) -> Self {
        let audio = json!({ "models": [{ "provider": "mock", "model": "ears" }] });
        self.config(json!({ "tools": { "media": { "audio": audio } } }))
    }

    /// Sends one line from the terminal, and gives the replies.
    #[track_caller]
    pub fn chat(&self, line: &str) -> String {
        self.spawn(&["chat", "-m", line]).finish().assert_code(0).stdout
    }

    /// Sends one line on Telegram, and gives the next message that the bot sends.
    #[track_caller]
    pub fn text_bot(&self, line: &str) -> String {
        let before = self.mock.telegram.count();
        self.mock.inbox.write(line);
        self.mock.telegram.wait_for(before + 1)[before].text().to_owned()
    }

    /// Has the model call one tool in the owner's terminal chat, and gives the result that the model reads.
    #[track_caller]
    pub fn use_tool(&self, name: &str, arguments: Value) -> String {
        self.use_tool_after(name, arguments, || drop(self.chat("Use a tool.")))
    }

    /// The same, in the turn that `start` causes.
    #[track_caller]
    pub fn use_tool_after(&self, name: &str, arguments: Value, start: impl FnOnce()) -> String {
        let before = self.mock.model.count();
        self.mock.model.script([Answer::calls(name, arguments)]);
        start();
        self.mock.model.wait_for(before + 2)[before + 1].tool_result()
    }

    /// The id that the bot's approval question asks for, once it has come.
    #[track_caller]
    pub fn approval_id(&self) -> String {
        until_some("an approval question", || self.mock.telegram.texts().iter().rev().find_map(|it| approval_id(it)))
    }

    /// Restarts as if the last conversation had been two days ago.
    #[track_caller]
    pub fn let_two_days_pass(&mut self) {
        self.settle();
        self.stop();
        let then = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48));
        let mut state: Value = self.sql("SELECT state FROM sessions WHERE key = 'agent:main:main'").parse().unwrap();
        (state["started"], state["lastUsed"]) = (then.clone(), then);
        self.sql(&format!("UPDATE sessions SET state = '{state}' WHERE key = 'agent:main:main'"));
        self.launch();
    }
}

pub fn approval_id(text: &str) -> Option<String> {
    let (_, rest) = text.split_once("/approve ")?;
    Some(rest.chars().take_while(|c| c.is_alphanumeric() || *c == '-').collect())
}
