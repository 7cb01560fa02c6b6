//! Compression, of a whole buffer at once.

use std::io::{self, Read};

use boa_engine::{JsResult, JsValue};
use flate2::{Compression, bufread};
use serde_json::json;

use super::{Op, Table, error_with};

pub const TABLE: Table = &[("zlib", convert)];

fn convert(op: &mut Op) -> JsResult<JsValue> {
    let (kind, input, level, most) = (op.string(0)?, op.bytes(1)?, op.number(2)?, op.number(3)? as u64);
    let level = if level < 0.0 { Compression::default() } else { Compression::new((level as u32).min(9)) };
    let input = input.as_slice();
    let reader: Box<dyn Read> = match kind.as_str() {
        "gzip" => Box::new(bufread::GzEncoder::new(input, level)),
        "deflate" => Box::new(bufread::ZlibEncoder::new(input, level)),
        "deflateRaw" => Box::new(bufread::DeflateEncoder::new(input, level)),
        "inflateRaw" => Box::new(bufread::DeflateDecoder::new(input)),
        "brotliDecompress" => Box::new(brotli_decompressor::Decompressor::new(input, 4096)),
        "gunzip" | "unzip" if kind == "gunzip" || input.starts_with(&[0x1f, 0x8b]) => {
            Box::new(bufread::MultiGzDecoder::new(input))
        }
        _ => Box::new(bufread::ZlibDecoder::new(input)),
    };
    let mut output = Vec::new();
    let (code, why) = match reader.take(most.saturating_add(1)).read_to_end(&mut output) {
        Ok(length) if length as u64 <= most => return op.give_bytes(&output),
        Ok(_) => ("ERR_BUFFER_TOO_LARGE", format!("Cannot create a Buffer larger than {most} bytes")),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => ("Z_BUF_ERROR", error.to_string()),
        Err(error) => ("Z_DATA_ERROR", error.to_string()),
    };
    Err(error_with(&why, &json!({ "code": code }), op.context))
}
