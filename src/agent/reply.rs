//! Whether a model's reply is meant to be heard.

use serde::{Deserialize, Serialize};

use crate::pattern;

/// A heartbeat's acknowledgement with no more than this beside it is still only an acknowledgement.
const MAX_ACKNOWLEDGEMENT: usize = 300;

/// The kind of a reply.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposition {
    Visible,
    Silent,
    Empty,
}

/// The disposition, and the text without a silence token at either end.
pub fn read(reply: &str, is_heartbeat: bool) -> (Disposition, String) {
    let token = pattern!(r"^[\s*`_]*(NO_REPLY|HEARTBEAT_OK)\b[\s*`_.!:]*|[\s*`]*\b(NO_REPLY|HEARTBEAT_OK)[\s*`.!]*$");
    let is_only_token = pattern!(r#"(?i)^[\s*`_"']*(NO_REPLY|HEARTBEAT_OK)[\s*`_"'.!]*$"#).is_match(reply);
    let text = token.replace_all(reply, "").trim().to_owned();
    let is_acknowledgement =
        is_heartbeat && text.len() < reply.trim().len() && text.chars().count() <= MAX_ACKNOWLEDGEMENT;
    let disposition = match reply.trim() {
        blank if pattern!(r"^[\s\p{Cf}]*$").is_match(blank) => Disposition::Empty,
        _ if is_only_token || is_acknowledgement || text.is_empty() => Disposition::Silent,
        _ => Disposition::Visible,
    };
    (disposition, text)
}
