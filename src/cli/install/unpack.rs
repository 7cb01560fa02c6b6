//! Copies a folder or an archive, and refuses one that reaches outside itself.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::config::hooks::is_inside;

const MAX_BYTES: u64 = 512 << 20;
const MAX_FILES: usize = 100_000;

/// A copy under way.
struct Copier {
    root: PathBuf,
    bytes: u64,
    files: usize,
    /// Each with its target. They are made last, so that no file is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Copier {
    fn place(&mut self, name: &Path) -> anyhow::Result<PathBuf> {
        let stays = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays, "its path {name:?} leads outside it");
        self.files += 1;
        ensure!(self.files <= MAX_FILES, "it has more than {MAX_FILES} files");
        let place = self.root.join(name);
        fs::create_dir_all(place.parent().unwrap_or(&self.root))?;
        Ok(place)
    }

    fn file(&mut self, name: &Path, mode: u32, content: impl Read) -> anyhow::Result<()> {
        let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(self.place(name)?)?;
        self.bytes += io::copy(&mut content.take(MAX_BYTES + 1 - self.bytes), &mut file)?;
        ensure!(self.bytes <= MAX_BYTES, "it holds more than {}", bytesize::ByteSize(MAX_BYTES));
        Ok(())
    }

    fn link(&mut self, name: &Path, target: PathBuf) -> anyhow::Result<()> {
        let place = self.place(name)?;
        self.links.push((place, target));
        Ok(())
    }

    fn folder(&mut self, from: &Path, name: &Path) -> anyhow::Result<()> {
        for entry in fs::read_dir(from.join(name))? {
            let entry = entry?;
            let (name, kind) = (name.join(entry.file_name()), entry.metadata()?);
            match () {
                () if entry.file_name() == ".git" || self.root.starts_with(entry.path()) => {}
                () if kind.is_dir() => self.folder(from, &name)?,
                () if kind.is_symlink() => self.link(&name, fs::read_link(entry.path())?)?,
                () if kind.is_file() => self.file(&name, kind.permissions().mode(), File::open(entry.path())?)?,
                () => bail!("{name:?} is neither a file nor a folder"),
            }
        }
        Ok(())
    }

    fn tar(&mut self, archive: impl Read) -> anyhow::Result<()> {
        for entry in tar::Archive::new(archive).entries()? {
            let entry = entry?;
            let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            match entry.link_name()? {
                _ if kind.is_dir() || kind.is_pax_global_extensions() => {}
                Some(target) if kind.is_symlink() => self.link(&name, target.into_owned())?,
                _ if kind.is_file() => self.file(&name, entry.header().mode()?, entry)?,
                _ => bail!("{name:?} is neither a file nor a folder"),
            }
        }
        Ok(())
    }

    fn zip(&mut self, archive: File) -> anyhow::Result<()> {
        let mut archive = zip::ZipArchive::new(archive)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = PathBuf::from(String::from_utf8_lossy(entry.name_raw()).replace('\\', "/"));
            match () {
                () if entry.is_dir() || name.starts_with("__MACOSX") => {}
                () if entry.is_symlink() => self.link(&name, io::read_to_string(entry.take(4096))?.into())?,
                () => self.file(&name, entry.unix_mode().unwrap_or(0), entry)?,
            }
        }
        Ok(())
    }
}

/// Gives the copy's folder, inside `scratch`. An archive's one top folder, such as npm's `package`, is that folder.
pub fn copy(from: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let from = from.canonicalize()?;
    let name = from.file_name().context("it has no name")?.to_string_lossy();
    let ending =
        [".tar.gz", ".tgz", ".tar", ".zip"].into_iter().find(|ending| name.to_ascii_lowercase().ends_with(ending));
    let root = scratch.canonicalize()?.join(&name[..name.len() - ending.map_or(0, str::len)]);
    let mut copy = Copier { root: root.clone(), bytes: 0, files: 0, links: Vec::new() };
    fs::create_dir_all(&root)?;
    match ending {
        _ if from.is_dir() => copy.folder(&from, Path::new(""))?,
        Some(".zip") => copy.zip(File::open(&from)?)?,
        Some(".tar") => copy.tar(File::open(&from)?)?,
        Some(_) => copy.tar(flate2::read::MultiGzDecoder::new(File::open(&from)?))?,
        None => bail!("it is no folder, and no .zip, .tar, .tgz or .tar.gz"),
    }
    for (link, target) in &copy.links {
        std::os::unix::fs::symlink(target, link)
            .with_context(|| format!("its link to {target:?} takes the place of a folder or a file"))?;
    }
    let children = fs::read_dir(&root)?.collect::<io::Result<Vec<_>>>()?;
    let root = match &children[..] {
        [only] if !from.is_dir() && only.file_type()?.is_dir() => only.path(),
        _ => root,
    };
    if let Some((_, target)) = copy.links.iter().find(|(link, target)| target.is_absolute() || !is_inside(link, &root))
    {
        bail!("its link to {target:?} leads outside it");
    }
    Ok(root)
}
