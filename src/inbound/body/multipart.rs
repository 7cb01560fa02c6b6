//! A multipart body: its fields as a form's, and of each file its name, type and size.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use serde_json::{Map, Value, json};

use super::{ContentType, Kind, add_field, embedded, form, in_utf8};
use crate::event::{Format, Payload};
use crate::inbound::Refusal;

const MAX_PARTS: usize = 10_000;
/// Room for a charset of every part.
const MAX_CHARSETS_BYTES: usize = 64 * MAX_PARTS;

pub fn read(body: Bytes, label: ContentType) -> Result<Payload, Refusal> {
    let boundary = label.parameter("boundary").ok_or_else(|| malformed("its content type names no `boundary`"))?;
    let parts = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    // All of the body is there, so nothing is ever waited for.
    let (fields, files) = gather(parts).now_or_never().ok_or_else(|| malformed("it is cut off"))??;
    let wrapped = form::wrapped_json(&fields).map(|wrapped| embedded(wrapped.as_bytes()));
    let (mut fields, format) = match wrapped {
        Some(Value::Object(inner)) => (inner, Format::Json),
        _ => (fields, Format::Form),
    };
    files.into_iter().for_each(|(name, file)| add_field(&mut fields, name, file));
    Ok(Payload::from(Value::from(fields)).with_format(format))
}

/// The fields, and the files.
async fn gather(mut parts: multer::Multipart<'_>) -> Result<(Map<String, Value>, Vec<(String, Value)>), Refusal> {
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        if part.index() >= MAX_PARTS {
            return Err(Refusal::new(413, format!("the body has more than {MAX_PARTS} parts")));
        }
        let (name, file_name) = (part.name().unwrap_or("part").to_owned(), part.file_name().map(str::to_owned));
        let label = ContentType::of(part.headers()).0.to_owned();
        let (label, bytes) = (ContentType(&label), part.bytes().await.map_err(malformed)?);
        if file_name.is_some() || label.kind() == Kind::File {
            files.push((name, json!({ "name": file_name, "type": label.essence(), "size": bytes.len() })));
            continue;
        }
        texts.push((name, label.0.to_owned(), bytes));
    }
    // SendGrid names each field's charset in a field of its own.
    let charsets = texts.iter().find(|(name, .., bytes)| name == "charsets" && bytes.len() < MAX_CHARSETS_BYTES);
    let charsets = charsets.map(|(.., bytes)| embedded(bytes));
    let mut decoded = Vec::new();
    for (name, label, bytes) in texts {
        let charset = charsets.as_ref().and_then(|charsets| charsets[&name].as_str());
        let label = charset.map_or(label.clone(), |charset| format!("{label}; charset={charset}"));
        let label = ContentType(&label);
        decoded.push((label.kind() == Kind::Json && name != "payload", name, in_utf8(&bytes, label)?));
    }
    let parsed = decoded.iter().filter(|(is_json, name, _)| *is_json || name == "payload");
    super::json::check_total_size(&Vec::from_iter(parsed.map(|(.., text)| &text[..])))?;
    let mut fields = Map::new();
    for (is_json, name, text) in decoded {
        add_field(&mut fields, name, if is_json { embedded(&text) } else { String::from_utf8_lossy(&text).into() });
    }
    Ok((fields, files))
}

fn malformed(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(400, format!("the multipart body cannot be read: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(parts: &[(&str, &str)]) -> Result<Value, Refusal> {
        let part = |(head, content): &(&str, &str)| {
            format!("--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n")
        };
        let body = parts.iter().map(part).collect::<String>() + "--b--\r\n";
        read(body.into(), ContentType("multipart/form-data; boundary=\"b\""))
            .map(|payload| Value::clone(payload.tree()))
    }

    const PHOTO: (&str, &str) = ("name=\"thumb\"; filename=\"a.jpg\"\r\nContent-Type: image/jpeg", "12345");

    #[test]
    fn fields_are_a_forms_and_a_file_is_described() {
        let data = ("name=data\r\nContent-Type: application/json", "{\"a\":1}");
        assert_eq!(
            decoded(&[("name=\"to\"", "a"), ("name=\"to\"", "é\r\nb"), data, PHOTO]),
            Ok(json!({
                "to": ["a", "é\r\nb"], "data": { "a": 1 }, "thumb": { "name": "a.jpg", "type": "image/jpeg", "size": 5 },
            }))
        );
    }

    #[test]
    fn a_lone_payload_field_is_the_payload_with_or_without_a_file() {
        let wrapped = ("name=\"payload\"\r\nContent-Type: application/json", r#"{"event":"play"}"#);
        assert_eq!(decoded(&[wrapped]), Ok(json!({ "event": "play" })));
        let both = decoded(&[wrapped, PHOTO]).unwrap();
        assert_eq!((&both["event"], &both["thumb"]["size"]), (&json!("play"), &json!(5)));
    }

    #[test]
    fn json_in_fields_counts_towards_the_limit_of_values() {
        let list = |items| format!("[{}[]]", "[],".repeat(items));
        let (large, small) = (list(300_000), list(100_000));
        assert_eq!(decoded(&[("name=payload", &large)]).unwrap_err().status, 413);
        assert_eq!(decoded(&[("name=a\r\nContent-Type: application/json", &*small); 4]).unwrap_err().status, 413);
        assert_eq!(form::read(format!("payload={large}").as_bytes(), None).unwrap_err().status, 413);
    }

    #[test]
    fn a_charset_that_a_field_names_is_decoded() {
        let parts = [("name=text", "\x1b$BF|K\\\x1b(B"), ("name=charsets", r#"{"text":"iso-2022-jp"}"#)];
        assert_eq!(decoded(&parts).unwrap()["text"], "日本");
    }

    #[test]
    fn a_body_that_is_cut_off_or_has_too_many_parts_is_refused() {
        let cut = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\nhalf";
        assert_eq!(read(cut.into(), ContentType("multipart/form-data; boundary=b")).unwrap_err().status, 400);
        assert_eq!(decoded(&[("name=a", "1"); MAX_PARTS + 1]).unwrap_err().status, 413);
    }
}
