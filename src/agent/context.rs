//! The operator's files in an agent's workspace.

use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use super::privacy::Access;
use crate::event::JobError;
use crate::pattern;
use crate::rule::guard::file::HEARTBEAT_FILE;

/// A workspace file, read for a prompt.
pub struct ContextFile {
    pub name: String,
    pub content: String,
}

/// The files that fit these globs, stay inside the workspace, and have content.
pub fn matching_files(workspace: &Path, globs: &[String]) -> Result<Vec<ContextFile>, JobError> {
    let Ok(workspace) = workspace.canonicalize() else { return Ok(Vec::new()) };
    let root = glob::Pattern::escape(&workspace.to_string_lossy());
    let paths = globs.iter().filter_map(|pattern| glob::glob(&format!("{root}/{pattern}")).ok()).flatten().flatten();
    let inside: indexmap::IndexSet<_> =
        paths.filter(|path| path.canonicalize().is_ok_and(|real| real.starts_with(&workspace))).collect();
    inside.iter().filter_map(|path| read(&workspace, path).transpose()).collect()
}

/// Drops the private files that only a wildcard found. Gives the access that it takes to see the rest.
pub fn drop_withheld(files: &mut Vec<ContextFile>, workspace: &Path, globs: &[String], access: Access) -> Access {
    let mut held = access;
    files.retain(|file| {
        let needed = Access::needed_for(workspace, &file.name);
        let is_kept = needed <= access || globs.iter().any(|glob| names_outright(glob, &file.name, access));
        if is_kept {
            held = held.max(needed);
        }
        is_kept
    });
    held
}

/// Whether the glob is the file's name, or finds it in a private folder that it spells out.
fn names_outright(glob: &str, name: &str, access: Access) -> bool {
    let (glob, name) = (glob.trim_start_matches("./"), name.trim_start_matches("./"));
    let fixed: PathBuf = glob.split('/').take_while(|step| !step.contains(['*', '?', '['])).collect();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    fixed == Path::new(name)
        || !access.allows(&fixed) && glob::Pattern::new(glob).is_ok_and(|glob| glob.matches_with(name, options))
}

/// `None` when there is none, or it holds only headings and comments, as a fresh workspace's does.
pub fn heartbeat_checklist(workspace: &Path) -> Result<Option<ContextFile>, JobError> {
    let scaffolding = pattern!(r"(?s:<!--.*?-->)|(?m:^\s*(#.*|[-*+]( \[.\])?|```\w*)\s*$)");
    let file = read(workspace, &workspace.join(HEARTBEAT_FILE))?;
    Ok(file.filter(|file| !scaffolding.replace_all(&file.content, "").trim().is_empty()))
}

/// `None` when it is missing or blank. One that cannot be read is an error, or a turn would go without it unnoticed.
pub fn read(workspace: &Path, path: &Path) -> Result<Option<ContextFile>, JobError> {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if matches!(error.kind(), NotFound | IsADirectory | NotADirectory) => return Ok(None),
        Err(error) => return Err(crate::effect::file::job_error(path, &error)),
    };
    let content = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
    let name = path.strip_prefix(workspace).unwrap_or(path).display().to_string();
    Ok((!content.is_empty()).then_some(ContextFile { name, content }))
}

/// The files under their names. The model's window decides how much of that it gets.
pub fn as_text(files: &[ContextFile]) -> String {
    Vec::from_iter(files.iter().map(|file| format!("## {}\n\n{}", file.name, file.content))).join("\n\n")
}
