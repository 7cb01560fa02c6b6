//! Text to bytes and back, in the encodings of `Buffer`.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use boa_engine::string::JsStr;
use boa_engine::{JsResult, JsString, JsValue};
use serde::Deserialize;

use super::{Op, Table};
use crate::js::worker::json;

pub const TABLE: Table = &[
    ("encode", encode),
    ("decode", decode),
    ("isUtf8", |op| Ok(std::str::from_utf8(&op.bytes(0)?).is_ok().into())),
    ("parseJson", parse_json),
];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Utf8,
    Utf16le,
    Latin1,
    Ascii,
    Hex,
    Base64,
    Base64url,
}

fn parse_json(op: &mut Op) -> JsResult<JsValue> {
    let text = op.js_string(0)?;
    op.state.count_bytes(text.len());
    json::parse(&text, op.context)
}

fn encode(op: &mut Op) -> JsResult<JsValue> {
    let text = op.js_string(0)?;
    let bytes = match op.parsed(1)? {
        Encoding::Utf8 => text.to_std_string_lossy().into_bytes(),
        Encoding::Utf16le => text.iter().flat_map(u16::to_le_bytes).collect(),
        Encoding::Latin1 | Encoding::Ascii => text.iter().map(|unit| unit as u8).collect(),
        Encoding::Hex => {
            let digits: Vec<u8> =
                text.iter().map_while(|unit| u8::try_from(unit).ok().filter(u8::is_ascii_hexdigit)).collect();
            hex::decode(&digits[..digits.len() / 2 * 2]).unwrap_or_default()
        }
        Encoding::Base64 | Encoding::Base64url => forgiving_base64(&text.to_std_string_lossy()),
    };
    op.give_bytes(&bytes)
}

/// Node takes either alphabet, skips what is in neither, and stops at padding.
fn forgiving_base64(text: &str) -> Vec<u8> {
    let symbols = text.bytes().take_while(|byte| *byte != b'=').filter_map(|byte| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => (byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/').then_some(byte),
    });
    let mut symbols: Vec<u8> = symbols.collect();
    if symbols.len() % 4 == 1 {
        symbols.pop();
    }
    let config = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(base64::engine::DecodePaddingMode::Indifferent);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(symbols).unwrap_or_default()
}

fn decode(op: &mut Op) -> JsResult<JsValue> {
    let bytes = op.bytes(0)?;
    match op.parsed(1)? {
        Encoding::Utf8 => op.give_text(&String::from_utf8_lossy(&bytes)),
        Encoding::Utf16le => {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            Ok(JsString::from(JsStr::utf16(&units)).into())
        }
        Encoding::Latin1 => Ok(JsString::from(JsStr::latin1(&bytes)).into()),
        Encoding::Ascii => op.give_text(&bytes.iter().map(|byte| char::from(byte & 0x7f)).collect::<String>()),
        Encoding::Hex => op.give_text(&hex::encode(bytes)),
        Encoding::Base64 => op.give_text(&STANDARD.encode(bytes)),
        Encoding::Base64url => op.give_text(&URL_SAFE_NO_PAD.encode(bytes)),
    }
}
