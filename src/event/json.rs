//! JSON from outside. As a tree it can take fifty times its bytes, so its values are counted first.

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

const MAX_VALUES: usize = 1_000_000;
const MAX_CONTAINERS: usize = 300_000;

pub fn parse<T: DeserializeOwned>(text: impl AsRef<[u8]>) -> serde_json::Result<T> {
    check_size(&[text.as_ref()]).map_err(|why| Error::custom(format!("it has {why}")))?;
    serde_json::from_slice(text.as_ref())
}

/// Fails with what these texts, together, have too many of.
pub fn check_size(texts: &[&[u8]]) -> Result<(), String> {
    if texts.iter().map(|text| text.len()).sum::<usize>() < 2 * MAX_CONTAINERS {
        return Ok(());
    }
    let (mut commas, mut containers) = (0, 0);
    for text in texts.iter().filter(|text| matches!(text.trim_ascii_start().first(), Some(b'[' | b'{'))) {
        let (mut is_in_text, mut bytes) = (false, text.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_text = !is_in_text,
                b'\\' => drop(bytes.next()),
                b',' if !is_in_text => commas += 1,
                b'[' | b'{' if !is_in_text => containers += 1,
                _ => {}
            }
        }
    }
    let fits = commas + containers <= MAX_VALUES && containers <= MAX_CONTAINERS;
    fits.then_some(()).ok_or_else(|| format!("more than {MAX_VALUES} values, or {MAX_CONTAINERS} lists and objects"))
}

/// About the bytes that a tree takes.
pub fn memory_of(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(memory_of).sum(),
            Value::Object(fields) => {
                const TABLE_BYTES: usize = 256;
                fields
                    .iter()
                    .map(|(name, field)| 2 * size_of::<String>() + name.len() + memory_of(field))
                    .sum::<usize>()
                    + TABLE_BYTES
            }
            _ => 0,
        }
}
