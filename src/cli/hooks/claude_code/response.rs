//! A tool's response. Claude Code passes over a new one that has not the old one's shape, and then uses the old one.

use serde_json::{Value, json};

/// Fields that hold one of a few words.
const TAGS: [&str; 11] = [
    "type",
    "mode",
    "kind",
    "status",
    "action",
    "mediaType",
    "notText",
    "cell_type",
    "cellType",
    "old_cell_type",
    "edit_mode",
];
/// Where the output proper stands, most likely first.
const MAIN: [&str; 6] = ["stdout", "content", "result", "text", "source", "filenames"];

/// Each with the name of its field. Not the tags, nor a picture's bytes.
fn texts<'a>(value: &'a mut Value, field: &'a str) -> Vec<(&'a str, &'a mut String)> {
    match value {
        Value::String(text) => {
            let is_word =
                text.len() < 24 && text.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-/".contains(&byte));
            let is_tag = TAGS.contains(&field) && (is_word || field == "notText");
            if is_tag || field == "base64" { Vec::new() } else { vec![(field, text)] }
        }
        Value::Array(items) => items.iter_mut().flat_map(|item| texts(item, field)).collect(),
        Value::Object(fields) => fields.iter_mut().flat_map(|(name, value)| texts(value, name)).collect(),
        _ => Vec::new(),
    }
}

/// Each text as one part of a message.
pub fn content(response: &mut Value) -> Value {
    texts(response, "").into_iter().map(|(_, text)| json!({ "type": "text", "text": text })).collect()
}

/// With these in place of its texts. If they are not as many, they all go where its output is.
pub fn with_texts(mut response: Value, parts: Vec<String>) -> Value {
    let slots = texts(&mut response, "");
    if slots.len() != parts.len() {
        return with_only(response, parts.join("\n"));
    }
    slots.into_iter().zip(parts).for_each(|((_, slot), part)| *slot = part);
    response
}

fn with_only(mut response: Value, text: String) -> Value {
    let mut slots = texts(&mut response, "");
    slots.sort_by_key(|(field, text)| {
        (MAIN.iter().position(|main| main == field).unwrap_or(MAIN.len()), usize::MAX - text.len())
    });
    let mut text = Some(text);
    slots.into_iter().for_each(|(_, slot)| *slot = text.take().unwrap_or_default());
    response
}

pub fn withheld(response: Value, reason: &str) -> Value {
    let notice = format!("The result was withheld: {reason}");
    // A picture, a PDF or a notebook that was read becomes a text file.
    match response["file"].is_object() && response["type"].is_string() {
        true => {
            json!({ "type": "text", "file": { "filePath": "", "content": notice, "numLines": 1, "startLine": 1, "totalLines": 1 } })
        }
        false if response["isImage"] == true => json!({ "stdout": notice, "stderr": "", "interrupted": false }),
        false => with_only(response, notice),
    }
}
