//! `read` and `write`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Toolbox;
use crate::agent::fence;
use crate::effect::file;
use crate::event::action::WriteMode;
use crate::pattern;
use crate::rule::guard::file::is_operators;
use crate::store::Message;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// With its last line, a page stays under the limit of a tool's result.
pub const MAX_PAGE_BYTES: usize = 48_000;
/// A longer line counts as several, so that every line fits a page.
const MAX_LINE_BYTES: usize = 2000;

impl Toolbox<'_> {
    /// The real path, and the same from the workspace.
    pub(super) fn inside_workspace(&self, written: &str) -> Result<(PathBuf, String), String> {
        let root = self.agent.workspace.canonicalize().map_err(|error| error.to_string())?;
        let path = file::real_path(&self.events.ctx.snapshot.paths.resolve(written, &root));
        let within = path.as_deref().and_then(|path| path.strip_prefix(&root).ok());
        let within = within.filter(|rest| rest.components().all(|step| step.as_os_str() != ".."));
        let within = within.ok_or_else(|| format!("{written} is outside the workspace"))?;
        Ok((root.join(within).components().collect(), within.to_string_lossy().into_owned()))
    }

    /// The same, unless it is private, or what a private name links to.
    fn permitted(&self, written: &str) -> Result<(PathBuf, String), String> {
        let (path, within) = self.inside_workspace(written)?;
        if !self.access.allows_real(&self.agent.workspace, &path) {
            return Err(format!("{written} is private to the owner, and this turn is not theirs alone"));
        }
        Ok((path, within))
    }

    /// `offset` is the first line to give, from 1.
    pub(super) fn read(&self, written: &str, offset: usize) -> Result<String, String> {
        let (path, _) = self.permitted(written)?;
        let problem = |error: std::io::Error| format!("cannot read {written}: {error}");
        let text = if path.is_dir() {
            let names = path.read_dir().map_err(problem)?.flatten().map(|entry| entry.file_name());
            let names = names.filter(|name| self.access.allows(name)).map(|name| name.display().to_string());
            Vec::from_iter(BTreeSet::from_iter(names)).join("\n")
        } else {
            let bytes = contents(&path).map_err(problem)?;
            let is_cut = bytes.len() as u64 == MAX_FILE_BYTES;
            let end = if is_cut { "\n[Only the first 32 MiB of a file can be read.]" } else { "" };
            encoding_rs::UTF_8.decode(&bytes).0.into_owned() + end
        };
        // Before it is paged, or half a secret would escape.
        page(&self.events.ctx.snapshot.scrub(&text), offset, self.page_bytes)
    }

    /// `shown` is the conversation as the model had it when it asked for this.
    pub(super) fn write(&self, written: &str, content: &str, shown: &[Message]) -> Result<String, String> {
        let (path, within) = self.permitted(written)?;
        if self.is_sandboxed && !self.agent.tools.may_write_in_sandbox() {
            return Err("the sandbox may not write to the workspace".into());
        }
        if self.events.is_untrusted() && is_operators(&within) {
            return Err(format!("a turn that outside text started may not change {within}"));
        }
        if let Ok(old) = contents(&path)
            && self.would_lose_text(&path, &old, content, shown)
        {
            return Err(format!(
                "{within} is left as it is: what you read of it was cut or altered, or it has changed since, so writing \
                 it would lose text. Read each of its pages and try once more, or else write another file"
            ));
        }
        file::store(&path, content.as_bytes(), WriteMode::Replace)
            .map_err(|error| format!("cannot write {written}: {error}"))?;
        Ok(format!("Wrote {} bytes to {within}.", content.len()))
    }

    /// Compares the file with what the model was shown, so it holds whatever made the two differ, and across turns.
    fn would_lose_text(&self, path: &Path, old: &[u8], new: &str, shown: &[Message]) -> bool {
        let mut pages = Vec::new();
        for (position, message) in shown.iter().enumerate() {
            for call in &message.calls {
                let named = call.params["path"].as_str().and_then(|written| self.inside_workspace(written).ok());
                if named.is_none_or(|(named, _)| named != path) {
                    continue;
                }
                let result = shown[position..].iter().find(|result| result.answers.as_ref() == Some(&call.id));
                match (call.name.as_str(), result) {
                    ("read", Some(result)) => pages.push(without_footer(&result.text)),
                    ("write", Some(result)) if result.text.starts_with("Wrote ") => pages.clear(),
                    _ => {}
                }
            }
        }
        if pages.is_empty() {
            // Another tool may have shown it.
            let old = String::from_utf8_lossy(old);
            return new.contains("[secret]") && self.events.ctx.snapshot.scrub(&old) != old;
        }
        !covers(&pages, old.strip_prefix("\u{feff}".as_bytes()).unwrap_or(old))
    }
}

fn contents(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for good.
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    for mut line in text.split_inclusive('\n') {
        while line.len() > MAX_LINE_BYTES {
            let most = line.floor_char_boundary(MAX_LINE_BYTES);
            // Between words where it can be, so that a gate still finds what it redacts.
            let (first, rest) = line.split_at(line[..most].rfind([' ', ',']).map_or(most, |gap| gap + 1));
            lines.push(first);
            line = rest;
        }
        lines.push(line);
    }
    lines
}

fn page(text: &str, offset: usize, room: usize) -> Result<String, String> {
    let (lines, first) = (lines(text), offset.max(1));
    if first > lines.len().max(1) {
        return Err(format!("`offset` is past the last line, {}", lines.len()));
    }
    let mut page = String::new();
    for (number, line) in (first..).zip(&lines[first - 1..]) {
        if !page.is_empty() && page.len() + line.len() > room {
            return Ok(format!("{page}\n[It goes on to line {}. Read on with offset {number}.]", lines.len()));
        }
        page += line;
    }
    Ok(page)
}

fn without_footer(page: &str) -> &str {
    let footer = pattern!(r"\n\[It goes on to line \d+\. Read on with offset \d+\.\]$").find(page);
    footer.map_or(page, |footer| &page[..footer.start()])
}

/// Whether the pages, end to end, make up the file.
fn covers(pages: &[&str], mut file: &[u8]) -> bool {
    while !file.is_empty() {
        let fitting = pages.iter().filter(|page| file.starts_with(page.as_bytes())).map(|page| page.len());
        let Some(length @ 1..) = fitting.max() else { return false };
        file = &file[length..];
    }
    true
}

/// Like [`fence::neutralise`], but keeps `<s>`, which in a file is HTML.
pub fn neutralise(text: &str) -> String {
    let (mut kept, mut done) = (String::new(), 0);
    for tag in pattern!(r"(?i-u)</?s>").find_iter(text) {
        kept += &fence::neutralise(&text[done..tag.start()]);
        kept += tag.as_str();
        done = tag.end();
    }
    kept + &*fence::neutralise(&text[done..])
}
