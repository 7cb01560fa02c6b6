use std::ops::Range;

/// Cuts a text into parts of at most `limit` UTF-16 units, at a paragraph, a line or a word where one is near.
pub fn parts(text: &str, limit: usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let rest = &text[start..];
        let mut units = 0;
        let overflow = rest.char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > limit
        });
        let length = overflow.map_or(rest.len(), |(most, _)| {
            let after = |gap: &str| rest[..most].rfind(gap).filter(|at| *at >= most / 2).map(|at| at + gap.len());
            ["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(most)
        });
        // Services refuse a message that is only white space.
        if !rest[..length].trim().is_empty() {
            parts.push(start..start + length);
        }
        start += length;
    }
    parts
}
