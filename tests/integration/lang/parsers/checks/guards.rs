//! What keeps a value text. In each input, `¦` parts the operator's words from values, in turn.

use openclaw::event::action::Exec;
use openclaw::event::{Piece, Text};
use openclaw::rule::guard::content::Format;
use openclaw::rule::guard::{self, with_plain_values};
use serde_json::Value;

fn pieces(text: &str) -> Text {
    let piece =
        |(at, part): (usize, &str)| if at % 2 == 0 { Piece::Own(part.into()) } else { Piece::Value(part.into()) };
    text.split('¦').enumerate().map(piece).collect()
}

fn items(json: &str) -> Option<usize> {
    serde_json::from_str::<Vec<Value>>(json).ok().map(|items| items.len())
}

fn cells(table: &str, delimiter: u8) -> usize {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(delimiter).from_reader(table.as_bytes());
    reader.into_records().map(|row| row.unwrap().len() - 1).sum()
}

/// A value adds no item, cell, line or tag to what a harmless one gives.
pub fn content(text: &str) {
    let text = pieces(text);
    let both = |format: Format| {
        let encoded = [format.encode(with_plain_values(&text)).ok()?, format.encode(text.clone()).ok()?];
        Some(encoded.map(|text| text.to_string()))
    };
    if let Some([plain, real]) = both(Format::Json) {
        assert!(items(&plain).zip(items(&real)).is_none_or(|(plain, real)| plain == real), "{real}");
    }
    if let Some([plain, real]) = both(Format::Tsv) {
        assert_eq!(cells(&plain, b'\t'), cells(&real, b'\t'), "{real}");
    }
    for (format, marks) in [(Format::Settings, "\n\r"), (Format::Markup, "<>\"'"), (Format::Form, "&=")] {
        let counts = both(format).map(|texts| texts.map(|text| text.matches(|it| marks.contains(it)).count()));
        assert!(counts.is_none_or(|[plain, real]| plain == real), "{format:?}");
    }
    let _ = (Format::Csv.encode(text.clone()), Format::Markdown.encode_line(text));
}

/// Only gaps are added, and a value alone is left with no mention or image.
pub fn prose(text: &str) {
    let text = text.replace('\u{200b}', "");
    let inert = guard::github::inert(pieces(&text)).to_string();
    assert_eq!(inert.replace('\u{200b}', ""), text.replace('¦', ""));
    let alone = guard::github::inert(Text::outside(text)).to_string();
    assert!(!alone.contains("![") && !alone.contains(" @a"));
}

/// A value picks no host, and adds no parameter.
pub fn url(text: &str) {
    let parts = |url: Text| {
        let url = url::Url::parse(&guard::url::encode(url).ok()?.to_string()).ok()?;
        Some((url.origin().ascii_serialization(), url.query().unwrap_or_default().matches('&').count()))
    };
    let text = pieces(text);
    assert!(parts(with_plain_values(&text)).zip(parts(text)).is_none_or(|(plain, real)| plain == real));
}

/// A line is an argument. One that is let through is still one.
pub fn command(text: &str) {
    let (command, stdin) = (Vec::from_iter(text.lines().map(pieces)), Some(Text::outside(text)));
    let (agent_id, env, count) = (String::new(), Vec::new(), command.len());
    let mut exec = Exec { agent_id, command, stdin, env, cwd: None, timeout_ms: 1, repeatable: false, keep: None };
    if guard::command::check(&exec).and_then(|()| guard::arguments::encode(&mut exec)).is_ok() {
        assert!(exec.command.len() == count && !exec.command[0].has_values());
    }
}
