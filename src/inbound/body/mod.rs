//! A request's body as a payload. What is JSON is read as JSON, and anything else by its content type.

mod compression;
mod form;
mod json;
mod multipart;
mod xml;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};

use super::Refusal;
use crate::event::{Format, Payload, Selection};
use crate::pattern;

pub use compression::decompress;
pub use form::{encode_form, query_fields};
pub use json::embedded;

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// In a form or in XML. Each takes far more memory than bytes.
const MAX_FIELDS: usize = 200_000;

/// What a content type says that a body is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Json,
    /// One JSON value a line.
    Lines,
    Form,
    Multipart,
    Xml,
    Text,
    /// An image, a sound, a document or an archive.
    File,
    Unknown,
}

/// A `Content-Type`.
#[derive(Clone, Copy)]
pub struct ContentType<'a>(pub &'a str);

impl<'a> ContentType<'a> {
    pub fn of(headers: &'a HeaderMap) -> Self {
        Self(headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok()).unwrap_or_default())
    }

    /// Without its parameters.
    fn essence(self) -> &'a str {
        self.0.split([';', ',']).next().unwrap_or_default().trim()
    }

    pub fn kind(self) -> Kind {
        let essence = self.essence().to_lowercase();
        let (family, subtype) = essence.split_once('/').unwrap_or_default();
        match (family, subtype.rsplit('+').next().unwrap_or_default().trim_start_matches("x-")) {
            (_, "json") => Kind::Json,
            (_, "ndjson" | "jsonl" | "jsonlines" | "json-lines" | "json-seq") => Kind::Lines,
            (_, "www-form-urlencoded") => Kind::Form,
            ("multipart", _) => Kind::Multipart,
            ("image" | "audio" | "video", _) | (_, "octet-stream" | "pdf" | "zip" | "gzip") => Kind::File,
            (_, "xml") => Kind::Xml,
            ("text", _) => Kind::Text,
            _ => Kind::Unknown,
        }
    }

    fn parameter(self, name: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        let (_, value) = parameters.find(|(given, _)| given.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches(['"', '\'']))
    }

    fn charset(self) -> Option<&'static Encoding> {
        Encoding::for_label_no_replacement(self.parameter("charset")?.as_bytes())
    }
}

/// Any body. `selection` is what the rules read of it; `None` is all.
pub fn decode(body: Bytes, label: ContentType, selection: Option<&Selection>) -> Result<Payload, Refusal> {
    let kind = label.kind();
    let text = in_utf8(&body, label)?;
    let trimmed = trimmed(&text);
    if trimmed.is_empty() {
        return Ok(Value::from(Map::new()).into());
    }
    json::check_size(&trimmed)?;
    match json::read(trimmed.clone(), selection) {
        Ok(payload) if kind == Kind::Lines && !payload.view().is_array() => return json::lines(&trimmed),
        // A reading of `21.50` must have the shape of the next one, which says `error`.
        Ok(payload) if kind != Kind::Json && !payload.view().is_object() && !payload.view().is_array() => {}
        // A stored event is tried again as its fields, under the label that it came with.
        Ok(payload) if matches!(kind, Kind::Xml | Kind::Multipart) => return Ok(payload.with_format(Format::Form)),
        Ok(payload) => return Ok(payload),
        Err(error) if kind == Kind::Json || json::is_too_deep(&error) => return Err(json::refusal(&error)),
        Err(_) => {}
    }
    let is_text = || !text.contains(&0) && std::str::from_utf8(&text).is_ok();

    match kind {
        Kind::Form if trimmed.split(|byte| *byte == b'&').count() > MAX_FIELDS => Err(too_many_fields()),
        Kind::Lines => json::lines(&trimmed),
        Kind::Form if form::is_pairs(&trimmed) => form::read(body.trim_ascii(), label.charset()),
        Kind::Multipart => multipart::read(body, label),
        Kind::Xml => xml::read(&String::from_utf8_lossy(&trimmed)),
        Kind::File if !is_text() => Ok(json!({ "type": label.essence(), "size": body.len() }).into()),
        Kind::Form | Kind::Unknown if text.contains(&0) => {
            Err(Refusal::new(415, "the body is not text, and its content type is none that can be read"))
        }
        _ => Ok(json!({ "text": String::from_utf8_lossy(&trimmed) }).into()),
    }
}

fn too_many_fields() -> Refusal {
    Refusal::new(413, format!("the body has more than {MAX_FIELDS} fields"))
}

/// Only JSON or a form, as OpenClaw's own paths take.
pub fn decode_strictly(body: Bytes, label: ContentType, selection: Option<&Selection>) -> Result<Payload, Refusal> {
    let body = trimmed(&body);
    json::check_size(&body)?;
    match body.first() {
        None => Ok(Value::from(Map::new()).into()),
        // `curl -d` labels everything a form.
        Some(first) if !b"{[".contains(first) && label.kind() == Kind::Form && body.contains(&b'=') => {
            form::read(&body, label.charset())
        }
        Some(_) => json::read(body, selection).map_err(|error| json::refusal(&error)),
    }
}

/// The data of an event that is no webhook.
pub fn decode_json(body: Bytes) -> Result<Payload, Refusal> {
    decode_strictly(body, ContentType(""), None)
}

fn trimmed(text: &Bytes) -> Bytes {
    text.slice_ref(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text).trim_ascii())
}

/// From the charset that a byte order mark, the label or an XML declaration names.
pub fn in_utf8(body: &Bytes, label: ContentType) -> Result<Bytes, Refusal> {
    let in_declaration = || {
        let start = Some(body).filter(|body| body.starts_with(b"<?xml"))?.get(..body.len().min(200))?;
        let start = String::from_utf8_lossy(start);
        Some(pattern!(r#"^[^>]*encoding\s*=\s*["']([^"']+)"#).captures(&start)?.get(1)?.as_str().to_owned())
    };
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    let declared = label.parameter("charset").map(str::to_owned);
    let declared = declared.or_else(|| in_declaration().filter(|name| !name.to_lowercase().starts_with("utf-16")));
    let named = declared.as_ref().and_then(|name| Encoding::for_label_no_replacement(name.as_bytes()));
    let is_utf8 = || std::str::from_utf8(body).is_ok();
    match (Encoding::for_bom(body).map(|(marked, _)| marked).or(named), declared) {
        (None, Some(name)) if !is_utf8() => {
            Err(Refusal::new(415, format!("the charset `{}` is not known", crate::lang::value::truncate(&name, 40))))
        }
        // Some libraries call all JSON ISO-8859-1.
        (Some(charset), _) if charset != UTF_8 && !(is_utf8() && json::is_valid(body)) => {
            Ok(charset.decode(body).0.into_owned().into())
        }
        _ => Ok(body.clone()),
    }
}

/// A repeated name is a list.
fn add_field(fields: &mut Map<String, Value>, name: impl Into<String>, value: Value) {
    match fields.entry(name).or_insert(Value::Null) {
        first @ Value::Null => *first = value,
        Value::Array(earlier) => earlier.push(value),
        earlier => *earlier = Value::Array(vec![earlier.take(), value]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(body: &[u8], label: &str) -> Result<Value, Refusal> {
        decode(Bytes::copy_from_slice(body), ContentType(label), None).map(|payload| Value::clone(payload.tree()))
    }

    #[test]
    fn bodies_become_payloads() {
        let cases: [(&[u8], &str, Value); _] = [
            (b" ", "", json!({})),
            ("\u{feff}[1]".as_bytes(), "", json!([1])),
            (br#"["\ud83d"]"#, "", json!(["\u{fffd}"])),
            (br#"{"a":1}"#, "text/plain", json!({ "a": 1 })),
            (b"a=1&b=2&a=b+c&a=", FORM_TYPE, json!({ "a": ["1", "b c", ""], "b": "2" })),
            (br#"{"a":"b=c"}"#, FORM_TYPE, json!({ "a": "b=c" })),
            (b"payload=%5B1%5D", FORM_TYPE, json!([1])),
            (b"text=Backup failed&data[id]=1", FORM_TYPE, json!({ "text": "Backup failed", "data[id]": "1" })),
            (b"Backup failed\n", FORM_TYPE, json!({ "text": "Backup failed" })),
            (b"Backup failed: exit=1 + 50%", FORM_TYPE, json!({ "text": "Backup failed: exit=1 + 50%" })),
            (b"[ERROR] x=1", FORM_TYPE, json!({ "text": "[ERROR] x=1" })),
            (b"https://a.example/?b=1", FORM_TYPE, json!({ "text": "https://a.example/?b=1" })),
            (b"21.50", "text/plain", json!({ "text": "21.50" })),
            (b"a=1", "text/plain", json!({ "text": "a=1" })),
            (b"a: 1", "application/yaml", json!({ "text": "a: 1" })),
            (b"{\"a\":1}\r\n\r\n{\"a\":2}\n", "application/x-ndjson", json!([{ "a": 1 }, { "a": 2 }])),
            (b"{\"a\":1}\n", "application/x-ndjson", json!([{ "a": 1 }])),
            (b"\xFF\xD8\xFF\0", "image/jpeg", json!({ "type": "image/jpeg", "size": 4 })),
        ];
        for (body, label, payload) in cases {
            assert_eq!(decoded(body, label), Ok(payload), "{}", String::from_utf8_lossy(body));
        }
    }

    #[test]
    fn a_declared_charset_is_decoded() {
        let cases: [(&[u8], &str, Value); _] = [
            (b"caf\xE9", "text/plain; charset=ISO-8859-1", json!({ "text": "café" })),
            (b"\"caf\xE9\"", "application/json;charset=\"latin1\"", json!("café")),
            ("\"café\"".as_bytes(), "application/json; charset=ISO-8859-1", json!("café")),
            (b"\xFF\xFE[\x001\x00]\x00", "application/json", json!([1])),
            (b"[\x001\x00]\x00", "application/json; charset=utf-16le", json!([1])),
            (b"[1]", "application/json; charset=binary", json!([1])),
            (b"a=%93%FA%96%7B", "application/x-www-form-urlencoded; charset=Shift_JIS", json!({ "a": "日本" })),
            (b"charset=windows-1252&a=caf%E9", FORM_TYPE, json!({ "charset": "windows-1252", "a": "café" })),
            (b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xE9</a>", "text/xml", json!({ "a": "é" })),
            ("<?xml version='1.0' encoding='utf-16'?><a>é</a>".as_bytes(), "text/xml", json!({ "a": "é" })),
        ];
        for (body, label, payload) in cases {
            assert_eq!(decoded(body, label), Ok(payload), "{label}");
        }
    }

    #[test]
    fn a_body_that_cannot_be_read_is_refused_with_its_cause() {
        let deep = "[".repeat(200);
        let cases: [(&[u8], &str, u16, &str); _] = [
            (b"Backup failed", "application/json", 400, "not JSON"),
            (b"{", "application/cloudevents+json", 400, "not JSON"),
            (deep.as_bytes(), "text/plain", 400, "deep"),
            (b"{}\n{", "application/x-ndjson", 400, "line 2"),
            (b"\x08\0\x01", "application/x-protobuf", 415, "not text"),
            (b"\xE9", "text/plain; charset=klingon", 415, "klingon"),
        ];
        for (body, label, status, cause) in cases {
            let refusal = decoded(body, label).unwrap_err();
            assert!(refusal.status == status && refusal.reason.contains(cause), "{label}: {refusal:?}");
        }
    }
}
