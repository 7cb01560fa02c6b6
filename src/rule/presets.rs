//! The presets: ordinary rule files, embedded in the binary.

use std::sync::Arc;

use include_dir::{Dir, include_dir};

use crate::diag::SourceFile;

/// An embedded rule file.
pub struct Preset {
    pub name: &'static str,
    pub text: &'static str,
}

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/presets");

pub fn all() -> impl Iterator<Item = Preset> {
    FOLDER.files().filter_map(|file| {
        Some(Preset { name: file.path().to_str()?.strip_suffix(".yaml")?, text: file.contents_utf8()? })
    })
}

pub fn find(name: &str) -> Option<Preset> {
    all().find(|preset| preset.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|preset| preset.name)
}

impl Preset {
    /// Without its tests, which are most of the file and which a `use` never runs.
    pub fn source(&self) -> Arc<SourceFile> {
        let text = self.text.split("\ntests:").next().unwrap_or_default();
        SourceFile::embedded(format!("preset:{}.yaml", self.name), text)
    }

    /// The comment on its first line.
    pub fn about(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}
