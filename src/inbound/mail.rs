//! Mail as gog posts it, and who a mail is from, read so that a display name cannot pass for an address.

use serde_json::Value;

use crate::event::Payload;
use crate::pattern;

/// A header without its quoted texts and its comments, which may hold anything. `None` if one is never closed.
pub fn without_quotes_and_comments(header: &str) -> Option<String> {
    let (mut plain, mut depth, mut is_quoted) = (String::new(), 0_usize, false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if is_quoted || depth > 0 => drop(characters.next()),
            '"' if depth == 0 => {
                is_quoted = !is_quoted;
                plain.push('"');
            }
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted && depth > 0 => depth -= 1,
            _ if is_quoted || depth > 0 => {}
            _ => plain.push(character),
        }
    }
    (depth == 0 && !is_quoted).then_some(plain)
}

/// The address in a `From`, in lower case. `None` unless there is exactly one.
pub fn bare_address(from: &str) -> Option<String> {
    let plain = without_quotes_and_comments(from)?;
    let found = pattern!(r"^(?:[^<>]*<\s*([^<>]*?)\s*>|\s*([^<>]*?))\s*$").captures(&plain)?;
    let (_, [address]) = found.extract();
    pattern!(r#"^[^\s@,;:"]+@[^\s@,;:"]+$"#).is_match(address).then(|| address.to_lowercase())
}

/// Gives each of the payload's `messages` its `fromAddress`, and plain text where Gmail has HTML.
pub(super) fn tidy(payload: Payload) -> Payload {
    let mut fields = Value::clone(payload.tree());
    let Some(messages) = fields.get_mut("messages").and_then(Value::as_array_mut) else { return payload };
    for message in messages.iter_mut().filter_map(Value::as_object_mut) {
        if let Some(address) = message.get("from").and_then(Value::as_str).map(bare_address) {
            message.entry("fromAddress").or_insert(address.into());
        }
        if let Some(Value::String(snippet)) = message.get_mut("snippet") {
            *snippet = html_escape::decode_html_entities(snippet).into_owned();
        }
        // gog does not say which kind of part it took.
        let page = pattern!(
            r"(?i)^[\s\u{feff}]*<(!doctype|!--|\?xml|(html|head|meta|style|body|div|table|center|p|span|font|h[1-6]|a|img|br|b)[\s/>])"
        );
        if let Some(Value::String(body)) = message.get_mut("body")
            && page.is_match(body)
        {
            *body = crate::lang::html::plain_text(body);
        }
    }
    Payload::from(fields).with_format(payload.format)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_real_address_is_taken() {
        for (from, address) in [
            (" Ana@Example.org\r\n", Some("ana@example.org")),
            ("Lee, Ana <ana@example.org>", Some("ana@example.org")),
            ("ana@example.org (Ana)", Some("ana@example.org")),
            (r#""Bo <boss@example.com>" <eve@example.net>"#, Some("eve@example.net")),
            (r#""\" <boss@example.com>" <eve@example.net>"#, Some("eve@example.net")),
            ("boss@example.com <eve@example.net>", Some("eve@example.net")),
            ("eve@example.net ((a) <boss@example.com>)", Some("eve@example.net")),
            ("Bo <boss@example.com> <eve@example.net>", None),
            ("Bo <boss@example.com> ( <eve@example.net>", None),
            ("boss@example.com, eve@example.net", None),
            (r#""eve"boss@example.com"#, None),
            ("Bo", None),
        ] {
            assert_eq!(bare_address(from).as_deref(), address, "{from}");
        }
    }
}
