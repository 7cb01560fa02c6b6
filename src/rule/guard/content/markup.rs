//! HTML and XML. A value may stand in an element's text, or in a quoted attribute that is not code.

use crate::event::{Piece, Text};
use crate::pattern;

pub fn encode(text: &Text) -> Result<Text, String> {
    // The tag, comment, CDATA section or script that is still open, from its `<`.
    let mut open = String::new();
    let mut encoded = Text::default();
    for piece in text.pieces() {
        let Piece::Value(value) = piece else {
            for character in piece.to_string().chars() {
                if !open.is_empty() || character == '<' {
                    open.push(character);
                }
                if character == '>' && is_closed(&open) {
                    open.clear();
                }
            }
            encoded.push(piece.clone());
            continue;
        };
        let escaped = escape(value);
        encoded.push(Piece::Value(if open.is_empty() {
            escaped
        } else if open.starts_with("<![CDATA[") {
            // A section has no escapes, so the value stands between two.
            format!("]]>{escaped}<![CDATA[")
        } else {
            open += &escaped;
            open = checked_attribute(&open)?;
            escaped.replace('\n', "&#10;").replace('\t', "&#9;")
        }));
    }
    Ok(encoded)
}

fn is_closed(open: &str) -> bool {
    if open.starts_with("<!--") {
        open.ends_with("-->")
    } else if open.starts_with("<![CDATA[") {
        open.ends_with("]]>")
    } else if pattern!(r"(?i)^<(script|style)[\s>]").is_match(open) {
        pattern!(r"(?i)</(script|style)\s*>$").is_match(open)
    } else {
        pattern!(r#"^<(?:[^"']|"[^"]*"|'[^']*')*>$"#).is_match(open)
    }
}

/// `open` ends with a value. Gives a short tag that stands for it, so that the next value does not read it all again.
fn checked_attribute(open: &str) -> Result<String, String> {
    let attribute = pattern!(r#"^<([\w:.-]+)(?:[^"'>]|"[^"]*"|'[^']*')*\s([\w:.-]+)\s*=\s*(?:"([^"]*)|'([^']*))$"#);
    let Some(found) = attribute.captures(open) else {
        return Err("in HTML and XML a value must stand in an element's text or in a quoted attribute".into());
    };
    let (element, name) = (&found[1], &found[2]);
    if pattern!(r"(?i)^(script|style|base|object|embed)$").is_match(element)
        || pattern!(r"(?i)^(on[a-z]{3,}|style|srcdoc|http-equiv)$").is_match(name)
    {
        return Err(format!("a value cannot stand in `{name}` of `<{element}>`, which is code"));
    }
    let content = found.get(3).or(found.get(4)).map_or("", |content| content.as_str());
    // Browsers skip white space in a scheme.
    let address = content.replace("&#13;", "").replace(char::is_whitespace, "");
    if pattern!(r"(?i)(href|src|action|data|poster)$").is_match(name)
        && pattern!(r"(?i)^(javascript|vbscript|data):").is_match(&address)
    {
        return Err(format!("a value cannot make `{name}` a script"));
    }
    let quote = if found.get(3).is_some() { '"' } else { '\'' };
    Ok(format!("<{element} {name}={quote}{}", String::from_iter(address.chars().take(32))))
}

fn escape(value: &str) -> String {
    let is_unwritable = |character: char| {
        character < ' ' && !matches!(character, '\t' | '\n' | '\r') || super::is_noncharacter(character)
    };
    html_escape::encode_quoted_attribute(&value.replace(is_unwritable, "\u{fffd}")).replace('\r', "&#13;")
}
