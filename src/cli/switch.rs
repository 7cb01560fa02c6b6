//! Changes values in the local config, and sees that a running gateway has taken it.

use anyhow::Context;
use reqwest::Method;

use super::client::call_if_running;
use crate::config::{Snapshot, edit, first_run};
use crate::effect::file;
use crate::event::action::WriteMode;

/// Gives a remark on when the change takes effect.
pub async fn set(snapshot: &Snapshot, values: &[(&[&str], serde_json::Value)]) -> anyhow::Result<&'static str> {
    let paths = &snapshot.paths;
    first_run::prepare(&crate::config::Origin::new(paths.clone()))?;
    let text = edit::with_values(paths, values)?;
    file::store(&paths.config, text.as_bytes(), WriteMode::Replace)
        .with_context(|| format!("cannot write {}", paths.config.display()))?;
    if snapshot.gateway.remote.is_some() {
        return Ok("in the local config only; the remote gateway has its own");
    }
    if !snapshot.gateway.reloads {
        return Ok("from the gateway's next start, as gateway.reload.mode is off");
    }
    let taken = call_if_running(snapshot, Method::POST, "/api/reload")
        .await
        .context("the config is changed, but the running gateway has not taken it")?;
    Ok(if taken.is_some() { "in the running gateway too" } else { "from the gateway's next start" })
}
