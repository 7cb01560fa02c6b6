//! The `append` and `write` actions. A job is done only once its bytes are on the disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use serde_json::json;
use tempfile::NamedTempFile;

use super::{JobContext, JobOutput, Performed};
use crate::event::action::{Content, FileWrite, WriteMode};
use crate::event::{JobError, Text, Trust};
use crate::rule::guard::file::{fixed_folder, is_operators, reserved_names};

pub async fn perform(ctx: JobContext<'_>, write: &FileWrite) -> Performed {
    let path = locate(ctx, &write.file, ctx.workspace(&write.agent_id)?)?;
    let mut text = write.content.filled(|name| ctx.snapshot.env.get(name));
    if (write.mode == WriteMode::Append || matches!(write.content, Content::Json(_))) && !text.ends_with('\n') {
        text.push('\n');
    }
    let mode = write.mode;
    let written = tokio::task::spawn_blocking(move || {
        store(&path, text.as_bytes(), mode).map_err(|error| job_error(&path, &error))
    });
    let path = written.await.map_err(|error| JobError::retry(error.to_string()))??;
    Ok(JobOutput::new(json!({ "output": ctx.scrub(&path.display().to_string(), [&write.file]) }), Trust::Owner))
}

/// The path, unless a link would lead its values out of the folder that the rule fixed.
pub fn locate(ctx: JobContext, written: &Text, workspace: &Path) -> Result<PathBuf, JobError> {
    let (env, paths) = (&ctx.snapshot.env, &ctx.snapshot.paths);
    let path = paths.resolve(&env.require(written).map_err(|why| ctx.unset(why))?, workspace);
    if !written.has_values() {
        return Ok(path);
    }
    let folder = paths.resolve(&fixed_folder(&env.fill_in(written)), workspace);
    let real = real_path(&path).zip(real_path(&folder)).filter(|(real, folder)| real.starts_with(folder));
    let (real, folder) =
        real.ok_or_else(|| JobError::Failed(format!("{} leads out of {}", path.display(), folder.display())))?;
    // Where the rule itself names such a file, or a folder of hooks, that is the operator's choice.
    let plain = crate::rule::guard::with_plain_values(written).to_string();
    let mut workspaces = ctx.snapshot.agents.all.values().filter_map(|agent| real_path(&agent.workspace));
    let is_agents_own = |root: PathBuf| {
        let within = |path: &Path| path.strip_prefix(&root).map(|rest| rest.display().to_string()).unwrap_or_default();
        let named = [reserved_names(&plain), reserved_names(&within(&folder))].concat();
        !is_operators(&plain) && !folder.starts_with(root.join("hooks")) && is_operators(&within(&real))
            || reserved_names(&within(&real)).iter().any(|name| !named.contains(name))
    };
    if workspaces.any(is_agents_own) {
        return Err(JobError::Failed(format!("a value cannot make `file` the agent's own {}", real.display())));
    }
    Ok(path)
}

/// With links resolved as far as the path exists. `None` for a link that points nowhere.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let (mut real, mut rest) = (existing.canonicalize().ok()?, path.strip_prefix(existing).ok()?.components());
    while let Some(step) = rest.next() {
        // Out of a folder that is not there yet, it may lead back to what is.
        if step == Component::ParentDir {
            real.pop();
            return real_path(&real.join(rest.as_path()));
        }
        real.push(step);
    }
    Some(real)
}

pub fn job_error(path: &Path, error: &io::Error) -> JobError {
    let why = format!("{}: {error}", path.display());
    use ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    let is_hopeless = matches!(error.kind(), IsADirectory | NotADirectory | InvalidFilename | AlreadyExists);
    if is_hopeless { JobError::Failed(why) } else { JobError::retry(why) }
}

/// Gives the file that was written.
pub fn store(path: &Path, bytes: &[u8], mode: WriteMode) -> io::Result<PathBuf> {
    let path = real_path(path).unwrap_or_else(|| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let is_new = mode != WriteMode::Append || !path.exists();
    let written = match mode {
        WriteMode::Append => append(&path, bytes).map(|()| path.clone())?,
        _ => replace(&path, bytes, mode)?,
    };
    if is_new {
        File::open(folder)?.sync_all()?;
    }
    Ok(written)
}

fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
    // One file may be spelt in two ways, and so have two lanes.
    file.lock()?;
    let length = file.metadata()?.len();
    // Half a line would run into the retry's whole one.
    file.write_all(bytes).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(length)))
}

fn replace(path: &Path, bytes: &[u8], mode: WriteMode) -> io::Result<PathBuf> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    if mode == WriteMode::Replace {
        if let Ok(old) = fs::metadata(path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        return Ok(draft.persist(path).map(|_| path.to_owned())?);
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension = path.extension().map(|extension| format!(".{}", extension.to_string_lossy())).unwrap_or_default();
    let (mut candidate, mut number) = (path.to_owned(), 1_u64);
    loop {
        match draft.persist_noclobber(&candidate) {
            Ok(_) => return Ok(candidate),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
            Err(other) => return Err(other.error),
        }
        number += 1;
        candidate = path.with_file_name(format!("{stem}-{number}{extension}"));
    }
}
