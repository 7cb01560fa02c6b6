//! Finds plugins, and reads what each says of itself.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{HookSettings, Plugin};
use crate::config::hooks::{is_inside, manifest};
use crate::config::{Inputs, Paths};
use crate::diag::Problems;
use crate::lang::value::{entries, items};

const MANIFEST: &str = "openclaw.plugin.json";
const ENTRIES: [&str; 4] = ["index.ts", "index.js", "index.mjs", "index.cjs"];

/// Whether a folder is one plugin, and not a folder of them.
pub fn is_plugin(folder: &Path) -> bool {
    [MANIFEST, "package.json"].iter().chain(&ENTRIES).any(|name| folder.join(name).exists())
}

/// The places that our installer and OpenClaw's use: `extensions/`, its npm projects, and its clones.
pub fn installed(paths: &Paths, inputs: &mut Inputs, problems: &mut Problems) -> Vec<PathBuf> {
    let mut list = |folder: &str| problems.keep(inputs.list(&paths.state.join(folder))).unwrap_or_default();
    let (mut places, clones, mut projects) = (list("extensions"), list("git"), list("npm/projects"));
    // An update leaves the old project beside the new one.
    projects.sort_by_key(|project| {
        std::cmp::Reverse(project.join("package.json").metadata().and_then(|it| it.modified()).ok())
    });
    let mut packages: Vec<_> = clones.iter().map(|clone| clone.join("repo")).collect();
    for project in projects.into_iter().chain([paths.state.join("npm")]) {
        let described = manifest(&project.join("package.json"), inputs).unwrap_or_default();
        packages.extend(entries(&described["dependencies"]).map(|(name, _)| project.join("node_modules").join(name)));
    }
    packages.iter().for_each(|package| inputs.note(&package.join(MANIFEST)));
    places.extend(packages.into_iter().filter(|package| package.join(MANIFEST).exists()));
    places
}

/// `None` when what is there is no plugin.
pub fn read(place: &Path, is_named: bool, inputs: &mut Inputs) -> Option<Plugin> {
    let is_script = place
        .extension()
        .is_some_and(|extension| ["ts", "js", "mjs", "cjs", "mts"].iter().any(|known| extension == *known));
    let is_folder = place.is_dir();
    if !is_folder && (!is_script || !is_named && place.to_string_lossy().ends_with(".d.ts")) {
        return None;
    }
    let folder = if is_folder { place } else { place.parent()? };
    let described = manifest(&folder.join(MANIFEST), inputs);
    let package =
        if is_folder { manifest(&folder.join("package.json"), inputs).unwrap_or_default() } else { Value::Null };
    let listed = [
        &package["openclaw"]["runtimeExtensions"],
        &package["openclaw"]["extensions"],
        &package["clawdbot"]["extensions"],
    ];
    let mut listed =
        listed.into_iter().find(|list| list[0].is_string()).into_iter().flat_map(items).filter_map(Value::as_str);
    let entry = if is_folder {
        let named = listed.next().map(|entry| folder.join(entry).components().collect::<PathBuf>());
        match named.or_else(|| ENTRIES.iter().map(|name| folder.join(name)).find(|entry| entry.exists())) {
            Some(entry) if entry.exists() && !is_inside(&entry, folder) => {
                Err(format!("{} is outside the plugin's folder", entry.display()))
            }
            Some(entry) => Ok(entry),
            None if folder.join(MANIFEST).exists() => {
                Err("it has no entry: name one under `openclaw.extensions` in package.json".into())
            }
            None => return None,
        }
    } else {
        Ok(place.to_owned())
    };
    let entry = described.as_ref().map_err(String::clone).and(entry);
    let described = described.unwrap_or_default();
    let defaults = entries(&described["configSchema"]["properties"]);
    let hook_folders = items(&described["hooks"]).filter_map(Value::as_str).map(|hooks| folder.join(hooks));
    let name = if is_folder { place.file_name() } else { place.file_stem() };
    let id = described["id"].as_str().unwrap_or(&name.unwrap_or_default().to_string_lossy()).to_owned();
    Some(Plugin {
        description: described["description"].as_str().unwrap_or_default().to_owned(),
        folder: folder.to_owned(),
        hook_folders: hook_folders.filter(|hooks| is_inside(hooks, folder)).collect(),
        is_adapter: ["channels", "providers"].iter().any(|kind| described[kind][0].is_string()),
        other_entries: listed.map(str::to_owned).collect(),
        config: defaults
            .filter_map(|(name, property)| Some((name.clone(), property.get("default")?.clone())))
            .collect(),
        ..Plugin::new(id, entry)
    })
}

impl Plugin {
    pub(super) fn new(id: String, entry: Result<PathBuf, String>) -> Self {
        Self {
            id,
            description: String::new(),
            folder: PathBuf::new(),
            entry,
            is_enabled: false,
            hook_folders: Vec::new(),
            registration: None,
            is_adapter: false,
            other_entries: Vec::new(),
            config: Value::Object(Default::default()),
            hook_settings: HookSettings::default(),
        }
    }
}
