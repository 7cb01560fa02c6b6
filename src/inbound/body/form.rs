//! `name=value` pairs, in a body or a query.

use encoding_rs::{Encoding, UTF_8};
use serde_json::{Map, Value};

use super::{add_field, json};
use crate::event::{Format, Payload};
use crate::inbound::Refusal;
use crate::lang::value::{leaves, text};

/// Whether it starts as a form does. `curl -d` gives a form's label to any text, which may hold a `=` too.
pub fn is_pairs(body: &[u8]) -> bool {
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.%+*~[]$@&".contains(byte);
    body.iter().position(|byte| !is_of_name(byte)).is_some_and(|end| end > 0 && body.get(end) == Some(&b'='))
}

pub fn read(body: &[u8], charset: Option<&'static Encoding>) -> Result<Payload, Refusal> {
    // PayPal and HTML forms name theirs in a field.
    let own = || {
        let (_, name) = form_urlencoded::parse(body).find(|(name, _)| name == "charset" || name == "_charset_")?;
        Encoding::for_label_no_replacement(name.as_bytes())
    };
    let charset = charset.or_else(own).unwrap_or(UTF_8);
    let decode = |encoded: &[u8]| {
        let spaced: Vec<u8> = encoded.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        let bytes: Vec<u8> = percent_encoding::percent_decode(&spaced).collect();
        String::from_utf8(bytes).unwrap_or_else(|other| charset.decode(other.as_bytes()).0.into_owned())
    };
    let mut fields = Map::new();
    for pair in body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body).split(|byte| *byte == b'&') {
        let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
        if let Some(name) = halves.next().filter(|_| !pair.is_empty()) {
            add_field(&mut fields, name, halves.next().unwrap_or_default().into());
        }
    }
    match wrapped_json(&fields) {
        Some(wrapped) => {
            json::check_size(wrapped.as_bytes())?;
            json::read(wrapped.to_owned().into(), None).map_err(|error| json::refusal(&error))
        }
        None => Ok(Payload::from(Value::from(fields)).with_format(Format::Form)),
    }
}

/// GitHub, Slack and Plex wrap their JSON in a lone field called `payload`.
pub fn wrapped_json(fields: &Map<String, Value>) -> Option<&str> {
    let wrapped = fields.get("payload")?.as_str()?;
    (fields.len() == 1 && wrapped.trim_start().starts_with(['{', '['])).then_some(wrapped)
}

/// Of a repeated name the last wins, as in OpenClaw.
pub fn query_fields(encoded: &[u8]) -> Map<String, Value> {
    form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.into())).collect()
}

/// The body that a form with these fields has.
pub fn encode_form(fields: &Value) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, values) in fields.as_object().into_iter().flatten() {
        form.extend_pairs(leaves(values).map(|value| (name, text(value))));
    }
    form.finish()
}
