//! HTML as the text that a reader would see.

use crate::pattern;

pub fn plain_text(html: &str) -> String {
    let hidden = pattern!(r"(?is)<!--.*?-->|<style\b.*?</style\s*>|<script\b.*?</script\s*>|<head\b.*?</head\s*>");
    let breaks = pattern!(r"(?i)</?(?:br|p|div|li|tr|h[1-6]|ul|ol|table|blockquote|pre|hr)\b[^>]*>");
    let shown = hidden.replace_all(html, "");
    let spaced = pattern!(r"(?i)\s+|</t[dh]\s*>").replace_all(&shown, " ");
    let lines = breaks.replace_all(&spaced, "\n");
    let text = pattern!(r#"<[a-zA-Z/!?](?:"[^"]*"|'[^']*'|[^>])*>"#).replace_all(&lines, "");
    let text = html_escape::decode_html_entities(&text);
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    Vec::from_iter(text.lines().map(tidy).filter(|line| !line.is_empty())).join("\n")
}
