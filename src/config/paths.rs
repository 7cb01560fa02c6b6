use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// The places of the config and the state.
#[derive(Debug, Clone)]
pub struct Paths {
    pub state: PathBuf,
    pub config: PathBuf,
    home: Option<PathBuf>,
}

impl Paths {
    pub fn discover(profile: Option<&str>) -> anyhow::Result<Self> {
        let home = std::env::home_dir();
        let from_variable = |name| {
            let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty())?;
            Some(with_home(value.trim(), home.as_deref()))
        };
        let folder = match profile.map(str::trim).filter(|name| !name.is_empty() && *name != "default") {
            Some(name) => {
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                ensure!(is_plain, "a profile's name may hold only letters, digits, `-` and `_`");
                format!(".openclaw-{name}")
            }
            None => ".openclaw".to_owned(),
        };
        let state = from_variable("OPENCLAW_STATE_DIR").or_else(|| Some(home.as_ref()?.join(folder)));
        let state = std::path::absolute(state.context("there is no home folder: set OPENCLAW_STATE_DIR")?)?;
        let config =
            std::path::absolute(from_variable("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state.join("openclaw.json")))?;
        Ok(Self { state, config, home })
    }

    /// All that is ours alone, apart from a real OpenClaw's data.
    pub fn data(&self) -> PathBuf {
        self.state.join("rules-data")
    }

    pub fn store(&self) -> PathBuf {
        self.data().join("store.db")
    }

    pub fn rules(&self) -> PathBuf {
        self.state.join("rules")
    }

    /// The managed hooks.
    pub fn hooks(&self) -> PathBuf {
        self.state.join("hooks")
    }

    pub fn log(&self) -> PathBuf {
        self.data().join("gateway.log")
    }

    /// Says where the running gateway listens.
    pub fn address_file(&self) -> PathBuf {
        self.data().join("gateway.json")
    }

    /// Used when the config has no `gateway.auth.token`.
    pub fn admin_token(&self) -> PathBuf {
        self.data().join("admin.token")
    }

    pub fn transcripts(&self) -> PathBuf {
        self.data().join("sessions")
    }

    pub fn config_folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.state)
    }

    /// A path as users write it: `~` is the home folder, and a relative one starts at `base`.
    pub fn resolve(&self, written: &str, base: &Path) -> PathBuf {
        base.join(with_home(written, self.home.as_deref()))
    }
}

fn with_home(written: &str, home: Option<&Path>) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => written.into(),
    }
}
