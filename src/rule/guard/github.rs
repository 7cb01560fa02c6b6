//! Keeps values inert in what GitHub shows: they ping nobody, close nothing, order no bot and load nothing.
//!
//! A zero-width space does that the same way in prose, in code and in a commit message, so nothing rests on reading
//! the Markdown as GitHub will.

use serde_json::Value;

use crate::event::{Piece, Text};
use crate::pattern;

const GAP: char = '\u{200b}';

/// Whether a field of this name holds what people read.
pub fn is_prose(field: &str) -> bool {
    ["body", "title", "description", "message", "commit_title", "commit_message", "summary", "text", "note"]
        .contains(&field)
}

pub fn inert(text: Text) -> Text {
    let (whole, mut is_value) = (text.to_string(), Vec::new());
    for piece in text.pieces() {
        is_value.resize(is_value.len() + piece.to_string().len(), matches!(piece, Piece::Value(_)));
    }
    // Where a gap goes, if a value wrote the byte before it.
    let mentions = pattern!(r"@")
        .find_iter(&whole)
        .filter(|at| !whole[..at.start()].ends_with(|c: char| c.is_ascii_alphanumeric()));
    let mut gaps = Vec::from_iter(mentions.filter(|at| is_value[at.start()]).map(|at| at.end()));
    // An image, a tag, an entity, a bot's command, or a word that closes: the gap follows its first character. Each is
    // sought by itself, as one may begin inside another.
    let live = [
        pattern!(r"(!\[)"),
        pattern!(r"(?i)(<[a-z/!?])"),
        pattern!(r"(?i)(&(?:#|[a-z]+;))"),
        pattern!(r"(?im)^[ \t]*(/[a-z])"),
        pattern!(
            r"(?i)(close[sd]?|fix(?:e[sd])?|resolve[sd]?|duplicate of)[\s:*_\[]+(?:[\w.-]+/[\w.-]+#|#|gh-|https?://)"
        ),
    ];
    let marks = live.iter().flat_map(|it| it.captures_iter(&whole)).filter_map(|found| found.get(1));
    gaps.extend(
        marks
            .filter(|mark| is_value[mark.range()].contains(&true))
            .map(|mark| whole.ceil_char_boundary(mark.start() + 1)),
    );
    // In the operator's own image, a value could name another address.
    if whole.match_indices("![").any(|(at, _)| !is_value[at] && !is_value[at + 1]) {
        gaps.extend(whole.match_indices(']').filter(|(at, _)| is_value[*at]).flat_map(|(at, _)| [at + 1]));
    }
    gaps.sort_unstable();
    let (mut gaps, mut start) = (gaps.into_iter().peekable(), 0);
    let spaced = |piece: &Piece| {
        let (mut done, end, mut spaced) = (start, start + piece.to_string().len(), String::new());
        while let Some(gap) = gaps.next_if(|gap| *gap <= end) {
            spaced += &whole[done..gap];
            spaced.push(GAP);
            done = gap;
        }
        (spaced, start) = (spaced + &whole[done..end], end);
        match piece {
            Piece::Value(_) => Piece::Value(spaced),
            Piece::Own(_) => Piece::Own(spaced),
            Piece::Env(_) => piece.clone(),
        }
    };
    text.pieces().iter().map(spaced).collect()
}

/// For a list or a map that one placeholder has given.
pub fn make_fields_inert(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_fields_inert),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match field {
            Value::String(text) if is_prose(name) => *text = inert(Text::outside(&*text)).to_string(),
            other => make_fields_inert(other),
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `%` in `shape` stands for the value, and `¦` in the result for a gap.
    fn shown(shape: &str, value: &str) -> String {
        let (before, after) = shape.split_once('%').unwrap();
        let text = Text::from_iter([Piece::Own(before.into()), Piece::Value(value.into()), Piece::Own(after.into())]);
        inert(text).to_string().replace(GAP, "¦")
    }

    #[test]
    fn a_value_does_nothing() {
        for (shape, value, wanted) in [
            ("%", "@ada, _@acme/team_ a@b.example", "@¦ada, _@¦acme/team_ a@b.example"),
            ("%", "&#64;ada &commat;ada a&b", "&¦#64;ada &¦commat;ada a&b"),
            (
                "%",
                "Fixes #1, closes: acme/kiln#2, resolved https://a.example",
                "F¦ixes #1, c¦loses: acme/kiln#2, r¦esolved https://a.example",
            ),
            ("%", "![a](u) <img src=u> <!-- a < b", "!¦[a](u) <¦img src=u> <¦!-- a < b"),
            ("%", "<![a](u)", "<¦!¦[a](u)"),
            ("%", "ok\n /close a/b", "ok\n /¦close a/b"),
            ("Thanks!%", "[a](u)", "Thanks!¦[a](u)"),
            ("% #1", "fixes", "f¦ixes #1"),
            ("![%](mine)", "a](theirs) [", "![a]¦(theirs) [](mine)"),
        ] {
            assert_eq!(shown(shape, value), wanted);
        }
    }

    #[test]
    fn the_operators_own_words_stay_live() {
        assert_eq!(shown("@ada ![a](u) <b>Fixes #%</b>", "7"), "@ada ![a](u) <b>Fixes #7</b>");
        assert_eq!(shown("@%", "ada @bo"), "@ada @¦bo");
    }
}
