//! `hooks install` and `plugins install`. Nothing of what is installed is run.

mod unpack;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde_json::Value;

use super::output::say;
use super::switch;
use crate::config::hooks::{Source, hook_or_pack, manifest};
use crate::config::{Inputs, Snapshot, first_run, read_plugin};
use crate::lang::value::entries;

/// The arguments of both.
#[derive(Args)]
pub struct Arguments {
    /// A folder, or a .zip, .tar, .tgz or .tar.gz
    path: PathBuf,
    /// Replace the one that is there
    #[arg(long)]
    force: bool,
}

/// A copy that is not yet where the gateway looks.
struct Staged {
    folder: PathBuf,
    scratch: tempfile::TempDir,
    force: bool,
}

impl Staged {
    fn new(Arguments { path, force }: Arguments, snapshot: &Snapshot) -> anyhow::Result<Self> {
        ensure!(path.exists(), "there is no {}; a package from npm is fetched with `npm pack NAME`", path.display());
        first_run::create_private_folder(&snapshot.paths.state)?;
        let scratch = tempfile::Builder::new().prefix(".install-").tempdir_in(&snapshot.paths.state)?;
        let folder =
            unpack::copy(&path, scratch.path()).with_context(|| format!("cannot install {}", path.display()))?;
        Ok(Self { folder, scratch, force })
    }

    fn package(&self) -> Value {
        manifest(&self.folder.join("package.json"), &mut Inputs::default()).unwrap_or_default()
    }

    fn place(&self, parent: &Path, name: &str) -> anyhow::Result<PathBuf> {
        let name = name.trim_start_matches('@').replace('/', "__");
        ensure!(crate::pattern!(r"^\w[\w.-]*$").is_match(&name), "`{}` cannot be a folder's name", name.escape_debug());
        let place = parent.join(name);
        ensure!(self.force || !place.exists(), "{} exists already; --force replaces it", place.display());
        Ok(place)
    }

    fn put(self, place: &Path) -> anyhow::Result<()> {
        let package = self.package();
        first_run::create_private_folder(place.parent().unwrap_or(place))?;
        let replaced = self.scratch.path().join(".replaced");
        if place.exists() {
            std::fs::rename(place, &replaced)?;
        }
        let placed = std::fs::rename(&self.folder, place);
        if placed.is_err() && replaced.exists() {
            std::fs::rename(replaced, place)?;
        }
        placed.with_context(|| format!("cannot write {}", place.display()))?;
        say!("installed in {}, switched off", place.display())?;
        if entries(&package["dependencies"]).any(|(name, _)| !place.join("node_modules").join(name).exists()) {
            say!("It has dependencies: run `npm install --omit=dev --ignore-scripts` in that folder.")?;
        }
        Ok(())
    }
}

pub async fn plugin(arguments: Arguments, snapshot: &Snapshot) -> anyhow::Result<()> {
    let mut staged = Staged::new(arguments, snapshot)?;
    // Without a manifest its folder names it, and npm's is always `package`.
    if let Some(name) = staged.package()["name"].as_str().filter(|_| staged.folder.ends_with("package")) {
        let named = staged.place(&staged.scratch.path().join(".named"), name.rsplit('/').next().unwrap_or(name))?;
        std::fs::create_dir(staged.scratch.path().join(".named"))?;
        std::fs::rename(std::mem::replace(&mut staged.folder, named.clone()), named)?;
    }
    let Some(plugin) = read_plugin(&staged.folder, true, &mut Inputs::default()) else {
        bail!("this is no plugin: it has no openclaw.plugin.json and no entry. A hook takes `openclaw hooks install`");
    };
    ensure!(
        plugin.entry.map_err(anyhow::Error::msg)?.exists(),
        "the entry that its package.json names is missing; build it first"
    );
    let place = staged.place(&snapshot.paths.state.join("extensions"), &plugin.id)?;
    if let Some(other) = snapshot.plugins.iter().find(|it| it.id == plugin.id && it.entry.is_ok() && it.folder != place)
    {
        bail!("there is a plugin `{}` already, in {}", plugin.id, other.folder.display());
    }
    // Off before it is there, so that it never runs unasked.
    switch::set(snapshot, &[(&["plugins", "entries", &plugin.id, "enabled"], false.into())]).await?;
    staged.put(&place)?;
    Ok(say!("Read it, and then run `openclaw plugins enable {}`.", plugin.id)?)
}

pub async fn hooks(arguments: Arguments, snapshot: &Snapshot) -> anyhow::Result<()> {
    let staged = Staged::new(arguments, snapshot)?;
    let found = hook_or_pack(&staged.folder, &Source::Managed, &mut Inputs::default()).unwrap_or_default();
    ensure!(!found.is_empty(), "this is no hook: it has no HOOK.md, and no package.json that lists `openclaw.hooks`");
    if let Some((hook, why)) = found.iter().find_map(|hook| Some((hook, hook.body.as_ref().err()?))) {
        bail!("the hook `{}` cannot be loaded: {why}", hook.name);
    }
    let package = staged.package();
    let pack = package["name"].as_str().filter(|_| !staged.folder.join("HOOK.md").exists());
    let place = staged.place(&snapshot.paths.hooks(), pack.unwrap_or(&found[0].name))?;
    let is_hook = || hook_or_pack(&place, &Source::Managed, &mut Inputs::default()).is_some();
    ensure!(
        !place.ends_with("transforms") && (!place.exists() || is_hook()),
        "{} is not a hook's folder, so it is left alone",
        place.display()
    );
    let is_elsewhere = |hook: &&crate::config::hooks::Hook| {
        !hook.span.file.folder.as_ref().is_some_and(|folder| folder.starts_with(&place))
    };
    let others: Vec<_> = snapshot.hooks.iter().filter(is_elsewhere).collect();
    if let Some(other) =
        others.iter().find(|other| found.iter().any(|hook| hook.name == other.name || hook.key == other.key))
    {
        ensure!(staged.force, "there is a hook `{}` already; --force switches it off and takes its name", other.name);
    }
    // The first entry makes the entries an allowlist, so those that run without one get one.
    let has_entries = entries(&snapshot.config["hooks"]["internal"]["entries"]).next().is_some();
    let running =
        others.iter().filter(|hook| !has_entries && hook.is_selected && !matches!(hook.source, Source::Plugin(_)));
    let switches = running.map(|hook| (&hook.key, true)).chain(found.iter().map(|hook| (&hook.key, false)));
    let switches: Vec<_> =
        switches.map(|(key, is_on)| (["hooks", "internal", "entries", key, "enabled"], is_on)).collect();
    switch::set(snapshot, &Vec::from_iter(switches.iter().map(|(path, is_on)| (&path[..], Value::from(*is_on)))))
        .await?;
    staged.put(&place)?;
    found.iter().try_for_each(|hook| Ok(say!("Read it, and then run `openclaw hooks enable {}`.", hook.name)?))
}
