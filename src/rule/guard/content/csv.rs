//! Rows of cells, in which a value is one cell's text and never a formula.

use crate::event::{Piece, Text};
use crate::pattern;

/// One row, with its line break.
pub fn row(cells: &[Text], delimiter: char) -> Result<Text, String> {
    let mut row = Text::default();
    for (position, content) in cells.iter().enumerate() {
        if position > 0 {
            row.push_own(&delimiter.to_string());
        }
        push_cell(&mut row, content)?;
    }
    // Readers skip an empty line.
    row.push_own(if row.to_string().is_empty() { "\"\"\n" } else { "\n" });
    Ok(row)
}

/// The delimiter that the operator wrote.
pub(super) fn delimiter(text: &Text) -> char {
    let own = super::super::with_plain_values(text).to_string();
    [',', ';', '\t'].into_iter().find(|delimiter| own.contains(*delimiter)).unwrap_or(',')
}

/// Rows that are written out as text. The cells that hold a value are quoted afresh.
pub(super) fn table(text: &Text, delimiter: char) -> Result<Text, String> {
    let mut table = Text::default();
    let mut cell = Cell::default();
    for piece in text.pieces() {
        let Piece::Own(own) = piece else {
            cell.written.push(piece.clone());
            cell.content.push(piece.clone());
            continue;
        };
        let mut characters = own.chars().peekable();
        while let Some(character) = characters.next() {
            let written = character.to_string();
            if !cell.is_quoted && [delimiter, '\n', '\r'].contains(&character) {
                std::mem::take(&mut cell).finish(&mut table)?;
                table.push_own(&written);
                continue;
            }
            match character {
                '"' if cell.is_quoted && characters.next_if_eq(&'"').is_some() => {
                    cell.written.push_own("\"");
                    cell.content.push_own("\"");
                }
                '"' if cell.is_quoted => cell.is_quoted = false,
                '"' if cell.written.pieces().is_empty() => cell.is_quoted = true,
                _ => cell.content.push_own(&written),
            }
            cell.written.push_own(&written);
        }
    }
    cell.finish(&mut table)?;
    Ok(table)
}

#[derive(Default)]
struct Cell {
    written: Text,
    /// Without its quoting.
    content: Text,
    is_quoted: bool,
}

impl Cell {
    fn finish(self, table: &mut Text) -> Result<(), String> {
        if self.content.has_values() {
            return push_cell(table, &self.content);
        }
        table.extend(self.written.pieces().iter().cloned());
        Ok(())
    }
}

fn push_cell(row: &mut Text, content: &Text) -> Result<(), String> {
    if content.has_values() && content.fixed_start().to_string().trim_start().starts_with('=') {
        return Err("a value cannot be part of a formula".into());
    }
    let whole = content.to_string();
    let is_formula = content.has_values()
        && whole.trim_start().starts_with(['=', '+', '-', '@'])
        && !pattern!(r"^[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$").is_match(&whole);
    let needs_quotes = whole.contains([',', ';', '\t', '"', '\n', '\r']) || content.references().next().is_some();
    let quote = if needs_quotes { "\"" } else { "" };
    row.push_own(quote);
    // Spreadsheets take what follows an apostrophe for text.
    row.push_own(if is_formula { "'" } else { "" });
    row.extend(content.pieces().iter().map(|piece| match piece {
        Piece::Own(text) => Piece::Own(text.replace('"', "\"\"")),
        Piece::Value(text) => Piece::Value(text.replace('"', "\"\"")),
        Piece::Env(_) => piece.clone(),
    }));
    row.push_own(quote);
    Ok(())
}
