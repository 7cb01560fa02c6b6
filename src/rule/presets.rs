//! The presets: ordinary rule files, embedded in the binary.

use std::sync::Arc;

use crate::diag::SourceFile;

pub struct Preset {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../../presets/", $name, ".yaml")) }),*]
    };
}

pub static PRESETS: &[Preset] = presets!["github", "gmail", "guardrails"];

pub fn find(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.name)
}

impl Preset {
    /// Without its tests, which are most of the file and which a `use` never runs.
    pub fn source(&self) -> Arc<SourceFile> {
        SourceFile::embedded(
            format!("preset:{}.yaml", self.name),
            self.text.split("\ntests:").next().unwrap_or_default(),
        )
    }

    /// The comment on its first line.
    pub fn about(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}
