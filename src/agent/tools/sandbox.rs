//! A shell under bubblewrap: no network, the system read-only, and of the user's files only the workspace.

use std::path::Path;

use tokio::process::Command;

use crate::config::Snapshot;

const SYSTEM_FOLDERS: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix"];

pub fn shell(snapshot: &Snapshot, workspace: &Path, may_write: bool) -> Result<Command, String> {
    let program = which::which_in("bwrap", snapshot.env.get("PATH"), "/")
        .map_err(|_| "the config asks for a sandbox, and bubblewrap (`bwrap`) is not installed, so nothing was run")?;
    let mut command = Command::new(program);
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    for folder in SYSTEM_FOLDERS {
        command.args(["--ro-bind-try", folder, folder]);
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    // The state directory may lie inside one of the system's.
    if SYSTEM_FOLDERS.iter().any(|folder| snapshot.paths.state.starts_with(folder)) {
        command.arg("--tmpfs").arg(&snapshot.paths.state);
    }
    command.arg(if may_write { "--bind" } else { "--ro-bind" }).args([workspace, workspace]);
    command.arg("--chdir").arg(workspace);
    command.args(["--remount-ro", "/", "--", "/bin/sh"]);
    Ok(command)
}
