//! Finds the set-ups that still load but that a changed default concerns, for `doctor`.

mod delivery;
mod inputs;
mod outputs;
pub mod tools;

use crate::config::Snapshot;

/// Something that a set-up should know.
pub struct Advice {
    pub message: String,
    /// `None` when it is most likely right as it is.
    pub fix: Option<String>,
}

pub fn advice(snapshot: &Snapshot) -> impl Iterator<Item = Advice> {
    [inputs::advice, outputs::advice, delivery::advice, tools::advice].into_iter().flat_map(|find| find(snapshot))
}

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}
