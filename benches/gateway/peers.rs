//! What we are compared with.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::load::SECRET;
use crate::support::Server;

/// Makes this program the bare server.
pub const BARE_PORT: &str = "BENCH_BARE_PORT";

/// The ceiling: it only reads the body.
pub fn serve_bare(port: u16) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let app = axum::Router::new().fallback(async |_: bytes::Bytes| "{}");
        Ok(axum::serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await?, app).await?)
    })
}

pub fn bare() -> Result<Server> {
    let mut command = Command::new(std::env::current_exe()?);
    Server::start(
        |port| {
            command.env(BARE_PORT, port.to_string());
            command
        },
        "/",
    )
}

/// Checks the signature, and starts `/bin/true`.
pub fn webhook(folder: &Path) -> Result<Server> {
    let signature = json!({ "type": "payload-hmac-sha256", "secret": SECRET, "parameter": { "source": "header", "name": "X-Hub-Signature-256" } });
    let hooks = folder.join("hooks.json");
    std::fs::write(
        &hooks,
        json!([{ "id": "github", "execute-command": "/bin/true", "trigger-rule": { "match": signature } }]).to_string(),
    )?;
    let command = |port: u16| {
        let mut command = Command::new("webhook");
        command.args(["-ip", "127.0.0.1", "-port", &port.to_string(), "-hooks"]).arg(&hooks);
        command
    };
    Server::start(command, "/").context("cannot run `webhook`")
}

/// The program that this variable names. Without one, it says that the peer is left out.
fn installed(peer: &str, variable: &str) -> Option<OsString> {
    let program = std::env::var_os(variable);
    if program.is_none() {
        println!("{peer} is left out: {variable} does not name its program");
    }
    program
}

/// With the flow of `race.rs`, on `/hook`.
pub fn node_red(folder: &Path) -> Result<Option<Server>> {
    let Some(program) = installed("Node-RED", "BENCH_NODE_RED") else { return Ok(None) };
    let settings = json!({ "uiHost": "127.0.0.1", "flowFile": "flows.json", "telemetry": { "enabled": false } });
    std::fs::write(folder.join("settings.js"), format!("module.exports = {settings};"))?;
    std::fs::write(folder.join("flows.json"), include_str!("peers/node-red-flow.json"))?;
    let command = |port: u16| {
        let mut command = Command::new(program);
        command.args(["--no-telemetry", "--port", &port.to_string(), "--userDir"]).arg(folder).env("HOME", folder);
        command
    };
    let server = Server::start(command, "/")?;
    // Its flows start after its editor.
    std::thread::sleep(Duration::from_secs(2));
    Ok(Some(server))
}

/// With the flow of `race.rs`, on `/webhook/flow`.
pub fn n8n(folder: &Path) -> Result<Option<Server>> {
    let Some(program) = installed("n8n", "BENCH_N8N") else { return Ok(None) };
    std::fs::write(folder.join("flow.json"), include_str!("peers/n8n-flow.json"))?;
    let command = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(folder).env("HOME", folder).env("N8N_USER_FOLDER", folder);
        command.envs(include_str!("peers/n8n.env").lines().filter_map(|line| line.split_once('=')));
        command
    };
    for arguments in [["import:workflow", "--input=flow.json"], ["publish:workflow", "--id=flow"]] {
        ensure!(command(&arguments).output()?.status.success(), "`n8n {}` failed", arguments[0]);
    }
    let start = |port: u16| {
        let mut command = command(&["start"]);
        command.env("N8N_PORT", port.to_string());
        command
    };
    let server = Server::start(start, "/healthz/readiness")?;
    // Its webhooks come last.
    std::thread::sleep(Duration::from_secs(15));
    Ok(Some(server))
}

/// On a state directory that we could serve too.
pub fn openclaw(state: &Path) -> Result<Option<Server>> {
    let Some(program) = installed("OpenClaw", "BENCH_OPENCLAW") else { return Ok(None) };
    let command = |port: u16| {
        let mut command = Command::new(program);
        command
            .args(["gateway", "run", "--port", &port.to_string()])
            .env("OPENCLAW_STATE_DIR", state)
            .env("HOME", state);
        command.envs(
            ["OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE", "DO_NOT_TRACK"]
                .map(|name| (name, "1")),
        );
        command
    };
    let server = Server::start(command, "/readyz")?;
    // It goes on loading after it says that it is ready.
    std::thread::sleep(Duration::from_secs(10));
    Ok(Some(server))
}
