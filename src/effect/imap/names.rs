//! The names of mailboxes and labels, which IMAP spells in its own variant of UTF-7 (RFC 3501, 5.1.3).

use base64::Engine;
use base64::alphabet::IMAP_MUTF7;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;
use regex::Captures;

use crate::pattern;

const BASE64: GeneralPurpose = GeneralPurpose::new(&IMAP_MUTF7, NO_PAD);

/// As it stands in a command.
pub fn quoted(name: &str) -> String {
    let spell = |found: &Captures| match &found[0] {
        "&" => "&-".to_owned(),
        special @ ("\"" | "\\") => format!("\\{special}"),
        run => format!("&{}-", BASE64.encode(Vec::from_iter(run.encode_utf16().flat_map(u16::to_be_bytes)))),
    };
    format!("\"{}\"", pattern!(r#"[&"\\]|[^ -~]+"#).replace_all(name, spell))
}

/// As a keyword, which has no place for a space or a bracket.
pub fn keyword(name: &str) -> String {
    let spelt = quoted(&pattern!(r#"[\s(){%*"\\\]]"#).replace_all(name, "_"));
    spelt.trim_matches('"').to_owned()
}

/// From what stood between the quotes.
pub fn decoded(name: &str) -> String {
    let read = |found: &Captures| match (found.get(1), found.get(2).map(|run| BASE64.decode(run.as_str()))) {
        (Some(escaped), _) => escaped.as_str().to_owned(),
        (_, Some(Ok(bytes))) if bytes.is_empty() => "&".to_owned(),
        (_, Some(Ok(bytes))) => encoding_rs::UTF_16BE.decode_without_bom_handling(&bytes).0.into_owned(),
        _ => found[0].to_owned(),
    };
    pattern!(r#"\\(["\\])|&([A-Za-z0-9+,]*)-"#).replace_all(name, read).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_spelt_and_read_back() {
        for (name, spelt) in
            [("台北/日本語", "&U,BTFw-/&ZeVnLIqe-"), ("R&D \"x\"", r#"R&-D \"x\""#), ("a\r\n", "a&AA0ACg-")]
        {
            assert_eq!(quoted(name), format!("\"{spelt}\""));
            assert_eq!(decoded(spelt), name);
        }
    }
}
