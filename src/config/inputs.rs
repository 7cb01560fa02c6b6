//! Reads files for a load, and remembers which, so that exactly those are watched.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::diag::{Diagnostic, SourceFile};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inputs {
    /// Every file that was asked for, with a digest of what it held.
    pub files: BTreeMap<PathBuf, Option<[u8; 32]>>,
    /// Folders whose listing mattered.
    pub folders: BTreeSet<PathBuf>,
}

/// UTF-8, or UTF-16 with a byte order mark, as editors save it.
pub fn read_text(path: &Path) -> io::Result<String> {
    if std::fs::metadata(path)?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 64 MiB"));
    }
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error("unreadable", format!("cannot read {}: {error}", path.display()))
}

impl Inputs {
    pub fn text(&mut self, path: &Path) -> io::Result<String> {
        let text = read_text(path);
        self.files.insert(absolute(path), text.as_ref().ok().map(|text| Sha256::digest(text).into()));
        text
    }

    pub fn source(&mut self, path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
        self.text(path).map(|text| SourceFile::on_disk(path, text)).map_err(|error| unreadable(path, &error))
    }

    /// `None` when there is no such file.
    pub fn optional_source(&mut self, path: &Path) -> Result<Option<Arc<SourceFile>>, Diagnostic> {
        match self.text(path) {
            Ok(text) => Ok(Some(SourceFile::on_disk(path, text))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(path, &error)),
        }
    }

    /// By name, without hidden entries such as editors' swap files. A missing folder is empty.
    pub fn list(&mut self, folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        self.folders.insert(absolute(folder));
        let names = std::fs::read_dir(absolute(&folder.join(".")))
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<BTreeSet<_>>>());
        match names {
            Ok(names) => Ok(names
                .iter()
                .filter(|name| !name.as_encoded_bytes().starts_with(b"."))
                .map(|name| folder.join(name))
                .collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(unreadable(folder, &error)),
        }
    }
}
