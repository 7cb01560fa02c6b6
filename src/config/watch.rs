//! Tells when the files behind a snapshot have changed and then stayed still.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::watch;

use super::Inputs;

/// Longer than git or an editor takes between removing a file and writing it again.
const QUIET: Duration = Duration::from_millis(250);

/// A watch on a snapshot's files.
pub struct Watcher {
    watcher: RecommendedWatcher,
    folders: BTreeSet<PathBuf>,
    watched: Arc<ArcSwap<Watched>>,
    changes: watch::Receiver<()>,
}

#[derive(Default)]
struct Watched {
    paths: BTreeSet<PathBuf>,
    /// Any entry of these counts.
    listed: BTreeSet<PathBuf>,
}

impl Watched {
    fn covers(&self, changed: &Path) -> bool {
        let name = changed.file_name().unwrap_or_default().to_string_lossy();
        // Kubernetes swaps a mounted folder through a link called `..data`.
        name == "..data"
            || self.paths.iter().any(|path| path.starts_with(changed))
            || changed.parent().is_some_and(|folder| self.listed.contains(folder))
                && !name.starts_with('.')
                && is_source(changed)
    }
}

/// A log or a database that shares a folder with the rules must not keep a reload waiting.
fn is_source(path: &Path) -> bool {
    let known = ["yaml", "yml", "json5", "json", "rhai", "md", "js", "ts", "mjs", "cjs"];
    path.is_dir()
        || path.extension().is_some_and(|extension| known.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

impl Watcher {
    pub fn new() -> notify::Result<Self> {
        let watched = Arc::new(ArcSwap::<Watched>::default());
        let (changed, changes) = watch::channel(());
        let shared = watched.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let matters = |event: notify::Event| {
                event.need_rescan()
                    || !event.kind.is_access() && event.paths.iter().any(|path| shared.load().covers(path))
            };
            if event.map_or(true, matters) {
                changed.send_replace(());
            }
        })?;
        Ok(Self { watcher, folders: BTreeSet::new(), watched, changes })
    }

    /// Watches folders, because a watch on a file dies with the first atomic save.
    pub fn follow(&mut self, inputs: &Inputs) {
        let with_target = |path: &PathBuf| [Some(path.clone()), path.canonicalize().ok()].into_iter().flatten();
        let listed: BTreeSet<_> = inputs.folders.keys().flat_map(with_target).collect();
        let paths: BTreeSet<_> = inputs.files.keys().flat_map(with_target).chain(listed.iter().cloned()).collect();
        let parents =
            paths.iter().filter_map(|path| path.ancestors().skip(1).find(|folder| folder.is_dir()).map(Path::to_owned));
        let folders: BTreeSet<_> = parents.chain(listed.iter().filter(|folder| folder.is_dir()).cloned()).collect();
        self.watched.store(Arc::new(Watched { paths, listed }));
        for gone in self.folders.difference(&folders) {
            // A folder that was removed has lost its watch already.
            let _ = self.watcher.unwatch(gone);
        }
        for folder in &folders {
            if let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!("cannot watch {}, so changes there need SIGHUP: {error}", folder.display());
            }
        }
        self.folders = folders;
    }

    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Waits until no file has changed for a moment, and says whether any did meanwhile.
    pub async fn settle(&mut self) -> bool {
        let mut has_changed = false;
        while tokio::time::timeout(QUIET, self.changed()).await.is_ok() {
            has_changed = true;
        }
        has_changed
    }
}
