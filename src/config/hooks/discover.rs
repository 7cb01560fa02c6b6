//! Finds hook folders, and reads what each says of itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::{Body, Hook, Source, front_matter};
use crate::config::Inputs;
use crate::diag::{SourceFile, Span};

const DESCRIPTOR: &str = "HOOK.md";
const HANDLERS: [&str; 4] = ["handler.ts", "handler.js", "index.ts", "index.js"];
const RULES: [&str; 3] = ["rules.yaml", "rules.yml", "rules.json5"];

macro_rules! bundled {
    ($($name:literal),*) => {
        [$((
            $name,
            include_str!(concat!("../../../hooks/", $name, "/HOOK.md")),
            include_str!(concat!("../../../hooks/", $name, "/rules.yaml")),
        )),*]
    };
}

const BUNDLED: [(&str, &str, &str); 5] =
    bundled!("boot-md", "bootstrap-extra-files", "command-logger", "compaction-notifier", "session-memory");

pub fn bundled() -> impl Iterator<Item = Hook> {
    BUNDLED.into_iter().map(|(name, descriptor, rules)| {
        let file = |leaf: &str, text| SourceFile::embedded(format!("bundled:{name}/{leaf}"), text);
        describe(name, Source::Bundled, &file(DESCRIPTOR, descriptor), Ok(Body::Rules(file("rules.yaml", rules))))
    })
}

/// With links resolved.
pub fn is_inside(path: &Path, folder: &Path) -> bool {
    matches!((path.canonicalize(), folder.canonicalize()), (Ok(path), Ok(folder)) if path.starts_with(&folder))
}

/// A JSON file that may be absent.
pub fn manifest(path: &Path, inputs: &mut Inputs) -> Result<Value, String> {
    let Some(file) = inputs.optional_source(path).map_err(|problem| problem.message)? else { return Ok(Value::Null) };
    let mut problems = crate::diag::Problems::default();
    let node = crate::document::parse_json5(&file, &mut problems);
    node.map(|node| node.to_json()).ok_or_else(|| problems.all().iter().map(|problem| problem.one_line()).collect())
}

/// The hooks and packs directly inside a folder.
pub fn collection(folder: &Path, source: &Source, inputs: &mut Inputs) -> Vec<Hook> {
    let children = inputs.list(folder).unwrap_or_default();
    let folders = children.iter().filter(|child| child.is_dir());
    folders.flat_map(|child| hook_or_pack(child, source, inputs).unwrap_or_default()).collect()
}

/// `None` when the folder is neither.
pub fn hook_or_pack(folder: &Path, source: &Source, inputs: &mut Inputs) -> Option<Vec<Hook>> {
    let package = manifest(&folder.join("package.json"), inputs).unwrap_or_default();
    let Some(listed) = ["openclaw", "clawdbot"].iter().find_map(|key| package[key]["hooks"].as_array()) else {
        return read(folder, source, inputs).map(|hook| vec![hook]);
    };
    let members =
        listed.iter().filter_map(Value::as_str).map(|member| folder.join(member).components().collect::<PathBuf>());
    let inside = members.filter(|member| is_inside(member, folder));
    Some(inside.filter_map(|member| read(&member, source, inputs)).collect())
}

fn read(folder: &Path, source: &Source, inputs: &mut Inputs) -> Option<Hook> {
    let name = folder.file_name()?.to_string_lossy();
    let descriptor = match inputs.optional_source(&folder.join(DESCRIPTOR)) {
        Ok(descriptor) => descriptor?,
        Err(problem) => {
            let empty = SourceFile::on_disk(&folder.join(DESCRIPTOR), String::new());
            return Some(Hook {
                body: Err(problem.message),
                ..describe(&name, source.clone(), &empty, Err(String::new()))
            });
        }
    };
    let files = inputs.list(folder).unwrap_or_default();
    let first_of = |names: &[&str]| names.iter().map(|name| folder.join(name)).find(|path| files.contains(path));
    let body = match (first_of(&HANDLERS), first_of(&RULES)) {
        (Some(path), _) | (_, Some(path)) if !is_inside(&path, folder) => {
            Err(format!("{} leads outside the hook's folder", path.display()))
        }
        (Some(handler), _) => Ok(Body::Handler(handler)),
        (_, Some(rules)) => inputs.source(&rules).map(Body::Rules).map_err(|problem| problem.message),
        _ => Err(format!("{} has none of {}, or {}", folder.display(), HANDLERS.join(", "), RULES[0])),
    };
    Some(describe(&name, source.clone(), &descriptor, body))
}

fn describe(folder_name: &str, source: Source, descriptor: &Arc<SourceFile>, body: Result<Body, String>) -> Hook {
    let head = front_matter::parse(&descriptor.text);
    let body = head.as_ref().map_err(|why| format!("{}: {why}", descriptor.name)).and(body);
    let head = Value::from(head.unwrap_or_default());
    let metadata =
        ["openclaw", "clawdbot", "moltbot"].iter().map(|key| &head["metadata"][key]).find(|found| found.is_object());
    let metadata = metadata.cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let name = text(&head["name"]).unwrap_or_else(|| folder_name.to_owned());
    let events = Some(super::texts(&metadata["events"]))
        .filter(|events| !events.is_empty())
        .unwrap_or_else(|| super::texts(&head["events"]));
    let mention = events.first().and_then(|event| descriptor.text.find(event.as_str()).map(|at| at..at + event.len()));
    Hook {
        key: text(&metadata["hookKey"]).unwrap_or_else(|| name.clone()),
        name,
        description: text(&head["description"]).unwrap_or_default(),
        homepage: text(&metadata["homepage"]).or_else(|| text(&head["homepage"])),
        source,
        span: Span::new(descriptor, mention.unwrap_or(0..0)),
        events,
        body,
        metadata,
        missing: Default::default(),
        is_enabled: false,
        is_selected: false,
        options: Vec::new(),
    }
}
