//! What every path asks of its values, in a URL, a file's name or an argument: each names something below.

use crate::event::{Piece, Text};

pub fn check(path: &Text) -> Result<(), String> {
    if path.values().any(|value| value.chars().all(|character| character.is_whitespace() || character == '/')) {
        return Err("a value in a path cannot be empty".into());
    }
    if dot_steps(path) > dot_steps(&super::with_plain_values(path)) {
        return Err("a value cannot be `.` or `..` in a path".into());
    }
    Ok(())
}

/// A URL without its query and its fragment.
pub fn of_url(url: &Text) -> Text {
    let mut path = Text::default();
    for piece in url.pieces() {
        if let Piece::Own(own) = piece
            && let Some(end) = own.find(['?', '#'])
        {
            path.push_own(&own[..end]);
            break;
        }
        path.push(piece.clone());
    }
    path
}

fn dot_steps(path: &Text) -> usize {
    path.to_string().split(['/', '\\']).filter(|step| matches!(step.trim(), "." | "..")).count()
}
