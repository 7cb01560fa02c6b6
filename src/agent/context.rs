//! The operator's files in an agent's workspace.

use std::path::Path;

use crate::lang::value::truncate;
use crate::pattern;
use crate::rule::guard::file::HEARTBEAT_FILE;

/// A workspace file, read for a prompt.
pub struct ContextFile {
    pub name: String,
    pub content: String,
}

/// The files that fit these globs, stay inside the workspace, and have content.
pub fn matching_files(workspace: &Path, globs: &[String]) -> Vec<ContextFile> {
    let Ok(workspace) = workspace.canonicalize() else { return Vec::new() };
    let root = glob::Pattern::escape(&workspace.to_string_lossy());
    let paths = globs.iter().filter_map(|pattern| glob::glob(&format!("{root}/{pattern}")).ok()).flatten().flatten();
    let inside: indexmap::IndexSet<_> =
        paths.filter(|path| path.canonicalize().is_ok_and(|real| real.starts_with(&workspace))).collect();
    inside.iter().filter_map(|path| read(&workspace, path)).collect()
}

/// `None` when there is none, or it holds only headings and comments, as a fresh workspace's does.
pub fn heartbeat_checklist(workspace: &Path) -> Option<ContextFile> {
    let scaffolding = pattern!(r"(?s:<!--.*?-->)|(?m:^\s*(#.*|[-*+]( \[.\])?|```\w*)\s*$)");
    read(workspace, &workspace.join(HEARTBEAT_FILE))
        .filter(|file| !scaffolding.replace_all(&file.content, "").trim().is_empty())
}

/// `None` when it is missing or blank.
pub fn read(workspace: &Path, path: &Path) -> Option<ContextFile> {
    let bytes = std::fs::read(path).ok()?;
    let content = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
    let name = path.strip_prefix(workspace).unwrap_or(path).display().to_string();
    (!content.is_empty()).then_some(ContextFile { name, content })
}

/// The files under their names. The model's window decides how much of that it gets.
pub fn as_text(files: &[ContextFile]) -> String {
    Vec::from_iter(files.iter().map(|file| format!("## {}\n\n{}", file.name, file.content))).join("\n\n")
}
