//! The scripts of one snapshot. One that has not changed passes to the next with its worker and its state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Env, Paths};
use crate::js::{DEFAULT_MEMORY_BYTES, Io, Script, ScriptSpec};
use crate::rule::spec::Settings;

/// Found once, because the file may be replaced by an upgrade while we run.
pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "openclaw".into()));

/// The scripts of one snapshot, by module.
pub struct Scripts {
    pub transform_timeout: Duration,
    pub handler_timeout: Duration,
    /// All of a script's spec but its module and label.
    common: ScriptSpec,
    running: Mutex<BTreeMap<PathBuf, Arc<Script>>>,
    inherited: BTreeMap<PathBuf, Arc<Script>>,
}

impl Scripts {
    pub fn new(settings: &Settings, env: &Env, paths: &Paths) -> Self {
        let limits = settings.scripts.unwrap_or_default();
        let common = ScriptSpec {
            program: PROGRAM.clone(),
            module: PathBuf::new(),
            label: String::new(),
            env: env.all().clone(),
            cwd: if paths.state.is_dir() { paths.state.clone() } else { ".".into() },
            memory_bytes: limits.max_memory.map_or(DEFAULT_MEMORY_BYTES, |size| size.0),
            io: Io::Refused,
        };
        Self {
            transform_timeout: limits.transform_timeout.map_or(Duration::from_secs(10), |timeout| timeout.0),
            handler_timeout: limits.handler_timeout.map_or(Duration::from_secs(30), |timeout| timeout.0),
            common,
            running: Mutex::default(),
            inherited: BTreeMap::new(),
        }
    }

    /// Until this is called, scripts may only read.
    pub(super) fn prepare(&mut self, io: Io, previous: Option<&Self>) {
        self.common.io = io;
        self.inherited = previous.map(|previous| previous.running.lock().clone()).unwrap_or_default();
        self.inherited.retain(|_, script| !script.is_stale());
    }

    /// Lets go of the scripts that this snapshot does not use, and gives the files of those it does.
    pub(super) fn settle(&mut self) -> Vec<PathBuf> {
        self.inherited.clear();
        self.running.lock().values().flat_map(|script| script.files()).collect()
    }

    pub fn get(&self, module: &Path, label: &str) -> Arc<Script> {
        self.get_with(module, label, None)
    }

    /// A script whose state depends on `settings` starts afresh when they change.
    pub fn get_with(&self, module: &Path, label: &str, settings: Option<&str>) -> Arc<Script> {
        let mut running = self.running.lock();
        if let Some(script) = running.get(module) {
            return script.clone();
        }
        let mut spec = ScriptSpec { module: module.to_owned(), label: label.to_owned(), ..self.common.clone() };
        // As in OpenClaw, hooks and plugins run where the gateway was started.
        if crate::rule::compile::owner(label).is_some() {
            spec.cwd = std::env::current_dir().unwrap_or(spec.cwd);
        }
        spec.env.extend(settings.map(|digest| ("OPENCLAW_SETTINGS_DIGEST".to_owned(), digest.to_owned())));
        let kept = self.inherited.get(module).filter(|script| *script.spec() == spec).cloned();
        running.entry(module.to_owned()).or_insert(kept.unwrap_or_else(|| Arc::new(Script::new(spec)))).clone()
    }
}
