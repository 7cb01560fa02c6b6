//! JSON from outside. As a tree it can take fifty times its bytes, so its values are counted first.

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

const MAX_VALUES: usize = 1_000_000;
const MAX_CONTAINERS: usize = 300_000;
/// What an object takes beside its fields.
const TABLE_BYTES: usize = 256;

pub fn parse<T: DeserializeOwned>(text: impl AsRef<[u8]>) -> serde_json::Result<T> {
    check_size(&[text.as_ref()]).map_err(|why| Error::custom(format!("it has {why}")))?;
    serde_json::from_slice(text.as_ref())
}

/// Fails with what these texts, together, have too many of.
pub fn check_size(texts: &[&[u8]]) -> Result<(), String> {
    if texts.iter().map(|text| text.len()).sum::<usize>() < 2 * MAX_CONTAINERS {
        return Ok(());
    }
    let Counts { commas, lists, objects } = count(texts);
    let fits = commas + lists + objects <= MAX_VALUES && lists + objects <= MAX_CONTAINERS;
    fits.then_some(()).ok_or_else(|| format!("more than {MAX_VALUES} values, or {MAX_CONTAINERS} lists and objects"))
}

/// The least that [`memory_of`] would give for these texts' trees, without building them.
pub fn least_memory_of(texts: &[&[u8]]) -> usize {
    let Counts { commas, lists, objects } = count(texts);
    (commas + lists + objects) * size_of::<Value>() + objects * TABLE_BYTES
}

/// The marks of JSON that stand outside its strings.
#[derive(Default)]
struct Counts {
    commas: usize,
    lists: usize,
    objects: usize,
}

fn count(texts: &[&[u8]]) -> Counts {
    let mut counts = Counts::default();
    for text in texts.iter().filter(|text| matches!(text.trim_ascii_start().first(), Some(b'[' | b'{'))) {
        let (mut is_in_text, mut bytes) = (false, text.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_text = !is_in_text,
                b'\\' => drop(bytes.next()),
                b',' if !is_in_text => counts.commas += 1,
                b'[' if !is_in_text => counts.lists += 1,
                b'{' if !is_in_text => counts.objects += 1,
                _ => {}
            }
        }
    }
    counts
}

/// About the bytes that a tree takes.
pub fn memory_of(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(memory_of).sum(),
            Value::Object(fields) => {
                fields
                    .iter()
                    .map(|(name, field)| 2 * size_of::<String>() + name.len() + memory_of(field))
                    .sum::<usize>()
                    + TABLE_BYTES
            }
            _ => 0,
        }
}
