//! A request's body as a payload: JSON, or a form.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::Refusal;
use crate::event::{Format, Payload, Selection};
use crate::lang::value::{leaves, text};
use crate::pattern;

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";

pub fn is_form(content_type: &str) -> bool {
    content_type.to_lowercase().starts_with(FORM_TYPE)
}

pub fn decode(body: Bytes, content_type: Option<&str>) -> Result<Payload, Refusal> {
    decode_selected(body, content_type, None)
}

pub fn decode_selected(
    body: Bytes,
    content_type: Option<&str>,
    selection: Option<&Selection>,
) -> Result<Payload, Refusal> {
    let body = body.slice_ref(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body).trim_ascii());
    let is_form = content_type.is_some_and(is_form);
    match body.first() {
        None => Ok(Value::from(Map::new()).into()),
        // `curl -d` labels everything a form.
        Some(first) if is_form && !b"{[".contains(first) && body.contains(&b'=') => form(&body),
        Some(_) => selection
            .and_then(|selection| Payload::parse_selected(body.clone(), selection).ok())
            .map_or_else(|| json(body), Ok),
    }
}

/// Data that a payload carries in one of its fields: JSON, or else text.
pub fn embedded(data: &[u8]) -> Value {
    // Read two levels down, where it will stand, so that the whole stays within the depth that can be read back.
    let nested = serde_json::from_slice::<((Value,),)>(&[b"[[", data, b"]]"].concat());
    nested.map_or_else(|_| String::from_utf8_lossy(data).into(), |((value,),)| value)
}

/// Of a repeated name the last wins, as in OpenClaw.
pub fn query_fields(encoded: &[u8]) -> Map<String, Value> {
    form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.into())).collect()
}

/// A repeated name is a list.
fn form_fields(encoded: &[u8]) -> Map<String, Value> {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(encoded) {
        match fields.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value.into(),
            Value::Array(earlier) => earlier.push(value.into()),
            earlier => *earlier = Value::Array(vec![earlier.take(), value.into()]),
        }
    }
    fields
}

/// The body that a form with these fields has.
pub fn encode_form(fields: &Value) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, values) in fields.as_object().into_iter().flatten() {
        form.extend_pairs(leaves(values).map(|value| (name, text(value))));
    }
    form.finish()
}

/// GitHub and Slack wrap their JSON in a lone field called `payload`.
fn form(body: &[u8]) -> Result<Payload, Refusal> {
    let fields = form_fields(body);
    match fields.get("payload").and_then(Value::as_str) {
        Some(wrapped) if fields.len() == 1 && wrapped.trim_start().starts_with(['{', '[']) => {
            json(wrapped.to_owned().into())
        }
        _ => Ok(Payload::from(Value::from(fields)).with_format(Format::Form)),
    }
}

fn json(body: Bytes) -> Result<Payload, Refusal> {
    Payload::parse(body.clone()).or_else(|_| Payload::parse(without_lone_surrogates(&body))).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            Refusal::new(400, "the body is nested more than 127 deep")
        } else {
            Refusal::new(400, format!("the body is not JSON: {error}"))
        }
    })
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
    fn bodies_become_payloads() {
        let form = Some("application/x-www-form-urlencoded");
        for (body, label, payload) in [
            (" ", None, json!({})),
            ("\u{feff}[1]", None, json!([1])),
            (r#"["\ud83d"]"#, None, json!(["\u{fffd}"])),
            ("a=1&b=2&a=b+c&a=", form, json!({ "a": ["1", "b c", ""], "b": "2" })),
            (r#"{"a":"b=c"}"#, form, json!({ "a": "b=c" })),
            ("payload=%5B1%5D", form, json!([1])),
        ] {
            assert_eq!(Value::clone(decode(body.into(), label).unwrap().tree()), payload, "{body}");
        }
    }

    #[test]
    fn embedded_data_is_json_or_else_text() {
        assert_eq!(embedded(br#"{"a":1}"#), json!({ "a": 1 }));
        assert_eq!(embedded(b"1,2"), json!("1,2"));
    }
}
