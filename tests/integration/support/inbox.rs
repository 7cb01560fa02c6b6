//! The side of Telegram's Bot API that a bot reads from.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Call, until};

/// The Telegram user, and private chat, that [`super::Gateway::with_owner`] lets in.
pub const OWNER: i64 = 42;

#[derive(Default)]
pub struct Inbox {
    /// Every message so far. The id of its update is its place, counted from 1.
    messages: watch::Sender<Vec<Value>>,
    /// Updates below this one are confirmed, and not served again.
    offset: AtomicU64,
}

impl Inbox {
    pub const BOT_NAME: &str = "kiln_bot";
    /// What any file holds.
    pub const AUDIO: &str = "OggS these bytes are a voice note";

    /// A text from the [`OWNER`]. Gives the id of its update.
    pub fn write(&self, text: &str) -> u64 {
        self.write_as(OWNER, text)
    }

    pub fn write_as(&self, sender: i64, text: &str) -> u64 {
        let command = text.split(' ').next().filter(|word| word.starts_with('/'));
        let entities = command.map(|word| json!({ "type": "bot_command", "offset": 0, "length": word.len() }));
        self.push(sender, json!({ "text": text, "entities": Vec::from_iter(entities) }))
    }

    pub fn speak(&self) -> u64 {
        let voice = json!({ "file_id": "v1", "file_unique_id": "u1", "duration": 2, "mime_type": "audio/ogg" });
        self.push(OWNER, json!({ "voice": voice }))
    }

    /// Presses a button under one of the bot's messages.
    pub fn press(&self, sender: i64, data: &str) -> u64 {
        let message = json!({ "message_id": 1, "chat": { "id": sender, "type": "private" } });
        self.push(sender, json!({ "id": "1", "message": message, "data": data }))
    }

    /// A message in the sender's private chat, unless `fields` names another.
    pub fn push(&self, sender: i64, fields: Value) -> u64 {
        let mut id = 0;
        self.messages.send_modify(|messages| {
            id = messages.len() as u64 + 1;
            let mut message = json!({
                "message_id": 100 + id,
                "date": jiff::Timestamp::now().as_second(),
                "from": { "id": sender, "is_bot": false, "first_name": "Ada" },
                "chat": { "id": sender, "type": "private" },
            });
            message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            messages.push(message);
        });
        id
    }

    #[track_caller]
    pub fn wait_until_confirmed(&self, update: u64) {
        until(&format!("update {update} to be confirmed"), || self.offset.load(Ordering::SeqCst) > update);
    }

    /// As if no confirmation had ever arrived.
    pub fn forget_confirmations(&self) {
        self.offset.store(0, Ordering::SeqCst);
    }

    /// `None` when the call is for another service.
    pub(super) async fn serve(&self, call: &Call) -> Option<String> {
        let result = match call.target.split('?').next()?.rsplit('/').next()? {
            "getUpdates" => self.updates(&call.json).await,
            "answerCallbackQuery" => json!(true),
            "getMe" => json!({ "id": 1234, "is_bot": true, "first_name": "Kiln", "username": Self::BOT_NAME }),
            "getFile" => json!({ "file_id": "v1", "file_size": Self::AUDIO.len(), "file_path": "voice/note.oga" }),
            "note.oga" => return Some(Self::AUDIO.into()),
            "sendChatAction" => json!(true),
            _ => return None,
        };
        Some(json!({ "ok": true, "result": result }).to_string())
    }

    async fn updates(&self, request: &Value) -> Value {
        let asked = request["offset"].as_u64().unwrap_or(0).max(1);
        let first = self.offset.fetch_max(asked, Ordering::SeqCst).max(asked);
        let timeout = Duration::from_secs(request["timeout"].as_u64().unwrap_or(0));
        let mut messages = self.messages.subscribe();
        drop(tokio::time::timeout(timeout, messages.wait_for(|messages| messages.len() as u64 >= first)).await);
        let all = (1..).zip(messages.borrow().clone());
        all.filter(|(id, _)| *id >= first).map(|(id, message)| json!({ "update_id": id, (if message["data"].is_null() { "message" } else { "callback_query" }): message })).collect()
    }
}
