//! JSON, alone or one value a line.

use bytes::Bytes;
use serde_json::{Error, Value};

use crate::event::{Payload, Selection, json};
use crate::inbound::Refusal;
use crate::pattern;

pub fn read(body: Bytes, selection: Option<&Selection>) -> Result<Payload, Error> {
    let selected = selection.and_then(|selection| Payload::parse_selected(body.clone(), selection).ok());
    selected.map_or_else(|| Payload::parse(body.clone()), Ok).or_else(|error| {
        if error.to_string().contains("escape") { Payload::parse(without_lone_surrogates(&body)) } else { Err(error) }
    })
}

/// Refuses what would take too much memory as a tree.
pub fn check_size(body: &[u8]) -> Result<(), Refusal> {
    check_total_size(&[body])
}

/// The same for the texts in one body that are read as JSON.
pub fn check_total_size(texts: &[&[u8]]) -> Result<(), Refusal> {
    json::check_size(texts).map_err(|why| Refusal::new(413, format!("the body has {why}")))
}

pub fn is_valid(body: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok()
}

pub fn is_too_deep(error: &Error) -> bool {
    error.to_string().starts_with("recursion limit")
}

pub fn refusal(error: &Error) -> Refusal {
    if is_too_deep(error) {
        Refusal::new(400, "the body is nested more than 127 deep")
    } else {
        Refusal::new(400, format!("the body is not JSON: {error}"))
    }
}

/// The values as a list.
pub fn lines(body: &[u8]) -> Result<Payload, Refusal> {
    const RECORD_SEPARATOR: char = '\u{1e}';
    let text = String::from_utf8_lossy(&without_lone_surrogates(body)).replace(RECORD_SEPARATOR, " ");
    let values = serde_json::Deserializer::from_str(&text).into_iter::<&serde_json::value::RawValue>();
    let list = values.collect::<Result<Vec<_>, _>>().and_then(|values| serde_json::to_vec(&values));
    let list = list.map_err(|error| refusal(&error))?;
    check_size(&list)?;
    Payload::parse(list.into()).map_err(|error| refusal(&error))
}

/// Data that a payload carries in one of its fields: JSON within the limits, or else text.
pub fn embedded(data: &[u8]) -> Value {
    if check_size(data).is_err() {
        return String::from_utf8_lossy(data).into();
    }
    // Read two levels down, where it will stand, so that the whole stays within the depth that can be read back.
    let nested = serde_json::from_slice::<((Value,),)>(&[b"[[", data, b"]]"].concat());
    nested.map_or_else(|_| String::from_utf8_lossy(data).into(), |((value,),)| value)
}

/// A JavaScript sender that cuts a text inside an emoji writes half a surrogate pair, which is valid JSON.
fn without_lone_surrogates(body: &[u8]) -> Bytes {
    let escapes = pattern!(
        r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})|\\\\"
    );
    let mend =
        |found: &regex::Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    escapes.replace_all(&String::from_utf8_lossy(body), mend).into_owned().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn embedded_data_is_json_or_else_text() {
        assert_eq!(embedded(br#"{"a":1}"#), json!({ "a": 1 }));
        assert_eq!(embedded(b"1,2"), json!("1,2"));
    }

    #[test]
    fn half_a_surrogate_pair_is_mended_wherever_it_stands() {
        for body in [r#""\ud83d""#, r#""\ude00""#, r#""\ud83d\u0041""#, r#""\ud83dx""#, r#""\ud83d\n""#] {
            assert!(read(body.into(), None).unwrap().tree().as_str().unwrap().starts_with('\u{fffd}'), "{body}");
        }
    }
}
