//! Keeps outside text from becoming anything but text. Each check runs at load on a template's shape, and again on
//! what it rendered, because a block can change the shape.

pub mod command;
pub mod file;
pub mod url;

use crate::event::Text;

/// Whether the values add `.` or `..` steps to the path that ends at the first of `ends`.
fn values_climb(text: &Text, ends: &[char]) -> bool {
    let dot_steps = |text: &Text| {
        let whole = text.to_string();
        whole.split(ends).next().unwrap_or_default().split('/').filter(|step| matches!(*step, "." | "..")).count()
    };
    dot_steps(text) > dot_steps(&with_plain_values(text))
}

/// The text as it would be if every value were harmless.
pub fn with_plain_values(text: &Text) -> Text {
    text.clone().map_values(|_| "x".into())
}
