//! Reads files for a load, and remembers which, so that exactly those are watched.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::diag::{Diagnostic, SourceFile};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The files and folders that a load read.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inputs {
    /// Every file that was asked for, with a digest of what it held.
    pub files: BTreeMap<PathBuf, Option<[u8; 32]>>,
    /// Folders whose listing mattered, with what it was.
    pub folders: BTreeMap<PathBuf, Vec<PathBuf>>,
}

/// UTF-8, or UTF-16 with a byte order mark, as editors save it.
pub fn read_text(path: &Path) -> io::Result<String> {
    if std::fs::metadata(path)?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

fn digest(path: &Path) -> Option<[u8; 32]> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    std::fs::read(path).ok().map(|bytes| Sha256::digest(bytes).into())
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error("unreadable", format!("cannot read {}: {error}", path.display()))
}

impl Inputs {
    pub fn text(&mut self, path: &Path) -> io::Result<String> {
        // Before the text: a change between the two is then taken for a later one, and is not missed.
        self.note(path);
        read_text(path)
    }

    /// Whether a load would now find anything else.
    pub fn have_changed(&self) -> bool {
        self.files.iter().any(|(path, known)| digest(path) != *known)
            || self.folders.iter().any(|(folder, known)| Self::default().list(folder).unwrap_or_default() != *known)
    }

    /// For a file that someone else has read.
    pub fn note(&mut self, path: &Path) {
        self.files.entry(absolute(path)).or_insert_with(|| digest(path));
    }

    pub fn source(&mut self, path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
        self.text(path).map(|text| SourceFile::on_disk(path, text)).map_err(|error| unreadable(path, &error))
    }

    /// `None` when there is no such file.
    pub fn optional_source(&mut self, path: &Path) -> Result<Option<Arc<SourceFile>>, Diagnostic> {
        match self.text(path) {
            Ok(text) => Ok(Some(SourceFile::on_disk(path, text))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(unreadable(path, &error)),
        }
    }

    /// By name, without hidden entries such as editors' swap files. A missing folder is empty.
    pub fn list(&mut self, folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        let place = absolute(&folder.join("."));
        let names = std::fs::read_dir(&place)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<BTreeSet<_>>>());
        let visible = || names.iter().flatten().filter(|name| !name.as_encoded_bytes().starts_with(b"."));
        self.folders.insert(place.clone(), visible().map(|name| place.join(name)).collect());
        match &names {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unreadable(folder, error)),
            _ => Ok(visible().map(|name| folder.join(name)).collect()),
        }
    }
}
