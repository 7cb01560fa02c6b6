//! What a gateway needs on a machine that has never seen it.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use super::Origin;

const STARTER_RULE: &str = include_str!("../../rules/hello.yaml");

pub fn random_token() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Fails if the file exists.
pub fn create_private_file(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_folder)?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

/// Stands in for `gateway.auth.token`. The first start makes it.
pub fn generated_admin_token(paths: &super::Paths, may_create: bool) -> io::Result<crate::event::Secret> {
    lasting_token(&paths.admin_token(), may_create)
}

pub fn lasting_token(path: &Path, may_create: bool) -> io::Result<crate::event::Secret> {
    let read = || crate::event::Secret::new(&super::read_text(path).ok()?);
    if may_create && read().is_none() {
        let _ = std::fs::remove_file(path);
        create_private_file(path, &random_token())?;
    }
    read().ok_or_else(|| io::Error::other(format!("cannot read {}", path.display())))
}

/// Writes a config if there is none, and says whether it did. It holds only keys that OpenClaw knows too.
pub fn prepare(origin: &Origin) -> io::Result<bool> {
    if origin.paths.config.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let config = serde_json::json!({
        "gateway": { "mode": "local" },
        "hooks": { "enabled": true, "token": random_token() },
    });
    create_private_file(&origin.paths.config, &format!("{config:#}\n"))?;
    if origin.rules.is_empty() && !origin.paths.rules().exists() {
        create_private_file(&origin.paths.rules().join("hello.yaml"), STARTER_RULE)?;
    }
    Ok(true)
}
