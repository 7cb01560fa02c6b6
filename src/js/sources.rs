//! The files a script was built from, and whether they still hold what was read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The state of a path when it was read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fingerprint {
    Missing,
    Directory,
    Content([u8; 32]),
}

impl Fingerprint {
    pub fn of_content(content: &[u8]) -> Self {
        Self::Content(Sha256::digest(content).into())
    }

    pub fn of_path(path: &Path) -> Self {
        match std::fs::read(path) {
            Ok(content) => Self::of_content(&content),
            Err(_) if path.is_dir() => Self::Directory,
            Err(_) => Self::Missing,
        }
    }
}

/// The files that a script has read.
#[derive(Default, Clone)]
pub struct Sources {
    files: BTreeMap<PathBuf, Fingerprint>,
    /// Two reads of one file differed, so the workers may not all run the same code.
    mixed: bool,
}

impl Sources {
    pub fn record(&mut self, path: PathBuf, fingerprint: Fingerprint) {
        let first = self.files.entry(path).or_insert_with(|| fingerprint.clone());
        self.mixed |= *first != fingerprint;
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    pub fn changed(&self) -> bool {
        self.mixed || self.files.iter().any(|(path, read)| Fingerprint::of_path(path) != *read)
    }
}
