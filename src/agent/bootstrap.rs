//! A turn's standing context: the workspace's files, as hooks and gates leave them.

use std::path::Path;

use serde_json::{Value, json};

use super::context::{self, ContextFile};
use super::events::Events;
use super::fence;
use super::privacy::Access;
use super::session::{Session, for_hooks};
use crate::event::decision::Decision;
use crate::event::{JobError, names};
use crate::lang::value::items;
use crate::rule::guard::file::CONTEXT_FILES;

/// The text that a turn gets around its message.
#[derive(Default)]
pub struct SystemContext {
    pub before_system: Option<String>,
    /// In place of our own opening lines.
    pub system_prompt: Option<String>,
    pub context: String,
    pub before_message: Option<String>,
    pub after_message: Option<String>,
    /// A tool must be in each of these.
    pub tool_lists: Vec<Vec<String>>,
}

pub async fn gather(
    events: &Events<'_>,
    session: &Session,
    workspace: &Path,
    prompt: &str,
    access: Access,
) -> Result<SystemContext, JobError> {
    let allowed = || CONTEXT_FILES.into_iter().filter(|name| access.allows(name));
    let files = allowed().filter_map(|name| context::read(workspace, &workspace.join(name)).transpose());
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    let listed = || {
        let entry = |name: &str| {
            let content = files.iter().find(|file| file.name == name).map(|file| &file.content);
            self::entry(workspace, name, content)
        };
        let entries: Vec<_> = allowed().map(entry).collect();
        json!({
            "workspaceDir": workspace,
            "sessionKey": session.key,
            "sessionId": session.state.id,
            "agentId": events.agent_id,
            "bootstrapFiles": entries,
        })
    };
    let mut notes = Vec::new();
    if let Some(decision) = events.decide(names::AGENT_BOOTSTRAP, listed).await? {
        files = items(&decision.payload["bootstrapFiles"]).filter_map(|entry| from_entry(entry, workspace)).collect();
        inject(events, &decision, workspace, &mut files, &mut notes)?;
    }

    let payload = || json!({ "prompt": prompt, "messages": for_hooks(&session.history) });
    let decision = events.pass(names::BEFORE_PROMPT_BUILD, payload).await?;
    inject(events, &decision, workspace, &mut files, &mut notes)?;
    files.retain(|file| access.allows(&file.name));
    let field = |name: &str| decision.payload[name].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
    let parts = [context::as_text(&files)].into_iter().chain(notes).chain(field("appendSystemContext"));
    Ok(SystemContext {
        before_system: field("prependSystemContext"),
        system_prompt: field("systemPrompt"),
        context: parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"),
        before_message: field("prependContext"),
        after_message: field("appendContext"),
        tool_lists: decision.tool_lists.clone(),
    })
}

/// Handlers add entries with a path and no name.
fn from_entry(entry: &Value, workspace: &Path) -> Option<ContextFile> {
    let path = entry["path"]
        .as_str()
        .map(|path| Path::new(path).strip_prefix(workspace).map_or(path.into(), Path::to_string_lossy));
    let name = entry["name"].as_str().map(str::to_owned).or(path.map(String::from)).unwrap_or_else(|| "NOTE".into());
    let content = entry["content"].as_str().filter(|content| !content.trim().is_empty())?;
    Some(ContextFile { name, content: content.to_owned() })
}

pub(super) fn inject(
    events: &Events,
    decision: &Decision,
    workspace: &Path,
    files: &mut Vec<ContextFile>,
    notes: &mut Vec<String>,
) -> Result<(), JobError> {
    for (_, injection) in &decision.injections {
        let has_name = |file: &ContextFile| {
            injection.names.is_empty() || injection.names.iter().any(|name| Path::new(&file.name).ends_with(name))
        };
        for file in context::matching_files(workspace, &injection.files)?.into_iter().filter(has_name) {
            if files.iter().all(|known| known.name != file.name) {
                files.push(file);
            }
        }
        notes.extend(injection.text.iter().map(|text| {
            let text = events.ctx.snapshot.env.fill_in(text);
            if events.provenance().is_external() { text.map_values(fence::enclose) } else { text }.to_string()
        }));
    }
    Ok(())
}

/// One of `bootstrapFiles`. Handlers tell a missing file by its having no `content` at all.
pub fn entry(workspace: &Path, name: &str, content: Option<&String>) -> serde_json::Value {
    let mut entry = json!({ "name": name, "path": workspace.join(name), "missing": content.is_none() });
    if let Some(content) = content {
        entry["content"] = json!(content);
    }
    entry
}
