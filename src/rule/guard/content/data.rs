//! JSON, YAML and TOML that are written out as text. All three read JSON's strings.

use serde_json::Value;

use super::escape_controls;
use crate::event::{Piece, Text};
use crate::lang::value;
use crate::pattern;

/// Between quotes a value is part of that string. Elsewhere it is one JSON value.
pub fn json(text: &Text) -> Result<Text, String> {
    let (mut encoded, mut is_in_string) = (Text::default(), false);
    for piece in text.pieces() {
        if let Piece::Own(own) = piece {
            let quotes = pattern!(r#"(?s)\\.|""#).find_iter(own).filter(|found| found.as_str() == "\"");
            is_in_string ^= quotes.count() % 2 == 1;
        }
        encoded.push(match piece {
            Piece::Value(value) if is_in_string => Piece::Value(inside_quotes(value)),
            Piece::Value(value) if value.is_empty() => Piece::Value("null".into()),
            Piece::Value(value) => Piece::Value(match crate::event::json::parse(value) {
                Ok(parsed) => escape_controls(&value::json(&parsed)),
                Err(error) if error.is_data() => return Err(format!("a value is too large to be JSON: {error}")),
                Err(_) => quoted(value),
            }),
            other => other.clone(),
        });
    }
    Ok(encoded)
}

/// A value may stand between double quotes, or be all that a key or a list's item has.
pub fn settings(text: &Text) -> Result<Text, String> {
    let (mut encoded, mut line) = (Text::default(), String::new());
    for (position, piece) in text.pieces().iter().enumerate() {
        let Piece::Value(value) = piece else {
            line += &piece.to_string();
            line.drain(..line.rfind('\n').map_or(0, |end| end + 1));
            encoded.push(piece.clone());
            continue;
        };
        let ends_line = match text.pieces().get(position + 1) {
            Some(Piece::Own(next)) => next.trim_start_matches(' ').starts_with(['\r', '\n']),
            next => next.is_none(),
        };
        let is_in_string =
            pattern!(r#"^(?:[^"'\#]|"(?:[^"\\]|\\.)*")*(?:[:-] |[=,\[{])\s*"(?:[^"\\]|\\.)*$"#).is_match(&line);
        let is_whole =
            ends_line && pattern!(r#"^\s*(?:- +)*(?:(?:[\w.-]+|"[^"]*")\s*(?:: |=)|- )\s*$"#).is_match(&line);
        let is_scalar =
            matches!(crate::event::json::parse(value), Ok(Value::Number(_) | Value::Bool(_))) && value.trim() == value;
        encoded.push(Piece::Value(match (is_in_string, is_whole) {
            (true, _) => inside_quotes(value),
            (_, true) if is_scalar => value.clone(),
            (_, true) => plain_list(value).unwrap_or_else(|| quoted(value)),
            _ => return Err("in YAML and TOML a value must stand between double quotes, or alone after its key".into()),
        }));
        if is_in_string && line.len() > crate::rule::guard::MAX_RESCANNED {
            line = "=\"".into();
        }
        line.push('x');
    }
    Ok(encoded)
}

/// Encodes the YAML between the two `---` that may open a Markdown file.
pub fn front_matter(text: Text) -> Result<Text, String> {
    let pieces = text.pieces();
    let end = pieces.iter().position(|piece| matches!(piece, Piece::Own(own) if own.contains("\n---")));
    let Some(end) = end.filter(|_| text.fixed_start().to_string().starts_with("---\n")) else { return Ok(text) };
    let mut encoded = settings(&pieces[..=end].iter().cloned().collect())?;
    encoded.extend(pieces[end + 1..].iter().cloned());
    Ok(encoded)
}

/// A JSON list of texts, numbers and flags, which YAML and TOML read alike.
fn plain_list(value: &str) -> Option<String> {
    let items: Vec<Value> = crate::event::json::parse(value).ok()?;
    let is_plain = items.iter().all(|item| item.is_string() || item.is_number() || item.is_boolean());
    is_plain.then(|| escape_controls(&value::json(&items.into())))
}

fn quoted(value: &str) -> String {
    escape_controls(&Value::from(value).to_string())
}

fn inside_quotes(value: &str) -> String {
    let quoted = quoted(value);
    quoted[1..quoted.len() - 1].to_owned()
}
