//! Keeps outside text from becoming anything but text. Each check runs at load on a template's shape, and again on
//! what it rendered, because a block can change the shape.

pub mod arguments;
pub mod command;
pub mod content;
pub mod file;
pub mod github;
mod path;
pub mod url;

use crate::event::Text;

/// In bytes. Past this, the text before a value is swapped for a short one that reads the same, to stay linear.
const MAX_RESCANNED: usize = 256;

/// The text as it would be if every value were harmless.
pub fn with_plain_values(text: &Text) -> Text {
    text.clone().map_values(|_| "x".into())
}
